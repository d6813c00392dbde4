"""Storing the user's own estimators and metrics, the only objects that are not plain data."""

import io
import pickle
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import cloudpickle

from autostack.errors import InputError, option
from autostack.learners.older_objects import CODE_BUILDER, builtin_type, with_new_parameters

PYTHON = b"%d.%d" % sys.version_info[:2]


def pickled(value: Any) -> tuple[str, bytes]:
    """For a search's own folder, which is trusted."""
    return "pickle", PYTHON + b"\n" + cloudpickle.dumps(value, protocol=5)


def portable(value: Any) -> tuple[str, bytes]:
    """For an export: scikit-learn's objects through skops, which loads no code, and any other pickled."""
    import skops.io

    try:
        data = skops.io.dumps(value)
        _from_skops(data)
    except Exception:  # skops has many ways to refuse what it cannot hold
        return pickled(value)
    return "skops", data


def loaders(trust: bool) -> dict[str, Callable[..., Any]]:
    return {"skops": _from_skops, "pickle": partial(_from_pickle, trust=trust)}


def untrusted(what: str) -> InputError:
    return InputError(
        f"This export holds {what}, which is not a trusted type, and loading it could run any code. "
        f"If you trust its source, pass {option('trust', True)}."
    )


def _from_pickle(data: bytes, trust: bool) -> Any:
    if not trust:
        raise untrusted("a pickle of your own estimator or metric")
    stream = io.BytesIO(data)
    same_python = stream.readline().strip() == PYTHON

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == CODE_BUILDER:
                return partial(builtin_type, same_python=same_python)
            return super().find_class(module, name)

    return with_new_parameters(Unpickler(stream).load())


def _from_skops(data: bytes) -> Any:
    import skops.io

    beyond_skops = skops.io.get_untrusted_types(data=data)
    for name in beyond_skops:
        if not _is_scikit_learns(name):
            raise untrusted(name)
    return with_new_parameters(skops.io.loads(data, trusted=beyond_skops))


def _is_scikit_learns(name: str) -> bool:
    """Its classes, such as trees and kernels, hold only data. Its functions and utilities can do anything."""
    module, _, attribute = name.rpartition(".")
    parts = module.split(".")
    if parts[0] != "sklearn" or {"tests", "externals", "utils", "datasets"} & set(parts):
        return False
    found = getattr(import_module(module), attribute, None)
    return isinstance(found, type) and found.__module__ == module


def is_users_module(module: ModuleType | None) -> bool:
    """A script, a notebook or a loose file, as opposed to an installed package."""
    file = getattr(module, "__file__", None)
    if module is None or module.__name__.partition(".")[0] == "autostack":
        return False
    installed = (
        file is None
        or "site-packages" in file
        or "dist-packages" in file
        or file.startswith(sysconfig.get_path("stdlib"))
    )
    return module.__name__ == "__main__" or not installed


def carry_code(name: str) -> None:
    """Pickle a loose module's classes whole, so that workers and exports need no copy of the file."""
    if name != "__main__" and is_users_module(module := sys.modules.get(name)):
        cloudpickle.register_pickle_by_value(module)
