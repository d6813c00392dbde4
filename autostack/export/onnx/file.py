"""The whole file: a loop over a few rows at a time, around the traced stack, and the check that it agrees."""

import json
from dataclasses import fields, is_dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from autostack.data.text import Vocabulary
from autostack.errors import InputError, SearchError, listed
from autostack.export.onnx.graph import OPSETS, Graph, element_type
from autostack.export.onnx.inputs import STRING_KINDS, inputs_like, typed_rows
from autostack.export.onnx.traced import Traced
from autostack.learners.arrays import rows_at
from autostack.stack.fitted import FittedStack
from autostack.stack.uncertainty import Intervals, Sets
from autostack.version import __version__

import_module("autostack.export.onnx.trees")  # which registers its lowerings

QUANTILES = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)
CHUNK_ROWS = 32  # a kernel's temporaries for this many rows are still small
TOLERANCE = 1e-3
MOST_BYTES = 2**31 - 1  # of any ONNX file
# The training rows that models keep. What is derived from them is left to the runtime, so the file holds them once.
_KEPT_ROWS = ("x", "vectors", "seen")


def _outputs(stack: FittedStack, inputs: dict[str, Any]) -> dict[str, Any]:
    rows = typed_rows(stack.schema, inputs)
    outputs = stack.combine(rows, stack.member_outputs(rows))
    if isinstance(stack.uncertainty, Sets):
        labels, coverages = stack.decision.labels(outputs), stack.uncertainty.least_coverage(outputs)
        return {"prediction": rows_at(_labels(stack), labels), "probabilities": outputs, "set_coverage": coverages}
    assert isinstance(stack.uncertainty, Intervals)
    return {"prediction": stack.answers(outputs), "quantiles": stack.quantiles(rows, outputs, np.array(QUANTILES))}


def _labels(stack: FittedStack) -> np.ndarray:
    classes = stack.classes_
    return np.array([str(label) for label in classes], dtype=object) if classes.dtype == object else classes


def _with_traced_rows(value: Any, graph: Graph, copies: dict[int, Any]) -> Any:
    """A copy of fitted objects, so that nothing traced is left in the originals' caches."""
    if isinstance(value, list):
        return [_with_traced_rows(item, graph, copies) for item in value]
    if isinstance(value, dict):
        return {key: _with_traced_rows(item, graph, copies) for key, item in value.items()}
    if not is_dataclass(value) or isinstance(value, type):
        return value
    if id(value) not in copies:
        parts = {each.name: _with_traced_rows(getattr(value, each.name), graph, copies) for each in fields(value)}
        parts |= {name: Traced.constant(graph, parts[name]) for name in _KEPT_ROWS if name in parts}
        copies[id(value)] = replace(value, **parts)
    return copies[id(value)]


def _model(stack: FittedStack) -> Any:
    columns = {
        column.name: np.dtype(object if column.kind in STRING_KINDS else float) for column in stack.schema.required
    }
    prefix = "~"
    while any(name.startswith(prefix) for name in columns):
        prefix += "~"
    outer, body = Graph(f"{prefix}o"), Graph(prefix)
    step, going = f"{prefix}step", f"{prefix}going"
    # The chunks are equal, so the last may repeat the last row.
    count, one = outer.add("Shape", next(iter(columns))), np.array([1])
    chunks = outer.add("Div", outer.add("Add", count, np.array([CHUNK_ROWS - 1])), np.array([CHUNK_ROWS]))
    size = outer.add("Div", outer.add("Sub", outer.add("Add", count, chunks), one), outer.add("Max", chunks, one))
    offsets, last = (
        outer.add("Range", np.array(0), outer.add("Squeeze", size), np.array(1)),
        outer.add("Sub", count, one),
    )
    places = body.add("Min", body.add("Add", body.add("Mul", step, size), offsets), last)
    cells = {name: Traced(body, body.add("Gather", name, places), np.zeros(1, kind)) for name, kind in columns.items()}
    with np.errstate(all="ignore"):
        results = _outputs(_with_traced_rows(stack, body, {}), cells)
    if taken := results.keys() & columns.keys():
        raise InputError(f"The ONNX file's output {listed(taken)} has the name of a column. Rename that column.")

    def declared(name: str, dtype: Any, *shape: Any) -> Any:
        return helper.make_tensor_value_info(name, element_type(dtype), shape)

    parts = {
        each.name: declared(f"{prefix}:{name}", each.dtype, None, *each.shape[1:]) for name, each in results.items()
    }
    loop = body.finish([declared(step, np.int64), declared(going, bool)], {going: declared(f"{going}:", bool), **parts})
    outputs = {}
    stacked = outer.add_many("Loop", [outer.add("Squeeze", chunks), np.array(True)], len(results), body=loop)
    for (name, result), whole in zip(results.items(), stacked, strict=True):
        flat = outer.add("Reshape", whole, np.array([-1, *result.shape[1:]]))
        outputs[outer.add("Slice", flat, np.array([0]), count)] = declared(
            name, result.dtype, "rows", *result.shape[1:]
        )
    graph = outer.finish(
        [declared(name, kind, "rows") for name, kind in columns.items()], outputs, [size, offsets, last]
    )
    domains = {node.domain for node in loop.node}
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items() if domain in domains]
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=10, producer_name="autostack", producer_version=__version__
    )
    task = stack.task
    facts: dict[str, Any] = {"inputs": {column.name: column.kind for column in stack.schema.required}}
    facts |= {"classes": task.labels} if task.classifies else {"quantiles": QUANTILES}
    helper.set_model_props(model, {"target": task.target} | {name: json.dumps(each) for name, each in facts.items()})
    return model


def onnx_bytes(stack: FittedStack) -> bytes:
    """The file's content, once it has given the stack's own answers on its stored rows."""
    if any(column.kind == "text" and not isinstance(column.format, Vocabulary) for column in stack.schema.columns):
        raise InputError("This older search hashed its text, which ONNX cannot do. Search again under another name.")
    model = _model(stack)
    if model.ByteSize() > MOST_BYTES:
        raise InputError("This stack is larger than the 2 GB that an ONNX file can hold. Export it compact.")
    content, inputs = model.SerializeToString(), inputs_like(stack.schema, stack.added_later(stack.reference, "rows"))
    expected = _outputs(stack, inputs)
    name = "probabilities" if stack.task.classifies else "prediction"
    (given,) = session(content).run([name], inputs)
    scale = 1.0 if stack.task.classifies else np.std(expected[name]) + 1e-6 * np.abs(expected[name]).max()
    if not (gap := np.abs(given - expected[name]).max()) <= TOLERANCE * scale:
        raise SearchError(f"The ONNX file's answers differ from the stack's by up to {gap:.3g}, so it was not written.")
    return content


def session(model: bytes | str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
