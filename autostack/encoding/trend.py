"""A trend in the target, which is taken out before a learner is fitted and put back into its predictions."""

from dataclasses import dataclass, replace

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.rows import Rows
from autostack.encoding.encoders import joined
from autostack.encoding.registry import Encodings
from autostack.learners.arrays import Array
from autostack.learners.base import TrainingData
from autostack.learners.families.linear import fit_penalised
from autostack.storage import stored

FITTED_ROWS = 50_000
CLOCKLIKE = 0.8  # a column that correlates with time more than this, such as the year, would share the slope


@stored("trend")
@dataclass
class Trend:
    column: int
    latest: float
    span: float  # of the training rows; the trend is followed no further than this past them
    slope: float  # over that span
    exponential: bool
    lowest: float

    @classmethod
    def fit(cls, encodings: Encodings, exponential: bool) -> Trend:
        """The other columns are fitted too, so that a season or a changing mix of shops is not taken for a trend."""
        data, column = encodings.data, encodings.data.time_column
        assert column is not None
        known = data.rows.values[:, column][~np.isnan(data.rows.values[:, column])]
        latest, span = (float(known.max()), float(np.ptp(known))) if len(known) else (0.0, 0.0)
        trend = cls(column, latest, span or 1.0, 0.0, exponential, 0.0 if data.y.min() >= 0 else -np.inf)
        sample = data.take(np.sort(np.random.default_rng(0).permutation(len(data.y))[:FITTED_ROWS]))
        if not span or not np.ptp(sample.y):
            return trend
        age, encoders = trend._age(sample.rows), encodings.encoders(("scaled", "one_hot", "large_means"))
        others = joined([encoder.transform(sample.rows) for encoder in encoders])
        with np.errstate(all="ignore"):
            likeness = (age - age.mean()).T @ others / (len(age) * age.std() * others.std(axis=0))
        x = np.hstack([10 * (age - age.mean()), others[:, np.abs(likeness[0]) < CLOCKLIKE]])
        scale, task = sample.y.std(), replace(data.task, loss="poisson" if exponential else "squared")
        training = TrainingData(x, sample.y / scale, sample.fitting_weights, task, sample.splitter)
        slope = 10 * fit_penalised(training, 1.0).coefficients[0, 0]  # type: ignore[attr-defined]
        return replace(trend, slope=float(slope if exponential else slope * scale))

    def _age(self, rows: Rows) -> Array:
        return np.clip(np.nan_to_num((rows.values[:, [self.column]].astype(float) - self.latest) / self.span), -1, 1)

    def removed(self, data: Dataset) -> Dataset:
        level = self.slope * self._age(data.rows)[:, 0]
        return replace(data, y=data.y / np.exp(level) if self.exponential else data.y - level)

    def restored(self, predictions: Array, rows: Rows) -> Array:
        level = self.slope * self._age(rows)
        return np.maximum(predictions * np.exp(level) if self.exponential else predictions + level, self.lowest)
