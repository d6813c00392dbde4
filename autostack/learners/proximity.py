"""Support vector machines and nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from autostack.learners.arrays import Array, distances_to, in_batches, padded
from autostack.learners.base import Lesson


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
        pulls = np.stack([closeness[:, span] @ self.dual[:, span].T for span in spans], axis=1)
        first, second = np.triu_indices(count, 1)
        margins = (pulls[:, first, second - 1] + pulls[:, second, first] + self.intercepts) * (-1 if count == 2 else 1)
        # A class's chance falls with its odds of losing each duel. The meta-learner tunes the sharpness.
        margins = np.clip((2.0 if count == 2 else 3.5) * margins, -30, 30)
        odds = np.zeros((len(closeness), count, count))
        odds[:, first, second], odds[:, second, first] = np.exp(-margins), np.exp(margins)
        chances = 1 / (1 + odds.sum(axis=2))
        return padded(chances / chances.sum(axis=1, keepdims=True), self.classes, self.width)


def fit_svm(lesson: Lesson, c: float, reach: float) -> SupportVectors:
    from sklearn.svm import SVC, SVR

    x, gamma = lesson.x, 1 / reach / (float(lesson.x.var(axis=0).sum()) + 1e-6)
    options = {"C": c, "gamma": gamma, "tol": 0.01, "max_iter": 50 * len(x)}
    machine = SVC(**options) if lesson.task.classifies else SVR(epsilon=0.05, **options)
    machine.fit(x, lesson.y, sample_weight=lesson.weights)
    model = SupportVectors(x[machine.support_], machine.dual_coef_, machine.intercept_, gamma)
    if lesson.task.classifies:
        model.counts, model.classes, model.width = machine.n_support_, machine.classes_, lesson.task.width
    return model


def nearest(distances: Array, count: int) -> tuple[Array, Array]:
    """The `count` nearest rows and their distances, nearest first."""
    rows = np.argpartition(distances, count - 1, axis=1)[:, :count]
    near = np.take_along_axis(distances, rows, axis=1)
    order = np.argsort(near, axis=1)
    return np.take_along_axis(rows, order, axis=1), np.sqrt(np.take_along_axis(near, order, axis=1))


def vote(distances: Array, weights: Array, targets: Array, prior: Array) -> Array:
    """A weighted mean of neighbours' targets. The weight fades to nothing at the last, so its ties don't matter."""
    closeness = weights * ((distances[:, -1:] + 0.01) / (distances + 0.01) - 1) ** 1.5
    return (np.einsum("rk,rkc->rc", closeness, targets) + 0.01 * prior) / (closeness.sum(axis=1, keepdims=True) + 0.01)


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
            return vote(distances, self.weights[rows], self.targets[rows], prior)

        return in_batches(predict, x.astype(float), len(self.x))


def fit_neighbours(lesson: Lesson, count: int) -> Neighbours:
    return Neighbours(lesson.x, lesson.task.as_columns(lesson.y), lesson.row_weights, min(count, len(lesson.y)))
