"""Finding a column that all but gives the target away."""

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.schema import Schema
from autostack.errors import log, option

MOST_ROWS = 4_000
UNEXPLAINED = {True: 0.08, False: 0.02}  # the share of squared error left, by whether the task classifies


def leaking_columns(schema: Schema, data: Dataset) -> list[str]:
    """Columns whose value alone predicts the target: each row is guessed from its neighbours in that column."""
    rows, task, picked = data.rows, data.task, np.random.default_rng(0).permutation(len(data.y))
    if data.splitter.kind == "grouped":  # any column that marks the group would seem to
        picked = picked[np.sort(np.unique(data.splitter.units()[picked], return_index=True)[1])]
    y = data.y[picked := picked[:MOST_ROWS]]
    if len(y) < 40:
        return []
    shares = np.bincount(y) / len(y) if task.classifies else None
    by_chance = 2 * y.var() if shares is None else 1 - shares @ shares
    names = [column.name for column in schema.columns for _ in range(column.width)]
    leaks = []
    for name, values in zip(names, rows.values[picked].T, strict=True):
        steps = np.diff(y[np.argsort(values, kind="stable")])
        left = np.mean(steps != 0 if task.classifies else steps**2)
        class_borders = (task.width - 1) / len(y)
        if left - class_borders < UNEXPLAINED[task.classifies] * by_chance:
            leaks.append(name)
    for name in (distinct := list(dict.fromkeys(leaks)))[:5]:
        log.warning(
            f"POSSIBLE LEAK: {name!r} alone all but gives {task.target!r} away. "
            f"If it is not known at prediction time, add {option('drop', name)}."
        )
    return distinct
