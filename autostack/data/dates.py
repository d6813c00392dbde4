"""A date column's format: its day order, century and zone. A date is read as its clock time in seconds since 1970."""

import datetime
import math
import re
import zoneinfo
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autostack.data.cells import CONVINCING_CELLS, TEXT, as_arrow, distinct_cells, is_numeric, random_rows, tidy
from autostack.data.date_spelling import ORDERS, Written, full_year, midnight, take_apart
from autostack.data.durations import DAY
from autostack.data.table import Table
from autostack.errors import InputError, listed, log, option
from autostack.storage import stored

DATE_PARTS = ("time", "year", "month", "day", "day_of_week", "day_of_year", "hour")
YEAR = 365.2425 * DAY
SPREADSHEET_EPOCH = -25_569 * DAY  # day 0 of Excel's serial numbers
LATEST_TYPICAL_YEAR = 2040  # short years that would centre later than this are taken for the century before
_ORDER_NAMES = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
_ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
_SEASON = re.compile(r"\d\d(\d\d)[/-](\d\d)")


def _seconds(times: Any) -> np.ndarray:
    return (np.asarray(times, dtype="datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def as_datetimes(seconds: np.ndarray) -> np.ndarray:
    return (seconds * 1e6).round().astype("datetime64[us]")


def date_parts(seconds: np.ndarray, parts: Sequence[str], origin: float) -> np.ndarray:
    """A column for each named part. "time" counts days from `origin`."""
    days = np.floor((seconds + 5e-7) / DAY)
    # Years that start in March end with the leap day, and repeat every 400 years from the year 0.
    era = np.floor((days + 719_468) / 146_097)
    of_era = days + 719_468 - 146_097 * era
    leap_days = np.floor(of_era / 1_460) - np.floor(of_era / 36_524) + np.floor(of_era / 146_096)
    years = np.floor((of_era - leap_days) / 365)
    from_march = of_era - (365 * years + np.floor(years / 4) - np.floor(years / 100))
    months = np.floor((5 * from_march + 2) / 153)
    early = 1.0 * (months >= 10)  # January or February
    year = 400 * era + years + early
    leap = 1.0 * (year % 4 == 0) - 1.0 * (year % 100 == 0) + 1.0 * (year % 400 == 0)
    every = {
        "time": (seconds - origin) / DAY,
        "year": year,
        "month": months + 3 - 12 * early,
        "day": from_march - np.floor((153 * months + 2) / 5) + 1,
        "day_of_week": (days + 3) % 7,
        "day_of_year": from_march + early * -305 + (1 - early) * (60 + leap),
        "hour": np.floor(seconds % DAY / 3600),
    }
    return np.column_stack([every[part] for part in parts])


def _in_zone(instants: np.ndarray, zone: str | float) -> np.ndarray:
    if not isinstance(zone, str):
        return instants + zone
    return _seconds(pd.DatetimeIndex(as_datetimes(instants), tz="UTC").tz_convert(zone).tz_localize(None))


@stored("date")
@dataclass(frozen=True)
class DateFormat:
    order: str | None = None  # None when no training cell needed one
    dotted_order: str = "dmy"  # for 03.04.2021, which is day-first wherever it is written so
    century: int = 1950  # the first year that two digits can mean
    zone: str | float | None = None  # a name, or seconds east of UTC; None when the cells had none, or many
    first: float = 0.0  # the span of the training dates, which tells the unit of a date sent as a number
    last: float = 60 * YEAR

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        clock, offsets, unreadable = self.as_written(cells, table)
        if self.zone is not None:
            elsewhere = ~np.isnan(offsets)
            if not isinstance(self.zone, str):  # an hour from a fixed offset is the same place in another season
                elsewhere &= (offsets == 0) | (np.abs(offsets - self.zone) > 3600)
            if elsewhere.any():
                clock[elsewhere] = _in_zone((clock - offsets)[elsewhere], self.zone)
        return clock, unreadable

    def as_written(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Clock times, their offsets from UTC (NaN where none is given), and a mask of the unreadable cells."""
        offsets, readable = np.full(len(cells), np.nan), np.zeros(len(cells), dtype=bool)
        if cells.dtype.kind == "M":
            times = pd.DatetimeIndex(cells)
            clock = _seconds(times.tz_localize(None))
            return clock, offsets if times.tz is None else clock - _seconds(times.tz_convert(None)), readable
        if (plain := _plain_dates(cells)) is not None:
            return plain, offsets, readable
        positions, distinct = distinct_cells(cells)
        texts = [*map(tidy, distinct), None]
        dates = {text: take_apart(text) for text in texts if text}
        order = self._order_here(str(cells.name), dates, table)
        read = [self._read(text, dates[text], order) if text else (math.nan, math.nan) for text in texts]
        clock, offsets = np.array(read).T
        return clock[positions], offsets[positions], (np.isnan(clock) & [bool(text) for text in texts])[positions]

    def _read(self, text: str, date: Written | None, order: str | None) -> tuple[float, float]:
        if not date:
            return self._from_number(text)
        preferred = self.dotted_order if date.dotted else order
        fields = date.readings.get(preferred or "") or next(iter(date.readings.values()))
        return midnight(fields, self.century) + date.seconds, date.offset

    def _from_number(self, text: str) -> tuple[float, float]:
        """Epoch seconds to nanoseconds, a spreadsheet's serial number or 20210304: whichever lands near training."""
        if not re.fullmatch(r"-?\d{1,19}(\.\d+)?(e\+\d\d)?", text):
            return math.nan, math.nan
        number = float(text)
        readings = [(number / scale, 0.0) for scale in (1e3, 1, 1e6, 1e9)]
        if 1e4 <= number < 1e5:
            readings.insert(0, (SPREADSHEET_EPOCH + round(number * DAY), math.nan))
        digits = re.fullmatch(r"((?:1[5-9]|2[01])\d\d)(\d\d)?(\d\d)?(\.0)?", text)
        if digits and (date := take_apart("-".join(digits.groups("01")[:3]))):
            readings.insert(0, (midnight(date.readings["ymd"], self.century), math.nan))

        def distance(reading: tuple[float, float]) -> float:
            return max(0.0, self.first - 5 * YEAR - reading[0], reading[0] - self.last - 5 * YEAR)

        best = min(readings, key=lambda reading: (distance(reading), reading[0] % DAY > 0))
        near_zero = best[1] == 0 and abs(best[0]) < DAY and not self.first <= 0 <= self.last  # any small number
        return best if distance(best) < 40 * YEAR and not near_zero else (math.nan, math.nan)

    def _order_here(self, name: str, dates: dict[str, Written | None], table: Table) -> str | None:
        """The stored order. Where training needed none, a batch must show its own beyond doubt."""
        undotted = {text: date for text, date in dates.items() if date and not date.dotted}
        unsure = [text for text, date in undotted.items() if date.ambiguous and len(date.readings.keys() - {"ymd"}) > 1]
        if self.order != "ymd":  # 14-Mar-19 is day-first unless training showed otherwise
            unsure = [text for text in unsure if undotted[text].readings["dmy"] != undotted[text].readings["mdy"]]
        proofs = _proofs(list(undotted.values()))
        shown = next((order for order in proofs if proofs[order] == proofs.total() >= CONVINCING_CELLS), None)
        order = self.order or table.day_orders.get(name) or shown
        if order:
            table.day_orders[name] = order  # for a long file's later chunks
        if unsure and (not order or shown not in (None, order)):
            problem = f"are {_ORDER_NAMES[shown]} here, unlike before" if order and shown else "have no known order"
            raise InputError(
                f"The dates in column {name!r} {problem}, so {listed(unsure, 2)} could be day-first or month-first. "
                "Write them as YYYY-MM-DD."
            )
        if order and (odd := [text for text, date in undotted.items() if order not in date.readings]):
            log.warning(f"Column {name!r}: {len(odd):,} date(s) cannot be {_ORDER_NAMES[order]} ({listed(odd, 3)}).")
        return order

    def knowing(self, seconds: np.ndarray) -> DateFormat:
        """With the span of the training dates filled in."""
        if np.isnan(seconds).all():
            return self
        first, last = np.nanquantile(seconds, [0.01, 0.99]).tolist()
        return replace(self, first=first, last=last)


def _plain_dates(cells: pd.Series) -> np.ndarray | None:
    """The quick way, for many cells that are all blank or ISO dates without a zone."""
    if len(cells) < 100 or is_numeric(cells) or not isinstance(cells.dtype, type(TEXT)):
        return None
    text = as_arrow(cells)
    text = pc.if_else(pc.equal(text, ""), None, text)
    try:
        if pc.all(pc.match_substring_regex(text, _ISO)).as_py():
            return _seconds(pc.cast(text, pa.timestamp("us")).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:  # such as the 30th of February
        pass
    return None


def _proofs(dates: Sequence[Written]) -> Counter[str]:
    """For day-first and month-first, the number of cells that fit it and not the other."""
    fitting = (date.readings.keys() & {"dmy", "mdy"} for date in dates)
    return Counter(orders.pop() for orders in fitting if len(orders) == 1)


def share_of_dates(texts: Sequence[str]) -> float:
    """How much of a sample is dates. Seasons such as 2010-11, and days without a year, are not."""
    seasons = [_SEASON.fullmatch(text) for text in texts]
    if all(season and (int(season[1]) + 1) % 100 == int(season[2]) for season in seasons):
        return 0.0
    if sum(take_apart(text) is not None for text in texts[:50]) < len(texts[:50]) / 4:
        return 0.0
    dates = [date for text in texts if (date := take_apart(text))]
    fields = [next(iter(date.readings.values())) for date in dates]
    years = {full_year(year, 2000) for year, _, _ in fields}
    if all(day == 1 for _, _, day in fields) and len(years) > 26 and years <= set(range(2001, 2032)):
        return 0.0  # Mar 14, Mar 15, ...
    return len(dates) / len(texts) if 1500 < np.median(list(years)) < 2200 else 0.0


def date_format(cells: pd.Series, table: Table, stated_order: str | None) -> DateFormat:
    """The format under which a training column's cells are dates."""
    name, sample = str(cells.name), cells.iloc[random_rows(len(cells), 20_000)]
    found = DateFormat(stated_order)
    if cells.dtype.kind != "M" and _plain_dates(sample) is None:
        texts = {text for cell in distinct_cells(sample)[1] if (text := tidy(cell))}
        dates = {text: date for text in sorted(texts) if (date := take_apart(text))}
        order = _order(name, dates, stated_order)
        dotted = order and any(date.dotted and date.ambiguous for date in dates.values())
        found = DateFormat(order, order if order and dotted else "dmy")
        years = {(date.readings.get(order or "") or next(iter(date.readings.values())))[0] for date in dates.values()}
        found = replace(found, century=_century(years)) if years else found
    clock, offsets, _ = found.as_written(sample, replace(table, day_orders={}))
    if np.isfinite(clock).any():
        found = replace(found, century=1970 + round(np.nanquantile(clock, [0.01, 0.99]).mean() / YEAR) - 50)
    return replace(found, zone=_zone(sample, clock, offsets))


def _order(name: str, dates: dict[str, Written], stated: str | None) -> str | None:
    open_dates = {text: date for text, date in dates.items() if date.ambiguous or len(date.readings) < len(ORDERS)}
    if not open_dates:
        return stated
    fits = Counter(order for date in open_dates.values() for order in date.readings)
    orders = [order for order in ORDERS if fits[order] == max(fits.values())]
    if stated in orders:
        return stated
    if "ymd" in orders and len(orders) > 1:
        best = min(orders, key=lambda order: _implausibility(list(open_dates.values()), order))
        orders = ["ymd"] if best == "ymd" else orders[:-1]
    proofs = _proofs(list(open_dates.values()))
    if orders != ["ymd"] and len(proofs) > 1 and min(proofs.values()) > 0.1 * max(proofs.values()):
        raise InputError(f"Column {name!r} mixes day-first and month-first dates. Write them as YYYY-MM-DD.")
    if len(orders) == 1:
        return orders[0]
    unsure = [text for text, date in open_dates.items() if date.readings.get("dmy") != date.readings.get("mdy")]
    if not unsure:
        return None
    if all(open_dates[text].dotted for text in unsure):
        return "dmy"
    raise InputError(
        f"Column {name!r} has dates such as {unsure[0]} that could be day-first or month-first. "
        f"Write them as YYYY-MM-DD, or search with {option('type', {name: 'date-dmy'})} (or date-mdy)."
    )


def _implausibility(dates: Sequence[Written], order: str) -> tuple[bool, int]:
    """Whether 19-03-14 is year-first: days are all the 1st or spread over the month, and years lie close together."""
    years, _, days = zip(*(date.readings[order] for date in dates if order in date.readings), strict=True)
    full = [full_year(year, _century(set(years))) for year in set(years)]
    return set(days) != {1}, max(full) - min(full)


def _century(years: set[str]) -> int:
    """The hundred years that keep the column together: they begin in the widest gap between its short years."""
    if written_out := [int(year) for year in years if len(year) > 2]:
        return round(float(np.median(written_out))) - 50
    short = np.array(sorted(map(int, years)))
    gaps = np.diff(short, append=short[0] + 100)
    middle = int(short[gaps.argmax()] - (100 - gaps.max()) // 2)
    return LATEST_TYPICAL_YEAR - (LATEST_TYPICAL_YEAR - middle) % 100 - 50


def _zone(cells: pd.Series, clock: np.ndarray, offsets: np.ndarray) -> str | float | None:
    """The one zone that all the cells are in, if there is one."""
    named = getattr(cells.dtype, "tz", None)
    if name := getattr(named, "key", None) or getattr(named, "zone", None):
        return str(name)
    known = np.flatnonzero(~np.isnan(offsets))
    distinct = np.unique(offsets[known])
    if len(distinct) == 1:
        return float(distinct[0]) or "UTC"
    if len(distinct) != 2 or np.ptp(distinct) > 3600:
        return None
    rows = known[random_rows(len(known), 300)]  # summer and winter time: any zone that changes with them will do
    instants = [datetime.datetime.fromtimestamp(instant, datetime.UTC) for instant in (clock - offsets)[rows]]
    for name in sorted(zoneinfo.available_timezones()):
        zone = zoneinfo.ZoneInfo(name)
        if all(
            instant.astimezone(zone).utcoffset() == datetime.timedelta(seconds=offset)
            for instant, offset in zip(instants, offsets[rows], strict=True)
        ):
            return name
    return None
