"""Target encoding and counts of categories, numbers and their pairs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autostack.data.rows import Rows
from autostack.encoding.encoders import MOST_LEVELS
from autostack.learners.arrays import Array, in_batches, primitive, rows_at
from autostack.learners.base import TrainingData
from autostack.storage import stored

SMOOTHING = 5.0
CROWDED = 40  # with this many rows in each of a few levels, rows' own targets add next to nothing to the means


@primitive
def float_bits(values: Array) -> Array:
    """Single-precision numbers as the integers with their bits. There is one blank and one zero."""
    return (np.where(np.isnan(values), np.inf, values) + np.float32(0)).view(np.uint32).astype(np.uint64)


@primitive
def places_among(keys: Array, hashes: Array) -> Array:
    """-1 for one that is not among the sorted `keys`."""
    found = np.minimum(np.searchsorted(keys, hashes), len(keys) - 1)
    return np.where(keys[found] == hashes, found, -1)


def _hashes(values: Array, pairs: Array, numbers: Array) -> Array:
    """One integer per row and pair of columns, distinct between pairs."""
    bits = float_bits(values[:, pairs])
    return bits[:, :, 0] * np.uint64(2**32) + bits[:, :, 1] + numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


@stored("target_means")
@dataclass
class TargetMeans:
    pairs: Array  # a single column is paired with itself
    keys: Array  # sorted hashes
    table: Array  # a row per key, then zeros for unseen ones

    def transform(self, rows: Rows) -> Array:
        def look_up(values: Array) -> Array:
            hashes = _hashes(values, self.pairs, np.arange(len(self.pairs)))
            found = rows_at(self.table, places_among(self.keys, hashes))
            return found.reshape(-1, len(self.pairs) * self.table.shape[1])

        return in_batches(look_up, rows.values, len(self.pairs))


def fit_target_means(training: TrainingData, pairs: Array, counts: bool, outputs: int = 3) -> tuple[TargetMeans, Array]:
    """The encoder, and the training rows' encoding. Many or sparse levels are encoded from inner splits only."""
    weights, splits = training.row_weights, training.splitter.inner_plan()
    keys, tables, encodings = [], [], []
    for number, pair in enumerate(pairs):
        codes, levels = pd.factorize(_hashes(training.x, pair[None], np.array([number]))[:, 0])
        targets = _summary_targets(training, codes, len(levels), outputs)

        def means(
            rows: Array | slice, codes: Array = codes, targets: Array = targets, size: int = len(levels)
        ) -> Array:
            seen, weight = codes[rows], weights[rows]
            totals = np.bincount(seen, weight, size)
            centred = targets[rows] - weight @ targets[rows] / weight.sum()
            columns = [np.bincount(seen, weight * column, size) / (totals + SMOOTHING) for column in centred.T]
            frequency = [np.log1p(totals * len(codes) / len(seen)) / 4] if counts else []
            return np.column_stack([*columns, *frequency]).astype(np.float32)

        table = means(slice(None))
        encoding = table[codes]
        if len(levels) > (MOST_LEVELS if np.median(np.bincount(codes)) >= CROWDED else 8):
            encoding = np.zeros_like(encoding)
            for train, held in splits:
                encoding[held] = means(train)[codes[held]]
        # Spread the means out, for learners that measure distances.
        stretch = np.ones(table.shape[1], dtype=np.float32)
        stretch[: targets.shape[1]] = 0.7 / (np.linalg.norm(encoding[:, : targets.shape[1]].std(axis=0)) + 0.03)
        keys.append(levels)
        tables.append(table * stretch)
        encodings.append(encoding * stretch)
    order = np.argsort(all_keys := np.concatenate(keys))
    table = np.vstack([np.vstack(tables)[order], np.zeros_like(tables[0][:1])])
    return TargetMeans(pairs, all_keys[order], table), np.hstack(encodings)


def _summary_targets(training: TrainingData, codes: Array, levels: int, outputs: int) -> Array:
    """Many classes are reduced to the few contrasts along which this column's levels differ most."""
    classes = training.task.width
    if classes <= max(outputs, 2):
        return training.targets / (training.targets.std() + 1e-9)
    import scipy.sparse

    tallies = scipy.sparse.csr_matrix((1 / np.sqrt(np.bincount(codes)[codes]), (codes, training.y)), (levels, classes))
    shares = np.bincount(training.y, minlength=classes) / len(codes)
    contrasts = np.linalg.eigh((tallies.T @ tallies).toarray() / len(codes) - np.outer(shares, shares))[1][:, -outputs:]
    return contrasts[training.y] * np.sqrt(classes)
