"""The targets of new rows, and a stack's score on them."""

from dataclasses import dataclass

import numpy as np

from autostack.data.metrics import Metric
from autostack.data.numbers import read_numbers
from autostack.data.table import Table
from autostack.data.task import Task
from autostack.errors import listed, log
from autostack.learners.arrays import Array
from autostack.stack.fitted import FittedStack


@dataclass
class Labelled:
    rows: Array  # those with a target that the stack knows
    y: Array
    weights: Array

    @classmethod
    def of(cls, task: Task, table: Table, weight: str | None) -> Labelled | None:
        if not (target := table.find(task.target)):
            return None
        y = task.encode(table.frame[target], table)
        rows = np.flatnonzero(y >= 0 if task.classifies else ~np.isnan(y))
        if task.classifies and (y < 0).any():
            log.warning(
                f"{(y < 0).sum():,} of {len(y):,} test row(s) have unseen labels "
                f"({listed(table.frame[target][y < 0].unique().tolist(), 3)}), and are not in the test score. "
                f"The classes are {listed(task.spellings)}."
            )
        if not len(rows):
            return None
        if np.isnan(y).any():
            log.warning(f"{np.isnan(y).sum():,} test row(s) without a target are not in the test score.")
        found = weight and table.find(weight)
        weights = np.nan_to_num(read_numbers(table.frame[found], table)[0]) if found else np.ones(len(y))
        return cls(rows, y[rows].astype(int if task.classifies else float), weights[rows])

    def scores(self, stack: FittedStack, metric: Metric, outputs: Array, counts: Array) -> Array:
        """One for each row of `counts`, which say how often each labelled row is taken."""
        predicted = stack.decision.labels(outputs) if metric.needs == "labels" else outputs
        return metric.scores(stack.task, self.y, predicted[self.rows], counts * self.weights)

    def score(self, stack: FittedStack, metric: Metric, outputs: Array) -> float | None:
        score = float(self.scores(stack, metric, outputs, np.ones((1, len(self.y))))[0])
        return score if np.isfinite(score) else None
