"""The search loop. Blocks are fitted in the background while trials are scored here."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from autostack.crossfit.block import Block
from autostack.crossfit.runner import Runner
from autostack.errors import InputError, SearchError, log, option
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.meta.learners import Meta
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs
from autostack.search.evaluator import Evaluator
from autostack.search.planner import FOLD_COUNTS, Planner
from autostack.search.proposer import Proposer
from autostack.search.scheduler import Scheduler
from autostack.search.store import SearchFolder
from autostack.search.summary import selector_of
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.stack.spec import StackSpec

LOOKAHEAD = 3  # blocks bought before the results ahead of them are in, so that no core waits
TRIAL_SHARE = 0.05  # of a timed search's core time


def blocks_before(trial: int) -> int:
    """How many blocks a trial waits for. It ignores the number of trials, so a longer search extends a shorter."""
    count = round(3 * (trial + 1) ** 0.6)
    return count - count % 2 * (trial > 3)


class Search:
    def __init__(
        self,
        folder: SearchFolder,
        settings: Settings,
        learners: Mapping[str, Learner],
        metas: Mapping[str, Meta],
        catalog: MemberCatalog,
        evaluator: Evaluator,
        runner: Runner,
        started: float,
        on_trial: Callable[[Trial, Array | None], None],
        finalize_seconds: Callable[[Trial], float],
    ) -> None:
        """`finalize_seconds` says how long the work after the search will take if that trial wins."""
        self._folder, self._settings, self._learners, self._catalog = folder, settings, learners, catalog
        self._evaluator, self._runner, self._started = evaluator, runner, started
        self._on_trial, self._finalize_seconds = on_trial, finalize_seconds
        self._blocks, self._trials, self._selector = folder.blocks, folder.trials, selector_of(folder)
        self._earlier = self._trials[-1].metrics["elapsed"] if self._trials else 0.0
        self._trial_seconds, self._reserve = 0.0, 0.0

        self._costs = Costs(runner.data, learners, self._blocks, timed=settings.time is not None)
        self._scheduler = Scheduler(folder, settings, learners, self._costs, evaluator, runner)
        self._planner = Planner(learners, self._blocks, self._costs, self._fold_counts())
        self._proposer = Proposer(
            catalog, metas, settings.levels or (2, 3, 4), self._selector, self._costs, settings.seed
        )
        self._folds = self._blocks[0].folds if self._blocks else self._opening_folds()

    def _opening_folds(self) -> int:
        if self._settings.max_latency_ms:  # the fewest, since each fold's model takes time
            return self._planner.opening_folds(0.0)
        core_seconds = self._left() * self._runner.slots / self._costs.slowness
        return self._planner.opening_folds(None if self._settings.trials else core_seconds)

    def _fold_counts(self) -> list[int]:
        splitter, wanted = self._runner.data.splitter, self._settings.folds
        most = splitter.most_folds()
        if wanted and min(wanted) > most:
            raise InputError(f"The table allows at most {most} {splitter.kind} folds. Lower {option('folds')}.")
        return [most] if splitter.kind == "given" else sorted({min(count, most) for count in wanted or FOLD_COUNTS})

    def run(self) -> None:
        if self._settings.trials and len(self._trials) >= self._settings.trials:
            return
        for block in self._blocks:
            if block.transient:
                block.state, block.cause, block.transient = "pending", None, False
        self._evaluator.load(self._catalog.done(), self._runner, self._learners.__getitem__)
        self._update_reserve()
        going = self._paced_step if self._settings.trials else self._timed_step
        while not self._out_of_time():
            if not going():
                break
        else:
            self._conclude()
        if not any(trial.state == "complete" for trial in self._trials):
            causes = [f"{block.learner}: {block.cause}" for block in self._blocks if block.cause]
            causes += [f"{trial.spec.meta}: {trial.cause}" for trial in self._trials]
            raise SearchError(f"No stack could be fitted. {'; '.join(list(dict.fromkeys(causes))[:3])}")

    def _left(self) -> float:
        """Seconds until the search must make way for the closing work."""
        return (self._settings.time or math.inf) - (time.monotonic() - self._started) - self._reserve

    def _out_of_time(self) -> bool:
        """A search always waits for one block, so that it ends with a stack."""
        return self._left() <= 0 and bool(self._catalog.done())

    def _paced_step(self) -> bool:
        """One trial, on the first blocks in the order of purchase: the clock and the core count change nothing."""
        number, total = len(self._trials), self._settings.trials or 0
        if number >= total:
            return False
        if self._folder.planned_for < number:
            while len(self._blocks) < blocks_before(number) + LOOKAHEAD and self._plan_blocks():
                pass
            self._folder.planned_for = number
            self._folder.save_blocks()
        self._scheduler.start(self._blocks[: blocks_before(total - 1)], self._left())
        if not all(map(self._await, self._blocks[: blocks_before(number)])):
            return True
        propose = partial(self._proposer.propose, self._trials)
        while not (proposal := propose(self._nominal_allowance()) or propose(self._left() / 4)):
            if not self._pending() and not self._plan_blocks(earned_or_not=True):
                return self._ran_out()
            if not self._await(self._pending()[0]):
                return True
        self._try(*proposal)
        return True

    def _nominal_allowance(self) -> float:
        fitting = sum(self._costs.nominal(self._learners[block.learner], block.folds) for block in self._catalog.done())
        spent = sum(self._proposer.seconds(trial.spec) for trial in self._trials)
        return 0.1 * len(self._trials) + 0.15 * fitting - spent

    def _timed_step(self) -> bool:
        """Keep the queue full, take results as they come, and spend a small share of the time on trials."""
        runner, orders = self._runner, self._scheduler
        runner.progressed.clear()
        orders.collect_arrivals()
        orders.start(self._blocks, self._left())
        while orders.unfinished_fits < 2 * runner.slots + 2 and self._plan_blocks():
            orders.start(self._blocks, self._left())
        if proposal := self._timely_proposal():
            self._try(*proposal)
        elif not orders.open:
            return self._ran_out()
        else:
            runner.progressed.wait(0.1)
        return True

    def _timely_proposal(self) -> tuple[StackSpec, str] | None:
        slots, proposer = self._runner.slots, self._proposer
        if self._scheduler.unfinished_fits < slots:  # a core is idle
            return proposer.propose(self._trials, self._left() / 4)
        allowance = TRIAL_SHARE * slots * (time.monotonic() - self._started) - self._trial_seconds
        if allowance > 0:
            return proposer.propose(self._trials, min(4 * allowance, self._left() / 8))
        # News may overdraw the share, since what to buy next depends on it.
        spec = proposer.urgent(self._trials) if allowance > -self._trial_seconds / 2 else None
        return (spec, "plan") if spec else None

    def _conclude(self) -> None:
        """Time is up: stack what has arrived."""
        self._scheduler.collect_arrivals()
        self._runner.stop()
        urgent = self._proposer.urgent
        for turn, propose in enumerate((urgent, urgent, urgent, self._proposer.pruned)):
            spec = propose(self._trials)
            in_time = turn == 0 or self._left() > -self._reserve / 4
            if spec and in_time and len(self._trials) < (self._settings.trials or math.inf):
                self._try(spec, "plan")

    def _ran_out(self) -> bool:
        if (count := len(self._trials)) and not self._proposer.propose(self._trials, math.inf):
            log.warning(f"Every stack in this space has been tried, so the search ends after {count} trials.")
        return False

    def _pending(self) -> list[Block]:
        return [block for block in self._blocks if block.state == "pending"]

    def _plan_blocks(self, earned_or_not: bool = False) -> bool:
        core_seconds = 1e9 if earned_or_not else None
        if self._settings.time:
            core_seconds = self._left() * self._runner.slots - self._scheduler.queued_seconds()
        blocks = self._planner.next_blocks(self._folds, self._trials, core_seconds)
        self._blocks += blocks
        return bool(blocks)

    def _await(self, block: Block) -> bool:
        self._scheduler.start([block], self._left())
        return self._scheduler.wait_for(block, give_up=self._out_of_time)

    def _try(self, spec: StackSpec, origin: str) -> None:
        trial, limit = Trial(len(self._trials), spec, origin=origin), self._settings.time
        timeout = self._settings.fit_timeout or (max(3.0, 0.1 * limit) if limit else 120.0)
        predictions = self._evaluator.evaluate(trial, timeout)
        if trial.cause and not any(other.cause == trial.cause for other in self._trials):
            log.warning(f"Trial {trial.number} ({spec.describe()}) failed: {trial.cause}.")
        trial.metrics["elapsed"] = self._earlier + time.monotonic() - self._started
        winner = self._selector.winner([*self._trials, trial])
        trial.winner = winner.number if winner else None
        self._on_trial(trial, predictions)
        self._trial_seconds += trial.metrics["seconds"] + 0.03  # the tracker's part
        self._update_reserve()

    def _update_reserve(self) -> None:
        if self._settings.time and (winner := self._folder.winner):
            last_trials = 2 * float(np.median([trial.metrics["seconds"] for trial in self._trials[-9:]]))
            closing = winner.metrics["seconds"] + self._costs.slowness * self._finalize_seconds(winner)
            self._reserve = last_trials + closing
