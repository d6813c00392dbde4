"""Predictions as files."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from autostack.data.numbers import read_numbers
from autostack.data.reading import PARQUET, WORKBOOKS, read_chunks, read_table
from autostack.data.table import Table
from autostack.errors import InputError, listed, log, silenced
from autostack.export.folder import load
from autostack.files import replacing
from autostack.learners.arrays import Array
from autostack.stack.fitted import FittedStack
from autostack.workflow.guard import TABLES, check_file

if TYPE_CHECKING:
    from autostack.workflow.project import Project


def prediction_frame(stack: FittedStack, ids: pd.DataFrame, outputs: Array, proba: bool) -> pd.DataFrame:
    task = stack.task
    answers = stack.answers(outputs, np.array(task.spellings, dtype=object))
    parts = [ids, pd.DataFrame({task.target: answers})]
    return pd.concat([*parts, pd.DataFrame(outputs, columns=task.column_names())] if proba else parts, axis=1)


def write_frames(frames: Iterable[pd.DataFrame], path: Path) -> int:
    """Write CSV, TSV or Parquet by the file's ending, whole or not at all. Returns the number of rows."""
    suffixes, rows = [suffix.lower() for suffix in path.suffixes], 0
    if path.is_dir() or path.suffix.lower() in WORKBOOKS:
        raise InputError(f"Cannot write {path}. Name a file that ends in .csv, .tsv or .parquet.")
    with replacing(path) as draft:
        if path.suffix.lower() not in PARQUET:
            with get_handle(draft, "w", encoding="utf-8", compression="infer") as opened:
                for frame in frames:
                    frame.to_csv(opened.handle, sep="\t" if ".tsv" in suffixes else ",", index=False, header=not rows)
                    rows += len(frame)
            return rows
        import pyarrow.parquet

        tables = (pyarrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
        first = next(tables)
        with pyarrow.parquet.ParquetWriter(draft, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table.cast(first.schema))
                rows += len(table)
        return rows + len(first)


def predict_file(
    export: Path, data: Path, out: Path, proba: bool, external: Mapping[str, Any], trust: bool, sep: str | None = None
) -> int:
    stack = load(export, trust)
    check_file(out, TABLES, [data, *external.values()], partial(_holds_predictions, stack))
    if proba and not stack.task.classifies:
        raise InputError("--proba needs a classifier, and this export predicts numbers. Leave it out.")
    # Predictions made elsewhere are aligned with the whole file.
    tables = [read_table(data, sep)] if stack.external else read_chunks(data, sep)
    frames = (prediction_frame(stack, stack.schema.ids(each), stack.outputs(each, external), proba) for each in tables)
    return write_frames(frames, out)


def _holds_predictions(stack: FittedStack, path: Path) -> bool | None:
    """A table that has the stack's features is the user's data, whatever it is called."""
    try:
        with silenced():
            table = next(read_chunks(path))
    except InputError:
        return None
    if all(table.find(column.name) for column in stack.schema.columns):
        return False
    return table.find(stack.task.target) is not None or None


def predict_test(
    stack: FittedStack, project: "Project", test: Table, external: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    """Write the winner's predictions for the test rows, and score them if their targets are there."""
    task, metric, outputs = stack.task, project.problem.metric, stack.outputs(test, external)
    file = folder / "test-predictions.csv"
    write_frames([prediction_frame(stack, stack.schema.ids(test), outputs, task.classifies)], file)
    result: dict[str, Any] = {"predictions": file.as_posix(), "rows": len(outputs), "score": None}
    if target := test.find(task.target):
        y = task.encode(test.frame[target], test)
        known = y >= 0 if task.classifies else ~np.isnan(y)
        weight = project.options["weight"] and test.find(project.options["weight"])
        weights = np.nan_to_num(read_numbers(test.frame[weight], test)[0])[known] if weight else None
        if known.any():
            predicted = stack.decision.labels(outputs) if metric.needs == "labels" else outputs
            score = metric.score(task, y[known].astype(project.problem.dataset.y.dtype), predicted[known], weights)
            result["score"] = score if np.isfinite(score) else None
        if task.classifies and (y < 0).any():
            log.warning(
                f"{(y < 0).sum():,} of {len(y):,} test row(s) have unseen labels "
                f"({listed(test.frame[target][y < 0].unique().tolist(), 3)}), and are not in the test score. "
                f"The classes are {listed(task.spellings)}."
            )
        if known.any() and np.isnan(y).any():
            log.warning(f"{np.isnan(y).sum():,} test row(s) without a target are not in the test score.")
    return result
