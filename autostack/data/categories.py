"""A category's levels, and the codes of any cells among them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import case_matters, category_key, distinct_cells, is_numeric
from autostack.data.table import Table
from autostack.storage import stored


def _number(key: str) -> float | None:
    if re.fullmatch(r"[+-]?\d{1,30}", key):
        return int(key)  # a float would merge long codes
    return float(key.replace(",", ".")) if re.fullmatch(r"[+-]?\d*[.,]\d+", key) else None


@stored("category")
@dataclass(frozen=True)
class CategoryFormat:
    levels: list[str]
    keep_case: bool = False
    from_numbers: bool = False  # another reader had typed the training cells, so 007 may have become 7
    novelty: float = 1.0  # the share of new rows expected to hold an unseen level
    spellings: list[str] = field(default_factory=list)  # training cells that differ from their level

    @cached_property
    def names(self) -> list[str]:
        """The levels as the training cells spelled them."""
        spelled = {self._code(text): text.strip() for text in reversed(self.spellings)}
        return [spelled.get(code, level) for code, level in enumerate(self.levels)]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _codes_by_number(self) -> dict[float | None, int]:
        numbers = [_number(level) for level in self.levels]
        counts = Counter(numbers)
        return {number: code for code, number in enumerate(numbers) if number is not None and counts[number] == 1}

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """An unseen level is unreadable, and so counts as a blank."""
        positions, distinct = distinct_cells(cells)
        codes = np.array([*map(self._code, distinct), np.nan])[positions]
        return np.where(codes < 0, np.nan, codes), codes < 0

    def _code(self, value: Any) -> float:
        if (key := category_key(value, self.keep_case)) is None:
            return np.nan
        code = self._codes.get(key, self._codes.get(key.removesuffix("."), -1))
        if code < 0 and (self.from_numbers or isinstance(value, Real)):
            return self._codes_by_number.get(_number(key), -1)
        return code


def category_format(cells: pd.Series) -> CategoryFormat:
    positions, distinct = distinct_cells(cells)
    keep_case = case_matters(distinct)
    keys = {key for value in distinct if (key := category_key(value, keep_case))}
    levels = sorted(key for key in keys if not (key.endswith(".") and key[:-1] in keys))
    spellings = [text for text in map(str, distinct) if text not in keys]
    # Good and Turing's estimate: new rows bring unseen levels as often as training rows brought single ones.
    single = int((np.bincount(positions[positions >= 0]) == 1).sum())
    return CategoryFormat(levels, keep_case, is_numeric(cells), single / max(len(cells), 1), spellings)
