"""Array routines that several learners share."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray


def softmax(scores: Array) -> Array:
    """Class probabilities; one column of scores is the log-odds of the second of two classes."""
    if scores.shape[1] == 1:
        second = 0.5 + 0.5 * np.tanh(0.5 * scores)
        return np.hstack([1 - second, second])
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def padded(chances: Array, classes: Array, width: int) -> Array:
    """One column per class, though the training rows held only `classes`."""
    if len(classes) == width:
        return chances
    full = np.zeros((len(chances), width))
    full[:, classes] = chances
    return full


def distances_to(b: Array) -> Callable[[Array], Array]:
    """A function that gives any rows' squared distances to those of `b`, as one matrix product."""
    padded_b = np.vstack([-2 * b.T, np.einsum("ij,ij->i", b, b), np.ones(len(b), dtype=b.dtype)])

    def distances(a: Array) -> Array:
        products = np.column_stack([a, np.ones(len(a), dtype=a.dtype), np.einsum("ij,ij->i", a, a)]) @ padded_b
        return np.abs(products, out=products)  # rounding can leave a zero just below it

    return distances


def squared_distances(a: Array, b: Array) -> Array:
    return distances_to(b)(a)


def in_batches(function: Callable[[Any], Array], rows: Any, width: int) -> Array:
    """Apply `function` to slices small enough that a slice-by-`width` matrix stays in the processor's cache."""
    size = max(16, 100_000 // max(width, 1))
    return np.concatenate([function(rows[start : start + size]) for start in range(0, len(rows), size)])
