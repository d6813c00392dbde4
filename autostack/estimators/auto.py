"""The search as a scikit-learn estimator."""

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
from autostack.estimators.inputs import checked_rows, checked_target, checked_weights, with_role_columns
from autostack.oof.workers import core_count, spares
from autostack.search.store import ROOT
from autostack.search.summary import leaderboard_rows
from autostack.settings import Settings

if TYPE_CHECKING:
    from autostack.workflow.closing import Outcome


class _AutoStack(BaseEstimator):
    """Parameters are the options of `autostack search`; docs/reference.md lists them.

    `tracking=False` logs nothing to MLflow and leaves nothing on disk. `verbose=False` hides the progress.
    """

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
        positive: Any = None,
        drop: Any = None,
        types: Any = None,
        group: str | None = None,
        order_by: str | None = None,
        fold_column: str | None = None,
        weight: str | None = None,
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
        self.drop, self.types, self.weight = drop, types, weight
        self.group, self.order_by, self.fold_column = group, order_by, fold_column
        self.max_latency_ms, self.fit_timeout, self.jobs, self.seed = max_latency_ms, fit_timeout, jobs, seed
        self.name, self.tracking, self.tracking_uri = name, tracking, tracking_uri
        self.cluster, self.cache_gb, self.verbose = cluster, cache_gb, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, external: Any = None) -> Self:
        """`external` maps a name to OOF predictions made elsewhere, one per row of X."""
        started, options = time.monotonic(), self.get_params(deep=False)
        tracked, verbose, types = (options.pop(name) for name in ("tracking", "verbose", "types"))
        task = "classification" if is_classifier(self) else "regression"
        settings = Settings(**options, type=types, task=task, external=external)
        X = checked_rows(self, X, reset=True, sparse=False)
        if not settings.cluster:
            spares.start(min(core_count(settings.jobs), 4))

        from rich.console import Console

        from autostack.report.terminal import SearchProgress
        from autostack.workflow.claiming import Caller
        from autostack.workflow.searching import run_search

        table, labels = as_table(X), checked_target(self, X, y)
        given = {"target": labels, "weight": checked_weights(X, sample_weight), "group": groups}
        frame, roles = with_role_columns(table.frame, given, getattr(y, "name", None))
        with tempfile.TemporaryDirectory(prefix="autostack-", ignore_cleanup_errors=True) as scratch:
            progress = SearchProgress(Console(stderr=True, highlight=False) if verbose else None)
            caller = Caller(ROOT if tracked else Path(scratch), "api", started, progress, tracked, renames=True)
            self._keep(run_search(replace(table, frame=frame), replace(settings, **roles), caller), table.frame)
        if is_classifier(self):
            self.classes_ = np.unique(labels)
        return self

    def _keep(self, outcome: "Outcome", frame: pd.DataFrame) -> None:
        from autostack.workflow.oof_files import member_columns

        assembly, problem, self._package = outcome.assembly, outcome.assembly.project.problem, outcome.package
        self.stack_, self.summary_ = outcome.package.stack, outcome.summary
        self.stack_.schema.inputs = list(frame.columns)
        self.best_spec_, self.best_score_ = assembly.spec.to_json(), self.summary_["best"]["score"]
        self.estimate_, self.leaderboard_ = self.summary_["estimate"], pd.DataFrame(leaderboard_rows(self.summary_))

        def by_row(values: Any) -> pd.DataFrame:
            return pd.DataFrame(values).set_axis(problem.ids.index).reindex(range(len(frame))).set_axis(frame.index)

        oof = by_row(self.stack_.task.in_user_units(assembly.oof)).to_numpy()
        self.oof_predictions_ = oof if is_classifier(self) else oof[:, 0]
        self.oof_members_ = by_row(member_columns(assembly.member_oof, assembly.project))
        folds = fold_numbers(problem.dataset.splitter.plan(assembly.spec.folds), len(problem.ids))
        self.oof_folds_ = by_row(folds)[0].fillna(-1).to_numpy(dtype=int)

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "stack_")
        return checked_rows(self, X, reset=False, sparse=False)

    def predict(self, X: Any, external: Any = None) -> np.ndarray:
        rows = self._rows(X)
        return self.stack_.answers(self.stack_.outputs(rows, external), getattr(self, "classes_", None))

    def predict_members(self, X: Any) -> dict[str, np.ndarray]:
        """Each member's own labels or values."""
        rows = self._rows(X)
        return self.stack_.predict_members(rows)

    def export(self, folder: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write the best stack as `autostack export` does."""
        from autostack.workflow.assembly import check_destination

        check_is_fitted(self, "stack_")
        check_destination(Path(folder), overwrite)
        self._package.write(Path(folder))
        return Path(folder)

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


class AutoStackClassifier(ClassifierMixin, _AutoStack):
    """Searches for the best stack of classifiers. Parameters are the options of `autostack search`."""

    def predict_proba(self, X: Any, external: Any = None) -> np.ndarray:
        rows = self._rows(X)
        return self.stack_.predict_proba(rows, external)


class AutoStackRegressor(RegressorMixin, _AutoStack):
    """Searches for the best stack of regressors. Parameters are the options of `autostack search`."""
