"""The one fold loop: fit a learner on a fold, then join the folds into out-of-fold predictions."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autostack.data.cells import random_rows
from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan, Split
from autostack.data.rows import Rows
from autostack.encoding.encoders import Encoder, joined
from autostack.encoding.registry import Encodings, FittedEncoders
from autostack.encoding.trend import Trend
from autostack.learners.arrays import Array
from autostack.learners.base import Constant, HeldOut, Learner, Rescaled, TrainingData
from autostack.learners.monitor import Monitor
from autostack.storage import stored

WATCHED_ROWS = 50_000  # held-out rows that early stopping looks at


@stored("fold_model")
@dataclass
class FoldModel:
    encoders: list[Encoder]
    model: Any
    trend: Trend | None = None

    def predict(self, rows: Rows, encoded: dict[int, Any] | None = None) -> Array:
        """`encoded` carries encodings from one model to the next that shares an encoder."""
        encoded = {} if encoded is None else encoded
        for encoder in self.encoders:
            if id(encoder) not in encoded:
                encoded[id(encoder)] = encoder.transform(rows)
        x = joined([encoded[id(each)] for each in self.encoders]) if self.encoders else rows.raw
        return self.trend.restored(self.model.predict(x), rows) if self.trend else self.model.predict(x)

    def at(self, step: int | None) -> FoldModel:
        return self if step is None or not hasattr(self.model, "at") else replace(self, model=self.model.at(step))


@dataclass
class FoldFit:
    """A fold's held-out predictions: one set, or one for each checkpoint in `steps`."""

    predictions: Array  # checkpoints by rows by columns
    steps: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # summed over the held-out rows
    cut_short: bool = False
    costs: dict[str, float] = field(default_factory=dict)

    def checkpoint(self, step: int | None) -> int:
        return 0 if step is None or not self.steps else int(np.abs(np.array(self.steps) - step).argmin())


class Fold:
    """One split of the rows, with the encoders fitted on its training side."""

    def __init__(
        self, dataset: Dataset, split: Split, most_rows: int | None = None, fitted: FittedEncoders | None = None
    ) -> None:
        train = split.train if most_rows is None else split.train[dataset.splitter.take(split.train).sample(most_rows)]
        watched = split.held[random_rows(len(split.held), WATCHED_ROWS)]
        self.training, self.watched = dataset.take(train), dataset.take(watched) if len(watched) else None
        self.all_held = dataset.rows.take(split.held) if len(watched) < len(split.held) else None
        self.encodings = Encodings(self.training, self.watched.rows if self.watched else None, fitted)

    def without(self, trend: Trend) -> Fold:
        fold = copy.copy(self)
        fold.training, fold.watched = trend.removed(self.training), self.watched and trend.removed(self.watched)
        fold.encodings = Encodings(fold.training, fold.watched.rows if fold.watched else None)
        return fold


def fit_fold(
    learner: Learner, fold: Fold, seed: int = 0, step: int | None = None, seconds: float = math.inf
) -> tuple[FoldFit, FoldModel]:
    """A staged learner trains to `step` if given, and stops after `seconds` wherever it is."""
    deadline, data, cut_short = time.monotonic() + seconds, fold.training, False
    if learner.trend:
        trend = Trend.fit(fold.encodings, learner.trend == "growth")
        fit, model = fit_fold(replace(learner, trend=""), fold.without(trend), seed, step, seconds)
        if fold.watched:
            fit.predictions = trend.restored(fit.predictions, fold.all_held or fold.watched.rows)
        return fit, replace(model, trend=trend)
    if learner.staged and step is None and data.splitter.forward:
        # The held-out rows are the future, so the stopping round comes from the latest training rows instead.
        step, cut_short = _inner_step(learner, data, seed, 0.4 * seconds)
    monitor = Monitor(fixed_step=step, deadline=deadline)
    held = _joining_rows(learner, fold)
    model = FoldModel(fold.encodings.encoders(learner.view), _train(learner, fold, seed, monitor, held))

    if held and held.predictions is not None:
        fit = FoldFit(held.predictions[None])
    elif monitor.predictions and fold.all_held is None:
        fit = FoldFit(np.array(monitor.predictions), monitor.steps, monitor.losses)
    else:
        if monitor.predictions:  # on this many rows a fold's own best round flatters nothing
            step = monitor.best_step
            model = model.at(step)
        fit = FoldFit(_held_predictions(model, fold, learner)[None], costs={"step": step} if step else {})
    if not np.isfinite(fit.predictions).all():
        raise ValueError("its predictions hold NaN or infinity")
    fit.cut_short = cut_short or monitor.cut_short
    return fit, model


