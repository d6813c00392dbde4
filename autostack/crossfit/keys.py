"""Digests of everything that can change a fit."""

import functools
import hashlib
from importlib import metadata
from pathlib import Path
from typing import Any

from autostack.crossfit.digest import digest
from autostack.data.dataset import Dataset
from autostack.learners.base import Learner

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
    files = [file for part in ("learners", "encoding") for file in sorted((package / part).rglob("*.py"))]
    files += [package / "crossfit" / "loop.py", package / "data" / "folds.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def dataset_key(data: Dataset) -> str:
    task, splitter = data.task, data.splitter
    arrays: tuple[Any, ...] = (
        data.rows.values,
        data.rows.words,
        data.rows.raw,
        data.y,
        data.weights,
        data.cardinalities,
        splitter.keys,
    )
    arrays += (data.rows.exposure, data.monotone, data.time_column, splitter.known, splitter.groups)
    return digest((arrays, task.width, task.loss, task.log_target, splitter.kind, splitter.seed))


def block_key(data_key: str, learner: Learner, *circumstances: Any) -> str:
    recipe = (learner.build, dict(learner.params), learner.view, learner.most_rows, learner.log_target, learner.trend)
    versions = library_versions(*distributions_of({learner.package} if learner.package else set()))
    return digest((data_key, recipe, circumstances, versions, _code_digest()))


def packages_used(value: Any) -> set[str]:
    """The installed packages that an estimator, or any estimator inside it, comes from."""
    inner = value.get_params().values() if hasattr(value, "get_params") else ()
    return {kind.__module__.partition(".")[0] for part in (value, *inner) for kind in type(part).__mro__}
