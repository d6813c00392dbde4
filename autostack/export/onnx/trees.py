"""The tree libraries' models, read into the runtime's own tree operator."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autostack.encoding.encoders import MOST_LEVELS
from autostack.export.onnx.graph import ML, tensor
from autostack.export.onnx.traced import Traced, emit, lowers
from autostack.learners.arrays import Array, repeated, rows_at
from autostack.learners.families.catboost import CatBoost
from autostack.learners.families.forest import Forest
from autostack.learners.families.lightgbm import LightGBM
from autostack.learners.families.xgboost import XGBoost


class Tree(NamedTuple):
    """A row goes left where its value is at most the split. A child below zero is leaf -1 - child."""

    features: Array
    splits: Array
    left: Array
    right: Array
    blank_left: Array
    leaves: Array  # their values

    @classmethod
    def of_nodes(cls, left: Array, right: Array, is_leaf: Array, leaves: Array, *columns: Array) -> Tree:
        """From arrays in which leaves are numbered among the other nodes."""
        numbers = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
        features, splits, blank_left = (each[~is_leaf] for each in columns)
        return cls(features, splits, numbers[left[~is_leaf]], numbers[right[~is_leaf]], blank_left, leaves[is_leaf])


def _ensemble(x: Any, trees: list[Tree], targets: Array) -> Any:
    """For each target, the sum of its trees' leaves."""
    zero = np.zeros(1, int)
    stump = Tree(zero, zero, zero - 1, zero - 2, zero, zero)  # the operator has no tree without a split
    trees = [tree if len(tree.features) else stump._replace(leaves=tree.leaves[:1].repeat(2)) for tree in trees]
    sizes, leaf_counts = (np.array([len(tree[part]) for tree in trees]) for part in (0, -1))
    roots, first_leaves = np.cumsum(sizes) - sizes, np.cumsum(leaf_counts) - leaf_counts
    nodes, branches = Tree(*map(np.concatenate, zip(*trees, strict=True))), dict[str, Any]()
    for side, children in (("true", nodes.left), ("false", nodes.right)):
        numbers = np.where(children < 0, first_leaves.repeat(sizes) - 1 - children, roots.repeat(sizes) + children)
        branches |= {f"nodes_{side}leafs": (1 * (children < 0)).tolist(), f"nodes_{side}nodeids": numbers.tolist()}
    return emit(
        "TreeEnsemble",
        np.zeros((1, targets.max() + 1), x.dtype),
        [x],
        domain=ML,
        n_targets=int(targets.max() + 1),
        tree_roots=roots.tolist(),
        nodes_featureids=nodes.features.astype(int).tolist(),
        nodes_splits=tensor(nodes.splits.astype(x.dtype)),
        nodes_modes=tensor(np.zeros(sizes.sum(), np.uint8)),
        nodes_missing_value_tracks_true=nodes.blank_left.astype(int).tolist(),
        leaf_targetids=targets.repeat(leaf_counts).tolist(),
        leaf_weights=tensor(nodes.leaves.astype(x.dtype)),
        **branches,
    )


def _leaf_numbers(x: Any, trees: list[Tree]) -> Any:
    """Rows by trees, for trees whose leaves hold numbers that stand for more than one value."""
    return _ensemble(x, trees, np.arange(len(trees))).astype(np.int64)


@lowers(Forest.leaves)
def _forest(forest: Forest, x: Traced) -> Any:
    trees = []
    for part in np.split(np.arange(len(forest.jumps)), forest.roots[1:]):
        jumps, own = forest.jumps[part], np.arange(len(part))
        columns = forest.features[part], forest.thresholds[part], np.ones(len(part))
        trees.append(Tree.of_nodes(own + 1, own + jumps, jumps < 0, -1 - jumps, *columns))
    return _leaf_numbers(x, trees).T


@lowers(LightGBM.scores)
def _lightgbm(model: LightGBM, x: Any) -> Any:
    header, *texts = model.text.split("\nTree=")
    width = int(header.split("num_tree_per_iteration=")[1].split()[0])
    parsed = [
        {name: np.array(words.split(), float) for name, words in re.findall(r"\n(\w+)=(.*)", text)} for text in texts
    ]
    if not parsed:
        return repeated(np.zeros((1, width)), x)
    subsets: dict[tuple[int, int], int] = {}  # a category's column and a bit for each of its levels that goes left
    trees = [_lightgbm_tree(each, subsets, x.shape[1]) for each in parsed]
    x, targets = x.astype(float), np.arange(len(trees)) % width
    if subsets:  # each becomes a column, which is 0 where the row goes left
        columns, masks = np.array(list(subsets)).T
        codes = (np.fmax(x[:, columns], -1) + 1).astype(np.int64)
        outside = 1.0 - (2 * masks[:, None] >> np.arange(MOST_LEVELS + 1)) % 2
        x = np.hstack([x, rows_at(outside.ravel(), codes + outside.shape[1] * np.arange(len(masks)))])
    if not any("leaf_const" in each for each in parsed):
        return _ensemble(x, trees, targets)
    return _linear_leaves(x, parsed, trees) @ np.eye(width)[targets]


