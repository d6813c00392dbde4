"""Quick checks for rows that are not independent: copies, entities that a model can memorise, and drift in time."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autostack.data.cells import random_rows
from autostack.data.dataset import Dataset
from autostack.data.identifiers import named_like_identifier
from autostack.data.rows import Rows
from autostack.data.schema import Schema

Array = np.ndarray

CHECKED_ROWS = 50_000
CHECKED_COLUMNS = 30
FEWEST_ENTITIES = 20
# Real tables repeat up to a third of their rows, and new rows then repeat them too. A resample repeats 63%.
MOST_NATURAL_COPIES = 0.45
# Shares of the target's variance that lie between entities. The less else marks a column as one, the more it takes.
NAMED_ENTITY, LIKELY_ENTITY, UNNAMED_ENTITY = 0.1, 0.35, 0.9
DRIFT = 0.04  # of the error that the features leave, the share that knowing the period would remove
_PERSON = re.compile(r"(?i)customer|client|patient|user|subject|person|participant|account|member_?(id|no)|session")


@dataclass(frozen=True)
class Structure:
    kind: str  # the splitter's: grouped or forward
    keys: Array
    reason: str
    column: str | None = None  # the one that names the entities, and so is no use as a feature
    weights: Array | None = None  # undoes oversampling
    time: str | None = None  # the column that forward folds follow


def find_structure(schema: Schema, data: Dataset, times: dict[str, Array], test: Rows | None) -> Structure | None:
    """`times` holds each date column's instants. `test`'s features show what new rows are like."""
    if len(data.y) < 3 * FEWEST_ENTITIES:
        return None
    return (
        _drift(schema, data, times, test)
        or _entities(schema, data, test)
        or _copies(data, test)
        or _near_copies(data, test)
    )


def _targets(data: Dataset) -> Array:
    """The commonest classes' indicators, or the values with their extremes held in."""
    if data.task.classifies:
        return data.task.commonest_columns(data.y)
    values = np.clip(data.y, *np.quantile(data.y, [0.005, 0.995]))[:, None]
    return (values - values.mean()) / (values.std() or 1)


def _between(groups: Array, values: Array) -> tuple[Array, Array]:
    """Each column's variance between groups and in all. Their ratio is the intraclass correlation."""
    sizes = np.bincount(groups)
    centred = values - values.mean(axis=0)
    explained = np.array([(np.bincount(groups, column) ** 2 / sizes).sum() for column in centred.T])
    total = (centred**2).sum(axis=0)
    within = (total - explained) / max(len(groups) - len(sizes), 1)
    return total / (len(groups) - 1) - within, total / (len(groups) - 1)


def _shared_target(groups: Array, targets: Array) -> float:
    """How much of the target the rows of one group share."""
    repeated = np.bincount(groups)[groups] > 1
    if repeated.sum() < FEWEST_ENTITIES:
        return 0.0
    between, total = _between(pd.factorize(groups[repeated])[0], targets[repeated])
    return float(between.sum() / total.sum()) if total.sum() > 1e-12 else 1.0


def _row_hashes(rows: Rows) -> Array:
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.values.T:
        hashes = pd.util.hash_array(hashes + np.nan_to_num(column + np.float32(0), nan=np.inf).view(np.uint32))
    if rows.words is not None:
        sums = rows.words @ np.random.default_rng(0).random(rows.words.shape[1])
        hashes += pd.util.hash_array(sums)
    return hashes


def _copies(data: Dataset, test: Rows | None) -> Structure | None:
    hashes = _row_hashes(data.rows)
    groups = pd.factorize(hashes)[0]
    sizes = np.bincount(groups)[groups]
    classes = data.y if data.task.classifies else np.zeros(len(groups), dtype=int)
    counts = np.bincount(classes)
    shares = np.bincount(classes, sizes > 1) / np.maximum(counts, 1) * (counts >= FEWEST_ENTITIES)
    if shares.max() < 0.05 or _shared_target(groups, _targets(data)) < 0.97:
        return None
    # Few coarse columns repeat by chance, as shuffling each of them shows.
    random, rows = np.random.default_rng(0), classes == shares.argmax()
    words = None if data.rows.words is None else data.rows.words[random.permutation(np.flatnonzero(rows))]
    chance = pd.Series(_row_hashes(Rows(random.permuted(data.rows.values[rows], axis=0), words))).duplicated(keep=False)
    if test is not None and len(test) >= 50:
        natural = np.isin(_row_hashes(test), hashes).mean() > np.mean(sizes > 1) / 4
    else:
        natural = shares.max() - chance.mean() < MOST_NATURAL_COPIES
    if natural or groups.max() < FEWEST_ENTITIES:
        return None
    reason = f"{len(groups) - groups.max() - 1:,} rows are copies of others, so copies stay in one fold"
    typical = np.bincount(classes, sizes)[counts > 0] / counts[counts > 0]
    if typical.max() < 1.5 * typical.min():
        return Structure("grouped", groups, reason)
    return Structure("grouped", groups, f"{reason} and count once", weights=1 / sizes)


