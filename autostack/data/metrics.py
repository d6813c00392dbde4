"""The metrics. Each takes a matrix of row weights and returns one score per row of it,
so that folds and hundreds of bootstrap samples are scored in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autostack.data.task import VARIANCE_POWERS, Task, deviances

Array = np.ndarray


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[Task, Array, Array, Array], Array]
    needs: str  # probabilities, labels or values
    maximise: bool = False
    loss: str = "squared"
    log_target: bool = False
    takes_weights: bool = True

    @property
    def sign(self) -> int:
        """Turns a score into a loss."""
        return -1 if self.maximise else 1

    def scores(self, task: Task, y: Array, predicted: Array, weights: Array) -> Array:
        """`predicted` is class numbers for a label metric, otherwise the 2-D prediction."""
        if not task.classifies:
            y, predicted = task.in_user_units(y), task.in_user_units(predicted[:, 0].astype(float))
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.formula(task, y, predicted, weights)

    def score(self, task: Task, y: Array, predicted: Array, weights: Array | None = None) -> float:
        return float(self.scores(task, y, predicted, (np.ones(len(y)) if weights is None else weights)[None])[0])


def _mean(values: Array, weights: Array) -> Array:
    return weights @ values / weights.sum(axis=1)


def _mean_of_known(values: Array) -> Array:
    return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def _log_loss(task: Task, y: Array, chances: Array, weights: Array) -> Array:
    given = np.maximum(chances[np.arange(len(y)), y], 1e-15)
    return _mean(-np.log(given), weights)


def _brier(task: Task, y: Array, chances: Array, weights: Array) -> Array:
    return _mean(((chances - task.as_columns(y)) ** 2).sum(axis=1), weights) / (2 if task.width == 2 else 1)


def ranked_counts(actual: Array, chances: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of true and of false positives at each threshold. `weights` has a column per sample."""
    order = np.argsort(-chances)
    ends = np.append(np.flatnonzero(np.diff(chances[order])), len(order) - 1)
    ranked = weights[order]
    hits = np.cumsum(ranked * actual[order, None], axis=0)[ends]
    return hits, np.cumsum(ranked, axis=0)[ends] - hits


def _ranking(area: Callable[[Array, Array], Array], task: Task, y: Array, chances: Array, weights: Array) -> Array:
    """One class against the rest, averaged over classes."""
    labels, by_row = [task.positive] if task.width == 2 else range(task.width), np.ascontiguousarray(weights.T)
    return _mean_of_known(np.array([area(*ranked_counts(y == label, chances[:, label], by_row)) for label in labels]))


def _roc_area(hits: Array, misses: Array) -> Array:
    heights = hits - np.diff(hits, axis=0, prepend=0) / 2
    return (np.diff(misses, axis=0, prepend=0) * heights).sum(axis=0) / (hits[-1] * misses[-1])


def _precision_area(hits: Array, misses: Array) -> Array:
    return (np.diff(hits, axis=0, prepend=0) * np.nan_to_num(hits / (hits + misses))).sum(axis=0) / hits[-1]


def _tallies(task: Task, y: Array, labels: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Per class and sample: the weight that is right, that is actual and that is predicted."""
    actual, predicted = task.as_columns(y), task.as_columns(labels)
    return (weights @ (actual * predicted)).T, (weights @ actual).T, (weights @ predicted).T


def _balanced_accuracy(task: Task, y: Array, labels: Array, weights: Array) -> Array:
    right, actual, _ = _tallies(task, y, labels, weights)
    return _mean_of_known(right / actual)


def _f1(task: Task, y: Array, labels: Array, weights: Array) -> Array:
    right, actual, predicted = _tallies(task, y, labels, weights)
    each = 2 * right / (actual + predicted)
    return np.nan_to_num(each[task.positive]) if task.width == 2 else _mean_of_known(each)


def _mcc(task: Task, y: Array, labels: Array, weights: Array) -> Array:
    right, actual, predicted = (tally / weights.sum(axis=1) for tally in _tallies(task, y, labels, weights))
    spread = (1 - (actual**2).sum(axis=0)) * (1 - (predicted**2).sum(axis=0))
    return np.where(spread > 1e-12, (right.sum(axis=0) - (actual * predicted).sum(axis=0)) / np.sqrt(spread), 0)


def _quadratic_kappa(task: Task, y: Array, labels: Array, weights: Array) -> Array:
    y, labels = task.class_ranks[y], task.class_ranks[labels]
    by_chance = _mean(y**2 + labels**2, weights) - 2 * _mean(y, weights) * _mean(labels, weights)
    return 1 - _mean((y - labels) ** 2, weights) / by_chance


def _r2(task: Task, y: Array, values: Array, weights: Array) -> Array:
    centred = y - y.mean()
    return 1 - _mean((y - values) ** 2, weights) / (_mean(centred**2, weights) - _mean(centred, weights) ** 2)


def _accuracy(task: Task, y: Array, labels: Array, weights: Array) -> Array:
    return _mean(y == labels, weights)


def _rmse(task: Task, y: Array, values: Array, weights: Array) -> Array:
    return np.sqrt(_mean((y - values) ** 2, weights))


def _mae(task: Task, y: Array, values: Array, weights: Array) -> Array:
    return _mean(np.abs(y - values), weights)


def _rmsle(task: Task, y: Array, values: Array, weights: Array) -> Array:
    return _rmse(task, np.log1p(y), np.log1p(values), weights)


def _mape(task: Task, y: Array, values: Array, weights: Array) -> Array:
    return _mean(np.abs(1 - values / y), weights)


def _deviance(power: float, task: Task, y: Array, values: Array, weights: Array) -> Array:
    return _mean(deviances(y, values, power), weights)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("log_loss", _log_loss, "probabilities"),
        Metric("roc_auc", partial(_ranking, _roc_area), "probabilities", maximise=True),
        Metric("average_precision", partial(_ranking, _precision_area), "probabilities", maximise=True),
        Metric("brier", _brier, "probabilities"),
        Metric("accuracy", _accuracy, "labels", maximise=True),
        Metric("balanced_accuracy", _balanced_accuracy, "labels", maximise=True),
        Metric("f1", _f1, "labels", maximise=True),
        Metric("mcc", _mcc, "labels", maximise=True),
        Metric("quadratic_kappa", _quadratic_kappa, "labels", maximise=True),
        Metric("rmse", _rmse, "values"),
        Metric("mae", _mae, "values", loss="absolute"),
        Metric("rmsle", _rmsle, "values", log_target=True),
        Metric("mape", _mape, "values", loss="relative"),
        Metric("r2", _r2, "values", maximise=True),
        *(
            Metric(f"{loss}_deviance", partial(_deviance, power), "values", loss=loss)
            for loss, power in VARIANCE_POWERS.items()
        ),
    )
}
_ALIASES = {
    "logloss": "log_loss",
    "auc": "roc_auc",
    "brier_score": "brier",
    "f1_macro": "f1",
    "kappa": "quadratic_kappa",
    "qwk": "quadratic_kappa",
    "r²": "r2",
    **{loss: f"{loss}_deviance" for loss in VARIANCE_POWERS},
}


def builtin_metric(wanted: Any) -> Metric | None:
    """None unless `wanted` is one of these metrics' names."""
    name = wanted.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(wanted, str) else ""
    return METRICS.get(_ALIASES.get(name, name))