def _joining_rows(learner: Learner, fold: Fold) -> HeldOut | None:
    data, held = fold.training, fold.watched
    if held is None or not learner.leaves_one_out(data.splitter, len(data.y) + len(held.y)):
        return None
    return HeldOut(fold.encodings.encoded_held(learner.view), held.y, _weights_of(held))


def _weights_of(data: Dataset) -> Array:
    return np.ones(len(data.y)) if data.fitting_weights is None else data.fitting_weights


def _train(learner: Learner, fold: Fold, seed: int, monitor: Monitor, held: HeldOut | None = None) -> Any:
    data, view, task = fold.training, learner.view, fold.training.task
    if view and not learner.as_given and np.ptp(data.y) == 0:
        return Constant(task.as_columns(data.y[:1]).astype(float))
    is_meta = learner.family == "meta"
    units = None if task.classifies or learner.own else Rescaled.for_learner(data, None if is_meta else learner)
    if learner.staged and monitor.fixed_step is None and (watched := fold.watched):
        weights = _weights_of(watched)
        monitor.x = fold.encodings.encoded_held(view)
        if units:
            monitor.restore = units.restore
        monitor.loss = lambda predictions: float(weights @ task.errors(watched.y, predictions))
    if held and units:
        held.y = units.standardise(held.y)
    training = TrainingData(
        fold.encodings.encoded_training(view),
        units.standardise(data.y) if units else data.y,
        data.weights if learner.own and data.rows.exposure is None else data.fitting_weights,
        task if learner.log_link or is_meta else task.without_deviance(),
        data.splitter,
        seed,
        fold.encodings.categorical(view),
        monitor,
        held,
        fold.encodings.increasing(view),
    )
    model = learner.build(training, **learner.params)
    if held and units and held.predictions is not None:
        held.predictions = units.restore(held.predictions)
    return replace(units, model=model) if units else model


def _held_predictions(model: FoldModel, fold: Fold, learner: Learner) -> Array:
    if fold.all_held is not None:
        return fold.all_held.in_parts(model.predict)
    if fold.watched is None:
        return np.empty((0, fold.training.task.width))
    return model.model.predict(fold.encodings.encoded_held(learner.view))


def _inner_step(learner: Learner, data: Dataset, seed: int, seconds: float) -> tuple[int, bool]:
    splits = data.splitter.latest()
    if not splits:
        return 10, False
    monitor = Monitor(deadline=time.monotonic() + seconds)
    _train(learner, Fold(data, splits[0]), seed, monitor)
    return monitor.best_step if monitor.losses else 10, monitor.cut_short


def common_step(fits: Sequence[FoldFit]) -> int | None:
    """One stopping round for all folds: the earliest that is as good as any.

    A round picked per fold would flatter each fold's own predictions.
    """
    staged = [fit for fit in fits if fit.steps]
    steps = {step for fit in staged for step in fit.steps}
    losses = {step: sum(fit.losses[fit.checkpoint(step)] for fit in staged) for step in steps}
    return min((step for step in steps if losses[step] <= 1.001 * min(losses.values())), default=None)


def out_of_fold_rows(fits: Sequence[FoldFit], plan: FoldPlan, rows: int, step: int | None = None) -> Array:
    """Each row's prediction from the folds that held it out; NaN where none did."""
    held_out = [(fit, split.held) for fit, split in zip(fits, plan, strict=True) if len(split.held)]
    total, counts = (
        np.zeros((rows, (held_out[0][0] if held_out else fits[0]).predictions.shape[2])),
        np.zeros((rows, 1)),
    )
    for fit, held in held_out:
        total[held] += fit.predictions[fit.checkpoint(step)]
        counts[held] += 1
    return total / np.where(counts > 0, counts, np.nan)


def mean_prediction(models: Sequence[FoldModel], rows: Rows, encoded: dict[int, Any] | None = None) -> Array:
    return sum((model.predict(rows, encoded) for model in models[1:]), models[0].predict(rows, encoded)) / len(models)
