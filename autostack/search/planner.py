"""Which block to buy next: the one with the best likely gain per second."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autostack.crossfit.block import Block
from autostack.learners.base import Learner
from autostack.search.costs import Costs
from autostack.search.trial import Trial
from autostack.stack.spec import split_member

FOLD_COUNTS = (3, 5, 10)
MOST_COPIES = 12
VARY_FOLDS_AFTER = 6  # trials
BLOCKS_AT_START, BLOCKS_A_TRIAL = 9, 0.2
MUST = 100.0  # the gain of a block that the search is bound to try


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
        leading = sorted(self._learners.values(), key=lambda learner: -learner.prior_gain)[:10]
        typical = 10 * float(np.median([self._costs.nominal(learner, usual) for learner in leading]))
        if typical * counts[-1] / usual < 0.6 * core_seconds:
            return counts[-1]
        return counts[0] if typical > 3 * core_seconds else usual

    def next_blocks(self, opening_folds: int, trials: Sequence[Trial], core_seconds: float | None) -> list[Block]:
        """The best offer that fits in `core_seconds`, or in what the trials so far have earned."""
        offers = self._offers(opening_folds, trials)
        if not self._blocks:  # something quick and sure first, so that a stack exists at once
            sure = [offer for offer in offers if not self._learners[offer.blocks[0].learner].own] or offers
            return min(sure, key=lambda offer: offer.seconds / offer.gain**0.5).blocks
        alive = [block for block in self._blocks if block.state in ("done", "pending")]
        if core_seconds is None:
            # Each trial earns part of a typical block, so a search's length follows from its trials and its table.
            typical = float(np.median([self._costs.nominal(each, opening_folds) for each in self._learners.values()]))
            earned = max(typical, 1.0) * (BLOCKS_AT_START + BLOCKS_A_TRIAL * len(trials))
            spent = sum(self._costs.predicted(block.learner, block.folds) for block in alive)
            offers = [offer for offer in offers if spent < earned or offer.gain == MUST or self._is_own(offer)]
            core_seconds = earned / 2 + 10 * typical
        offers = [offer for offer in offers if offer.seconds * self._least_share(offer) <= core_seconds or not alive]
        overhead = 0.02 * max(core_seconds, 0)
        best = max(offers, key=lambda offer: offer.gain / (offer.seconds + overhead) ** 0.6, default=None)
        return best.blocks if best else []

    def _offers(self, opening_folds: int, trials: Sequence[Trial]) -> list[Offer]:
        lead = min((trial for trial in trials if trial.state == "complete"), key=lambda trial: trial.loss, default=None)
        shares = {split_member(name)[0]: share for name, share in (lead.weights if lead else {}).items()}
        judged = {split_member(name)[0] for trial in trials for name in trial.members}
        # Once the leading members stand at a higher fold count, later blocks join them there.
        counts = Counter(block.folds for block in self._blocks)
        folds = max([opening_folds, *(count for count in counts if counts[count] > 2)])
        return [
            *self._new_learners(folds, shares, judged),
            *self._more_seeds(folds, shares),
            *self._other_folds(folds, shares, len(trials)),
        ]

    def _is_own(self, offer: Offer) -> bool:
        """A user's own learner has no known cost, and always gets its first try."""
        name = offer.blocks[0].learner
        return self._learners[name].own and not any(block.learner == name for block in self._blocks)

    def _least_share(self, offer: Offer) -> float:
        """How much of its cost must fit: a learner that trains in steps can stop early."""
        if self._is_own(offer) or offer.gain == MUST:
            return 0
        stoppable = self._costs.timed and len(offer.blocks) == 1 and self._learners[offer.blocks[0].learner].staged
        return 0.3 if stoppable else 1.1

    def _offer(self, blocks: list[Block], gain: float) -> Offer:
        return Offer(blocks, gain, sum(self._costs.predicted(block.learner, block.folds) for block in blocks))

    def _planned(self, name: str, folds: int) -> list[Block]:
        return [block for block in self._blocks if (block.learner, block.folds) == (name, folds)]

    def _usable(self, name: str) -> bool:
        lost = any(block.learner == name and block.state in ("failed", "dropped") for block in self._blocks)
        return name in self._learners and not lost

    def _new_learners(self, folds: int, shares: Mapping[str, float], judged: set[str]) -> list[Offer]:
        """A family's first learner is worth its prior_gain; later ones, as much as the family has earned."""
        tried = {block.learner for block in self._blocks}
        logged = [name for name in tried & judged if self._learners[name].log_target]
        offers = []
        for name, learner in self._learners.items():
            if not self._usable(name) or self._planned(name, folds):
                continue
            if name in tried:  # at another fold count
                offers.append(self._offer([Block(name, folds)], 0.002 + 3 * shares.get(name, 0)))
                continue
            kin = sorted(other for other in tried if self._learners[other].family == learner.family)
            earned = sum(shares.get(other, 0) if other in judged else 0.1 for other in kin)
            gain = learner.prior_gain * ((0.12 + 2 * earned) / len(kin) ** 0.7 if kin else 1)
            gain *= min(1, (learner.best_rows or learner.most_rows or math.inf) / self._costs.rows) ** 0.5
            if f"{name}_log" in self._learners or learner.log_target:
                for_log = sum(shares.get(other, 0) for other in sorted(logged)) if logged else 0.7
                gain *= 0.15 + (for_log if learner.log_target else 1 - for_log)
            offers.append(self._offer([Block(name, folds)], gain))
        return offers

    def _more_seeds(self, folds: int, shares: Mapping[str, float]) -> list[Offer]:
        """More seeds for what leads and, when nothing else is left to buy, for what might."""
        offers = []
        for name, learner in self._learners.items():
            copies = len(self._planned(name, folds))
            if self._usable(name) and learner.random and 0 < copies < MOST_COPIES:
                noisy = 3 if learner.family == "mlp" else 1
                share = shares.get(name, 1e-4 * learner.prior_gain * self._costs.timed)
                offers.append(self._offer([Block(name, folds, copies)], 0.4 * noisy * share / copies**2))
        return [offer for offer in offers if offer.gain]

    def _other_folds(self, folds: int, shares: Mapping[str, float], judged_trials: int) -> list[Offer]:
        """A cheap look at each other fold count, and the leading members again at a higher one."""
        leaders = [name for name in sorted(shares, key=lambda name: -shares[name]) if self._usable(name)]
        offers = []
        for count in self._fold_counts:
            if count != folds and not any(block.folds == count for block in self._blocks):
                cheapest = sorted(leaders, key=lambda name: self._costs.predicted(name, count))[:1]
                due = judged_trials >= VARY_FOLDS_AFTER and not self._costs.timed
                offers.append(self._offer([Block(name, count) for name in cheapest], MUST if due else 0.01))
            if count > folds:
                wanted = [name for name in leaders if shares[name] >= 0.04 and not self._planned(name, count)]
                gain = 0.8 * min(1, judged_trials / 12) ** 2
                offers.append(self._offer([Block(name, count) for name in wanted], gain))
        return [offer for offer in offers if offer.blocks]
