"""Choosing the winner, and estimating its score on new rows."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.crossfit.block import Block
from autostack.search.trial import Trial, widest_trial
from autostack.settings import RESAMPLES

CLEAR_WIN = 2.0  # standard errors of the paired difference
SUBSET_WIN = 5.0  # for a stack that leaves out members with weight, since they were picked on the rows that score it
LEAST_ERROR = 0.08  # of the score's own standard error; near twins must not win by a hair
RIVALS = 10  # the best trials that get to challenge the standing winner
SHRINKAGE = 3.0  # skill within about the root of this many standard errors is taken for chance
REACH = 2.5  # standard errors for 95%; the normal's 1.96 is too few, since OOF errors are heavy-tailed and correlated


def pack_scores(scores: np.ndarray) -> str:
    return base64.b64encode(scores.astype("<f4").tobytes()).decode()


def _scores(trial: Trial) -> np.ndarray:
    """As `Scorer.resampled` gives them. Format 1 lacks the third row."""
    return np.frombuffer(base64.b64decode(trial.resampled), "<f4").reshape(-1, RESAMPLES).astype(float)


def _deviation(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.std()) if len(known) else 0.0


def _errors_ahead(gain: float, standing: np.ndarray, rival: np.ndarray) -> float:
    return gain / max(_deviation(standing - rival), LEAST_ERROR * _deviation(standing), 1e-300)


def _is_subset(trial: Trial) -> bool:
    return not trial.shares and trial.params.get("members") not in ("all", "weighted")


def _needed_lead(rival: Trial) -> float:
    return SUBSET_WIN if _is_subset(rival) else CLEAR_WIN


@dataclass(frozen=True)
class Selector:
    maximise: bool
    rough: bool  # the metric moves in steps: it counts labels or ranks
    max_latency_ms: float | None = None

    @property
    def sign(self) -> int:
        return -1 if self.maximise else 1

    def loss(self, scored: Trial | Block) -> float:
        assert scored.score is not None
        return self.sign * scored.score

    def eligible(self, trials: Sequence[Trial]) -> list[Trial]:
        limit = self.max_latency_ms or np.inf
        return [trial for trial in trials if trial.state == "complete" and trial.metrics["latency_ms"] <= limit]

    def standing(self, trials: Sequence[Trial]) -> Trial | None:
        """The widest stack. Under a latency limit later ones are no wider, so it is the best that kept to the limit."""
        eligible = self.eligible(trials)
        if not self.max_latency_ms and (widest := widest_trial(eligible)):
            return widest
        return min([trial for trial in eligible if trial.shares] or eligible, key=self.loss, default=None)

    def lead(self, rival: Trial, standing: Trial) -> float:
        """By how many standard errors `rival` is better. Under a rough metric, the smooth loss must agree."""
        ours, theirs = _scores(standing), _scores(rival)
        lead = _errors_ahead(self.loss(standing) - self.loss(rival), ours[0], theirs[0])
        if not self.rough:
            return lead
        smooth = _errors_ahead(standing.loss - rival.loss, ours[2], theirs[2]) if len(ours) == len(theirs) == 3 else 0
        return min(2 * lead, smooth)  # the two agree by chance so rarely that the rough one need be only half as clear

    def admits(self, trial: Trial, before: Trial | None) -> bool:
        """Whether a tuned member stays. Of many, some always help these rows by chance, and would harm new ones."""
        return before is None or self.lead(trial, before) > CLEAR_WIN

    def winner(self, trials: Sequence[Trial]) -> Trial | None:
        """The widest stack, unless another clearly beats it."""
        if not (standing := self.standing(trials)):
            return None
        rivals = sorted(self.eligible(trials), key=self.loss)[:RIVALS]
        return next((rival for rival in rivals if self.lead(rival, standing) > _needed_lead(rival)), standing)

    def promising_shape(self, trials: Sequence[Trial], plain: dict[str, Any]) -> dict[str, Any] | None:
        """The meta-learner, passthrough and depth that gained most, by more than a standard error."""
        whole = [each for each in self.eligible(trials) if not _is_subset(each)]
        shaped = [each for each in whole if each.spec.shape != plain and each.metrics.get("lead", 0) > 1]
        return max(shaped, key=lambda trial: trial.metrics["gain_to_stack"]).spec.shape if shaped else None

    def estimate(
        self, trials: Sequence[Trial], winner: Trial, baseline: float | None, rows: int, test_rows: int
    ) -> dict[str, Any]:
        """The score to expect, and a 95% interval for that of a test set of `test_rows` rows.

        Bootstrap bias correction (Tsamardinos and others, 2018) takes out the luck of a winner that was picked by
        its score. Shrinking toward the `baseline` takes out that of members which were kept for theirs.
        """
        sign, own = self.sign, self.sign * _scores(winner)
        error, value = _deviation(own[0]), self.loss(winner)
        losses = sign * np.array([_scores(trial)[:2] for trial in self.eligible(trials)])
        picked = np.nan_to_num(losses[:, 0], nan=np.inf).argmin(axis=0)
        luck = losses[picked, 1, np.arange(RESAMPLES)] - own[1]
        if np.isfinite(luck).sum() >= 10:
            value += max(0.0, float(np.nanmean(luck)))
        if baseline is not None and (skill := sign * baseline - value) > 0:
            value += min(skill, SHRINKAGE * error**2 / skill)
        reach = REACH * error * np.sqrt(1 + rows / test_rows)
        # An error's spread grows with its size, so the interval is even in its logarithm.
        bounded = self.maximise and np.nanmax(-losses) <= 1
        floor = -1.0 if bounded else 0.0
        if (bounded or (not self.maximise and np.nanmin(losses) >= 0)) and value > floor:
            relative = reach / (value - floor)
            factor = np.exp(relative) if relative < 1 else np.e * relative  # the tangent, which does not explode
            ends = floor + (value - floor) * np.array([1 / factor, factor])
        else:
            ends = np.array([max(value - reach, floor) if value >= floor else value - reach, value + reach])
        low, high = sorted(sign * ends)
        return {"value": sign * value, "low": float(low), "high": float(high), "test_rows": test_rows}
