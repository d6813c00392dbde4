"""Choosing a search's metric, which may be the user's own function."""

import inspect
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autostack.data.metrics import METRICS, Array, Metric, builtin_metric
from autostack.data.task import Task
from autostack.errors import InputError, cause
from autostack.settings import import_object


def choose_metric(wanted: Any, task: Task, y: Array) -> Metric:
    if wanted is None:
        return METRICS["log_loss" if task.classifies else "rmse"]
    metric = builtin_metric(wanted) or _own_metric(
        import_object(wanted) if isinstance(wanted, str) else wanted, task, y
    )
    if task.classifies == (metric.needs == "values"):
        fitting = [name for name, other in METRICS.items() if task.classifies != (other.needs == "values")]
        raise InputError(f"{metric.name} does not suit a {task.kind} task. Choose from {', '.join(fitting)}.")
    if metric.log_target and y.min() < 0:
        raise InputError(f"rmsle needs targets of at least 0, but {task.target!r} goes down to {y.min():g}. Use rmse.")
    if metric.loss == "relative" and (y == 0).any():
        raise InputError(f"mape divides by the target, and {task.target!r} holds zeros. Use mae.")
    return metric


def _own_metric(function: Any, task: Task, y: Array) -> Metric:
    """Two trial calls, on good and on bad predictions, show what the function takes and which way is better."""
    options = getattr(function, "_kwargs", {})
    function = getattr(function, "_score_func", function)  # a scikit-learn scorer
    name, problem = getattr(function, "__name__", "metric").strip("<>"), "it scores good and bad predictions alike"
    probes: dict[str, tuple[Array, Array]] = {}
    if task.classifies:
        wrong = (y + 1) % task.width
        blurred = [0.9 * task.as_columns(labels).astype(float) + 0.1 / task.width for labels in (y, wrong)]
        probes = {"probabilities": (blurred[0], blurred[1]), "labels": (y, wrong)}
    else:
        probes["values"] = (y[:, None], np.random.default_rng(0).permutation(y)[:, None])
    # Functions such as f1_score refuse words for labels, so class numbers are offered next.
    numbers = [int(label == task.positive) for label in range(2)] if task.width == 2 else list(range(task.width))
    for (needs, predictions), labels in itertools.product(probes.items(), (task.labels, numbers)):
        formula = partial(_call_own, partial(function, **options), needs, np.array(labels))
        try:
            good, bad = (Metric(name, formula, needs).score(task, y, predicted) for predicted in predictions)
        except Exception as error:
            problem = cause(error)
            continue
        if abs(good - bad) > 0:
            return Metric(name, formula, needs, maximise=good > bad)
    raise InputError(f"Cannot use {name} as a metric: {problem}. It must take (y_true, y_pred) and return a number.")


def _call_own(
    function: Callable[..., float], needs: str, labels: Array, task: Task, y: Array, predicted: Array, weights: Array
) -> Array:
    if task.classifies:
        y = labels[y]
        if needs == "labels":
            predicted = labels[predicted]
        elif task.width == 2:
            predicted = predicted[:, task.positive]
    weighted = "sample_weight" in inspect.signature(function).parameters

    def score(weight: Array) -> float:
        rows = np.flatnonzero(weight)
        if weighted:
            return function(y[rows], predicted[rows], sample_weight=weight[rows])
        if (weight % 1).any():
            raise InputError("With sample weights, your metric needs a sample_weight argument.")
        rows = np.repeat(rows, weight[rows].astype(int))
        return function(y[rows], predicted[rows])

    def score_of_sample(weight: Array) -> float:
        try:
            return score(weight)
        except ValueError:  # a resample can lack a class
            return np.nan

    return np.array([score(weights[0]), *map(score_of_sample, weights[1:])], dtype=float)
