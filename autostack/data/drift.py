"""Small summaries of the training columns, and which columns of new rows have moved away from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autostack.data.rows import Rows
from autostack.data.schema import Column, Schema
from autostack.data.table import Table
from autostack.errors import listed
from autostack.storage import stored

Array = np.ndarray
SUMMARISED_CELLS, SUMMARISED_ROWS = 2_000_000, 20_000
KNOTS, LEVELS = 41, 20
LEAST_CHANGE = 0.1  # in a share of the rows; less is rarely worth a person's time, however sure
FALSE_ALARMS = 0.002  # the chance of naming any column when none has moved


@stored("column_summary")
@dataclass
class ColumnSummary:
    blank: float
    knots: Array  # a number's quantiles, zeros apart, or a category's commonest codes
    shares: Array  # of those rows: at or below each quantile, or with each code
    zero: float = 0.0


@stored("table_summary")
@dataclass
class TableSummary:
    rows: int
    columns: dict[str, ColumnSummary]
    clock: str | None = None  # the time column, which is bound to move

    @classmethod
    def of(cls, schema: Schema, rows: Rows, time_column: int | None) -> TableSummary:
        most = int(np.clip(SUMMARISED_CELLS // len(schema.columns), 1_000, SUMMARISED_ROWS))
        rows = rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:most]))
        clock = next((name for name, span in schema.spans.items() if time_column in span), None)
        return cls(len(rows), {column.name: _summary(column, cells) for column, cells in _cells(schema, rows)}, clock)

    def moved(self, schema: Schema, rows: Rows, table: Table) -> dict[str, str]:
        """For each column that has moved, what happened to it. `rows` are those of `table`."""
        found, frame = {}, schema.features_of(table)
        for column, cells in _cells(schema, rows) if len(rows) else ():
            mask = np.zeros(len(rows), dtype=bool)
            if column.kind != "text" and np.isnan(cells).any():
                mask = column.format.read(frame[column.name], table)[1]
            change = _Change(self.columns[column.name], self.rows, len(self.columns))
            what = change.in_unreadable(column, mask, frame[column.name][mask].unique().tolist())
            what = what or change.in_blanks(np.isnan(cells), mask)
            if not what and column.kind != "date" and column.name != self.clock:
                what = change.in_values(column, cells[~np.isnan(cells)])
            if what:
                found[column.name] = what
        return found


def _cells(schema: Schema, rows: Rows) -> Iterator[tuple[Column, Array]]:
    """A number for each cell: its value, its code, or a text's length."""
    spans, word_spans = schema.spans, schema.word_spans
    for column in schema.required:
        if column is schema.exposure:
            yield column, np.asarray(rows.exposure)
        elif column.kind == "text":
            lengths = rows.words[:, word_spans[column.name]].getnnz(axis=1)
            yield column, np.where(lengths > 0, lengths, np.nan)
        else:
            yield column, rows.values[:, spans[column.name][0]].astype(float) + column.origin


def _summary(column: Column, cells: Array) -> ColumnSummary:
    known, blank = cells[~np.isnan(cells)], float(np.isnan(cells).mean())
    if column.kind == "category":
        codes, counts = np.unique(known, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:LEVELS]
        return ColumnSummary(blank, codes[commonest], counts[commonest] / max(len(known), 1))
    others = np.sort(known[known != 0])
    knots = np.unique(others[np.linspace(0, len(others) - 1, KNOTS * bool(len(others))).astype(int)])
    shares = np.searchsorted(others, knots, "right") / max(len(others), 1)
    return ColumnSummary(blank, knots, shares, 1 - len(others) / max(len(known), 1))


@dataclass
class _Change:
    before: ColumnSummary
    rows: int
    columns: int

    def _is_clear(self, then: Array | float, now: Array | float, rows: float, base: float = 1.0) -> Array:
        """Whether two shares differ by enough, and by more than chance. `base` of the training rows were counted."""
        # The arcsine makes a share's standard error the same at any size of share.
        gap = 2 * np.abs(np.arcsin(np.sqrt(np.clip(now, 0, 1))) - np.arcsin(np.sqrt(np.clip(then, 0, 1))))
        error = np.sqrt(1 / max(rows, 1e-9) + 1 / max(base * self.rows, 1e-9))
        needed = np.sqrt(2 * np.log(self.columns * np.size(then) / FALSE_ALARMS))
        return (np.abs(now - then) >= LEAST_CHANGE) & (gap > needed * error) & (rows >= 10)

    def in_unreadable(self, column: Column, mask: Array, examples: list[object]) -> str | None:
        expected = column.format.novelty if column.kind == "category" else 0.0
        if mask.mean() <= expected or not self._is_clear(expected, mask.mean(), len(mask)):
            return None
        kind = "hold levels unseen in training" if column.kind == "category" else f"are not {column.kind}s"
        return f"{mask.mean():.0%} of the cells {kind}, such as {listed(examples, 3)}"

    def in_blanks(self, blank: Array, unreadable: Array) -> str | None:
        share = (blank & ~unreadable).mean()
        if not self._is_clear(self.before.blank, share, len(blank)):
            return None
        return f"{share:.0%} of the cells are blank, against {self.before.blank:.0%} in training"

    def in_values(self, column: Column, known: Array) -> str | None:
        before, base = self.before, 1 - self.before.blank
        if not len(known) or not len(before.knots):
            return None
        if column.kind == "category":
            shares = (known[:, None] == before.knots).mean(axis=0)
            if not (clear := self._is_clear(before.shares, shares, len(known), base)).any():
                return None
            most = (clear * np.abs(shares - before.shares)).argmax()
            level = column.level_names[int(before.knots[most])]
            return f"{level!r} is {shares[most]:.0%} of the cells, against {before.shares[most]:.0%} in training"
        others, zero = np.sort(known[known != 0]), (known == 0).mean()
        if self._is_clear(before.zero, zero, len(known), base):
            word = "false" if column.kind == "boolean" else "0"
            return f"{zero:.0%} of the cells are {word}, against {before.zero:.0%} in training"
        # Just below the lowest knot, training had no rows.
        edges, then = np.append(np.nextafter(before.knots[0], -np.inf), before.knots), np.append(0, before.shares)
        now = np.searchsorted(others, edges, "right") / max(len(others), 1)
        if not (clear := self._is_clear(then, now, len(others), base * (1 - before.zero))).any():
            return None
        old, new = before.knots[np.searchsorted(before.shares, 0.5)], np.median(others)
        if column.kind == "text":
            return f"its texts have {'more' if new > old else 'fewer'} known words than in training"
        if not 1 / 1.5 < new / old < 1.5:
            return f"its typical value is {new:.4g}, against {old:.4g} in training. Has its unit changed?"
        most = (clear * np.abs(now - then)).argmax()
        return (
            f"{1 - now[most]:.0%} of its values are above {edges[most]:.6g}, against {1 - then[most]:.0%} in training"
        )
