"""A stand-in for an array, which writes what NumPy is asked to do into a graph.

Each carries an example of one row, so NumPy itself settles every type and shape.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autostack.export.onnx.graph import Graph, element_type
from autostack.learners.arrays import Array

LOWERINGS: dict[Any, Callable[..., Any]] = {}  # by NumPy function or primitive
_UFUNCS = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow", np.matmul: "MatMul",
    np.maximum: "Max", np.minimum: "Min", np.negative: "Neg", np.absolute: "Abs", np.floor: "Floor", np.rint: "Round",
    np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh", np.isnan: "IsNaN", np.equal: "Equal",
    np.greater: "Greater", np.greater_equal: "GreaterOrEqual", np.less: "Less", np.less_equal: "LessOrEqual",
}  # fmt: skip


def lowers(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(lowering: Callable[..., Any]) -> Callable[..., Any]:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


def example(value: Any) -> Any:
    return value.example if isinstance(value, Traced) else value


def graph_of(*values: Any) -> Graph:
    return next(value.graph for value in values if isinstance(value, Traced))


def emit(name: str, result: Any, inputs: Sequence[Any], dtype: Any = None, **attributes: Any) -> Traced:
    """A node whose output is like `result`. With `dtype`, the inputs are cast to it first."""
    graph = graph_of(*inputs)
    if dtype is not None:
        inputs = [each.astype(dtype) if isinstance(each, Traced) else np.asarray(each, dtype) for each in inputs]
    names = [each.name if isinstance(each, Traced) else each for each in inputs]
    return Traced(graph, graph.add(name, *names, **attributes), np.asarray(result))


def _arithmetic(ufunc: np.ufunc) -> tuple[Any, Any]:
    return lambda self, other: ufunc(self, other), lambda self, other: ufunc(other, self)


class Traced:
    def __init__(self, graph: Graph, name: str, example: Array) -> None:
        self.graph, self.name, self.example = graph, name, example
        self.source: tuple[Traced, Any] | None = None  # what it was picked from, and by which index

    @classmethod
    def constant(cls, graph: Graph, values: Array) -> Traced:
        return cls(graph, graph.constant(values), values)

    shape = property(lambda self: self.example.shape)
    dtype = property(lambda self: self.example.dtype)
    ndim = property(lambda self: self.example.ndim)
    T = property(lambda self: self.transpose(*reversed(range(self.ndim))))

    # There are no in-place operators, so `a += b` makes a new value, as a graph must.
    __add__, __radd__ = _arithmetic(np.add)
    __sub__, __rsub__ = _arithmetic(np.subtract)
    __mul__, __rmul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__ = _arithmetic(np.divide)
    __matmul__, __rmatmul__ = _arithmetic(np.matmul)
    __pow__, __rpow__ = _arithmetic(np.power)
    __lt__, __gt__ = _arithmetic(np.less)
    __le__, __ge__ = _arithmetic(np.less_equal)
    __eq__ = _arithmetic(np.equal)[0]
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Any:
        return np.negative(self)

    def __mod__(self, divisor: float) -> Any:
        return self - divisor * np.floor(self / divisor)

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Traced]:
        return (self[number] for number in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("it branches on a row's values")

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("it hands the rows to code that cannot be traced")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        if ufunc in LOWERINGS and (lowered := LOWERINGS[ufunc](*inputs)) is not None:
            return lowered
        with np.errstate(all="ignore"):
            result = ufunc(*map(example, inputs))
        dtype = np.result_type(*map(example, inputs)) if result.dtype == bool else result.dtype
        return emit(_UFUNCS[ufunc], result, inputs, dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.trace_call(function, *arguments, **options)

    def trace_call(self, function: Any, *arguments: Any, **options: Any) -> Any:
        if function not in LOWERINGS:
            raise TypeError(f"it calls {function.__qualname__}, which has no graph")
        return LOWERINGS[function](*arguments, **options)

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if np.dtype(dtype) == self.dtype:
            return self
        with np.errstate(all="ignore"):
            return emit("Cast", self.example.astype(dtype), [self], to=element_type(dtype))

    def copy(self) -> Traced:
        return Traced(self.graph, self.name, self.example)

    def reshape(self, *shape: int) -> Traced:
        """The number of rows must be left to a -1."""
        return emit("Reshape", self.example.reshape(shape), [self, np.array(shape)])

    def transpose(self, *axes: int) -> Traced:
        return emit("Transpose", self.example.transpose(axes), [self], perm=axes)

    def sum(self, axis: int, keepdims: bool = False) -> Traced:
        result = np.add.reduce(self.example, axis, keepdims=keepdims)
        return emit("ReduceSum", result, [self.astype(result.dtype), np.array([axis])], keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Traced:
        result = np.maximum.reduce(self.example, axis, keepdims=keepdims)
        return emit("ReduceMax", result, [self, np.array([axis])], keepdims=keepdims)

    def argmax(self, axis: int) -> Traced:
        return emit("ArgMax", self.example.argmax(axis), [self], axis=axis, keepdims=0)

    def argmin(self, axis: int) -> Traced:
        return emit("ArgMin", self.example.argmin(axis), [self], axis=axis, keepdims=0)

    def __getitem__(self, index: Any) -> Traced:
        """One axis at a time, so at most one index may be an array."""
        value, axis = self, 0
        for part in index if isinstance(index, tuple) else (index,):
            result = value.example[(slice(None),) * axis + (part,)]
            if part is None:
                value = emit("Unsqueeze", result, [value, np.array([axis])])
            elif not isinstance(part, slice):
                places = np.arange(value.shape[axis])[part]
                value = emit("Gather", result, [value, np.asarray(places, np.int64)], axis=axis)
                axis += np.ndim(places) - 1
            elif result.shape != value.shape:
                start, stop, step = part.indices(value.shape[axis])
                value = emit("Slice", result, [value, *np.array([[start], [stop], [axis], [step]])])
            axis += 1
        value = value.copy()
        value.source = self.copy(), index
        return value

    def __setitem__(self, index: tuple[slice, Any], columns: Traced) -> None:
        """Only whole columns."""
        places = np.arange(self.shape[1])
        places[index[1]] = self.shape[1] + np.arange(columns.shape[1])
        if columns.shape[1]:
            both: Any = np.hstack([self, columns], dtype=self.dtype)
            self.name, self.source = both[:, places].name, None
