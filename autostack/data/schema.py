"""A table's columns with their stored formats, and their replay on any rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import TEXT, tidy
from autostack.data.dates import as_datetimes, date_parts
from autostack.data.rows import LARGEST, Rows
from autostack.data.table import Table
from autostack.errors import InputError, listed, log
from autostack.storage import stored

SURPRISING = 0.01  # a chance below this, of what new rows hold, earns a warning


@stored("column")
@dataclass
class Column:
    name: str
    kind: str  # number, boolean, category, date or text
    format: Any
    origin: float = 0.0  # subtracted before single precision, which would blur values that lie far from zero
    parts: list[str] = field(default_factory=list)  # those of a date that vary
    blank_share: float = 1.0  # in the training rows

    @property
    def width(self) -> int:
        return {"date": len(self.parts), "text": 0}.get(self.kind, 1)

    @property
    def levels(self) -> list[str]:
        return self.format.levels if self.kind == "category" else []

    @property
    def level_names(self) -> list[str]:
        if self.kind == "boolean":
            return ["false", "true"]
        return self.format.names if self.kind == "category" else []

    @property
    def stated_type(self) -> str:
        """As `--type` would give it."""
        return f"date-{self.format.order}" if self.kind == "date" and self.format.order else self.kind

    def read(self, cells: pd.Series, table: Table) -> np.ndarray:
        """A float for each cell: a value, a category's code or a date's seconds."""
        values, unreadable = self.format.read(cells, table)
        self.report(cells, unreadable)
        return values

    def features(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "date":
            return date_parts(values, self.parts, self.origin).astype(np.float32)
        return single(values[:, None] - self.origin)

    def report(self, cells: pd.Series, unreadable: np.ndarray) -> None:
        if not (count := int(unreadable.sum())):
            return
        examples = listed(cells[unreadable].unique().tolist(), 3)
        if self.kind == "category":
            expected = self.format.novelty * len(cells)
            if count > 2 * expected + 3 * expected**0.5:
                log.warning(
                    f"Column {self.name!r}: {count:,} of {len(cells):,} cell(s) hold levels unseen in training "
                    f"({examples}), and count as blanks."
                )
        elif cells[unreadable].nunique() >= 5 and count > len(cells) / 2 and self.blank_share < 0.5:
            raise InputError(f"Column {self.name!r} should hold {self.kind}s as in training, but holds {examples}.")
        else:
            log.warning(
                f"Column {self.name!r}: {count:,} cell(s) that are not {self.kind}s were read as missing ({examples})."
            )


def single(values: np.ndarray) -> np.ndarray:
    """In single precision. What is too large for that is blank."""
    return np.where(np.abs(values) <= LARGEST, values, np.nan).astype(np.float32)


@stored("schema")
@dataclass
class Schema:
    columns: list[Column]
    dropped: dict[str, str]  # column: reason
    identifiers: list[str]  # carried into prediction files
    inputs: list[str]  # every column but the target, in the training order
    keeps_raw: bool = False
    named: bool = True  # False when the training columns had numbers for names, or none
    exposure: Column | None = None
    fold_keys: list[str] = field(default_factory=list)  # the time and group columns, which the OOF files carry

    @property
    def cardinalities(self) -> np.ndarray:
        """For each column of `Rows.values`, its number of categories, or 0."""
        sizes = [len(column.levels) for column in self.columns]
        return np.repeat(sizes, [column.width for column in self.columns]).astype(int)

    @property
    def required(self) -> list[Column]:
        """What new rows must have."""
        return [*self.columns, self.exposure] if self.exposure else self.columns

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    @property
    def spans(self) -> dict[str, np.ndarray]:
        """Each column's places in `Rows.values`."""
        ends = np.cumsum([column.width for column in self.columns])
        return {column.name: np.arange(end - column.width, end) for column, end in zip(self.columns, ends, strict=True)}

    @cached_property
    def _plain(self) -> np.ndarray:
        """The columns whose typed numbers mean just what they say."""
        return np.array([getattr(column.format, "takes_typed_numbers", False) for column in self.columns])

    def conform(self, table: Table) -> Rows:
        frame = self.features_of(table)
        starts = np.cumsum([0, *(column.width for column in self.columns)])
        values = np.empty((len(frame), starts[-1]), dtype=np.float32)
        # Columns that are numbers already move as one block, which matters for one row or thousands of columns.
        numbers = {name: place for place, (name, dtype) in enumerate(frame.dtypes.items()) if dtype.kind in "iuf"}
        places = np.array([numbers.get(column.name, -1) for column in self.columns])
        ready = self._plain & (places >= 0)
        origins = np.array([column.origin for column in self.columns])[ready]
        values[:, starts[:-1][ready]] = single(
            frame.take(places[ready], axis=1).to_numpy(np.float64, na_value=np.nan) - origins
        )
        for number in np.flatnonzero(~ready):
            if (column := self.columns[number]).width:
                values[:, starts[number] : starts[number + 1]] = column.features(column.read(frame[column.name], table))
        self._report_blanks(frame, values, starts)
        rows = self.rows(values, frame, table)
        if not self.exposure:
            return rows
        cells = frame[self.exposure.name]
        exposure = self.exposure.format.read(cells, table)[0]
        check_amounts(exposure, cells, "Exposures")
        return replace(rows, exposure=exposure)

    def rows(self, values: np.ndarray, cells: Mapping[str, pd.Series] | pd.DataFrame, table: Table) -> Rows:
        """`values`, with the words of the text columns and, if a learner wants it, the typed table."""
        words = [column.format.counts(cells[column.name]) for column in self.columns if column.kind == "text"]
        raw = None
        if self.keeps_raw:
            raw = pd.DataFrame({column.name: _typed(column, cells[column.name], table) for column in self.columns})
        if not words:
            return Rows(values, None, raw)
        import scipy.sparse

        return Rows(values, scipy.sparse.hstack(words, format="csr"), raw)

    @property
    def word_spans(self) -> dict[str, slice]:
        """Each text column's places in `Rows.words`."""
        widths = {column.name: column.format.width for column in self.columns if column.kind == "text"}
        ends = np.cumsum(list(widths.values()))
        return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}

    def mixed(self, rows: Rows, others: Rows, swapped: np.ndarray) -> Rows:
        """`rows`, with the cells of `others` where `swapped` is set. That is rows by `required` columns."""
        by_name = dict(zip((column.name for column in self.required), swapped.T, strict=True))
        widths = [column.width for column in self.columns]
        values = np.where(np.repeat(swapped[:, : len(widths)], widths, axis=1), others.values, rows.values)
        words, raw, exposure = rows.words, rows.raw, rows.exposure
        if words is not None:
            import scipy.sparse

            both, own = scipy.sparse.vstack([words, others.words], format="csr"), np.arange(len(rows))
            parts = [both[own + len(rows) * by_name[name]][:, span] for name, span in self.word_spans.items()]
            words = scipy.sparse.hstack(parts, format="csr")
        if raw is not None:
            raw = pd.DataFrame({name: np.where(by_name[name], others.raw[name], raw[name]) for name in raw.columns})
        if exposure is not None and others.exposure is not None:
            exposure = np.where(swapped[:, -1], others.exposure, exposure)
        return Rows(values, words, raw, exposure=exposure)

    def _report_blanks(self, frame: pd.DataFrame, values: np.ndarray, starts: np.ndarray) -> None:
        if len(frame) < 2:
            return
        unknown, blank = np.isnan(values).all(axis=0), []
        for column, start in zip(self.columns, starts, strict=False):
            if column.blank_share ** len(frame) < SURPRISING and (not column.width or unknown[start]):
                blank += [column.name] if is_blank(frame[column.name]) else []
        if blank:
            log.warning(f"The column(s) {listed(blank)} are blank in all {len(frame):,} rows, unlike in training.")

    def ids(self, table: Table) -> pd.DataFrame:
        """Whichever identifier columns the table has."""
        found = [column for name in self.identifiers if (column := table.find(name))]
        return table.frame[found].reset_index(drop=True) if found else pd.DataFrame(index=range(len(table.frame)))

    def features_of(self, table: Table) -> pd.DataFrame:
        """A frame with the features under their own names. An array's are found by position."""
        frame = table.frame
        found = {column.name: table.find(column.name) for column in self.required}
        if table.is_array or (not table.named and None in found.values()):
            if frame.shape[1] != len(self.inputs):
                raise InputError(f"The rows have {frame.shape[1]} columns; the stack expects {len(self.inputs)}.")
            return frame.set_axis(self.inputs, axis=1)[list(found)]
        if missing := [name for name, match in found.items() if match is None]:
            raise InputError(f"The new rows lack the column(s) {listed(missing)}. Add them; blank cells are fine.")
        if any(name != match for name, match in found.items()):
            return frame[list(found.values())].set_axis(list(found), axis=1)
        return frame


def check_amounts(values: np.ndarray, cells: pd.Series, noun: str, needed: Any = True) -> None:
    if len(bad := np.flatnonzero(needed & ~(np.isfinite(values) & (values >= 0)))):
        found = f"row {bad[0] + 1} of {cells.name!r} holds {cells.iloc[bad[:1]].tolist()[0]!r}"
        raise InputError(f"{noun} must be numbers of at least 0, but {found}.")


def is_blank(cells: pd.Series) -> bool:
    return all(tidy(cell) is None for cell in cells.dropna().unique())


def _typed(column: Column, cells: pd.Series, table: Table) -> Any:
    if column.kind in ("date", "number"):
        values = column.format.read(cells, table)[0]
        return as_datetimes(values) if column.kind == "date" else values
    return cells.astype(TEXT).fillna("").to_numpy(dtype=object)
