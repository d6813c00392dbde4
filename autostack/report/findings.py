"""What the report draws, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.data.cells import random_rows
from autostack.data.task import Task
from autostack.learners.arrays import Array
from autostack.report.wording import used_members
from autostack.stack.scoring import Scorer

MOST_CELLS = 200_000
MOST_MEMBERS = 12


@dataclass
class Regions:
    """Predictions over a grid of two features, with some real rows to draw on top."""

    names: tuple[str, str]
    axes: tuple[Array, Array]
    panels: dict[str, Array]  # class numbers or values, by model
    points: Array  # the two features and the target
    labels: list[str]  # empty for regression


@dataclass
class Findings:
    summary: dict[str, Any]
    task: Task
    y: Array
    predictions: Array  # the winner's, out of fold
    labels: Array
    correlation: Array  # between the errors of the leading members
    importance: dict[str, float] | None = None
    regions: Regions | None = None


def gather(summary: dict[str, Any], scorer: Scorer, member_oof: Mapping[str, Array], oof: Array) -> Findings:
    task, picked = scorer.data.task, random_rows(len(scorer.rows), MOST_CELLS // scorer.data.task.width)
    rows = scorer.rows[picked]
    y, perfect = scorer.data.y[rows], task.as_columns(scorer.data.y[rows])
    errors = [(member_oof[name][rows] - perfect).ravel() for name in list(used_members(summary["best"]))[:MOST_MEMBERS]]
    with np.errstate(all="ignore"):
        correlation = np.nan_to_num(np.atleast_2d(np.corrcoef(errors)), nan=1.0)
    labels = scorer.decide(oof)[picked] if scorer.metric.needs == "labels" else oof[rows].argmax(axis=1)
    return Findings(summary, task, task.in_user_units(y), task.in_user_units(oof[rows]), labels, correlation)
