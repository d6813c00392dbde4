"""CatBoost, which is an extra and is used only when named."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, primitive, softmax
from autostack.learners.base import Learner, RebuiltOnLoad, TrainingData
from autostack.learners.boosting import (
    boosting_cost,
    class_count,
    learning_rate,
    objective_name,
)
from autostack.learners.spaces import Range, Space
from autostack.learners.views import GENERATED, ORDINAL
from autostack.storage import stored

_OBJECTIVES = {
    "binary": "Logloss",
    "multiclass": "MultiClass",
    "squared": "RMSE",
    "absolute": "MAE",
    "poisson": "Poisson",
    "tweedie": "Tweedie:variance_power=1.5",
    "gamma": "Tweedie:variance_power=1.99",  # it has no gamma loss, and takes no power of 2
}


@stored("catboost")
@dataclass
class CatBoost(RebuiltOnLoad):
    raw: bytes
    classifies: bool
    rounds: int

    @cached_property
    def _booster(self) -> Any:
        import catboost

        return catboost.CatBoost().load_model(blob=self.raw)

    @primitive
    def scores(self, x: Array) -> Array:
        return self._booster.predict(x, "RawFormulaVal", ntree_end=self.rounds, thread_count=1).reshape(len(x), -1)

    def predict(self, x: Array) -> Array:
        return softmax(self.scores(x)) if self.classifies else self.scores(x)

    def at(self, step: int) -> CatBoost:
        return replace(self, rounds=min(step, self.rounds))


def fit_catboost(training: TrainingData, rate: float, **params: Any) -> CatBoost:
    import catboost

    rate, monitor = learning_rate(training, rate), training.monitor
    rounds = monitor.fixed_step or 1_000
    params |= class_count(training, "classes_count") | {
        "loss_function": objective_name(training, _OBJECTIVES),
        "eta": rate,
        "iterations": rounds,
        "random_seed": training.seed,
        "thread_count": 1,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }
    model = catboost.CatBoost(params)
    # CatBoost cannot be stepped, so it trains first and its checkpoints are read afterwards.
    in_time = SimpleNamespace(after_iteration=lambda _: time.monotonic() < monitor.deadline)
    model.fit(training.x, training.y, sample_weight=training.weights, callbacks=[in_time])
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(file := str(Path(folder, "model")))
        fitted = CatBoost(Path(file).read_bytes(), training.task.classifies, model.tree_count_)
    monitor.deadline = np.inf
    for step in monitor.run(10, fitted.rounds, int(1 / rate), lambda: None):
        monitor.record(step, lambda: fitted.at(monitor.steps[-1]).predict(monitor.x))
    monitor.cut_short = fitted.rounds < rounds
    return fitted


_PARAMS = {"rate": 0.06, "depth": 6, "border_count": 128, "rsm": 0.5}
_PRESET = Learner("catboost", "catboost", fit_catboost, ORDINAL, _PARAMS, boosting_cost(3.0), 1.0, 300_000)
PRESETS = [replace(_PRESET, staged=True, log_link=True, package="catboost", by_default=False)]
_RANGES = {"rate": Range(0.03, 0.15), "depth": Range(4, 8, log=False), "l2_leaf_reg": Range(0.5, 20.0)}
SPACES = [Space(PRESETS[0], _RANGES, {"means": ORDINAL, "generated": GENERATED})]
