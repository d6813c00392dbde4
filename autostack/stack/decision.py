"""From probabilities to labels, by a rule tuned for the metric on out-of-fold rows."""

from dataclasses import dataclass

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.metrics import Metric
from autostack.learners.arrays import Array

TUNING_ROWS = 20_000


@dataclass
class Decision:
    threshold: float | None = None  # two classes: the second wins above this probability
    boosts: list[float] | None = None  # more classes: each probability is multiplied by its boost
    cuts: list[float] | None = None  # ordered classes: borders for the expected class number

    def labels(self, chances: Array) -> Array:
        if self.threshold is not None:
            return (chances[:, 1] > self.threshold).astype(int)
        if self.cuts is not None:
            return np.searchsorted(self.cuts, chances @ np.arange(chances.shape[1]))
        return (chances if self.boosts is None else chances * self.boosts).argmax(axis=1)


def tune_decision(metric: Metric, data: Dataset, chances: Array, rows: Array) -> Decision:
    """The best rule on `rows`. The plain rule stays unless another is better by more than noise."""
    rows = rows[:: -(-len(rows) // TUNING_ROWS) or 1]
    if metric.needs != "labels" or len(rows) < 20:
        return Decision()
    y, chances, classes = data.y[rows], chances[rows], data.task.width
    weights = None if data.weights is None else data.weights[rows]
    if classes == 2:
        shares = np.linspace(0.01, 0.99, 50)
        # Quantiles among all rows and among the rarer class's, so that a rare class gets a fine grid too.
        rarer = chances[y == (y.mean() < 0.5), 1]
        grid = np.union1d(np.quantile(chances[:, 1], shares), np.quantile(rarer, shares[::2]) if len(rarer) else [])
        rules = [Decision(threshold=float(threshold)) for threshold in grid]
    elif metric.name == "quadratic_kappa":
        borders, centre = np.arange(classes - 1) + 0.5, y.mean()
        rules = [
            Decision(cuts=(centre + squeeze * (borders - centre)).tolist()) for squeeze in np.linspace(0.4, 1.1, 15)
        ]
    else:
        priors = (np.bincount(y, weights, classes) + 1) / len(y)
        rules = [Decision(boosts=(priors**-power).tolist()) for power in np.linspace(0, 1.2, 13)]

    def loss(rule: Decision) -> float:
        return np.nan_to_num(metric.sign * metric.score(data.task, y, rule.labels(chances), weights), nan=np.inf)

    losses, plain = np.array([loss(rule) for rule in rules]), loss(Decision())
    # Neighbouring rules are averaged, so that a lucky spike is not picked.
    best = int(np.convolve(np.pad(losses, 1, mode="edge"), [0.25, 0.5, 0.25], "valid").argmin())
    return rules[best] if plain - losses[best] > 0.1 * abs(plain) / np.sqrt(len(rows)) else Decision()
