"""How much each column moves a stack's predictions, from a quick booster that imitates them out of fold."""

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.schema import Schema
from autostack.data.task import Task
from autostack.encoding.encoders import small_categories
from autostack.learners.arrays import Array
from autostack.learners.base import TrainingData
from autostack.learners.families.lightgbm import contributions

MOST_CELLS, MOST_ROWS = 300_000, 4_000
MOST_CLASSES = 4
COMMONEST_WORDS = 200


def column_importance(schema: Schema, data: Dataset, oof: Array, scored: Array) -> dict[str, float]:
    """Shares that add up to one, the largest first."""
    most = int(np.clip(MOST_CELLS // max(len(data.cardinalities), 1), 500, MOST_ROWS))
    rows = np.sort(np.random.default_rng(0).permutation(scored)[:most])
    sample, oof = data.take(rows), oof[rows, int(data.task.width == 2) :]
    parts, owners = [sample.rows.values.copy()], [name for name, span in schema.spans.items() for _ in span]
    for place in np.setdiff1d(np.flatnonzero(data.cardinalities), small_categories(data)):
        # A booster cannot split hundreds of codes, so each becomes the mean of the other rows that share it.
        codes = np.nan_to_num(parts[0][:, place], nan=-1).astype(int) + 1
        centred, half = oof[:, -1] - oof[:, -1].mean(), np.arange(len(rows)) % 2
        sums, counts = (np.bincount(2 * codes + half, each, 2 * codes.max() + 2) for each in (centred, None))
        parts[0][:, place] = (sums / (counts + 1))[2 * codes + 1 - half]
    for name, span in schema.word_spans.items():
        words = sample.rows.words[:, span]
        parts.append(words[:, np.argsort(-words.getnnz(axis=0), kind="stable")[:COMMONEST_WORDS]].toarray())
        owners += [name] * parts[-1].shape[1]
    x, names = np.hstack(parts), list(schema.kinds)
    numbers, totals = {name: number for number, name in enumerate(names)}, np.zeros(len(names))
    for y in oof.T[np.argsort(-oof.var(axis=0))[:MOST_CLASSES]]:
        scaled, categories = (y - y.mean()) / (y.std() or 1), small_categories(data).tolist()
        training = TrainingData(x, scaled, None, Task("regression"), sample.splitter, categorical=categories)
        by_column = np.zeros((len(names), len(effects := contributions(training))))
        np.add.at(by_column, [numbers[name] for name in owners], effects.T)
        totals += y.std() * np.abs(by_column).mean(axis=1)
    return {names[number]: float(totals[number] / (totals.sum() or 1)) for number in np.argsort(-totals, kind="stable")}
