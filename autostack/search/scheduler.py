"""The blocks that are being fitted: their time limits, their arrival, and pruning them after a fold."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from autostack.crossfit.block import Block
from autostack.crossfit.loop import common_step
from autostack.crossfit.runner import PendingBlock, Runner
from autostack.errors import log
from autostack.execution.workers import WorkerError
from autostack.learners.arrays import Array
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs
from autostack.search.evaluator import Evaluator
from autostack.settings import Settings

HOPELESS = 1.6  # times the best learner's loss
BLOCK_SHARE = 0.2  # of a time limit, the most that one block should take
TRIAL_WEIGHT = 0.1  # what a new member is given, to see whether the stack gains by it
FIRST_SHARE = 0.2  # of a tuned block's folds, fitted before that verdict


def gain_from_mixing(errors: Callable[[Array], Array], stack: Array, member: Array) -> float:
    """How much the mean loss falls when `member` gets a little weight in `stack`."""
    return float((errors(stack) - errors(stack + TRIAL_WEIGHT * (member - stack))).mean())


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        catalog: MemberCatalog,
        costs: Costs,
        evaluator: Evaluator,
        runner: Runner,
        keep_trace: Callable[[str, str], str],
    ) -> None:
        self._settings, self._catalog, self._costs = settings, catalog, costs
        self._evaluator, self._runner, self._keep_trace = evaluator, runner, keep_trace
        self._open: dict[int, PendingBlock] = {}  # by the block's id
        self._stacks: dict[int, Array] = {}  # the OOF predictions that a block on trial must improve
        self._pruned: set[int] = set()
        self._looked_at: set[int] = set()

    @property
    def unfinished_fits(self) -> int:
        return sum(pending.unfinished for pending in self._open.values())

    def queued_seconds(self) -> float:
        """Folds that are held back are as likely to be pruned as not."""
        return sum(
            (each.unfinished + len(each.held_back) / 2) / each.block.folds * self._costs.of_block(each.block)
            for each in self._open.values()
            if not each.settled
        )

    def can_start(self, block: Block) -> bool:
        return block.state == "pending" and id(block) not in self._open

    def start(self, block: Block, seconds_left: float, stack: Array | None = None) -> None:
        """Given a `stack`, the block's last folds go first, and the others follow only if they add to it."""
        first = None
        if stack is not None:
            held_out = [fold for fold, split in enumerate(self._runner.plan(block.folds)) if len(split.held)]
            first, self._stacks[id(block)] = held_out[-math.ceil(FIRST_SHARE * len(held_out)) :], stack
        learner, limits = self._catalog.learner(block.learner), self._limits(block, seconds_left)
        self._open[id(block)] = self._runner.submit(block, learner, *limits, first)

    def prefetch(self, likely: Iterable[Block]) -> None:
        """Give spare workers the folds that are held back, and then these blocks."""
        for pending in self._open.values():
            if not pending.failure:
                self._runner.prefetch(pending)
        for block in likely:
            learner, limits = self._catalog.learner(block.learner), self._limits(block, math.inf)
            self._runner.prefetch(self._runner.submit(block, learner, *limits, first=()))

    def _limits(self, block: Block, seconds_left: float) -> tuple[float, float]:
        """Seconds after which one fit stops by itself if it can, and after which it is killed."""
        learner, limit, slots = self._catalog.learner(block.learner), self._settings.time, self._runner.slots
        expected = self._costs.of_block(block) / block.folds
        seconds, timeout = math.inf, max(120.0, 100 * expected)
        if limit is not None:
            waves = max(1.0, len(self._runner.plan(block.folds)) / slots)
            free = max(seconds_left - self.queued_seconds() / slots, 0.05 * limit)
            seconds = min(max(BLOCK_SHARE * limit, 1.0), 0.85 * free) / waves
            # The search cannot do without its first block, unless that is a user's own and others may follow.
            if block is not self._catalog[0] or (learner.own and len(self._settings.models) != 1):
                patience = 0.8 * limit / waves if learner.own else max(BLOCK_SHARE * limit, 4 * expected)
                timeout = min(timeout, max(3.0, patience))
        return seconds, self._settings.fit_timeout or timeout

    def review(self) -> None:
        """Prune or release the blocks whose first folds are in."""
        for key, pending in self._open.items():
            if pending.failure:
                continue
            if pending.held_back and pending.idle:
                if self._adds_to(self._stacks[key], pending):
                    self._runner.release(pending)
                else:
                    self._prune(pending, "it added nothing to the stack on its first fold")
            elif self._costs.timed and not pending.idle and self._is_hopeless(pending):
                self._prune(pending, "it was far behind after a fold")

    def _prune(self, pending: PendingBlock, reason: str) -> None:
        pending.failure = WorkerError(reason)
        self._pruned.add(id(pending.block))

    def _adds_to(self, stack: Array, pending: PendingBlock) -> bool:
        data, fits, plan = self._runner.data, pending.fits(), self._runner.plan(pending.block.folds)
        if pending.failure:
            return True  # it is collected as failed
        step, rows = common_step(list(fits.values())), np.concatenate([plan[fold].held for fold in fits])
        member = np.vstack([fit.predictions[fit.checkpoint(step)] for fit in fits.values()])
        known = ~np.isnan(stack[rows, 0])
        rows, weights = rows[known], data.fitting_weights

        def errors(predictions: Array) -> Array:
            return data.task.errors(data.y[rows], predictions) * (1 if weights is None else weights[rows])

        return not len(rows) or gain_from_mixing(errors, stack[rows], member[known]) > 0

    def _is_hopeless(self, pending: PendingBlock) -> bool:
        """A costly learner that is far behind the best on the same rows."""
        block, data, slots, others = pending.block, self._runner.data, self._runner.slots, self._evaluator.oof
        if id(block) in self._looked_at or self._catalog.learner(block.learner).own or not others:
            return False
        if not (fits := pending.fits()):
            return False
        self._looked_at.add(id(block))
        fold, fit = next(iter(fits.items()))
        held = self._runner.plan(block.folds)[fold].held
        saved_seconds = fit.costs["seconds"] * (pending.unfinished - slots) / slots
        if len(held) < 100 or saved_seconds <= 0.04 * (self._settings.time or math.inf):
            return False
        best = min(data.task.errors(data.y[held], oof[held]).mean() for oof in others.values())
        return bool(data.task.errors(data.y[held], fit.predictions).mean(axis=1).min() > HOPELESS * best)

    def settled(self, block: Block) -> bool:
        return block.state != "pending" or (id(block) in self._open and self._open[id(block)].settled)

    def succeeded(self, block: Block) -> bool:
        pending = self._open.get(id(block))
        return block.state == "done" or (pending is not None and pending.settled and not pending.failure)

    def collect(self, block: Block) -> None:
        """Only now does a settled block's state change, so that plans never depend on which fit ended first."""
        self._stacks.pop(id(block), None)
        if (pending := self._open.pop(id(block), None)) is None:
            return
        fitted = any(other.learner == block.learner for other in self._catalog.done())
        if fitted and not pending.failure and any(fit.cut_short for fit in pending.fits().values()):
            self._prune(pending, "the clock cut it short, so it would only weaken the member")
        if id(block) in self._pruned:
            block.state, block.cause = "pruned", str(pending.failure)
            return
        named = any(other.learner == block.learner and other.state == "failed" for other in self._catalog)
        if (oof := self._runner.collect(pending)) is not None:
            self._evaluator.add(block, oof)
        elif not named:
            where = self._keep_trace(block.learner, pending.failure.trace if pending.failure else "")
            log.warning(f"{block.learner} is left out: {block.cause}.{where}")
