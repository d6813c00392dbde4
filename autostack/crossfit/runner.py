"""Running blocks: every fold goes through the cache, and the queue stays full across blocks."""

import math
import threading
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from autostack.crossfit.block import Block
from autostack.crossfit.cache import FitCache, unpack_fit, unpack_model
from autostack.crossfit.jobs import ALL_ROWS, Job, block_plan
from autostack.crossfit.keys import block_key
from autostack.crossfit.loop import FoldFit, FoldModel, common_step, out_of_fold_rows
from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan
from autostack.errors import SearchError
from autostack.execution.executors import Executor
from autostack.execution.workers import WorkerError
from autostack.learners.arrays import Array
from autostack.learners.base import Learner

PREFETCHING_SLOTS = 8


def _finished(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled()


@dataclass
class PendingBlock:
    """A block whose folds are queued, running or finished."""

    block: Block
    futures: dict[int, Future[FoldFit | None]] = field(default_factory=dict)  # by fold
    held_back: list[Job] = field(default_factory=list)  # until `Runner.release`
    timeout: float | None = None
    afresh: bool = False  # whatever the cache holds
    failure: WorkerError | None = None

    @property
    def idle(self) -> bool:
        return all(map(_finished, self.futures.values()))

    @property
    def settled(self) -> bool:
        return self.failure is not None or (self.idle and not self.held_back)

    @property
    def unfinished(self) -> int:
        return sum(not future.done() for future in self.futures.values())

    def fits(self) -> dict[int, FoldFit]:
        """The finished folds. A fault that is not the learner's, such as a full disk, is raised here."""
        results = {fold: future.result() for fold, future in sorted(self.futures.items()) if _finished(future)}
        return {fold: fit for fold, fit in results.items() if fit is not None}


class Runner:
    def __init__(self, data: Dataset, data_key: str, cache: FitCache | None, executor: Executor) -> None:
        """Without a cache, the fits are kept in memory."""
        self.data, self.data_key, self.cache, self.slots = data, data_key, cache, executor.slots
        self.progressed = threading.Event()
        self._executor, self._threads = executor, ThreadPoolExecutor(max(executor.slots, 1))
        self._plans: dict[int, FoldPlan] = {}
        self._models: dict[tuple[str, int], FoldModel | bytes] = {}
        self._prefetched: dict[tuple[str, int], Future[Any]] = {}  # by block key and fold
        self._unfinished: set[Future[Any]] = set()

    def __enter__(self) -> Runner:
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

    def submit(
        self,
        block: Block,
        learner: Learner,
        seconds: float = math.inf,
        timeout: float | None = None,
        first: Iterable[int] | None = None,
        afresh: bool = False,
    ) -> PendingBlock:
        """A staged fit stops by itself after `seconds`; any fit is killed after `timeout`.

        Given `first`, the other folds are held back.
        """
        step = block.step if block.folds == ALL_ROWS else None
        if block.state == "pending":
            recipe = (self.data_key, learner, block.folds, block.copy, step)
            block.key = block_key(*recipe) if self.cache else uuid.uuid4().hex
        pending = PendingBlock(block, timeout=timeout, afresh=afresh)
        for fold in range(len(self.plan(block.folds))):
            seed = (self.data.splitter.seed + 1009 * block.copy + 31 * fold) % 2**31
            job = Job(self.data_key, learner, block.folds, fold, seed, step, seconds)
            if first is None or fold in first:
                self._queue(pending, job)
            else:
                pending.held_back.append(job)
        return pending

    @property
    def spare_slots(self) -> int:
        """Only half count, so that a fit which may not be needed neither delays nor shares a core with one that is."""
        return self.slots // 2 - len(self._unfinished) if self.cache and self.slots >= PREFETCHING_SLOTS else 0

    def prefetch(self, pending: PendingBlock) -> None:
        """Fit its held-back folds into the cache, as far as there are spare workers."""
        for job in pending.held_back:
            if self.spare_slots > 0 and (fit := (pending.block.key, job.fold)) not in self._prefetched:
                self._prefetched[fit] = self._start(self._fit, PendingBlock(pending.block), job, pending.timeout)

    def release(self, pending: PendingBlock) -> None:
        while pending.held_back:
            self._queue(pending, pending.held_back.pop(0))

    def call(self, job: Callable[[Dataset], Any]) -> Future[Any]:
        """Queue other work on the table behind the fits."""
        return self._start(self._executor.run, job, None)

    def _start(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._unfinished.add(future := self._threads.submit(function, *arguments))
        future.add_done_callback(self._unfinished.discard)
        future.add_done_callback(lambda _: self.progressed.set())
        return future

    def _queue(self, pending: PendingBlock, job: Job) -> None:
        if self.slots:
            future = self._start(self._fit_after, self._prefetched.get((pending.block.key, job.fold)), pending, job)
        else:
            (future := Future[FoldFit | None]()).set_result(self._fit(pending, job, pending.timeout))
        pending.futures[job.fold] = future

    def _fit_after(self, prefetched: Future[Any] | None, pending: PendingBlock, job: Job) -> FoldFit | None:
        """A prefetched fit is found in the cache. If it failed it is made again, so that it never changes a result."""
        if prefetched:
            with suppress(CancelledError):
                prefetched.exception()
        return self._fit(pending, job, pending.timeout)

    def _fit(self, pending: PendingBlock, job: Job, timeout: float | None) -> FoldFit | None:
        key = pending.block.key
        if pending.failure:
            return None
        if self.cache and not pending.afresh and (packed := self.cache.read(key, job.fold)):
            return unpack_fit(packed)
        if not self.cache and not self.slots:  # it never leaves this process
            fit, self._models[key, job.fold] = self._executor.run(job, timeout)
            return fit
        try:
            packed = self._executor.run(job.packed, timeout)
        except WorkerError as error:
            pending.failure = pending.failure or error
            return None
        fit = unpack_fit(packed)
        if self.cache:
            self.cache.write(key, job.fold, packed, fit.cut_short)
        else:
            self._models[key, job.fold] = packed
        return fit

    def collect(self, pending: PendingBlock) -> Array | None:
        """Fill in a settled block's facts, and return its OOF predictions unless it failed."""
        block, fits = pending.block, list(pending.fits().values())
        if pending.failure:
            block.state, block.cause, block.transient = "failed", str(pending.failure), pending.failure.transient
            return None
        block.state, block.step = "done", common_step(fits) or block.step
        block.costs = fits[0].costs | {"seconds": sum(fit.costs.get("seconds", 0) for fit in fits)}
        oof = out_of_fold_rows(fits, self.plan(block.folds), len(self.data.y), block.step)
        return oof.astype(fits[0].predictions.dtype)

    def complete(self, wanted: Iterable[tuple[Block, Learner]], afresh: bool = False) -> list[Array]:
        """The blocks' OOF predictions, fitting whatever the cache lacks."""
        submitted, results = [self.submit(block, learner, afresh=afresh) for block, learner in wanted], []
        for pending in submitted:
            wait(pending.futures.values())
            if (oof := self.collect(pending)) is None:
                raise SearchError(f"{pending.block.learner} failed: {pending.failure}.") from pending.failure
            results.append(oof)
        return results

    def models(self, block: Block, shared: dict[bytes, Any], only: int | None = None) -> list[FoldModel]:
        """The models that predict new rows, or `only` that fold's."""
        folds = range(len(self.plan(block.folds)))[-1 if self.data.splitter.forward else 0 :]
        models = []
        for fold in folds if only is None else [only]:
            found = self.cache.read(block.key, fold) if self.cache else self._models[block.key, fold]
            if found is None:
                raise SearchError(f"A fit of {block.learner} vanished from the cache. Run the command again.")
            models.append((unpack_model(found, shared) if isinstance(found, bytes) else found).at(block.step))
        return models
