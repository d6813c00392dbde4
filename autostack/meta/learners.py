"""The meta-learners. Each reads the members' predictions, then any passed-through features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.data.task import Task
from autostack.learners.arrays import Array, softmax
from autostack.learners.base import Learner, Model, TrainingData
from autostack.learners.families.forest import fit_forest
from autostack.learners.families.lightgbm import LightGBM, fit_from
from autostack.learners.families.linear import fit_penalised, fit_signed
from autostack.learners.own import fit_estimator, is_tree_model, output_method
from autostack.learners.views import DENSE
from autostack.learners.weights import fit_least_deviance, fit_least_error, fit_log_linear
from autostack.meta.editions import EDITIONS, Edition
from autostack.storage import stored

PASSTHROUGH = DENSE
FLOOR = 0.0003  # keeps one member's confident miss from vetoing a class
BINARY_BIAS_PENALTY = 5.0  # sharpening moves the share of a rare class, and the bias must follow
USUAL_LOSS = 0.3  # the log loss that the floor and the penalty suit; both shrink on easier tables


def _by_member(x: Array, members: int, width: int) -> Array:
    return x[:, : members * width].reshape(-1, members, width).transpose(1, 0, 2)


@stored("weighted")
@dataclass
class Weighted:
    """A weighted sum of the members: of their log-probabilities if `log_linear`."""

    weights: Array
    biases: Array
    log_linear: bool = False
    floor: float = FLOOR

    def scores(self, x: Array) -> Array:
        used = np.flatnonzero(self.weights)
        members = _by_member(x, len(self.weights), len(self.biases))[used]
        members = np.log(members + self.floor) if self.log_linear else members
        return np.tensordot(self.weights[used], members, 1) + self.biases

    def predict(self, x: Array) -> Array:
        return softmax(self.scores(x)) if self.log_linear else self.scores(x)


def _steady_weights(training: TrainingData, values: Array) -> Array:
    """A few rows on which regressors disagree wildly would decide the weights, so those count less.

    The disagreement does not depend on a row's target, so this does not bias the fit.
    """
    if training.task.classifies or training.task.power or len(values) < 3:
        return training.row_weights
    better = np.argsort(((values[:, :, 0] - training.y) ** 2) @ training.row_weights)[: 2 * len(values) // 3]
    disagreement = values[better, :, 0].var(axis=0) + 1e-12
    return training.row_weights * np.minimum(1, 2.25 * disagreement.mean() / disagreement)


def fit_pool(training: TrainingData, members: int, edition: Edition) -> Weighted:
    task, values = training.task, _by_member(training.x, members, training.task.width)
    row_weights = _steady_weights(training, values)
    floor = FLOOR
    if task.classifies:
        losses = task.errors(training.y, values).mean(axis=1) + 1e-9
        ease = float(np.clip(losses.min() / USUAL_LOSS, edition.least_ease, 1))
        floor *= ease
        # Drawn toward zero, a member that is far ahead of the others would lose weight to them.
        prior = np.exp((1 - losses / losses.min()) / edition.prior_reach) if edition.prior_reach else np.zeros(members)
        penalties = edition.class_penalty * ease, edition.bias_penalty if task.width > 2 else BINARY_BIAS_PENALTY
        scores = np.log(values + floor, order="C")
        weights, biases = fit_log_linear(scores, training.y, row_weights, *penalties, prior / (prior.sum() or 1))
    elif task.power:
        weights = fit_least_deviance(values, training.y, row_weights, edition.value_penalty, task.power)
        biases = np.zeros(1)
    else:
        weights, biases = fit_least_error(values, training.y, row_weights, edition.value_penalty, task.absolute)
    kept = np.where(weights >= min(edition.sliver * weights.sum(), weights.max()), weights, 0)
    if task.power:  # the predictions add up to the targets
        return Weighted(kept * (row_weights @ training.y) / (kept @ values[:, :, 0] @ row_weights or 1), biases)
    return Weighted(kept * weights.sum() / (kept.sum() or 1), biases, task.classifies, floor)


def fit_greedy(training: TrainingData, members: int, edition: Edition, picks: int = 25) -> Weighted:
    """Add, with repeats, whichever member most improves the average."""
    task, y = training.task, training.y
    values = _by_member(training.x, members, task.width)
    if task.classifies:  # only the true class's column matters
        values, y = values[:, np.arange(len(y)), y, None], np.zeros_like(y)
    total, counts, weights = np.zeros(values.shape[1:]), np.zeros(members), _steady_weights(training, values)
    best, best_counts = np.inf, counts
    for pick in range(1, picks + 1):
        losses = task.errors(y, (total + values) / pick) @ weights
        chosen = losses.argmin()
        total += values[chosen]
        counts[chosen] += 1
        if losses[chosen] < best:
            best, best_counts = losses[chosen], counts / pick
    return Weighted(best_counts, np.zeros(task.width))


@stored("blend")
@dataclass
class Blend:
    """The pool sharpens, and the greedy average survives a confident miss. This is their mean."""

    pool: Weighted
    greedy: Weighted

    @property
    def weights(self) -> Array:
        return (self.pool.weights + self.greedy.weights) / 2

    def predict(self, x: Array) -> Array:
        return (self.pool.predict(x) + self.greedy.predict(x)) / 2


def fit_blend(training: TrainingData, members: int, edition: Edition) -> Blend:
    return Blend(fit_pool(training, members, edition), fit_greedy(training, members, edition))


@stored("corrected")
@dataclass
class Corrected:
    """The pool, and a few boosting rounds on what it misses."""

    pool: Weighted
    correction: LightGBM
    relative: bool
    log_link: bool = False

    @property
    def weights(self) -> Array:
        return self.pool.weights

    def predict(self, x: Array) -> Array:
        scores = _boosting_scores(self.pool, x)
        correction = self.correction.scores(_with_scores(self.pool, x, scores, self.relative))
        if self.log_link:
            return scores * np.exp(correction)
        return softmax(scores + correction) if self.pool.log_linear else scores + correction


def _boosting_scores(pool: Weighted, x: Array) -> Array:
    scores = pool.scores(x)
    return np.diff(scores) if scores.shape[1] == 2 else scores - scores.max(axis=1, keepdims=True) * pool.log_linear


def _with_scores(pool: Weighted, x: Array, scores: Array, relative: bool) -> Array:
    width, members = len(pool.biases), len(pool.weights)
    values, passed_through = _by_member(x, members, width)[pool.weights != 0], x[:, members * width :]
    if not relative:
        return np.hstack([scores, *values, passed_through], dtype=np.float32)
    gaps = (values - (softmax(scores) if pool.log_linear else scores))[:, :, int(width == 2) :]
    spread = np.sqrt((gaps**2).sum(axis=0))
    return np.hstack([scores, *gaps, spread, passed_through], dtype=np.float32)


def fit_corrected(training: TrainingData, members: int, edition: Edition) -> Corrected:
    pool = fit_pool(training, members, edition)
    scores = _boosting_scores(pool, training.x)
    rounds = edition.rounds if training.task.width <= 2 else 20
    inputs = replace(training, x=_with_scores(pool, training.x, scores, edition.relative))
    log_link = bool(training.task.power)
    correction = fit_from(inputs, np.log(scores + 1e-12) if log_link else scores, rounds, **edition.booster)
    return Corrected(pool, correction, edition.relative, log_link)


def _fit_linear(training: TrainingData, members: int, edition: Edition) -> Model:
    """An OOF prediction is about that of a model of all rows, less the pull of the row's own target.

    With free signs, a linear model rebuilds the first from the other inputs, subtracts, and reads the target.
    """
    training, width = replace(training, task=training.task.without_deviance()), training.task.width
    if not edition.signed or np.ptp(training.y) == 0:
        return fit_penalised(training, 1.0, iterations=50)
    of_member = (2 * np.eye(width) - 1)[:, int(width == 2) :]
    signs = np.zeros((training.x.shape[1], of_member.shape[1]))
    signs[: members * width] = np.tile(of_member, (members, 1))
    return fit_signed(training, signs, 1.0, iterations=50)


def _fit_forest(training: TrainingData, members: int, edition: Edition) -> Model:
    return fit_forest(training.take(training.splitter.sample(10_000)), extra=False, trees=30, leaf=8)


def _fit_own(training: TrainingData, members: int, edition: Edition, **params: Any) -> Model:
    return fit_estimator(training, **params)


def most_meta_rows(width: int) -> int:
    """A few weights need no more rows than this."""
    return min(100_000, 400_000 // width)


@dataclass(frozen=True)
class Meta:
    name: str
    build: Callable[..., Model]
    flexible: bool  # it can read passed-through features
    effort: float  # nominal seconds to cross-validate a million input cells
    estimator: Any = None

    def learner(self, members: int, passthrough: bool, task: Task, edition: int) -> Learner:
        params: dict[str, Any] = {"members": members, "edition": EDITIONS[edition]}
        if self.estimator is not None:
            params |= {
                "estimator": self.estimator,
                "method": output_method(self.estimator, task.classifies),
                "in_search": True,
            }
        view = ("members", *(PASSTHROUGH if passthrough else ()))
        return Learner(self.name, "meta", self.build, view, params, most_rows=most_meta_rows(task.width))


METAS = {
    meta.name: meta
    for meta in (
        Meta("pool", fit_pool, False, 0.3),
        Meta("blend", fit_blend, False, 0.4),
        Meta("greedy", fit_greedy, False, 0.3),
        Meta("linear", _fit_linear, True, 0.6),
        Meta("lightgbm", fit_corrected, True, 2.0),
        Meta("forest", _fit_forest, True, 8.0),
    )
}
MIDDLE_LEVEL = ("pool", "linear", "lightgbm")


def own_meta(name: str, estimator: Any) -> Meta:
    """Only trees get passthrough. Any smooth model could read the target, as `_fit_linear` would with free signs."""
    return Meta(name, _fit_own, is_tree_model(estimator), 2.0, estimator)


def member_weights(models: Sequence[Any]) -> Array | None:
    """The members' mean weights in fitted meta-learners; None if they have no such thing."""
    weights: list[Any] = []
    for model in models:
        model = getattr(model, "model", model)
        weights.append(getattr(model, "weights", None))
    return None if any(each is None for each in weights) else np.mean(weights, axis=0)
