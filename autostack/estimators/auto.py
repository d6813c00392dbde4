"""The search as a scikit-learn estimator."""

import copy
import sys
import tempfile
import time
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from autostack.data.folds import fold_numbers
from autostack.data.reading import as_table
from autostack.errors import InputError
from autostack.estimators.inputs import checked_rows, checked_target, checked_weights, with_role_columns
from autostack.execution.workers import spares
from autostack.options import OPTIONS, Option, documented
from autostack.search.store import ROOT
from autostack.search.summary import leaderboard_rows
from autostack.settings import Settings
from autostack.stack.methods import UncertaintyAndReasons
from autostack.stack.threshold import ThresholdRule

if TYPE_CHECKING:
    from autostack.workflow.finalize import Outcome


_DOCSTRING = """Search for the best stacked ensemble of {kind}s, as `autostack search` does.

{{parameters}}

Attributes
----------
best_spec_ : dict
    The winner's members, fold count, passthrough, meta-learner and depth.
best_score_ : float
    The winner's cross-validated score.
estimate_ : dict
    The score to expect on new rows: its `value`, and the ends `low` and `high` of a 95% interval for a test
    set of `test_rows` rows.
leaderboard_ : DataFrame
    The finished trials, the winner first.
importance_ : Series
    Each column's share of what moves the predictions, the largest first.
oof_predictions_ : ndarray
    The winner's out-of-fold predictions.
oof_members_ : DataFrame
    Its members' out-of-fold predictions.
oof_folds_ : ndarray
    The fold that held each row out, or -1.
study_ : optuna.Study
    A copy of the search's study, with every trial.
summary_ : dict
    What `autostack show --json` prints.
stack_ : FittedStack
    The winner, as `autostack.load` returns it.

Examples
--------
>>> from sklearn.datasets import {table}
>>> from autostack import {name}
>>> X, y = {table}(return_X_y=True, as_frame=True)
>>> search = {name}(trials=2, models="linear", tracking=False, verbose=False).fit(X, y)
>>> search.predict(X[:3]).shape
(3,)
"""


