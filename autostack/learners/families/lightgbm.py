"""LightGBM."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from autostack.data.task import VARIANCE_POWERS
from autostack.learners.arrays import Array, primitive, softmax
from autostack.learners.base import Learner, RebuiltOnLoad, Shape, TrainingData
from autostack.learners.boosting import (
    TREE_COLUMNS,
    bin_count,
    boosting_cost,
    class_count,
    learning_rate,
    most_rounds,
    objective_name,
    tree_growth,
)
from autostack.learners.spaces import Range, Space
from autostack.learners.views import CROSSED, GENERATED, NARROW, NATIVE, ONE_HOT, ORDINAL, SCREENED, for_wide_tables
from autostack.storage import stored

FEW_LEAVES = 5  # presets with no more are there for their small trees, and keep them on any table
EMPTY_ROUNDS = 10
_OBJECTIVES = {name: name for name in ("binary", "multiclass", *VARIANCE_POWERS)} | {
    "squared": "l2",
    "absolute": "fair",
}
_TRAINING_STATISTICS = re.compile(r"\n(tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*")


@stored("lightgbm")
@dataclass
class LightGBM(RebuiltOnLoad):
    text: str
    classifies: bool

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    @primitive
    def scores(self, x: Array) -> Array:
        return self._booster.predict(x, raw_score=True, num_threads=1).reshape(len(x), -1)

    def predict(self, x: Array) -> Array:
        return softmax(self.scores(x)) if self.classifies else self.scores(x)

    def at(self, step: int) -> LightGBM:
        trees_a_round = int(self.text.split("num_tree_per_iteration=", 1)[1].split("\n", 1)[0])
        cut = self.text.find(f"\nTree={step * trees_a_round}\n")
        return self if cut < 0 else replace(self, text=self.text[:cut] + "\nend of trees\n")


def _booster(training: TrainingData, params: dict[str, Any], start: Array | None = None) -> Any:
    import lightgbm

    params = {
        "objective": objective_name(training, _OBJECTIVES),
        **class_count(training, "num_class"),
        "fair_c": 0.1,
        "metric": "None",
        "verbosity": -1,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "seed": training.seed,
        "bagging_freq": 1,
        "min_data_in_bin": 1,
        "max_bin": bin_count(training),
        "bin_construct_sample_cnt": 50_000,
        "min_data_per_group": 20,
        "max_delta_step": 4.0,
        **params,
    }
    params["min_data_in_leaf"] = min(params.get("min_data_in_leaf", 20), max(1, len(training.y) // 20))
    if training.increasing:
        params["monotone_constraints"] = training.constraints
    if not 20 <= len(training.y) <= 100_000:
        params["bagging_freq"] = 0
    params["feature_fraction"] = min(params.get("feature_fraction", 1), TREE_COLUMNS / training.x.shape[1])
    data = lightgbm.Dataset(
        training.x,
        training.y,
        weight=training.weights,
        init_score=start,
        categorical_feature=training.categorical,
        params=params,
    )
    return lightgbm.Booster(params, data)


def _stored(booster: Any, training: TrainingData) -> LightGBM:
    trees = booster.model_to_string().partition("end of trees")[0]
    return LightGBM(_TRAINING_STATISTICS.sub("", trees) + "end of trees\n", training.task.classifies)


def fit_lightgbm(training: TrainingData, rate: float, **params: Any) -> LightGBM:
    rate, monitor = learning_rate(training, rate), training.monitor
    if params["num_leaves"] > FEW_LEAVES:
        params["num_leaves"] = round(params["num_leaves"] * tree_growth(training))
    booster = _booster(training, {"learning_rate": rate, **params})
    if monitor.x is not None:
        held = booster.train_set.create_valid(monitor.x, np.zeros(len(monitor.x)), params=booster.params)
        booster.add_valid(held, "held")

    def held_out() -> Array:
        # The booster keeps running predictions for its validation rows, and shows them to a metric.
        seen: list[Array] = []

        def note(predictions: Array, _: Any) -> tuple[str, float, bool]:
            seen.append(predictions.copy())
            return "", 0.0, False

        booster.eval_valid(note)
        predictions = seen[0].reshape(len(monitor.x), -1)
        if training.task.power:
            return np.log(predictions)
        return np.hstack([1 - predictions, predictions]) if training.task.width == 2 else predictions

    def grow() -> None:
        # A round whose sample of rows and columns has no split adds no tree, and `at` counts a tree for each step.
        for _ in range(EMPTY_ROUNDS):
            if not booster.update():
                break

    for step in monitor.run(10, most_rounds(training), int(1 / rate), grow):
        monitor.record(step, held_out)
    return _stored(booster, training)


def fit_from(training: TrainingData, start: Array, rounds: int, **params: Any) -> LightGBM:
    """A fixed number of rounds that correct the raw scores `start`."""
    booster = _booster(training, params, start.ravel(order="F"))
    for _ in range(rounds):
        booster.update()
    return _stored(booster, training)


def _quick_booster(training: TrainingData, **changes: Any) -> Any:
    params = {"learning_rate": 0.2, "num_leaves": 12, "max_bin": 31, "feature_fraction": 0.4, "lambda_l2": 1.0}
    booster = _booster(training, params | changes)
    for _ in range(max(2, 50 // training.targets.shape[1])):
        booster.update()
    return booster


def gains(training: TrainingData) -> Array:
    """Each column's share of the gain in a small, quick booster."""
    gain = _quick_booster(training.take(training.splitter.sample(5_000))).feature_importance("gain") + 1e-9
    return gain / gain.sum()


