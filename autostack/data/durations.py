"""Times of day and durations, as seconds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autostack.data.cells import read_each
from autostack.data.table import Table
from autostack.storage import stored

DAY = 86_400
CLOCK = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?|60))? ?(?:([ap])\.?m\.?)?"

_AMOUNT = r"(\d+(?:\.\d+)?)"
_ON_THE_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)? ?(?:([ap])\.?m\.?)?")
_ISO = re.compile(rf"p(?:(-?\d+)d)?t?(?:{_AMOUNT}h)?(?:{_AMOUNT}m)?(?:{_AMOUNT}s)?")
_IN_WORDS = re.compile(
    rf"(?:(-?\d+) ?d(?:ays?)?,? ?)?(?:{_AMOUNT} ?h(?:rs?|ours?)?,? ?)?"
    rf"(?:{_AMOUNT} ?m(?:ins?|inutes?)?,? ?)?(?:{_AMOUNT} ?s(?:ecs?|econds?)?)?"
)


def hour_of_day(hour: int, half: str | None) -> int:
    """`half` is "a", "p" or nothing."""
    return hour % 12 + 12 * (half == "p") if half else hour


@stored("duration")
@dataclass(frozen=True)
class DurationFormat:
    in_minutes: bool = False  # 12:30 is twelve and a half minutes, not hours

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan), np.zeros(len(cells), dtype=bool)
        return read_each(cells, self.seconds)

    def seconds(self, text: str) -> float:
        """A bare number is unreadable: it could count seconds or milliseconds."""
        if match := _ON_THE_CLOCK.fullmatch(text):
            days, minus, first, second, third, fraction, half = match.groups()
            seconds = 60.0 * hour_of_day(int(first), half) + int(second)
            if third or half or not (self.in_minutes or fraction):
                seconds = 60 * seconds + int(third or 0)
            seconds += float(fraction.replace(",", ".")) if fraction else 0
            return int(days or 0) * DAY + (-seconds if minus else seconds)
        match = _ISO.fullmatch(text) or _IN_WORDS.fullmatch(text)
        if not match or not any(match.groups()):
            return math.nan
        return sum(float(part) * size for part, size in zip(match.groups("0"), (DAY, 3600, 60, 1), strict=True))


def duration_format(texts: Sequence[str]) -> DurationFormat:
    """Race times such as 59:30 beside 1:02:03 count minutes; times of day never pass 24."""
    clocks = [match for text in texts if (match := _ON_THE_CLOCK.fullmatch(text))]
    short = [int(match[3]) for match in clocks if not match[5]]
    return DurationFormat(in_minutes=0 < len(short) < len(clocks) and 24 < max(short) < 60)
