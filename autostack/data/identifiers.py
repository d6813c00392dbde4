"""Telling codes and row numbers from measurements. A name is a hint, and never enough to leave a column out."""

import re

import numpy as np
import pandas as pd

from autostack.data.cells import random_rows

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|index|row|rownum|no\.?|nr|num|number|code|serial)$|^id[\W_]|^unnamed: 0$)"
    r"|[a-z](Id|ID|No|Number|Code)$"
)
_REFERENCE_NAME = re.compile(r"(?i:(^|[\W_])(id|zip|zipcode|postcode)$)|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|month|week|day|hour|time|t|age)s?($|[\W_])")
EXACT_INTEGERS = 2**53  # longer whole numbers are codes, or times in nanoseconds


def named_like_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name))


def named_like_reference(name: str) -> bool:
    """Such as store_id: it points to something, whose rows share its value."""
    return bool(_REFERENCE_NAME.search(name))


def kind_of_integers(name: str, cells: pd.Series, values: np.ndarray, padded: bool, targets: np.ndarray | None) -> str:
    """Number, category or identifier. `padded` cells have leading zeros, and `targets` has a row for each cell."""
    known = np.isfinite(values)
    present = values[known]
    too_long = bool(len(present)) and np.abs(present).max() >= EXACT_INTEGERS
    if len(present) < 10:
        return "category" if padded else "number"
    variety = (cells[known].nunique() if too_long else len(pd.unique(present))) / len(present)
    code_like = padded or too_long or named_like_reference(name)
    if variety <= 0.98:
        return "category" if code_like else "number"
    # Measurements that crowd a range this tightly would repeat. A counter does not, and it runs with the file.
    crowded = variety == 1 and np.ptp(present) < (3 if len(present) >= 50 else 1) * len(present)
    in_file_order = abs(np.sign(np.diff(present)).mean()) > 0.8
    if not (code_like or named_like_identifier(name)):
        return "identifier" if crowded and in_file_order and not _TIME_NAME.search(name) else "number"
    if crowded or (code_like and in_file_order and not too_long) or targets is None:
        return "identifier"
    if _predicts(present, targets[known], in_file_order):
        return "number"
    # Codes are all of one length. What spans magnitudes may be a measurement that counts only beside another.
    return "identifier" if code_like or in_file_order or present.max() < 10 * present.min() else "number"


def _predicts(values: np.ndarray, targets: np.ndarray, in_file_order: bool) -> bool:
    """An F-test of the target's mean across the column's quantiles."""
    from scipy.special import fdtrc

    if in_file_order and (np.diff(targets, axis=0) != 0).any(axis=1).mean() < 0.05:
        return False  # the file is sorted by label, and numbered afterwards
    rows = random_rows(len(values), 20_000)
    ranked, count = targets[rows][np.argsort(values[rows], kind="stable")], len(rows)
    ranked = ranked - ranked.mean(axis=0)
    for bins in (2, 8):
        between = sum(len(part) * part.mean(axis=0) ** 2 for part in np.array_split(ranked, bins))
        within = (ranked**2).sum(axis=0) - between + 1e-12
        if fdtrc(bins - 1, count - bins, between / (bins - 1) / within * (count - bins)).min() < 1e-3 / ranked.shape[1]:
            return True
    return False