def contributions(training: TrainingData) -> Array:
    """Each column's part in a quick regressor's predictions, for some hundreds of the rows."""
    rows = training.x[:: max(1, len(training.y) // 300)]
    booster = _quick_booster(training, feature_fraction=1.0, max_bin=63, min_data_in_leaf=10)
    return booster.predict(rows, pred_contrib=True, num_threads=1)[:, :-1]


def residuals(training: TrainingData) -> Array:
    """What a quick booster misses on rows that it has not seen."""
    misses = np.zeros(training.targets.shape, dtype=np.float32)
    for train, held in training.splitter.plan(2):
        predicted = _quick_booster(training.take(train)).predict(training.x[held], num_threads=1)
        misses[held] = training.targets[held] - predicted.reshape(len(held), -1)
    return misses


def _preset(
    name: str,
    view: tuple[str, ...],
    prior_gain: float,
    effort: float,
    rate: float,
    leaves: int,
    leaf: int,
    share: float,
    **more: Any,
) -> Learner:
    params = {"rate": rate, "num_leaves": leaves, "min_data_in_leaf": leaf, "feature_fraction": share, **more}
    cost = boosting_cost(effort, 30 if "arithmetic" in view else 0)
    learner = Learner(name, "lightgbm", fit_lightgbm, view, params, cost, prior_gain, staged=True, log_link=True)
    return replace(learner, monotone="linear_tree" not in more)


def _vicinity_cost(shape: Shape) -> float:
    return 0.1 + 4e-9 * shape.rows * (shape.rows + 2 * shape.held) + boosting_cost(0.7, 3 * shape.outputs)(shape)


_EXTRA, _BAGGED = {"extra_trees": True}, {"bagging_fraction": 0.8}
PRESETS = [
    _preset("lightgbm", NATIVE, 1.3, 1.0, 0.06, 24, 10, 0.5, **_BAGGED),
    replace(_preset("lightgbm_shallow", ORDINAL, 1.5, 0.6, 0.08, 5, 5, 0.4, **_BAGGED), best_rows=30_000),
    replace(
        _preset("lightgbm_cautious", GENERATED, 3.0, 0.6, 0.1, 6, 3, 0.15, lambda_l2=3.0, **_BAGGED, **_EXTRA),
        best_rows=30_000,
    ),
    replace(_preset("lightgbm_generated", GENERATED, 2.5, 0.7, 0.05, 16, 10, 0.3, **_BAGGED), best_rows=100_000),
    _preset("lightgbm_generated_extra", GENERATED, 0.5, 0.9, 0.05, 32, 5, 0.4, **_EXTRA),
    replace(_preset("lightgbm_stumps", ORDINAL, 0.6, 0.4, 0.15, 3, 10, 0.5), by_default=False),
    replace(_preset("lightgbm_extra", ORDINAL, 0.4, 1.3, 0.06, 32, 3, 0.6, **_EXTRA), by_default=False),
    replace(_preset("lightgbm_one_hot", ONE_HOT, 1.0, 1.5, 0.05, 48, 5, 0.2, **_BAGGED), least_categories=5),
    replace(
        _preset("lightgbm_crosses", CROSSED, 1.5, 2.5, 0.05, 24, 10, 0.15, **_BAGGED, **_EXTRA), least_categories=4
    ),
    _preset("lightgbm_deep", NATIVE, 0.4, 2.5, 0.03, 96, 5, 0.4, **_BAGGED),
    replace(
        _preset("lightgbm_linear", NARROW, 1.0, 1.3, 0.08, 6, 20, 0.5, linear_tree=True, linear_lambda=10.0, **_EXTRA),
        most_rows=200_000,
    ),
    replace(
        _preset("lightgbm_vicinity", (*ORDINAL, "vicinity"), 2.0, 1.0, 0.05, 12, 10, 0.4, **_BAGGED, **_EXTRA),
        cost=_vicinity_cost,
        most_rows=20_000,
    ),
    for_wide_tables(_preset("lightgbm_screened", SCREENED, 1.5, 1.0, 0.06, 12, 5, 0.4, **_BAGGED, **_EXTRA)),
]
SPACES = [
    Space(
        _preset("lightgbm", GENERATED, 1.0, 0.8, 0.05, 16, 10, 0.3),
        {
            "rate": Range(0.025, 0.12),
            "num_leaves": Range(3, 96),
            "min_data_in_leaf": Range(2, 60),
            "feature_fraction": Range(0.08, 0.8),
            "bagging_fraction": Range(0.5, 1.0, log=False),
            "lambda_l2": Range(0.01, 30.0),
            "extra_trees": [False, True],
        },
        {"generated": GENERATED, "native": NATIVE, "means": ORDINAL, "one_hot": ONE_HOT, "crosses": CROSSED},
        lambda params: (0.05 / params["rate"]) * (params["num_leaves"] / 16) ** 0.3,
    )
]
