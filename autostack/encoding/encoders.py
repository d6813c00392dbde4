"""Encoders that never see the target. Each is fitted on one fold's training rows."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from autostack.data.cells import random_rows
from autostack.data.dataset import Dataset
from autostack.data.rows import Rows
from autostack.learners.arrays import Array, interpolated, repeated
from autostack.learners.base import Rescaled
from autostack.learners.views import MOST_SCREENED
from autostack.storage import stored

MOST_LEVELS = 32  # categories with more are target-encoded
SAMPLE_ROWS = 20_000
FEWEST_SCREENED = 12
QUANTILE_KNOTS = 33


class Encoder(Protocol):
    def transform(self, rows: Rows) -> Any: ...


def numeric_columns(data: Dataset) -> Array:
    return np.flatnonzero(data.cardinalities == 0)


def small_categories(data: Dataset) -> Array:
    return np.flatnonzero((data.cardinalities > 0) & (data.cardinalities <= MOST_LEVELS))


def sampled(data: Dataset, columns: Array) -> Array:
    return data.rows.values[np.ix_(random_rows(len(data.y), SAMPLE_ROWS), columns)].astype(float)


def screened_columns(data: Dataset) -> Array:
    """Of very many numbers, those that go with the target by more than chance explains."""
    from scipy.stats import false_discovery_control
    from sklearn.feature_selection import f_classif, f_regression

    columns, rows = numeric_columns(data), data.splitter.sample(5_000)
    if len(columns) <= FEWEST_SCREENED:
        return columns
    values = data.rows.values[np.ix_(rows, columns)].astype(float)
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    strengths, chances = (f_classif if data.task.classifies else f_regression)(values, data.y[rows])
    found = (false_discovery_control(np.nan_to_num(chances, nan=1.0).clip(0, 1)) < 0.3).sum()
    leading = np.argsort(-np.nan_to_num(strengths), kind="stable")[: np.clip(found, FEWEST_SCREENED, MOST_SCREENED)]
    return columns[np.sort(leading)]


@stored("picked")
@dataclass
class Picked:
    columns: Array

    def transform(self, rows: Rows) -> Array:
        return rows.values[:, self.columns]


@stored("members")
@dataclass
class Members:
    """The predictions of the level below, in the units that a meta-learner's targets have."""

    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, data: Dataset) -> Members:
        if data.task.classifies:
            return cls()
        units = Rescaled.for_learner(data)
        return cls(units.centre, units.scale)

    def transform(self, rows: Rows) -> Array:
        assert rows.below is not None
        return rows.below if (self.centre, self.scale) == (0, 1) else (rows.below - self.centre) / self.scale


@stored("unchanged")
@dataclass
class Unchanged:
    """A fixed stack's inputs: its members' predictions as they are, or its table of numbers."""

    part: str

    def transform(self, rows: Rows) -> Any:
        given = getattr(rows, self.part)
        return given if hasattr(given, "tocsr") else np.asarray(given, dtype=float)


@stored("filled")
@dataclass
class Filled:
    """Numbers for forests: a blank sorts below every value."""

    columns: Array
    blanks: Array

    @classmethod
    def fit(cls, data: Dataset) -> Filled:
        values = np.nan_to_num(sampled(data, columns := numeric_columns(data)))
        return cls(columns, (values.min(axis=0) - values.std(axis=0) - 1e-3).astype(np.float32))

    def transform(self, rows: Rows) -> Array:
        values = rows.values[:, self.columns]
        return np.where(np.isnan(values), self.blanks, values)


@stored("scaled")
@dataclass
class Scaled:
    """Numbers centred and scaled, with a flag for each column that has blanks.

    New values are held near the training range, so that one wild cell cannot throw a prediction.
    """

    columns: Array
    low: Array
    high: Array
    fill: Array
    origins: Array  # a column with a long upper tail becomes log(x - origin); NaN for the others
    flagged: Array
    centre: Any = 0.0
    scale: Any = 1.0

    @classmethod
    def fit(cls, data: Dataset, by_range: bool = False, screened: bool = False) -> Scaled:
        """`by_range` suits columns on one scale, such as pixels: rarely set ones are not blown up."""
        values = sampled(data, columns := screened_columns(data) if screened else numeric_columns(data))
        blank = np.isnan(values)
        values[:, blank.all(axis=0)] = 0
        fill = np.nanmedian(values, axis=0) if blank.any() else np.median(values, axis=0)
        values = np.where(blank, fill, values)
        low, high = values.min(axis=0), values.max(axis=0)
        origins = np.full(len(columns), np.nan) if by_range else _log_origins(values)
        margin = 0.25 * (high - low)
        lowest = np.fmax(low - margin, (low + origins) / 2)
        scaled = cls(columns, lowest, high + margin, fill, origins, np.flatnonzero(blank.any(axis=0)))
        tamed = scaled._tamed(values)
        scale = np.maximum(np.ptp(tamed, axis=0) / (3.5 if by_range else 8), tamed.std(axis=0))
        scaled.centre, scaled.scale = tamed.mean(axis=0), np.where(scale > 0, scale, 1)
        return scaled

    def _tamed(self, values: Array) -> Array:
        filled = np.where(np.isnan(values), self.fill, values)
        values, long = np.clip(filled, self.low, self.high), ~np.isnan(self.origins)
        above: Any = values[:, long] - self.origins[long]
        values[:, long] = np.log(above)
        return values

    def transform(self, rows: Rows) -> Array:
        values = rows.values[:, self.columns]
        scaled = (self._tamed(values) - self.centre) / self.scale
        return np.hstack([scaled, np.isnan(values[:, self.flagged])], dtype=np.float32)


