"""Choosing a search's metric, and checking that it suits the target."""

from typing import Any

from autostack.data.metrics import METRICS, Array, Metric, builtin_metric
from autostack.data.task import VARIANCE_POWERS, Task
from autostack.errors import InputError, listed, log, unknown
from autostack.settings import import_object


def users_metric(wanted: Any) -> Any:
    """The user's function or scorer; None when no metric is named, or a built-in one is."""
    if wanted is None or builtin_metric(wanted):
        return None
    if not isinstance(wanted, str):
        return wanted
    if ":" in wanted:
        return import_object(wanted)
    from sklearn.metrics import get_scorer, get_scorer_names

    if wanted not in get_scorer_names():
        raise unknown("metric", wanted, [*METRICS, *get_scorer_names()])
    return get_scorer(wanted)


def implied_task(wanted: Any) -> str | None:
    if metric := builtin_metric(wanted):
        return "regression" if metric.needs == "values" else "classification"
    home = getattr(getattr(wanted, "_score_func", wanted), "__module__", None)
    return "regression" if home == "sklearn.metrics._regression" and hasattr(wanted, "_score_func") else None


def choose_metric(wanted: Any, task: Task, y: Array) -> Metric:
    """`wanted` is None, a built-in metric's name, or what `users_metric` gave."""
    if wanted is None:
        return METRICS["log_loss" if task.classifies else "rmse"]
    if not (metric := builtin_metric(wanted)):
        from autostack.data.own_metrics import own_metric

        return own_metric(wanted, task, y)
    if task.classifies == (metric.needs == "values"):
        fitting = [name for name, other in METRICS.items() if task.classifies != (other.needs == "values")]
        raise InputError(f"{metric.name} does not suit a {task.kind} task. Choose from {', '.join(fitting)}.")
    if metric.log_target and y.min() < 0:
        raise InputError(f"rmsle needs targets of at least 0, but {task.target!r} goes down to {y.min():g}. Use rmse.")
    if metric.loss == "relative" and (y == 0).any():
        raise InputError(f"mape divides by the target, and {task.target!r} holds zeros. Use mae.")
    if metric.loss in VARIANCE_POWERS and y.min() < 0:
        raise InputError(f"{metric.name} needs targets of at least 0, but {task.target!r} goes down to {y.min():g}.")
    if metric.loss == "gamma" and y.min() == 0:
        raise InputError(f"gamma_deviance needs targets above 0, and {task.target!r} holds 0. Use tweedie_deviance.")
    if metric.name == "quadratic_kappa" and task.width > 2 and not task.ranks and isinstance(task.labels[0], str):
        log.warning(
            f"quadratic_kappa takes the classes in the order {listed(task.spellings)}. "
            "For another order, give the labels as numbers or as an ordered categorical."
        )
    return metric
