"""Gradient boosting: LightGBM, XGBoost and, where installed, CatBoost."""

import re
import time
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, softmax
from autostack.learners.base import Lesson

MOST_ROUNDS = 3_000
FEW_LEAVES = 5  # presets with no more are there for their small trees, and keep them on any table
TREE_COLUMNS = 200  # the most that one tree looks at
_TRAINING_STATISTICS = re.compile(r"\n(tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*")


def learning_rate(lesson: Lesson, rate: float) -> float:
    """Presets suit some thousands of rows; on more, longer steps reach the same loss sooner."""
    return min(0.3, rate * max(1.0, len(lesson.y) / 10_000) ** 0.35)


def _tree_growth(lesson: Lesson) -> float:
    """How many times more leaves a long table bears."""
    return max(1.0, len(lesson.y) / 20_000) ** 0.4


def _most_rounds(lesson: Lesson) -> int:
    """A round grows a tree for each class."""
    return MOST_ROUNDS if lesson.task.width <= 2 else max(100, MOST_ROUNDS // lesson.task.width)


def _bins(lesson: Lesson) -> int:
    """On short tables, scanning bins is most of the work."""
    return int(np.clip(len(lesson.y) // 25, 48, 255))


def _objective(lesson: Lesson, binary: str, multiclass: str, squared: str, absolute: str) -> str:
    task = lesson.task
    return {"binary": binary, "multiclass": multiclass}.get(task.kind, squared if task.loss == "squared" else absolute)


def _class_count(lesson: Lesson, parameter: str) -> dict[str, int]:
    return {parameter: lesson.task.width} if lesson.task.kind == "multiclass" else {}


class _RebuiltOnLoad:
    """A library's booster is stored in the library's own portable format, never pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_booster"}


@dataclass
class LightGBM(_RebuiltOnLoad):
    text: str
    classifies: bool

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def scores(self, x: Array) -> Array:
        return self._booster.predict(x, raw_score=True, num_threads=1).reshape(len(x), -1)

    def predict(self, x: Array) -> Array:
        return softmax(self.scores(x)) if self.classifies else self.scores(x)

    def at(self, step: int) -> "LightGBM":
        trees_a_round = int(self.text.split("num_tree_per_iteration=", 1)[1].split("\n", 1)[0])
        cut = self.text.find(f"\nTree={step * trees_a_round}\n")
        return self if cut < 0 else replace(self, text=self.text[:cut] + "\nend of trees\n")


def _booster(lesson: Lesson, params: dict[str, Any], start: Array | None = None) -> Any:
    import lightgbm

    params = {
        "objective": _objective(lesson, "binary", "multiclass", "l2", "fair"),
        **_class_count(lesson, "num_class"),
        "fair_c": 0.1,
        "metric": "None",
        "verbosity": -1,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "seed": lesson.seed,
        "bagging_freq": 1,
        "min_data_in_bin": 1,
        "max_bin": _bins(lesson),
        "bin_construct_sample_cnt": 50_000,
        "min_data_per_group": 20,
        "max_delta_step": 4.0,
        **params,
    }
    params["min_data_in_leaf"] = min(params.get("min_data_in_leaf", 20), max(1, len(lesson.y) // 20))
    if not 20 <= len(lesson.y) <= 100_000:
        params["bagging_freq"] = 0
    params["feature_fraction"] = min(params.get("feature_fraction", 1), TREE_COLUMNS / lesson.x.shape[1])
    data = lightgbm.Dataset(
        lesson.x,
        lesson.y,
        weight=lesson.weights,
        init_score=start,
        categorical_feature=lesson.categorical,
        params=params,
    )
    return lightgbm.Booster(params, data)


def _stored(booster: Any, lesson: Lesson) -> LightGBM:
    trees = booster.model_to_string().partition("end of trees")[0]
    return LightGBM(_TRAINING_STATISTICS.sub("", trees) + "end of trees\n", lesson.task.classifies)


def fit_lightgbm(lesson: Lesson, rate: float, **params: Any) -> LightGBM:
    rate, monitor = learning_rate(lesson, rate), lesson.monitor
    if params["num_leaves"] > FEW_LEAVES:
        params["num_leaves"] = round(params["num_leaves"] * _tree_growth(lesson))
    booster = _booster(lesson, {"learning_rate": rate, **params})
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
        return np.hstack([1 - predictions, predictions]) if lesson.task.width == 2 else predictions

    for step in monitor.run(10, _most_rounds(lesson), int(1 / rate), booster.update):
        monitor.record(step, held_out)
    return _stored(booster, lesson)


def fit_from(lesson: Lesson, start: Array, rounds: int, **params: Any) -> LightGBM:
    """A fixed number of rounds that correct the raw scores `start`."""
    booster = _booster(lesson, params, start.ravel(order="F"))
    for _ in range(rounds):
        booster.update()
    return _stored(booster, lesson)


def gains(lesson: Lesson) -> Array:
    """Each column's share of the gain in a small, quick booster."""
    lesson = lesson.take(lesson.splitter.sample(5_000))
    params = {"learning_rate": 0.2, "num_leaves": 12, "max_bin": 31, "feature_fraction": 0.4, "lambda_l2": 1.0}
    booster = _booster(lesson, params)
    for _ in range(max(2, 50 // lesson.targets.shape[1])):
        booster.update()
    gain = booster.feature_importance("gain") + 1e-9
    return gain / gain.sum()


@dataclass
class XGBoost(_RebuiltOnLoad):
    raw: bytes
    classifies: bool

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.raw))

    def predict(self, x: Array) -> Array:
        scores = self._booster.inplace_predict(x, predict_type="margin").reshape(len(x), -1).astype(float)
        return softmax(scores) if self.classifies else scores

    def at(self, step: int) -> "XGBoost":
        return replace(self, raw=bytes(self._booster[: min(step, self._booster.num_boosted_rounds())].save_raw()))


def fit_xgboost(lesson: Lesson, rate: float, **params: Any) -> XGBoost:
    import xgboost

    rate, monitor = learning_rate(lesson, rate), lesson.monitor
    params |= _class_count(lesson, "num_class") | {
        "objective": _objective(lesson, "binary:logistic", "multi:softprob", "reg:squarederror", "reg:absoluteerror"),
        "eta": rate,
        "max_depth": params["max_depth"] + round(np.log2(_tree_growth(lesson))),
        "nthread": 1,
        "seed": lesson.seed,
        "verbosity": 0,
        "max_bin": min(256, 4 * _bins(lesson)),
        "colsample_bytree": min(1, TREE_COLUMNS / lesson.x.shape[1]),
    }
    data = xgboost.QuantileDMatrix(lesson.x, lesson.y, weight=lesson.weights, nthread=1, max_bin=params["max_bin"])
    held = None if monitor.x is None else xgboost.DMatrix(monitor.x, nthread=1)
    booster = xgboost.Booster(params, [data] if held is None else [data, held])

    def held_out() -> Array:
        scores = booster.predict(held, output_margin=True).reshape(len(monitor.x), -1)
        return softmax(scores) if lesson.task.classifies else scores

    def advance() -> None:
        booster.update(data, booster.num_boosted_rounds())

    for step in monitor.run(10, _most_rounds(lesson), int(1 / rate), advance):
        monitor.record(step, held_out)
    return XGBoost(bytes(booster.save_raw()), lesson.task.classifies)


@dataclass
class CatBoost:
    model: Any
    classifies: bool
    rounds: int

    def predict(self, x: Array) -> Array:
        scores = self.model.predict(x, "RawFormulaVal", ntree_end=self.rounds, thread_count=1).reshape(len(x), -1)
        return softmax(scores) if self.classifies else scores

    def at(self, step: int) -> "CatBoost":
        return replace(self, rounds=min(step, self.rounds))


def fit_catboost(lesson: Lesson, rate: float, **params: Any) -> CatBoost:
    import catboost

    rate, monitor = learning_rate(lesson, rate), lesson.monitor
    rounds = monitor.fixed_step or 1_000
    params |= _class_count(lesson, "classes_count") | {
        "loss_function": _objective(lesson, "Logloss", "MultiClass", "RMSE", "MAE"),
        "eta": rate,
        "iterations": rounds,
        "random_seed": lesson.seed,
        "thread_count": 1,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }
    model = catboost.CatBoost(params)
    # CatBoost cannot be stepped, so it trains first and its checkpoints are read afterwards.
    in_time = SimpleNamespace(after_iteration=lambda _: time.monotonic() < monitor.deadline)
    model.fit(lesson.x, lesson.y, sample_weight=lesson.weights, callbacks=[in_time])
    fitted = CatBoost(model, lesson.task.classifies, model.tree_count_)
    monitor.deadline = np.inf
    for step in monitor.run(10, fitted.rounds, int(1 / rate), lambda: None):
        monitor.record(step, lambda: fitted.at(monitor.steps[-1]).predict(monitor.x))
    monitor.cut_short = fitted.rounds < rounds
    return fitted
