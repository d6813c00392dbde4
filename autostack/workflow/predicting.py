"""Predictions as files."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from autostack.data.cells import random_rows
from autostack.data.reading import PARQUET, WORKBOOKS, read_chunks, read_table
from autostack.data.schema import is_blank
from autostack.data.table import Table
from autostack.errors import InputError, log, silenced
from autostack.export.folder import load
from autostack.files import replacing
from autostack.learners.arrays import Array
from autostack.stack.fitted import FittedStack
from autostack.stack.request import Request
from autostack.workflow.guard import TABLES, check_file
from autostack.workflow.labelled import Labelled

if TYPE_CHECKING:
    from autostack.workflow.project import Project


NOTABLE_SHARE = 0.02  # of the importance; `evaluate` names the other columns too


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
    export: Path,
    data: Path,
    out: Path,
    request: Request,
    external: Mapping[str, Any],
    trust: bool,
    sep: str | None = None,
) -> int:
    stack = load(export, trust)
    check_file(out, TABLES, [data, *external.values()], partial(_holds_predictions, stack))
    # Predictions made elsewhere are aligned with the whole file.
    tables = [read_table(data, sep)] if stack.external else read_chunks(data, sep)
    spellings = np.array(stack.task.spellings, dtype=object)

    def frames() -> Iterator[pd.DataFrame]:
        for number, table in enumerate(tables):
            yield pd.concat([stack.schema.ids(table), request.frame(stack, table, external, spellings)], axis=1)
            if not number:
                _warn_of_changes(stack, table, f"autostack evaluate {shlex.join(map(str, [export, data]))}")

    return write_frames(frames(), out)


def _warn_of_changes(stack: FittedStack, table: Table, command: str) -> None:
    if stack.summary:
        sample = table.take(random_rows(len(table.frame), 5_000))
        with silenced():
            moved = stack.summary.moved(stack.schema, stack.schema.conform(sample), sample)
        for name in [name for name, share in stack.importance.items() if name in moved and share >= NOTABLE_SHARE][:3]:
            log.warning(f"Column {name!r} has moved: {moved[name]}")
    if (target := table.find(stack.task.target)) and not is_blank(table.frame[target]):
        log.warning(f"The rows have the target {target!r}, which is not used. To score them, run: {command}")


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
    stack: FittedStack, project: Project, test: Table, external: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    """Write the winner's predictions for the test rows, and score them if their targets are there."""
    task, metric, outputs = stack.task, project.problem.metric, stack.outputs(test, external)
    file = folder / "test-predictions.csv"
    write_frames([prediction_frame(stack, stack.schema.ids(test), outputs, task.classifies)], file)
    result: dict[str, Any] = {"predictions": file.as_posix(), "rows": len(outputs), "score": None}
    if labelled := Labelled.of(task, test, project.options["weight"]):
        result["score"] = labelled.score(stack, metric, outputs)
    return result
