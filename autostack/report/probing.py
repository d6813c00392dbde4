"""Findings that take new predictions: columns' effects and decision regions."""

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.rows import Rows
from autostack.errors import InputError, option, unknown
from autostack.learners.arrays import Array
from autostack.report.findings import Effect, Regions, cell_text, readable_columns
from autostack.report.regions import GRID, MOST_POINTS, grid_axes
from autostack.stack.fitted import FittedStack

EFFECTS, EFFECT_POINTS, AVERAGED_ROWS = 6, 12, 50


def probe(
    stack: FittedStack, data: Dataset, importance: dict[str, float], features: list[str]
) -> tuple[list[Effect], Regions | None]:
    kinds = stack.schema.kinds
    numeric = [name for name in importance if kinds[name] in ("number", "boolean", "category")]
    if features and len(features) != 2:
        raise InputError(f"{option('features')} takes two columns.")
    for name in set(features) - set(numeric):
        raise unknown("numeric or category feature", name, numeric)
    if stack.external:
        return [], None
    sample = data.take(np.random.default_rng(0).permutation(len(data.y))[:5_000])
    leading = [name for name, share in importance.items() if share and kinds[name] != "text"][:EFFECTS]
    effects = [_effect(stack, sample.rows, name) for name in leading]
    chosen = features or sorted(numeric[:EFFECTS], key=lambda name: kinds[name] != "number")[:2]
    if len(chosen) < 2 or stack.schema.keeps_raw:
        return effects, None
    return effects, _regions(stack, sample, chosen, [name for name in importance if name not in chosen])


def _effect(stack: FittedStack, rows: Rows, name: str) -> Effect:
    """Partial dependence. Each value is taken from a real row, which serves every kind of column."""
    cells = readable_columns(stack.schema, rows, [name])[name].dropna()
    if cells.dtype.kind in "fM":
        values = cells.sort_values().iloc[(np.linspace(0.02, 0.98, EFFECT_POINTS) * len(cells)).astype(int)]
        values = (cells.sort_values() if cells.nunique() <= EFFECT_POINTS else values).drop_duplicates()
    else:
        values = cells[cells.isin(cells.value_counts().index[:EFFECT_POINTS])].drop_duplicates()
    averaged = np.tile(np.arange(min(AVERAGED_ROWS, len(rows))), len(values))
    swapped = np.tile([column.name == name for column in stack.schema.required], (len(averaged), 1))
    donors = rows.take(np.repeat(values.index, len(averaged) // len(values)))
    varied = stack.schema.mixed(rows.take(averaged), donors, swapped)
    outputs = stack.task.in_user_units(stack.combine(varied, stack.member_outputs(varied)))
    return Effect(name, values, outputs.reshape(len(values), -1, stack.task.width).mean(axis=1))


def _regions(stack: FittedStack, data: Dataset, names: list[str], others: list[str]) -> Regions:
    """The other columns are held at the values of the row, of the first 40, for which these two matter most."""
    values, columns = data.rows.values, [int(stack.schema.spans[name][0]) for name in names]
    axes, mesh = grid_axes(values[:, columns])
    mesh = np.where(data.cardinalities[columns] > 0, mesh.round(), mesh)

    def varied(anchors: Array, points: Array) -> Rows:
        rows = data.rows.take(np.repeat(anchors, len(points)))
        rows.values[:, columns] = np.tile(points, (len(anchors), 1))
        return rows

    anchors, coarse = np.arange(min(40, len(values))), mesh.reshape(GRID, GRID, 2)[5::15, 5::15].reshape(-1, 2)
    tried = stack.combine(rows := varied(anchors, coarse), stack.member_outputs(rows))
    rows = varied(tried.reshape(len(anchors), len(coarse), -1).var(axis=1).sum(axis=1).argmax(keepdims=True), mesh)
    outputs = stack.member_outputs(rows)
    heaviest = sorted(outputs, key=lambda name: -(stack.weights()[name] or 0))[:3]
    task, panels = (
        stack.task,
        {name: rows.totals(outputs[name]) for name in heaviest} | {"stack": stack.combine(rows, outputs)},
    )
    drawn = {
        name: each.argmax(axis=1) if task.classifies else task.in_user_units(each[:, 0])
        for name, each in panels.items()
    }
    if task.classifies:
        drawn["stack"] = stack.decision.labels(panels["stack"])
    across, up = (column for name in names for column in stack.schema.columns if column.name == name)
    origins = [across.origin, up.origin]
    points = np.column_stack([values[:, columns] + np.array(origins), data.in_user_units(data.y)])[:MOST_POINTS]
    axes = (axes[0] + origins[0], axes[1] + origins[1])
    anchor = readable_columns(stack.schema, rows.take([0]), others[:EFFECTS])
    held = ", ".join(f"{name} {cell_text(cells[0])}" for name, cells in anchor.items())
    held += f" and {len(others) - len(anchor.columns)} more" * (len(others) > len(anchor.columns))
    levels = across.level_names, up.level_names
    return Regions((names[0], names[1]), axes, drawn, points, task.spellings, task.target, held, levels)
