"""Fitted objects as JSON and raw arrays. Each class is stored under a stable name, so loading runs no stored code."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import zstandard

from autostack.errors import InputError

Foreign = Callable[[Any], tuple[str, bytes]]  # for any other object: the name of its loader, and its bytes
Loaders = Mapping[str, Callable[..., Any]]
ALIGNMENT = 16  # of each array in the buffer, so that it can be used where it lies

CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def stored[Class: type](name: str) -> Callable[[Class], Class]:
    """Let a dataclass be stored. Its name and its fields' names are part of the format; its module is not."""

    def register(kind: Class) -> Class:
        CLASSES[name], _NAMES[kind] = kind, name
        return kind

    return register


class _Encoder:
    def __init__(self, foreign: Foreign | None) -> None:
        self._foreign = foreign
        self.chunks: list[Any] = []
        self._size = 0
        self._seen: dict[int, tuple[Any, dict[str, Any]]] = {}  # holding each object keeps its id from being reused
        self._shared = 0

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"$": "tuple", "items": self.encode(list(value))}
        if isinstance(value, dict):  # as pairs, since a user's column may be called "$"
            return {"$": "dict", "items": [self.encode([key, item]) for key, item in value.items()]}
        if id(value) in self._seen:
            first = self._seen[id(value)][1]
            if "$id" not in first:
                first["$id"] = self._shared = self._shared + 1
            return {"$": "same", "as": first["$id"]}
        self._seen[id(value)] = value, (node := self._object(value))
        return node

    def _object(self, value: Any) -> dict[str, Any]:
        if type(value) in _NAMES:
            state = {field.name: self.encode(getattr(value, field.name)) for field in fields(value)}
            return {"$": _NAMES[type(value)], **state}
        if isinstance(value, bytes):
            return {"$": "bytes", "at": self._append(value), "size": len(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufMm":
            array = np.ascontiguousarray(value, dtype=value.dtype.newbyteorder("<"))
            at = self._append(array.reshape(-1).view(np.uint8).data)
            return {"$": "array", "dtype": array.dtype.str, "shape": list(value.shape), "at": at}
        if isinstance(value, np.ndarray):
            return {"$": "objects", "items": self.encode(value.tolist())}
        if getattr(value, "format", None) == "csr":
            parts = [value.data, value.indices, value.indptr]
            return {"$": "sparse", "parts": self.encode(parts), "shape": list(value.shape)}
        if type(value).__name__ == "DataFrame" and hasattr(value, "iloc"):
            return {"$": "frame", "columns": self.encode({name: cells.to_numpy() for name, cells in value.items()})}
        if self._foreign:
            loader, data = self._foreign(value)
            return {"$": loader, "data": self.encode(data)}
        raise TypeError(f"{type(value).__qualname__} cannot be stored; mark a dataclass with @stored")

    def _append(self, data: Any) -> int:
        at, padding = self._size, -len(data) % ALIGNMENT
        self.chunks += [data, bytes(padding)]
        self._size += len(data) + padding
        return at


def encode(value: Any, foreign: Foreign | None = None) -> tuple[Any, list[Any]]:
    """The JSON tree, and the pieces of the buffer that its arrays lie in. An object used twice is stored once."""
    encoder = _Encoder(foreign)
    return encoder.encode(value), encoder.chunks


def decode(text: str | bytes, buffer: Any, loaders: Loaders | None = None) -> Any:
    """The object for a JSON tree. Its arrays are read-only views of `buffer`. `loaders` read foreign objects."""
    shared: dict[int, Any] = {}

    def array(dtype: str, shape: list[int], at: int) -> np.ndarray:
        return np.frombuffer(buffer, np.dtype(dtype), math.prod(shape), at).reshape(shape)

    builders: dict[str, Callable[..., Any]] = {
        **CLASSES,
        "float": lambda value: float(value),
        "tuple": lambda items: tuple(items),
        "dict": lambda items: dict(items),
        "same": lambda **node: shared[node["as"]],
        "bytes": lambda at, size: bytes(buffer[at : at + size]),
        "array": array,
        "objects": lambda items: np.array(items, dtype=object),
        "sparse": _sparse,
        "frame": _frame,
        **(loaders or {}),
    }

    def build(node: dict[str, Any]) -> Any:
        if (name := node.pop("$")) not in builders:
            raise InputError(f"It holds a {name!r}, which this version does not know. Upgrade autostack.")
        number = node.pop("$id", None)
        shared[number] = value = builders[name](**node)
        return value

    return json.loads(text, object_hook=build)


def _sparse(parts: list[np.ndarray], shape: list[int]) -> Any:
    import scipy.sparse

    return scipy.sparse.csr_matrix(tuple(parts), shape=tuple(shape), copy=True)


def _frame(columns: dict[str, np.ndarray]) -> Any:
    import pandas as pd

    return pd.DataFrame(columns)


def pieces(value: Any, foreign: Foreign | None = None) -> list[Any]:
    """One file's content: the JSON's length in 16 digits, the JSON padded with spaces, then the buffer."""
    tree, chunks = encode(value, foreign)
    text = json.dumps(tree, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    return [b"%016d" % len(text), text, *chunks]


def from_pieces(content: Any, loaders: Loaders | None = None) -> Any:
    view = memoryview(content)
    end = ALIGNMENT + int(bytes(view[:ALIGNMENT]))
    return decode(bytes(view[ALIGNMENT:end]), view[end:], loaders)


def compressed(parts: list[Any], all_cores: bool = False) -> bytes:
    """With a checksum."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=-1 if all_cores else 0)
    stream = compressor.compressobj(size=sum(map(len, parts)))
    return b"".join([*map(stream.compress, parts), stream.flush()])


def dumps(value: Any, foreign: Foreign | None = None) -> bytes:
    return compressed(pieces(value, foreign))


def loads(data: bytes, loaders: Loaders | None = None) -> Any:
    return from_pieces(zstandard.decompress(data), loaders)
