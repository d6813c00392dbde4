"""Encoders of the text columns' word counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.rows import Rows
from autostack.encoding.encoders import SAMPLE_ROWS, Encoder, Picked
from autostack.learners.arrays import Array, primitive
from autostack.storage import stored


@stored("words")
@dataclass
class Words:
    """TF-IDF of the commonest words and word pairs; with `axes`, their leading topics."""

    kept: Array
    rarity: Array
    axes: Array | None = None

    @classmethod
    def fit(cls, data: Dataset, topics: int = 0, by_odds: bool = False) -> Encoder:
        """`by_odds` weighs a word by how far it tells the classes apart, as naive Bayes would, and not by rarity."""
        counts = data.rows.words
        if counts is None:
            return Picked(np.arange(0))
        seen, documents = np.unique(counts.indices, return_counts=True)
        commonest = np.sort(np.argsort(-documents, kind="stable")[: 4_000 if topics else 50_000])
        rarity = np.log((1 + len(data.y)) / (1 + documents[commonest])) + 1
        rarity = _word_odds(counts[:, seen[commonest]], data) if by_odds else rarity
        words = cls(seen[commonest], rarity.astype(np.float32))
        if topics and len(seen):
            from sklearn.utils.extmath import randomized_svd

            sample = words.transform(data.rows.take(data.splitter.sample(SAMPLE_ROWS)))
            words.axes = 4 * randomized_svd(sample, topics, n_iter=2, random_state=0)[2].T
        return words if len(seen) else Picked(np.arange(0))

    def transform(self, rows: Rows) -> Any:
        weights = unit_rows(rows.words[:, self.kept], lambda counts, rarity: (1 + np.log(counts)) * rarity, self.rarity)
        return 3 * weights if self.axes is None else (weights @ self.axes).astype(np.float32)


def _word_odds(counts: Any, data: Dataset) -> Array:
    labels = data.y if data.task.classifies else data.y > np.median(data.y)
    present, odds = (counts > 0).astype(np.float32), np.zeros(counts.shape[1])
    for label in np.argsort(-np.bincount(labels))[:20]:
        inside, outside = (present.T @ (1.0 * rows) + 1 for rows in (labels == label, labels != label))
        odds = np.maximum(odds, np.abs(np.log(inside / inside.sum() * outside.sum() / outside)))
    return odds + 0.1


@primitive
def unit_rows(counts: Any, weigh: Callable[[Array, Array], Array], by_column: Array) -> Any:
    """Sparse rows of length one, after each count is weighed with its column's value."""
    from sklearn.preprocessing import normalize

    counts.data = weigh(counts.data, by_column[counts.indices])
    return normalize(counts, copy=False)
