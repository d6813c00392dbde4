"""scikit-learn's rules for X, y and weights, applied without forcing tables into numbers."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from autostack.errors import InputError


def checked_rows(estimator: Any, X: Any, reset: bool, sparse: bool) -> Any:
    """Frames pass as they are; anything else becomes a 2-D array or, if `sparse`, a CSR matrix."""
    if hasattr(X, "columns"):
        if reset:
            estimator.n_features_in_ = len(X.columns)
            vars(estimator).pop("feature_names_in_", None)
            if all(isinstance(name, str) for name in X.columns):
                estimator.feature_names_in_ = np.array(X.columns, dtype=object)
        return X
    if isinstance(X, list) and X and isinstance(X[0], list | tuple) and any(isinstance(cell, str) for cell in X[0]):
        X = np.array(X, dtype=object)
    X = check_array(
        X, accept_sparse="csr" if sparse else False, dtype=None, ensure_all_finite=False, estimator=estimator
    )
    if reset or not hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def checked_target(estimator: Any, X: Any, y: Any) -> np.ndarray:
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype) and not y.isna().any():
        y = np.array(y.tolist(), dtype=None if y.dtype.kind in "biuf" else object)  # or labels would become floats
        y = pd.Series(y).infer_objects().to_numpy()
    y = column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    if not is_classifier(estimator):
        return check_array(y, dtype=float, ensure_2d=False, input_name="y")
    if pd.isna(y).any():
        raise InputError("Input y contains NaN. Remove the rows without a target.")
    check_classification_targets(y)
    return y


def checked_weights(X: Any, sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, dtype=float, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (row_count(X),):
        raise InputError(f"sample_weight has the shape {weights.shape}; it needs one weight per row.")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must not be negative, and needs at least one non-zero weight.")
    return weights


def with_role_columns(X: pd.DataFrame, given: dict[str, Any], y_name: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """X with the target, weights and groups as further columns, and each one's name."""
    named = isinstance(y_name, str)
    if named and y_name in X and np.array_equal(X[y_name], given["target"]):
        raise InputError(f"X still holds the target {y_name!r}. Drop that column from X.")
    frame, columns = X.reset_index(drop=True), {}
    for role, values in given.items():
        if values is not None:
            if len(values) != len(frame):
                raise InputError(f"X has {len(frame):,} rows, and {role}s {len(values):,}. They must match.")
            column = y_name if role == "target" and named else role
            while column in frame:
                column += "_"
            frame[column], columns[role] = values if isinstance(values, pd.Categorical) else np.asarray(values), column
    return frame, columns


def row_count(X: Any) -> int:
    return X.shape[0] if scipy.sparse.issparse(X) else len(X)
