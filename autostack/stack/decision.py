"""From probabilities to labels, by a rule tuned for the metric on out-of-fold rows."""

from dataclasses import dataclass

import numpy as np

from autostack.data.cells import random_rows
from autostack.data.dataset import Dataset
from autostack.data.metrics import Metric
from autostack.learners.arrays import Array, rows_at
from autostack.storage import stored

TUNING_ROWS = 20_000


@stored("decision")
@dataclass
class Decision:
    threshold: float | None = None  # two classes: the class numbered `positive` wins above this probability
    boosts: list[float] | None = None  # more classes: each probability is multiplied by its boost
    cuts: list[float] | None = None  # ordered classes: borders for the expected rank
    positive: int = 1
    ranks: list[int] | None = None  # each class's place, where that is not its number
    expected: dict[str, float | None] | None = None  # under a threshold asked for: recall, precision, share flagged

    def labels(self, chances: Array) -> Array:
        if self.threshold is not None:
            return np.where(chances[:, self.positive] > self.threshold, self.positive, 1 - self.positive)
        if self.cuts is not None:
            ranks = np.array(self.ranks or range(chances.shape[1]))
            return rows_at(ranks.argsort(), ((chances @ ranks[:, None]) > np.array(self.cuts)).sum(axis=1))
        return (chances if self.boosts is None else chances * np.array(self.boosts)).argmax(axis=1)


def tune_decision(metric: Metric, data: Dataset, chances: Array, rows: Array) -> Decision:
    """The best rule on `rows`. The plain rule stays unless another is better by more than noise."""
    rows = rows[random_rows(len(rows), TUNING_ROWS)]
    if metric.needs != "labels" or len(rows) < 20:
        return Decision()
    y, chances, classes = data.y[rows], chances[rows], data.task.width
    weights = None if data.weights is None else data.weights[rows]
    if classes == 2:
        shares = np.linspace(0.01, 0.99, 50)
        # Quantiles among all rows and among the rarer class's, so that a rare class gets a fine grid too.
        positive = data.task.positive
        rarer = chances[y == (y.mean() < 0.5), positive]
        grid = np.union1d(
            np.quantile(chances[:, positive], shares), np.quantile(rarer, shares[::2]) if len(rarer) else []
        )
        rules = [Decision(float(threshold), positive=positive) for threshold in grid]
    elif metric.name == "quadratic_kappa":
        borders, centre = np.arange(classes - 1) + 0.5, data.task.class_ranks[y].mean()
        rules = [
            Decision(cuts=(centre + squeeze * (borders - centre)).tolist(), ranks=data.task.ranks or None)
            for squeeze in np.linspace(0.4, 1.1, 15)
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
