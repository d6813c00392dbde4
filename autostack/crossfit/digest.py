"""A digest of any value that is equal across processes, and changes when any of the user's code behind it does."""

import ast
import functools
import sys
import types
import uuid
from collections.abc import Iterable
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import joblib

from autostack.learners.own_storage import carry_code, is_users_module

_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_BOOKKEEPING |= {"__annotate_func__"}


def digest(value: Any) -> str:
    return joblib.hash(_Describer().describe(value))


class _Describer:
    def __init__(self) -> None:
        self._open: set[int] = set()
        self._code: dict[int, Any] = {}  # each function and class is described once

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str | bytes):
            return repr(value).encode()  # pickle writes equal strings differently when they are one object
        if id(value) in self._open or id(value) in self._code:
            return b"seen " + getattr(value, "__qualname__", "").encode()
        if isinstance(value, type | types.FunctionType) and not _is_installed(value):
            self._code[id(value)] = value
        self._open.add(id(value))
        try:
            return self._parts(value)
        finally:
            self._open.discard(id(value))

    def _each(self, values: Iterable[Any]) -> list[Any]:
        return [self.describe(value) for value in values]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return self._each(value)
        if isinstance(value, set | frozenset):
            return self._each(sorted(value, key=repr))
        if isinstance(value, dict):
            return [self._each([repr(key), value[key]]) for key in sorted(value, key=repr)]
        if isinstance(value, types.CodeType):
            return self._each([value.co_code, value.co_names, value.co_consts])
        if isinstance(value, types.ModuleType):
            return self._each([value.__name__, _version(value.__name__), _sources([value.__name__], set())])
        if isinstance(value, type | types.FunctionType):
            if _is_installed(value):
                return self._each([value.__module__, value.__qualname__, _version(value.__module__)])
            carry_code(value.__module__)
            return self._each([value.__qualname__, _class_code(value) if isinstance(value, type) else _code(value)])
        if inner := _wrapped(value):
            return self._each(inner)
        if hasattr(value, "get_params"):
            return self._each([type(value), value.get_params(deep=False)])
        if not _is_installed(type(value)):
            return self._each([type(value), getattr(value, "__dict__", None) or repr(value)])
        if hasattr(value, "columns") and hasattr(value, "to_numpy"):
            import pandas as pd

            frame = value.to_pandas() if hasattr(value, "to_pandas") else value
            value = [list(frame.columns), str(list(frame.dtypes)), pd.util.hash_pandas_object(frame).to_numpy()]
            return self._each(value)
        try:
            return joblib.hash(value, coerce_mmap=True).encode()
        except Exception:  # what cannot be compared may have changed
            return uuid.uuid4().bytes


def _is_installed(value: Any) -> bool:
    return not is_users_module(sys.modules.get(value.__module__)) and "<" not in value.__qualname__


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))


def _wrapped(value: Any) -> list[Any]:
    """The functions inside a partial, a property, a method, a decorator's wrapper or a scorer."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if hasattr(value, "_score_func"):
        return [vars(value)]
    names = ("fget", "fset", "func", "pyfunc", "__func__", "__wrapped__")
    inner = [found for name in names if callable(found := getattr(value, name, None))]
    inner += [value.__self__] if isinstance(value, types.MethodType) else []
    return [] if hasattr(value, "get_params") else inner


def _class_code(kind: type) -> list[Any]:
    ours = {name: item for name, item in vars(kind).items() if name not in _BOOKKEEPING and _is_written(name, item)}
    return [kind.__bases__, ours]


def _is_written(name: str, item: Any) -> bool:
    """Libraries add descriptors and annotations of their own to a class."""
    generated = name.startswith(("__", "set_")) and not isinstance(item, types.FunctionType)
    return not generated and not isinstance(item, types.MemberDescriptorType)


def _code(function: Any) -> list[Any]:
    names = sorted(_names(function.__code__))
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    imported = [name for name in names if name not in used] if function.__module__ != "builtins" else []
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    # A module's file shows a change on disk, and its live attributes one made in a notebook.
    modules = [value for value in (*used.values(), *cells) if isinstance(value, types.ModuleType)]
    live = [getattr(module, name, None) for module in modules if is_users_module(module) for name in names]
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__code__, defaults, used, cells, live, _sources(imported, set())]


def _names(code: types.CodeType) -> set[str]:
    """Those in comprehensions and inner functions too."""
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


def _sources(names: Iterable[str], seen: set[str]) -> list[bytes]:
    """The text of whichever names are the user's own modules, and of all that those import."""
    texts = []
    for top in sorted({name.partition(".")[0] for name in names} - seen - {"__main__", ""}):
        seen.add(top)
        module = sys.modules.get(top)
        if not module and (spec := find_spec(top)) and spec.has_location and str(spec.origin).endswith(".py"):
            module = module_from_spec(spec)
        if not is_users_module(module) or not (file := Path(str(getattr(module, "__file__", "")))).is_file():
            continue
        for path in sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]:
            texts.append(text := path.read_bytes())
            texts += _sources(_imports(text), seen)
    return texts


def _imports(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError:
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return names + [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
