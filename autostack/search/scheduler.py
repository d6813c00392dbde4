"""The blocks that are being fitted: their time limits, their arrival, and giving up on them."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import wait

from autostack.crossfit.block import Block
from autostack.crossfit.runner import PendingBlock, Runner
from autostack.errors import log
from autostack.execution.workers import WorkerError
from autostack.learners.base import Learner
from autostack.search.costs import Costs
from autostack.search.evaluator import Evaluator
from autostack.search.store import SearchFolder
from autostack.settings import Settings

HOPELESS = 1.6  # times the best learner's loss
BLOCK_SHARE = 0.2  # of a time limit, the most that one block should take


class Scheduler:
    def __init__(
        self,
        folder: SearchFolder,
        settings: Settings,
        learners: Mapping[str, Learner],
        costs: Costs,
        evaluator: Evaluator,
        runner: Runner,
    ) -> None:
        self._folder, self._settings, self._learners = folder, settings, learners
        self._costs, self._evaluator, self._runner = costs, evaluator, runner
        self.open: list[PendingBlock] = []
        self._probed: set[str] = set()

    @property
    def unfinished_fits(self) -> int:
        return sum(pending.unfinished for pending in self.open)

    def queued_seconds(self) -> float:
        shares = ((pending.block, pending.unfinished / len(pending.futures)) for pending in self.open)
        return sum(share * self._costs.predicted(block.learner, block.folds) for block, share in shares)

    def start(self, blocks: list[Block], seconds_left: float) -> None:
        for block in blocks:
            if block.state == "pending" and not any(pending.block is block for pending in self.open):
                limits = self._limits(block, seconds_left)
                self.open.append(self._runner.submit(block, self._learners[block.learner], *limits))

    def _limits(self, block: Block, seconds_left: float) -> tuple[float, float]:
        """Seconds after which one fit stops by itself if it can, and after which it is killed."""
        learner, limit, slots = self._learners[block.learner], self._settings.time, self._runner.slots
        expected = self._costs.predicted(block.learner, block.folds) / block.folds
        seconds, timeout = math.inf, max(120.0, 100 * expected)
        if limit is not None:
            waves = max(1.0, len(self._runner.plan(block.folds)) / slots)
            free = max(seconds_left - self.queued_seconds() / slots, 0.05 * limit)
            seconds = min(max(BLOCK_SHARE * limit, 1.0), 0.85 * free) / waves
            needed = len(self._learners) == 1 or (block is self._folder.blocks[0] and not learner.own)
            if not needed:
                patience = 0.8 * limit / waves if learner.own else max(BLOCK_SHARE * limit, 4 * expected)
                timeout = min(timeout, max(3.0, patience))
        return seconds, self._settings.fit_timeout or timeout

    def wait_for(self, block: Block, give_up: Callable[[], bool]) -> bool:
        for pending in [pending for pending in self.open if pending.block is block]:
            while not pending.settled:
                if give_up():
                    return False
                wait(pending.futures, timeout=0.1)
            self._collect(pending)
        return True

    def collect_arrivals(self) -> None:
        for pending in list(self.open):
            if pending.settled:
                self._collect(pending)
            else:
                self._drop_if_hopeless(pending)

    def _collect(self, pending: PendingBlock) -> None:
        block = pending.block
        self.open.remove(pending)
        named = any(other.learner == block.learner and other.state == "failed" for other in self._folder.blocks)
        if (oof := self._runner.collect(pending)) is not None:
            self._evaluator.add(block, oof)
        elif not named:
            where = self._folder.keep_trace(block.learner, pending.failure.trace if pending.failure else "")
            log.warning(f"{block.learner} is left out: {block.cause}.{where}")
        self._folder.save_blocks()

    def _drop_if_hopeless(self, pending: PendingBlock) -> None:
        """After a fold, give up on a costly learner that is far behind the best on the same rows."""
        block, data, fits, slots = pending.block, self._runner.data, pending.fits(), self._runner.slots
        if not fits or block.key in self._probed or self._learners[block.learner].own or not self._evaluator.oof:
            return
        self._probed.add(block.key)
        fold, fit = next(iter(fits.items()))
        held = self._runner.plan(block.folds)[fold].held
        saved_seconds = fit.costs["seconds"] * (pending.unfinished - slots) / slots
        if len(held) >= 100 and saved_seconds > 0.04 * (self._settings.time or math.inf):
            best = min(data.task.errors(data.y[held], oof[held]).mean() for oof in self._evaluator.oof.values())
            if data.task.errors(data.y[held], fit.predictions).mean(axis=1).min() > HOPELESS * best:
                block.cause = "far behind after a fold"
                pending.failure = WorkerError(block.cause)
                block.state = "dropped"
                self.open.remove(pending)