def _entities(schema: Schema, data: Dataset, test: Rows | None) -> Structure | None:
    """A column whose rows share their target, and by its name or by their other columns are one thing's rows.

    An ordinary category, such as a town, says something of the target too. But its rows differ in all else.
    """
    values, targets, found, spans = data.rows.values, _targets(data), [], schema.spans
    columns = [column for column in schema.columns if column.kind in ("number", "category")]
    columns.sort(key=lambda column: column.kind != "category")
    others = random_rows(values.shape[1], CHECKED_COLUMNS)
    for column in columns[: 2 * CHECKED_COLUMNS]:
        (place,) = spans[column.name]
        groups = pd.factorize(values[:, place])[0]
        groups[groups < 0] = groups.max() + 1 + np.arange((groups < 0).sum())
        sizes = np.bincount(groups)
        if len(sizes) < FEWEST_ENTITIES or np.mean(sizes[groups] > 1) < 0.4 or sizes.max() > len(groups) / 5:
            continue
        if (shared := _shared_target(groups, targets)) < NAMED_ENTITY:
            continue
        named = column.kind == "category" or named_like_identifier(column.name)
        unseen = None if test is None or len(test) < 20 else np.mean(~np.isin(test.values[:, place], values[:, place]))
        rest = others[others != place]
        alike = _share_alike(groups, values[:, rest]) if len(rest) else 0.0
        if unseen is not None and (named or unseen < 0.5):
            needed = NAMED_ENTITY if unseen > 0.5 + np.mean(sizes[groups] == 1) / 2 else np.inf
        elif named and _PERSON.search(column.name) and (alike >= 0.3 or named_like_identifier(column.name)):
            needed = NAMED_ENTITY if alike >= 0.3 else LIKELY_ENTITY
        elif named:
            needed = LIKELY_ENTITY if alike >= 0.5 else np.inf
        else:
            needed = UNNAMED_ENTITY if alike * len(rest) >= 2 and np.median(sizes[groups]) <= 50 else np.inf
        if shared >= needed:
            found.append((named, shared, column.name, groups))
    if not found:
        return None
    named, _, name, groups = max(found, key=lambda each: each[:2])
    reason = f"rows with the same {name!r} are alike enough to memorise, so they stay in one fold"
    return Structure("grouped", groups, reason, name if named and len(schema.columns) > 1 else None)


def _share_alike(groups: Array, values: Array) -> float:
    """The share of these columns that barely vary within a group."""
    repeated = np.bincount(groups)[groups] > 1
    values = values[repeated].astype(float)
    between, total = _between(pd.factorize(groups[repeated])[0], np.nan_to_num(values, nan=-1.0))
    return float(np.mean(between > 0.95 * total))


def _standardised(values: Array, like: Array) -> Array:
    known = np.ma.masked_invalid(like.astype(float))
    return np.nan_to_num((values - known.mean(axis=0).filled(0)) / (known.std(axis=0).filled(1) + 1e-30)).clip(-5, 5)


