"""Array routines that several learners share."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, cast

import numpy as np

Array = np.ndarray


def primitive[Function: Callable[..., Any]](function: Function) -> Function:
    """Predictions are traced into an ONNX graph through NumPy's calls. This marks a routine that is traced whole."""

    @wraps(function)
    def dispatch(*arguments: Any) -> Any:
        for argument in arguments:
            if hasattr(argument, "trace_call"):
                return argument.trace_call(dispatch, *arguments)
        return function(*arguments)

    return cast(Function, dispatch)


def softmax(scores: Array) -> Array:
    """Class probabilities; one column of scores is the log-odds of the second of two classes."""
    if scores.shape[1] == 1:
        second = 0.5 + 0.5 * np.tanh(0.5 * scores)
        return np.hstack([1 - second, second])
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def padded(chances: Array, classes: Array, width: int) -> Array:
    """One column per class, though the training rows held only `classes`."""
    return chances if len(classes) == width else chances @ np.eye(width)[classes]


def distances_to(b: Array) -> Callable[[Array], Array]:
    """A function that gives any rows' squared distances to those of `b`, as one matrix product."""
    padded_b = np.vstack([-2 * b.T, row_sums(b, b), np.ones(len(b), dtype=b.dtype)])

    def distances(a: Array) -> Array:
        products = np.column_stack([a, repeated(np.ones((1, 1), a.dtype), a), row_sums(a, a)]) @ padded_b
        return np.abs(products, out=products)  # rounding can leave a zero just below it

    return distances


def squared_distances(a: Array, b: Array) -> Array:
    return distances_to(b)(a)


@primitive
def row_sums(a: Array, b: Array) -> Array:
    """Of the products."""
    return np.einsum("ij,ij->i", a, b)


@primitive
def repeated(row: Array, rows: Any) -> Array:
    """Once for each of `rows`."""
    return np.repeat(row, rows.shape[0], axis=0)


@primitive
def rows_at(table: Array, numbers: Array) -> Array:
    return table.take(numbers, axis=0)


@primitive
def smallest(values: Array, count: int) -> tuple[Array, Array]:
    """The places of each row's `count` smallest values, and those values, in order."""
    places = np.argpartition(values, count - 1, axis=1)[:, :count]
    least = np.take_along_axis(values, places, axis=1)
    order = np.argsort(least, axis=1)
    return np.take_along_axis(places, order, axis=1), np.take_along_axis(least, order, axis=1)


@primitive
def interpolated(values: Array, knots: list[Array]) -> Array:
    """Each column along its own broken line, which is a row of values and a row of what they become."""
    results = np.empty_like(values)
    for number, (at, becomes) in enumerate(knots):
        results[:, number] = np.interp(values[:, number], at, becomes)
    return results


@primitive
def by_group(functions: Sequence[Callable[[Array], Array]], rows: Array, groups: Array) -> Array:
    """Each row through the function that its group numbers."""
    parts = [functions[group](rows[groups == group]) for group in np.unique(groups)]
    return np.concatenate(parts)[np.argsort(np.argsort(groups, kind="stable"))]


@primitive
def in_batches(function: Callable[[Any], Array], rows: Any, width: int, fewest: int = 16) -> Array:
    """Apply `function` to slices small enough that a slice-by-`width` matrix stays in the processor's cache."""
    size = max(fewest, 100_000 // max(width, 1))
    if len(rows) <= size:
        return function(rows)
    return np.concatenate([function(rows[start : start + size]) for start in range(0, len(rows), size)])
