"""The user's own scikit-learn estimators as learners."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.errors import InputError
from autostack.learners.arrays import Array, padded, softmax
from autostack.learners.base import Learner, TrainingData
from autostack.storage import stored

METHODS = ("predict_proba", "decision_function", "predict")
_TREE_MODULES = (
    *("sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb", "sklearn.ensemble._hist_gradient_boosting"),
    *("lightgbm", "xgboost", "catboost"),
)


@stored("estimator")
@dataclass
class Estimator:
    estimator: Any
    method: str
    width: int  # 1 for regression
    as_chances: bool
    drops_first: bool = False  # of two classes' probabilities one says it all, as in scikit-learn's stacks

    def predict(self, x: Any) -> Array:
        if self.method not in METHODS:  # the name may come from a file
            raise InputError(f"A member's method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        output = np.asarray(getattr(self.estimator, self.method)(x), dtype=float)
        output = output.reshape(len(output), -1)
        if self.width == 1 or not hasattr(self.estimator, "classes_"):
            return output
        classes = np.asarray(self.estimator.classes_, dtype=int)
        if self.method == "predict_proba":
            return padded(output, classes, self.width)[:, self.drops_first and self.width == 2 :]
        if self.method == "predict":
            return np.eye(self.width)[output[:, 0].astype(int)] if self.as_chances else output
        if self.as_chances:
            return padded(softmax(output), classes, self.width)
        if len(classes) == self.width:
            return output
        # A class that the training rows lacked scores far below the rest.
        scores = np.hstack([-output, output]) if output.shape[1] == 1 else output
        full = np.tile(-10 - np.abs(scores).max(axis=1, keepdims=True), self.width)
        full[:, classes] = scores
        return full


def weight_argument(estimator: Any) -> str | None:
    """The `fit` argument that takes sample weights, through any pipeline."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def is_tree_model(estimator: Any) -> bool:
    """Whether it is known to predict by decision trees, through any pipeline or wrapper."""
    if any(kind.__module__.startswith(_TREE_MODULES) for kind in type(estimator).__mro__):
        return getattr(estimator, "booster", None) != "gblinear"
    inner = estimator.steps[-1][1] if hasattr(estimator, "steps") else getattr(estimator, "estimator", None)
    return inner is not None and is_tree_model(inner)


def output_method(estimator: Any, classifies: bool, wanted: str = "auto") -> str:
    choices = [wanted] if wanted != "auto" else METHODS if classifies else ["predict"]
    for method in choices:
        if hasattr(estimator, "fit") and hasattr(estimator, method):
            return method
    raise InputError(f"{estimator!r} needs a fit method and {' or '.join(choices)}.")


def fit_estimator(
    training: TrainingData, estimator: Any, method: str, in_search: bool, drops_first: bool = False
) -> Estimator:
    """A search needs class probabilities and repeatable fits; a fixed stack takes the estimator as it is."""
    from sklearn import config_context
    from sklearn.base import clone

    estimator = clone(estimator, safe=False)
    if in_search and hasattr(estimator, "get_params"):
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, training.seed))
    argument = weight_argument(estimator) if training.weights is not None else None
    # With metadata routing on, a pipeline would refuse step__sample_weight.
    with config_context(enable_metadata_routing=False) if argument else nullcontext():
        estimator.fit(training.x, training.y, **({argument: training.weights} if argument else {}))
    return Estimator(estimator, method, training.task.width, in_search, drops_first)


def own_learner(name: str, estimator: Any, method: str, view: tuple[str, ...], in_search: bool) -> Learner:
    params = {"estimator": estimator, "method": method, "in_search": in_search}
    return Learner(name, name, fit_estimator, view, params, prior_gain=10.0, random=False, own=True)


def reads_table(estimator: Any) -> bool:
    """A pipeline that opens by picking or encoding columns wants the table, not a matrix."""
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else None
    return hasattr(first, "transformers") or type(first).__name__ == "TableVectorizer"
