"""Early stopping and time limits for learners that train in steps."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autostack.learners.arrays import Array

KEPT_CHECKPOINTS = 10
LEAST_GAIN = 0.005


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
