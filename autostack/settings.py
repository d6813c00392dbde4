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

from autostack.errors import InputError, cause, option, unknown

DEFAULT_TRIALS = 50
RESAMPLES = 200  # bootstrap samples, whose scores are stored with each trial
TASKS = ("binary", "multiclass", "classification", "regression")
COLUMN_TYPES = ("number", "category", "boolean", "date", "date-dmy", "date-mdy", "date-ymd", "text", "identifier")
VALIDATIONS = ("auto", "random")

DIRECTIONS = dict.fromkeys(("up", "increasing", "1", "+1"), "up") | dict.fromkeys(("down", "decreasing", "-1"), "down")
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 20_000_000


def _option(
    default: Any = None,
    *,
    kind: type = str,
    within: tuple[float, float] | None = None,
    many: bool = False,
    defines: bool = True,
) -> Any:
    """`defines`: a search with another value is another search, so it cannot resume this one."""
    metadata = {"kind": kind, "within": within, "many": many, "defines": defines}
    return field(default=() if many else default, metadata=metadata)


_POSITIVE = (1e-9, 1e9)


@dataclass
class Settings:
    """`options.OPTIONS` says what each one means."""

    target: str | None = _option()
    trials: int | None = _option(kind=int, within=(1, 100_000), defines=False)
    time: float | None = _option(kind=float, within=_POSITIVE, defines=False)
    name: str | None = _option(defines=False)
    task: str | None = _option()
    metric: Any = _option()
    positive: Any = _option()
    drop: Any = _option(many=True)
    type: Any = _option(many=True)
    sep: str | None = _option(defines=False)
    validation: str = _option("auto")
    group: str | None = _option()
    order_by: str | None = _option()
    gap: str | None = _option()
    fold_column: str | None = _option()
    weight: str | None = _option()
    exposure: str | None = _option()
    monotone: Any = _option(many=True)
    test: Any = _option(defines=False)
    models: Any = _option(many=True)
    metas: Any = _option(many=True)
    folds: Any = _option(kind=int, within=(2, 50), many=True)
    levels: Any = _option(kind=int, within=(2, 4), many=True)
    sampler: Any = _option(defines=False)
    external: Any = _option(many=True)
    external_test: Any = _option(many=True, defines=False)
    max_latency_ms: float | None = _option(kind=float, within=_POSITIVE)
    fit_timeout: float | None = _option(kind=float, within=_POSITIVE, defines=False)
    jobs: int | None = _option(kind=int, within=(-1, 1024), defines=False)
    seed: int = _option(0, kind=int, within=(0, 2**31 - 1))
    tracking_uri: str | None = _option(defines=False)
    cluster: Any = _option(defines=False)
    cache_gb: float = _option(10.0, kind=float, within=(0, 1e6), defines=False)

    def __post_init__(self) -> None:
        for name in ("models", "metas", "folds", "levels"):
            setattr(self, name, _items(getattr(self, name)))
        for name in ("type", "external", "external_test", "monotone"):
            setattr(self, name, pairs(name, getattr(self, name)))
        for name in ("target", "name", "group", "order_by", "gap", "fold_column", "weight", "exposure"):
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        self.drop = (self.drop,) if isinstance(self.drop, str) else tuple(map(str, self.drop or ()))
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.metadata["within"] and setting.metadata["many"]:
                setattr(self, setting.name, tuple(sorted({_number(setting, item) for item in value})))
            elif setting.metadata["within"] and value is not None:
                setattr(self, setting.name, _number(setting, value))
        self.sep, self.validation = separator(self.sep), str(self.validation).lower()
        if self.trials is None and self.time is None:
            self.trials = DEFAULT_TRIALS
        self._check_choices()
        if self.monotone:
            self._check_monotone()

    def _check_choices(self) -> None:
        self.task = self.task and str(self.task).lower()
        if self.task not in (None, *TASKS):
            raise unknown("task", str(self.task), TASKS)
        if self.validation not in VALIDATIONS:
            raise unknown("validation", self.validation, VALIDATIONS)
        for kind in self.type.values():
            if kind not in COLUMN_TYPES:
                raise unknown("column type", kind, COLUMN_TYPES)
        if self.jobs == 0:
            raise InputError(f"{option('jobs', 0)} runs nothing. Leave it out to use every core.")
        if self.name is not None and (self.name != safe_name(self.name) or not self.name):
            raise InputError(f"A search's name takes up to 80 letters, digits, dots and dashes; not {self.name!r}.")
        if self.fold_column and (self.group or self.order_by):
            other = option("group" if self.group else "order_by")
            raise InputError(f"Give one of {option('fold_column')} and {other}: given folds leave nothing to decide.")
        if self.gap is not None and not self.order_by:
            raise InputError(f"{option('gap')} is a span of time. Name the time column with {option('order_by')}.")
        if self.fold_column and self.folds:
            raise InputError(f"{option('fold_column')} already sets the fold count. Leave out {option('folds')}.")

    def _check_monotone(self) -> None:
        for name, given in self.monotone.items():
            if (direction := DIRECTIONS.get(str(given).strip().lower())) is None:
                raise InputError(f"{option('monotone')} takes up or down for {name!r}, not {given!r}.")
            self.monotone[name] = direction
        if self.external or self.levels not in ((), (2,)):
            other = option("external" if self.external else "levels")
            raise InputError(f"{option('monotone')} cannot be guaranteed with {other}. Leave one of them out.")
        self.levels = (2,)

    def defining(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata["defines"]}


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)[:80].strip("-.")


def separator(given: str | None) -> str | None:
    named = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(str(given).lower(), given)
    if named is not None and (len(named) != 1 or named in '"\r\n'):
        raise InputError(f"{option('sep')} takes one character, tab or space; not {given!r}.")
    return named


def _items(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Mapping):
        return tuple((name, *each) if isinstance(each, tuple) else (name, each) for name, each in value.items())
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
            raise InputError(f"{option(name)} takes NAME=VALUE, not {word!r}.")
    return dict(word.rsplit("=", 1) for word in words)


def _number(setting: Any, value: Any) -> Any:
    kind, (low, high) = setting.metadata["kind"], setting.metadata["within"]
    try:
        number = kind(value) if isinstance(value, (str, Integral if kind is int else Real)) else math.nan
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        wanted = f"a whole number from {low} to {high}" if kind is int else "a positive number"
        raise InputError(f"{option(setting.name)} takes {wanted}, not {value!r}.")
    return number


def read_config(path: Path) -> dict[str, Any]:
    """The options in a TOML file. Its `data` and `test` paths are relative to the file."""
    try:
        options = {key.replace("-", "_"): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    known = ["data", *(setting.name for setting in fields(Settings))]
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
