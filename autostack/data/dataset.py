"""The rows, targets and splitter that fold fits work on."""

from dataclasses import dataclass, replace

import numpy as np

from autostack.data.folds import Splitter
from autostack.data.rows import Rows
from autostack.data.task import Task
from autostack.storage import stored


@stored("dataset")
@dataclass(frozen=True)
class Dataset:
    """All that a fold fit may see."""

    rows: Rows
    y: np.ndarray  # class numbers, or values in the stack's units, per unit of any exposure
    weights: np.ndarray | None
    task: Task
    cardinalities: np.ndarray
    splitter: Splitter
    monotone: np.ndarray | None = None  # for each column, 1 or -1 if the last output must rise or fall with it, else 0
    time_column: int | None = None  # the one that forward folds follow

    def take(self, rows: np.ndarray) -> Dataset:
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, rows=self.rows.take(rows), y=self.y[rows], weights=weights, splitter=self.splitter.take(rows)
        )

    @property
    def fitting_weights(self) -> np.ndarray | None:
        if self.rows.exposure is None:
            return self.task.fitting_weights(self.y, self.weights)
        return self.task.fitting_weights(self.y, self.rows.exposure * (1 if self.weights is None else self.weights))

    def in_user_units(self, values: np.ndarray) -> np.ndarray:
        """For targets or predictions of all the rows."""
        return self.task.in_user_units(self.rows.totals(values))
