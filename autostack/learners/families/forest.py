"""Random forests and extra trees: fitted by scikit-learn, kept in a tenth of its space."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, in_batches, padded, primitive, rows_at
from autostack.learners.base import Learner, Shape, TrainingData
from autostack.learners.spaces import Range, Space
from autostack.learners.views import GENERATED, ORDINAL
from autostack.storage import stored

# A tree's size, however long the table. A leaf holds a value for each class.
MOST_LEAVES, MOST_LEAF_VALUES = 4_000, 80_000


@stored("forest")
@dataclass
class Forest:
    """All trees' nodes in depth-first order, so a node's left child is the next node."""

    roots: Array
    features: Array
    thresholds: Array
    jumps: Array  # from a node to its right child; at a leaf, -1 - its row of `values`
    values: Array
    classifies: bool

    def predict(self, x: Array) -> Array:
        mean = in_batches(self._mean_leaf, x.astype(np.float32, copy=False), 4 * len(self.roots))
        if not self.classifies:
            return mean
        mean += 0.01 / len(self.roots) / mean.shape[1]  # no vote is not proof
        return mean / mean.sum(axis=1, keepdims=True)

    def _mean_leaf(self, x: Array) -> Array:
        return rows_at(self.values, self.leaves(x)).astype(float).sum(axis=0) / len(self.roots)

    @primitive
    def leaves(self, x: Array) -> Array:
        """Trees by rows: each row's place in `values`."""
        nodes = np.repeat(self.roots, len(x))
        offsets = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots))
        walkers, leaves, cells = np.arange(len(nodes)), np.empty(len(nodes), dtype=np.intp), x.ravel()
        while len(nodes):
            jumps = self.jumps.take(nodes)
            if (arrived := jumps < 0).any():
                leaves[walkers[arrived]] = -1 - jumps[arrived]
                going = np.flatnonzero(~arrived)
                nodes, offsets, walkers, jumps = nodes[going], offsets[going], walkers[going], jumps[going]
            right = cells.take(offsets + self.features.take(nodes)) > self.thresholds.take(nodes)
            nodes += 1 + right * (jumps - 1)
        return leaves.reshape(len(self.roots), len(x))


def fit_forest(
    training: TrainingData, extra: bool, trees: int = 100, share: float | str = "sqrt", leaf: int = 1
) -> Forest:
    from sklearn import ensemble

    task = training.task
    options: dict[str, Any] = {
        "n_estimators": trees,
        "max_features": share if training.x.shape[1] < 200 else "sqrt",
        "min_samples_leaf": max(leaf, len(training.y) // min(MOST_LEAVES, MOST_LEAF_VALUES // task.width)),
        "random_state": training.seed,
    }
    if training.weights is not None:  # or a row of next to no weight would still get a leaf of its own
        options["min_weight_fraction_leaf"] = 0.5 / len(training.y)
    if training.increasing and np.ptp(training.y):
        options["monotonic_cst"] = training.constraints
    if task.classifies:
        kind = ensemble.ExtraTreesClassifier if extra else ensemble.RandomForestClassifier
        options["criterion"] = "entropy"
    else:
        kind = ensemble.ExtraTreesRegressor if extra else ensemble.RandomForestRegressor
    fitted = kind(**options).fit(training.x, training.y, sample_weight=training.weights)
    grown = [estimator.tree_ for estimator in fitted.estimators_]

    jumps = np.concatenate([tree.children_right - np.arange(tree.node_count) for tree in grown]).astype(np.int32)
    leaves = np.concatenate([tree.children_right < 0 for tree in grown])
    values = np.concatenate([tree.value[tree.children_right < 0, 0] for tree in grown])
    values = (padded(values, fitted.classes_, task.width) if task.classifies else values).astype(np.float16)
    distinct, rows = np.unique(values.view(f"V{2 * task.width}").ravel(), return_inverse=True)
    jumps[leaves] = -1 - rows
    exact = np.concatenate([tree.threshold for tree in grown])
    thresholds = exact.astype(np.float32)
    return Forest(
        roots=np.cumsum([0, *(tree.node_count for tree in grown[:-1])]),
        features=np.concatenate([tree.feature for tree in grown])
        .clip(0)
        .astype(np.min_scalar_type(training.x.shape[1])),
        thresholds=np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds),
        jumps=jumps,
        values=distinct.view(np.float16).reshape(-1, task.width).astype(np.float32),
        classifies=task.classifies,
    )


def _preset(name: str, family: str, view: tuple[str, ...], prior_gain: float, effort: float, **params: Any) -> Learner:
    def cost(shape: Shape) -> float:
        # A random forest weighs every class at every threshold.
        classes = max(shape.outputs**0.2, 0 if params["extra"] else shape.outputs / 7)
        growing = effort * 1.4e-5 * shape.rows * (2 + min(shape.columns, 200) ** 0.5) * classes
        return 0.05 + growing + 2e-5 * shape.held

    return Learner(name, family, fit_forest, view, params, cost, prior_gain, most_rows=50_000, monotone=True)


PRESETS = [
    _preset("extra_trees", "extra_trees", ORDINAL, 0.45, 0.6, extra=True, share=0.5),
    _preset("extra_trees_axes", "extra_trees", (*ORDINAL, "axes"), 0.35, 0.8, extra=True, share=0.4),
    replace(_preset("random_forest", "random_forest", ORDINAL, 0.2, 1.0, extra=False, share=0.33), by_default=False),
]
_RANGES = {"share": Range(0.15, 1.0), "leaf": Range(1, 12)}
_ENCODINGS = {"means": ORDINAL, "axes": (*ORDINAL, "axes"), "generated": GENERATED}
SPACES = [Space(preset, _RANGES, _ENCODINGS, lambda params: 1 + 2 * params["share"]) for preset in PRESETS[::2]]
