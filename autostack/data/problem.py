"""From a table and the settings to the arrays that a search runs on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autostack.data.cells import case_matters, category_key
from autostack.data.dataset import Dataset
from autostack.data.dates import DateFormat, date_format
from autostack.data.folds import Splitter
from autostack.data.inference import Cells, fit_schema
from autostack.data.leaks import leaking_columns
from autostack.data.metric_choice import choose_metric, implied_task, users_metric
from autostack.data.metrics import Metric
from autostack.data.numbers import read_numbers
from autostack.data.schema import Schema
from autostack.data.structure import Structure, find_structure
from autostack.data.table import Table, check_size
from autostack.data.targets import infer_task, positive_class
from autostack.data.task import Task
from autostack.errors import InputError, log, option
from autostack.settings import Settings

MIN_ROWS = 5
SPLIT_ROLES = {"group": "grouped", "order_by": "forward", "fold_column": "given"}
_ROLE_REASONS = {"group": "sets the groups", "fold_column": "sets the folds", "weight": "holds the weights"}


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    schema: Schema
    metric: Metric
    ids: pd.DataFrame  # the identifier columns, indexed by each row's position in the user's table
    table_rows: int
    leaks: list[str]
    validation_reason: str | None = None  # why the folds are not random, when no option said so


def prepare(table: Table, settings: Settings, keeps_raw: bool = False, test: Table | None = None) -> Problem:
    """Only the features of `test` are looked at, and only to choose the validation."""
    check_size(*table.frame.shape)
    _check_enough(len(table.frame))
    if settings.target is None:
        raise InputError(f"Name the column to predict, as in --target {table.frame.columns[-1]!r}.")
    target = table.require(settings.target)
    roles = {role: table.require(name) for role in (*SPLIT_ROLES, "weight") if (name := getattr(settings, role))}
    if target in roles.values():
        raise InputError(f"{target!r} is the target, so it cannot also set the folds or the weights.")
    wanted_metric = users_metric(settings.metric) or settings.metric
    task, y = infer_task(table.frame[target], table, settings.task or implied_task(wanted_metric))
    weights = _weights(table, roles["weight"], ~np.isnan(y)) if "weight" in roles else None
    kept = _usable_rows(y, weights)
    y = y[kept].astype(int if task.classifies else float)
    task.positive = _positive(task, y, settings.positive, wanted_metric)
    metric = choose_metric(wanted_metric, task, y)
    task.loss, task.log_target = metric.loss, metric.log_target
    y = task.in_stack_units(y)

    features = replace(table, frame=table.frame.drop(columns=target))
    features = features if len(kept) == len(table.frame) else features.take(kept)
    types = {features.require(name): kind for name, kind in settings.type.items()}
    left_out = {features.require(name): "dropped on request" for name in settings.drop}
    left_out |= {name: _ROLE_REASONS[role] for role, name in roles.items() if role in _ROLE_REASONS}
    targets = (y[:, None] == np.argsort(-np.bincount(y))[:10]) * 1.0 if task.classifies else y[:, None]
    schema, rows = fit_schema(features, left_out, types, targets, keeps_raw)
    splitter = _splitter(features, y, roles, types, settings.seed)
    data = Dataset(rows, y, None if weights is None else weights[kept], task, schema.cardinalities, splitter)
    test_rows, structure = test and schema.conform(test), None
    if settings.validation == "auto" and splitter.kind == "stratified":
        dates = [column for column in schema.columns if column.kind == "date"]
        times = {column.name: _instants(column.format, features.frame[column.name], features) for column in dates}
        if structure := find_structure(schema, data, times, test_rows or None):
            schema, data = _follow(structure, schema, data, metric)
    leaks = leaking_columns(schema, data)
    ids = features.frame[schema.identifiers].set_axis(kept)
    return Problem(data, schema, metric, ids, len(table.frame), leaks, structure.reason if structure else None)


def _positive(task: Task, y: np.ndarray, named: object, metric: object) -> int:
    stated = None
    if callable(metric) and task.kind == "binary":
        from autostack.data.own_metrics import stated_positive

        stated = stated_positive(metric)
    positive = positive_class(task, y, stated if named is None else named)
    if stated is not None and positive != positive_class(task, y, stated):
        raise InputError(f"The metric has pos_label={stated!r}, against {option('positive', named)}. Give only one.")
    return positive


def _follow(structure: Structure, schema: Schema, data: Dataset, metric: Metric) -> tuple[Schema, Dataset]:
    data = replace(data, splitter=replace(data.splitter, kind=structure.kind, keys=structure.keys))
    if data.weights is None and metric.takes_weights:
        data = replace(data, weights=structure.weights)
    if not (name := structure.column):
        return schema, data
    values = np.delete(data.rows.values, schema.spans[name], axis=1)
    raw = None if data.rows.raw is None else data.rows.raw.drop(columns=name)
    schema = replace(
        schema,
        columns=[column for column in schema.columns if column.name != name],
        dropped=schema.dropped | {name: _ROLE_REASONS["group"]},
        identifiers=[*schema.identifiers, name],
    )
    return schema, replace(data, rows=replace(data.rows, values=values, raw=raw), cardinalities=schema.cardinalities)


def _check_enough(rows: int) -> None:
    if rows < MIN_ROWS:
        raise InputError(
            f"A search needs at least {MIN_ROWS} rows with a target, and this table gives {rows} sample(s)."
        )


def _usable_rows(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    usable = ~np.isnan(y)
    if not usable.all():
        log.warning(f"{(~usable).sum():,} row(s) without a target were left out.")
    if weights is not None:
        if (weights[usable] == 0).any():
            log.warning(f"{(weights[usable] == 0).sum():,} row(s) with a weight of zero were left out.")
        usable &= weights > 0
    if np.ptp(y[usable]) == 0:
        raise InputError("The rows with a weight above zero have one class or value only.")
    _check_enough(usable.sum())
    return np.flatnonzero(usable)


def _weights(table: Table, name: str, needed: np.ndarray) -> np.ndarray:
    weights = read_numbers(table.frame[name], table)[0]
    bad = np.flatnonzero(needed & ~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        value = table.frame[name].iloc[bad[0]]
        raise InputError(f"Weights must be numbers of at least 0, but row {bad[0] + 1} of {name!r} holds {value!r}.")
    if not weights[needed].any():
        raise InputError(f"Every weight in {name!r} is zero. At least some must be above it.")
    return weights


def _splitter(features: Table, y: np.ndarray, roles: dict[str, str], types: dict[str, str], seed: int) -> Splitter:
    splitter = Splitter(y, seed=seed)
    for role, kind in SPLIT_ROLES.items():
        if role in roles:
            cells = features.frame[roles[role]]
            keys = _times(cells, features, types.get(roles[role], "")) if kind == "forward" else _keys(cells)
            if (blank := np.flatnonzero(pd.isna(keys))).size:
                raise InputError(
                    f"{roles[role]!r} sets the folds, but {len(blank):,} of its cells are blank or unreadable, "
                    f"such as {cells.iloc[blank[0]]!r}. Fill them or remove those rows."
                )
            splitter = Splitter(y, kind, pd.factorize(keys, sort=True)[0], seed)
    splitter.check()
    return splitter


def _keys(cells: pd.Series) -> np.ndarray:
    positions, distinct = pd.factorize(cells)
    keep_case = case_matters(distinct)
    keys = [category_key(value, keep_case) or str(value).strip() for value in distinct]
    # Padding sorts fold 10 after fold 9.
    return np.array([*(key.rjust(20) if key else None for key in keys), None], dtype=object)[positions]


def _instants(spelling: DateFormat, cells: pd.Series, table: Table) -> np.ndarray:
    clock, offsets, _ = spelling.as_written(cells, table)
    return clock - np.nan_to_num(offsets)


def _times(cells: pd.Series, table: Table, stated_type: str) -> np.ndarray:
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        return cells.cat.codes.where(cells.notna()).to_numpy(dtype=float)
    if cells.dtype.kind != "M" and not stated_type.startswith("date") and (column := Cells(cells, table)).are_numbers:
        return column.numbers[1]
    return _instants(date_format(cells, table, stated_type.partition("-")[2] or None), cells, table)
