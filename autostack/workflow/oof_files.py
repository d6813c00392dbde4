"""A stack's OOF matrix, test matrix and submission, as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.folds import fold_numbers
from autostack.data.reading import as_table
from autostack.data.rows import Rows
from autostack.data.schema import Schema
from autostack.data.task import Task
from autostack.learners.arrays import Array
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial
from autostack.stack.fitted import FittedStack
from autostack.workflow.assembly import reopened
from autostack.workflow.guard import TABLES, check_file, check_unnamed_files, record_written
from autostack.workflow.predicting import prediction_frame, write_frames


def member_columns(stack_outputs: Mapping[str, Array], task: Task, rows: Rows) -> pd.DataFrame:
    """A column per member, or per member and class."""
    columns: dict[str, Array] = {}
    for member, outputs in stack_outputs.items():
        names = task.column_names(f"{member}.") if task.classifies else [member]
        columns |= dict(zip(names, task.in_user_units(rows.totals(outputs)).T, strict=True))
    return pd.DataFrame(columns)


def write_oof_files(
    folder: SearchFolder,
    number: int | None,
    out: Path,
    suffix: str,
    test: Path | None,
    external: Mapping[str, Any],
    sep: str | None,
) -> list[Path]:
    """The OOF matrix with fold numbers and, given test rows, their matrix and a submission."""
    trial, frames = chosen_trial(folder, number), {}
    check_unnamed_files(
        [out / f"oof{suffix}", *[out / f"test{suffix}", out / "submission.csv"] * bool(test)], folder.root
    )
    with reopened(folder, trial) as assembly:
        problem, data = assembly.project.problem, assembly.project.problem.dataset
        task = data.task
        y = np.array(task.spellings, dtype=object)[data.y] if task.classifies else data.in_user_units(data.y)
        facts = pd.DataFrame({"fold": fold_numbers(data.splitter.plan(trial.spec.folds), len(y)), task.target: y})
        members = member_columns(assembly.member_oof | {"stack": assembly.oof}, task, data.rows)
        frames[f"oof{suffix}"] = pd.concat([_identified(problem.ids, problem.schema), facts, members], axis=1)
        if test is not None:
            stack, table = assembly.fit(every_member=True), as_table(test, sep)
            rows, ids = stack.schema.conform(table), stack.schema.ids(table)
            outputs = stack.member_outputs(rows) | stack.external_outputs(rows, ids, external)
            combined = stack.combine(rows, outputs)
            outputs = {name: outputs[name] for name in stack.names} | {"stack": rows.rates(combined)}
            keys = table.frame[[found for name in stack.schema.fold_keys if (found := table.find(name))]]
            identified = _identified(pd.concat([ids, keys.reset_index(drop=True)], axis=1), stack.schema)
            frames[f"test{suffix}"] = pd.concat([identified, member_columns(outputs, task, rows)], axis=1)
            frames["submission.csv"] = _submission(stack, ids, combined, problem.metric.needs)
    for name in frames:
        check_file(out / name, TABLES, [test, *external.values()])
    for name, frame in frames.items():
        write_frames([frame], out / name)
        record_written(out / name, folder.root)
    return [out / name for name in frames]


def _identified(ids: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Rows without an identifier get their number."""
    if len(ids.columns) > len(schema.fold_keys) or "row" in ids:
        return ids.reset_index(drop=True)
    return ids.reset_index(names="row")


def _submission(stack: FittedStack, ids: pd.DataFrame, outputs: Array, needs: str) -> pd.DataFrame:
    """What the metric is computed from: labels or values, the positive class's probability, or every class's."""
    task = stack.task
    if needs != "probabilities":
        return prediction_frame(stack, ids, outputs, proba=False)
    if task.width == 2:
        return pd.concat([ids, pd.DataFrame({task.target: outputs[:, task.positive]})], axis=1)
    return pd.concat([ids, pd.DataFrame(outputs, columns=task.spellings)], axis=1)
