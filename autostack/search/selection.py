"""Choosing the winner, and estimating its score on new rows."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.crossfit.block import Block
from autostack.search.trial import Trial

# How many standard errors a stack must gain over the best safer one: half of the blend alone, a flexible
# meta-learner, three levels, four levels.
CLEAR_WIN = {1: 1.0, 2: 1.5, 3: 2.0, 4: 2.0}
NEAR_TIE = 0.015  # of the score's own standard error


def pack_scores(scores: np.ndarray) -> str:
    return base64.b64encode(scores.astype("<f4").tobytes()).decode()


def _scores(trial: Trial) -> np.ndarray:
    return np.frombuffer(base64.b64decode(trial.resampled), "<f4").reshape(2, -1).astype(float)


def _deviation(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.std()) if len(known) else 0.0


def _complexity(trial: Trial) -> int:
    return trial.spec.levels if trial.spec.levels > 2 else {"blend": 0, "pool": 1, "greedy": 1}.get(trial.spec.meta, 2)


@dataclass(frozen=True)
class Selector:
    maximise: bool
    on_labels: bool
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

    def winner(self, trials: Sequence[Trial]) -> Trial | None:
        """The best simple stack, unless a more complex one clearly beats it; then the cheapest that ties with it."""
        ranked = sorted(self.eligible(trials), key=lambda trial: (_complexity(trial), self.loss(trial), trial.loss))
        if not ranked:
            return None
        best = ranked[0]
        for complexity, errors in CLEAR_WIN.items():
            rival = next((trial for trial in ranked if _complexity(trial) == complexity), best)
            if self.loss(best) - self.loss(rival) > errors * _deviation(_scores(best)[0] - _scores(rival)[0]):
                best = rival
        error = _deviation(_scores(best)[0])
        peers = [trial for trial in ranked if _complexity(trial) <= _complexity(best)]
        if self.on_labels:  # a few rows decide between label scores, and the smooth loss is the surer guide
            ties = [trial for trial in peers if self.loss(trial) <= self.loss(best) + 0.3 * error]
            return min(ties, key=lambda trial: trial.loss)
        ties = [trial for trial in peers if self.loss(trial) <= self.loss(best) + NEAR_TIE * error]
        if self.loss(best) == self.loss(ties[-1]) and len(ties) > 1:  # a saturated score, such as an AUC of 1
            ties = [trial for trial in ties if trial.loss <= 1.02 * min(tie.loss for tie in ties)]
        return min(ties, key=lambda trial: (_complexity(trial), trial.metrics["fold_models"], self.loss(trial)))

    def estimate(self, trials: Sequence[Trial], winner: Trial) -> dict[str, Any]:
        """Bootstrap bias correction: pick the best trial on each sample, and score it on the rows left out."""
        assert winner.score is not None
        sign = self.sign
        losses = sign * np.array([_scores(trial) for trial in self.eligible(trials)])
        picked = np.nan_to_num(losses[:, 0], nan=np.inf).argmin(axis=0)
        fresh, own = losses[picked, 1, np.arange(len(picked))], sign * _scores(winner)[1]
        known = np.isfinite(fresh) & np.isfinite(own)
        if known.sum() < 10:
            return {"value": winner.score, "low": winner.score, "high": winner.score}
        fresh = fresh[known]
        value = self.loss(winner) + max(0.0, float((fresh - own[known]).mean()))
        reach = np.quantile(fresh, [0.025, 0.975]) - fresh.mean()
        ends = sorted(sign * (value + np.array([min(reach[0], 0), max(reach[1], 0)])))
        if self.maximise and np.nanmax(-losses) <= 1:
            ends[1] = min(ends[1], max(1.0, sign * value))
        return {"value": sign * value, "low": float(ends[0]), "high": float(ends[1])}
