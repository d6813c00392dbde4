"""Typed rows, as the encoders take them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.storage import stored

PART_ROWS = 10_000
LARGEST = 1e30  # leaves room for arithmetic in float32


def gathered(function: Callable[[slice], Any], rows: int) -> Any:
    """The results for successive slices, as one matrix that is never held twice."""
    parts = [slice(start, start + PART_ROWS) for start in range(0, rows, PART_ROWS)]
    if not isinstance(first := function(parts[0]), np.ndarray):
        import scipy.sparse

        return scipy.sparse.vstack([first, *map(function, parts[1:])], format="csr")
    whole = np.empty((rows, *first.shape[1:]), first.dtype)
    for part in parts:
        whole[part] = function(part) if part.start else first
    return whole


@stored("rows")
@dataclass(frozen=True)
class Rows:
    values: np.ndarray  # float32: numbers, category codes and date parts, NaN where missing
    words: Any = None  # sparse counts of the text columns' hashed words
    raw: Any = None  # the user's own table, for estimators that read it themselves
    below: np.ndarray | None = None  # for a meta-learner, the predictions of the level below
    exposure: np.ndarray | None = None  # the models predict the target per unit of this

    def __len__(self) -> int:
        return len(self.values)

    def in_parts(self, function: Callable[[Rows], Any]) -> Any:
        """`function`'s results for slices of the rows, so that its temporaries stay small."""
        return function(self) if len(self) <= PART_ROWS else gathered(lambda part: function(self.take(part)), len(self))

    def take(self, rows: Any) -> Rows:
        raw = self.raw
        if raw is not None:
            from sklearn.utils import _safe_indexing

            raw = _safe_indexing(raw, rows)
        words, below, exposure = (
            None if part is None else part[rows] for part in (self.words, self.below, self.exposure)
        )
        return Rows(self.values[rows], words, raw, below, exposure)

    def totals(self, rates: np.ndarray) -> np.ndarray:
        """Each row's value for its whole exposure."""
        return rates if self.exposure is None else (rates.T * self.exposure).T

    def rates(self, totals: np.ndarray) -> np.ndarray:
        return totals if self.exposure is None else (totals.T / np.where(self.exposure > 0, self.exposure, 1)).T
