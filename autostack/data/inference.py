"""Deciding each column's type and format, once. A type is chosen because the cells parse as it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from autostack.data.categories import category_format
from autostack.data.cells import TEXT, as_arrow, distinct_cells, is_numeric, random_rows, tidy
from autostack.data.dates import DATE_PARTS, date_format, date_parts, share_of_dates
from autostack.data.durations import DurationFormat, duration_format
from autostack.data.identifiers import kind_of_integers, named_like_identifier
from autostack.data.numbers import (
    TRUTH_LETTERS,
    TRUTHS,
    BooleanFormat,
    boolean_format,
    number_format,
    plain_numbers,
    spell,
)
from autostack.data.rows import Rows
from autostack.data.schema import Column, Schema
from autostack.data.table import Table
from autostack.data.text import UNSPACED, Vocabulary
from autostack.errors import InputError, listed, log, option

SAMPLE_ROWS = 5_000
MOSTLY = 0.9
FAR_FROM_ZERO = 1_000  # times the spread: single precision would keep only four digits of it
SERIAL_DAYS = (32_874, 51_136)  # 1990 to 2040, as spreadsheets count
_VERSION = re.compile(r"\d+\.(0|[1-9]\d*)")


@dataclass
class Cells:
    """One training column, and what is found out about it, each thing once."""

    cells: pd.Series
    table: Table

    @cached_property
    def sample(self) -> pd.Series:
        present = self.cells
        if len(present) > SAMPLE_ROWS:
            present = present.dropna()
            present = present[present != ""] if present.dtype == TEXT else present
        return present if len(present) <= SAMPLE_ROWS else present.iloc[random_rows(len(present), SAMPLE_ROWS)]

    @cached_property
    def texts(self) -> list[str]:
        """The sampled cells that are not blank."""
        positions, distinct = distinct_cells(self.sample)
        texts = [*map(tidy, distinct), None]
        return [text for position in positions if (text := texts[position])]

    @cached_property
    def _number_format(self) -> Any:
        """Numbers or durations, whichever more cells are; None if too few are either."""
        if self.cells.dtype.kind == "m":
            return DurationFormat()
        if is_numeric(self.cells) or plain_numbers(self.sample) is not None or not self.texts:
            return number_format(str(self.cells.name), self.sample, self.table)
        durations = duration_format(self.texts[:500])
        if sum(bool(spell(text)) or durations.seconds(text) >= -np.inf for text in self.texts[:200]) < 2:
            return None
        formats: list[Any] = [number_format(str(self.cells.name), self.sample, self.table), durations]
        misses = [self.sample[each.read(self.sample, self.table)[1]] for each in formats]
        best = int(len(misses[1]) < len(misses[0]))
        # A few stray words among many numbers are blanks; among few, as in 0, 1, 2, 3+, they are levels.
        share, many = len(misses[best]) / len(self.texts), len(set(self.texts)) > 15
        fits = share <= 0.02 or (many and (share <= 1 - MOSTLY or misses[best].nunique() <= 2))
        return formats[best] if fits else None

    @property
    def are_numbers(self) -> bool:
        return self._number_format is not None

    @cached_property
    def numbers(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """The format, the values and the mask of unreadable cells."""
        found = self._number_format or number_format(str(self.cells.name), self.sample, self.table)
        values, unreadable = found.read(self.cells, self.table)
        return found if isinstance(found, DurationFormat) else found.knowing(values), values, unreadable

    @cached_property
    def padded(self) -> bool:
        """Whether leading zeros are the column's way, as in postcodes, and not one typist's."""
        if is_numeric(self.cells):
            return False
        text = pc.utf8_trim_whitespace(as_arrow(self.sample))
        digits = text.filter(pc.utf8_is_digit(text))
        lengths = pc.utf8_length(digits).to_numpy(zero_copy_only=False)
        zeros = int((pc.starts_with(digits, "0").to_numpy(zero_copy_only=False) & (lengths > 1)).sum())
        return zeros > 0.1 * len(self.sample) or (zeros > 1 and np.ptp(lengths) == 0)

    @property
    def are_versions(self) -> bool:
        """1.1 and 1.10 are two versions, which no number keeps apart."""
        distinct = set(self.texts)
        return all(map(_VERSION.fullmatch, distinct)) and any(f"{text}0" in distinct for text in distinct)


def fit_schema(
    table: Table,
    left_out: Mapping[str, str],
    types: Mapping[str, str],
    targets: np.ndarray | None = None,
    keeps_raw: bool = False,
) -> tuple[Schema, Rows]:
    """The schema and the typed rows.

    `left_out` gives the reason for each column that the settings exclude, and `types` overrides the guesses.
    """
    names = list(table.frame.columns)
    schema = Schema([], dict(left_out), [], names, keeps_raw, named=table.named and not all(map(str.isdigit, names)))
    features = []
    for name, given in table.frame.items():
        if name in left_out:
            schema.identifiers += [name] if named_like_identifier(name) else []
            continue
        if unusable := _unusable(given):
            schema.dropped[name] = f"holds {unusable}"
            continue
        cells = Cells(given, table)
        kind = types.get(name) or _guess(name, cells, targets)
        if kind == "identifier":
            schema.dropped[name] = "identifier: a different value in every row" if name not in types else "identifier"
            schema.identifiers.append(name)
        elif isinstance(described := _describe(name, kind, cells), str):
            schema.dropped[name] = described
        else:
            schema.columns.append(described[0])
            features.append(described[1])
    if not schema.columns:
        reasons = listed(f"{name} ({reason})" for name, reason in schema.dropped.items())
        keep = f"Left out: {reasons}. Keep one with {option('type', {'COL': 'number'})}."
        raise InputError(f"No column is left to learn from. {keep if reasons else 'Check the separator of the file.'}")
    return schema, schema.rows(np.hstack(features), table.frame, table)


def _unusable(cells: pd.Series) -> str | None:
    if cells.dtype.kind == "c":
        return "complex numbers"
    if cells.dtype.kind not in "OVS" or isinstance(cells.dtype, pd.StringDtype | pd.CategoricalDtype):
        return None
    kinds = set(map(type, cells.dropna().iloc[:SAMPLE_ROWS]))
    names = {"lists": (list, tuple, set, np.ndarray), "records": dict, "bytes": (bytes, bytearray)}
    return next((name for name, held in names.items() if any(issubclass(kind, held) for kind in kinds)), None)  # type: ignore[arg-type]


def _guess(name: str, column: Cells, targets: np.ndarray | None) -> str:
    cells = column.cells
    if cells.dtype.kind in "Mmb":
        return {"M": "date", "m": "number", "b": "boolean"}[cells.dtype.kind]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if column.are_numbers:
        found, values, _ = column.numbers
        if isinstance(found, DurationFormat) or found.unit:
            return "number"
        if found.decimals:
            few = not is_numeric(cells) and len(pd.unique(values[:SAMPLE_ROWS])) <= 200
            return "category" if few and column.are_versions else "number"
        if SERIAL_DAYS[0] < found.smallest < found.largest < SERIAL_DAYS[1]:
            remedy = option("type", {name: "date"})
            log.warning(f"Column {name!r} is read as numbers. If it holds a spreadsheet's serial dates, add {remedy}.")
        return kind_of_integers(name, cells, values, column.padded, targets) if column.table.named else "number"
    texts = column.texts
    answers = {*TRUTHS, *TRUTH_LETTERS[0], *TRUTH_LETTERS[1]}
    if sum(text in answers for text in texts) > len(texts) / 2:  # a third answer, however rare, makes it a category
        return "boolean" if _boolean_format(cells) else "category"
    if share_of_dates(texts) >= MOSTLY:
        return "date"
    words = np.mean([len(re.findall(rf"\s+|[{UNSPACED}]", text)) for text in texts[:1_000]]) + 1
    present = len(cells) * len(texts) / len(column.sample) if len(cells) <= SAMPLE_ROWS else int(cells.count())
    variety = cells.nunique() / present
    if words >= 3 and variety > 0.3 and len(set(texts)) > 20:
        return "text"
    if variety > 0.95 and present >= max(10, len(cells) / 2) and not all(map(spell, texts[:100])):
        return "identifier" if words < 1.5 else "text"
    return "category"


def _boolean_format(cells: pd.Series) -> BooleanFormat | None:
    return boolean_format({text for cell in distinct_cells(cells)[1] if (text := tidy(cell))})


def _describe(name: str, stated: str, found: Cells) -> tuple[Column, np.ndarray] | str:
    """The column and its features, or the reason to leave it out."""
    (kind, _, order), cells, table = stated.partition("-"), found.cells, found.table
    spelling: Any
    if kind == "number":
        spelling, values, unreadable = found.numbers
    else:
        spelling = {
            "date": lambda: date_format(cells, table, order or None),
            "boolean": lambda: _boolean_format(cells) or boolean_format(set()),
        }.get(kind, lambda: category_format(cells))()
        values, unreadable = spelling.read(cells, table)
    known = values[np.isfinite(values)]
    column = Column(name, kind, spelling, blank_share=float(np.mean(~np.isfinite(values) & ~unreadable)))
    column.report(cells, unreadable)
    column.blank_share = 1 - len(known) / len(values)
    if not len(known):
        return "empty"
    if known.min() == known.max() and len(known) == len(values):
        return "constant"
    if kind == "text":
        return replace(column, format=Vocabulary.of(cells)), np.empty((len(cells), 0), dtype=np.float32)
    if kind == "date":
        column.format, column.origin = spelling.knowing(known), float(np.median(known))
        varies = np.ptp(date_parts(np.unique(known), DATE_PARTS, column.origin), axis=0) > 0
        column.parts = [part for part, varied in zip(DATE_PARTS, varies, strict=True) if varied] or ["time"]
    elif kind == "number":
        column.origin = _origin(known)
    return column, column.features(values)


def _origin(values: np.ndarray) -> float:
    """The median, where single precision would blur the values; otherwise zero, which keeps their ratios."""
    low, middle, high = np.sort(values[random_rows(len(values), SAMPLE_ROWS)])[
        (np.array([0.1, 0.5, 0.9]) * min(len(values), SAMPLE_ROWS)).astype(int)
    ]
    large = abs(middle) > 2**24 and abs(middle) > 2 * (high - low)  # such as Unix times, whose seconds would merge
    return float(middle) if large or abs(middle) > FAR_FROM_ZERO * (high - low) > 0 else 0.0
