"""A scikit-learn scorer, or the user's own function, as a metric."""

import copy
import inspect
import warnings
from annotationlib import Format
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from autostack.data.metrics import Array, Metric
from autostack.data.task import Task
from autostack.errors import InputError, cause, option


class _GivenValues(RegressorMixin, BaseEstimator):
    """A scorer asks an estimator for predictions, so these two hand it ours, which arrive as its X."""

    def predict(self, predictions: Array) -> Array:
        return predictions


class _GivenClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, labels: Array) -> None:
        self.labels, self.classes_ = labels, np.sort(labels)

    def predict(self, numbers: Array) -> Array:
        return self.labels[numbers]

    def predict_proba(self, chances: Array) -> Array:
        return chances[:, np.argsort(self.labels)]


class _GivenMargins(_GivenClasses):
    def decision_function(self, chances: Array) -> Array:
        logs = np.log(np.maximum(self.predict_proba(chances), 1e-15))
        return logs[:, 1] - logs[:, 0] if len(self.labels) == 2 else logs


def _parameters(function: Callable[..., Any]) -> set[str]:
    """Its annotations may name what only a type checker imports."""
    return set(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def stated_positive(metric: Any) -> Any:
    """The label that a scorer or a partial function was made for."""
    return (getattr(metric, "_kwargs", None) or getattr(metric, "keywords", {})).get("pos_label")


def own_metric(given: Any, task: Task, y: Array) -> Metric:
    """Trial calls, on good and on bad predictions, show what a function takes and which way is better."""
    function = getattr(given, "_score_func", given)
    name = getattr(getattr(function, "func", function), "__name__", "metric").strip("<>")
    name = f"neg_{name}" if getattr(given, "_sign", 1) < 0 else name
    weighted = "sample_weight" in _parameters(function)
    probes, problem = _probes(task, y), "it scores good and bad predictions alike"
    for needs, call in _as_scorer(given, task) if function is not given else _as_function(given, task, probes, y):
        formula = partial(_score_samples, call, weighted)
        try:
            with warnings.catch_warnings(action="ignore"):
                good, bad = (Metric(name, formula, needs).score(task, y, predicted) for predicted in probes[needs])
        except Exception as error:
            problem = cause(error)
            continue
        if function is not given or abs(good - bad) > 0:
            return Metric(name, formula, needs, maximise=function is not given or good > bad, takes_weights=weighted)
    raise InputError(f"Cannot use {name} as a metric: {problem}. It must take (y_true, y_pred) and return a number.")


def _probes(task: Task, y: Array) -> dict[str, tuple[Array, Array]]:
    random = np.random.default_rng(0)
    if not task.classifies:
        near = 0.9 * y + 0.1 * y.mean()  # deviances refuse a prediction of zero
        return {"values": (near[:, None], random.permutation(near)[:, None])}
    good = np.where(random.random(len(y)) < 0.05, random.permutation(y), y)  # ratios refuse a perfect one
    bad = np.where(random.random(len(y)) < 0.7, (y + 1) % task.width, random.integers(task.width, size=len(y)))
    blur = random.dirichlet(np.ones(task.width), len(y))
    return {
        "labels": (good, bad),
        "probabilities": (0.9 * task.as_columns(good) + 0.1 * blur, 0.9 * task.as_columns(bad) + 0.1 * blur),
    }


def _label_options(function: Any, stated: dict[str, Any], task: Task, labels: Array, needs: str) -> dict[str, Any]:
    """The positive class and the list of classes, for a function that takes them and has not been given them."""
    takes, options = _parameters(function), {}
    if "pos_label" in takes and task.width == 2:
        options["pos_label"] = labels[task.positive]
    if "labels" in takes and needs == "probabilities" and task.width > 2:  # the scored rows may lack one
        options["labels"] = np.sort(labels)
    return {name: value for name, value in options.items() if name not in stated}


def _needs(scorer: Any) -> str:
    return "labels" if np.atleast_1d(scorer._response_method)[0] == "predict" else "probabilities"


def _as_scorer(scorer: Any, task: Task) -> Iterator[tuple[str, Callable[..., float]]]:
    """The scorer itself does the work, so its `response_method`, its sign and its arguments all hold."""
    if not task.classifies:
        yield "values", partial(_call_scorer, scorer, _GivenValues(), None)
        return
    needs = _needs(scorer)
    kind = _GivenClasses if "predict_proba" in np.atleast_1d(scorer._response_method) else _GivenMargins
    for labels in (np.array(task.labels), _numbered(task)):
        told = copy.copy(scorer)
        told._kwargs = scorer._kwargs | _label_options(scorer._score_func, scorer._kwargs, task, labels, needs)
        yield needs, partial(_call_scorer, told, kind(labels), labels)


def _call_scorer(scorer: Any, given: Any, labels: Array | None, y: Array, predicted: Array, **weights: Array) -> float:
    from sklearn import config_context

    with config_context(enable_metadata_routing=False, skip_parameter_validation=True):
        return scorer(given, predicted, y if labels is None else labels[y], **weights)


def _numbered(task: Task) -> Array:
    """Class numbers: of two, the positive one is 1."""
    return (np.arange(2) == task.positive).astype(int) if task.width == 2 else task.class_ranks


def _as_function(
    function: Any, task: Task, probes: dict[str, tuple[Array, Array]], y: Array
) -> Iterator[tuple[str, Callable[..., float]]]:
    """The ways of calling it, from the likeliest."""
    if not task.classifies:
        yield "values", function
        return
    scorers = [get_scorer(name) for name in get_scorer_names()]
    known = [_needs(scorer) for scorer in scorers if scorer._score_func is getattr(function, "func", function)]
    for needs in known[:1] or ("probabilities", "labels"):
        calls = []
        for labels in (np.array(task.labels), _numbered(task)):
            options = _label_options(function, getattr(function, "keywords", {}), task, labels, needs)
            calls.append(partial(_call_function, partial(function, **options), labels, task.positive))
        # roc_auc_score, and whatever wraps it, takes the later label as positive whatever it is called.
        if (
            needs == "probabilities"
            and task.width == 2
            and "pos_label" not in options | getattr(function, "keywords", {})
        ):
            calls = calls[_ignores_names(function, task, y, probes[needs][0][:, 1]) :]
        yield from ((needs, call) for call in calls)


def _ignores_names(function: Any, task: Task, y: Array, chances: Array) -> bool:
    labels = np.array(task.labels)
    try:
        return bool(np.isclose(function(labels[y], chances), function(labels.argsort().argsort()[y], chances)))
    except Exception:
        return False


def _call_function(function: Any, labels: Array, positive: int, y: Array, predicted: Array, **weights: Array) -> float:
    if predicted.ndim == 1:
        return function(labels[y], labels[predicted], **weights)
    return function(labels[y], predicted[:, positive if len(labels) == 2 else np.argsort(labels)], **weights)


def _score_samples(
    call: Callable[..., float], weighted: bool, task: Task, y: Array, predicted: Array, weights: Array
) -> Array:
    def score(weight: Array) -> float:
        rows = np.flatnonzero(weight)
        if not (weight % 1).any() and (weight.max() <= 1 or not weighted):
            rows = np.repeat(rows, weight[rows].astype(int))
            return call(y[rows], predicted[rows])
        if not weighted:
            raise InputError(f"With {option('weight')}, your metric needs a sample_weight argument.")
        return call(y[rows], predicted[rows], sample_weight=weight[rows])

    def score_of_sample(weight: Array) -> float:
        try:
            return score(weight)
        except ValueError:  # a resample can lack a class
            return np.nan

    return np.array([score(weights[0]), *map(score_of_sample, weights[1:])], dtype=float)
