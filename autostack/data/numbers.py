"""Numbers as people write them: either decimal mark, thousands marks, a currency or a unit."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autostack.data.cells import CONVINCING_CELLS, MISSING, TEXT, as_arrow, is_numeric, read_each, tidy
from autostack.data.table import Table
from autostack.errors import InputError, listed, log
from autostack.storage import stored

TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "wahr": 1.0, "falsch": 0.0}
TRUTH_LETTERS = ({"y": 1.0, "n": 0.0}, {"t": 1.0, "f": 0.0})
OTHER_MARK = {".": ",", ",": "."}

_CURRENCY = r"[a-z]{0,2}[$€£¥₹₩₽₺₪]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|rs\.?"
_UNIT = rf"{_CURRENCY}|[%‰℃℉㎡]|°[cf]?|[^\W\d_][^\d\s]{{0,11}}[23]?(?: [a-z.]{{1,8}})?"
_NUMBER = re.compile(
    rf"([+(-]?) ?({_CURRENCY})? ?([+-]?)(\d(?:[\d.,' ]*\d)?\.?|[.,]\d+)(e[+-]?\d+)? ?({_UNIT})??([)-]?)"
)
# The digits that are valid under each decimal mark. Groups of two are India's.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|[1-9]\d{0,2}(?:[' ]\d{3})+)(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_EITHER_WAY = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"
_NO_GROUPS = str.maketrans("", "", ".,' ")
_BLANKS = pa.array(sorted({*MISSING, "NA", "N/A", "NULL", "None", "#N/A"}), pa.large_string())


class Spelled(NamedTuple):
    """A cell's value under each decimal mark that fits it, and its unit."""

    readings: dict[str, float]
    unit: str
    marks: str

    @property
    def ambiguous(self) -> bool:
        return len(set(self.readings.values())) > 1

    @property
    def proves(self) -> str | None:
        """The decimal mark, if only one fits."""
        return next(iter(self.readings)) if len(self.readings) == 1 else None


def spell(text: str) -> Spelled | None:
    """None unless the whole tidied cell is one number."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    opening, before, sign, digits, exponent, after, closing = match.groups("")
    if (opening == "(") != (closing == ")") or (before and after):
        return None
    minus, readings = "-" * (opening in ("-", "(") or "-" in (sign, closing)), {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(digits):
            readings[mark] = float(f"{minus}0{parts[1].translate(_NO_GROUPS)}.{parts[2] or 0}{exponent}")
    marks = "".join(mark for mark in OTHER_MARK if mark in digits)
    if exponent and marks in readings:  # nobody groups the thousands of a mantissa
        readings = {marks: readings[marks]}
    unit = (before or after).rstrip(".")
    return Spelled(readings, unit.removesuffix("s") if len(unit) > 2 else unit, marks) if readings else None


def _proofs(numbers: Iterable[Spelled | None]) -> Counter[str | None]:
    return Counter(number.proves for number in numbers if number)


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """What a file's cells, taken together, say of its decimal mark."""
    numbers = [spell(tidy(cell) or "") for cell in cells if "," in cell or "." in cell]
    proofs = _proofs(numbers)
    if proofs[","] or proofs["."]:
        return "," if proofs[","] > proofs["."] else "."
    return "." if separator == "," else None


def _is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def plain_numbers(cells: pd.Series, decimal: str = ".") -> np.ndarray | None:
    """The quick way, for text that is all blanks and bare numbers; None for any other."""
    if cells.dtype != TEXT and not (isinstance(cells.dtype, pd.StringDtype) and cells.dtype.storage == "pyarrow"):
        return None
    text = as_arrow(cells)
    text = pc.if_else(pc.is_in(text, _BLANKS), None, text)
    if decimal == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


