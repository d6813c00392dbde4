"""XGBoost."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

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
from autostack.learners.views import GENERATED, ORDINAL
from autostack.storage import stored

_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "squared": "reg:squarederror",
    "absolute": "reg:absoluteerror",
    "poisson": "count:poisson",
    "tweedie": "reg:tweedie",
    "gamma": "reg:gamma",
}


@stored("xgboost")
@dataclass
class XGBoost(RebuiltOnLoad):
    raw: bytes
    classifies: bool

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.raw))

    @primitive
    def scores(self, x: Array) -> Array:
        return self._booster.inplace_predict(x, predict_type="margin").reshape(len(x), -1).astype(float)

    def predict(self, x: Array) -> Array:
        return softmax(self.scores(x)) if self.classifies else self.scores(x)

    def at(self, step: int) -> XGBoost:
        return replace(self, raw=bytes(self._booster[: min(step, self._booster.num_boosted_rounds())].save_raw()))


def fit_xgboost(training: TrainingData, rate: float, **params: Any) -> XGBoost:
    import xgboost

    rate, monitor = learning_rate(training, rate), training.monitor
    params |= class_count(training, "num_class") | {
        "objective": objective_name(training, _OBJECTIVES),
        "eta": rate,
        "max_depth": params["max_depth"] + round(np.log2(tree_growth(training))),
        "nthread": 1,
        "seed": training.seed,
        "verbosity": 0,
        "max_bin": min(256, 4 * bin_count(training)),
        "colsample_bytree": min(1, TREE_COLUMNS / training.x.shape[1]),
    }
    if training.increasing:
        params["monotone_constraints"] = tuple(training.constraints)
        if training.task.absolute:  # under that loss it resets the leaves afterwards, whatever the constraints
            params |= {"objective": "reg:pseudohubererror", "huber_slope": 0.3, "max_delta_step": 2.0}
    data = xgboost.QuantileDMatrix(
        training.x, training.y, weight=training.weights, nthread=1, max_bin=params["max_bin"]
    )
    held = None if monitor.x is None else xgboost.DMatrix(monitor.x, nthread=1)
    booster = xgboost.Booster(params, [data] if held is None else [data, held])

    def held_out() -> Array:
        scores = booster.predict(held, output_margin=True).reshape(len(monitor.x), -1)
        return softmax(scores) if training.task.classifies else scores

    def advance() -> None:
        booster.update(data, booster.num_boosted_rounds())

    for step in monitor.run(10, most_rounds(training), int(1 / rate), advance):
        monitor.record(step, held_out)
    return XGBoost(bytes(booster.save_raw()), training.task.classifies)


def _cost(shape: Shape) -> float:
    return boosting_cost(0.8)(shape) + 2e-3 * shape.columns * shape.outputs  # it scans every column's bins


_PARAMS = {"rate": 0.05, "max_depth": 5, "subsample": 0.8, "colsample_bynode": 0.4, "min_child_weight": 0.5}
PRESETS = [
    Learner(
        "xgboost",
        "xgboost",
        fit_xgboost,
        ORDINAL,
        _PARAMS,
        _cost,
        0.7,
        staged=True,
        log_link=True,
        monotone=True,
        package="xgboost",
        by_default=False,
    )
]
_RANGES = {
    "rate": Range(0.025, 0.12),
    "max_depth": Range(2, 9, log=False),
    "colsample_bynode": Range(0.1, 1.0),
    "min_child_weight": Range(0.1, 10.0),
}
SPACES = [Space(PRESETS[0], _RANGES, {"means": ORDINAL, "generated": GENERATED})]
