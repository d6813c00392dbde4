"""The search loop. Blocks are fitted in the background while trials are scored here, in the order of their numbers."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from autostack.crossfit.block import Block
from autostack.crossfit.runner import Runner
from autostack.errors import InputError, SearchError, log, option
from autostack.learners.arrays import Array
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs
from autostack.search.evaluator import Evaluator
from autostack.search.library import Library, has_skewed_target
from autostack.search.planner import FOLD_COUNTS, Planner
from autostack.search.proposer import OPENING, Budget, Proposer
from autostack.search.scheduler import Scheduler
from autostack.search.stacks import Stacks
from autostack.search.store import SearchFolder
from autostack.search.study import Study
from autostack.search.summary import selector_of
from autostack.search.trial import Proposal, Trial, widest_trial
from autostack.search.tuning import Tuner
from autostack.settings import Settings
from autostack.stack.spec import StackSpec, split_member

MOST_QUEUED = 64
SCORING_SLOTS = 4  # workers, from which on this process alone could not score the trials as fast as they come


def lookahead(finished: int) -> int:
    """How many trials a search by trials keeps proposed. The first ones steer the rest, so few wait behind them."""
    return min(max(finished, 4), 12)


class Search:
    def __init__(
        self,
        folder: SearchFolder,
        settings: Settings,
        library: Library,
        catalog: MemberCatalog,
        evaluator: Evaluator,
        runner: Runner,
        started: float,
        on_trial: Callable[[Trial, Array | None], None],
        finalize_seconds: Callable[[Trial], float],
    ) -> None:
        """`finalize_seconds` says how long the work after the search will take if that trial wins."""
        self._folder, self._settings, self._catalog, self._evaluator = folder, settings, catalog, evaluator
        self._runner, self._started, self._on_trial, self._finalize_seconds = (
            runner,
            started,
            on_trial,
            finalize_seconds,
        )
        self._trials, self._selector, self._queue = folder.trials, selector_of(folder), deque(folder.proposals)
        self._earlier, self._reserve = self._trials[-1].metrics["elapsed"] if self._trials else 0.0, 0.0

        data, presets, counts = runner.data, library.learners(runner.data), self._fold_counts()
        self._costs = costs = Costs(data, catalog, timed=not settings.trials)
        self._scheduler = Scheduler(settings, catalog, costs, evaluator, runner, folder.keep_trace)
        self._planner = planner = Planner(presets, catalog, costs, counts, None if settings.folds else data.splitter)
        if not settings.trials:
            planner.open_with(self._left() * runner.slots / costs.slowness)
        tuner = Tuner(library.spaces(data), has_skewed_target(data), catalog, planner)
        families = [*(learner.family for learner in presets.values()), *catalog.external]
        self._stacks = Stacks(catalog, library.metas, settings.levels or (2, 3, 4), counts, families, costs)
        self._study = Study(folder, self._stacks.space | tuner.space, settings.sampler, settings.seed)
        self._proposer = Proposer(self._study, catalog, costs, planner, tuner, self._stacks, self._selector)

    def _fold_counts(self) -> list[int]:
        splitter, wanted = self._runner.data.splitter, self._settings.folds
        most = splitter.most_folds()
        if wanted and min(wanted) > most:
            raise InputError(f"The table allows at most {most} {splitter.kind} folds. Lower {option('folds')}.")
        counts = [most] if splitter.kind == "given" else sorted({min(count, most) for count in wanted or FOLD_COUNTS})
        return counts[:1] if self._settings.max_latency_ms else counts  # each fold's model takes time

    def run(self) -> None:
        if len(self._trials) >= self._total:
            return
        self._resume()
        try:
            while not self._out_of_time():
                if not self._step():
                    break
            else:
                self._conclude()
        finally:
            self._study.close()
        if not any(trial.state == "complete" for trial in self._trials):
            causes = [f"{block.learner}: {block.cause}" for block in self._catalog if block.cause]
            causes = causes or [f"{trial.spec.meta}: {trial.cause}" for trial in self._trials]
            raise SearchError(f"No stack could be fitted. {'; '.join(list(dict.fromkeys(causes))[:3])}")

    def _resume(self) -> None:
        """Blocks that ran out of time or memory get another try, with the next trial that brings blocks."""
        for block in self._catalog:
            if block.transient:
                block.state, block.cause, block.transient = "pending", None, False
        claimed = {position for proposal in self._queue for position in proposal.blocks}
        loose = [
            place for place, block in enumerate(self._catalog) if block.state == "pending" and place not in claimed
        ]
        if loose and (
            bringing := [proposal for proposal in self._queue if proposal.blocks and proposal.origin == "plan"]
        ):
            bringing[0].blocks += loose
        elif loose:
            self._queue.clear()
            pending = [place for place, block in enumerate(self._catalog) if block.state == "pending"]
            self._queue.append(Proposal(len(self._trials), "plan", self._stacks.plain | {"members": "all"}, pending))
        self._study.resume(self._queue)
        self._evaluator.load(self._catalog.done(), self._runner)
        self._update_reserve()

    @property
    def _total(self) -> float:
        return self._settings.trials or math.inf

    def _left(self) -> float:
        """Seconds until the search must make way for the work after it."""
        return (self._settings.time or math.inf) - (time.monotonic() - self._started) - self._reserve

    def _out_of_time(self) -> bool:
        """A search always waits for one block, so that it ends with a stack."""
        return self._left() <= 0 and any(self._scheduler.succeeded(block) for block in self._catalog)

    def _step(self) -> bool:
        """Keep the queue full, and score the next trial if its blocks are in. False when the search is over."""
        self._runner.progressed.clear()
        self._scheduler.review()
        self._fill_queue()
        if not self._queue:
            if self._trials and self._proposer.exhausted():
                log.warning(
                    f"Every stack in this space has been tried, so the search ends after {len(self._trials)} trials."
                )
            elif self._costs.timed:
                self._conclude()
            return False
        if self._is_ready(self._queue[0]):
            self._finish(self._queue[0])
        else:
            self._prefetch()
            self._runner.progressed.wait(0.1)
        return len(self._trials) < self._total

    def _prefetch(self) -> None:
        """A search by trials cannot propose far ahead, so on many cores it fits what it will probably propose."""
        if self._runner.spare_slots > 0 and not self._settings.time:
            widest, opening = widest_trial(self._trials), len(self._trials) + len(self._queue) < OPENING
            self._scheduler.prefetch(self._planner.likely_presets(widest.shares if widest else {}) if opening else [])

    def _is_ready(self, proposal: Proposal) -> bool:
        if proposal.spec and self._evaluator.waits_for(StackSpec(**proposal.spec)):
            return False
        return all(map(self._scheduler.settled, self._blocks_of(proposal)))

    def _fill_queue(self) -> None:
        """By trials, neither the clock nor the core count sets the queue's length, so neither changes a proposal."""
        slots, queued = self._runner.slots, len(self._queue)
        while True:
            self._start_work()
            if not self._costs.timed:
                budget, wanted = Budget(), len(self._queue) < lookahead(len(self._trials))
            else:
                budget = Budget(
                    (self._settings.time or 0) * slots, self._left() * slots - self._scheduler.queued_seconds()
                )
                wanted = self._scheduler.unfinished_fits < slots + 2 and len(self._queue) < MOST_QUEUED
                wanted = wanted or not self._queue
            if not wanted or not (proposal := self._proposer.propose(self._trials, self._queue, budget)):
                break
            self._queue.append(proposal)
        if len(self._queue) > queued:
            self._folder.save_plan(self._catalog, self._queue)

    def _start_work(self) -> None:
        for proposal in (each for each in self._queue if each.number < self._total):
            if proposal.spec and self._runner.slots >= SCORING_SLOTS:
                self._evaluator.start(StackSpec(**proposal.spec), self._runner)
            for block in filter(self._scheduler.can_start, self._blocks_of(proposal)):
                reference = self._reference(proposal) if self._must_add(proposal, block) else None
                stack = self._evaluator.predictions(reference) if reference else None
                self._scheduler.start(block, self._left(), stack)

    def _must_add(self, proposal: Proposal, block: Block) -> bool:
        """Whether it may be pruned after a fold: a tuned member or, against the clock, a preset after the opening."""
        if proposal.origin == "optuna":
            return True
        late = self._costs.timed and proposal.number >= OPENING and not self._catalog.learner(block.learner).own
        return late and sum(other.learner == block.learner for other in self._catalog) == 1

    def _blocks_of(self, proposal: Proposal) -> list[Block]:
        return [self._catalog[position] for position in proposal.blocks]

    def _conclude(self) -> None:
        """Time is up: stack the planned blocks that have arrived."""
        queued = [block for each in self._queue if each.origin == "plan" for block in self._blocks_of(each)]
        arrived = list(filter(self._scheduler.settled, queued))
        for block in arrived:
            self._scheduler.collect(block)
        self._runner.stop()
        self._queue.clear()
        self._catalog.discard_pending()
        self._folder.save_plan(self._catalog, [])
        self._study.close()
        if done := [block for block in arrived if block.state == "done"]:
            self._finish(self._proposer.widest_again(len(self._trials)), done)
        if len(self._trials) < self._total and (proposal := self._proposer.best_shape_again(self._trials)):
            self._finish(proposal)

    def _finish(self, proposal: Proposal, arrived: list[Block] | None = None) -> None:
        blocks = arrived or self._blocks_of(proposal)
        for block in blocks:
            self._scheduler.collect(block)
        if blocks:
            self._folder.save_plan(self._catalog, self._queue)
        trial, predictions = self._scored(proposal, blocks)
        learner_failed = blocks and not any(block.state == "done" for block in blocks)  # the scheduler names those
        if trial.state == "failed" and not learner_failed and all(other.cause != trial.cause for other in self._trials):
            log.warning(f"Trial {trial.number} ({trial.spec.describe()}) failed: {trial.cause}.")
        if trial.score is not None and (before := widest_trial(self._trials) if blocks else self._reference(proposal)):
            trial.metrics["gain_to_stack"] = self._selector.loss(before) - self._selector.loss(trial)
            trial.metrics["lead"] = float(np.clip(self._selector.lead(trial, before), -99, 99))
        trial.tuned = self._catalog.settings(trial.added)
        trial.metrics["elapsed"] = self._earlier + time.monotonic() - self._started
        winner = self._selector.winner([*self._trials, trial])
        trial.winner = winner.number if winner else None
        self._on_trial(trial, predictions)
        self._study.tell(trial)
        if self._queue:
            self._queue.popleft()
        self._update_reserve()

    def _reference(self, proposal: Proposal) -> Trial | None:
        return None if proposal.reference is None else self._trials[proposal.reference]

    def _scored(self, proposal: Proposal, blocks: list[Block]) -> tuple[Trial, Array | None]:
        added, limit = list(dict.fromkeys(block.learner for block in blocks)), self._settings.time
        timeout = self._settings.fit_timeout or (max(3.0, 0.1 * limit) if limit else 120.0)
        new = partial(Trial, proposal.number, origin=proposal.origin, params=proposal.params, added=added)
        if proposal.spec:
            trial = new(StackSpec(**proposal.spec))
            return trial, self._evaluator.evaluate(trial, timeout)
        before = widest_trial(self._trials)
        spec = self._stacks.widest(before.shares if before else {}, added)
        if spec is None or (blocks and not any(block.state == "done" for block in blocks)):
            members = (spec.members if spec else {}) | {block.learner: block.folds for block in blocks}
            state, cause = blocks[0].state, f"{blocks[0].learner}: {blocks[0].cause}"
            return new(StackSpec.of(members, **self._stacks.plain), state, cause=cause, metrics={"seconds": 0.0}), None
        trial = new(spec)
        if (predictions := self._evaluator.evaluate(trial, timeout)) is None:
            return trial, None
        shares = {split_member(name)[0]: trial.weights.get(name, 0.0) for name in spec.models}
        if trial.metrics["latency_ms"] > (most := self._settings.max_latency_ms or math.inf):
            trial = new(self._stacks.within_latency(shares, most))
            predictions = self._evaluator.evaluate(trial, timeout)
        if predictions is not None and (proposal.origin == "plan" or self._selector.admits(trial, before)):
            trial.shares = shares
            self._evaluator.remember(trial, predictions)
        return trial, predictions

    def _update_reserve(self) -> None:
        """Time for the last two trials, and for assembling the winner."""
        if self._settings.time and (winner := self._folder.winner):
            # The first trial's time is mostly imports and the drawing of bootstrap samples.
            seconds = min([trial.metrics["seconds"] for trial in self._trials[1:] if trial.shares][-2:], default=0.05)
            shape = self._selector.promising_shape(self._trials, self._stacks.plain)
            shaped = [trial.metrics["seconds"] for trial in self._trials if trial.spec.shape == shape]
            last_trials = seconds + 2 * max(shaped, default=seconds / 2)
            self._reserve = last_trials + self._costs.slowness * self._finalize_seconds(winner)
