"""Quantiles and prediction sets, calibrated on a stack's out-of-fold rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.crossfit.loop import Fold, FoldModel, common_step, fit_fold, out_of_fold_rows
from autostack.data.dataset import Dataset
from autostack.data.folds import Split
from autostack.data.rows import Rows
from autostack.data.task import Task
from autostack.encoding.registry import Encodings
from autostack.learners.arrays import Array, in_batches, rows_at
from autostack.learners.presets import PRESETS
from autostack.stack.threshold import checked_share
from autostack.storage import stored

LEVELS = np.concatenate([[0.001, 0.0025], np.arange(1, 200) / 200, [0.9975, 0.999]])
FITTED_ROWS, FEWEST_ROWS, MOST_COLUMNS = 10_000, 100, 30
BANDS = 5  # of the predicted value, each with its own table of residuals
BAND_PRIOR_ROWS = 100  # a band's table is drawn toward the pooled one as if that had this many rows
_PARAMS = {"rate": 0.1, "num_leaves": 8, "min_data_in_leaf": 25, "feature_fraction": 0.6, "extra_trees": True}
_BOOSTER = replace(PRESETS["lightgbm"], params=_PARAMS)


def checked_levels(given: Any) -> Array:
    words = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
    return np.array([checked_share("quantiles", word, LEVELS[0], LEVELS[-1]) for word in words or [None]])


def conformal_quantiles(values: Array, weights: Array, levels: Array = LEVELS) -> Array:
    """Of n values, the i-th stands at level i / (n + 1), where a new one has that chance to fall below it."""
    order = np.argsort(values)
    ranked = weights[order] / weights.mean()
    return np.interp(levels, (np.cumsum(ranked) - ranked / 2 + 0.5) / (len(values) + 1), values[order])


@stored("sets")
@dataclass
class Sets:
    """The likeliest class is in every set, and any other whose probability reaches the coverage's cut."""

    cuts: Array  # for each of `LEVELS`

    @staticmethod
    def _ranked(chances: Array) -> Array:
        return np.where(chances >= chances.max(axis=1, keepdims=True), 1.0, chances)

    @classmethod
    def fit(cls, data: Dataset, chances: Array, weights: Array) -> Sets:
        cuts = conformal_quantiles(cls._ranked(chances)[np.arange(len(data.y)), data.y], weights, 1 - LEVELS)
        return cls(np.where(1 / (len(data.y) + 1) > 1 - LEVELS, 0, cuts))  # so few rows cannot vouch for less than all

    def least_coverage(self, chances: Array) -> Array:
        """For each row and class, the coverage above which the class is in the row's set."""
        return rows_at(np.append(0, LEVELS), (self._ranked(chances)[:, :, None] < self.cuts).sum(axis=2))

    def contains(self, chances: Array, coverage: float) -> Array:
        return in_batches(self.least_coverage, chances, chances.shape[1] * len(LEVELS)) < coverage - 1e-9


