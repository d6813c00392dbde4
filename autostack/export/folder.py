"""An export folder: the stack, a readable manifest and recipe, and a check that it still predicts the same."""

import json
import platform
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import import_module, metadata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from autostack import storage
from autostack.data.rows import Rows
from autostack.errors import InputError, cause
from autostack.files import read_versioned, write_json
from autostack.learners.arrays import Array
from autostack.learners.base import RebuiltOnLoad
from autostack.learners.own_storage import loaders, portable
from autostack.options import documented
from autostack.stack.fitted import FittedStack
from autostack.version import __version__

FORMAT = 2
MANIFEST, RECIPE, STACK, ARRAYS, OWN = "manifest.json", "recipe.json", "stack.json.zst", "arrays.zst", "own.zst"
CHECKED_ROWS = 8
NO_OWN_OBJECTS: dict[str, Any] = {"models": {}, "metas": {}, "metric": None}


@dataclass
class Export(RebuiltOnLoad):
    """All that an export holds."""

    stack: FittedStack
    sample: Rows  # rows whose predictions every load checks
    recipe: dict[str, Any]
    own: dict[str, Any]  # the user's estimators and metric, unfitted
    scores: dict[str, Any]
    packages: list[str]  # those that predicting needs

    @cached_property
    def _check(self) -> list[Any]:
        return _check_outputs(self.stack, self.sample).tolist()

    def write(self, folder: Path) -> None:
        stack = self.stack
        folder.mkdir(parents=True)
        tree, arrays = storage.encode([stack, self.sample], portable)
        with ThreadPoolExecutor(1) as beside:
            written = beside.submit(lambda: (folder / ARRAYS).write_bytes(storage.compressed(arrays, all_cores=True)))
            (folder / STACK).write_bytes(storage.compressed([json.dumps(tree).encode()], all_cores=True))
            check = self._check
            written.result()
        if any(self.own.values()):
            (folder / OWN).write_bytes(storage.dumps(self.own, portable))
        write_json(folder / RECIPE, {"format": FORMAT, **self.recipe})
        schema = stack.schema
        manifest = {
            "format": FORMAT,
            "autostack": __version__,
            "python": platform.python_version(),
            "versions": {name: _installed(name) for name in self.packages},
            "recipe": self.recipe["stack"],
            "members": stack.weights(),
            "tuned": self.recipe["tuned"],
            "needs_external": stack.external,
            "scores": self.scores,
            "task": {name: value for name, value in vars(stack.task).items() if name != "format"},
            "decision": asdict(stack.decision),
            "schema": {
                "columns": schema.kinds,
                "exposure": schema.exposure and schema.exposure.name,
                "dropped": schema.dropped,
                "identifiers": schema.identifiers,
                "unnamed_inputs": None if schema.named else schema.inputs,
            },
            "check": check,
        }
        write_json(folder / MANIFEST, manifest)


def _check_outputs(stack: FittedStack, sample: Rows) -> Array:
    neutral = np.full((len(sample), stack.task.width), 1 / stack.task.width)
    return stack.combine(sample, stack.member_outputs(sample) | dict.fromkeys(stack.external, neutral))


def read_part(folder: Path, name: str) -> dict[str, Any]:
    if not (folder / name).is_file():
        raise InputError(f"{folder} is not an export: it has no {name}. Make one with: autostack export --out DIR")
    return read_versioned(folder / name, FORMAT)


def read_own(folder: Path, trust: bool) -> dict[str, Any]:
    if read_part(folder, RECIPE)["format"] == 1:
        return _format_1().read_own(folder, trust) or NO_OWN_OBJECTS
    return storage.loads((folder / OWN).read_bytes(), loaders(trust)) if (folder / OWN).exists() else NO_OWN_OBJECTS


def _format_1() -> Any:
    return import_module("autostack.export.format1.pickles")


def _read_stack(folder: Path, version: int, trust: bool) -> tuple[FittedStack, Rows]:
    format_1 = _format_1()  # a newer export of an older search still reads its cells the old way
    if version == 1:
        return format_1.read_stack(folder, trust)
    tree, arrays = (zstandard.decompress((folder / name).read_bytes()) for name in (STACK, ARRAYS))
    return storage.decode(tree, arrays, loaders(trust))


@documented()
def load(folder: str | PathLike[str], trust: bool = False) -> FittedStack:
    """Open an export, and check that it still predicts what it did.

    {parameters}

    Returns
    -------
    stack : FittedStack

    Examples
    --------
    >>> stack = autostack.load("model")  # doctest: +SKIP
    >>> stack.predict({"age": 41, "city": "Köln"})  # doctest: +SKIP
    """
    folder = Path(folder)
    manifest = read_part(folder, MANIFEST)
    try:
        with warnings.catch_warnings(action="ignore"):  # the check below settles whether other versions matter
            stack, sample = _read_stack(folder, manifest["format"], trust)
            outputs, expected = _check_outputs(stack, sample), np.array(manifest["check"])
        # Regression is held to the spread of its values, not their size.
        scale = 1.0 if stack.task.classifies else np.ptp(expected) + 1e-6 * np.abs(expected).max()
        if np.abs(outputs - expected).max() <= 1e-4 * scale:
            return stack
        problem = "it predicts its stored rows differently"
    except InputError:
        raise
    except (OSError, zstandard.ZstdError) as error:
        raise InputError(f"A file of {folder} is missing or damaged ({cause(error)}). Export again.") from error
    except Exception as error:
        problem = f"it does not load ({cause(error)})"
    raise InputError(
        f"The export {folder} cannot be used here: {problem}. {_differences(manifest)} Install the versions in its "
        f"requirements.txt, or train it again with: autostack refit {folder} DATA --out DIR"
    )


def _installed(package: str) -> str:
    return next((found.version for found in metadata.distributions(name=package)), "none")


def _differences(manifest: dict[str, Any]) -> str:
    here = {"Python": (manifest["python"], platform.python_version())}
    here |= {name: (version, _installed(name)) for name, version in manifest["versions"].items()}
    changed = [f"{name} {then} (here {now})" for name, (then, now) in here.items() if then != now]
    if not changed:
        return "The library versions match, so a file has changed."
    return f"It was made with {', '.join(changed)}."
