"""Format 1's pickled objects, as today's classes."""

import io
import pickle
import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
import zstandard

import autostack.learners.presets  # noqa: F401  (registers every model's stored name)
from autostack import storage
from autostack.data.categories import CategoryFormat
from autostack.data.rows import Rows
from autostack.data.schema import Column
from autostack.data.text import HashedWords
from autostack.export.format1.cells import Format1Date, Format1Number
from autostack.learners.older_objects import CODE_BUILDER, builtin_type, with_new_parameters
from autostack.learners.own_storage import untrusted
from autostack.stack.fitted import FittedStack

# The models, by the class names that their pickles hold.
_STORED_NAMES = {"LightGBM": "lightgbm", "XGBoost": "xgboost", "CatBoost": "catboost", "Process": "gaussian_process"}
_STORED_NAMES |= {"FittedStack": "stack", "Top": "meta_levels"}
_STORED_NAMES |= {
    name: re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    for names in (
        "Rows Task Dataset Splitter Schema Column Constant Rescaled Picked Members Filled Scaled Ramps OneHot Words",
        "Forest Kernel Arithmetic Axes Vicinity Linear NaiveBayes Weighted Blend Corrected Network Estimator",
        "SupportVectors Neighbours TargetMeans FoldModel Decision",
    )
    for name in names.split()
}
# What else an untrusted pickle may name, besides scikit-learn's estimators.
_TRUSTED = {
    "builtins": {"set", "frozenset", "slice", "range", "complex", "bytearray", "int", "float", "bool", "str", "list"}
    | {"object"},
    "collections": {"OrderedDict", "defaultdict"},
    "numpy": {"dtype", "ndarray", "float32", "float64", "int32", "int64"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pickle": {"__randomstate_ctor", "__bit_generator_ctor", "__generator_ctor"},
    "numpy.random._mt19937": {"MT19937"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
    "scipy.sparse._csr": {"csr_matrix", "csr_array"},
    "sklearn.tree._tree": {"Tree"},
    "sklearn.neighbors._kd_tree": {"KDTree", "newObj"},
    "sklearn.metrics._dist_metrics": {"EuclideanDistance64", "newObj"},
}


class _Record:
    """A pickled object of ours: its stored name, and its fields as attributes."""

    stored_as = ""


_RECORDS = {name: type(name, (_Record,), {"stored_as": stable}) for name, stable in _STORED_NAMES.items()}


def find_stored_class(find: Any, module: str, name: str, trust: bool) -> Any:
    if module.partition(".")[0] == "autostack" and name in _RECORDS:
        return _RECORDS[name]
    if (module, name) == ("catboost.core", "CatBoost"):
        return SimpleNamespace  # its state holds the model in CatBoost's own format
    if trust and (module, name) == CODE_BUILDER:
        return partial(builtin_type, same_python=None)
    if trust or name in _TRUSTED.get(module, ()):
        return find(module, name)
    if module.startswith("sklearn.") and ".tests" not in module and name.isidentifier():
        from sklearn.base import BaseEstimator

        if isinstance(found := find(module, name), type) and issubclass(found, BaseEstimator):
            return found
    raise untrusted(f"{module}.{name}")


def unpickle(data: bytes, trust: bool = True) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return find_stored_class(super().find_class, module, name, trust)

    return converted(Unpickler(io.BytesIO(zstandard.decompress(data))).load(), {})


def converted(value: Any, done: dict[int, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(converted(item, done) for item in value)
    if type(value) is dict:
        return {key: converted(item, done) for key, item in value.items()}
    if isinstance(value, _Record) and id(value) not in done:
        fields = {name: converted(item, done) for name, item in vars(value).items() if not name.startswith("_")}
        done[id(value)] = built_object(value.stored_as, fields)
    return done[id(value)] if isinstance(value, _Record) else with_new_parameters(value)


def built_object(name: str, fields: dict[str, Any]) -> Any:
    if name == "column":
        return built_column(**fields)
    if name == "schema":
        fields["named"] = fields["inputs"] != [f"x{number}" for number in range(len(fields["inputs"]))]
    if name == "task":
        fields["format"] = Format1Number()
    if name == "kernel":
        fields["terms"] = [storage.CLASSES["matern"](fields.pop("stretch"), fields.pop("smoothness"))]
    if name == "corrected":
        fields["relative"] = False
    if name == "catboost":
        fields["raw"] = bytes(getattr(fields.pop("model"), "__model"))
    if name == "stack":
        fields["meta"] = fields.pop("top")
    return storage.CLASSES[name](**fields)


def built_column(name: str, kind: str, levels: list[str], keep_case: bool, day_first: bool | None) -> Column:
    if kind == "date":
        order = None if day_first is None else "dmy" if day_first else "mdy"
        return Column(name, kind, Format1Date(order), pd.Timestamp("2020-01-01").timestamp(), levels)
    word = r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+"
    formats = {"category": CategoryFormat(levels, keep_case), "text": HashedWords(word)}
    return Column(name, kind, formats.get(kind, Format1Number()))


def read_stack(folder: Path, trust: bool) -> tuple[FittedStack, Rows]:
    return unpickle((folder / "stack.pickle.zst").read_bytes(), trust)


def read_own(folder: Path, trust: bool = True) -> dict[str, Any] | None:
    file = folder / "own.pickle.zst"
    return unpickle(file.read_bytes(), trust) if file.exists() else None