@stored("number")
@dataclass(frozen=True)
class NumberFormat:
    decimal: str = "."
    marks: str = ".,"  # those whose role the training cells showed
    unit: str = ""
    # The training values. They settle what their spelling did not show, such as 1,234 after plain numbers.
    smallest: float = 0.0
    largest: float = 1e300
    decimals: int = 3  # 0 for whole numbers, 2 for one or two, 3 for more

    @property
    def takes_typed_numbers(self) -> bool:
        """Whether a typed number needs neither a check nor a change."""
        return self.unit != "%" and not self._groups_with_points

    @property
    def _groups_with_points(self) -> bool:
        return self.decimal == "," and "." in self.marks and not self.decimals

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        if (values := self._quickly(cells)) is not None:
            return values, np.zeros(len(cells), dtype=bool)
        assumed: dict[str, list[str]] = {".": [], ",": []}
        proofs: Counter[str | None] = Counter()

        def read(text: str) -> float:
            if not (number := spell(text)):
                return self._word(text)
            proofs[number.proves] += 1
            decimal = number.proves or (self._decimal_of(number, table) if number.ambiguous else ".")
            if number.ambiguous:
                assumed[decimal].append(text)
            return self._in_unit(number.readings[decimal], number.unit)

        result = read_each(cells, read)
        for decimal, texts in assumed.items():
            if texts and proofs[OTHER_MARK[decimal]] >= CONVINCING_CELLS and not proofs[decimal]:
                raise InputError(
                    f"Column {cells.name!r} has the decimal mark {OTHER_MARK[decimal]!r} here, unlike the training "
                    f"rows, so {listed(texts, 2)} could be read two ways. Write its numbers as in training."
                )
        return result

    def _quickly(self, cells: pd.Series) -> np.ndarray | None:
        if cells.dtype.kind == "m":
            cells = cells.dt.total_seconds()
        if is_numeric(cells):
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
            if self._groups_with_points and np.nansum(values != values.round()) > np.isnan(values).sum():
                raise InputError(
                    f"Column {cells.name!r} held whole numbers written as 2.500, and now holds fractions, as when "
                    "another program has read that point as a decimal. Send it as text, or without thousands marks."
                )
        elif (values := plain_numbers(cells, self.decimal)) is None or (
            self.decimal not in self.marks and cells.str.contains(self.decimal, regex=False).any()
        ):
            return None
        return np.where(self._lacks_percent(values), values / 100, values) if self.unit == "%" else values

    def _word(self, text: str) -> float:
        if re.fullmatch("[+-]?inf(inity)?", text):
            return float(text)
        return TRUTHS.get(text, math.nan) if self.largest <= 1 and not self.decimals else math.nan

    def _decimal_of(self, number: Spelled, table: Table) -> str:
        """The decimal mark for a cell such as 1,234. It depends on no other row."""
        mark, fraction = number.marks, abs(number.readings[number.marks]) / (100 if self.unit == "%" else 1)
        if mark in self.marks:
            return self.decimal
        if 1000 * fraction > 10 * self.largest or (self.decimals > 2 and 10 * fraction >= self.smallest):
            return mark
        as_programs_write = mark == "." == self.decimal and table.separator != ";" and 10 * fraction >= self.smallest
        return mark if as_programs_write else OTHER_MARK[mark]

    def _in_unit(self, value: float, unit: str) -> float:
        if unit == "%":  # after bare numbers, it means whichever suits them
            return value / 100 if self.unit == "%" or self.largest <= 2 else math.nan if self.unit else value
        if not unit:
            return value / 100 if self.unit == "%" and self._lacks_percent(value) else value
        return value if unit == self.unit or (not self.unit and _is_currency(unit)) else math.nan

    def _lacks_percent(self, values: np.ndarray | float) -> np.ndarray | np.bool:
        """Percentages are held as fractions, so a bare 12 among them is 12%."""
        return np.abs(values) > max(1.0, 3 * self.largest)

    def knowing(self, values: np.ndarray) -> NumberFormat:
        """With the facts about the training values filled in."""
        sizes = np.abs(values[np.isfinite(values)])
        if not len(sizes):
            return self
        cents = 100 * sizes[:5_000]
        decimals = 0 if not (sizes % 1).any() else 2 if np.abs(cents - cents.round()).max() < 1e-4 else 3
        marks = self.marks if self.marks or not decimals else self.decimal
        return replace(self, marks=marks, smallest=float(sizes.min()), largest=float(sizes.max()), decimals=decimals)


