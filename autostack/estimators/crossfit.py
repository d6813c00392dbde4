"""Any scikit-learn estimators through the one fold loop, on any splits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan, Split, Splitter
from autostack.data.schema import Rows
from autostack.data.task import Task
from autostack.errors import InputError, log
from autostack.estimators.inputs import checked_target, checked_weights, row_count
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.learners.own import output_method, own_learner, weight_argument
from autostack.oof import keys
from autostack.oof.cache import FitCache, pack, unpack_fit, unpack_model
from autostack.oof.loop import Fold, FoldFit, FoldModel, fit_fold, mean_prediction, out_of_fold_rows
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


def as_learner(name: str, estimator: Any, data: Dataset, method: str = "auto") -> Learner:
    if data.weights is not None and not weight_argument(estimator):
        log.warning(f"{name} takes no sample weights, so it is fitted without them.")
    return own_learner(name, estimator, output_method(estimator, data.task.classifies, method), (), in_search=False)


def _fit(learner: Learner, data: Dataset, split: Split) -> tuple[FoldFit, FoldModel]:
    return fit_fold(learner, Fold(data, split))


def cross_fit(
    learners: Mapping[str, Learner],
    data: Dataset,
    plan: FoldPlan,
    refit: bool,
    n_jobs: int | None,
    memory: Any = None,
    verbose: int = 0,
) -> dict[str, tuple[Array, list[FoldModel]]]:
    """Each learner's OOF predictions and the models for new rows: the fold models, or one refit on every row."""
    splits = plan + [Split(np.arange(len(data.y)), np.arange(0))] * refit
    jobs = [(name, fold) for name in learners for fold in range(len(splits))]
    done: dict[tuple[str, int], tuple[FoldFit, FoldModel]] = {}
    if cache := memory and FitCache(Path(getattr(memory, "location", memory))):
        data_key = keys.digest((keys.dataset_key(data), splits))
        block = {name: keys.block_key(data_key, learner) for name, learner in learners.items()}
        packs = {(name, fold): cache.read(block[name], fold) for name, fold in jobs}
        done = {job: (unpack_fit(packed), unpack_model(packed, {})) for job, packed in packs.items() if packed}
    missing = [job for job in jobs if job not in done]
    with autologging_paused():
        fits = Parallel(n_jobs, verbose=verbose, return_as="generator")(
            delayed(_fit)(learners[name], data, splits[fold]) for name, fold in missing
        )
        for (name, fold), (fit, model) in zip(missing, fits, strict=True):
            done[name, fold] = fit, model
            if cache:
                cache.write(block[name], fold, pack(fit, model, np.float64))
    results = {}
    for name in learners:
        folds = [done[name, fold] for fold in range(len(splits))]
        oof = out_of_fold_rows([fit for fit, _ in folds[: len(plan)]], plan, len(data.y)) if plan else np.empty((0, 0))
        results[name] = oof, [model for _, model in folds[-1 if refit else 0 :]]
    return results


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
    """The OOF predictions for X, and the mean of the fold models' predictions for X_test.

    A classifier gives a column per class, in sorted order; a regressor a flat array. Rows never held out are NaN.
    """
    data, classes = raw_dataset(estimator, X, checked_target(estimator, X, y), checked_weights(X, sample_weight))
    learner = as_learner(type(estimator).__name__, estimator, data, method)
    ((oof, models),) = cross_fit({"": learner}, data, fold_plan(cv, data, groups), False, n_jobs).values()
    if classes is not None and learner.params["method"] == "predict":
        raise InputError("Labels cannot be averaged. Use a classifier with predict_proba or decision_function.")
    test = None if X_test is None else mean_prediction(models, raw_rows(X_test))
    return (oof, test) if oof.shape[1] > 1 else (oof[:, 0], None if test is None else test[:, 0])
