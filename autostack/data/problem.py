"""From a table and the settings to the arrays that a search runs on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autostack.data import cells as spelling
from autostack.data.dataset import Dataset
from autostack.data.folds import Splitter
from autostack.data.inference import infer_schema, with_numbers
from autostack.data.leaks import leaking_columns
from autostack.data.metric_choice import choose_metric
from autostack.data.metrics import Metric, builtin_metric
from autostack.data.schema import Schema
from autostack.data.table import Table, check_size
from autostack.data.task import infer_task
from autostack.errors import InputError, log
from autostack.settings import DAY_FIRST, Settings

MIN_ROWS = 5


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    schema: Schema
    metric: Metric
    ids: pd.DataFrame  # the identifier columns, indexed by each row's position in the user's table
    table_rows: int
    leaks: list[str]


def prepare(table: Table, settings: Settings, keeps_raw: bool = False) -> Problem:
    check_size(*table.frame.shape)
    _check_enough(len(table.frame))
    if settings.target is None:
        raise InputError(f"Name the column to predict, as in --target {table.frame.columns[-1]!r}.")
    target = table.require(settings.target)
    roles = {
        role: table.require(name)
        for role in ("group", "order_by", "fold_column", "weight")
        if (name := getattr(settings, role)) is not None
    }
    if target in roles.values():
        raise InputError(f"{target!r} is the target, so it cannot also set the folds or the weights.")
    named = builtin_metric(settings.metric)
    wanted = settings.task or (None if named is None else "regression" if named.needs == "values" else "classification")
    task, y = infer_task(table.frame[target], wanted, table.typed, table.decimal)
    weights = _weights(table, roles["weight"], ~np.isnan(y)) if "weight" in roles else None
    kept = _usable_rows(y, weights)
    y = y[kept].astype(int if task.classifies else float)
    metric = choose_metric(settings.metric, task, y)
    task.loss, task.log_target = metric.loss, metric.log_target
    if settings.positive is not None:
        task.set_positive(settings.positive)
    y = task.in_stack_units(y)

    features = replace(table, frame=table.frame.drop(columns=target))
    features = features if len(kept) == len(table.frame) else features.take(kept)
    types = {features.require(name): kind for name, kind in settings.type.items()}
    parsed = with_numbers(features, types)
    schema = infer_schema(parsed, _left_out(parsed, settings, roles), types)
    schema.keeps_raw = keeps_raw
    splitter = _splitter(features, y, roles, types, settings.seed)
    weights = None if weights is None else weights[kept]
    dataset = Dataset(schema.conform(parsed), y, weights, task, schema.cardinalities, splitter)
    leaks = leaking_columns(schema, dataset.rows, task, y)
    return Problem(dataset, schema, metric, features.frame[schema.identifiers].set_axis(kept), len(table.frame), leaks)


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
    weights = spelling.parse_numbers(table.frame[name], table.decimal)[0]
    bad = np.flatnonzero(needed & ~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        value = table.frame[name].iloc[bad[0]]
        raise InputError(f"Weights must be numbers of at least 0, but row {bad[0] + 1} of {name!r} holds {value!r}.")
    if not weights[needed].any():
        raise InputError(f"Every weight in {name!r} is zero. At least some must be above it.")
    return weights


def _left_out(features: Table, settings: Settings, roles: dict[str, str]) -> dict[str, str]:
    reasons = {"group": "sets the groups", "fold_column": "sets the folds", "weight": "holds the weights"}
    left_out = {features.require(name): "dropped on request" for name in settings.drop}
    return left_out | {name: reasons[role] for role, name in roles.items() if role in reasons}


def _splitter(features: Table, y: np.ndarray, roles: dict[str, str], types: dict[str, str], seed: int) -> Splitter:
    splitter = Splitter(y, seed=seed)
    for role, kind in (("group", "grouped"), ("order_by", "forward"), ("fold_column", "given")):
        if role in roles:
            cells = features.frame[roles[role]]
            keys = _times(cells, features.decimal, types.get(roles[role], "")) if kind == "forward" else _keys(cells)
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
    keep_case = spelling.case_matters(distinct)
    keys = [spelling.category_key(value, keep_case) or str(value).strip() for value in distinct]
    # Padding sorts fold 10 after fold 9.
    return np.array([*(key.rjust(20) if key else None for key in keys), None], dtype=object)[positions]


def _times(cells: pd.Series, decimal: str, stated_type: str) -> np.ndarray:
    if cells.dtype.kind != "M":
        numbers, unreadable = spelling.parse_numbers(cells, decimal)
        if unreadable.mean() < 0.5:
            return numbers
    return spelling.parse_dates(cells, DAY_FIRST.get(stated_type))[0]
