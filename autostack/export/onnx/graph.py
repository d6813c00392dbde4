"""An ONNX graph under construction. Equal nodes and equal constants are stored once."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from autostack.learners.arrays import Array

ML, CONTRIB = "ai.onnx.ml", "com.microsoft"
OPSETS = {"": 20, ML: 5, CONTRIB: 1}


def element_type(dtype: Any) -> int:
    """Unsigned hashes wrap just as signed ones do, and the runtime has more operators for those."""
    dtype = np.dtype(dtype)
    if dtype.kind in "OU":
        return TensorProto.STRING
    return helper.np_dtype_to_tensor_dtype(np.dtype(np.int64) if dtype == np.uint64 else dtype)


def tensor(values: Array, name: str | None = None) -> TensorProto:
    values = values.view(np.int64) if values.dtype == np.uint64 else values
    return numpy_helper.from_array(values.astype(object) if values.dtype.kind == "U" else values, name)


def _narrowest(values: Array) -> Array:
    """The runtime widens a constant again as it loads."""
    kinds = {"f": (np.float16, np.float32), "i": (np.uint8, np.int16, np.int32)}.get(values.dtype.kind, ())
    with np.errstate(all="ignore"):
        narrow = (values.astype(kind) for kind in kinds if values.size > 500)
        return next((each for each in narrow if np.array_equal(each, values, equal_nan=True)), values)


class Graph:
    def __init__(self, prefix: str) -> None:
        self._prefix, self._made = prefix, dict[bytes, list[str]]()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def _names(self, content: bytes, count: int) -> tuple[list[str], bool]:
        """Names for these outputs, and whether they are new."""
        if new := (key := hashlib.sha1(content).digest()) not in self._made:
            self._made[key] = [f"{self._prefix}{len(self._made):x}{'+' * number}" for number in range(count)]
        return self._made[key], new

    def constant(self, values: Any) -> str:
        narrow = _narrowest(values := np.asarray(values))
        proto = tensor(narrow)
        (name,), new = self._names(proto.SerializeToString(), 1)
        if new:
            proto.name = name
            self._constants.append(proto)
        return name if narrow.dtype == values.dtype else self.add("Cast", name, to=element_type(values.dtype))

    def add_many(self, operator: str, inputs: Iterable[Any], outputs: int, **attributes: Any) -> list[str]:
        """An input is a name, or a constant's values."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        node = helper.make_node(operator, names, [], **attributes)
        made, new = self._names(node.SerializeToString(), outputs)
        if new:
            node.output.extend(made)
            self._nodes.append(node)
        return made

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_many(operator, inputs, 1, **attributes)[0]

    def finish(self, inputs: list[Any], outputs: dict[str, Any], keep: Iterable[str] = ()) -> Any:
        """`outputs` maps names in the graph to their declarations. Nodes that none needs are left out."""
        nodes = [helper.make_node("Identity", [name], [declared.name]) for name, declared in outputs.items()]
        needed = {*outputs, *keep}
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [each for each in self._constants if each.name in needed]
        return helper.make_graph(nodes[::-1], self._prefix, inputs, list(outputs.values()), constants)
