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
    y: np.ndarray  # class numbers, or values in the stack's units
    weights: np.ndarray | None
    task: Task
    cardinalities: np.ndarray
    splitter: Splitter

    def take(self, rows: np.ndarray) -> "Dataset":
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, rows=self.rows.take(rows), y=self.y[rows], weights=weights, splitter=self.splitter.take(rows)
        )

    @property
    def fitting_weights(self) -> np.ndarray | None:
        return self.task.fitting_weights(self.y, self.weights)
