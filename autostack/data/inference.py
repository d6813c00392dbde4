"""Deciding each column's type, once."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autostack.data import cells as spelling
from autostack.data.schema import DATE_PARTS, Column, Schema, date_parts
from autostack.data.table import Table
from autostack.errors import InputError, listed
from autostack.settings import DAY_FIRST

SAMPLE_ROWS = 5_000
MOSTLY = 0.9
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|index|row|rownum|no\.?|nr|num|number|code|serial)$|^id[\W_]|^unnamed: 0$)"
    r"|[a-z](Id|ID|No|Number|Code)$"
)
_REFERENCE_NAME = re.compile(r"(?i:(^|[\W_])(id|zip|zipcode|postcode)$)|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|month|week|day|hour|time|t|age)s?($|[\W_])")


def with_numbers(table: Table, keep: Collection[str]) -> Table:
    """The table with its plainly numeric text parsed, so that it is parsed once. Codes and `keep` stay text."""
    if table.typed or table.decimal != ".":
        return table

    def parsed(name: str, cells: pd.Series) -> Any:
        coded = name in keep or _IDENTIFIER_NAME.search(name) or _REFERENCE_NAME.search(name)
        numbers = None if coded else spelling.plain_numbers(cells, unless_codes=True)
        return cells.array if numbers is None else numbers

    return replace(table, frame=pd.DataFrame({name: parsed(name, cells) for name, cells in table.frame.items()}))


def infer_schema(table: Table, left_out: Mapping[str, str], types: Mapping[str, str]) -> Schema:
    """`left_out` gives the reason for each column that the settings exclude; `types` overrides the guesses."""
    schema = Schema([], dict(left_out), [], list(table.frame.columns))
    for name, cells in table.frame.items():
        if name in left_out:
            if _IDENTIFIER_NAME.search(name):
                schema.identifiers.append(name)
            continue
        kind = types.get(name) or _guess(name, cells, table)
        if kind == "identifier":
            schema.dropped[name] = "identifier: a different value in every row" if name not in types else "identifier"
            schema.identifiers.append(name)
        elif isinstance(column := _describe(name, kind, cells, table.decimal), str):
            schema.dropped[name] = column
        else:
            schema.columns.append(column)
    if not schema.columns:
        reasons = listed(f"{name} ({reason})" for name, reason in schema.dropped.items())
        remedy = f"Left out: {reasons}. Keep one with --type COL=number." if reasons else "Check the file's separator."
        raise InputError(f"No column is left to learn from. {remedy}")
    return schema


def _guess(name: str, cells: pd.Series, table: Table) -> str:
    if cells.dtype.kind in "Mmb":
        return {"M": "date", "m": "number", "b": "boolean"}[cells.dtype.kind]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if spelling.is_numeric(cells):
        return _guess_numeric(name, cells, table)
    text = spelling.folded(cells).drop_null()
    if not len(text):
        return "number"
    picked = np.linspace(0, len(text) - 1, min(len(text), SAMPLE_ROWS)).astype(int)
    sample = pd.Series(pd.array(text.take(picked), dtype=spelling.TEXT))
    distinct = sample.unique()
    if sample.isin(spelling.BOOLEANS).mean() > 0.5:  # a third answer, however rare, makes it a category
        answers = text.unique().to_pylist()
        return "boolean" if len(answers) <= 4 and set(answers) <= spelling.BOOLEANS.keys() else "category"
    unreadable = spelling.parse_numbers(sample, table.decimal)[1]
    # A few stray words among many numbers are blanks; among few, as in 0, 1, 2, 3+, they are levels.
    strays = sample[unreadable].nunique()
    numeric = unreadable.mean() <= 0.02 or (len(distinct) > 15 and (unreadable.mean() <= 1 - MOSTLY or strays <= 2))
    if numeric and not sample.str.match(spelling.LEADING_ZERO).any():
        return _guess_numeric(name, cells, table)
    if not numeric and spelling.looks_like_dates(sample).mean() >= MOSTLY:
        return "date"
    words = sample.str.count(r"\s+|[一-鿿ぁ-ヿ]").mean() + 1
    variety = len(text.unique()) / len(text)
    if words >= 3 and variety > 0.3 and len(distinct) > 20:
        return "text"
    if variety > 0.95 and len(text) >= max(10, len(cells) / 2):
        return "identifier" if words < 1.5 or _IDENTIFIER_NAME.search(name) else "text"
    return "category"


def _guess_numeric(name: str, cells: pd.Series, table: Table) -> str:
    values = spelling.parse_numbers(cells, table.decimal)[0]
    values = values[np.isfinite(values)]
    if not table.named or len(values) < 10 or (values != np.rint(values)).any():
        return "number"
    variety = len(pd.unique(values)) / len(values)
    # Measurements that crowd a range this tightly would repeat. A counter does not, and it runs with the file.
    crowded = variety == 1 and np.ptp(values) < (3 if len(values) >= 50 else 1) * len(values)
    counter = crowded and abs(np.sign(np.diff(values)).mean()) > 0.8
    if (counter and not _TIME_NAME.search(name)) or (variety > 0.98 and _IDENTIFIER_NAME.search(name)):
        return "identifier"
    return "category" if _REFERENCE_NAME.search(name) else "number"


def _describe(name: str, kind: str, cells: pd.Series, decimal: str) -> Column | str:
    """The column, or the reason to leave it out."""
    column = Column(name, kind.partition("-")[0])
    if column.kind == "date":
        times, _, column.day_first = spelling.parse_dates(cells, DAY_FIRST.get(kind))
        known = np.unique(times[~np.isnat(times)])
        parts = date_parts(known, DATE_PARTS).T
        column.levels = [part for part, seen in zip(DATE_PARTS, parts, strict=True) if len(set(seen)) > 1] or ["time"]
        distinct, blanks = len(known), bool(np.isnat(times).any())
    elif column.kind in ("number", "boolean"):
        values = spelling.parse_numbers(cells, decimal)[0]
        finite = values[np.isfinite(values)]
        distinct, blanks = len(finite) and 1 + int(finite.min() < finite.max()), len(finite) < len(values)
    else:
        values = cells.dropna().unique()
        column.keep_case = spelling.case_matters(values)
        keys = {spelling.category_key(value, column.keep_case) for value in values}
        levels = sorted(key for key in keys if key is not None)
        column.levels = levels if column.kind == "category" else []
        distinct, blanks = len(levels), None in keys or cells.hasnans
    if not distinct:
        return "empty"
    return "constant" if distinct == 1 and not blanks else column
