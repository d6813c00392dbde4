"""The errors users meet, and the log that warnings go to."""

import difflib
import logging
import shlex
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("autostack")
_PYTHON_NAMES = {"type": "types"}
_in_flags = False


class InputError(ValueError):
    """The user's input is at fault. The message gives the cause and the remedy."""


class SearchError(RuntimeError):
    """The work could not be done, through no fault of the input."""


def name_options_as_flags() -> None:
    """For the command line. Until this is called, messages name Python's arguments."""
    global _in_flags
    _in_flags = True


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str, value: Any = None) -> str:
    """An option as the caller would write it: `--task regression` in a shell, `task='regression'` in Python."""
    if not _in_flags:
        return f"{_PYTHON_NAMES.get(name, name)}={'' if value is None else repr(value)}"
    if value is None or value is True:
        return flag(name)
    words = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else [str(value)]
    return f"{flag(name)} {shlex.join(words)}"


def listed(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {listed(choices, 20)}."
    return InputError(f"There is no {kind} {name!r}. {remedy}")


def cause(error: BaseException) -> str:
    """An exception on one short line."""
    text = " ".join(str(error).split())[:300]
    return text if isinstance(error, InputError | SearchError) else f"{type(error).__name__}: {text}"


@contextmanager
def silenced() -> Iterator[None]:
    """For a second look at something whose warnings are given elsewhere, or concern nobody."""
    thread = threading.get_ident()

    def from_other_threads(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(from_other_threads)
    try:
        yield
    finally:
        log.removeFilter(from_other_threads)
