"""The search loop. Blocks are fitted in the background while trials are scored here."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial

import numpy as np

from autostack.errors import InputError, SearchError, log
from autostack.learners.base import Array, Learner
from autostack.learners.metas import Meta
from autostack.oof.block import Block
from autostack.oof.runner import Order, Runner
from autostack.search.costs import Costs
from autostack.search.evaluator import Evaluator
from autostack.search.planner import FOLD_COUNTS, Planner
from autostack.search.proposer import Proposer
from autostack.search.shelf import Shelf
from autostack.search.store import SearchFolder
from autostack.search.summary import judge_of
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.stack.spec import StackSpec

LOOKAHEAD = 3  # blocks bought before the results ahead of them are in, so that no core waits
TRIAL_SHARE = 0.05  # of a timed search's core time
HOPELESS = 1.6  # times the best learner's loss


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
        shelf: Shelf,
        evaluator: Evaluator,
        runner: Runner,
        started: float,
        on_trial: Callable[[Trial, Array | None], None],
        closing_seconds: Callable[[Trial], float],
    ) -> None:
        """`closing_seconds` says how long the work after the search will take if that trial wins."""
        self._folder, self._settings, self._learners, self._shelf = folder, settings, learners, shelf
        self._evaluator, self._runner, self._started = evaluator, runner, started
        self._on_trial, self._closing_seconds = on_trial, closing_seconds
        self._blocks, self._trials, self._orders = folder.blocks, folder.trials, list[Order]()
        self._earlier = self._trials[-1].metrics["elapsed"] if self._trials else 0.0
        self._trial_seconds, self._reserve = 0.0, 0.0
        self._probed: set[str] = set()

        data, self._judge = runner.data, judge_of(folder)
        self._costs = Costs(data, learners, self._blocks, timed=settings.time is not None)
        self._planner = Planner(learners, self._blocks, self._costs, self._fold_counts())
        self._proposer = Proposer(shelf, metas, settings.levels or (2, 3, 4), self._judge, self._costs, settings.seed)
        core_seconds = (
            0.0
            if settings.max_latency_ms
            else None
            if settings.trials
            else self._left() * runner.slots / self._costs.slowness
        )
        self._folds = self._blocks[0].folds if self._blocks else self._planner.opening_folds(core_seconds)

    def _fold_counts(self) -> list[int]:
        splitter, wanted = self._runner.data.splitter, self._settings.folds
        most = splitter.most_folds()
        if wanted and min(wanted) > most:
            raise InputError(f"The table allows at most {most} {splitter.kind} folds. Lower --folds.")
        return [most] if splitter.kind == "given" else sorted({min(count, most) for count in wanted or FOLD_COUNTS})

    def run(self) -> None:
        if self._settings.trials and len(self._trials) >= self._settings.trials:
            return
        done = self._shelf.done()
        for block, oof in zip(
            done, self._runner.complete((each, self._learners[each.learner]) for each in done), strict=True
        ):
            self._evaluator.add(block, oof)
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
        return self._left() <= 0 and bool(self._shelf.done())

    def _paced_step(self) -> bool:
        """One trial, on the first blocks in the order of purchase: the clock and the core count change nothing."""
        number, total = len(self._trials), self._settings.trials or 0
        if number >= total:
            return False
        if self._folder.planned_for < number:
            while len(self._blocks) < blocks_before(number) + LOOKAHEAD and self._buy():
                pass
            self._folder.planned_for = number
            self._folder.save_blocks()
        self._start(self._blocks[: blocks_before(total - 1)])
        for block in self._blocks[: blocks_before(number)]:
            if not self._await(block):
                return True
        propose = partial(self._proposer.propose, self._trials)
        while not (proposal := propose(self._nominal_allowance()) or propose(self._left() / 4)):
            if not self._pending() and not self._buy():
                return self._ran_out()
            if not self._await(self._pending()[0]):
                return True
        self._try(*proposal)
        return True

    def _nominal_allowance(self) -> float:
        fitting = sum(self._costs.nominal(self._learners[block.learner], block.folds) for block in self._shelf.done())
        return (
            0.1 * len(self._trials) + 0.15 * fitting - sum(self._proposer.seconds(trial.spec) for trial in self._trials)
        )

    def _timed_step(self) -> bool:
        """Keep the queue full, take results as they come, and spend a small share of the time on trials."""
        runner = self._runner
        runner.progressed.clear()
        for order in list(self._orders):
            self._collect(order) if order.settled else self._drop_if_hopeless(order)
        self._start(self._blocks)
        while sum(order.unfinished for order in self._orders) < 2 * runner.slots + 2 and self._buy():
            self._start(self._blocks)
        idle = sum(order.unfinished for order in self._orders) < runner.slots
        allowance = TRIAL_SHARE * runner.slots * (time.monotonic() - self._started) - self._trial_seconds
        proposal = None
        if idle or allowance > 0:
            proposal = self._proposer.propose(
                self._trials, self._left() / 4 if idle else min(4 * allowance, self._left() / 8)
            )
        elif (allowance > -self._trial_seconds / 2 or not self._trials) and (
            spec := self._proposer.urgent(self._trials)
        ):
            proposal = (spec, "plan")
        if proposal:
            self._try(*proposal)
        elif not self._orders:
            return self._ran_out()
        else:
            runner.progressed.wait(0.1)
        return True

    def _conclude(self) -> None:
        """Time is up: stack what has arrived."""
        for order in [order for order in self._orders if order.settled]:
            self._collect(order)
        self._runner.stop()
        urgent = self._proposer.urgent
        for turn, propose in enumerate((urgent, urgent, urgent, self._proposer.pruned)):
            spec = propose(self._trials)
            in_time = turn == 0 or self._left() > -self._reserve / 2
            if spec and in_time and len(self._trials) < (self._settings.trials or math.inf):
                self._try(spec, "plan")

    def _ran_out(self) -> bool:
        if self._trials and not self._proposer.propose(self._trials, math.inf):
            log.warning(
                f"Every stack in this space has been tried, so the search ends after {len(self._trials)} trials."
            )
        return False

    def _pending(self) -> list[Block]:
        return [block for block in self._blocks if block.state == "pending"]

    def _queued_seconds(self) -> float:
        return sum(
            self._costs.predicted(order.block.learner, order.block.folds) * order.unfinished / len(order.futures)
            for order in self._orders
        )

    def _buy(self) -> bool:
        core_seconds = self._left() * self._runner.slots - self._queued_seconds() if self._settings.time else None
        blocks = self._planner.next_blocks(self._folds, self._trials, core_seconds)
        self._blocks += blocks
        return bool(blocks)

    def _start(self, blocks: list[Block]) -> None:
        for block in blocks:
            if block.state == "pending" and not any(order.block is block for order in self._orders):
                self._orders.append(self._runner.order(block, self._learners[block.learner], *self._limits(block)))

    def _limits(self, block: Block) -> tuple[float, float | None]:
        """Seconds after which one fit stops by itself if it can, and after which it is killed."""
        learner, limit, slots = self._learners[block.learner], self._settings.time, self._runner.slots
        expected = self._costs.predicted(block.learner, block.folds) / block.folds
        timeout = max(120.0, 100 * expected)
        if limit is None:
            return math.inf, self._settings.fit_timeout or timeout
        waves = max(1.0, len(self._runner.plan(block.folds)) / slots)
        seconds = (
            min(max(0.2 * limit, 1.0), max(self._left() - self._queued_seconds() / slots, 0.05 * limit) * 0.85) / waves
        )
        patience = max(3.0, 0.8 * limit / waves if learner.own else max(0.2 * limit, 4 * expected))
        alone = len(self._learners) == 1 or (block is self._blocks[0] and not learner.own)
        return seconds, self._settings.fit_timeout or (timeout if alone else min(timeout, patience))

    def _await(self, block: Block) -> bool:
        """False if time runs out first, and there is something to stack without it."""
        self._start([block])
        for order in [order for order in self._orders if order.block is block]:
            while not order.settled:
                if self._out_of_time():
                    return False
                wait(order.futures, timeout=0.1)
            self._collect(order)
        return True

    def _collect(self, order: Order) -> None:
        block = order.block
        self._orders.remove(order)
        named = any(other.learner == block.learner and other.state == "failed" for other in self._blocks)
        if (oof := self._runner.collect(order)) is not None:
            self._evaluator.add(block, oof)
        elif not named:
            log.warning(f"{block.learner} is left out: {block.cause}.")
        self._folder.save_blocks()

    def _drop_if_hopeless(self, order: Order) -> None:
        """After a fold, give up on a costly learner that is far behind the best on the same rows."""
        block, data, fits = order.block, self._runner.data, order.fits()
        if not fits or block.key in self._probed or self._learners[block.learner].own or not self._evaluator.oof:
            return
        self._probed.add(block.key)
        fold, fit = next(iter(fits.items()))
        held, remaining = (
            self._runner.plan(block.folds)[fold].held,
            fit.costs["seconds"] * (order.unfinished - self._runner.slots),
        )
        if len(held) >= 100 and remaining > 0.04 * self._runner.slots * (self._settings.time or 0):
            best = min(data.task.errors(data.y[held], oof[held]).mean() for oof in self._evaluator.oof.values())
            if data.task.errors(data.y[held], fit.predictions).mean(axis=1).min() > HOPELESS * best:
                order.failure = block.cause = "far behind after a fold"
                block.state = "dropped"
                self._orders.remove(order)

    def _try(self, spec: StackSpec, origin: str) -> None:
        trial, limit = Trial(len(self._trials), spec, origin=origin), self._settings.time
        predictions = self._evaluator.evaluate(
            trial, self._settings.fit_timeout or (max(3.0, 0.1 * limit) if limit else 600.0)
        )
        if trial.cause and not any(other.cause == trial.cause for other in self._trials):
            log.warning(f"Trial {trial.number} ({spec.describe()}) failed: {trial.cause}.")
        trial.metrics["elapsed"] = self._earlier + time.monotonic() - self._started
        self._on_trial(trial, predictions)
        self._trial_seconds += trial.metrics["seconds"] + 0.03  # the tracker's part
        self._update_reserve()

    def _update_reserve(self) -> None:
        if self._settings.time and (winner := self._judge.winner(self._trials)):
            last_trials = 2 * float(np.median([trial.metrics["seconds"] for trial in self._trials[-9:]]))
            self._reserve = (
                last_trials + winner.metrics["seconds"] + self._costs.slowness * self._closing_seconds(winner)
            )
