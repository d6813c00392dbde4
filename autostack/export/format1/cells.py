"""How format 1 read cells. It stored no spelling, so each batch of rows decides its own."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autostack.data.cells import MISSING, TEXT, as_arrow, is_numeric
from autostack.data.table import Table
from autostack.errors import InputError
from autostack.storage import stored

_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0, "wahr": 1, "falsch": 0}
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
_COMMA_DECIMAL = r"^[+-]?(\d{1,3}(\.\d{3})+|\d*),\d+(e[+-]?\d+)?$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$"
_DOT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b(.*)$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = rf"^(?:\d{{4}}[./-]\d{{1,2}}(?:[./-]\d|$)|(?:\w+,? )?(?:\d{{1,2}}\w{{0,2}}[ ./-]+)?{_MONTH}[ ./,-]+\d)"


def _folded(cells: pd.Series) -> Any:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(as_arrow(cells)))
    return pc.if_else(pc.is_in(text, pa.array(sorted(MISSING), pa.large_string())), None, text)


def _floats(text: Any) -> np.ndarray:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)


@stored("number_1")
@dataclass(frozen=True)
class Format1Number:
    takes_typed_numbers = True

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        cells = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
        if is_numeric(cells):
            return cells.to_numpy(dtype=np.float64, na_value=np.nan), np.zeros(len(cells), dtype=bool)
        text, matches, without = _folded(cells), pc.match_substring_regex, pc.replace_substring
        bare = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[$€£¥₹%'’ \u00a0\u202f]", "")
        bare = pc.replace_substring_regex(without(bare, "−", "-"), r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
        european, grouped = matches(bare, _COMMA_DECIMAL), matches(bare, _COMMA_THOUSANDS)
        commas = table.decimal == "," or (table.decimal is None and pc.any(european).as_py())
        european = pc.or_(european, matches(bare, _DOT_THOUSANDS)) if commas else pc.and_not(european, grouped)
        plain = pc.if_else(grouped, without(bare, ",", ""), bare)
        plain = pc.if_else(european, without(without(bare, ".", ""), ",", "."), plain)
        values = _floats(pc.if_else(matches(plain, _PLAIN), plain, None))
        truths = pc.take(pa.array(_TRUTHS.values()), pc.index_in(text, pa.array(_TRUTHS, pa.large_string())))
        percent = pc.fill_null(pc.ends_with(text, "%"), False).to_numpy(zero_copy_only=False)
        values = np.where(np.isnan(values), _floats(truths), np.where(percent, values / 100, values))
        return values, np.isnan(values) & pc.is_valid(text).to_numpy(zero_copy_only=False)


@stored("date_1")
@dataclass(frozen=True)
class Format1Date:
    order: str | None

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        if cells.dtype.kind == "M":
            return _utc_seconds(cells), np.zeros(len(cells), dtype=bool)
        codes, distinct = pd.factorize(pd.Series(pd.array(_folded(cells), dtype=TEXT)))
        text = pd.Series(distinct, dtype=TEXT).str.upper()
        if len(parts := text.str.extract(_DAY_AND_MONTH).dropna()):
            day, month = (parts[0], parts[2]) if self._day_first(str(cells.name), parts) else (parts[2], parts[0])
            year = parts[3].astype(int).map(lambda year: year + (0 if year > 99 else 2000 if year < 69 else 1900))
            text[parts.index] = year.astype(TEXT) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
        seconds = _utc_seconds(text, "ISO8601")
        spelled = text.str.match(_DATE_LIKE, flags=re.IGNORECASE) | text.str.match(_DAY_AND_MONTH)
        if (spelled := np.isnan(seconds) & spelled.to_numpy(dtype=bool)).any():
            seconds[spelled] = _utc_seconds(text[spelled], "mixed")
        seconds = np.append(seconds, np.nan)[codes]
        return seconds, np.isnan(seconds) & (codes >= 0)

    def _day_first(self, name: str, parts: pd.DataFrame) -> bool:
        first, second = parts[0].astype(int), parts[2].astype(int)
        day_first, month_first = (first > 12).any(), (second > 12).any()
        if day_first != month_first:
            return bool(day_first)
        dotted = (parts[1] == ".").all()
        if day_first or not (dotted or self.order or (first == second).all()):
            raise InputError(f"The dates in column {name!r} could be day-first or month-first. Write YYYY-MM-DD.")
        return bool(dotted or self.order == "dmy")


def _utc_seconds(cells: pd.Series, spelling: str | None = None) -> np.ndarray:
    times = pd.to_datetime(cells, format=spelling, utc=True, errors="coerce").dt.tz_localize(None)
    return (times.to_numpy(dtype="datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
