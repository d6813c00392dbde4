"""Support vector machines and nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from autostack.learners.arrays import Array, distances_to, in_batches, padded, rows_at, smallest
from autostack.learners.base import Learner, Shape, TrainingData
from autostack.learners.spaces import Range, Space
from autostack.learners.views import DENSE, RANGED
from autostack.storage import stored


@stored("support_vectors")
@dataclass
class SupportVectors:
    vectors: Array
    dual: Array  # libsvm's layout: one row per rival class
    intercepts: Array
    gamma: float
    counts: Array | None = None  # vectors per class
    classes: Array | None = None
    width: int = 1

    def predict(self, x: Array) -> Array:
        squares, width = distances_to(self.vectors.astype(float)), len(self.vectors) + self.width**2
        return in_batches(lambda part: self._predict(np.exp(-self.gamma * squares(part))), x.astype(float), width)

    def _predict(self, closeness: Array) -> Array:
        if self.counts is None or self.classes is None:
            return closeness @ self.dual.T + self.intercepts
        count, ends = len(self.counts), np.cumsum(self.counts)
        spans = [slice(end - size, end) for end, size in zip(ends, self.counts, strict=True)]
        pulls = np.hstack([closeness[:, span] @ self.dual[:, span].T for span in spans])
        first, second = np.triu_indices(count, 1)
        margins = pulls[:, first * (count - 1) + second - 1] + pulls[:, second * (count - 1) + first] + self.intercepts
        margins = margins * (-1 if count == 2 else 1)
        # A class's chance falls with its odds of losing each duel. The meta-learner tunes the sharpness.
        margins = np.clip((2.0 if count == 2 else 3.5) * margins, -30, 30)
        duels = np.full((count, count), 2 * len(first))  # a class against itself has the last column, of zeros
        duels[first, second], duels[second, first] = np.arange(2 * len(first)).reshape(2, -1)
        odds = np.hstack([np.exp(-margins), np.exp(margins), 0 * margins[:, :1]])[:, duels]
        chances = 1 / (1 + odds.sum(axis=2))
        return padded(chances / chances.sum(axis=1, keepdims=True), self.classes, self.width)


def fit_svm(training: TrainingData, c: float, reach: float) -> SupportVectors:
    from sklearn.svm import SVC, SVR

    x, gamma = training.x, 1 / reach / (float(training.x.var(axis=0).sum()) + 1e-6)
    options = {"C": c, "gamma": gamma, "tol": 0.01, "max_iter": 50 * len(x)}
    machine = SVC(**options) if training.task.classifies else SVR(epsilon=0.05, **options)
    machine.fit(x, training.y, sample_weight=training.weights)
    model = SupportVectors(x[machine.support_], machine.dual_coef_, machine.intercept_, gamma)
    if training.task.classifies:
        model.counts, model.classes, model.width = machine.n_support_, machine.classes_, training.task.width
    return model


def nearest(distances: Array, count: int) -> tuple[Array, Array]:
    """The `count` nearest rows and their distances, nearest first."""
    rows, squares = smallest(distances, count)
    return rows, np.sqrt(squares)


def vote(distances: Array, weights: Array, targets: Array, prior: Array) -> Array:
    """A weighted mean of neighbours' targets. The weight fades to nothing at the last, so its ties don't matter."""
    closeness = weights * ((distances[:, -1:] + 0.01) / (distances + 0.01) - 1) ** 1.5
    return ((closeness[:, None, :] @ targets)[:, 0] + 0.01 * prior) / (closeness.sum(axis=1, keepdims=True) + 0.01)


@stored("neighbours")
@dataclass
class Neighbours:
    x: Array
    targets: Array
    weights: Array
    count: int

    def predict(self, x: Array) -> Array:
        squares, prior = distances_to(self.x.astype(float)), self.targets.mean(axis=0, dtype=float)

        def predict(part: Array) -> Array:
            rows, distances = nearest(squares(part), self.count)
            return vote(distances, rows_at(self.weights, rows), rows_at(self.targets, rows), prior)

        return in_batches(predict, x.astype(float), len(self.x))


def fit_neighbours(training: TrainingData, count: int) -> Neighbours:
    return Neighbours(
        training.x, training.task.as_columns(training.y), training.row_weights, min(count, len(training.y))
    )


def _svm_cost(shape: Shape) -> float:
    return 0.01 + 2e-10 * shape.rows * (shape.rows + shape.held / 4) * (30 + shape.dense_columns)


def _neighbours_cost(shape: Shape) -> float:
    return 0.005 + 3e-9 * shape.rows * shape.held * (1 + shape.dense_columns / 100)


def _svm(name: str, view: tuple[str, ...], prior_gain: float, c: float, reach: float) -> Learner:
    return Learner(
        name,
        "svm",
        fit_svm,
        view,
        {"c": c, "reach": reach},
        _svm_cost,
        prior_gain,
        6_000,
        random=False,
        by_default=False,
    )


PRESETS = [
    _svm("svm", RANGED, 0.2, 8.0, 1.0),
    _svm("svm_wide", DENSE, 0.3, 2.0, 4.0),
    Learner(
        "knn",
        "knn",
        fit_neighbours,
        RANGED,
        {"count": 16},
        _neighbours_cost,
        0.15,
        20_000,
        random=False,
        by_default=False,
    ),
]
SPACES = [Space(PRESETS[0], {"c": Range(0.3, 50.0), "reach": Range(0.3, 10.0)}, {"ranged": RANGED, "dense": DENSE})]
