"""Every search option, with its default and its check, for the CLI, TOML files and the API alike."""

import math
import os
import re
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from autostack.errors import InputError, cause, unknown

DEFAULT_TRIALS = 50
TASKS = ("binary", "multiclass", "classification", "regression")
DAY_FIRST = {"date-dmy": True, "date-mdy": False}
COLUMN_TYPES = ("number", "category", "boolean", "date", *DAY_FIRST, "text", "identifier")

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000


def _option(
    metavar: str,
    text: str,
    default: Any = None,
    *,
    kind: type = str,
    within: tuple[float, float] | None = None,
    many: bool = False,
    defines: bool = True,
) -> Any:
    """`defines`: a search with another value is another search, so it cannot resume this one."""
    metadata = {"metavar": metavar, "help": text, "kind": kind, "within": within, "many": many, "defines": defines}
    return field(default=() if many else default, metadata=metadata)


_POSITIVE = (1e-9, 1e9)


@dataclass
class Settings:
    target: str | None = _option("COL", "The column to predict.")
    trials: int | None = _option(
        "N", f"Trials in all [{DEFAULT_TRIALS}, unless --time is given].", kind=int, within=(1, 100_000), defines=False
    )
    time: float | None = _option("SECONDS", "Limit on the whole run.", kind=float, within=_POSITIVE, defines=False)
    name: str | None = _option("NAME", "The search's name [file and target].", defines=False)
    task: str | None = _option("TASK", f"{', '.join(TASKS)} [inferred].")
    metric: Any = _option("METRIC", "log_loss, roc_auc, accuracy, f1, rmse, mae, ... or module:function.")
    positive: Any = _option("LABEL", "The positive class of a binary target [the last in sorted order].")
    drop: Any = _option("COL", "Leave this column out. Repeatable.", many=True)
    type: Any = _option("COL=TYPE", f"Set a column's type: {', '.join(COLUMN_TYPES)}. Repeatable.", many=True)
    group: str | None = _option("COL", "Keep rows that share this value in one fold.")
    order_by: str | None = _option("COL", "Validate forward in time along this column.")
    fold_column: str | None = _option("COL", "Take each row's fold from this column.")
    weight: str | None = _option("COL", "Sample weights.")
    test: Any = _option("FILE", "Predict this file with the winner; score it if it has the target.", defines=False)
    models: Any = _option("A,B", "Base learners: families, presets, default or module:object.", many=True)
    metas: Any = _option(
        "A,B", "Meta-learners: blend, pool, greedy, linear, lightgbm, forest or module:object.", many=True
    )
    folds: Any = _option("3,5,10", "Fold counts to search.", kind=int, within=(2, 50), many=True)
    levels: Any = _option("2,3,4", "Stack depths to search; 2 is base and meta.", kind=int, within=(2, 4), many=True)
    external: Any = _option("NAME=FILE", "OOF predictions made elsewhere, as a member. Repeatable.", many=True)
    external_test: Any = _option("NAME=FILE", "That member's predictions for --test.", many=True, defines=False)
    max_latency_ms: float | None = _option("MS", "Limit on one row's prediction time.", kind=float, within=_POSITIVE)
    fit_timeout: float | None = _option(
        "SECONDS", "Give up on a learner if one fit takes longer.", kind=float, within=_POSITIVE, defines=False
    )
    jobs: int | None = _option("N", "Fits at once [one per core].", kind=int, within=(-1, 1024), defines=False)
    seed: int = _option("N", "Random seed [0].", 0, kind=int, within=(0, 2**31 - 1))
    tracking_uri: str | None = _option("URI", "Send runs to this MLflow store or server.", defines=False)
    cluster: Any = _option("ADDRESS", "Run the fits on this Dask scheduler.", defines=False)
    cache_gb: float = _option("GB", "Bound on the fit cache [10].", 10.0, kind=float, within=(0, 1e6), defines=False)

    def __post_init__(self) -> None:
        for name in ("models", "metas", "folds", "levels"):
            setattr(self, name, _items(getattr(self, name)))
        for name in ("type", "external", "external_test"):
            setattr(self, name, pairs(name, getattr(self, name)))
        for name in ("target", "name", "group", "order_by", "fold_column", "weight"):
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        self.drop = (self.drop,) if isinstance(self.drop, str) else tuple(map(str, self.drop or ()))
        for option in fields(self):
            value = getattr(self, option.name)
            if option.metadata["within"] and option.metadata["many"]:
                setattr(self, option.name, tuple(sorted({_number(option, item) for item in value})))
            elif option.metadata["within"] and value is not None:
                setattr(self, option.name, _number(option, value))
        if self.trials is None and self.time is None:
            self.trials = DEFAULT_TRIALS
        self._check_choices()

    def _check_choices(self) -> None:
        self.task = self.task and str(self.task).lower()
        if self.task not in (None, *TASKS):
            raise unknown("task", str(self.task), TASKS)
        for kind in self.type.values():
            if kind not in COLUMN_TYPES:
                raise unknown("column type", kind, COLUMN_TYPES)
        if self.jobs == 0:
            raise InputError("--jobs cannot be 0. Leave it out to use every core.")
        if self.name is not None and (self.name != safe_name(self.name) or not self.name):
            raise InputError(f"A search's name takes up to 80 letters, digits, dots and dashes; not {self.name!r}.")
        if sum(column is not None for column in (self.group, self.order_by, self.fold_column)) > 1:
            raise InputError("Give one of --group, --order-by and --fold-column: each decides the folds alone.")
        if self.fold_column and self.folds:
            raise InputError("--fold-column already sets the fold count. Leave out --folds.")

    def defining(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self) if option.metadata["defines"]}


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)[:80].strip("-.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _items(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Mapping):
        return tuple(value.items())
    items: list[Any] = []
    for item in [] if value is None else value if isinstance(value, list | tuple | range) else [value]:
        items += [word.strip() for word in item.split(",") if word.strip()] if isinstance(item, str) else [item]
    return tuple(items)


def pairs(name: str, value: Any) -> dict[str, Any]:
    """A mapping, or NAME=VALUE words, as a dict."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    words = [value] if isinstance(value, str) else list(value or ())
    for word in words:
        if "=" not in word:
            raise InputError(f"{flag(name)} takes NAME=VALUE, not {word!r}.")
    return dict(word.rsplit("=", 1) for word in words)


def _number(option: Any, value: Any) -> Any:
    kind, (low, high) = option.metadata["kind"], option.metadata["within"]
    try:
        number = kind(value) if isinstance(value, (str, Integral if kind is int else Real)) else math.nan
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        wanted = f"a whole number from {low} to {high}" if kind is int else "a positive number"
        raise InputError(f"{flag(option.name)} takes {wanted}, not {value!r}.")
    return number


def read_config(path: Path) -> dict[str, Any]:
    """The options in a TOML file. Its `data` and `test` paths are relative to the file."""
    try:
        options = {key.replace("-", "_"): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    known = ["data", *(option.name for option in fields(Settings))]
    for key in options.keys() - set(known):
        raise unknown(f"option in {path} called", key, known)
    return options | {key: path.parent / options[key] for key in ("data", "test") if key in options}


def import_object(reference: str) -> Any:
    """The object named `module:object`; the working folder is searched too."""
    module, _, name = reference.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:
        raise InputError(f"Cannot import {reference!r} ({cause(error)}). Write it as module:object.") from error
