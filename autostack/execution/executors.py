"""Where jobs run. A job is a function of one large shared input, which each worker receives once."""

import queue
import tempfile
import threading
import time
import traceback
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import joblib

from autostack.errors import InputError, cause, option
from autostack.execution.machine import release_memory
from autostack.execution.workers import Worker, WorkerError, spares

Job = Callable[[Any], Any]


class Executor(Protocol):
    slots: int  # jobs at once; 0 means that they run in the caller's own thread

    def run(self, job: Job, timeout: float | None) -> Any:
        """Block until the job is done, or raise WorkerError. Called from `slots` threads at once."""

    def close(self) -> None:
        """Stop whatever is running."""


class InlineExecutor:
    """Errors reach the caller as they are."""

    slots = 0

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def run(self, job: Job, timeout: float | None) -> Any:
        return job(self._shared)

    def close(self) -> None:
        pass


_in_this_worker: list[Any] = []


def _attach(load: Callable[[], Any] | None) -> None:
    _in_this_worker[:] = [load()] if load else []
    release_memory()


def _run_attached(job: Job) -> Any:
    return job(*_in_this_worker)


class LocalExecutor:
    def __init__(self, shared: Any, slots: int, load: Callable[[], Any] | None = None) -> None:
        """`load` maps `shared` from a file that already holds it, so that all workers use one copy."""
        self.slots, self._shared, self._load = slots, shared, load
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._busy: set[Worker] = set()
        self._lock, self._closed = threading.Lock(), False

    def run(self, job: Job, timeout: float | None) -> Any:
        with self._lock:
            if self._closed:
                raise WorkerError("it was stopped", transient=True)
            if self._load is None:
                self._scratch = tempfile.TemporaryDirectory(prefix="autostack-", ignore_cleanup_errors=True)
                joblib.dump(self._shared, file := Path(self._scratch.name, "shared"))
                self._load = partial(joblib.load, file, mmap_mode="r")
            worker = spares.take() if self._idle.empty() else self._idle.get()
            worker.revive()
            self._busy.add(worker)
        try:
            if worker.context is not self:
                worker.call(_attach, self._load)
                worker.context = self
            return worker.call(_run_attached, job, timeout=timeout)
        finally:
            with self._lock:
                self._busy.discard(worker)
                if self._closed:
                    worker.close()
                else:
                    self._idle.put(worker)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.stop()
        while not self._idle.empty():
            worker = self._idle.get()
            with suppress(WorkerError):
                worker.call(_attach, None)
            worker.context = None
            spares.give(worker)
        if self._scratch:
            self._scratch.cleanup()


class DaskExecutor:
    def __init__(self, shared: Any, cluster: Any) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError(
                f"{option('cluster')} needs Dask. In autostack's folder, run: pip install '.[cluster]'"
            ) from error
        self._owns_client, self._closed = isinstance(cluster, str), False
        try:
            self._client = Client(cluster, timeout=10, set_as_default=False) if self._owns_client else cluster
            self._client.wait_for_workers(1, timeout=30)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use the cluster ({cause(error)}). Check its address and its workers.") from error
        self.slots = sum(self._client.nthreads().values())
        # As a task's result, not scattered: the scheduler can then rebuild it after losing any worker.
        self._shared = self._submit(cloudpickle.loads, cloudpickle.dumps(shared))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # Dask warns about any large argument
            return self._client.submit(function, *arguments, key=f"autostack-{uuid.uuid4().hex}")

    def run(self, job: Job, timeout: float | None) -> Any:
        future = self._client.submit(_run_on_cluster, cloudpickle.dumps(job), self._shared, pure=False)
        finished, deadline = threading.Event(), time.monotonic() + (timeout or float("inf"))
        future.add_done_callback(lambda _: finished.set())
        while not finished.wait(0.1):
            if self._closed or time.monotonic() > deadline:
                future.cancel()
                reason = "it was stopped" if self._closed else f"it took more than {timeout:.0f} s"
                raise WorkerError(reason, transient=True)
        try:
            return future.result()
        except Exception as error:
            raise WorkerError(cause(error), "".join(traceback.format_exception(error))) from error

    def close(self) -> None:
        self._closed = True
        if self._owns_client:
            self._client.close()


def _run_on_cluster(job: bytes, shared: Any) -> Any:
    import lightgbm  # noqa: F401  (loads every thread pool, so that the limit covers them)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    return cloudpickle.loads(job)(shared)
