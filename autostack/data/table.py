"""A table: a frame with distinct column names, and how its cells are spelled."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from autostack.errors import InputError, unknown
from autostack.settings import MAX_COLUMNS, MAX_ROWS


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    decimal: str = "."
    typed: bool = True  # False when every cell is a file's text
    named: bool = True  # False for an array, whose columns are matched by position

    def take(self, rows: Any) -> "Table":
        return replace(self, frame=self.frame.iloc[rows].reset_index(drop=True))

    def find(self, name: str) -> str | None:
        """The column called `name`, allowing for letter case and spacing when that is unambiguous."""
        if name in self.frame.columns:
            return name
        alike = [column for column in self.frame.columns if _plain(column) == _plain(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise unknown("column", name, self.frame.columns)
        return found


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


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
