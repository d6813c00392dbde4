"""One fixed stack of any scikit-learn estimators."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils import Bunch, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from autostack.crossfit.loop import mean_prediction
from autostack.data.inference import fit_schema
from autostack.data.reading import as_table
from autostack.encoding.encoders import joined
from autostack.errors import InputError
from autostack.estimators.crossfit import as_learner, cross_fit, fold_plan, raw_dataset, raw_rows
from autostack.estimators.inputs import checked_rows, checked_target, checked_weights
from autostack.learners.arrays import Array, padded
from autostack.meta.learners import PASSTHROUGH
from autostack.options import Option, documented
from autostack.stack.levels import Stacking
from autostack.tracking.autolog import autologging_paused


def _final_has(method: str) -> Any:
    return lambda stack: hasattr(getattr(stack, "final_estimator_", stack._final()), method)


def _is_complete_and_numeric(X: Any) -> bool:
    """Such a table passes through as it is, as in scikit-learn. Any other is encoded as in a search."""
    if scipy.sparse.issparse(X):
        return True
    frame = as_table(X).frame
    return all(kind.kind in "biuf" for kind in frame.dtypes) and not frame.isna().any(axis=None)


_DOCSTRING = """One fixed stack: scikit-learn's Stacking{kind}, with groups, forward splits, more levels and a cache.

{{parameters}}

Attributes
----------
estimators_ : list
    For each member, its fold models; with `refit`, its one model.
named_estimators_ : Bunch
    The same, by name.
final_estimator_ : estimator
    The fitted meta-learner.
oof_predictions_ : ndarray
    The out-of-fold columns that it was fitted on; NaN in rows that were never held out.

Examples
--------
>>> from sklearn.datasets import {table}
>>> from sklearn.neighbors import KNeighbors{kind}
>>> from sklearn.tree import DecisionTree{kind}
>>> from autostack import Stack{kind}
>>> X, y = {table}(return_X_y=True)
>>> members = [("neighbours", KNeighbors{kind}()), ("tree", DecisionTree{kind}())]
>>> Stack{kind}(members).fit(X, y).predict(X[:3]).shape
(3,)
"""
_VERBOSE = Option("", "int", "Above zero, each level says when it starts.")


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
        except TypeError, ValueError, LookupError:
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

    @documented()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members on each split, and the meta-learner on their out-of-fold predictions.

        {parameters}

        Returns
        -------
        self : object
        """
        levels, X = self._checked_levels(), self._rows(X, reset=True)
        data, classes = raw_dataset(self, X, checked_target(self, X, y), checked_weights(X, sample_weight))
        plan = fold_plan(self.cv, data, groups)
        first, *middle = (
            [
                as_learner(name, member, data, self.stack_method, ("predictions",) * (depth > 0))
                for name, member in level
            ]
            for depth, level in enumerate(levels)
        )
        fit = partial(cross_fit, refit=self.refit, n_jobs=self.n_jobs, memory=self.memory, verbose=self.verbose)
        oof, self._members = zip(*fit(first, data, plan), strict=True)

        view: tuple[str, ...]
        self._schema, view = None, ("predictions", "table") if self.passthrough else ("predictions",)
        if self.passthrough and not _is_complete_and_numeric(X):
            self._schema, rows = fit_schema(as_table(X), {}, {})
            data, view = (
                replace(data, rows=rows, cardinalities=self._schema.cardinalities),
                ("predictions", *PASSTHROUGH),
            )
        final = as_learner("final_estimator", self._final(), data, view=view)
        with autologging_paused():
            stacking = Stacking(data, oof, [(level, plan) for level in middle], final, self.passthrough, fit)
            self._upper = stacking.fit()

        self.oof_predictions_, self.final_estimator_ = stacking.data.rows.below, self._upper.final.model.estimator
        names = [name for level in levels for name, _ in level]
        fitted = [[each.model for each in models] for level in (self._members, *self._upper.middle) for models in level]
        self.estimators_ = [
            models[0].estimator if self.refit else [each.estimator for each in models] for models in fitted
        ]
        self.named_estimators_ = Bunch(**dict(zip(names, self.estimators_, strict=True)))
        self.stack_method_ = [models[0].method for models in fitted]
        if classes is not None:
            self.classes_ = classes
        return self

    def _meta_input(self, X: Any) -> Any:
        check_is_fitted(self, "final_estimator_")
        rows = raw_rows(X := self._rows(X, reset=False))
        predictions = [mean_prediction(models, rows) for models in self._members]
        below = self._upper.final_input(self._schema.conform(as_table(X)) if self._schema else rows, predictions)
        return joined([encoder.transform(below) for encoder in self._upper.final.encoders])

    @documented()
    def transform(self, X: Any) -> Any:
        """Compute what the final estimator reads for these rows.

        {parameters}

        Returns
        -------
        columns : ndarray of shape (n_rows, n_columns)
        """
        return self._meta_input(X)

    @documented(input_features=Option("", "array-like", "Not used."))
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives.

        {parameters}

        Returns
        -------
        names : ndarray of str
        """
        check_is_fitted(self, "final_estimator_")
        prefix, count = type(self).__name__.lower(), self.final_estimator_.n_features_in_
        return np.array([f"{prefix}{number}" for number in range(count)], dtype=object)

    @documented()
    def predict(self, X: Any) -> Array:
        """Predict labels or values.

        {parameters}

        Returns
        -------
        predictions : ndarray of shape (n_rows,)
        """
        below = self._meta_input(X)
        predicted = self.final_estimator_.predict(below)
        return self.classes_[predicted] if is_classifier(self) else predicted

    @documented()
    def predict_members(self, X: Any) -> dict[str, Array]:
        """Predict with each member of the first level alone.

        {parameters}

        Returns
        -------
        predictions : dict
            Each member's labels or values.
        """
        check_is_fitted(self, "final_estimator_")
        rows, answers = raw_rows(self._rows(X, reset=False)), {}
        for name, models in zip(self.named_estimators_, self._members, strict=False):
            output = mean_prediction(models, rows)
            answers[name] = output[:, 0]
            if is_classifier(self):
                cut = {"predict_proba": 0.5, "decision_function": 0.0}.get(models[0].model.method)
                single = output[:, 0].round().clip(0, len(self.classes_) - 1) if cut is None else output[:, 0] > cut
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


@documented(verbose=_VERBOSE)
class StackClassifier(ClassifierMixin, _Stack):
    __doc__ = _DOCSTRING.format(kind="Classifier", table="load_iris")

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
    @documented()
    def predict_proba(self, X: Any) -> Array:
        """Predict each class's probability.

        {parameters}

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
        """
        below = self._meta_input(X)
        return padded(self.final_estimator_.predict_proba(below), self.final_estimator_.classes_, len(self.classes_))

    @available_if(_final_has("decision_function"))
    @documented()
    def decision_function(self, X: Any) -> Array:
        """Compute the final estimator's scores.

        {parameters}

        Returns
        -------
        scores : ndarray
        """
        below = self._meta_input(X)
        return self.final_estimator_.decision_function(below)


@documented(verbose=_VERBOSE)
class StackRegressor(RegressorMixin, _Stack):
    __doc__ = _DOCSTRING.format(kind="Regressor", table="load_diabetes")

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
