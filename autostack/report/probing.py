"""Findings that take new predictions: permutation importance and decision regions."""

from collections.abc import Mapping

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.rows import Rows
from autostack.data.schema import Schema
from autostack.data.text import HASHED_WORDS
from autostack.errors import InputError, option, unknown
from autostack.learners.arrays import Array
from autostack.learners.base import TrainingData
from autostack.learners.families.lightgbm import gains
from autostack.report.findings import Regions
from autostack.report.regions import GRID, MOST_POINTS, grid_axes
from autostack.stack.fitted import FittedStack
from autostack.stack.scoring import Scorer

MOST_COLUMNS = 40
PREDICTED_ROWS = 30_000


def probe(
    stack: FittedStack, unseen: Array, scorer: Scorer, member_oof: Mapping[str, Array], features: list[str]
) -> tuple[dict[str, float], Regions | None]:
    """`unseen` are rows that the stack's base models were not trained on."""
    data, schema, random = scorer.data, stack.schema, np.random.default_rng(0)
    spans = schema.spans
    numeric = [column.name for column in schema.columns if column.kind in ("number", "boolean", "category")]
    if features and len(features) != 2:
        raise InputError(f"{option('features')} takes two columns.")
    for name in set(features) - set(numeric):
        raise unknown("numeric or category feature", name, numeric)
    names = list(spans)
    if len(names) > MOST_COLUMNS:  # a quick booster shortlists them
        training = TrainingData(data.rows.values, data.y, None, data.task, data.splitter)
        worth = gains(training)
        names = sorted(names, key=lambda name: -worth[spans[name]].sum() if spans[name].size else -1)[:MOST_COLUMNS]

    # Few rows are shuffled several times over.
    picked = np.resize(random.permutation(unseen), min(PREDICTED_ROWS // len(names), 4 * len(unseen), 3_000))
    sample, external = data.take(picked), {name: member_oof[name][picked] for name in stack.external}

    def loss(rows: Rows) -> float:
        outputs = stack.combine(rows, stack.member_outputs(rows) | external)
        predicted = stack.decision.labels(outputs) if scorer.metric.needs == "labels" else outputs
        return scorer.metric.sign * scorer.metric.score(data.task, sample.y, predicted, sample.weights)

    base, shuffled = loss(sample.rows), sample.rows.take(random.permutation(len(picked)))
    importance = {
        name: float(np.nan_to_num(loss(_swapped(schema, sample.rows, shuffled, name)) - base)) for name in names
    }
    importance = dict(sorted(importance.items(), key=lambda item: -item[1]))
    continuous = {column.name for column in schema.columns if column.kind == "number"}
    leading = sorted((name for name in importance if name in numeric), key=lambda name: name not in continuous)
    chosen = features or leading[:2]
    if len(chosen) < 2 or stack.external or schema.keeps_raw:
        return importance, None
    return importance, _regions(stack, data.take(random.permutation(len(data.y))[:5_000]), chosen, spans)


def _swapped(schema: Schema, rows: Rows, others: Rows, name: str) -> Rows:
    """`rows`, with one original column taken from `others`."""
    values, words, raw, span = rows.values.copy(), rows.words, rows.raw, schema.spans[name]
    values[:, span] = others.values[:, span]
    if not span.size:
        texts = [column.name for column in schema.columns if column.kind == "text"]
        own = np.arange(words.shape[1]) // HASHED_WORDS == texts.index(name)
        words = (words.multiply(~own) + others.words.multiply(own)).tocsr()
        words.eliminate_zeros()
    if raw is not None:
        raw = raw.assign(**{name: others.raw[name].to_numpy()})
    return Rows(values, words, raw)


def _regions(stack: FittedStack, data: Dataset, names: list[str], spans: dict[str, Array]) -> Regions:
    """The other columns are held at the values of the row, of the first 40, for which these two matter most."""
    values, columns = data.rows.values, [int(spans[name][0]) for name in names]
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
    heaviest = sorted(outputs, key=lambda name: -(stack.weights()[name] or 0))[:5]
    task, panels = stack.task, {name: outputs[name] for name in heaviest} | {"stack": stack.combine(rows, outputs)}
    drawn = {
        name: each.argmax(axis=1) if task.classifies else task.in_user_units(each[:, 0])
        for name, each in panels.items()
    }
    if task.classifies:
        drawn["stack"] = stack.decision.labels(panels["stack"])
    origins = [column.origin for name in names for column in stack.schema.columns if column.name == name]
    points = np.column_stack([values[:, columns] + np.array(origins), task.in_user_units(data.y)])[:MOST_POINTS]
    axes = (axes[0] + origins[0], axes[1] + origins[1])
    return Regions((names[0], names[1]), axes, drawn, points, task.spellings)
