"""One fixed stack of any scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils import Bunch, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from autostack.data.folds import Split
from autostack.data.reading import as_table
from autostack.errors import InputError
from autostack.estimators.crossfit import as_learner, cross_fit, fold_plan, raw_dataset, raw_rows
from autostack.estimators.inputs import checked_rows, checked_target, checked_weights
from autostack.estimators.passthrough import Passthrough
from autostack.learners.arrays import Array, padded
from autostack.learners.encoders import joined
from autostack.oof.loop import FoldModel, mean_prediction


def _final_has(method: str) -> Any:
    return lambda stack: hasattr(getattr(stack, "final_estimator_", stack._final()), method)


class _Stack(TransformerMixin, BaseEstimator):
    estimators: Any
    final_estimator: Any
    cv: Any
    passthrough: bool
    refit: bool
    n_jobs: int | None
    memory: Any
    verbose: int
    stack_method = "auto"

    def _final(self) -> Any:
        if self.final_estimator is not None:
            return self.final_estimator
        return LogisticRegression() if is_classifier(self) else RidgeCV()

    def _levels(self) -> list[list[tuple[str, Any]]]:
        """`estimators` as a list of levels of named estimators; empty when it is malformed."""
        try:
            nested = isinstance(self.estimators[0], list) and not isinstance(self.estimators[0][0], str)
            given = self.estimators if nested else [self.estimators]
            levels = [[(name, member) for name, member in level] for level in given]
        except (TypeError, ValueError, LookupError):
            return []
        return levels if all(isinstance(name, str) for level in levels for name, _ in level) else []

    @property
    def named_estimators(self) -> Bunch:
        return Bunch(**{name: member for level in self._levels() for name, member in level})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for name, member in self.named_estimators.items() if deep else ():
            inner = member.get_params() if hasattr(member, "get_params") else {}
            params |= {name: member} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self.named_estimators.keys():
            levels = [[(name, params.pop(name, member)) for name, member in level] for level in self._levels()]
            self.estimators = levels if len(levels) > 1 else levels[0]
        return super().set_params(**params)

    def _checked_levels(self) -> list[list[tuple[str, Any]]]:
        names = [name for level in self._levels() for name, _ in level]
        levels = [[(name, member) for name, member in level if not isinstance(member, str)] for level in self._levels()]
        if not levels or not all(levels):
            raise InputError("estimators must be a list of (name, estimator) pairs, or one such list per level.")
        if len(set(names)) < len(names) or any("__" in name or name in self.get_params(deep=False) for name in names):
            raise InputError(f"Members need distinct names, without __, that are not arguments of the stack: {names}.")
        if isinstance(self.cv, str):
            raise InputError(f"cv={self.cv!r} is not supported: a stack is trained on out-of-fold predictions.")
        return levels

    def _rows(self, X: Any, reset: bool) -> Any:
        listed = isinstance(X, list | tuple) and X and isinstance(X[0], str | dict)
        if listed or (getattr(X, "ndim", 2) == 1 and X.dtype.kind in "OU"):
            return X  # documents, for members that vectorise them
        X = checked_rows(self, X, reset, sparse=True)
        names = list(getattr(self, "feature_names_in_", ()))
        if not reset and names and hasattr(X, "columns") and list(X.columns) != names:
            table = as_table(X)
            return X[[table.require(name) for name in names]]
        return X

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        levels, X = self._checked_levels(), self._rows(X, reset=True)
        data, classes = raw_dataset(self, X, checked_target(self, X, y), checked_weights(X, sample_weight))
        plan, total = fold_plan(self.cv, data, groups), len(data.y)
        self._passthrough = Passthrough.fit(data) if self.passthrough else None
        self._models: list[dict[str, list[FoldModel]]] = []
        rows = np.arange(total)  # those that every level so far has predicted
        for depth, level in enumerate(levels):
            learners = {name: as_learner(name, member, data, self.stack_method) for name, member in level}
            results = cross_fit(learners, data, plan, self.refit, self.n_jobs, self.memory, self.verbose)
            self._models.append({name: models for name, (_, models) in results.items()})
            columns = self._columns(depth, [oof for oof, _ in results.values()])
            kept = np.flatnonzero(~np.isnan(columns[:, 0]))
            rows = rows[kept]
            data = replace(data, rows=raw_rows(columns)).take(kept)
            plan = [Split(*(np.flatnonzero(np.isin(kept, side)) for side in split)) for split in plan]
            plan = [split for split in plan if len(split.train) and len(split.held)]
            if not plan and depth < len(levels) - 1:
                raise InputError("These splits leave no rows for the next level. Use more splits or fewer levels.")
        self.oof_predictions_ = np.full((total, columns.shape[1]), np.nan)
        self.oof_predictions_[rows] = columns[kept]
        final = replace(data, rows=raw_rows(self._with_passthrough(self.oof_predictions_, X)[rows]))
        learner = as_learner("final_estimator", self._final(), final)
        self.final_estimator_ = cross_fit({"": learner}, final, [], True, None)[""][1][0].model.estimator

        fitted = {
            name: [each.model.estimator for each in models] for level in self._models for name, models in level.items()
        }
        self.named_estimators_ = Bunch(**{name: models[0] if self.refit else models for name, models in fitted.items()})
        self.estimators_ = list(self.named_estimators_.values())
        self.stack_method_ = [models[0].model.method for level in self._models for models in level.values()]
        if classes is not None:
            self.classes_ = classes
        return self

    def _columns(self, depth: int, outputs: list[Array]) -> Array:
        """Of two classes' probabilities one says it all, so the first is dropped, as in scikit-learn."""
        redundant = [
            models[0].model.method == "predict_proba" and models[0].model.width == 2
            for models in self._models[depth].values()
        ]
        return np.hstack([output[:, int(drop) :] for output, drop in zip(outputs, redundant, strict=True)])

    def _with_passthrough(self, columns: Array, X: Any) -> Any:
        return joined([columns, self._passthrough.transform(X)]) if self._passthrough else columns

    def _meta_input(self, X: Any) -> Any:
        check_is_fitted(self, "final_estimator_")
        below = X = self._rows(X, reset=False)
        for depth, level in enumerate(self._models):
            below = self._columns(depth, [mean_prediction(models, raw_rows(below)) for models in level.values()])
        return self._with_passthrough(below, X)

    def transform(self, X: Any) -> Any:
        """What the final estimator reads for these rows."""
        return self._meta_input(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self, "final_estimator_")
        prefix, count = type(self).__name__.lower(), self.final_estimator_.n_features_in_
        return np.array([f"{prefix}{number}" for number in range(count)], dtype=object)

    def predict(self, X: Any) -> Array:
        below = self._meta_input(X)
        predicted = self.final_estimator_.predict(below)
        return self.classes_[predicted] if is_classifier(self) else predicted

    def predict_members(self, X: Any) -> dict[str, Array]:
        """Each first-level member's own labels or values."""
        check_is_fitted(self, "final_estimator_")
        rows, answers = raw_rows(self._rows(X, reset=False)), {}
        for name, models in self._models[0].items():
            output = mean_prediction(models, rows)
            answers[name] = output[:, 0]
            if is_classifier(self):
                single = (
                    output[:, 0].round().clip(0, len(self.classes_) - 1)
                    if models[0].model.method == "predict"
                    else output[:, 0] > 0
                )
                answers[name] = self.classes_[output.argmax(axis=1) if output.shape[1] > 1 else single.astype(int)]
        return answers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        members = [
            get_tags(member).input_tags
            for level in self._levels()[:1]
            for _, member in level
            if hasattr(member, "__sklearn_tags__")
        ]
        tags.input_tags.allow_nan = all(member.allow_nan for member in members)
        tags.input_tags.sparse = all(member.sparse for member in members)
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


