"""Which block to buy next: the one with the best likely gain per second."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autostack.learners.base import Learner
from autostack.oof.block import Block
from autostack.search.costs import Costs
from autostack.search.trial import Trial
from autostack.stack.spec import split_member

FOLD_COUNTS = (3, 5, 10)
MOST_COPIES = 12
VARY_FOLDS_AFTER = 9  # blocks


@dataclass(frozen=True)
class Offer:
    blocks: list[Block]
    gain: float
    seconds: float


class Planner:
    def __init__(self, learners: Mapping[str, Learner], blocks: list[Block], costs: Costs, fold_counts: Sequence[int]):
        self._learners, self._blocks, self._costs, self._fold_counts = learners, blocks, costs, fold_counts

    def opening_folds(self, core_seconds: float | None) -> int:
        """Five folds, or more when the leading learners would leave most of the time unused, or fewer when short."""
        counts = self._fold_counts
        usual = min(counts, key=lambda count: abs(count - 5))
        if core_seconds is None:
            return usual
        leading = sorted(self._learners.values(), key=lambda learner: -learner.promise)[:10]
        typical = 10 * float(np.median([self._costs.nominal(learner, usual) for learner in leading]))
        return (
            counts[-1]
            if typical * counts[-1] / usual < 0.6 * core_seconds
            else counts[0]
            if typical > 3 * core_seconds
            else usual
        )

    def next_blocks(self, folds: int, trials: Sequence[Trial], core_seconds: float | None) -> list[Block]:
        """The best offer that fits in `core_seconds`. Without a limit, any that is not out of all proportion."""
        lead = min((trial for trial in trials if trial.state == "complete"), key=lambda trial: trial.loss, default=None)
        shares = {split_member(name)[0]: share for name, share in (lead.weights if lead else {}).items()}
        judged = {split_member(name)[0] for trial in trials for name in trial.members}
        # Once enough leading members stand at a higher fold count, later blocks join them there.
        counts = Counter(block.folds for block in self._blocks)
        folds = max([folds, *(count for count in counts if counts[count] > 2)])
        if core_seconds is None:
            core_seconds = 30 + 5 * float(np.median([self._costs.predicted(name, folds) for name in self._learners]))
        offers = [
            *self._new_learners(folds, shares, judged),
            *self._more_seeds(folds, shares),
            *self._other_folds(folds, shares),
        ]
        affordable = [offer for offer in offers if offer.seconds * self._least_share(offer) <= core_seconds]
        if not self._blocks:  # something quick and sure first, so that a stack exists at once
            sure = [offer for offer in offers if not self._learners[offer.blocks[0].learner].own] or offers
            return min(sure, key=lambda offer: offer.seconds / offer.gain**0.5).blocks
        if not any(block.state in ("done", "pending") for block in self._blocks):
            affordable = offers
        best = max(
            affordable, key=lambda offer: offer.gain / (offer.seconds + 0.02 * core_seconds) ** 0.6, default=None
        )
        return best.blocks if best else []

    def _least_share(self, offer: Offer) -> float:
        """A learner that trains in steps can stop early, and a user's own has no known cost."""
        learners = [self._learners[block.learner] for block in offer.blocks]
        return (
            0 if learners[0].own and len(learners) == 1 else 0.5 if len(learners) == 1 and learners[0].staged else 1.1
        )

    def _offer(self, blocks: list[Block], gain: float) -> Offer:
        return Offer(blocks, gain, sum(self._costs.predicted(block.learner, block.folds) for block in blocks))

    def _bought(self, name: str, folds: int) -> list[Block]:
        return [block for block in self._blocks if (block.learner, block.folds) == (name, folds)]

    def _usable(self, name: str) -> bool:
        lost = any(block.learner == name and block.state in ("failed", "dropped") for block in self._blocks)
        return name in self._learners and not lost

    def _new_learners(self, folds: int, shares: Mapping[str, float], judged: set[str]) -> list[Offer]:
        """A family's first learner is worth its promise; later ones, as much as the family has earned."""
        tried = {block.learner for block in self._blocks if block.learner in self._learners}
        logged = [name for name in tried & judged if self._learners[name].log_target]
        offers = []
        for name, learner in self._learners.items():
            if not self._usable(name) or self._bought(name, folds):
                continue
            if name in tried:  # at another fold count
                offers.append(self._offer([Block(name, folds)], 0.002 + 3 * shares.get(name, 0)))
                continue
            kin = sorted(other for other in tried if self._learners[other].family == learner.family)
            earned = sum(shares.get(other, 0) if other in judged else 0.1 for other in kin)
            gain = learner.promise * ((0.12 + 2 * earned) / len(kin) ** 0.7 if kin else 1)
            gain *= min(1, (learner.most_rows or math.inf) / self._costs.rows) ** 0.5  # it sees only a sample
            if f"{name}_log" in self._learners or learner.log_target:
                for_log = sum(shares.get(other, 0) for other in sorted(logged)) if logged else 0.7
                gain *= 0.15 + (for_log if learner.log_target else 1 - for_log)
            offers.append(self._offer([Block(name, folds)], gain))
        return offers

    def _more_seeds(self, folds: int, shares: Mapping[str, float]) -> list[Offer]:
        offers = []
        for name, share in shares.items():
            copies = len(self._bought(name, folds))
            if self._usable(name) and self._learners[name].random and 0 < copies < MOST_COPIES:
                noisy = 3 if self._learners[name].family == "mlp" else 1
                offers.append(self._offer([Block(name, folds, copies)], 0.4 * noisy * share / copies**2))
        return offers

    def _other_folds(self, folds: int, shares: Mapping[str, float]) -> list[Offer]:
        """A cheap look at each other fold count, and the leading members again at a higher one."""
        leaders = [name for name in sorted(shares, key=lambda name: -shares[name]) if self._usable(name)]
        offers = []
        for count in self._fold_counts:
            if count != folds and not any(block.folds == count for block in self._blocks):
                cheapest = sorted(leaders, key=lambda name: self._costs.predicted(name, count))[:1]
                due = len(self._blocks) >= VARY_FOLDS_AFTER and not self._costs.timed
                offers.append(self._offer([Block(name, count) for name in cheapest], 100.0 if due else 0.01))
            if count > folds:
                wanted = [name for name in leaders if shares[name] >= 0.04 and not self._bought(name, count)]
                offers.append(self._offer([Block(name, count) for name in wanted], 0.8))
        return [offer for offer in offers if offer.blocks]
