"""One date as people write it, taken apart. The column's format settles whatever a single cell leaves open."""

import calendar
import datetime
import math
import re
from functools import lru_cache
from typing import NamedTuple

from autostack.data.durations import CLOCK, DAY, hour_of_day

ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 9)} | {"sept": 9}
_WEEKDAY = re.compile(r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b")
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|at)\b|[年月日년월일]")
_ZONE = r"(?:(?:utc|gmt)?([+-])(\d\d?):?(\d\d)?\b|([a-z]+/[a-z_/]+|[a-z]{1,5})\b)? ?(?:[(\[].*[)\]]|[a-z]{3,5}$)?"
_TIME = re.compile(rf"(?:(?<=\d)[t_:]| ){CLOCK} ?{_ZONE}")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)")
_EPOCH = datetime.date(1970, 1, 1).toordinal()

Fields = tuple[str, int, int]  # the year as written, the month and the day


class Written(NamedTuple):
    readings: dict[str, Fields]  # by each order that gives a real day
    dotted: bool
    seconds: float  # since midnight
    offset: float  # seconds east of UTC; NaN when the cell does not say

    @property
    def ambiguous(self) -> bool:
        return len(set(self.readings.values())) > 1


def take_apart(text: str) -> Written | None:
    """None unless the whole tidied cell is one date."""
    if compact := _COMPACT.match(text):
        text = compact.expand(r"\1-\2-\3t\4:\5:\6") + text[compact.end() :]
    seconds, offset = 0.0, math.nan
    if time := _TIME.search(text):
        hour, minute, second, half, sign, hours, minutes, zone = time.groups()
        seconds = 3600 * hour_of_day(int(hour), half) + 60 * int(minute) + float((second or "0").replace(",", "."))
        if sign:
            offset = int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes or 0))
        elif zone in ("z", "utc", "gmt"):
            offset = 0.0
        text = f"{text[: time.start()]} {text[time.end() :]}"
    readings = _readings(text)
    return Written(readings, text.count(".") > 1, seconds, offset) if readings and seconds <= DAY else None


@lru_cache(maxsize=50_000)
def _readings(text: str) -> dict[str, Fields]:
    text = _FILLER.sub(" ", _WEEKDAY.sub(" ", text))
    if re.search(r"[^\w ./,'-]", text):
        return {}
    words = re.findall(r"\d+|[^\W\d]+", text)
    shape = "".join(map(_letter, words))
    numbers = [
        _MONTHS.get(word) or int(word) if letter in "Mn" else 0 for word, letter in zip(words, shape, strict=True)
    ]
    readings = {}
    for order in ORDERS:
        year, month, day = _places(shape, order)
        if year is not None and month is not None and len(words[year]) in (2, 4):
            first_month = 3 * numbers[month] - 2 if "Q" in shape else numbers[month]
            fields = (words[year], first_month, 1 if day is None else numbers[day])
            if _is_real(*fields):
                readings[order] = fields
    return readings


def _letter(word: str) -> str:
    """Y for four digits, n for one or two, M for a month's name and Q for a quarter's letter."""
    if word.isdecimal():
        return {1: "n", 2: "n", 4: "Y"}.get(len(word), "?")
    return "M" if word in _MONTHS else "Q" if word == "q" else "?"


def _places(shape: str, order: str) -> tuple[int | None, int | None, int | None]:
    """Where the year, the month and the day stand among a cell's words."""
    year_last = (2, 0, 1) if order == "mdy" else (2, 1, 0)
    places: dict[str, tuple[int | None, int | None, int | None]] = {
        "nnn": (0, 1, 2) if order == "ymd" else year_last,
        "nnY": (None, None, None) if order == "ymd" else year_last,
        "nMn": (0, 1, 2) if order == "ymd" else (2, 1, 0),
        "nMY": (2, 1, 0),
        **dict.fromkeys(("Ynn", "YMn"), (0, 1, 2)),
        **dict.fromkeys(("MnY", "Mnn"), (2, 0, 1)),
        **dict.fromkeys(("Yn", "YM", "nM"), (0, 1, None)),
        **dict.fromkeys(("nY", "MY", "Mn"), (1, 0, None)),
        "YQn": (0, 2, None),
        "QnY": (2, 1, None),
    }
    return places.get(shape, (None, None, None))


def _is_real(year: str, month: int, day: int) -> bool:
    full = int(year) + 2000 * (len(year) == 2)
    return full > 0 and 1 <= month <= 12 and 1 <= day <= calendar.monthrange(full, month)[1]


def full_year(year: str, century: int) -> int:
    """A short year falls in the hundred years that begin with `century`."""
    return int(year) if len(year) > 2 else century + (int(year) - century) % 100


def midnight(fields: Fields, century: int) -> float:
    """In seconds since 1970."""
    year, month, day = fields
    return (datetime.date(full_year(year, century), month, 1).toordinal() + day - 1 - _EPOCH) * float(DAY)
