"""Which of a sheet's rows are the table. People put titles, units, totals and notes around it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from autostack.data.cells import MISSING, tidy
from autostack.data.date_spelling import take_apart
from autostack.data.numbers import read_numbers, spell
from autostack.data.table import Table
from autostack.errors import InputError, listed, log, silenced

HEAD_ROWS = 200
SAMPLED_COLUMNS = 40
Row = list[str]
_TOTAL = r"(?i)\b(?:sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt|average|mean)\b|итого|合计|合計|总计"


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    return bool((text := tidy(cell)) and (spell(text) or take_apart(text)))


def _columns(row: Row, body: list[Row]) -> Iterator[tuple[str, list[str], bool]]:
    """Each cell of `row`, the cells below it that are not blank, and whether those are numbers or dates."""
    for place, cell in enumerate(row[:SAMPLED_COLUMNS] + row[SAMPLED_COLUMNS:][-1:]):
        place = len(row) - 1 if place == SAMPLED_COLUMNS else place
        below = [other[place].strip() for other in body if place < len(other) and tidy(other[place])]
        yield cell.strip(), below, sum(map(_is_value, below[:20])) > 0.7 * len(below[:20])


def header_row(head: list[Row]) -> int:
    """Titles and notes above the header fill far fewer cells than the table's rows do."""
    filled = [_filled(row) for row in head]
    widest = max(filled)
    # A saved index leaves the first name blank.
    start = next(
        number
        for number, (count, row) in enumerate(zip(filled, head, strict=True))
        if count > widest / 2 or not widest or (count == widest - 1 and count and not row[0].strip())
    )
    group_names = filled[start] < widest == max(filled[start + 1 : start + 2], default=0)
    return start + (group_names and head[start][0] != "" and _is_label_row(head[start + 1], head[start + 2 :]))


def is_data(row: Row, body: list[Row]) -> bool:
    """Whether a would-be header is just like the rows below it. Years and wavelengths can be names."""
    alike, numbers = 0, []
    for cell, below, numeric in _columns(row, body):
        if not below or tidy(cell) is None:
            continue
        if _is_value(cell) if numeric else cell in below:
            alike += 1
            numbers += [max(number.readings.values())] if numeric and (number := spell(tidy(cell) or "")) else []
        elif numeric or len(set(below)) < len(below) / 4:
            return False
    steps = np.diff(numbers)
    return alike > 0 and not (len(steps) > 1 and steps.min() > 0 and (np.ptp(steps) == 0 or len(steps) > 7))


def _is_label_row(row: Row, body: list[Row]) -> bool:
    """Whether a row names things, as a row of units does: words above the numbers, and nothing that recurs."""
    words, others = 0, 0
    for cell, below, numeric in _columns(row, body):
        if cell and (_is_value(cell) if numeric else cell in below):
            return False
        words += numeric and (cell == "-" or cell.lower() not in MISSING)
        others += bool(cell) and not numeric
    return len(body) >= 3 and words > (others > 0)


def split_header(head: list[Row], path: Path) -> tuple[Row, list[Row]]:
    """The column names, and the rest of `head` from the first row of data."""
    start = header_row(head)
    names, body = head[start], head[start + 1 :]
    rows = [row for row in body if _filled(row)]
    if len(names) > 1 and rows and all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows):
        names = ["", *names]  # R gives its row names no heading
    if is_data(names, rows):
        raise InputError(f"{path} has no header line: it begins with {listed(names, 4)}. Add a line of column names.")
    if rows and _is_label_row(rows[0], rows[1:]):
        log.warning(f"The row under the header of {path} holds units or notes, and is left out.")
        body.remove(rows[0])
    return names, body


def without_notes(rows: list[Row], width: int, path: Path) -> list[Row]:
    """The last rows of a sheet, less any lone cells that stand apart below the table."""
    end = number = len(rows)
    while number and width > 1 and _filled(row := rows[number - 1]) <= 1:
        number -= 1
        if not _filled(row) or (len(row) == 1 and end == number + 1 and (width > 2 or not _is_value(row[0]))):
            end = number
    notes = [cell for row in rows[end:] for cell in row if cell.strip()]
    if any(map(_is_value, notes)) or len(notes) > 10:
        return rows
    if notes:
        log.warning(f"The note(s) {listed(notes, 3)} below the table in {path} are left out.")
    return rows[:end]


def totals_rows(table: Table, whole: bool, last: bool) -> list[int]:
    """The rows that add up others. `table` may be one chunk of a file that is not `whole`."""
    frame = table.frame
    labelled = np.zeros(len(frame), dtype=bool)
    for _, cells in frame.iloc[:, :3].items():
        labelled |= cells.str.contains(_TOTAL, na=False).to_numpy(dtype=bool)
    suspects = np.flatnonzero(labelled).tolist() if labelled.mean() <= 1 / 3 else []
    suspects += [len(frame) - 1] if last and len(frame) - 1 not in suspects else []
    if len(frame) < 3 or not suspects:
        return []
    values = [bool(spell(tidy(cell) or "")) for cell in frame.iloc[suspects[-1], :SAMPLED_COLUMNS]]
    summed = []
    for place in np.flatnonzero(values)[:8]:
        with silenced(), suppress(InputError):
            summed.append(read_numbers(frame.iloc[:, place], table)[0])
    numbers, totals = np.array(summed).reshape(-1, len(frame)).T, list[int]()
    for row in suspects[:1_000]:
        since = max((total for total in totals if total < row - 1), default=-1) + 1
        parts = [
            np.delete(numbers[start:row], [t - start for t in totals if t >= start], axis=0) for start in (0, since)
        ]
        agreeing = max(_agreeing(numbers[row], part, bool(labelled[row])) for part in parts)
        filled = int(np.isfinite(numbers[row]).sum())
        if labelled[row]:
            lone = row == len(frame) - 1 and last and (frame.iloc[row] == "").any() and labelled.sum() == 1
            found = agreeing > 0 or (filled > 0 and (not whole or lone) and _is_lone_label(frame, row))
        else:
            found = whole and row >= 8 and agreeing >= max(1, 0.6 * filled)
        totals += [row] if found else []
    return totals


def _is_lone_label(frame: pd.DataFrame, row: int) -> bool:
    words = [cell.strip(" :") for cell in frame.iloc[row] if cell and not _is_value(cell)]
    return len(words) == 1 and bool(re.fullmatch(rf"(?i)(grand )?({_TOTAL[4:]})", words[0])) and row == len(frame) - 1


def _agreeing(cells: np.ndarray, above: np.ndarray, labelled: bool) -> int:
    """In how many columns the cell is the sum of those above or, in a labelled row, their mean."""
    if len(above) < 2:
        return 0
    known, sums = np.isfinite(above).sum(axis=0), np.nansum(above, axis=0)
    addends = (np.nan_to_num(above) != 0).sum(axis=0) >= (2 if labelled else 4)
    is_sum = np.isclose(cells, sums, rtol=1e-4, atol=0.006 * labelled) & (
        np.abs(sums) > np.nan_to_num(above).max(axis=0)
    )
    is_mean = np.isclose(cells, sums / np.maximum(known, 1), rtol=1e-3) & (cells % 1 > 0)
    return int((addends & (is_sum | (is_mean & labelled))).sum())
