"""What the report draws, as plain arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import random_rows
from autostack.data.dates import as_datetimes
from autostack.data.durations import DAY
from autostack.data.problem import Problem
from autostack.data.rows import Rows
from autostack.data.schema import Schema
from autostack.data.task import Task
from autostack.learners.arrays import Array
from autostack.report.wording import used_members
from autostack.stack.scoring import Scorer

MOST_CELLS = 200_000
MOST_MEMBERS = LEADING_COLUMNS = 12


@dataclass
class Regions:
    """Predictions over a grid of two features, with some real rows to draw on top."""

    names: tuple[str, str]
    axes: tuple[Array, Array]
    panels: dict[str, Array]  # class numbers or values, by model
    points: Array  # the two features and the target
    labels: list[str]  # empty for regression
    target: str = "prediction"
    held: str = ""  # where the other columns are
    levels: tuple[list[str], list[str]] = ([], [])  # of an axis that is a category


@dataclass
class Effect:
    """The mean prediction as one column is set to each of some values."""

    name: str
    values: pd.Series
    means: Array  # values by outputs


@dataclass
class Findings:
    summary: dict[str, Any]
    task: Task
    y: Array
    predictions: Array  # the winner's, out of fold
    labels: Array
    correlation: Array  # between the errors of the leading members
    importance: dict[str, float]
    ids: pd.Series
    columns: pd.DataFrame  # the leading ones
    effects: list[Effect] | None = None
    regions: Regions | None = None


def readable_columns(schema: Schema, rows: Rows, names: Iterable[str]) -> pd.DataFrame:
    """These columns as a person would know them. Texts are not kept, and so are left out."""
    by_name, spans, columns = {column.name: column for column in schema.columns}, schema.spans, dict[str, Any]()
    for column in (by_name[name] for name in names if by_name[name].width):
        values = rows.values[:, spans[column.name][0]].astype(float)
        if column.kind == "date":
            columns[column.name] = as_datetimes(((values * DAY + column.origin) / 600).round() * 600)
        elif levels := column.level_names:
            columns[column.name] = np.array([*levels, None])[np.nan_to_num(values, nan=-1).astype(int)]
        else:
            columns[column.name] = values + column.origin
    return pd.DataFrame(columns, index=range(len(rows)))


def cell_text(cell: Any) -> str:
    if pd.isna(cell):
        return "blank"
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")


def gather(
    summary: dict[str, Any],
    problem: Problem,
    scorer: Scorer,
    member_oof: Mapping[str, Array],
    oof: Array,
    importance: dict[str, float],
) -> Findings:
    data, schema = scorer.data, problem.schema
    task, picked = data.task, random_rows(len(scorer.rows), MOST_CELLS // data.task.width)
    rows = scorer.rows[picked]
    perfect = task.as_columns(data.y[rows])
    errors = [(member_oof[name][rows] - perfect).ravel() for name in list(used_members(summary["best"]))[:MOST_MEMBERS]]
    with np.errstate(all="ignore"):
        correlation = np.nan_to_num(np.atleast_2d(np.corrcoef(errors)), nan=1.0)
    labels = scorer.decide(oof)[picked] if scorer.metric.needs == "labels" else oof[rows].argmax(axis=1)
    y, predictions = (data.in_user_units(each)[rows] for each in (data.y, oof))
    ids = problem.ids[schema.identifiers[0]] if schema.identifiers else pd.Series(problem.ids.index + 1, name="row")
    columns = readable_columns(schema, data.rows.take(rows), list(importance)[:LEADING_COLUMNS])
    return Findings(summary, task, y, predictions, labels, correlation, importance, ids.iloc[rows], columns)