class StackClassifier(ClassifierMixin, _Stack):
    """scikit-learn's StackingClassifier, plus groups, forward-only splits, more levels and a cache.

    `estimators` is a list of (name, estimator), or one such list per level. New rows get the mean of each member's
    fold models or, with `refit`, one fit on all rows. `memory` is a folder in which fold fits are cached.
    """

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        refit: bool = False,
        memory: Any = None,
    ) -> None:
        self.stack_method = stack_method
        self.estimators, self.final_estimator, self.cv = estimators, final_estimator, cv
        self.passthrough, self.refit, self.memory = passthrough, refit, memory
        self.n_jobs, self.verbose = n_jobs, verbose

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        below = self._meta_input(X)
        return padded(self.final_estimator_.predict_proba(below), self.final_estimator_.classes_, len(self.classes_))

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> Array:
        below = self._meta_input(X)
        return self.final_estimator_.decision_function(below)


class StackRegressor(RegressorMixin, _Stack):
    """scikit-learn's StackingRegressor, with the additions of `StackClassifier`."""

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        refit: bool = False,
        memory: Any = None,
    ) -> None:
        self.estimators, self.final_estimator, self.cv = estimators, final_estimator, cv
        self.passthrough, self.refit, self.memory = passthrough, refit, memory
        self.n_jobs, self.verbose = n_jobs, verbose
