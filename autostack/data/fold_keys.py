"""From the columns that the user names for validation to a splitter."""

import re

import numpy as np
import pandas as pd

from autostack.data.cells import case_matters, category_key
from autostack.data.dates import DateFormat, date_format
from autostack.data.folds import Splitter
from autostack.data.inference import Cells
from autostack.data.table import Table
from autostack.errors import InputError, option
from autostack.settings import Settings

SPLIT_ROLES = {"group": "grouped", "order_by": "forward", "fold_column": "given"}
_DAY = 86_400
_UNIT_SECONDS = {
    name: seconds
    for names, seconds in {
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3_600,
        "d day": _DAY,
        "w wk week": 7 * _DAY,
        "mo month": 31 * _DAY,
        "y yr year": 366 * _DAY,
    }.items()
    for name in names.split()
}


def named_splitter(
    features: Table, y: np.ndarray, roles: dict[str, str], types: dict[str, str], settings: Settings
) -> Splitter:
    ranks, kind, known = {}, "stratified", None
    for role in (role for role in SPLIT_ROLES if role in roles):
        cells, kind = features.frame[roles[role]], SPLIT_ROLES[role]
        keys, dated = (
            _times(cells, features, types.get(roles[role], "")) if kind == "forward" else (_keys(cells), False)
        )
        if (blank := np.flatnonzero(pd.isna(keys))).size:
            raise InputError(
                f"{roles[role]!r} sets the folds, but {len(blank):,} of its cells are blank or unreadable, "
                f"such as {cells.iloc[blank[0]]!r}. Fill them or remove those rows."
            )
        ranks[kind], distinct = pd.factorize(keys, sort=True)
        if kind == "forward" and settings.gap is not None:
            known = np.searchsorted(distinct, distinct - _span(settings.gap, roles[role], dated))
    groups = ranks.get("grouped") if kind == "forward" else None
    splitter = Splitter(y, kind, ranks.get(kind), settings.seed, known, groups)
    splitter.check()
    return splitter


def _span(gap: str, name: str, dated: bool) -> float:
    """In seconds for dates, otherwise in the column's own unit."""
    if found := re.fullmatch(r"(\d+\.?\d*)\s*([a-z]*)( 00:00:00)?", gap.strip().lower()):
        units = _UNIT_SECONDS if dated else {"": 1}
        if unit := units.get(found[2]) or (len(found[2]) > 2 and units.get(found[2].removesuffix("s"))):
            return float(found[1]) * unit
    wanted = "dates, so {} takes a span such as 7d, 2w or 12h" if dated else "numbers, so {} takes a plain number"
    raise InputError(f"{name!r} holds {wanted.format(option('gap'))}; not {gap!r}.")


def _keys(cells: pd.Series) -> np.ndarray:
    positions, distinct = pd.factorize(cells)
    keep_case = case_matters(distinct)
    keys = [category_key(value, keep_case) or str(value).strip() for value in distinct]
    # Padding sorts fold 10 after fold 9.
    return np.array([*(key.rjust(20) if key else None for key in keys), None], dtype=object)[positions]


def instants(spelling: DateFormat, cells: pd.Series, table: Table) -> np.ndarray:
    clock, offsets, _ = spelling.as_written(cells, table)
    return clock - np.nan_to_num(offsets)


def _times(cells: pd.Series, table: Table, stated_type: str) -> tuple[np.ndarray, bool]:
    """Each row's time, and whether those are dates."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        return cells.cat.codes.where(cells.notna()).to_numpy(dtype=float), False
    if cells.dtype.kind != "M" and not stated_type.startswith("date") and (column := Cells(cells, table)).are_numbers:
        return column.numbers[1], False
    return instants(date_format(cells, table, stated_type.partition("-")[2] or None), cells, table), True
