"""NumPy's functions and our array primitives as graph nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autostack.encoding import target_means, words
from autostack.export.onnx.graph import ML, tensor
from autostack.export.onnx.traced import Traced, emit, example, lowers
from autostack.learners import arrays
from autostack.learners.arrays import Array


@lowers(np.concatenate)
def _concatenate(parts: Sequence[Any], axis: int = 0, dtype: Any = None) -> Traced:
    result = np.concatenate([example(part) for part in parts], axis, dtype=dtype)
    filled = [part for part in parts if part.shape[axis]] or parts[:1]
    if len(filled) == 1:
        return filled[0].astype(result.dtype).copy()
    return emit("Concat", result, filled, result.dtype, axis=axis)


@lowers(np.hstack)
def _hstack(parts: Sequence[Any], dtype: Any = None) -> Traced:
    return _concatenate(parts, 1, dtype)


@lowers(np.column_stack)
def _column_stack(parts: Sequence[Any]) -> Traced:
    return _hstack([part[:, None] if part.ndim == 1 else part for part in parts])


@lowers(np.vstack)
def _vstack(parts: Sequence[Any]) -> Traced:
    return _concatenate([part[None] if part.ndim == 1 else part for part in parts])


@lowers(np.stack)
def _stack(parts: Sequence[Any]) -> Traced:
    return _concatenate([part[None] for part in parts])


@lowers(np.where)
def _where(condition: Any, yes: Any, no: Any) -> Traced:
    result = np.where(*map(example, (condition, yes, no)))
    choices = [
        each.astype(result.dtype) if isinstance(each, Traced) else np.asarray(each, result.dtype) for each in (yes, no)
    ]
    return emit("Where", result, [condition, *choices])


@lowers(np.clip)
def _clip(values: Any, low: Any, high: Any) -> Traced:
    return np.minimum(np.maximum(values, low), high)


@lowers(np.nan_to_num)
def _nan_to_num(values: Any, copy: bool = True) -> Traced:
    return _where(np.isnan(values), 0, values)


@lowers(np.fmax)
def _fmax(values: Any, floor: float) -> Traced:
    return _where(values > floor, values, floor)


@lowers(np.expm1)
def _expm1(values: Any) -> Traced:
    return np.exp(values) - 1


@lowers(np.round)
def _round(values: Any, decimals: int = 0) -> Traced:
    return np.rint(values * 10**decimals) / 10**decimals


@lowers(np.diff)
def _diff(values: Traced) -> Traced:
    return values[:, 1:] - values[:, :-1]


@lowers(np.tensordot)
def _tensordot(weights: Array, values: Traced, axes: int) -> Traced:
    return (weights[:, None, None] * values).sum(axis=0)


@lowers(np.matmul)
def _empty_product(left: Any, right: Any) -> Traced | None:
    return None if left.shape[-1] else _repeated(np.zeros((1, right.shape[-1])), left)


@lowers(arrays.row_sums)
def _row_sums(left: Traced, right: Traced) -> Traced:
    return (left * right).sum(axis=1)


@lowers(arrays.repeated)
def _repeated(row: Array, rows: Traced) -> Traced:
    count = emit("Shape", [1], [rows], end=1)
    return emit("Expand", row, [row, _concatenate([count, np.array(row.shape[1:])])])


@lowers(arrays.rows_at)
def _rows_at(table: Any, numbers: Traced) -> Traced:
    return emit("Gather", example(table)[np.zeros(numbers.shape, int)], [table, numbers])


@lowers(arrays.smallest)
def _smallest(values: Traced, count: int) -> tuple[Traced, Traced]:
    graph, least = values.graph, values.example[:, :count]
    names = graph.add_many("TopK", [values.name, np.array([count])], 2, largest=0)
    return Traced(graph, names[1], np.zeros(least.shape, np.int64)), Traced(graph, names[0], least)


@lowers(arrays.interpolated)
def _interpolated(values: Traced, knots: list[Array]) -> Traced:
    """A broken line is a sum of ramps."""
    if not knots:
        return values
    most = max(2, *(line.shape[1] for line in knots))
    at, becomes = np.stack([np.pad(line, [(0, 0), (0, most - line.shape[1])], "edge") for line in knots], axis=1)
    lengths = np.where(np.diff(at) > 0, np.diff(at), 1)
    ramps = _clip((values[:, :, None] - at[:, :-1]) / lengths, 0, 1)
    return ((ramps * np.diff(becomes)).sum(axis=2) + becomes[:, 0]).astype(values.dtype)


@lowers(arrays.by_group)
def _by_group(functions: Sequence[Callable[[Any], Any]], rows: Traced, groups: Traced) -> Traced:
    places = [emit("NonZero", [[0]], [groups == number])[0] for number in range(len(functions))]
    parts = [function(_rows_at(rows, own)) for function, own in zip(functions, places, strict=True)]
    results, order = (emit("Concat", each[0].example, each, axis=0) for each in (parts, places))
    return emit("ScatterND", results.example, [results, order[:, None], results])


@lowers(arrays.in_batches)
def _in_batches(function: Callable[[Any], Any], rows: Traced, *sizes: int) -> Traced:
    """The whole graph runs on a few rows at a time."""
    return function(rows)


@lowers(target_means.float_bits)
def _float_bits(values: Traced) -> Traced:
    if values.source:  # so that the work is done once for the table, and not for each pick of columns
        return _float_bits(values.source[0])[values.source[1]]
    sizes = np.abs(values.astype(float))
    exponents = _clip(np.floor(np.log(sizes) / np.log(2) + 1e-9), -126, 127)
    bits = (exponents + 126) * 2**23 + np.rint(sizes * 2.0 ** (23 - exponents)) + 2.0**31 * (values < 0)
    return _where(np.isnan(values), float(np.float32(np.inf).view(np.uint32)), bits).astype(np.uint64)


def look_up(keys: Array, values: Array, missing: float, cells: Traced) -> Traced:
    """Each cell's value, by its key."""
    tables = {"keys_tensor": tensor(keys), "values_tensor": tensor(values)}
    default = tensor(np.array([missing], values.dtype))
    return emit(
        "LabelEncoder", np.zeros(cells.shape, values.dtype), [cells], domain=ML, default_tensor=default, **tables
    )


@lowers(target_means.places_among)
def _places_among(keys: Array, hashes: Traced) -> Traced:
    return look_up(keys, np.arange(len(keys)), -1, hashes)


@lowers(words.unit_rows)
def _unit_rows(counts: Traced, weigh: Callable[[Any, Any], Any], by_column: Array) -> Traced:
    weights = (counts > 0) * weigh(np.maximum(counts, 1), by_column)
    return weights / np.maximum(np.sqrt(_row_sums(weights, weights))[:, None], 1e-30)
