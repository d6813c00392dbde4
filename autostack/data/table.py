"""A table: a frame with distinct column names, and how its cells are spelled."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from autostack.errors import InputError, unknown
from autostack.settings import MAX_COLUMNS, MAX_ROWS


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    typed: bool = True  # False when every cell is a file's text
    named: bool = True  # False when the columns are numbered 0, 1, 2, and so are called x0, x1, x2
    is_array: bool = False  # its columns are matched by position alone
    separator: str | None = None  # a text file's
    decimal: str | None = "."  # what the file's cells together suggest; only a column's first reading asks
    day_orders: dict[str, str] = field(default_factory=dict)  # what the file's earlier chunks have shown

    def take(self, rows: Any) -> Table:
        return replace(self, frame=self.frame.iloc[rows].reset_index(drop=True))

    def find(self, name: str) -> str | None:
        """The column called `name`, allowing for letter case and spacing when that is unambiguous."""
        if name in self.frame.columns:
            return name
        alike = self._by_plain_name.get(_plain(name), [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.frame.columns:
            names.setdefault(_plain(column), []).append(column)
        return names

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise unknown("column", name, self.frame.columns)
        return found


def _plain(name: str) -> str:
    """The column that a frame numbers 2 is also called x2."""
    return re.sub(r"^x(?=\d+$)", "", " ".join(name.replace("_", " ").split()).casefold())


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"The table has more than {MAX_ROWS:,} rows, the limit for a search. Search on a sample.")
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer columns.")


def distinct_names(names: Iterable[Any]) -> list[str]:
    """Repeats are numbered as pandas numbers them: a, a.1, a.2."""
    given = [str(name) for name in names]
    taken, seen, distinct = set(given), Counter[str](), []
    for name in given:
        numbered = name
        while seen[name] and numbered in taken:
            numbered = f"{name}.{seen[name]}"
            seen[name] += 1
        seen[name] += numbered == name
        taken.add(numbered)
        distinct.append(numbered)
    return distinct