def skewness(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    return (centred * centred * centred).mean(axis=0) / (values.std(axis=0) ** 3 + 1e-300)


def _log_origins(values: Array) -> Array:
    """For each skewed column, the mildest logarithm that evens it out."""
    low, origins = values.min(axis=0), np.full(values.shape[1], np.nan)
    uneven = np.flatnonzero(skewness(values) > 0.8)
    above = values[:, uneven] - low[uneven]
    typical = above.sum(axis=0) / (above > 0).sum(axis=0)
    for share in (2, 0.7, 0.25, 0.1):
        origins[uneven] = low[uneven] - share * typical
        still = skewness(np.log(above + share * typical)) > 0.2
        uneven, above, typical = uneven[still], above[:, still], typical[still]
    return origins


@stored("quantiles")
@dataclass
class Quantiles:
    """Each number as the mean of its normal score and its softly clipped z-score, with flags for blanks."""

    columns: Array
    knots: list[Array]  # for each column, a row of values and a row of what they become
    flagged: Array

    @classmethod
    def fit(cls, data: Dataset) -> Quantiles:
        from scipy.special import ndtri

        cells, knots = sampled(data, columns := numeric_columns(data)), []
        for column in cells.T:
            values = np.sort(column[~np.isnan(column)]) if not np.isnan(column).all() else np.zeros(1)
            at = np.unique(np.quantile(values, np.linspace(0, 1, QUANTILE_KNOTS), method="nearest"))
            ranks = (np.searchsorted(values, at, "left") + np.searchsorted(values, at, "right")) / 2 / len(values)
            z = (at - values.mean()) / (values.std() or 1)
            knots.append(np.array([at, (ndtri(ranks.clip(0.004, 0.996)) + z / np.sqrt(1 + (z / 3) ** 2)) / 2]))
        return cls(columns, knots, np.flatnonzero(np.isnan(cells).any(axis=0)))

    def transform(self, rows: Rows) -> Array:
        values = rows.values[:, self.columns]
        scores = interpolated(values, self.knots)
        return np.hstack([np.nan_to_num(scores), np.isnan(values[:, self.flagged])], dtype=np.float32)


@stored("ramps")
@dataclass
class Ramps:
    """Each number as ramps between its quantiles: a linear model of them is a curve, flat past the data."""

    columns: Array
    starts: Array
    lengths: Array
    means: Any = 0.0

    @classmethod
    def fit(cls, data: Dataset, most: int) -> Ramps:
        columns = numeric_columns(data)
        pieces = int(np.clip(400 // max(len(columns), 1), 0, min(most, len(data.y) // 20)))
        spans: list[tuple[int, float, float]] = []
        for column, values in zip(columns, sampled(data, columns).T, strict=True):
            values = values[~np.isnan(values)]
            if pieces > 1 and len(np.unique(values)) > 2:
                # Half the knots follow the rows and half the distinct values, so a heap at zero leaves some.
                shares = np.linspace(0, 1, pieces // 2 + 1)
                knots = np.union1d(
                    np.quantile(values, shares, method="nearest"),
                    np.quantile(np.unique(values), shares[:-1] + 1 / pieces, method="nearest"),
                )
                spans += zip([column] * len(knots), knots, np.diff(knots), strict=False)
        table = np.array(spans, dtype=np.float32).reshape(-1, 3).T
        ramps = cls(table[0].astype(int), table[1], table[2])
        ramps.means = ramps.transform(Rows(data.rows.values[random_rows(len(data.y), SAMPLE_ROWS)])).mean(axis=0)
        return ramps

    def transform(self, rows: Rows) -> Array:
        heights = np.clip((rows.values[:, self.columns] - self.starts) / self.lengths, 0, 1)
        return np.nan_to_num(heights - self.means, copy=False)


@stored("one_hot")
@dataclass
class OneHot:
    """A column for each of a category's commonest levels; blank counts as a level."""

    columns: Array
    codes: Array

    @classmethod
    def fit(cls, data: Dataset) -> OneHot:
        columns, levels = np.flatnonzero(data.cardinalities), []
        most = int(np.clip(600 // max(len(columns), 1), 3, MOST_LEVELS))
        for column, values in zip(columns, np.nan_to_num(sampled(data, columns), nan=-1).T, strict=True):
            codes, counts = np.unique(values, return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[: 1 if len(codes) == 2 else most]
            levels += [(column, codes[level]) for level in commonest if counts[level] >= min(3, len(values) / 20)]
        table = np.array(levels, dtype=int).reshape(-1, 2).T
        return cls(table[0], table[1].astype(np.float32))

    def transform(self, rows: Rows) -> Array:
        return (np.fmax(rows.values[:, self.columns], -1) == self.codes).astype(np.float32)


def joined(parts: list[Any]) -> Any:
    """Encoders' outputs side by side."""
    parts = [part for part in parts if part.shape[1]] or [repeated(np.zeros((1, 1), np.float32), parts[0])]
    if not any(hasattr(part, "tocsr") for part in parts):
        return parts[0] if len(parts) == 1 else np.hstack(parts)
    import scipy.sparse

    return scipy.sparse.hstack([scipy.sparse.csr_matrix(part) for part in parts], format="csr")
