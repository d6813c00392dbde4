"""Cells as people type them, to numbers, dates and category keys."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import InputError

TEXT = pd.StringDtype("pyarrow")

# Covers pandas' own list, so that a file read by pandas first gives the same features.
MISSING = frozenset(
    {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "<na>", "\\n"}
    | {"#n/a", "#na", "#n/a n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"}
)
BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0, "wahr": 1, "falsch": 0}

LEADING_ZERO = r"^\s*0\d+\s*$"
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
_COMMA_DECIMAL = r"^[+-]?(\d{1,3}(\.\d{3})+|\d*),\d+(e[+-]?\d+)?$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$"
_DOT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_ORNAMENTS = "[$€£¥₹%'’ \u00a0\u202f]"

_DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b(.*)$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = rf"^(?:\d{{4}}[./-]\d{{1,2}}(?:[./-]\d|$)|(?:\w+,? )?(?:\d{{1,2}}\w{{0,2}}[ ./-]+)?{_MONTH}[ ./,-]+\d)"


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """A file's decimal mark, which settles cells such as 1,234 and 1.234."""
    commas = dots = 0.0
    for cell in cells:
        number = re.sub(_ORNAMENTS, "", cell).lower()
        if re.match(_COMMA_DECIMAL, number):
            commas += 1 if not re.match(_COMMA_THOUSANDS, number) else 0.001 * (delimiter != ",")
        elif "." in number and re.match(_PLAIN, number):
            dots += not re.match(_DOT_THOUSANDS, number)
    return "," if commas > dots else "."


def is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biuf"


def folded(cells: pd.Series) -> Any:
    """Trimmed lower-case text, null where missing."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(_arrow(cells)))
    return pc.if_else(pc.is_in(text, pa.array(sorted(MISSING), pa.large_string())), None, text)


def parse_numbers(cells: pd.Series, decimal: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing or unreadable, and a mask of the unreadable cells."""
    none = np.zeros(len(cells), dtype=bool)
    if is_numeric(cells):
        return cells.to_numpy(dtype=np.float64, na_value=np.nan), none
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan), none
    if decimal == "." and (values := plain_numbers(cells)) is not None:
        return values, none
    text = folded(cells)
    values = _spelled_numbers(text, decimal)
    return values, np.isnan(values) & pc.is_valid(text).to_numpy(zero_copy_only=False)


def plain_numbers(cells: pd.Series, unless_codes: bool = False) -> np.ndarray | None:
    """The quick way, for text that is all blanks and numbers as programs write them."""
    text = _arrow(cells)
    try:
        values = _floats(pc.if_else(pc.equal(text, ""), None, text))
    except pa.ArrowInvalid:
        return None
    return None if unless_codes and pc.any(pc.match_substring_regex(text[:5_000], LEADING_ZERO)).as_py() else values


def text_lengths(cells: pd.Series) -> np.ndarray:
    return pc.fill_null(pc.utf8_length(_arrow(cells)), 0).to_numpy()


def _arrow(cells: pd.Series) -> Any:
    return pa.array(cells.array if cells.dtype == TEXT else cells.astype(TEXT).array, pa.large_string())


def _floats(text: Any) -> np.ndarray:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)


def _narrow(text: Any) -> Any:
    """Full-width digits as plain ones."""
    return text if pc.all(pc.string_is_ascii(text), min_count=0).as_py() else pc.utf8_normalize(text, "NFKC")


def _spelled_numbers(text: Any, decimal: str) -> np.ndarray:
    matches = pc.match_substring_regex
    bare = pc.replace_substring(pc.replace_substring_regex(_narrow(text), _ORNAMENTS, ""), "−", "-")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
    european, grouped = matches(bare, _COMMA_DECIMAL), matches(bare, _COMMA_THOUSANDS)
    european = pc.or_(european, matches(bare, _DOT_THOUSANDS)) if decimal == "," else pc.and_not(european, grouped)
    plain = pc.if_else(grouped, pc.replace_substring(bare, ",", ""), bare)
    plain = pc.if_else(european, pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", "."), plain)
    values = _floats(pc.if_else(matches(plain, _PLAIN), plain, None))
    truths = pc.take(pa.array(BOOLEANS.values()), pc.index_in(text, pa.array(BOOLEANS, pa.large_string())))
    percent = pc.fill_null(pc.ends_with(text, "%"), False).to_numpy(zero_copy_only=False)
    return np.where(np.isnan(values), _floats(truths), np.where(percent, values / 100, values))


def looks_like_dates(text: pd.Series) -> pd.Series:
    return text.str.match(_DATE_LIKE, case=False) | text.str.match(_DAY_AND_MONTH)


def parse_dates(cells: pd.Series, day_first: bool | None) -> tuple[np.ndarray, np.ndarray, bool | None]:
    """UTC times, a mask of the unreadable cells, and the day order. `day_first` settles 03/04 when no cell does."""
    if cells.dtype.kind == "M":
        return _utc(cells), np.zeros(len(cells), dtype=bool), day_first
    codes, distinct = pd.factorize(pd.Series(pd.array(folded(cells), dtype=TEXT)))
    text = pd.Series(distinct, dtype=TEXT).str.upper()
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    if len(parts):
        day_first = _day_order(str(cells.name), parts, day_first)
        day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
        year = parts[3].astype(int).map(lambda year: year + (0 if year > 99 else 2000 if year < 69 else 1900))
        text[parts.index] = year.astype(TEXT) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    times = _utc(text, "ISO8601")
    spelled = np.isnat(times) & looks_like_dates(text).to_numpy(dtype=bool)
    if spelled.any():
        times[spelled] = _utc(text[spelled], "mixed")
    times = np.append(times, np.datetime64("NaT", "us"))[codes]
    return times, np.isnat(times) & (codes >= 0), day_first


def _utc(cells: pd.Series, spelling: str | None = None) -> np.ndarray:
    times = pd.to_datetime(cells, format=spelling, utc=True, errors="coerce")
    return times.dt.tz_localize(None).to_numpy(dtype="datetime64[us]", copy=True)


def _day_order(column: str, parts: pd.DataFrame, known: bool | None) -> bool | None:
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first and month_first:
        raise InputError(f"Column {column!r} mixes day-first and month-first dates. Write them as YYYY-MM-DD.")
    if day_first or month_first:
        return bool(day_first)
    if (parts[1] == ".").all():
        return True
    if known is None and (first != second).any():
        example = parts[first != second].iloc[0]
        raise InputError(
            f"Column {column!r} has dates such as {example[1].join(example[[0, 2, 3]])} that could be day-first or "
            f"month-first. Write them as YYYY-MM-DD, or search with --type '{column}=date-dmy' (or date-mdy)."
        )
    return known


def category_key(value: Any, keep_case: bool = False) -> str | None:
    """One key for every spelling of a category; None when missing."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\0", "").split())
    key = text.casefold()
    if key in MISSING:
        return None
    if re.fullmatch(r"-?\d+[.,]0+", key):
        return re.split("[.,]", key)[0]
    return text if keep_case else key


def case_matters(values: Sequence[Any]) -> bool:
    """Short codes such as aB and Ab differ by case on purpose; words such as Yes and yes do not."""
    texts = {str(value).strip() for value in values}
    return len(texts) > 12 and max(map(len, texts)) <= 2
