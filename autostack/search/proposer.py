"""What the next trial is: planned blocks, a member that the sampler tunes, or other choices above the members."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs
from autostack.search.planner import STRONG_GAIN, Offer, Planner
from autostack.search.selection import Selector
from autostack.search.stacks import Stacks
from autostack.search.study import Study
from autostack.search.trial import Proposal, Trial, widest_trial
from autostack.search.tuning import Tuner
from autostack.stack.spec import StackSpec

OPENING = 6  # trials that bring the best presets
PLANNED_EVERY = 4  # trials after those; the sampler has the rest
RESTACK_SHARE = 0.04  # of the time spent on fits, for trials that bring no block
BUNDLE_SHARE = 0.035  # of a timed search's core-seconds, for the blocks of one planned trial
OPENING_SECONDS = 10.0  # of fitting, before a timed search spends any on other stacks
EARLY_TUNING_SHARE = 0.06  # of the planned blocks' time, for tuning while some of those are still promising
CORRECTION = {"meta": "lightgbm", "passthrough": True}  # the shape that most often beats the plain stack
# A search by trials has no clock. These bound what it fits, in blocks of the table's typical cost.
PLANNED_BLOCKS, PLANNED_BLOCKS_A_TRIAL, TUNED_BLOCKS_A_TRIAL = 12, 0.1, 0.16
LEAST_TUNING_SECONDS = 0.4  # a trial, which is what a small table gets
RESTACK_SECONDS = 0.08  # a trial, so that a small table still tries every meta-learner
LOGGING_SECONDS = 0.05  # that MLflow takes for a run
Step = Callable[[], Proposal | None]


@dataclass(frozen=True)
class Budget:
    """Core-seconds: of the whole run, and those that no queued fit needs. Both are infinite without a time limit."""

    total: float = math.inf
    left: float = math.inf


class Proposer:
    """Each public method first notes the state of the search, which the steps then read."""

    def __init__(
        self,
        study: Study,
        catalog: MemberCatalog,
        costs: Costs,
        planner: Planner,
        tuner: Tuner,
        stacks: Stacks,
        selector: Selector,
    ) -> None:
        self._study, self._catalog, self._costs, self._planner = study, catalog, costs, planner
        self._tuner, self._stacks, self._selector = tuner, stacks, selector

    def propose(self, trials: list[Trial], queued: Sequence[Proposal], budget: Budget) -> Proposal | None:
        """The trial after the finished and the queued ones; None if nothing can be proposed until one of those ends."""
        self._trials, self._queued, self._budget = trials, queued, budget
        self._number, self._widest = len(trials) + len(queued), widest_trial(trials)
        self._shares = self._widest.shares if self._widest else {}
        if self._widest is None and not queued and self._catalog.done():  # an older search, or a failed meta-learner
            spec = self._stacks.widest({}, [])
            if not any(trial.spec == spec and trial.state == "failed" for trial in trials):
                return self.widest_again()
        self._offer = self._planner.best_offer(self._shares, budget.left)
        steps = self._timed_steps() if self._costs.timed else self._counted_steps()
        return next(filter(None, (step() for step in (*steps, self._anything))), None)

    def _counted_steps(self) -> list[Step]:
        """What to try for the next trial of a search by trials, in order."""
        if self._number < OPENING or self._number % PLANNED_EVERY == 0:
            return [self._planned_shape, self._planned_blocks, self._tuned_member, self._sampled_stack]
        if self._number % PLANNED_EVERY == 1:
            return [self._sampled_stack, self._tuned_member]
        return [self._tuned_member, self._sampled_stack]

    def _timed_steps(self) -> list[Step]:
        """Promising blocks get most of the time. Once they have had some, the sampler gets every other trial."""
        if self._number < OPENING or self._fitting_seconds() < OPENING_SECONDS:
            return [self._planned_blocks, self._tuned_member]
        origins = [each.origin for each in self._trials] + [each.origin for each in self._queued]
        steps: list[Step] = [self._planned_shape, self._sampled_stack]
        if origins.count("optuna") <= origins.count("plan"):
            steps += [self._tuned_member] * (self._spent(tuned=True) < EARLY_TUNING_SHARE * self._spent(tuned=False))
            steps += [partial(self._sampled_stack, allowance=0.0)]
        strong = self._offer is not None and self._offer.gain >= STRONG_GAIN
        steps += [self._planned_blocks] * (strong or self._number % PLANNED_EVERY == 0)
        return [*steps, self._tuned_member, self._planned_blocks]

    def _fitting_seconds(self) -> float:
        return sum(block.costs["seconds"] for block in self._catalog.done())

    def widest_again(self, number: int | None = None) -> Proposal:
        """For blocks that arrived outside any finished trial."""
        self._number, self._widest = self._number if number is None else number, None
        return self._enqueued(self._stacks.plain | {"members": "all"})

    def best_shape_again(self, trials: list[Trial]) -> Proposal | None:
        """The shape that gained most over the plain stack of its time, on the members of now."""
        self._trials, self._queued, self._number, self._widest = trials, [], len(trials), widest_trial(trials)
        self._shares = self._widest.shares if self._widest else {}
        shape = self._selector.promising_shape(trials, self._stacks.plain)
        return self._restack(shape) if shape else None

    def _enqueued(self, params: Mapping[str, Any], spec: StackSpec | None = None) -> Proposal:
        return self._proposal("plan", self._study.ask(params).params, [], spec)

    def _proposal(
        self, origin: str, params: Mapping[str, Any], blocks: list[int], spec: StackSpec | None = None
    ) -> Proposal:
        reference = self._widest.number if self._widest else None
        return Proposal(self._number, origin, dict(params), blocks, spec.to_json() if spec else None, reference)

    def _widest_params(self) -> dict[str, Any]:
        counts = [block.folds for block in self._catalog if block.folds in self._planner.fold_counts]
        return self._stacks.plain | {"members": "all", "folds": max(counts, default=self._planner.fold_counts[0])}

    def _spent(self, tuned: bool) -> float:
        """Predicted seconds of the blocks so far; a pruned one ran for about a quarter of its folds."""
        blocks = [block for block in self._catalog if bool(block.settings) == tuned]
        seconds = zip(blocks, self._costs.of_blocks(blocks), strict=True)
        return sum(each * (0.25 if block.state == "pruned" else 1) for block, each in seconds)

    def _planned_blocks(self, regardless: bool = False) -> Proposal | None:
        """Several blocks to a trial, so that scoring stays a small part of the time."""
        timed, offer, blocks, seconds = self._costs.timed, self._offer, list[int](), 0.0
        if not timed and self._number >= OPENING:
            blocks = self._catalog.add(self._planner.looks_at_other_folds(self._shares))
        while offer and (regardless or self._affordable(offer)):
            blocks, seconds = blocks + self._catalog.add([offer.block]), seconds + offer.seconds
            if timed:
                enough = not self._number or seconds >= BUNDLE_SHARE * self._budget.total
            else:
                enough = len(blocks) >= (3 if self._number == 0 else 2) and not self._planner.untried_own()
            offer = None if enough else self._planner.best_offer(self._shares, self._budget.left - seconds)
        return self._proposal("plan", self._study.ask(self._widest_params()).params, blocks) if blocks else None

    def _affordable(self, offer: Offer) -> bool:
        if self._costs.timed or self._catalog.learner(offer.block.learner).own or self._number == 0:
            return True
        allowed = self._planner.typical_seconds * (PLANNED_BLOCKS + PLANNED_BLOCKS_A_TRIAL * self._number)
        return self._spent(tuned=False) < allowed and offer.seconds < allowed / 2

    def _tuned_member(self, regardless: bool = False) -> Proposal | None:
        seconds = self._budget.left / 2
        if not (self._costs.timed or regardless):
            seconds = max(self._planner.typical_seconds * TUNED_BLOCKS_A_TRIAL, LEAST_TUNING_SECONDS)
            seconds = seconds * self._number - self._spent(tuned=True)
            seconds = 4 * self._planner.typical_seconds if seconds > 0 else 0
        if not self._widest or not (families := self._tuner.families(seconds)):
            return None
        params, block = self._tuner.propose(self._study, self._widest_params(), families, self._trials, self._shares)
        return self._proposal("optuna", params, self._catalog.add([block]))

    def _tried(self) -> set[StackSpec]:
        return {trial.spec for trial in self._trials} | {StackSpec(**each.spec) for each in self._queued if each.spec}

    def _allowance(self) -> float:
        """Seconds that trials without a new block may still take."""
        earlier = [trial for trial in self._trials if not trial.added]
        spent = sum(self._stacks.seconds(StackSpec(**each.spec)) for each in self._queued if each.spec)
        if self._costs.timed:
            spent += sum(trial.metrics["seconds"] + LOGGING_SECONDS for trial in earlier)
            return min(RESTACK_SHARE * self._fitting_seconds() - spent, self._budget.left / 8)
        fitting = self._spent(tuned=False) + self._spent(tuned=True)
        spent += sum(self._stacks.seconds(trial.spec) for trial in earlier)
        return RESTACK_SECONDS * self._number + 2 * RESTACK_SHARE * fitting - spent

    def _restack(self, shape: Mapping[str, Any], allowance: float = math.inf) -> Proposal | None:
        params = self._widest_params() | {"members": "weighted", **shape}
        spec = self._stacks.spec_for(params, self._shares)
        if spec is None or spec in self._tried() or self._stacks.seconds(spec) > allowance:
            return None
        return self._enqueued(params, spec=spec)

    def _planned_shape(self) -> Proposal | None:
        """A booster on what the plain stack misses; in a search by trials, then whatever shape has gained."""
        if len(self._trials) < OPENING - 1:
            return None
        if CORRECTION["meta"] in self._stacks.space["meta"] and not any(
            CORRECTION.items() <= spec.shape.items() for spec in self._tried()
        ):
            return self._restack(CORRECTION, self._budget.left / 8 if self._costs.timed else math.inf)
        due = not self._costs.timed and self._number % (2 * PLANNED_EVERY) == 0
        shape = self._selector.promising_shape(self._trials, self._stacks.plain) if due else None
        return self._restack(shape) if shape else None

    def _sampled_stack(self, allowance: float | None = None) -> Proposal | None:
        """With no allowance left, only a plain stack can be chosen."""
        if allowance is None:
            allowance = self._allowance()
            if allowance <= 0 and self._costs.timed:
                return None
        tried = self._tried()
        if not (candidates := self._stacks.candidates(self._shares, tried, allowance)):
            return None
        params, spec = self._stacks.sample(self._study, candidates, self._trials, tried)
        return self._proposal("optuna", params, [], spec)

    def _anything(self) -> Proposal | None:
        """When the usual shares allow nothing and nothing is queued."""
        if self._queued:
            return None
        allowance = self._budget.left / 8
        if found := self._planned_blocks(True) or self._tuned_member(True) or self._sampled_stack(allowance):
            return found
        spec = next(self._stacks.remaining(self._tried()), None)
        if spec is None or self._stacks.seconds(spec) > allowance:
            return None
        return self._enqueued(spec.choices, spec=spec)

    def exhausted(self) -> bool:
        return next(self._stacks.remaining(self._tried()), None) is None
