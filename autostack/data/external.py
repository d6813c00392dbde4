"""Predictions made elsewhere, aligned with the table's rows."""

from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import category_key
from autostack.data.numbers import read_numbers
from autostack.data.reading import as_table
from autostack.data.table import Table
from autostack.data.task import Task
from autostack.errors import InputError, listed

_BOOKKEEPING = ("row", "fold")


def read_predictions(name: str, source: Any, task: Task, ids: pd.DataFrame, table_rows: int) -> np.ndarray:
    """One prediction per row of `ids`, whose index gives each row's position in the user's table."""
    if isinstance(source, pd.Series) or (isinstance(source, np.ndarray | list) and np.ndim(source) == 1):
        source = np.asarray(source)[:, None]
    table = as_table(source)
    positions = _positions(name, table, ids, table_rows)
    columns = [table.find(column) for column in task.column_names()]
    if None in columns:
        columns = [table.find(label) for label in task.spellings] or [None]
    if None in columns:
        others = {table.find(column) for column in (*ids.columns, *_BOOKKEEPING)}
        columns = [column for column in table.frame.columns if column not in others]
        if len(columns) > 1:
            columns = [column for column in columns if column != table.find(task.target)]
    if not (len(columns) == task.width or (len(columns) == 1 and task.width == 2)):
        raise InputError(f"Member {name!r} has the columns {listed(columns)}. Name them {listed(task.column_names())}.")
    values = np.column_stack([read_numbers(table.frame[column], table)[0] for column in columns])[positions]
    if not np.isfinite(values).all():
        raise InputError(f"Member {name!r} has {(~np.isfinite(values)).sum():,} blank or unreadable predictions.")
    if not task.classifies:
        return task.in_stack_units(values)
    if values.shape[1] == 1:
        positive = task.positive if columns[0] not in task.column_names() else task.column_names().index(columns[0])
        values = np.hstack([1 - values, values] if positive else [values, 1 - values])
    if values.min() < -1e-6 or np.abs(values.sum(axis=1) - 1).max() > 0.02:
        raise InputError(f"Member {name!r} must hold class probabilities: between 0 and 1, and summing to 1.")
    return values.clip(0) / values.clip(0).sum(axis=1, keepdims=True)


def _positions(name: str, table: Table, ids: pd.DataFrame, table_rows: int) -> np.ndarray:
    for column, wanted in ids.items():
        if (found := table.find(column)) and wanted.is_unique:
            given = pd.Index(table.frame[found].map(lambda value: category_key(value, keep_case=True)))
            if not given.is_unique:
                raise InputError(f"Member {name!r} repeats values of {column!r}, so its rows cannot be aligned.")
            positions = given.get_indexer(wanted.map(lambda value: category_key(value, keep_case=True)))
            if (positions < 0).any():
                raise InputError(f"Member {name!r} has no row for {column} {listed(wanted[positions < 0], 3)}.")
            return positions
    if found := table.find("row"):
        numbers = pd.Index(read_numbers(table.frame[found], table)[0])
        if numbers.is_unique and ((positions := numbers.get_indexer(ids.index)) >= 0).all():
            return positions
    if len(table.frame) != table_rows:
        raise InputError(
            f"Member {name!r} has {len(table.frame):,} rows, and the table {table_rows:,}. They must align."
        )
    return ids.index.to_numpy()


def check_alignment(name: str, predictions: np.ndarray, task: Task, y: np.ndarray) -> None:
    """Rows in the wrong order predict no better than shuffled ones."""
    loss, random = task.errors(y, predictions).mean(), np.random.default_rng(0)
    shuffled = [task.errors(y, random.permutation(predictions)).mean() for _ in range(20)]
    if loss > np.mean(shuffled) - 3 * np.std(shuffled):
        raise InputError(
            f"Member {name!r} predicts no better than its own rows shuffled, so they are probably out of order. "
            "Give it the table's identifier column, or the table's row order."
        )
