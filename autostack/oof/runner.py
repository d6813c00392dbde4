"""Running blocks: every fold goes through the cache, and the queue stays full across blocks."""

import math
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan
from autostack.errors import SearchError
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.oof.block import Block
from autostack.oof.cache import FitCache, unpack_fit, unpack_model
from autostack.oof.executors import Executor
from autostack.oof.jobs import ALL_ROWS, Job, block_plan
from autostack.oof.keys import block_key
from autostack.oof.loop import FoldFit, FoldModel, common_step, out_of_fold_rows
from autostack.oof.workers import WorkerError


def _finished(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled()


@dataclass
class Order:
    """A block whose folds are queued, running or finished."""

    block: Block
    futures: list[Future[FoldFit | None]] = field(default_factory=list)
    failure: str | None = None

    @property
    def settled(self) -> bool:
        return self.failure is not None or all(map(_finished, self.futures))

    @property
    def unfinished(self) -> int:
        return sum(not future.done() for future in self.futures)

    def fits(self) -> dict[int, FoldFit]:
        """The finished folds. A fault that is not the learner's, such as a full disk, is raised here."""
        results = {fold: future.result() for fold, future in enumerate(self.futures) if _finished(future)}
        return {fold: fit for fold, fit in results.items() if fit is not None}


class Runner:
    def __init__(self, data: Dataset, data_key: str, cache: FitCache, executor: Executor) -> None:
        self.data, self.data_key, self.cache, self.slots = data, data_key, cache, executor.slots
        self.progressed = threading.Event()
        self._executor, self._threads = executor, ThreadPoolExecutor(executor.slots)
        self._plans: dict[int, FoldPlan] = {}

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Abandon the queue and the running fits. The cache can still be read."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._executor.close()
        self._threads.shutdown()

    def plan(self, folds: int) -> FoldPlan:
        if folds not in self._plans:
            self._plans[folds] = block_plan(self.data, folds)
        return self._plans[folds]

    def order(self, block: Block, learner: Learner, seconds: float = math.inf, timeout: float | None = None) -> Order:
        """A staged fit stops by itself after `seconds`; any fit is killed after `timeout`."""
        step = block.step if block.folds == ALL_ROWS else None
        if block.state == "pending":
            block.key = block_key(self.data_key, learner, block.folds, block.copy, step)
        order = Order(block)
        for fold in range(len(self.plan(block.folds))):
            seed = (self.data.splitter.seed + 1009 * block.copy + 31 * fold) % 2**31
            job = Job(self.data_key, learner, block.folds, fold, seed, step, seconds)
            order.futures.append(self._threads.submit(self._fit, order, job, timeout))
            order.futures[-1].add_done_callback(lambda _: self.progressed.set())
        return order

    def _fit(self, order: Order, job: Job, timeout: float | None) -> FoldFit | None:
        if order.failure:
            return None
        if packed := self.cache.read(order.block.key, job.fold):
            return unpack_fit(packed)
        try:
            packed = self._executor.run(job, timeout)
        except WorkerError as error:
            order.failure = order.failure or str(error)
            return None
        fit = unpack_fit(packed)
        self.cache.write(order.block.key, job.fold, packed, fit.cut_short)
        return fit

    def collect(self, order: Order) -> Array | None:
        """Fill in a settled block's facts, and return its OOF predictions unless it failed."""
        block, fits = order.block, list(order.fits().values())
        if order.failure:
            block.state, block.cause = "failed", order.failure
            return None
        block.state, block.step = "done", common_step(fits) or block.step
        block.costs = fits[0].costs | {"seconds": sum(fit.costs["seconds"] for fit in fits)}
        oof = out_of_fold_rows(fits, self.plan(block.folds), len(self.data.y), block.step)
        return oof.astype(np.float32) if self.data.task.classifies else oof

    def complete(self, wanted: Iterable[tuple[Block, Learner]]) -> list[Array]:
        """The blocks' OOF predictions, fitting whatever the cache lacks."""
        orders, results = [self.order(block, learner) for block, learner in wanted], []
        for order in orders:
            wait(order.futures)
            if (oof := self.collect(order)) is None:
                raise SearchError(f"{order.block.learner} failed: {order.failure}.")
            results.append(oof)
        return results

    def models(self, block: Block, shared: dict[bytes, Any], only: int | None = None) -> list[FoldModel]:
        """The models that predict new rows, or `only` that fold's."""
        folds = range(len(self.plan(block.folds)))[-1 if self.data.splitter.forward else 0 :]
        packs = [self.cache.read(block.key, fold) for fold in (folds if only is None else [only])]
        if None in packs:
            raise SearchError(f"A fit of {block.learner} vanished from the cache. Run the command again.")
        return [unpack_model(packed, shared).at(block.step) for packed in packs if packed]
