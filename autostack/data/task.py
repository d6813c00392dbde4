"""The target: classification or regression, its labels, and the shape of a prediction."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from autostack.data import cells as spelling
from autostack.errors import InputError, listed, log, unknown
from autostack.settings import MAX_CLASSES

MOST_GUESSED_CLASSES = 20


@dataclass
class Task:
    kind: str  # binary, multiclass or regression
    target: str = "target"
    labels: list[Any] = field(default_factory=list)  # as Python values
    spellings: list[str] = field(default_factory=list)  # as the user's file had them
    positive: int = 1
    loss: str = "squared"  # what regression learners minimise: squared, absolute or relative error
    log_target: bool = False  # the whole stack works on log(1 + y)

    @property
    def classifies(self) -> bool:
        return self.kind != "regression"

    @property
    def width(self) -> int:
        """Columns in a prediction."""
        return len(self.labels) or 1

    def as_columns(self, y: np.ndarray) -> np.ndarray:
        """The perfect prediction."""
        return np.eye(self.width, dtype=np.float32)[y] if self.classifies else y[:, None]

    def in_user_units(self, values: np.ndarray) -> np.ndarray:
        return np.expm1(np.maximum(values, 0)) if self.log_target else values

    def in_stack_units(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(values, 0)) if self.log_target else values

    def errors(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Each row's loss as the learners see it. Leading axes of `predictions` are kept."""
        if self.classifies:
            return -np.log(np.maximum(predictions[..., np.arange(len(y)), y], 1e-7))
        misses = np.abs(predictions[..., 0] - y)
        return misses**2 if self.loss == "squared" else misses

    def fitting_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Sample weights with a mean of one; relative error is absolute error weighted by 1/|y|."""
        if self.loss == "relative":
            weights = (1 if weights is None else weights) / np.maximum(np.abs(y), 0.01 * np.abs(y).mean())
        return None if weights is None else weights / weights.mean()

    def column_names(self, prefix: str = "") -> list[str]:
        if self.classifies:
            return [f"{prefix}proba_{label}" for label in self.spellings]
        return [prefix + self.target]

    def encode(self, cells: pd.Series, decimal: str = ".") -> np.ndarray:
        """Targets as the stack holds them, as floats: NaN where blank, -1 for an unknown label."""
        if not self.classifies:
            values = spelling.parse_numbers(cells, decimal)[0]
            return self.in_stack_units(np.where(np.isfinite(values), values, np.nan))
        known: dict[Any, int] = {_label_key(text): number for number, text in enumerate(self.spellings)}
        known |= {text: number for number, text in enumerate(self.spellings)}
        positions, distinct = pd.factorize(cells)
        texts = [str(value).strip() for value in distinct]
        codes = [
            known.get(text, known.get(_label_key(text), -1 if spelling.category_key(text) else np.nan))
            for text in texts
        ]
        return np.array([*codes, np.nan])[positions]

    def set_positive(self, label: Any) -> None:
        code = self.encode(pd.Series([label]))[0]
        if self.kind != "binary":
            raise InputError("--positive applies to a target with two classes.")
        if not code >= 0:
            raise unknown("label", str(label), self.spellings)
        self.positive = int(code)


def _label_key(text: str, keep_case: bool = False) -> str:
    return spelling.category_key(text, keep_case) or text.casefold()


def infer_task(cells: pd.Series, wanted: str | None, typed: bool, decimal: str) -> tuple[Task, np.ndarray]:
    """The task and the encoded targets, NaN where a row has none."""
    name = str(cells.name)
    numbers, unreadable = spelling.parse_numbers(cells, decimal)
    known = numbers[np.isfinite(numbers)]
    distinct = len(np.unique(known))
    numeric = len(known) > 0 and (
        not unreadable.any() or (unreadable.mean() < 0.02 and distinct > MOST_GUESSED_CLASSES)
    )
    if wanted is None and numeric:
        few = distinct <= min(MOST_GUESSED_CLASSES, len(known) / 4) and not (known % 1).any()
        codes = not spelling.is_numeric(cells) and cells.astype(spelling.TEXT).str.match(spelling.LEADING_ZERO).any()
        wanted = "classification" if distinct <= 2 or few or codes else "regression"
    if wanted == "regression":
        if not numeric and unreadable.any():
            examples = listed(cells[unreadable].unique(), 3)
            raise InputError(f"Regression needs numbers, but {name!r} holds {examples}. Use --task classification.")
        if distinct < 2:
            raise InputError(
                f"The target {name!r} has {'one value only' if distinct else 'no values'}. Choose another."
            )
        return Task("regression", name), np.where(np.isfinite(numbers), numbers, np.nan)
    task, y = _typed_classes(cells) if typed else _written_classes(cells, numeric, decimal)
    _check_classes(task, y, wanted, numeric)
    return task, y


def _classification(cells: pd.Series, labels: list[Any], spellings: list[str]) -> Task:
    return Task("binary" if len(labels) == 2 else "multiclass", str(cells.name), labels, spellings)


def _typed_classes(cells: pd.Series) -> tuple[Task, np.ndarray]:
    values = cells.astype(object) if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    codes, distinct = pd.factorize(values, sort=True)
    labels = [value.item() if isinstance(value, np.generic) else value for value in distinct]
    labels = [value if isinstance(value, bool | int | float) else str(value) for value in labels]
    return _classification(cells, labels, [str(label) for label in labels]), np.where(codes < 0, np.nan, codes)


def _written_classes(cells: pd.Series, numeric: bool, decimal: str) -> tuple[Task, np.ndarray]:
    """Spellings that differ in case or spacing are one class, under its commonest spelling."""
    counts = cells.str.strip().value_counts().sort_index().sort_values(ascending=False, kind="stable")
    # Among words NA is a label; among numbers it is a blank.
    numeric = numeric and not counts.index.str.lower().isin(spelling.BOOLEANS).any()
    blanks = spelling.MISSING - {"none"} if numeric else {"", "?"}
    keep_case = spelling.case_matters(counts.index) or all(len(text) == 1 for text in counts.index[:4])
    commonest: dict[str, str] = {}
    for text in counts.index:
        if text.casefold() not in blanks:
            commonest.setdefault(_label_key(text, keep_case), text)
    spellings = sorted(commonest.values())
    if numeric:
        values = spelling.parse_numbers(pd.Series(spellings, dtype=spelling.TEXT), decimal)[0]
        spellings = [spellings[number] for number in np.argsort(values, kind="stable")]
    merged = [text for text in counts.index if commonest.get(_label_key(text, keep_case), text) != text]
    if merged:
        log.warning(f"The label(s) {listed(merged)} were read as other spellings of the same class.")
    task = _classification(cells, _python_values(spellings), spellings)
    y = task.encode(cells)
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
        looks = "continuous. Use --task regression" if numeric else "like free text or an identifier. Choose another"
        raise InputError(
            f"The target {name!r} has {classes:,} different values in {counts.total():,} rows "
            f"(the limit is {MAX_CLASSES:,} classes), so it looks {looks}."
        )
    if wanted == "binary" and classes > 2:
        raise InputError(f"--task binary needs two classes, but {name!r} has {classes}. Use --task multiclass.")
    if rare := [task.spellings[code] for code, count in sorted(counts.items()) if count < 10]:
        log.warning(f"The class(es) {listed(rare)} have under 10 rows, so some folds lack them and they score poorly.")