def _near_copies(data: Dataset, test: Rows | None) -> Structure | None:
    """Tight clusters of rows, as repeated measurements make: a few near neighbours, then a wide gap."""
    values = data.rows.values
    numbers = np.flatnonzero(data.cardinalities == 0)[: 2 * CHECKED_COLUMNS]
    varied = [place for place in numbers if len(np.unique(values[:2_000, place])) > FEWEST_ENTITIES][:12]
    if len(varied) < 3 or len(values) > 4 * CHECKED_ROWS:
        return None
    points = _standardised(values[:, varied], values[:, varied])
    probes = points[random_rows(len(points), 100)]
    squares = (probes**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * probes @ points.T
    nearest = np.sqrt(np.sort(np.partition(squares.clip(0), 50, axis=1)[:, :50], axis=1))[:, 1:]
    jumps = nearest[:, 1:] / np.maximum(nearest[:, :-1], 1e-4)
    inner = nearest[np.arange(len(probes)), jumps.argmax(axis=1)]
    clustered = (jumps.max(axis=1) > 3) & (inner > 1e-4)
    if clustered.mean() < 0.6:
        return None
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    tree, radius = KDTree(points), 1.5 * np.median(inner[clustered])
    if test is not None and len(test) >= 20:
        new = _standardised(test.values[:1_000, varied], values[:, varied])
        if np.mean(tree.query(new)[0] < radius) > 0.3:
            return None
    distances, neighbours = tree.query(points, 20, distance_upper_bound=radius)
    rows, places = np.nonzero(np.isfinite(distances))
    groups = connected_components(coo_matrix((places + 1, (rows, neighbours[rows, places])), (len(points),) * 2))[1]
    if groups.max() < FEWEST_ENTITIES or _shared_target(groups, _targets(data)) < UNNAMED_ENTITY:
        return None
    return Structure(
        "grouped", groups, f"the rows are near-copies of {groups.max() + 1:,}, which each stay in one fold"
    )


def _drift(schema: Schema, data: Dataset, times: dict[str, Array], test: Rows | None) -> Structure | None:
    for name, instants in times.items():
        known = instants[~np.isnan(instants)]
        steps = np.sign(np.diff(known))
        in_order = len(known) > 0.98 * len(instants) and abs(steps.sum()) > 0.8 * np.abs(steps).sum()
        place = schema.spans[name][0]
        if test is not None and len(test) and not np.isnan(test.values[:, place]).all():
            later = np.nanmedian(test.values[:, place]) >= np.nanmax(data.rows.values[:, place])
            in_order = later and len(known) > 0.98 * len(instants)
        if in_order and len(np.unique(known)) >= 10:
            keys = pd.factorize(pd.Series(instants).ffill().bfill(), sort=True)[0]
            if _period_gain(schema, data, name, keys) > DRIFT:
                reason = f"the target drifts along {name!r}, so folds predict later rows"
                return Structure("forward", keys, reason, time=name)
    return None


def _period_gain(schema: Schema, data: Dataset, name: str, keys: Array) -> float:
    """How much better a linear model does when it is corrected on other rows of the same period."""
    rows = random_rows(len(keys), CHECKED_ROWS)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    values, targets = data.rows.values[rows], _targets(data)[rows]
    dated = np.concatenate([schema.spans[column.name] for column in schema.columns if column.kind == "date"])
    numbers = np.setdiff1d(np.flatnonzero(data.cardinalities == 0), dated)[:CHECKED_COLUMNS]
    features = _standardised(values[:, numbers], values[:, numbers])
    # What comes round again is no drift.
    column = next(column for column in schema.columns if column.name == name)
    days = np.nanmax(values[:, schema.spans[name][0]]) - np.nanmin(values[:, schema.spans[name][0]])
    cycles = [part for part, length in (("hour", 1), ("day_of_week", 7), ("month", 365)) if days > 2.5 * length]
    levels = [place for place, part in zip(schema.spans[name], column.parts, strict=True) if part in cycles]
    levels += np.flatnonzero((data.cardinalities > 0) & (data.cardinalities <= 32))[:10].tolist()
    indicators = [values[:, [place]] == np.unique(values[:, place]) for place in levels]
    design = np.hstack([np.ones((len(rows), 1)), features, *indicators])
    residuals = targets - design @ _ridge(design, targets, 1.0)

    periods = np.array_split(np.arange(len(rows)), int(np.clip(len(rows) // 60, 3, 20)))
    halves, gains = np.random.default_rng(0).random(len(rows)) < 0.5, []
    for local in (design[:, :1], design[:, : 1 + min(len(numbers), 10)]):  # a level that moves, or effects that do
        corrected = residuals.copy()
        for period in periods:
            for half in (halves[period], ~halves[period]):
                correction = _ridge(local[period[half]], residuals[period[half]], 10.0)
                corrected[period[~half]] -= local[period[~half]] @ correction
        gain = (residuals**2 - corrected**2).sum(axis=1)
        beyond_chance = gain.mean() > 3 * gain.std() / np.sqrt(len(rows))
        gains.append(beyond_chance * gain.sum() / ((residuals**2).sum() + 1e-6 * len(rows)))
    return max(gains)


def _ridge(design: Array, targets: Array, penalty: float) -> Array:
    return np.linalg.solve(design.T @ design + penalty * np.eye(design.shape[1]), design.T @ targets)
