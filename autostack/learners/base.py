"""What a learner's builder is given and what it returns."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from autostack.data.folds import Splitter
from autostack.data.task import Task

Array = np.ndarray
KEPT_CHECKPOINTS = 10
LEAST_GAIN = 0.005


class Model(Protocol):
    def predict(self, x: Any) -> Array:
        """A 2-D float array: one column per class, or one for regression."""


class Monitor:
    """Watches a learner that trains in steps, and ends it when the held-out loss stops falling or time is up.

    It keeps the held-out predictions of the last checkpoints, so that one step can be chosen for all folds.
    """

    def __init__(self, fixed_step: int | None = None, deadline: float = math.inf) -> None:
        self.fixed_step, self.deadline = fixed_step, deadline
        self.x: Any = None  # the held-out rows, if it is to watch any
        self.restore: Callable[[Array], Array] = np.asarray  # from the learner's units to the target's
        self.loss: Callable[[Array], float] | None = None
        self.steps: list[int] = []
        self.losses: list[float] = []
        self.predictions: list[Array] = []
        self.cut_short = False

    def run(self, first: int, most: int, patience: int, advance: Callable[[], Any]) -> Iterator[int]:
        """Call `advance` once a step. At each checkpoint yield the step, for the caller to `record` it."""
        checkpoint, last = first, self.fixed_step or most
        for step in range(1, last + 1):
            advance()
            self.cut_short = step < last and time.monotonic() > self.deadline
            if step == last or self.cut_short or (step >= checkpoint and self.x is not None):
                yield step
                if self.cut_short or self._stalled(step, patience):
                    return
                checkpoint = math.ceil(step * 1.25)

    def record(self, step: int, predict: Callable[[], Array]) -> None:
        self.steps.append(step)
        if self.loss is not None:
            self.predictions.append(self.restore(predict()))
            self.losses.append(self.loss(self.predictions[-1]))
        for history in (self.steps, self.losses, self.predictions):
            del history[:-KEPT_CHECKPOINTS]

    @property
    def best_step(self) -> int:
        return self.steps[int(np.argmin(self.losses))]

    def _stalled(self, step: int, patience: int) -> bool:
        """The latest third of the steps, and at least `patience` of them, gained next to nothing."""
        earlier = [loss for at, loss in zip(self.steps, self.losses, strict=False) if 1.4 * at + patience <= step]
        return bool(earlier) and min(self.losses) > (1 - LEAST_GAIN) * min(earlier)


@dataclass(frozen=True)
class Lesson:
    """Encoded training rows. Regression targets arrive standardised."""

    x: Any
    y: Array
    weights: Array | None
    task: Task
    splitter: Splitter
    seed: int = 0
    categorical: list[int] = field(default_factory=list)
    monitor: Monitor = field(default_factory=Monitor)

    def take(self, rows: Array) -> "Lesson":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=weights, splitter=self.splitter.take(rows))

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
    promise: float = 1.0  # its likely worth to a stack, before any result is in
    most_rows: int | None = None  # it trains on a sample past this
    staged: bool = False  # it trains in steps, and its model has `at(step)`
    random: bool = True  # another seed gives another model
    log_target: bool = False
    own: bool = False  # the user's estimator, which gets the targets as they are


def softmax(scores: Array) -> Array:
    """Class probabilities; one column of scores is the log-odds of the second of two classes."""
    if scores.shape[1] == 1:
        second = 0.5 + 0.5 * np.tanh(0.5 * scores)
        return np.hstack([1 - second, second])
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def padded(chances: Array, classes: Array, width: int) -> Array:
    """One column per class, though the training rows held only `classes`."""
    if len(classes) == width:
        return chances
    full = np.zeros((len(chances), width))
    full[:, classes] = chances
    return full


def distances_to(b: Array) -> Callable[[Array], Array]:
    """A function that gives any rows' squared distances to those of `b`, as one matrix product."""
    padded_b = np.vstack([-2 * b.T, np.einsum("ij,ij->i", b, b), np.ones(len(b), dtype=b.dtype)])

    def distances(a: Array) -> Array:
        products = np.column_stack([a, np.ones(len(a), dtype=a.dtype), np.einsum("ij,ij->i", a, a)]) @ padded_b
        return np.abs(products, out=products)  # rounding can leave a zero just below it

    return distances


def squared_distances(a: Array, b: Array) -> Array:
    return distances_to(b)(a)


def in_batches(function: Callable[[Any], Array], rows: Any, width: int) -> Array:
    """Apply `function` to slices small enough that a slice-by-`width` matrix stays in the processor's cache."""
    size = max(16, 100_000 // max(width, 1))
    return np.concatenate([function(rows[start : start + size]) for start in range(0, len(rows), size)])


@dataclass
class Constant:
    value: Array

    def predict(self, x: Any) -> Array:
        return np.tile(self.value, (x.shape[0], 1))


@dataclass
class Rescaled:
    """A regression model fitted on standardised, perhaps logged, targets. It never strays far from their range."""

    centre: float
    scale: float
    low: float
    high: float
    logged: bool
    model: Any = None

    @classmethod
    def of(cls, y: Array, logged: bool) -> "Rescaled":
        seen, margin = np.log(y) if logged else y, 0.1 * np.ptp(y)
        low = y.min() - margin if y.min() < 0 else max(y.min() - margin, 0)
        return cls(float(seen.mean()), float(seen.std()) or 1.0, float(low), float(y.max() + margin), logged)

    def standardise(self, y: Array) -> Array:
        return ((np.log(y) if self.logged else y) - self.centre) / self.scale

    def restore(self, predictions: Array) -> Array:
        values = predictions.astype(float) * self.scale + self.centre
        return np.clip(np.exp(np.minimum(values, 700)) if self.logged else values, self.low, self.high)

    def predict(self, x: Any) -> Array:
        return self.restore(self.model.predict(x))

    def at(self, step: int) -> "Rescaled":
        return replace(self, model=self.model.at(step))
