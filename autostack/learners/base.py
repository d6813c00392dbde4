"""What a learner's builder is given and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.folds import Splitter
from autostack.data.task import Task
from autostack.learners.arrays import Array, repeated
from autostack.learners.monitor import Monitor
from autostack.storage import stored


class Model(Protocol):
    def predict(self, x: Any) -> Array:
        """A 2-D float array: one column per class, or one for regression."""


class RebuiltOnLoad:
    """What a model prepares on first use, such as a library's booster, is never pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


@dataclass
class HeldOut:
    """For a learner that can train on these rows too, and still predict each as if it had never seen that row."""

    x: Array
    y: Array
    weights: Array
    predictions: Array | None = None  # which it fills in


@dataclass(frozen=True)
class TrainingData:
    """Encoded training rows. Regression targets arrive standardised; under a deviance, only scaled."""

    x: Any
    y: Array
    weights: Array | None
    task: Task
    splitter: Splitter
    seed: int = 0
    categorical: list[int] = field(default_factory=list)
    monitor: Monitor = field(default_factory=Monitor)
    held: HeldOut | None = None
    increasing: int = 0  # the last output must not fall as any of this many last columns rises

    def take(self, rows: Array) -> TrainingData:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=weights, splitter=self.splitter.take(rows))

    @property
    def constraints(self) -> list[int]:
        return [0] * (self.x.shape[1] - self.increasing) + [1] * self.increasing

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def targets(self) -> Array:
        """The targets as columns for least squares; two classes need one."""
        return self.task.as_columns(self.y)[:, int(self.task.width == 2) :]


@dataclass(frozen=True)
class Shape:
    """The sizes that a cost depends on."""

    rows: int
    held: int
    columns: int
    dense_columns: int
    outputs: int


@dataclass(frozen=True)
class Learner:
    """A row of the library: a builder, its parameters and the encoders it reads."""

    name: str
    family: str
    build: Callable[..., Model]
    view: tuple[str, ...]  # encoder names; none means the user's own table
    params: Mapping[str, Any] = field(default_factory=dict)
    cost: Callable[[Shape], float] = lambda shape: 1e-4 * shape.rows  # nominal seconds for one fit
    prior_gain: float = 1.0  # its likely worth to a stack, before any result is in
    most_rows: int | None = None  # it trains on a sample past this
    best_rows: int | None = None  # `prior_gain` fades past this, as it does past `most_rows`
    least_columns: int = 0  # on fewer numeric columns it is used only when named
    most_columns: int | None = None  # and on more columns
    least_categories: int = 0  # and on fewer category columns
    least_rows: int = 0  # and on fewer rows
    least_classes: int = 0  # and on fewer classes
    needs_text: bool = False  # and without a text column
    leave_one_out: bool = False  # it takes `HeldOut` rows
    staged: bool = False  # it trains in steps, and its model has `at(step)`
    random: bool = True  # another seed gives another model
    log_target: bool = False
    log_link: bool = False  # it can minimise a deviance, and then predicts the logarithm of the mean
    monotone: bool = False  # it obeys `TrainingData.increasing`
    trend: str = ""  # "trend" or "growth": it is fitted on targets less a straight or an exponential trend
    regresses: bool = True
    by_default: bool = True
    package: str | None = None  # a library that only this learner needs
    own: bool = False  # the user's estimator, which gets the targets as they are

    def leaves_one_out(self, splitter: Splitter, rows: int) -> bool:
        """A row's group or future would give it away, so this holds only where rows are independent."""
        return self.leave_one_out and splitter.kind == "stratified" and rows <= (self.most_rows or rows)

    @property
    def as_given(self) -> bool:
        """A fixed stack's estimator, which is neither seeded nor spared any table."""
        return self.own and not self.params["in_search"]


@stored("constant")
@dataclass
class Constant:
    value: Array

    def predict(self, x: Any) -> Array:
        return repeated(np.atleast_2d(self.value), x)


@stored("rescaled")
@dataclass
class Rescaled:
    """A regression model fitted on standardised, perhaps logged, targets. It never strays far from their range."""

    centre: float
    scale: float
    low: float
    high: float
    logged: bool
    model: Any = None
    linked: bool = False  # the model predicts the logarithm of the scaled mean

    @classmethod
    def of(cls, y: Array, logged: bool, reach: float = 0.1) -> Rescaled:
        seen, margin = np.log(y) if logged else y, reach * np.ptp(y)
        low = y.min() - margin if y.min() < 0 else max(y.min() - margin, 0)
        return cls(float(seen.mean()), float(seen.std()) or 1.0, float(low), float(y.max() + margin), logged)

    @classmethod
    def for_learner(cls, data: Dataset, learner: Learner | None = None) -> Rescaled:
        """Without a `learner`, for a meta-learner, which must let its members follow a trend out of the range."""
        reach = 1.0 if learner is None and data.time_column is not None else 0.1
        units = cls.of(data.y, bool(learner and learner.log_target), reach)
        if not data.task.power:
            return units
        floor = min(0.005 * data.y.mean(), data.y.min() / 2 or np.inf)  # a deviance needs positive predictions
        linked = bool(learner and learner.log_link)
        centre = 0.0 if linked or learner is None else units.centre
        return replace(units, centre=centre, low=float(max(units.low, floor)), linked=linked)

    def standardise(self, y: Array) -> Array:
        return ((np.log(y) if self.logged else y) - self.centre) / self.scale

    def restore(self, predictions: Array) -> Array:
        values = predictions.astype(float)
        values = (np.exp(np.minimum(values, 50)) if self.linked else values) * self.scale + self.centre
        return np.clip(np.exp(np.minimum(values, 700)) if self.logged else values, self.low, self.high)

    def predict(self, x: Any) -> Array:
        return self.restore(self.model.predict(x))

    def at(self, step: int) -> Rescaled:
        return replace(self, model=self.model.at(step))
