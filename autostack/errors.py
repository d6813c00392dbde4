"""The errors users meet, and the log that warnings go to."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("autostack")


class InputError(ValueError):
    """The user's input is at fault. The message gives the cause and the remedy."""


class SearchError(RuntimeError):
    """The work could not be done, through no fault of the input."""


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
