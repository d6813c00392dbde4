"""An export folder: the stack, a readable manifest and recipe, and a check that it still predicts the same."""

import platform
import warnings
from dataclasses import asdict
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from autostack.data.schema import Rows
from autostack.errors import InputError, cause
from autostack.files import read_versioned, write_json
from autostack.learners.arrays import Array
from autostack.oof import pickling
from autostack.stack.fitted import FittedStack
from autostack.version import __version__

FORMAT = 1
MANIFEST, RECIPE, STACK, OWN = "manifest.json", "recipe.json", "stack.pickle.zst", "own.pickle.zst"
CHECKED_ROWS = 8


def write_export(
    folder: Path,
    stack: FittedStack,
    sample: Rows,
    recipe: dict[str, Any],
    scores: dict[str, Any],
    versions: dict[str, str],
) -> None:
    folder.mkdir(parents=True)
    (folder / STACK).write_bytes(pickling.dumps((stack, sample), all_cores=True))
    write_json(folder / RECIPE, {"format": FORMAT, **recipe})
    manifest = {
        "format": FORMAT,
        "autostack": __version__,
        "python": platform.python_version(),
        "versions": versions,
        "recipe": recipe["stack"],
        "members": stack.weights(),
        "needs_external": stack.external,
        "scores": scores,
        "task": asdict(stack.task),
        "decision": asdict(stack.decision),
        "schema": {
            "columns": stack.schema.kinds,
            "dropped": stack.schema.dropped,
            "identifiers": stack.schema.identifiers,
        },
        "check": _check_outputs(stack, sample).tolist(),
    }
    write_json(folder / MANIFEST, manifest)


def _check_outputs(stack: FittedStack, sample: Rows) -> Array:
    neutral = np.full((len(sample), stack.task.width), 1 / stack.task.width)
    return stack.combine(sample, stack.member_outputs(sample) | dict.fromkeys(stack.external, neutral))


def read_part(folder: Path, name: str) -> dict[str, Any]:
    if not (folder / name).is_file():
        raise InputError(f"{folder} is not an export: it has no {name}. Make one with: autostack export --out DIR")
    return read_versioned(folder / name, FORMAT)


def load(folder: str | PathLike[str], trust: bool = False) -> FittedStack:
    """Open an export. `trust` allows types beyond the built-in list, which can run any code."""
    folder = Path(folder)
    manifest = read_part(folder, MANIFEST)
    try:
        with warnings.catch_warnings(action="ignore"):  # the check below settles whether other versions matter
            stack, sample = pickling.loads((folder / STACK).read_bytes(), trust)
            outputs, expected = _check_outputs(stack, sample), np.array(manifest["check"])
        # Regression is held to the spread of its values, not their size.
        scale = 1.0 if stack.task.classifies else np.ptp(expected) + 1e-6 * np.abs(expected).max()
        if np.abs(outputs - expected).max() <= 1e-4 * scale:
            return stack
        problem = "it predicts its stored rows differently"
    except InputError:
        raise
    except (OSError, zstandard.ZstdError) as error:
        raise InputError(f"{folder / STACK} is missing or damaged ({cause(error)}). Export again.") from error
    except Exception as error:
        problem = f"it does not load ({cause(error)})"
    raise InputError(
        f"The export {folder} cannot be used here: {problem}. {_differences(manifest)} Install the versions in its "
        f"requirements.txt, or train it again with: autostack refit {folder} DATA --out DIR"
    )


def _differences(manifest: dict[str, Any]) -> str:
    def installed(name: str) -> str:
        return next((found.version for found in metadata.distributions(name=name)), "none")

    here = {"Python": (manifest["python"], platform.python_version())}
    here |= {name: (version, installed(name)) for name, version in manifest["versions"].items()}
    changed = [f"{name} {then} (here {now})" for name, (then, now) in here.items() if then != now]
    if not changed:
        return "The library versions match, so a file has changed."
    return f"It was made with {', '.join(changed)}."