class _AutoStack(UncertaintyAndReasons, BaseEstimator):
    def __init__(
        self,
        trials: int | None = None,
        *,
        time: float | None = None,
        metric: Any = None,
        models: Any = None,
        metas: Any = None,
        folds: Any = None,
        levels: Any = None,
        sampler: Any = None,
        positive: Any = None,
        drop: Any = None,
        types: Any = None,
        validation: str = Settings.validation,
        group: str | None = None,
        order_by: str | None = None,
        gap: str | float | None = None,
        fold_column: str | None = None,
        weight: str | None = None,
        exposure: str | None = None,
        monotone: Any = None,
        max_latency_ms: float | None = None,
        fit_timeout: float | None = None,
        jobs: int | None = None,
        seed: int = Settings.seed,
        name: str | None = None,
        tracking: bool = True,
        tracking_uri: str | None = None,
        cluster: Any = None,
        cache_gb: float = Settings.cache_gb,
        verbose: bool = True,
    ) -> None:
        self.trials, self.time, self.metric, self.positive = trials, time, metric, positive
        self.models, self.metas, self.folds, self.levels = models, metas, folds, levels
        self.sampler, self.gap, self.exposure, self.monotone = sampler, gap, exposure, monotone
        self.drop, self.types, self.weight, self.validation = drop, types, weight, validation
        self.group, self.order_by, self.fold_column = group, order_by, fold_column
        self.max_latency_ms, self.fit_timeout, self.jobs, self.seed = max_latency_ms, fit_timeout, jobs, seed
        self.name, self.tracking, self.tracking_uri = name, tracking, tracking_uri
        self.cluster, self.cache_gb, self.verbose = cluster, cache_gb, verbose

    @documented(external=OPTIONS["external"]._replace(text="By name, members' OOF predictions made elsewhere."))
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, external: Any = None) -> Self:
        """Run the search, and keep its winner.

        {parameters}

        Returns
        -------
        self : object
        """
        started, options = time.monotonic(), self.get_params(deep=False)
        tracked, verbose, types = (options.pop(name) for name in ("tracking", "verbose", "types"))
        task = "classification" if is_classifier(self) else "regression"
        settings = Settings(**options, type=types, task=task, external=external)
        X = checked_rows(self, X, reset=True, sparse=False)
        if not settings.cluster:
            spares.start(settings.jobs)

        from rich.console import Console

        from autostack.report.terminal import SearchProgress
        from autostack.search.study import study_in_memory
        from autostack.workflow.kept_search import KeptSearch
        from autostack.workflow.locking import Caller
        from autostack.workflow.publishing import study_journal
        from autostack.workflow.searching import run_search

        table, labels = as_table(X), checked_target(self, X, y)
        ordered = getattr(getattr(y, "dtype", None), "ordered", False)
        given = {
            "target": pd.Categorical(labels, dtype=y.dtype) if ordered else labels,
            "weight": checked_weights(X, sample_weight),
            "group": groups,
        }
        frame, roles = with_role_columns(table.frame, given, getattr(y, "name", None))
        with tempfile.TemporaryDirectory(prefix="autostack-", ignore_cleanup_errors=True) as scratch:
            progress = SearchProgress(Console(stderr=True, highlight=False) if verbose else None)
            caller = Caller(ROOT if tracked else Path(scratch), "api", started, progress, tracked, renames=True)
            outcome = run_search(replace(table, frame=frame), replace(settings, **roles), caller)
            self._keep(outcome, table.frame)
            self.study_ = study_in_memory(study_journal(outcome.folder), outcome.folder.name)
            self._search = KeptSearch.of(outcome.folder, in_memory=not tracked)
        if is_classifier(self):
            self.classes_ = np.unique(labels)
        return self

    def _keep(self, outcome: Outcome, frame: pd.DataFrame) -> None:
        from autostack.workflow.oof_files import member_columns

        assembly, problem, self._export = outcome.assembly, outcome.assembly.project.problem, outcome.export
        self.stack_, self.summary_ = outcome.export.stack, outcome.summary
        self.stack_.schema.inputs = list(frame.columns)
        self.best_spec_, self.best_score_ = assembly.spec.to_json(), self.summary_["best"]["score"]
        self.estimate_, self.leaderboard_ = self.summary_["estimate"], pd.DataFrame(leaderboard_rows(self.summary_))

        self.importance_ = pd.Series(self.stack_.importance, name="importance")

        def by_row(values: Any) -> pd.DataFrame:
            return pd.DataFrame(values).set_axis(problem.ids.index).reindex(range(len(frame))).set_axis(frame.index)

        oof = by_row(problem.dataset.in_user_units(assembly.oof)).to_numpy()
        self.oof_predictions_ = oof if is_classifier(self) else oof[:, 0]
        self.oof_members_ = by_row(member_columns(assembly.member_oof, self.stack_.task, problem.dataset.rows))
        folds = fold_numbers(problem.dataset.splitter.plan(assembly.spec.folds), len(problem.ids))
        self.oof_folds_ = by_row(folds)[0].fillna(-1).to_numpy(dtype=int)

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "stack_")
        is_records = isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict))
        return X if is_records else checked_rows(self, X, reset=False, sparse=False)

    @documented()
    def predict(self, X: Any, external: Any = None, threshold: float | None = None) -> np.ndarray:
        """Predict labels or values. One dict is one row.

        {parameters}

        Returns
        -------
        predictions : ndarray of shape (n_rows,)
        """
        rows = self._rows(X)
        stack = self.stack_.with_threshold(threshold)
        return stack.answers(stack.outputs(rows, external), getattr(self, "classes_", None))

    def _predicted(self, X: Any, external: Any) -> Any:
        rows = self._rows(X)
        return self.stack_._predicted(rows, external)

    @documented()
    def predict_members(self, X: Any) -> dict[str, np.ndarray]:
        """Predict with each member alone.

        {parameters}

        Returns
        -------
        predictions : dict
            Each member's labels or values.
        """
        rows = self._rows(X)
        return self.stack_.predict_members(rows)

    @documented()
    def export(
        self,
        folder: str | PathLike[str] | None = None,
        overwrite: bool = False,
        *,
        onnx: str | PathLike[str] | None = None,
        trial: int | None = None,
        compact: bool = False,
        register: str | None = None,
        cost: Any = None,
        min_recall: float | None = None,
        min_precision: float | None = None,
        threshold: float | None = None,
    ) -> Path:
        """Write a stack as an MLflow model folder, an ONNX file or both, as `autostack export` does.

        {parameters}

        Returns
        -------
        path : Path
            The folder, or without one the file.
        """
        from autostack.report.wording import threshold_line
        from autostack.workflow.exporting import export_search
        from autostack.workflow.guard import check_export_folder
        from autostack.workflow.onnx_export import check_onnx, write_outputs

        check_is_fitted(self, "stack_")
        if register and not self.tracking:
            raise InputError("register= needs a search that was logged to MLflow. Fit with tracking=True.")
        rule, packaged = ThresholdRule(cost, min_recall, min_precision, threshold), self._export
        out, file = (Path(path) if path else None for path in (folder, onnx))
        if not (written := out or (None if register else file)):
            raise InputError("Name the folder to write" + ("." if register else ", or a file with onnx=."))
        if out:
            check_export_folder(out, overwrite)
        if trial is not None or compact or rule.given or file:
            with self._search.opened() as search:
                number = self.summary_["best"]["number"] if trial is None else trial
                if file:
                    check_onnx(search, number, file)
                packaged = export_search(search, number, compact, rule, self.stack_.schema.inputs)
        write_outputs(packaged, out, file)
        if rule.given and self.verbose:
            print(threshold_line(packaged.stack), file=sys.stderr)
        if register:
            from autostack.workflow.publishing import register_export_apart

            with self._search.opened() as search:
                register_export_apart(search, self.tracking_uri, written, register)
        return written

    @documented(file=Option("", "str or path", "The HTML page to write."))
    def report(self, file: str | PathLike[str], features: tuple[str, str] | None = None) -> Path:
        """Write one HTML page on the winner, as `autostack report` does.

        {parameters}

        Returns
        -------
        file : Path
        """
        from autostack.workflow.reporting import write_full_report

        check_is_fitted(self, "stack_")
        with self._search.opened() as search:
            write_full_report(search, Path(file), list(features or ()))
        return Path(file)

    def __sklearn_clone__(self) -> Self:
        """A Dask client is a connection, which clones share."""
        shallow = copy.copy(self)
        shallow.cluster = None
        return BaseEstimator.__sklearn_clone__(shallow).set_params(cluster=self.cluster)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"cluster": getattr(getattr(self.cluster, "scheduler", None), "address", self.cluster)}

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def _repr_html_inner(self) -> str:
        if not hasattr(self, "summary_"):
            return super()._repr_html_inner()
        from autostack.report.page import answer_html

        board = self.leaderboard_[["trial", "score", "meta", "folds", "passthrough", "levels", "models"]].head(5)
        return f"<h4>{type(self).__name__}</h4>{answer_html(self.summary_)}{board.to_html(index=False, border=0)}"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time is not None
        return tags


@documented()
class AutoStackClassifier(ClassifierMixin, _AutoStack):
    __doc__ = _DOCSTRING.format(kind="classifier", name="AutoStackClassifier", table="load_iris")

    @documented()
    def predict_proba(self, X: Any, external: Any = None) -> np.ndarray:
        """Predict each class's probability.

        {parameters}

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        rows = self._rows(X)
        return self.stack_.predict_proba(rows, external)


@documented()
class AutoStackRegressor(RegressorMixin, _AutoStack):
    __doc__ = _DOCSTRING.format(kind="regressor", name="AutoStackRegressor", table="load_diabetes")
