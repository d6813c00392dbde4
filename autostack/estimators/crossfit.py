"""Any scikit-learn estimators through the one fold loop, on any splits."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from autostack.crossfit.block import Block
from autostack.crossfit.cache import FitCache
from autostack.crossfit.digest import digest
from autostack.crossfit.keys import dataset_key
from autostack.crossfit.loop import FoldModel, mean_prediction
from autostack.crossfit.runner import Runner
from autostack.data.dataset import Dataset
from autostack.data.folds import FixedSplits, FoldPlan, Split, Splitter
from autostack.data.rows import Rows
from autostack.data.task import Task
from autostack.errors import InputError, log
from autostack.estimators.inputs import checked_target, checked_weights, row_count
from autostack.execution.executors import InlineExecutor, LocalExecutor
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.learners.own import output_method, own_learner, weight_argument
from autostack.options import OPTIONS, Option, documented
from autostack.tracking.autolog import autologging_paused


def raw_rows(X: Any) -> Rows:
    return Rows(np.empty((row_count(X), 0), dtype=np.float32), raw=X)


def raw_dataset(owner: Any, X: Any, y: Array, weights: Array | None) -> tuple[Dataset, Array | None]:
    """The rows for estimators that read X themselves, and the classes if `owner` is a classifier."""
    classes, task = None, Task("regression")
    if is_classifier(owner):
        classes, y = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has one class only. A classifier needs at least two.")
        task = Task("binary" if len(classes) == 2 else "multiclass", labels=list(classes))
    return Dataset(raw_rows(X), y, weights, task, np.zeros(0, dtype=int), Splitter(y)), classes


def fold_plan(cv: Any, data: Dataset, groups: Any) -> FoldPlan:
    """As scikit-learn reads `cv`, except that a fold count keeps groups together."""
    if groups is not None and (cv is None or isinstance(cv, int)):
        cv = (StratifiedGroupKFold if data.task.classifies else GroupKFold)(cv or 5)
    splitter = check_cv(cv, data.y, classifier=data.task.classifies)
    everyone = np.arange(len(data.y))
    plan = [Split(everyone[train], everyone[held]) for train, held in splitter.split(data.rows.raw, data.y, groups)]
    keys = np.asarray(groups)
    if groups is not None and any(np.isin(keys[held], keys[train]).any() for train, held in plan):
        raise InputError(f"{cv!r} puts a group on both sides of a split. Pass a fold count or a group splitter as cv.")
    return plan


def as_learner(
    name: str, estimator: Any, data: Dataset, method: str = "auto", view: tuple[str, ...] = (), in_stack: bool = True
) -> Learner:
    if data.weights is not None and not weight_argument(estimator):
        log.warning(f"{name} takes no sample weights, so it is fitted without them.")
    learner = own_learner(name, estimator, output_method(estimator, data.task.classifies, method), view, False)
    return replace(learner, params={**learner.params, "drops_first": in_stack})


def cross_fit(
    learners: Sequence[Learner],
    data: Dataset,
    plan: FoldPlan,
    refit: bool = False,
    n_jobs: int | None = None,
    memory: Any = None,
    verbose: int = 0,
) -> list[tuple[Array, list[FoldModel]]]:
    """Each learner's OOF predictions and the models for new rows: the fold models, or one refit on every row."""
    covered = np.unique(np.concatenate([side for split in plan for side in split]))
    splits = plan + [Split(covered if data.rows.below is not None else np.arange(len(data.y)), covered[:0])] * refit
    data = replace(data, splitter=FixedSplits(data.y, splits=splits))
    folder = getattr(memory, "location", memory)
    cache, key = (
        (FitCache(Path(folder)), digest((dataset_key(data), data.rows.below, splits))) if folder else (None, "")
    )
    workers = min(effective_n_jobs(n_jobs), len(splits) * len(learners))
    executor = LocalExecutor(data, workers) if workers > 1 else InlineExecutor(data)
    blocks = [Block(learner.name, len(splits)) for learner in learners]
    if verbose:
        print(f"Fitting {', '.join(block.learner for block in blocks)} on {len(splits)} splits", file=sys.stderr)
    with Runner(data, key, cache, executor) as runner, autologging_paused():
        oof = runner.complete(zip(blocks, learners, strict=True))
        models = [runner.models(block, {}, len(plan) if refit else None) for block in blocks]
    return list(zip(oof, models, strict=True))


@documented(
    estimator=Option("", "estimator", "Any scikit-learn classifier or regressor."),
    X_test=Option("", "DataFrame or array", "New rows to predict."),
    method=OPTIONS["stack_method"],
)
def out_of_fold(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any = None,
    cv: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    method: str = "auto",
    n_jobs: int | None = None,
) -> tuple[Array, Array | None]:
    """Cross-fit one estimator. A classifier gives a column per class, in sorted order; a regressor a flat array.

    {parameters}

    Returns
    -------
    oof : ndarray
        The out-of-fold predictions for X; NaN in rows that were never held out.
    test : ndarray or None
        The mean of the fold models' predictions for X_test.
    """
    data, classes = raw_dataset(estimator, X, checked_target(estimator, X, y), checked_weights(X, sample_weight))
    learner = as_learner(type(estimator).__name__, estimator, data, method, in_stack=False)
    ((oof, models),) = cross_fit([learner], data, fold_plan(cv, data, groups), n_jobs=n_jobs)
    if classes is not None and learner.params["method"] == "predict":
        raise InputError("Labels cannot be averaged. Use a classifier with predict_proba or decision_function.")
    test = None if X_test is None else mean_prediction(models, raw_rows(X_test))
    return (oof, test) if oof.shape[1] > 1 else (oof[:, 0], None if test is None else test[:, 0])