def number_format(name: str, sample: pd.Series, table: Table) -> NumberFormat:
    """The format under which the most of a column's sampled cells are numbers."""
    if is_numeric(sample) or sample.dtype.kind == "m":
        return NumberFormat(marks="")
    if plain_numbers(sample) is not None:
        text = as_arrow(sample)
        dotted = text.filter(pc.match_substring(text, "."))
        if not len(dotted):
            return NumberFormat(marks="")
        if not pc.all(pc.match_substring_regex(dotted, _EITHER_WAY)).as_py():
            return NumberFormat(marks=".")
    numbers = [number for cell in sample.dropna() if (number := spell(tidy(cell) or ""))]
    unit = _shared_unit(numbers)
    numbers = [number for number in numbers if number.unit in ("", unit)]
    marks = "".join(mark for mark in OTHER_MARK if any(mark in number.marks for number in numbers))
    sizes = [abs(value) for number in numbers if number.unit == unit for value in number.readings.values()]
    largest = max(sizes, default=0.0) / (100 if unit == "%" else 1)
    return NumberFormat(_column_decimal(name, numbers, marks, table), marks, unit, largest=largest)


def _shared_unit(numbers: Sequence[Spelled]) -> str:
    """A currency or % may be left off some cells. Any other unit must be on nearly all, or 12k would equal 12."""
    units = Counter(number.unit for number in numbers if number.unit)
    if not units:
        return ""
    unit, count = units.most_common(1)[0]
    bare = sum(not number.unit and any(number.readings.values()) for number in numbers)
    return unit if _is_currency(unit) or (unit == "%" and count > bare) or bare <= 0.02 * count else ""


def _column_decimal(name: str, numbers: Sequence[Spelled], marks: str, table: Table) -> str:
    proofs, unsure = _proofs(numbers), [number for number in numbers if number.ambiguous]
    if proofs[","] != proofs["."]:
        return "," if proofs[","] > proofs["."] else "."
    if not unsure:
        return table.decimal or "."
    mark = unsure[0].marks
    # Whoever writes 2.500 for two and a half writes 900.000 too, and whoever drops zeros leaves some short fractions.
    if len(unsure) >= 20 and any(not number.marks and number.readings["."] for number in numbers):
        return OTHER_MARK[mark]
    if table.decimal:
        return table.decimal
    decimal = mark if table.separator == ";" else "."
    if mark == "," or table.separator == ";":
        role = "decimal" if decimal == mark else "thousands"
        log.warning(f"Column {name!r}: nothing shows what the {mark!r} in its numbers is. It is read as a {role} mark.")
    return decimal


@stored("boolean")
@dataclass(frozen=True)
class BooleanFormat:
    answers: dict[str, float]

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        if is_numeric(cells):
            return NumberFormat().read(cells, table)
        answers = self.answers | {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
        return read_each(cells, lambda text: answers.get(text.removesuffix("."), math.nan))


def boolean_format(words: set[str]) -> BooleanFormat | None:
    """None unless the words are yes and no in some spelling. Y, N and T are three answers."""
    words = {word.removesuffix(".") for word in words}
    letters = [pair for pair in TRUTH_LETTERS if words & pair.keys()]
    answers = TRUTHS | (letters[0] if letters else TRUTH_LETTERS[0] | TRUTH_LETTERS[1])
    if len(letters) > 1 or not words <= {*answers, "0", "1"}:
        return None
    return BooleanFormat(answers) if len(words) < 2 or len({answers.get(word, word) for word in words}) > 1 else None


def sampled_format(cells: pd.Series, table: Table) -> NumberFormat:
    return number_format(str(cells.name), cells.sample(min(len(cells), 5_000), random_state=0), table)


def read_numbers(cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """For a column that is read once and never again, such as the weights."""
    return sampled_format(cells, table).read(cells, table)