@stored("intervals")
@dataclass
class Intervals:
    """A quantile is the prediction, plus the row's shift, plus the row's scale times a calibrated factor."""

    columns: Array
    lowest: float
    whole: bool  # the target is a count
    shift: FoldModel | None = None  # from the mean to the median
    scale: FoldModel | None = None
    bands: Array | None = None  # the middle prediction of each
    factors: Array | None = None  # bands by `LEVELS`

    def _inputs(self, rows: Rows, predictions: Array) -> Rows:
        exposure = [] if rows.exposure is None else [rows.exposure[:, None]]
        return Rows(np.hstack([rows.values[:, self.columns], predictions, *exposure], dtype=np.float32))

    @classmethod
    def fit(cls, data: Dataset, predictions: Array, weights: Array) -> Intervals:
        y, predictions = data.rows.totals(data.y), data.rows.totals(predictions)
        misses, columns = y - predictions[:, 0], np.arange(len(data.cardinalities))
        plain = replace(data, task=Task("regression"), monotone=None, time_column=None)
        if len(columns) > MOST_COLUMNS:
            columns = np.sort(Encodings(replace(plain, y=np.abs(misses))).leading[:MOST_COLUMNS])
        whole = bool(data.task.power) and np.allclose(y, y.round())
        intervals, scales = cls(columns, 0.0 if y.min() >= 0 else -np.inf, whole), np.ones(len(y))
        if len(y) >= FEWEST_ROWS and data.splitter.most_folds() >= 2 and np.ptp(misses):
            inputs = intervals._inputs(data.rows, predictions)
            cardinalities = np.pad(data.cardinalities[columns], (0, inputs.values.shape[1] - len(columns)))
            misses, scales = intervals._fit_models(replace(plain, rows=inputs, y=misses, cardinalities=cardinalities))
        known = ~np.isnan(misses / scales)
        intervals._calibrate((misses / scales)[known], predictions[known, 0], weights[known])
        return intervals

    def _fit_models(self, data: Dataset) -> tuple[Array, Array]:
        """Returns the misses after any shift, and their scales, both out of fold."""
        shifts, shift = _cross_fit(replace(data, task=Task("regression", loss="absolute")))
        known, misses = ~np.isnan(shifts), data.y
        if np.abs(misses - shifts)[known].sum() < 0.99 * np.abs(misses - np.median(misses))[known].sum():
            self.shift, misses = shift, misses - np.nan_to_num(shifts)
        sizes = np.abs(misses) + 0.02 * np.abs(misses).mean()
        scales, self.scale = _cross_fit(replace(data, y=sizes, task=Task("regression", loss="gamma")))
        return misses, scales

    def _calibrate(self, scaled: Array, predictions: Array, weights: Array) -> None:
        pooled = conformal_quantiles(scaled, weights)
        order = np.lexsort((np.random.default_rng(0).random(len(scaled)), predictions))
        bands = np.array_split(order, BANDS if len(order) >= FEWEST_ROWS else 1)
        self.bands = np.array([np.median(predictions[band]) for band in bands])
        trust = len(bands[0]) / (len(bands[0]) + BAND_PRIOR_ROWS)
        own = np.array([conformal_quantiles(scaled[band], weights[band]) for band in bands])
        self.factors = trust * own + (1 - trust) * pooled

    def quantiles(self, rows: Rows, predictions: Array, levels: Array) -> Array:
        assert self.bands is not None and self.factors is not None
        if not len(rows):
            return np.empty((0, len(levels)))
        factors = np.array([np.interp(levels, LEVELS, band) for band in self.factors])
        # Between two bands' middles, a row passes evenly from one's factors to the other's.
        passed = np.clip((predictions - self.bands[:-1]) / np.maximum(np.diff(self.bands), 1e-30), 0, 1)
        spread, inputs = factors[0] + passed @ np.diff(factors, axis=0), self._inputs(rows, predictions)
        spread = spread * self.scale.predict(inputs) if self.scale else spread
        values = np.maximum(predictions + (self.shift.predict(inputs) if self.shift else 0) + spread, self.lowest)
        return np.round(values) if self.whole else values


def _cross_fit(data: Dataset) -> tuple[Array, FoldModel]:
    """A small booster's out-of-fold predictions, and its fit on all rows."""
    splitter = replace(data.splitter, kind="grouped") if data.splitter.kind == "given" else data.splitter
    plan = splitter.plan(3) or replace(splitter, kind="stratified", keys=None).plan(3)
    fits = [fit_fold(_BOOSTER, Fold(data, split))[0] for split in plan]
    step = common_step(fits)
    model = fit_fold(_BOOSTER, Fold(data, Split(np.arange(len(data.y)), np.arange(0))), step=step)[1]
    return out_of_fold_rows(fits, plan, len(data.y), step)[:, 0], model


def fit_uncertainty(data: Dataset, oof: Array, scored: Array) -> Sets | Intervals:
    """`scored` are the rows that the stack has out-of-fold predictions for."""
    if not data.task.classifies:
        scored = scored[data.splitter.take(scored).sample(FITTED_ROWS)]
    sample = data.take(scored)
    weights = np.ones(len(scored)) if sample.weights is None else sample.weights
    if data.task.classifies:
        return Sets.fit(sample, oof[scored], weights)
    intervals = Intervals.fit(sample, oof[scored], weights)
    return intervals if data.y.min() >= 0 else replace(intervals, lowest=-np.inf)