def _lightgbm_tree(tree: dict[str, Array], subsets: dict[tuple[int, int], int], columns: int) -> Tree:
    kinds, features, left, right = (
        tree[name].astype(int) for name in ("decision_type", "split_feature", "left_child", "right_child")
    )
    splits = tree["threshold"]
    # Where training had no blanks, a blank counts as zero.
    blank_left = np.where(kinds >> 2 == 0, splits >= 0, kinds >> 1 & 1)
    for node in np.flatnonzero(kinds & 1):
        mask = int(tree["cat_threshold"][int(tree["cat_boundaries"][int(splits[node])])])
        features[node], splits[node] = columns + subsets.setdefault((features[node], mask), len(subsets)), 0.5
    return Tree(features, splits, left, right, blank_left, tree["leaf_value"])


def _linear_leaves(x: Any, parsed: list[dict[str, Array]], trees: list[Tree]) -> Any:
    """Rows by trees, where each leaf is a linear function of a few columns."""
    constants, counts, features, slopes = (
        np.concatenate([tree[name] for tree in parsed])
        for name in ("leaf_const", "num_features", "leaf_features", "leaf_coeff")
    )
    used = np.arange(max(counts.max(), 1)) < counts[:, None]
    columns, coefficients = np.zeros(used.shape, int), np.zeros(used.shape)
    columns[used], coefficients[used] = features, slopes
    numbers = np.split(np.arange(len(constants)), np.cumsum([len(tree.leaves) for tree in trees])[:-1])
    leaves = _leaf_numbers(x, [tree._replace(leaves=own) for tree, own in zip(trees, numbers, strict=True)])
    places = rows_at(columns, leaves).reshape(-1, len(trees) * used.shape[1])
    values = emit("GatherElements", np.zeros(places.shape), [x, places], axis=1).reshape(-1, len(trees), used.shape[1])
    return (values * rows_at(coefficients, leaves)).sum(axis=2) + rows_at(constants, leaves)


@lowers(XGBoost.scores)
def _xgboost(model: XGBoost, x: Traced) -> Any:
    import xgboost

    booster, trees, blank = model._booster, [], np.zeros(x.shape, np.float32)
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    for tree in saved["trees"]:
        left, right, features, blank_left = (
            np.array(tree[name]) for name in ("left_children", "right_children", "split_indices", "default_left")
        )
        values = np.array(tree["split_conditions"], np.float32)
        below = np.nextafter(values, -np.inf)  # it goes left only under the split
        trees.append(Tree.of_nodes(left, right, left < 0, values, features, below, blank_left))
    # How the starting score is stored depends on the objective, so it is read off one prediction.
    reached = booster.predict(xgboost.DMatrix(blank), pred_leaf=True).ravel().astype(int)
    leaves = [tree["split_conditions"][leaf] for tree, leaf in zip(saved["trees"], reached, strict=True)]
    targets = np.array(saved["tree_info"])
    return _ensemble(x.astype(float), trees, targets) + (model.scores(blank) - np.bincount(targets, leaves))


@lowers(CatBoost.scores)
def _catboost(model: CatBoost, x: Traced) -> Any:
    """All nodes of a level share one split, so a leaf's number is the splits' answers as binary digits."""
    with tempfile.TemporaryDirectory() as folder:
        model._booster.save_model(str(file := Path(folder, "model.json")), format="json")
        saved = json.loads(file.read_text())
    trees, (scale, biases) = saved["oblivious_trees"][: model.rounds], saved["scale_and_bias"]
    depth = max(len(tree["splits"] or ()) for tree in trees) or 1
    features, borders = np.zeros((len(trees), depth), int), np.full((len(trees), depth), np.inf, np.float32)
    for number, tree in enumerate(trees):
        for level, split in enumerate(tree["splits"] or ()):
            features[number, level], borders[number, level] = split["float_feature_index"], split["border"]
    values = [np.reshape(tree["leaf_values"], (2 ** len(tree["splits"] or ()), -1)) for tree in trees]
    firsts = np.cumsum([0, *map(len, values[:-1])])
    leaves = ((x[:, features] > borders) * 2 ** np.arange(depth)).sum(axis=2) + firsts
    return scale * rows_at(np.vstack(values), leaves).sum(axis=1) + np.array(biases)
