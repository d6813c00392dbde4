"""What a caller asks for beside the prediction, and the columns that answer it: for files and MLflow alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.table import Table
from autostack.errors import InputError, option
from autostack.learners.arrays import Array
from autostack.stack.fitted import FittedStack
from autostack.stack.uncertainty import checked_levels


@dataclass(frozen=True)
class Request:
    proba: bool = False
    interval: float | None = None
    quantiles: Any = None
    explain: int | None = None
    threshold: float | None = None

    def frame(
        self, stack: FittedStack, table: Table, external: Mapping[str, Any] | None, classes: Array | None = None
    ) -> pd.DataFrame:
        """`classes` are the labels as they should be written."""
        task, stack = stack.task, stack.with_threshold(self.threshold)
        if self.proba and not task.classifies:
            raise InputError(
                f"{option('proba', True)} needs a classifier, and this export predicts numbers. Leave it out."
            )
        if self.explain is not None and self.explain < 1:
            raise InputError(f"{option('explain')} takes how many reasons to give, from 1 up; not {self.explain}.")
        rows, outputs = stack.rows_and_outputs(table, external)
        columns: dict[str, Any] = {task.target: stack.answers(outputs, classes)}
        if self.proba:
            columns |= dict(zip(task.column_names(), outputs.T, strict=True))
        if self.interval is not None and task.classifies:
            spellings = np.array(task.spellings)
            columns[f"{task.target}_set"] = ["|".join(spellings[row]) for row in stack.sets(outputs, self.interval)]
        elif self.interval is not None:
            low, high = stack.interval(rows, outputs, self.interval).T
            columns |= {f"{task.target}_low": low, f"{task.target}_high": high}
        if self.quantiles is not None:
            levels = checked_levels(self.quantiles)
            names = (f"{task.target}_q{level:g}" for level in levels)
            columns |= dict(zip(names, stack.quantiles(rows, outputs, levels).T, strict=True))
        if self.explain:
            columns |= _reasons(stack.effects(rows, outputs).iloc[:, 1:], self.explain)
        return pd.DataFrame(columns)


def _reasons(effects: pd.DataFrame, most: int) -> dict[str, Array]:
    values, columns = effects.to_numpy(), {}
    for number, places in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T[:most], 1):
        columns[f"reason_{number}"] = effects.columns.to_numpy()[places]
        columns[f"effect_{number}"] = values[np.arange(len(values)), places]
    return columns
