"""Typed rows, as the encoders take them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.storage import stored

LARGEST = 1e30  # leaves room for arithmetic in float32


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

    def in_parts(self, function: Callable[["Rows"], Any], size: int = 50_000) -> Any:
        """`function`'s results for slices of the rows, so that its temporaries stay small."""
        if len(self) <= size:
            return function(self)
        parts = [function(self.take(slice(start, start + size))) for start in range(0, len(self), size)]
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr")

    def take(self, rows: Any) -> "Rows":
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
