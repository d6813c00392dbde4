"""A table's column types, and their replay on any rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import TEXT, category_key, is_numeric, parse_dates, parse_numbers
from autostack.data.table import Table
from autostack.errors import InputError, listed, log
from autostack.settings import DAY_FIRST

DATE_PARTS = ("time", "year", "month", "day", "day_of_week", "day_of_year", "hour")
HASHED_WORDS = 2**18
LARGEST = 1e30  # leaves room for arithmetic in float32


@dataclass(frozen=True)
class Rows:
    """Rows as learners' encoders take them."""

    values: np.ndarray  # float32: numbers, category codes and date parts, NaN where missing
    words: Any = None  # sparse counts of the text columns' hashed words
    raw: Any = None  # the user's own table, for estimators that read it themselves
    below: np.ndarray | None = None  # for a meta-learner, the predictions of the level below

    def __len__(self) -> int:
        return len(self.values)

    def in_parts(self, function: Callable[["Rows"], Any], size: int = 50_000) -> Any:
        """`function`'s results for slices of the rows, so that its temporaries stay small."""
        if len(self) <= size:
            return function(self)
        parts = [function(self.take(slice(start, start + size))) for start in range(0, len(self), size)]
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr")

    def take(self, rows: Any) -> "Rows":
        raw = self.raw
        if raw is not None:
            from sklearn.utils import _safe_indexing

            raw = _safe_indexing(raw, rows)
        words, below = (None if part is None else part[rows] for part in (self.words, self.below))
        return Rows(self.values[rows], words, raw, below)


@dataclass
class Column:
    name: str
    kind: str  # number, boolean, category, date or text
    levels: list[str] = field(default_factory=list)  # a category's keys, or the parts of a date that vary
    keep_case: bool = False
    day_first: bool | None = None

    @property
    def width(self) -> int:
        return {"date": len(self.levels), "text": 0}.get(self.kind, 1)

    @property
    def stated_type(self) -> str:
        """As `--type` would give it."""
        return next((name for name, day_first in DAY_FIRST.items() if day_first is self.day_first), self.kind)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _codes_by_number(self) -> dict[float, int]:
        numbers = parse_numbers(pd.Series(self.levels, dtype=TEXT))[0]
        counts = Counter(numbers)
        return {number: code for code, number in enumerate(numbers) if counts[number] == 1}

    def read(self, cells: pd.Series, decimal: str) -> np.ndarray:
        if self.kind == "category":
            return self._category_codes(cells)[:, None]
        if self.kind == "date":
            times, unreadable, _ = parse_dates(cells, self.day_first)
            self._report(cells, unreadable)
            return date_parts(times, self.levels)
        numbers, unreadable = parse_numbers(cells, decimal)
        self._report(cells, unreadable)
        return numbers[:, None]

    def _category_codes(self, cells: pd.Series) -> np.ndarray:
        """Unseen categories read as missing."""
        positions, distinct = cells.array.factorize()
        codes = [self._codes.get(category_key(value, self.keep_case), np.nan) for value in distinct]
        if is_numeric(cells):  # another reader has turned 007 into 7
            codes = [self._codes_by_number.get(value, code) for value, code in zip(distinct, codes, strict=True)]
        return np.array([*codes, np.nan])[positions]

    def _report(self, cells: pd.Series, unreadable: np.ndarray) -> None:
        if not unreadable.any():
            return
        examples = cells[unreadable].unique()
        if len(examples) >= 5 and unreadable.mean() > 0.5:
            raise InputError(f"Column {self.name!r} should hold {self.kind}s, but holds {listed(examples, 3)}.")
        log.warning(
            f"Column {self.name!r}: {unreadable.sum():,} cell(s) that are not {self.kind}s "
            f"were read as missing ({listed(examples, 3)})."
        )


def date_parts(times: np.ndarray, parts: Any) -> np.ndarray:
    index = pd.DatetimeIndex(times)
    days = (times - np.datetime64("2020-01-01")) / np.timedelta64(1, "D")
    return np.array([days if part == "time" else getattr(index, part) for part in parts], dtype=float).T


@dataclass
class Schema:
    columns: list[Column]
    dropped: dict[str, str]  # column: reason
    identifiers: list[str]  # carried into prediction files
    inputs: list[str]  # every column but the target, in the training order
    keeps_raw: bool = False

    @property
    def cardinalities(self) -> np.ndarray:
        """For each column of `Rows.values`, its number of categories, or 0."""
        sizes = [len(column.levels) * (column.kind == "category") for column in self.columns]
        return np.repeat(sizes, [column.width for column in self.columns]).astype(int)

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def conform(self, table: Table) -> Rows:
        frame = self._features(table)
        starts = np.cumsum([0, *(column.width for column in self.columns)])
        values = np.empty((len(frame), starts[-1]), dtype=np.float32)
        # Columns that are numbers already move as one block, which matters for one row or thousands of columns.
        given = zip(self.columns, frame.dtypes, strict=True)
        ready = np.array([column.kind == "number" and dtype.kind in "iuf" for column, dtype in given])
        with np.errstate(over="ignore"):
            values[:, starts[:-1][ready]] = frame.iloc[:, ready].to_numpy(dtype=np.float32, na_value=np.nan)
            for number in np.flatnonzero(~ready):
                if (column := self.columns[number]).width:
                    values[:, starts[number] : starts[number + 1]] = column.read(frame[column.name], table.decimal)
        values[np.abs(values) > LARGEST] = np.nan
        texts = [frame[column.name] for column in self.columns if column.kind == "text"]
        raw = self._typed_frame(frame, table.decimal) if self.keeps_raw else None
        return Rows(values, _hashed_words(texts) if texts else None, raw)

    def ids(self, table: Table) -> pd.DataFrame:
        """Whichever identifier columns the table has."""
        found = [column for name in self.identifiers if (column := table.find(name))]
        return table.frame[found].reset_index(drop=True) if found else pd.DataFrame(index=range(len(table.frame)))

    def _features(self, table: Table) -> pd.DataFrame:
        """The features in order, matched by name."""
        frame = table.frame
        if not table.named:
            if frame.shape[1] != len(self.inputs):
                raise InputError(f"The rows have {frame.shape[1]} columns; the stack expects {len(self.inputs)}.")
            table = Table(frame := frame.set_axis(self.inputs, axis=1))
        found = {column.name: table.find(column.name) for column in self.columns}
        if missing := [name for name, match in found.items() if match is None]:
            raise InputError(f"The new rows lack the column(s) {listed(missing)}. Add them; blank cells are fine.")
        return frame[list(found.values())].set_axis(list(found), axis=1)

    def _typed_frame(self, cells: pd.DataFrame, decimal: str) -> pd.DataFrame:
        def typed(column: Column, given: pd.Series) -> Any:
            if column.kind == "date":
                return parse_dates(given, column.day_first)[0]
            if column.kind == "number":
                return parse_numbers(given, decimal)[0]
            return given.astype(TEXT).fillna("").to_numpy(dtype=object)

        return pd.DataFrame({column.name: typed(column, cells[column.name]) for column in self.columns})


def _hashed_words(texts: list[pd.Series]) -> Any:
    import scipy.sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    # Chinese and Japanese have no spaces, so each of their characters is a word.
    hasher = HashingVectorizer(
        n_features=HASHED_WORDS,
        token_pattern=r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+",
        ngram_range=(1, 2),
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    keys = (cells.astype(TEXT).fillna("").map(lambda text: category_key(text) or "") for cells in texts)
    return scipy.sparse.hstack([hasher.transform(column) for column in keys], format="csr")
