"""From a table and the settings to the arrays that a search runs on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autostack.data.dataset import Dataset
from autostack.data.fold_keys import SPLIT_ROLES, instants, named_splitter
from autostack.data.inference import fit_schema
from autostack.data.leaks import leaking_columns
from autostack.data.metric_choice import choose_metric, implied_task, users_metric
from autostack.data.metrics import Metric, builtin_metric
from autostack.data.numbers import read_numbers, sampled_format
from autostack.data.schema import Column, Schema, check_amounts
from autostack.data.structure import Structure, find_structure
from autostack.data.table import Table, check_size
from autostack.data.targets import infer_task, positive_class
from autostack.data.task import Task
from autostack.errors import InputError, log, option
from autostack.settings import Settings

MIN_ROWS = 5
SEASONAL_DAYS = 400
_AMOUNTS = {"weight": "Weights", "exposure": "Exposures"}
_ROLE_REASONS = {
    "group": "sets the groups",
    "fold_column": "sets the folds",
    "weight": "holds the weights",
    "exposure": "holds the exposure",
}


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    schema: Schema
    metric: Metric
    ids: pd.DataFrame  # the identifier, time and group columns, indexed by each row's position in the user's table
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
    roles = {role: table.require(name) for role in (*SPLIT_ROLES, *_AMOUNTS) if (name := getattr(settings, role))}
    if target in roles.values():
        raise InputError(f"{target!r} is the target, so it cannot also set the folds, the weights or the exposure.")
    wanted_metric = users_metric(settings.metric) or settings.metric
    wanted_task = settings.task or implied_task(wanted_metric) or ("regression" if "exposure" in roles else None)
    task, y = infer_task(table.frame[target], table, wanted_task)
    amounts = {role: _amounts(table, roles[role], role, ~np.isnan(y)) for role in _AMOUNTS if role in roles}
    kept = _usable_rows(y, amounts)
    y, amounts = y[kept].astype(int if task.classifies else float), {role: each[kept] for role, each in amounts.items()}
    if "exposure" in roles:
        wanted_metric = _metric_for_exposure(wanted_metric, task, y)
    task.positive = _positive(task, y, settings.positive, wanted_metric)
    metric = choose_metric(wanted_metric, task, y)
    task.loss, task.log_target = metric.loss, metric.log_target
    y = task.in_stack_units(y)

    features = replace(table, frame=table.frame.drop(columns=target))
    features = features if len(kept) == len(table.frame) else features.take(kept)
    types = {features.require(name): kind for name, kind in settings.type.items()}
    left_out = {features.require(name): "dropped on request" for name in settings.drop}
    left_out |= {name: _ROLE_REASONS[role] for role, name in roles.items() if role in _ROLE_REASONS}
    schema, rows = fit_schema(features, left_out, types, task.commonest_columns(y), keeps_raw)
    if name := roles.get("exposure"):
        schema.exposure = Column(name, "number", sampled_format(table.frame[name], table))
        rows = replace(rows, exposure=amounts["exposure"])
        y = rows.rates(y)
    splitter = named_splitter(features, y, roles, types, settings)
    data = Dataset(rows, y, amounts.get("weight"), task, schema.cardinalities, splitter)
    test_rows, structure = test and schema.conform(test), None
    if settings.validation == "auto" and splitter.kind == "stratified":
        dates = [column for column in schema.columns if column.kind == "date"]
        times = {column.name: instants(column.format, features.frame[column.name], features) for column in dates}
        if structure := find_structure(schema, data, times, test_rows or None):
            schema, data = _follow(structure, schema, data, metric)
    time = structure.time if structure else roles.get("order_by")
    schema.fold_keys = [name for name in (time, roles.get("group")) if name and name not in schema.identifiers]
    if time and schema.kinds.get(time) == "date":
        data = _without_unseen_seasons(schema, data, time)
    data = replace(
        data, monotone=_signs(settings.monotone, features, schema, task), time_column=_time_column(schema, time)
    )
    leaks = leaking_columns(schema, data)
    ids = features.frame[list(dict.fromkeys([*schema.identifiers, *schema.fold_keys]))].set_axis(kept)
    return Problem(data, schema, metric, ids, len(table.frame), leaks, structure.reason if structure else None)


def _metric_for_exposure(wanted: object, task: Task, y: np.ndarray) -> object:
    if task.classifies:
        raise InputError(f"{option('exposure')} is for counts and amounts, and this task has classes. Leave it out.")
    if getattr(builtin_metric(wanted), "log_target", False):
        raise InputError(f"rmsle cannot keep predictions in proportion to {option('exposure')}. Use poisson_deviance.")
    if wanted is not None or y.min() < 0:
        return wanted
    return "poisson_deviance" if (y == y.round()).all() else "tweedie_deviance"


def _signs(directions: dict[str, str], features: Table, schema: Schema, task: Task) -> np.ndarray | None:
    if not directions:
        return None
    if task.kind == "multiclass":
        raise InputError(f"{option('monotone')} needs two classes or a number to predict, not {task.width} classes.")
    signs = np.zeros(len(schema.cardinalities), dtype=np.int8)
    for given, direction in directions.items():
        name = features.require(given)
        if (kind := schema.kinds.get(name)) not in ("number", "boolean"):
            fact = f"is read as a {kind}" if kind else f"is not a feature ({schema.dropped.get(name, 'an identifier')})"
            remedy = f"If it holds numbers, add {option('type', {name: 'number'})}."
            raise InputError(f"{option('monotone')} needs a column of numbers, and {name!r} {fact}. {remedy}")
        signs[schema.spans[name]] = 1 if (direction == "up") == (task.positive == 1) else -1
    return signs


def _without_unseen_seasons(schema: Schema, data: Dataset, name: str) -> Dataset:
    """Within one year the month only tells the time, and would send next January back to the start of the table."""
    column, span = next(column for column in schema.columns if column.name == name), schema.spans[name]
    days = data.rows.values[:, span[0]]
    if np.nanmax(days) - np.nanmin(days) > SEASONAL_DAYS:
        return data
    yearly = np.isin(column.parts, ["year", "month", "day_of_year"])
    column.parts = [part for part, dropped in zip(column.parts, yearly, strict=True) if not dropped]
    rows = replace(data.rows, values=np.delete(data.rows.values, span[yearly], axis=1))
    return replace(data, rows=rows, cardinalities=schema.cardinalities)


def _time_column(schema: Schema, name: str | None) -> int | None:
    return int(schema.spans[name][0]) if name and schema.kinds.get(name) in ("date", "number") else None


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


def _usable_rows(y: np.ndarray, amounts: dict[str, np.ndarray]) -> np.ndarray:
    usable = ~np.isnan(y)
    if not usable.all():
        log.warning(f"{(~usable).sum():,} row(s) without a target were left out.")
    for role, values in amounts.items():
        if zeros := (values[usable] == 0).sum():
            log.warning(f"{zeros:,} row(s) whose {role} is zero were left out.")
        usable &= values > 0
    _check_enough(int(usable.sum()))
    if np.ptp(y[usable]) == 0:
        raise InputError(f"The rows whose {' and '.join(amounts)} is above zero have one class or value only.")
    return np.flatnonzero(usable)


def _amounts(table: Table, name: str, role: str, needed: np.ndarray) -> np.ndarray:
    values = read_numbers(table.frame[name], table)[0]
    check_amounts(values, table.frame[name], _AMOUNTS[role], needed)
    if not values[needed].any():
        raise InputError(f"Every {role} in {name!r} is zero. At least some must be above it.")
    return values
