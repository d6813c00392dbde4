"""From the target column to a task: numbers or classes, the labels, and which one is positive."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import MISSING, case_matters
from autostack.data.inference import Cells
from autostack.data.numbers import TRUTHS, NumberFormat, spell
from autostack.data.table import Table
from autostack.data.task import Task, label_key
from autostack.errors import InputError, listed, log, option, unknown
from autostack.settings import MAX_CLASSES

MOST_GUESSED_CLASSES = 20
LONGEST_RATING_SCALE = 11  # 0 to 10
RARE = 0.4  # of the rows. Between two classes that are nearer to even, chance would decide which is the rarer.
_YES = {"1", "y", "t", "positive", "pos", "+", "+1", "ja", "oui", "si", "sí"} | {
    word for word in TRUTHS if TRUTHS[word]
}
_NO = {"0", "-1", "n", "f", "negative", "neg", "-", "nein", "non"} | {word for word in TRUTHS if not TRUTHS[word]}
_COUNT_NAME = re.compile(r"\b(n|nb|num|cnt|count|counts|number of|claims?|visits|quantity|qty)\b")
_CLASS_NAME = re.compile(r"\b(class(es)?|labels?|type|category|code|rating|stars?|grade|level|stage|status|cluster)\b")


def infer_task(cells: pd.Series, table: Table, wanted: str | None) -> tuple[Task, np.ndarray]:
    """The task and the encoded targets, NaN where a row has none."""
    name, column = str(cells.name), Cells(cells, table)
    spelling, numbers, unreadable = column.numbers
    known = numbers[np.isfinite(numbers)]
    distinct = len(np.unique(known))
    numeric = len(known) > 0 and (
        not unreadable.any() or (unreadable.mean() < 0.02 and distinct > MOST_GUESSED_CLASSES)
    )
    if wanted is None and numeric:
        codes = column.padded or isinstance(cells.dtype, pd.CategoricalDtype)
        wanted = "classification" if codes or _are_classes(name, known, spelling) else "regression"
    if wanted == "regression":
        if not numeric and unreadable.any():
            examples = listed(cells[unreadable].unique(), 3)
            raise InputError(
                f"Regression needs numbers, but {name!r} holds {examples}. Use {option('task', 'classification')}."
            )
        if distinct < 2:
            raise InputError(
                f"The target {name!r} has {'one value only' if distinct else 'no values'}. Choose another."
            )
        _report_sentinel(name, known)
        return Task("regression", name, format=spelling), np.where(np.isfinite(numbers), numbers, np.nan)
    task, y = _typed_classes(cells) if table.typed else _written_classes(cells, numeric)
    _check_classes(task, y, wanted, numeric)
    return task, y


def _are_classes(name: str, values: np.ndarray, spelling: Any) -> bool:
    """A few repeating whole numbers are class codes or ratings, unless they count or measure something."""
    distinct, rows = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return True
    if not isinstance(spelling, NumberFormat) or spelling.decimals or spelling.unit not in ("", "star"):
        return False
    if len(distinct) > min(MOST_GUESSED_CLASSES, len(values) / 4):
        return False
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if _CLASS_NAME.search(words) or distinct[0] < 0:
        return True
    return not (_COUNT_NAME.search(words) or _is_count(distinct, rows))


def _is_count(distinct: np.ndarray, rows: np.ndarray) -> bool:
    """Counts rise to one low peak and thin out to nothing. Codes and ratings stop short, with rows at the top."""
    peak, neighbours = int(rows.argmax()), rows[1:] + rows[:-1]
    noise = 3 * neighbours**0.5
    steps = np.diff(rows) * np.where(np.arange(len(rows) - 1) < peak, 1, -1)
    after_zero = peak == 0 and len(rows) > 3  # excess zeros make a second peak
    one_peak = (steps >= -noise)[1 + rows[1:].argmax() if after_zero else 0 :].all()
    thins_out = rows[-1] * min(1, rows[-1] / rows[-2]) <= 3 and rows[-1] <= 0.1 * rows[peak]
    if len(distinct) > LONGEST_RATING_SCALE:
        return bool(one_peak and thins_out)
    low_start = distinct[0] == 0 or (distinct[0] == 1 and len(distinct) > 5 and peak < len(distinct) / 4)
    return bool(one_peak and thins_out and low_start and peak < (len(distinct) - 1) / 2)


def _report_sentinel(name: str, values: np.ndarray) -> None:
    """A repeated value far beyond all the others usually marks a missing reading."""
    for sentinel in (values.min(), values.max()):
        others = values[values != sentinel]
        gap, count = np.abs(others - sentinel).min(), len(values) - len(others)
        marks = (sentinel < 0 <= others.min() and gap > np.ptp(others) / 20) or gap > 3 * np.ptp(others)
        nines = set(f"{abs(sentinel):.15g}") == {"9"} and abs(sentinel) > 90 and gap > np.ptp(others) / 2
        if sentinel and len(np.unique(others)) > 5 and ((count >= 3 and marks) or nines):
            log.warning(
                f"The target {name!r} is {sentinel:g} in {count:,} row(s), far from all other values "
                f"({others.min():g} to {others.max():g}). If that marks a missing value, leave those cells blank."
            )


def positive_class(task: Task, y: np.ndarray, named: Any) -> int:
    """The named class; else the one that says yes; else the rare one; else the last."""
    if named is not None:
        code = task.class_numbers(pd.Series([named]))[0] if task.kind == "binary" else None
        if code is None:
            raise InputError(f"{option('positive', named)} applies to a target with two classes.")
        if not code >= 0:
            raise unknown("label", str(named), task.spellings)
        return int(code)
    if task.kind != "binary":
        return 1
    keys = [label_key(text) for text in task.spellings]
    for code in (1, 0):
        if keys[code] in _YES and keys[1 - code] in _NO:
            return code
    return int(y.mean() <= 1 - RARE)


def _classification(cells: pd.Series, labels: list[Any], spellings: list[str]) -> Task:
    return Task("binary" if len(labels) == 2 else "multiclass", str(cells.name), labels, spellings)


def _typed_classes(cells: pd.Series) -> tuple[Task, np.ndarray]:
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(cells.astype(object) if categorical else cells, sort=True)
    labels = [value.item() if isinstance(value, np.generic) else value for value in distinct]
    labels = [value if isinstance(value, bool | int | float) else str(value) for value in labels]
    task = _classification(cells, labels, [str(label) for label in labels])
    if categorical and cells.cat.ordered:
        task.ranks = cells.cat.categories.get_indexer(distinct).argsort().argsort().tolist()
    return task, np.where(codes < 0, np.nan, codes)


def _written_classes(cells: pd.Series, numeric: bool) -> tuple[Task, np.ndarray]:
    """Spellings that differ in case, spacing or a closing full stop are one class, under its commonest spelling."""
    counts = cells.str.strip().value_counts().sort_index().sort_values(ascending=False, kind="stable")
    # Among words NA is a label; among numbers it is a blank.
    blanks = MISSING - {"none"} if numeric else {"", "?"}
    keep_case = case_matters(counts.index) or all(len(text) == 1 for text in counts.index[:4])
    commonest: dict[str, str] = {}
    for text in counts.index:
        if text.casefold() not in blanks:
            commonest.setdefault(label_key(text, keep_case), text)
    spellings = sorted(commonest.values())
    if numeric:
        spellings.sort(key=lambda text: min(number.readings.values()) if (number := spell(text.lower())) else np.inf)
    merged = [text for text in counts.index if commonest.get(label_key(text, keep_case), text) != text]
    if merged:
        log.warning(f"The label(s) {listed(merged)} were read as other spellings of the same class.")
    task = _classification(cells, _python_values(spellings), spellings)
    y = task.class_numbers(cells)
    return task, np.where(y < 0, np.nan, y)


def _python_values(spellings: list[str]) -> list[Any]:
    """Labels as pandas would read them, unless that loses their spelling, as with 007."""
    if {text.lower() for text in spellings} == {"false", "true"}:
        return [text.lower() == "true" for text in spellings]
    for kind in (int, float):
        try:
            values = [kind(text) for text in spellings]
        except ValueError:
            continue
        if [str(value) for value in values] == spellings and np.isfinite(values).all():
            return values
    return list(spellings)


def _check_classes(task: Task, y: np.ndarray, wanted: str | None, numeric: bool) -> None:
    classes, name = len(task.labels), task.target
    counts = Counter(y[~np.isnan(y)].astype(int).tolist())
    if classes < 2:
        held = f"one class only ({task.spellings[0]!r})" if classes else "no values"
        raise InputError(f"The target {name!r} has {held}. A classifier needs rows of at least two classes.")
    if classes > MAX_CLASSES or (classes > MOST_GUESSED_CLASSES and classes > counts.total() / 2):
        continuous = f"continuous. Use {option('task', 'regression')}"
        looks = continuous if numeric else "like free text or an identifier. Choose another"
        raise InputError(
            f"The target {name!r} has {classes:,} different values in {counts.total():,} rows "
            f"(the limit is {MAX_CLASSES:,} classes), so it looks {looks}."
        )
    if wanted == "binary" and classes > 2:
        raise InputError(
            f"A binary task needs two classes; {name!r} has {classes}. Use {option('task', 'multiclass')}."
        )
    if rare := [task.spellings[code] for code, count in sorted(counts.items()) if count < 10]:
        log.warning(f"The class(es) {listed(rare)} have under 10 rows, so some folds lack them and they score poorly.")
