"""A text file as rows of cells: chardet names the encoding, and the csv module reads."""

import copy
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pandas.io.common import get_handle

from autostack.data.layout import HEAD_ROWS, header_row, is_data
from autostack.errors import InputError
from autostack.settings import MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932"]
SEPARATORS = "\t;|, "  # a tie goes to the one that is least likely inside a cell
SAMPLE_BYTES = 1 << 20


def lines_of(path: Path) -> Iterator[str]:
    import chardet

    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        blocks = iter(lambda: opened.handle.read(SAMPLE_BYTES) + opened.handle.readline(SAMPLE_BYTES), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
    # Only these cells tell encodings apart, and the others would drown them.
    cells = dict.fromkeys(cell for cell in re.split(rb"[,;\t\r\n]", block) if not cell.isascii())
    encoding = chardet.detect(b"\n".join(cells), include_encodings=ENCODINGS, compat_names=False)["encoding"]
    with get_handle(path, "r", encoding=encoding or "utf-8", compression="infer") as opened:
        while line := opened.handle.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters, the limit.")
            yield line.removeprefix("\ufeff")


def rows_of(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """A quote that opens a cell and never rightly closes it is text. It does not swallow the rows below."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    (remaining,) = itertools.tee(lines, 1)
    for line in remaining:
        row = next(csv.reader([line], **dialect))
        if row and row[-1].endswith(("\n", "\r")):
            ahead = csv.reader(itertools.chain([line], copy.copy(remaining)), strict=True, **dialect)
            try:
                row = next(ahead)
                spanned = [line, *itertools.islice(copy.copy(remaining), ahead.line_num - 1)]
                gaps = [each.count(separator) for each in spanned]  # one cell's lines do not each look like a row
                stray = set(gaps) == {len(row) - 1} and sum(gaps) >= (1 if separator == "\t" else 6)
            except csv.Error:
                stray = True
            if stray:
                row = _with_stray_quote(line, dialect)
            else:
                list(itertools.islice(remaining, ahead.line_num - 1))
        yield row


def _with_stray_quote(line: str, dialect: dict[str, Any]) -> list[str]:
    *closed, rest = next(csv.reader([line], **dialect))
    return closed + next(csv.reader([f'"{rest}'], quoting=csv.QUOTE_NONE, **dialect))


def find_separator(head: list[str]) -> str:
    """The separator that gives most rows one width, under the earliest header."""

    def merit(separator: str) -> tuple[bool, bool, bool, int]:
        rows = [row for row in rows_of(head[:HEAD_ROWS], separator) if any(row)] or [[]]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        regular = sum(2 <= len(row) <= width + 1 and 2 * len(row) > width for row in rows) > len(rows) / 2
        start = header_row(rows)
        if separator == " ":  # any words would pass the test above
            regular &= all(len([cell for cell in row if cell]) in (width, width - 1) for row in rows[start:][:-3])
        return regular, not is_data(rows[start], rows[start + 1 :]), separator != " ", -start

    merits = {separator: merit(separator) for separator in SEPARATORS if any(separator in line for line in head[:30])}
    return max(merits, key=merits.__getitem__) if any(found[0] for found in merits.values()) else ","
