"""Shapley values of a whole stack, in the user's columns.

A stack is too slow for the thousands of orderings that a row needs. So those are run on a small booster that imitates
it, and a few orderings on the stack itself correct what the booster gets wrong.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from autostack.data.folds import Splitter
from autostack.data.rows import Rows
from autostack.data.schema import Schema
from autostack.data.task import Task
from autostack.encoding.encoders import MOST_LEVELS
from autostack.execution.machine import core_count
from autostack.learners.arrays import Array
from autostack.learners.base import TrainingData
from autostack.learners.families.lightgbm import fit_from

REFERENCE_ROWS, BACKGROUND_ROWS = 300, 64
MOST_COLUMNS = 60
IMITATED_ROWS, CHECKED_ROWS = 1_500, 16
BATCH_CELLS = 4_000_000
_BOOSTER = {"learning_rate": 0.12, "num_leaves": 16, "min_data_in_leaf": 5, "max_bin": 127}


def reference_rows(values: Array, predictions: Array) -> Array:
    """Rows that stand for the table. The first ones are picked in turn so that each column's quantiles stay even."""
    pool = np.random.default_rng(0).permutation(len(values))[:1_000]
    table = np.nan_to_num(np.hstack([predictions[pool, -3:], values[pool, :100]]), nan=-1e30)
    cuts = np.quantile(table, np.linspace(0.06, 0.94, 8), axis=0)
    marks = np.hstack([table > cut for cut in cuts]).astype(np.float32)
    marks -= marks.mean(axis=0)
    distances, picked = (marks**2).sum(axis=1), []
    for _ in range(min(BACKGROUND_ROWS, len(pool))):
        picked.append(best := int(distances.argmin()))
        distances += 2 * marks @ marks[best]
        distances[best] = np.inf
    return np.concatenate([pool[picked], np.delete(pool, picked)])[:REFERENCE_ROWS]


