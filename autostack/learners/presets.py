"""The table of base learners. Costs are nominal seconds on one core; only their ratios matter much."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from autostack.learners.base import Learner, Shape
from autostack.learners.boosting import fit_catboost, fit_lightgbm, fit_xgboost
from autostack.learners.encoders import MOST_SCREENED
from autostack.learners.forest import fit_forest
from autostack.learners.gaussian import EXACT_ROWS, fit_process
from autostack.learners.linear import fit_linear, fit_naive_bayes
from autostack.learners.network import fit_network
from autostack.learners.proximity import fit_neighbours, fit_svm

_LARGE = ("large_means", "topics")
NATIVE = ("codes", "numbers", *_LARGE)
ORDINAL = ("filled", "small_means", *_LARGE)
DENSE = ("scaled", "one_hot", *_LARGE)
RANGED = ("ranged", "one_hot", *_LARGE)
NARROW = ("scaled", "small_means", *_LARGE)
CURVES = ("ramps", *DENSE)
SCREENED = ("screened", "small_means", *_LARGE)
GENERATED = (*ORDINAL, "arithmetic", "pair_means", "axes")


def _boosting_cost(effort: float, added_columns: int) -> Callable[[Shape], float]:
    def cost(shape: Shape) -> float:
        columns = min(shape.columns, 200 + shape.columns / 3) + added_columns
        rows = shape.rows / max(1, shape.rows / 10_000) ** 0.2  # long tables take longer steps
        return effort * shape.outputs**0.8 * (0.03 + 1.2e-6 * rows * (columns + 12)) + 0.004 * added_columns

    return cost


def _lightgbm(
    name: str,
    view: tuple[str, ...],
    promise: float,
    effort: float,
    rate: float,
    leaves: int,
    leaf: int,
    share: float,
    **more: Any,
) -> Learner:
    params = {"rate": rate, "num_leaves": leaves, "min_data_in_leaf": leaf, "feature_fraction": share, **more}
    cost = _boosting_cost(effort, 30 if "arithmetic" in view else 0)
    return Learner(name, "lightgbm", fit_lightgbm, view, params, cost, promise, staged=True)


def _forest(name: str, family: str, view: tuple[str, ...], promise: float, effort: float, **params: Any) -> Learner:
    def cost(shape: Shape) -> float:
        # A random forest weighs every class at every threshold.
        classes = max(shape.outputs**0.2, 0 if params["extra"] else shape.outputs / 7)
        growing = effort * 1.4e-5 * shape.rows * (2 + min(shape.columns, 200) ** 0.5) * classes
        return 0.05 + growing + 2e-5 * shape.held

    return Learner(name, family, fit_forest, view, params, cost, promise, most_rows=50_000)


def _network(name: str, view: tuple[str, ...], promise: float, effort: float, **params: Any) -> Learner:
    def cost(shape: Shape) -> float:
        return effort * 0.015 * shape.rows**0.4 * (1 + shape.dense_columns / 300) * max(1, shape.rows / 10_000) ** 0.3

    return Learner(name, "mlp", fit_network, view, params, cost, promise, most_rows=200_000, staged=True)


def _process_cost(shape: Shape) -> float:
    solve = 4e-8 * shape.rows**2 if shape.rows <= EXACT_ROWS else 1.2e-4 * shape.rows
    return 0.55 * (0.12 + solve + 3e-5 * shape.held) * (1 + shape.columns / 300)


def _svm_cost(shape: Shape) -> float:
    return 0.01 + 2e-10 * shape.rows * (shape.rows + shape.held / 4) * (30 + shape.dense_columns)


def _neighbours_cost(shape: Shape) -> float:
    return 0.005 + 3e-9 * shape.rows * shape.held * (1 + shape.dense_columns / 100)


def _xgboost_cost(shape: Shape) -> float:
    return _boosting_cost(0.8, 0)(shape) + 2e-3 * shape.columns * shape.outputs  # it scans every column's bins


def _vicinity_cost(shape: Shape) -> float:
    return 0.1 + 4e-9 * shape.rows * (shape.rows + 2 * shape.held) + _boosting_cost(0.7, 3 * shape.outputs)(shape)


def _linear_cost(effort: float) -> Callable[[Shape], float]:
    return lambda shape: effort * (0.02 + 1e-7 * (shape.rows + shape.held) * shape.dense_columns * shape.outputs**0.7)


def _svm(name: str, view: tuple[str, ...], promise: float, c: float, reach: float) -> Learner:
    return Learner(name, "svm", fit_svm, view, {"c": c, "reach": reach}, _svm_cost, promise, 6_000, random=False)


def _process(name: str, view: tuple[str, ...], promise: float, **params: Any) -> Learner:
    return Learner(name, "gaussian_process", fit_process, view, params, _process_cost, promise, 30_000)


def _linear(name: str, view: tuple[str, ...], promise: float, effort: float) -> Learner:
    return Learner(name, "linear", fit_linear, view, {}, _linear_cost(effort), promise, 200_000, random=False)


def _screened(learner: Learner) -> Learner:
    """For wide tables only, where it reads few of the columns."""

    def cost(shape: Shape) -> float:
        kept = min(shape.columns, MOST_SCREENED)
        return learner.cost(replace(shape, columns=kept, dense_columns=kept))

    return replace(learner, cost=cost, least_columns=2 * MOST_SCREENED)


def _presets() -> Iterator[Learner]:
    """After the name and the view come the promise and, where presets of a family differ in it, the effort."""
    extra, bagged = {"extra_trees": True}, {"bagging_fraction": 0.8}
    yield _lightgbm("lightgbm", NATIVE, 1.3, 1.0, 0.06, 24, 10, 0.5, **bagged)
    yield replace(_lightgbm("lightgbm_shallow", ORDINAL, 1.5, 0.6, 0.08, 5, 5, 0.4, **bagged), best_rows=30_000)
    cautious = _lightgbm("lightgbm_cautious", GENERATED, 3.0, 0.6, 0.1, 6, 3, 0.15, lambda_l2=3.0, **bagged, **extra)
    yield replace(cautious, best_rows=30_000)
    yield replace(_lightgbm("lightgbm_generated", GENERATED, 2.5, 0.7, 0.05, 16, 10, 0.3, **bagged), best_rows=100_000)
    yield _lightgbm("lightgbm_generated_extra", GENERATED, 1.0, 0.9, 0.05, 32, 5, 0.4, **extra)
    yield replace(_lightgbm("lightgbm_stumps", ORDINAL, 0.6, 0.4, 0.15, 3, 10, 0.5), best_rows=30_000)
    yield _lightgbm("lightgbm_extra", ORDINAL, 0.4, 1.3, 0.06, 32, 3, 0.6, **extra)
    yield _lightgbm("lightgbm_deep", NATIVE, 0.4, 2.5, 0.03, 96, 5, 0.4, **bagged)
    leaves = {"linear_tree": True, "linear_lambda": 10.0}
    yield replace(
        _lightgbm("lightgbm_linear", NARROW, 1.0, 1.3, 0.08, 6, 20, 0.5, **leaves, **extra), most_rows=200_000
    )
    vicinity = _lightgbm("lightgbm_vicinity", (*ORDINAL, "vicinity"), 2.0, 1.0, 0.05, 12, 10, 0.4, **bagged, **extra)
    yield replace(vicinity, cost=_vicinity_cost, most_rows=20_000)

    yield _process("gaussian_process", NARROW, 2.5, steps=60, prior=0.5)
    yield _process("gaussian_process_curves", ("ramps", "one_hot", "ranged", *_LARGE), 2.5, steps=25, prior=3)
    yield _process("gaussian_process_even", RANGED, 1.3, prior=3)
    yield _process("gaussian_process_axes", ("ranged", "small_means", "axes", *_LARGE), 1.0, prior=2)
    yield _process("gaussian_process_bends", ("ramps", *NARROW), 0.8, steps=60, prior=0.3)
    yield _process("gaussian_process_rotated", NARROW, 0.6, rotate=True, prior=0.1)
    yield _process("gaussian_process_dense", DENSE, 0.5)

    yield _network("mlp", DENSE, 0.5, 1.2, rate=0.01, decay=0.2, dropout=0.05, smoothing=0.0)
    yield _network("mlp_deep", NARROW, 0.9, 1.0, depth=3, width=96)
    yield _network("mlp_curves", CURVES, 0.7, 1.5, rate=0.01, decay=0.3, dropout=0.1, smoothing=0.0)
    yield _network("mlp_curves_deep", CURVES, 1.2, 1.2, rate=0.01, depth=3, width=96)
    yield _network("mlp_noisy", RANGED, 0.6, 2.5, depth=3, width=128, noise=0.1, decay=0.3, smoothing=0.05)

    yield _forest("extra_trees", "extra_trees", ORDINAL, 0.45, 0.6, extra=True, share=0.5)
    yield _forest("extra_trees_axes", "extra_trees", (*ORDINAL, "axes"), 0.35, 0.8, extra=True, share=0.4)
    yield _forest("random_forest", "random_forest", ORDINAL, 0.2, 1.0, extra=False, share=0.33)
    yield _svm("svm", RANGED, 0.2, 8.0, 1.0)
    yield _svm("svm_wide", DENSE, 0.3, 2.0, 4.0)
    yield Learner("knn", "knn", fit_neighbours, RANGED, {"count": 16}, _neighbours_cost, 0.15, 20_000, random=False)
    yield _linear("linear", ("scaled", "one_hot", "large_means", "words"), 0.5, 1.0)
    yield _linear("linear_additive", CURVES, 0.5, 2.0)
    yield replace(_linear("naive_bayes", NARROW, 0.04, 0.3), family="naive_bayes", build=fit_naive_bayes)

    yield _screened(_lightgbm("lightgbm_screened", SCREENED, 1.5, 1.0, 0.06, 12, 5, 0.4, **bagged, **extra))
    yield _screened(_process("gaussian_process_screened", SCREENED, 2.0, prior=1))
    yield _screened(_linear("linear_screened", SCREENED, 1.0, 1.0))

    xgboost = {"rate": 0.05, "max_depth": 5, "subsample": 0.8, "colsample_bynode": 0.4, "min_child_weight": 0.5}
    yield Learner("xgboost", "xgboost", fit_xgboost, ORDINAL, xgboost, _xgboost_cost, 0.7, staged=True)
    catboost = {"rate": 0.06, "depth": 6, "border_count": 128, "rsm": 0.5}
    yield Learner(
        "catboost", "catboost", fit_catboost, ORDINAL, catboost, _boosting_cost(3.0, 0), 1.0, 300_000, staged=True
    )


PRESETS = {learner.name: learner for learner in _presets()}
PRESETS |= {
    f"{name}_log": replace(learner, name=f"{name}_log", log_target=True)
    for name, learner in PRESETS.items()
    if learner.family != "naive_bayes"
}
EXTRAS = ("catboost",)  # used only when asked for
OWN_LIBRARY = ("xgboost", "catboost")  # families named after the library that they need
