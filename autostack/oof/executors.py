"""Where fold fits run: in local worker processes, or on a Dask cluster."""

import queue
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import joblib

from autostack.data.dataset import Dataset
from autostack.errors import InputError, cause
from autostack.oof import jobs
from autostack.oof.jobs import Job
from autostack.oof.workers import Worker, WorkerError, spares


class Executor(Protocol):
    slots: int

    def run(self, job: Job, timeout: float | None) -> bytes:
        """Block until the fit is done, or raise WorkerError. Called from `slots` threads at once."""

    def close(self) -> None:
        """Stop whatever is running."""


class LocalExecutor:
    def __init__(self, data: Dataset, slots: int, file: Path | None = None) -> None:
        """`file` is where `data` is already stored, if anywhere."""
        self.slots, self._data, self._file = slots, data, file
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._busy: set[Worker] = set()
        self._lock, self._closed = threading.Lock(), False

    def run(self, job: Job, timeout: float | None) -> bytes:
        with self._lock:
            if self._closed:
                raise WorkerError("it was stopped")
            if self._file is None:
                self._scratch = tempfile.TemporaryDirectory(prefix="autostack-", ignore_cleanup_errors=True)
                joblib.dump(self._data, file := Path(self._scratch.name, "dataset"))
                self._file = file
            worker = spares.take() if self._idle.empty() else self._idle.get()
            worker.revive()
            self._busy.add(worker)
        try:
            if worker.context is not self:
                worker.call(jobs.attach, self._file.resolve())
                worker.context = self
            return worker.call(jobs.run, job, timeout=timeout)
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
                worker.call(jobs.attach, None)
            worker.context = None
            spares.give(worker)
        if self._scratch:
            self._scratch.cleanup()


class DaskExecutor:
    def __init__(self, data: Dataset, cluster: Any) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--cluster needs Dask. In autostack's folder, run: pip install '.[cluster]'") from error
        self._owns_client, self._closed = isinstance(cluster, str), False
        try:
            self._client = Client(cluster, timeout=10, set_as_default=False) if self._owns_client else cluster
            self._client.wait_for_workers(1, timeout=30)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use the cluster ({cause(error)}). Check its address and its workers.") from error
        self.slots = sum(self._client.nthreads().values())
        # As a task's result, not scattered: the scheduler can then rebuild it after losing any worker.
        self._data = self._submit(cloudpickle.loads, cloudpickle.dumps(data))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # Dask warns about any large argument
            return self._client.submit(function, *arguments, key=f"autostack-{uuid.uuid4().hex}")

    def run(self, job: Job, timeout: float | None) -> bytes:
        future = self._client.submit(_run_on_cluster, cloudpickle.dumps(job), self._data, pure=False)
        finished, deadline = threading.Event(), time.monotonic() + (timeout or float("inf"))
        future.add_done_callback(lambda _: finished.set())
        while not finished.wait(0.1):
            if self._closed or time.monotonic() > deadline:
                future.cancel()
                raise WorkerError("it was stopped" if self._closed else f"it took more than {timeout:.0f} s")
        try:
            return future.result()
        except Exception as error:
            raise WorkerError(cause(error)) from error

    def close(self) -> None:
        self._closed = True
        if self._owns_client:
            self._client.close()


def _run_on_cluster(job: bytes, data: Dataset) -> bytes:
    import lightgbm  # noqa: F401  (loads every thread pool, so that the limit covers them)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    return jobs.run(cloudpickle.loads(job), data)