def ordering_pairs(columns: int) -> int:
    """How many orderings, each with its reverse, are run on the stack itself."""
    return int(np.clip(8_000 // max(columns, 1) ** 3, 1, 32))


class Explainer:
    def __init__(self, predict: Callable[[Rows], Array], schema: Schema, reference: Rows, ranked: list[str]) -> None:
        """`ranked` are the columns from the most important down."""
        self._predict, self._schema, self._reference = predict, schema, reference
        self._random, names = np.random.default_rng(0), [column.name for column in schema.required]
        self._width, self._imitations = len(names), dict[int, Callable[[Array], Array]]()
        self._players = np.flatnonzero(np.isin(names, [*ranked[:MOST_COLUMNS], *names[len(schema.columns) :]]))
        self._imitated = self._used(self._players)
        count = len(self._players)
        self._pairs = ordering_pairs(count)
        backgrounds = min(BACKGROUND_ROWS, len(reference))
        orders = np.array([self._random.permutation(count) for _ in range(backgrounds)])
        self._places = np.stack([orders, count - 1 - orders], axis=1).reshape(2 * backgrounds, count)  # and reversed
        self._reference_x, self._owners, self._categorical = self._described(reference)
        first, second = self._random.integers(len(reference), size=(2, IMITATED_ROWS))
        swapped = self._random.random((IMITATED_ROWS, count)) < self._random.random((IMITATED_ROWS, 1))
        self._x = np.where(swapped[:, self._owners], self._reference_x[second], self._reference_x[first])
        self._y = self._of_mixed(reference.take(first), reference.take(second), swapped, self._players)

    def _of_mixed(self, rows: Rows, others: Rows, swapped: Array, columns: Array) -> Array:
        everywhere = np.zeros((len(rows), self._width), dtype=bool)
        everywhere[:, columns] = swapped
        return self._predict(self._schema.mixed(rows, others, everywhere))

    def _used(self, columns: Array) -> Array:
        """A column that never changes the stack must get nothing from the imitation either."""
        first, second = self._random.integers(len(self._reference), size=(2, CHECKED_ROWS))
        swapped = np.repeat(np.eye(len(columns) + 1, len(columns), dtype=bool), CHECKED_ROWS, axis=0)
        rows, others = (self._reference.take(np.tile(each, len(columns) + 1)) for each in (first, second))
        outputs = self._of_mixed(rows, others, swapped, columns).reshape(len(columns) + 1, -1)
        return np.abs(outputs[:-1] - outputs[-1]).max(axis=1) > 1e-7 * np.ptp(outputs)

    def _described(self, rows: Rows) -> tuple[Array, Array, list[int]]:
        """What the imitation reads, each such column's player, and which are categories."""
        parts, owners, categorical, spans = [np.zeros((len(rows), 1))], [0], [], self._schema.spans
        for player in np.flatnonzero(self._imitated).tolist():
            column = self._schema.required[self._players[player]]
            if column is self._schema.exposure:
                part = np.asarray(rows.exposure)[:, None]
            elif column.kind == "text" or len(column.levels) > MOST_LEVELS:  # as its effect on one fixed row
                fixed = self._reference.take(np.zeros(len(rows), dtype=int))
                part = self._of_mixed(fixed, rows, np.ones((len(rows), 1)), self._players[[player]])[:, :12]
            else:
                part = rows.values[:, spans[column.name]]
                categorical += [len(owners)] if column.levels else []
            parts.append(part)
            owners += [player] * part.shape[1]
        return np.hstack(parts), np.array(owners), categorical

    def _imitation(self, output: int) -> Callable[[Array], Array]:
        if output not in self._imitations:
            y = self._y[:, output]
            centre, scale = y.mean(), y.std() or 1.0
            scaled, task = (y - centre) / scale, Task("regression")
            training = TrainingData(self._x, scaled, None, task, Splitter(y), categorical=self._categorical)
            model = fit_from(training, np.zeros(len(y)), 120, **_BOOSTER)
            self._imitations[output] = lambda x: model.scores(x)[:, 0] * scale + centre
        return self._imitations[output]

    def effects(self, rows: Rows, outputs: Array) -> Array:
        """Rows by columns, for the output of each row that `outputs` numbers."""
        effects, count = np.zeros((len(rows), self._width)), len(self._players)
        size = max(1, BATCH_CELLS // (len(self._places) * (count + 1) * max(len(self._owners), 20)))
        for output in np.unique(outputs):
            chosen = np.flatnonzero(outputs == output)
            for part in np.array_split(chosen, -(-len(chosen) // size)):
                effects[np.ix_(part, self._players)] = self._effects(rows.take(part), output)
        return effects

    def _effects(self, rows: Rows, output: int) -> Array:
        """Each ordering walks from a background row to the explained one, a column at a time."""
        places, count = self._places, len(self._players)
        swapped = places[:, None, :] >= np.arange(count + 1)[:, None]  # orderings by steps by players
        backgrounds = np.arange(len(places)) // 2

        def steps(values: Array) -> Array:
            changes = np.diff(values.reshape(len(rows), -1, count + 1), axis=2)
            return np.take_along_axis(changes, places[None, : changes.shape[1]], axis=2)

        x = self._described(rows)[0][:, None, None, :]
        x = np.where(swapped[:, :, self._owners], self._reference_x[backgrounds, None, :], x)
        few = min(2 * self._pairs, len(places))
        with ThreadPoolExecutor(core_count(None)) as threads:
            imitated = steps(
                np.array(list(threads.map(self._imitation(output), x.reshape(len(rows), -1, x.shape[-1]))))
            )
        real = self._of_mixed(
            rows.take(np.repeat(np.arange(len(rows)), few * (count + 1))),
            self._reference.take(np.tile(np.repeat(backgrounds[:few], count + 1), len(rows))),
            np.tile(swapped[:few].reshape(-1, count), (len(rows), 1)),
            self._players,
        )
        return imitated.mean(axis=1) + (steps(real[:, output]) - imitated[:, :few]).mean(axis=1)
