"""Digests of everything that can change a fit."""

import functools
import hashlib
import sys
import types
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from autostack.data.dataset import Dataset
from autostack.learners.base import Learner
from autostack.learners.presets import OWN_LIBRARY
from autostack.oof.pickling import carry_code, is_users_module

LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "pandas", "pyarrow")


@functools.cache
def library_versions(*more: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in (*LIBRARIES, *more)}


def distributions_of(packages: set[str]) -> list[str]:
    """The names that pip knows these import names by."""
    return sorted(name for package in packages if (name := _distribution(package)))


@functools.cache
def _distribution(package: str) -> str | None:
    # The full mapping reads every installed package's file list, so the likely names go first.
    likely = (found.name for name in (f"{package}-cpu", package) for found in metadata.distributions(name=name))
    return next(likely, None) or metadata.packages_distributions().get(package, [None])[0]


@functools.cache
def _code_digest() -> str:
    package = Path(__file__).parents[1]
    files = [*sorted((package / "learners").glob("*.py")), package / "oof" / "loop.py", package / "data" / "folds.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def dataset_key(data: Dataset) -> str:
    task, splitter = data.task, data.splitter
    arrays = (data.rows.values, data.rows.words, data.rows.raw, data.y, data.weights, data.cardinalities, splitter.keys)
    return digest((arrays, task.width, task.loss, task.log_target, splitter.kind, splitter.seed))


def block_key(data_key: str, learner: Learner, *circumstances: Any) -> str:
    recipe = (learner.build, dict(learner.params), learner.view, learner.most_rows, learner.log_target)
    versions = library_versions(*distributions_of({learner.family} & set(OWN_LIBRARY)))
    return digest((data_key, recipe, circumstances, versions, _code_digest()))


def digest(value: Any) -> str:
    return joblib.hash(_described(value, frozenset()), coerce_mmap=True)


def packages_used(value: Any) -> set[str]:
    """The installed packages that an estimator, or any estimator inside it, comes from."""
    inner = value.get_params().values() if hasattr(value, "get_params") else ()
    return {kind.__module__.partition(".")[0] for part in (value, *inner) for kind in type(part).__mro__}


def _described(value: Any, open_ids: frozenset[int]) -> Any:
    """A stand-in that is equal across processes, and changes when the user's own code does."""
    if id(value) in open_ids:
        return "itself"
    describe = functools.partial(_described, open_ids=open_ids | {id(value)})
    if isinstance(value, str):
        return value.encode()  # pickle writes equal strings differently when they are one object
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return [[repr(key), describe(value[key])] for key in sorted(value, key=repr)]
    if isinstance(value, types.CodeType):
        return describe([value.co_code, value.co_names, value.co_consts])
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, type | types.FunctionType):
        package = sys.modules.get(value.__module__.partition(".")[0])
        origin = [value.__module__, value.__qualname__, str(getattr(package, "__version__", ""))]
        if not is_users_module(sys.modules.get(value.__module__)) and "<" not in value.__qualname__:
            return describe(origin)
        carry_code(value.__module__)
        return describe([value.__qualname__, _users_code(value)])
    if hasattr(value, "get_params"):
        return describe([type(value), value.get_params(deep=False)])
    if is_users_module(sys.modules.get(type(value).__module__)):
        return describe([type(value), getattr(value, "__dict__", {})])
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):
        import pandas as pd

        frame = value.to_pandas() if hasattr(value, "to_pandas") else value
        return describe([list(frame.columns), str(list(frame.dtypes)), pd.util.hash_pandas_object(frame).to_numpy()])
    return joblib.hash(value, coerce_mmap=True).encode()


def _users_code(value: Any) -> Any:
    followed = (types.FunctionType, type, int, float, str, tuple, list, dict)
    if isinstance(value, type):
        members = {
            name: getattr(item, "__func__", item) for name, item in vars(value).items() if not name.startswith("__")
        }
        return [value.__bases__, {name: item for name, item in members.items() if isinstance(item, followed)}]
    used = [value.__globals__.get(name) for name in value.__code__.co_names]
    used += [cell.cell_contents for cell in value.__closure__ or ()]
    return [value.__code__, value.__defaults__, [item for item in used if isinstance(item, (*followed, np.ndarray))]]
