"""Compressed pickles that load only a list of trusted types, unless the caller trusts the source."""

import io
import pickle
import sys
import sysconfig
from types import ModuleType
from typing import Any

import cloudpickle
import zstandard

from autostack.errors import InputError

_BUILTINS = (set, frozenset, slice, range, complex, bytearray, int, float, bool, str, list, object)
_PLAIN = {
    "builtins": {kind.__name__ for kind in _BUILTINS},
    "collections": {"OrderedDict", "defaultdict"},
    "numpy": {"dtype", "ndarray", "float32", "float64", "int32", "int64"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pickle": {"__randomstate_ctor", "__bit_generator_ctor", "__generator_ctor"},
    "numpy.random._mt19937": {"MT19937"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
    "scipy.sparse._csr": {"csr_matrix", "csr_array"},
    "catboost.core": {"CatBoost"},
    "sklearn.tree._tree": {"Tree"},
    "sklearn.neighbors._kd_tree": {"KDTree", "newObj"},
    "sklearn.metrics._dist_metrics": {"EuclideanDistance64", "newObj"},
    "autostack.data.schema": {"Column", "Schema", "Rows"},
    "autostack.data.task": {"Task"},
    "autostack.learners.base": {"Constant", "Rescaled"},
    "autostack.learners.boosting": {"LightGBM", "XGBoost", "CatBoost"},
    "autostack.learners.encoders": {"Picked", "Members", "Filled", "Scaled", "Ramps", "OneHot", "Words"},
    "autostack.learners.forest": {"Forest"},
    "autostack.learners.gaussian": {"Kernel", "Process"},
    "autostack.learners.generated": {"Arithmetic", "Axes", "Vicinity"},
    "autostack.learners.linear": {"Linear", "NaiveBayes"},
    "autostack.learners.metas": {"Weighted", "Blend", "Corrected"},
    "autostack.learners.network": {"Network"},
    "autostack.learners.own": {"Estimator"},
    "autostack.learners.proximity": {"SupportVectors", "Neighbours"},
    "autostack.learners.target_means": {"TargetMeans"},
    "autostack.oof.loop": {"FoldModel"},
    "autostack.stack.decision": {"Decision"},
    "autostack.stack.fitted": {"FittedStack"},
    "autostack.stack.top": {"Top"},
}


class _TrustedTypesOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name in _PLAIN.get(module, ()):
            return super().find_class(module, name)
        if module.startswith("sklearn.") and ".tests" not in module and name.isidentifier():
            from sklearn.base import BaseEstimator

            found = super().find_class(module, name)
            if isinstance(found, type) and issubclass(found, BaseEstimator):
                return found
        raise InputError(
            f"This export holds {module}.{name}, which is not a trusted type, and loading it could run any code. "
            "If you trust its source, pass --trust, or trust=True in Python."
        )


def dumps(value: Any, all_cores: bool = False) -> bytes:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=-1 if all_cores else 0)
    return compressor.compress(cloudpickle.dumps(value, protocol=5))


def loads(data: bytes, trust: bool = True) -> Any:
    return (pickle.Unpickler if trust else _TrustedTypesOnly)(io.BytesIO(zstandard.decompress(data))).load()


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
