"""Quadratic discriminant analysis. One pass over the rows fits it, however many classes there are."""

from dataclasses import dataclass

import numpy as np

from autostack.learners.arrays import Array, in_batches, padded, softmax
from autostack.learners.base import Constant, Learner, Model, Shape, TrainingData
from autostack.storage import stored

LEAST_VARIANCE = 0.01  # of a scaled column, which may be constant within a class
FREEDOM = 20  # degrees, since real classes have heavier tails than a normal distribution


@stored("discriminant")
@dataclass
class Discriminant:
    """Each class is a multivariate t distribution."""

    whitening: Array  # columns, by classes times columns
    centres: Array  # the classes' whitened means, side by side
    intercepts: Array
    classes: Array
    width: int

    def predict(self, x: Array) -> Array:
        whitening, columns = self.whitening.astype(float), len(self.whitening)

        def scores(rows: Array) -> Array:
            offsets = rows @ whitening - self.centres
            distances = (offsets * offsets).reshape(-1, len(self.classes), columns).sum(axis=2)
            return self.intercepts - (FREEDOM + columns) / 2 * np.log(1 + distances / FREEDOM)

        return padded(softmax(in_batches(scores, x, len(self.centres))), self.classes, self.width)


def fit_discriminant(training: TrainingData) -> Model:
    """A class's covariance is drawn toward the common one, as if it had one such row for each column."""
    x, weights, columns = training.x.astype(float), training.row_weights, training.x.shape[1]
    classes, labels = np.unique(training.y.astype(int), return_inverse=True)
    if not columns or len(classes) < 2:
        return Constant(np.average(training.task.as_columns(training.y), axis=0, weights=weights))
    members = [np.flatnonzero(labels == label) for label in range(len(classes))]
    counts = np.bincount(labels, weights)
    means = np.array([np.average(x[rows], axis=0, weights=weights[rows]) for rows in members])
    residuals = (x - means[labels]) * np.sqrt(weights)[:, None]
    scatters = np.array([residuals[rows].T @ residuals[rows] for rows in members])
    common = scatters.sum(axis=0) / counts.sum()
    covariances = (scatters + columns * common) / (counts + columns)[:, None, None] + LEAST_VARIANCE * np.eye(columns)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1).astype(np.float32)
    intercepts = np.log(counts) + np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
    centres = np.einsum("kc,kcd->kd", means, whitening).ravel()
    return Discriminant(np.hstack(list(whitening)), centres, intercepts, classes, training.task.width)


def _cost(shape: Shape) -> float:
    return 0.01 + 3e-10 * (shape.rows + shape.held * shape.outputs) * shape.columns * (shape.columns + 30)


PRESETS = [
    Learner(
        "discriminant",
        "discriminant",
        fit_discriminant,
        ("ranged", "small_means"),
        cost=_cost,
        prior_gain=0.5,
        most_rows=200_000,
        least_columns=2,
        most_columns=80,
        least_classes=3,
        random=False,
        regresses=False,
    )
]
