"""The target: classification or regression, its labels, and the shape of a prediction."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import category_key
from autostack.data.numbers import NumberFormat
from autostack.data.table import Table
from autostack.storage import stored

VARIANCE_POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}


def label_key(text: str, keep_case: bool = False) -> str:
    key = category_key(text, keep_case) or text.casefold()
    return key[:-1] if key[-1:] == "." and key[-2:-1].isalpha() else key


def deviances(y: np.ndarray, means: np.ndarray, power: float) -> np.ndarray:
    """Each row's deviance, where the variance goes with the mean to this power."""
    means = np.maximum(means, 1e-30)
    if power == 1:
        return 2 * (y * np.log(np.where(y > 0, y, 1) / means) - y + means)
    if power == 2:
        return 2 * (np.log(means / y) + y / means - 1)
    one, two = 1 - power, 2 - power
    return 2 * (y**two / (one * two) - y * means**one / one + means**two / two)


@stored("task")
@dataclass
class Task:
    kind: str  # binary, multiclass or regression
    target: str = "target"
    labels: list[Any] = field(default_factory=list)  # as Python values, sorted as scikit-learn sorts them
    spellings: list[str] = field(default_factory=list)  # as the user's file had them
    positive: int = 1
    loss: str = "squared"  # what regression learners minimise: squared, absolute or relative error, or a deviance
    log_target: bool = False  # the whole stack works on log(1 + y)
    ranks: list[int] = field(default_factory=list)  # each label's place, where the labels have an order of their own
    format: Any = field(default_factory=NumberFormat)  # a regression target's spelling

    @property
    def classifies(self) -> bool:
        return self.kind != "regression"

    @property
    def width(self) -> int:
        """Columns in a prediction."""
        return len(self.labels) or 1

    @property
    def absolute(self) -> bool:
        return self.loss in ("absolute", "relative")

    @property
    def power(self) -> float:
        """A deviance's variance power; 0 for any other loss."""
        return VARIANCE_POWERS.get(self.loss, 0.0)

    def without_deviance(self) -> Task:
        """For a learner that has no log link. Squared error aims at the same mean."""
        return replace(self, loss="squared") if self.power else self

    @property
    def class_ranks(self) -> np.ndarray:
        return np.array(self.ranks or range(self.width))

    def as_columns(self, y: np.ndarray) -> np.ndarray:
        """The perfect prediction."""
        return np.eye(self.width, dtype=np.float32)[y] if self.classifies else y[:, None]

    def commonest_columns(self, y: np.ndarray) -> np.ndarray:
        """As `as_columns`, but of the ten commonest classes alone."""
        return (y[:, None] == np.argsort(-np.bincount(y))[:10]).astype(float) if self.classifies else y[:, None]

    def in_user_units(self, values: np.ndarray) -> np.ndarray:
        return np.expm1(np.maximum(values, 0)) if self.log_target else values

    def in_stack_units(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(values, 0)) if self.log_target else values

    def errors(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Each row's loss as the learners see it. Leading axes of `predictions` are kept."""
        if self.classifies:
            return -np.log(np.maximum(predictions[..., np.arange(len(y)), y], 1e-7))
        if self.power:
            return deviances(y, predictions[..., 0], self.power)
        misses = np.abs(predictions[..., 0] - y)
        return misses if self.absolute else misses**2

    def fitting_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Sample weights with a mean of one; relative error is absolute error weighted by 1/|y|."""
        if self.loss == "relative":
            weights = (1 if weights is None else weights) / np.maximum(np.abs(y), 0.01 * np.abs(y).mean())
        return None if weights is None else weights / weights.mean()

    def column_names(self, prefix: str = "") -> list[str]:
        if self.classifies:
            return [f"{prefix}proba_{label}" for label in self.spellings]
        return [prefix + self.target]

    def encode(self, cells: pd.Series, table: Table) -> np.ndarray:
        """Targets as the stack holds them, as floats: NaN where blank, -1 for an unknown label."""
        if self.classifies:
            return self.class_numbers(cells)
        values = self.format.read(cells, table)[0]
        return self.in_stack_units(np.where(np.isfinite(values), values, np.nan))

    def class_numbers(self, cells: pd.Series) -> np.ndarray:
        known: dict[Any, int] = {label_key(text): number for number, text in enumerate(self.spellings)}
        known |= {text: number for number, text in enumerate(self.spellings)}
        positions, distinct = pd.factorize(cells)
        texts = [str(value).strip() for value in distinct]
        codes = [known.get(text, known.get(label_key(text), -1 if category_key(text) else np.nan)) for text in texts]
        return np.array([*codes, np.nan])[positions]
