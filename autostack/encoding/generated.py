"""Generated features for tree learners: arithmetic, oblique axes and what the nearest rows say."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from autostack.data.rows import LARGEST, Rows
from autostack.encoding.encoders import Encoder, joined
from autostack.learners.arrays import Array, distances_to, in_batches, rows_at
from autostack.learners.base import RebuiltOnLoad, TrainingData
from autostack.learners.boosting import TREE_COLUMNS
from autostack.learners.families.lightgbm import gains, residuals
from autostack.learners.families.proximity import nearest, vote
from autostack.learners.kernels import learn_kernel
from autostack.storage import stored

OPERATIONS: tuple[np.ufunc, ...] = (np.add, np.subtract, np.multiply, np.divide)
NEIGHBOURHOODS = (4, 12, 40)
FULLY_PAIRED, SEARCHED = 10, 64  # leading columns whose formulas all go to the booster, and are screened first
SCREENING_BINS = 24


@stored("arithmetic")
@dataclass
class Arithmetic:
    formulas: Array  # rows of operation, left column, right column

    @cached_property
    def _by_operation(self) -> list[tuple[Any, ...]]:
        return [(each, *self.formulas[self.formulas[:, 0] == number, 1:].T) for number, each in enumerate(OPERATIONS)]

    @cached_property
    def _order(self) -> Array:
        return np.argsort(np.argsort(self.formulas[:, 0], kind="stable"))

    def transform(self, rows: Rows) -> Array:
        with np.errstate(all="ignore"):
            results = np.hstack([operate(rows.values[:, a], rows.values[:, b]) for operate, a, b in self._by_operation])
        results = results[:, self._order]
        return np.nan_to_num(np.clip(results, -LARGEST, LARGEST), copy=False)


def fit_arithmetic(training: TrainingData, leading: Array) -> Arithmetic:
    """Try every operation on pairs of the leading numeric columns, and keep what a quick booster uses most."""
    pairs = combinations(leading[:FULLY_PAIRED], 2)
    formulas = [(operation, a, b) for a, b in pairs for operation in range(len(OPERATIONS))]
    if len(leading) > FULLY_PAIRED:
        formulas += [formula for formula in _explaining_residuals(training, leading) if formula not in formulas]
    candidates = Arithmetic(np.array(formulas, dtype=int).reshape(-1, 3))
    sample = training.take(training.splitter.sample(3_000))
    rivals = sample.x if sample.x.shape[1] <= TREE_COLUMNS else sample.x[:, leading[:TREE_COLUMNS]]
    x = np.hstack([candidates.transform(Rows(sample.x)), rivals])
    worth = gains(replace(sample, x=x, categorical=[]))[: len(formulas)]
    return Arithmetic(candidates.formulas[np.argsort(-worth, kind="stable")[: min(24, 3 * len(leading))]])


def _explaining_residuals(training: TrainingData, leading: Array, most: int = 80) -> list[tuple[int, Any, Any]]:
    """The differences and ratios whose quantile bins best explain what a quick booster misses."""
    sample = training.take(training.splitter.sample(6_000))
    misses, rows = residuals(sample), sample.splitter.sample(3_000)
    rows = rows[: len(rows) // SCREENING_BINS * SCREENING_BINS]
    if not len(rows):
        return []
    misses, columns = misses[rows], np.ascontiguousarray(sample.x[np.ix_(rows, leading[:SEARCHED])].T)
    misses = misses[:, np.argsort(-misses.var(axis=0))[:2]].T  # of many classes, the hardest
    found = []
    for first in range(len(columns) - 1):
        for operation in (OPERATIONS.index(np.subtract), OPERATIONS.index(np.divide)):
            with np.errstate(all="ignore"):
                results = OPERATIONS[operation](columns[first], columns[first + 1 :])
            order = np.argsort(np.nan_to_num(results), axis=1).reshape(len(results), SCREENING_BINS, -1)
            worth = np.sum([(each[order].sum(axis=2) ** 2).sum(axis=1) for each in misses], axis=0)
            found += [
                (-gain, operation, leading[first], other)
                for gain, other in zip(worth, leading[first + 1 :], strict=False)
            ]
    return [formula[1:] for formula in sorted(found)[:most]]


@stored("axes")
@dataclass
class Axes:
    """Linear combinations of the columns, which a tree could only approach in many splits."""

    sources: list[Encoder]
    directions: Array

    def transform(self, rows: Rows) -> Array:
        x = joined([source.transform(rows) for source in self.sources])
        return (x @ self.directions.astype(float)).astype(np.float32)


def fit_axes(training: TrainingData, sources: list[Encoder]) -> Axes:
    """The principal axes, and the least-squares directions toward the target."""
    from sklearn.linear_model import Ridge
    from sklearn.utils.extmath import randomized_svd

    x = training.x - training.x.mean(axis=0)
    directions = [randomized_svd(x, min(8, *x.shape), random_state=0)[2]]
    if len(x) > 5 * x.shape[1]:  # with fewer rows the direction would memorise the targets
        directions.append(np.atleast_2d(Ridge(10.0).fit(x, training.targets[:, :12]).coef_))
    return Axes(sources, np.vstack(directions).T.astype(np.float32))


@stored("vicinity")
@dataclass
class Vicinity(RebuiltOnLoad):
    """Mean targets of the nearest rows and the distances to them, with columns scaled by their relevance."""

    sources: list[Encoder]
    stretch: Array
    seen: Array
    targets: Array

    @cached_property
    def _squares(self) -> Callable[[Array], Array]:
        return distances_to(self.seen.astype(float))

    @cached_property
    def _prior(self) -> Array:
        return self.targets.mean(axis=0)

    @property
    def nbytes(self) -> int:
        """It keeps the training rows, and again in double precision once it is used."""
        return 3 * self.seen.nbytes + self.targets.nbytes

    def transform(self, rows: Rows) -> Array:
        z = joined([source.transform(rows) for source in self.sources]) * self.stretch
        return in_batches(lambda part: self.describe(self._squares(part)), z.astype(float), len(self.seen))

    def describe(self, squares: Array) -> Array:
        rows, distances = nearest(squares, min(NEIGHBOURHOODS[-1], squares.shape[1]))
        visible, prior = distances < np.inf, self._prior
        distances, targets = np.minimum(distances, 1e3), rows_at(self.targets, rows)
        votes = [vote(distances[:, :k], visible[:, :k], targets[:, :k], prior) for k in NEIGHBOURHOODS]
        # Rounding hides the noise that single precision leaves in a distance of zero.
        return np.hstack([*votes, np.round(distances[:, :10:9], 2)], dtype=np.float32)


def fit_vicinity(training: TrainingData, sources: list[Encoder]) -> tuple[Vicinity, Array]:
    stretch = learn_kernel(training, steps=25).terms[0].stretch
    stretch = stretch / (np.linalg.norm(stretch * training.x.std(axis=0)) + np.float32(1e-9))
    z, everyone = training.x * stretch, np.arange(len(training.y))
    vicinity = Vicinity(sources, stretch, z, training.targets.astype(np.float32))

    distances = distances_to(z)

    def describe(rows: Array) -> Array:
        squares = distances(z[rows])
        squares[training.splitter.hidden(rows, everyone)] = np.inf
        return vicinity.describe(squares)

    return vicinity, in_batches(describe, everyone, len(z) // 2)
