"""Which presets, seeds and fold counts to fit next: those with the best likely gain per second."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autostack.crossfit.block import Block
from autostack.data.folds import Splitter
from autostack.learners.base import Learner
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs

FOLD_COUNTS = (3, 5, 10)
USUAL_FOLDS = 5
FIRST_LEARNERS = ("lightgbm", "gaussian_process")  # good on nearly any table, so the first stack is already useful
LARGEST_SHARE = 0.25  # of the time left, that one block may take while smaller ones are still promising
STRONG_GAIN = 0.1  # what makes a block promising; such blocks also go before tuning
MOST_COPIES = 4  # seeds of one member; more make the export heavier and no better
COST_POWER = 0.6  # below one, since a dear learner is more often a different one
FEWEST_JOINED = 4  # presets at a higher fold count, before new learners start there too
LEADING_SHARE = 0.03  # of the stack's weight, which makes a member worth fitting on more folds
MOST_LIKELY = 6  # presets that are fitted before they are asked for
NOISIER = {"mlp": 3.0, "gaussian_process": 2.0}  # families whose seeds differ more than a booster's


@dataclass(frozen=True)
class Offer:
    block: Block
    gain: float  # on the scale of `Learner.prior_gain`
    seconds: float


class Planner:
    def __init__(
        self,
        presets: Mapping[str, Learner],
        catalog: MemberCatalog,
        costs: Costs,
        fold_counts: Sequence[int],
        splitter: Splitter | None = None,
    ) -> None:
        """Given the `splitter`, a learner that leaves one out may take fewer folds than any of `fold_counts`."""
        self._presets, self._catalog, self._costs = presets, catalog, costs
        self.fold_counts, self._splitter = fold_counts, splitter
        self._opening = min(fold_counts, key=lambda count: abs(count - USUAL_FOLDS))

    def open_with(self, core_seconds: float) -> None:
        """Open on more folds when the leading learners would leave most of the time unused, or on fewer when short."""
        leading = sorted(self._presets.values(), key=lambda learner: -learner.prior_gain)[:10]
        typical = 10 * float(np.median([self._costs.nominal(each, self.folds_for(each)) for each in leading]))
        if typical * self.fold_counts[-1] / self._opening < 0.6 * core_seconds:
            self._opening = self.fold_counts[-1]
        elif typical > 3 * core_seconds:
            self._opening = self.fold_counts[0]

    @cached_property
    def typical_seconds(self) -> float:
        """A preset's nominal cost on this table, and at least one second."""
        return max(1.0, float(np.median([self._costs.nominal(each, USUAL_FOLDS) for each in self._presets.values()])))

    def leaves_one_out(self, learner: Learner) -> bool:
        return self._splitter is not None and learner.leaves_one_out(self._splitter, self._costs.rows)

    def folds_for(self, learner: Learner) -> int:
        return self._folds_for_each([learner])[0]

    def seconds_for_each(self, learners: Sequence[Learner]) -> list[float]:
        """What a new block of each would cost."""
        return self._costs.predicted_each(zip(learners, self._folds_for_each(learners), strict=True))

    def _folds_for_each(self, learners: Sequence[Learner]) -> list[int]:
        """Folds add no rows to a learner that leaves one out; they only keep its kernel from the rows it predicts."""
        few = min(self._opening, 5 if self._costs.rows < 1_500 else 3 if self._costs.rows < 3_000 else 2)
        counts = Counter(block.folds for block in self._catalog if block.folds in self.fold_counts)
        usual = max([self._opening, *(count for count in counts if counts[count] > FEWEST_JOINED)])
        return [few if self.leaves_one_out(learner) else usual for learner in learners]

    def best_offer(self, shares: Mapping[str, float], core_seconds: float) -> Offer | None:
        """`shares` are the widest stack's weights. The offer fits in `core_seconds`, unless nothing else is alive."""
        offers = [*self._new_learners(shares), *self._more_seeds(shares), *self._more_folds(shares)]
        if not any(block.state in ("done", "pending") for block in self._catalog):
            return self._first(offers, core_seconds)
        own = [offer for offer in offers if self._is_untried_own(offer)]
        offers = own or [offer for offer in offers if offer.seconds * self._least_share(offer) <= core_seconds]
        offers = [
            offer for offer in offers if offer.seconds <= LARGEST_SHARE * core_seconds and offer.gain >= STRONG_GAIN
        ] or offers
        overhead = 0.02 * max(core_seconds, 0) if self._costs.timed else 0.3
        return max(offers, key=lambda offer: offer.gain / (offer.seconds + overhead) ** COST_POWER, default=None)

    def likely_presets(self, shares: Mapping[str, float]) -> list[Block]:
        """The untried ones that promise most, whatever they cost, since a slow fit gains most from an early start."""
        offers = sorted(self._new_learners(shares), key=lambda offer: -offer.gain)[:MOST_LIKELY]
        return [offer.block for offer in offers if not self._catalog.learner(offer.block.learner).own]

    def untried_own(self) -> bool:
        return any(self._is_untried_own(offer) for offer in self._new_learners({}))

    def looks_at_other_folds(self, shares: Mapping[str, float]) -> list[Block]:
        """The two cheapest leading members at each fold count that has no block yet, so that every count is tried."""
        leaders = [self._catalog.learner(name) for name in shares if shares[name] and self._usable(name)]
        leaders = [learner for learner in leaders if not self.leaves_one_out(learner)] or leaders
        cheapest = sorted(leaders, key=lambda learner: self._costs.predicted(learner, USUAL_FOLDS))[:2]
        seen = {block.folds for block in self._catalog if not self.leaves_one_out(self._catalog.learner(block.learner))}
        blocks = [(learner.name, count) for count in self.fold_counts if count not in seen for learner in cheapest]
        return [self._block(name, count) for name, count in blocks if not self._planned(name, count)]

    def _first(self, offers: list[Offer], core_seconds: float) -> Offer | None:
        """Something quick and sure, so that a stack exists at once."""
        sure = [offer for offer in offers if not self._catalog.learner(offer.block.learner).own] or offers
        usual = [each for name in FIRST_LEARNERS for each in sure if each.block.learner == name]
        if usual and usual[0].seconds < 0.15 * core_seconds:
            return usual[0]
        usual = [each for each in usual if each.seconds < 0.6 * core_seconds]
        return min(usual or sure, key=lambda offer: offer.seconds / offer.gain**0.5, default=None)

    def _is_untried_own(self, offer: Offer) -> bool:
        """A user's own learner has no known cost, and always gets its first try."""
        return self._catalog.learner(offer.block.learner).own and not self._planned(offer.block.learner)

    def _least_share(self, offer: Offer) -> float:
        """How much of its cost must fit: a new learner that trains in steps is of use even if it stops early."""
        stoppable = self._catalog.learner(offer.block.learner).staged and not self._planned(offer.block.learner)
        return 0.5 if stoppable else 1.2

    def _block(self, name: str, folds: int, copy: int = 0) -> Block:
        return Block(name, folds, copy, settings=self._catalog.settings([name]).get(name))

    def _offer(self, block: Block, gain: float) -> Offer:
        return Offer(block, gain, self._costs.of_block(block))

    def _planned(self, name: str, folds: int | None = None) -> list[Block]:
        return [block for block in self._catalog if block.learner == name and folds in (None, block.folds)]

    def _usable(self, name: str) -> bool:
        lost = any(block.state not in ("done", "pending") for block in self._planned(name))
        return name not in self._catalog.external and not lost

    def _new_learners(self, shares: Mapping[str, float]) -> list[Offer]:
        """A family's first learner is worth its prior gain; later ones, as much as the family's weight suggests."""
        tried = {block.learner: self._catalog.learner(block.learner) for block in self._catalog if not block.settings}
        logged = [shares[name] for name, learner in tried.items() if learner.log_target and name in shares]
        offers = []
        for name, learner in self._presets.items():
            if name in tried:
                continue
            kin = [other for other in tried if tried[other].family == learner.family]
            weight = sum(
                shares.get(other, 0.2 * self._usable(other)) for other in kin
            )  # one that is not scored yet may have a fifth
            gain = learner.prior_gain * ((0.12 + 2 * weight) / len(kin) ** 0.7 if kin else 1)
            gain *= min(1, (learner.best_rows or learner.most_rows or math.inf) / self._costs.rows) ** 0.5
            if f"{name}_log" in self._presets or learner.log_target:
                for_log = sum(logged) if logged else 0.7
                gain *= 0.15 + (for_log if learner.log_target else 1 - for_log)
            offers.append(self._offer(Block(name, self.folds_for(learner)), gain))
        return offers

    def _leaders(self, shares: Mapping[str, float]) -> list[tuple[Learner, float, int]]:
        """Each usable member with weight, its share, and the most folds that it is planned on."""
        names = [name for name, share in shares.items() if share and self._usable(name)]
        return [
            (self._catalog.learner(name), shares[name], max(block.folds for block in self._planned(name)))
            for name in names
        ]

    def _more_seeds(self, shares: Mapping[str, float]) -> list[Offer]:
        offers = []
        for learner, share, folds in self._leaders(shares):
            if learner.random and (copies := len(self._planned(learner.name, folds))) < MOST_COPIES:
                gain = 0.4 * NOISIER.get(learner.family, 1) * share / copies**2
                offers.append(self._offer(self._block(learner.name, folds, copies), gain))
        return offers

    def _more_folds(self, shares: Mapping[str, float]) -> list[Offer]:
        """More folds give each model more rows."""
        most = self.fold_counts[-1]
        return [
            self._offer(self._block(learner.name, most), 8 * share * (1 / folds - 1 / most) / 0.4)
            for learner, share, folds in self._leaders(shares)
            if share >= LEADING_SHARE and folds < most and not self.leaves_one_out(learner)
        ]
