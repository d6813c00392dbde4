"""One fold fit as a worker runs it, on this machine or on a cluster."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack import storage
from autostack.crossfit.cache import pack
from autostack.crossfit.loop import Fold, FoldFit, FoldModel, common_step, fit_fold
from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan, Split
from autostack.encoding.encoders import joined
from autostack.encoding.registry import FittedEncoders
from autostack.learners.base import Learner
from autostack.learners.own_storage import pickled

ALL_ROWS = 0  # as a fold count: one fit on every row
KEPT_FOLDS, KEPT_BYTES, WORKER_BYTES = 40, 60e6, 400e6
SMALL_TABLE_BYTES, LONG_TABLE_ROWS = 4e6, 250_000


@dataclass(frozen=True)
class Job:
    data_key: str
    learner: Learner
    folds: int
    fold: int
    seed: int
    step: int | None = None
    seconds: float = math.inf

    def __call__(self, data: Dataset) -> tuple[FoldFit, FoldModel]:
        started = time.perf_counter()
        if self.learner.as_given:
            return fit_fold(self.learner, Fold(data, block_plan(data, self.folds)[self.fold]))
        fold = _recent.fold(data, self)
        fit, model = fit_fold(self.learner, fold, self.seed, self.step, self.seconds)
        fit.costs["seconds"] = time.perf_counter() - started
        if self.fold == 0:
            fit.costs |= _prediction_costs(model.at(common_step([fit])), fold, self.learner.view)
        return fit, model

    def packed(self, data: Dataset) -> bytes:
        # Single precision would blur targets such as timestamps, whose spread is tiny beside their size.
        return pack(*self(data), np.float32 if data.task.classifies and not self.learner.as_given else np.float64)


def fits_at_once(data: Dataset, cores: int, memory: float) -> int:
    """A worker holds its libraries, a few encodings of its fold, and some copies of its predictions."""
    worker = WORKER_BYTES + 6 * data.rows.values.nbytes + 100 * len(data.y) * data.task.width
    return int(np.clip(0.8 * memory // worker, 1, cores))


def block_plan(data: Dataset, folds: int) -> FoldPlan:
    """Forward folds never train on the latest rows, so one more fit, on all rows, serves new ones."""
    whole = [Split(np.arange(len(data.y)), np.arange(0))]
    return whole if folds == ALL_ROWS else data.splitter.plan(folds) + whole * data.splitter.forward


class _RecentFolds(threading.local):
    """The encoders of the folds that this thread used last and, of a small table, the encoded rows too."""

    def __init__(self) -> None:
        self.data_key = ""
        self.encoders: dict[tuple[Any, ...], FittedEncoders] = {}
        self.folds: dict[tuple[Any, ...], Fold] = {}

    def fold(self, data: Dataset, job: Job) -> Fold:
        if self.data_key != job.data_key:
            self.data_key, self.encoders, self.folds = job.data_key, {}, {}
        most_rows = job.learner.most_rows if (job.learner.most_rows or math.inf) < len(data.y) else None
        key = (job.folds, job.fold, most_rows)
        fold, fitted = self.folds.pop(key, None), self.encoders.pop(key, None)
        if len(self.folds) > KEPT_FOLDS or sum(kept.encodings.nbytes for kept in self.folds.values()) > KEPT_BYTES:
            self.folds = {}
        while len(self.encoders) > KEPT_FOLDS or sum(kept.nbytes for kept in self.encoders.values()) > 2 * KEPT_BYTES:
            del self.encoders[next(iter(self.encoders))]
        fold = fold or Fold(data, block_plan(data, job.folds)[job.fold], most_rows, fitted)
        if len(data.y) <= LONG_TABLE_ROWS:
            self.encoders[key] = fold.encodings.fitted
        if data.rows.values.nbytes <= SMALL_TABLE_BYTES:
            self.folds[key] = fold
        return fold


_recent = _RecentFolds()


def _prediction_costs(model: FoldModel, fold: Fold, view: tuple[str, ...]) -> dict[str, float]:
    rows = fold.training.rows
    # A model of many rows has a fixed cost a call, which a small batch would overstate.
    one, some = rows.take(np.arange(1)), rows.take(slice(np.clip(len(rows) // 20, 64, 1_000)))
    x = joined([encoder.transform(one) for encoder in model.encoders]) if view else one.raw
    costs = {
        f"encoder_ms:{name}": _milliseconds(each.transform, one)
        for name, each in zip(view, model.encoders, strict=True)
    }
    return costs | {
        "row_ms": _milliseconds(model.model.predict, x),
        "batch_row_ms": _milliseconds(model.predict, some, repeats=1) / len(some),
        "bytes": len(storage.dumps(model.model, pickled)),
    }


def _milliseconds(function: Callable[[Any], Any], argument: Any, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - started)
    return 1e3 * min(times)
