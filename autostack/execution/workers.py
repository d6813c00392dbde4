"""Worker processes that can be stopped one by one, crash alone, need no main guard and die with their parent.

The standard pools offer none of these together. This module imports little, so workers start before the table is read.
"""

import atexit
import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from autostack.errors import SearchError, cause
from autostack.execution.machine import LONG_SECONDS, core_count, release_memory

IDLE_SECONDS = 20
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # Keeps glibc from handing NumPy's temporaries back to the system after every operation.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


class WorkerError(SearchError):
    """The call raised, crashed its process or ran out of time."""

    def __init__(self, message: str, trace: str = "", transient: bool = False) -> None:
        """A `transient` failure says more of the time or memory at hand than of the call."""
        super().__init__(message)
        self.trace, self.transient = trace, transient


def after(seconds: float, function: Callable[..., None], *arguments: Any) -> threading.Timer:
    """A started timer that does not keep the program alive."""
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), function, arguments)
    timer.daemon = True
    timer.start()
    return timer


class Worker:
    def __init__(self, *preload: str) -> None:
        self._preload = preload
        self._stopped_because: str | None = None
        self.context: object = None  # what the caller has loaded into the process
        self._process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        # Loading a model through MLflow puts that export's copy of autostack first on the path.
        ours = str(Path(__file__).parents[2])
        first = f"sys.path.insert(0, {ours!r}); import autostack"
        script = f"import sys; {first}; sys.path[:] = {_import_path()!r}; from {__name__} import serve"
        return subprocess.Popen(
            [sys.executable, "-c", f"{script}; serve({self._preload!r})"],
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Ctrl-C is kept for the parent, which stops the workers itself. Each system ignores the other's way.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    @property
    def alive(self) -> bool:
        return not self._stopped_because and self._process.poll() is None

    def revive(self) -> None:
        if not self.alive:
            self.close()
            self._process, self.context, self._stopped_because = self._start(), None, None

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        import cloudpickle

        request, process = (_import_path(), cloudpickle.dumps((function, arguments))), self._process
        assert process.stdin and process.stdout
        waiting, lock = True, threading.Lock()

        def expire() -> None:
            with lock:  # a timer that fires as the reply comes must not reach the next call
                if waiting:
                    self.stop(f"it took more than {timeout:.0f} s")

        timer = timeout and after(timeout, expire)
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            status = process.wait()
            hint = ", as happens when memory runs out" if status == -9 else ""
            reason = self._stopped_because or f"its process crashed with status {status}{hint}"
            raise WorkerError(reason, transient=bool(self._stopped_because or hint)) from None
        finally:
            with lock:
                waiting = False
            if timer:
                timer.cancel()
        if not succeeded:
            raise WorkerError(*result)
        return result

    def stop(self, reason: str = "it was stopped") -> None:
        self._stopped_because = reason
        self._process.kill()

    def close(self) -> None:
        self.stop()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()  # type: ignore[union-attr]


def _import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


def collect_rarely() -> None:
    """For our own processes: collecting among the libraries' many objects would slow both start and exit."""
    gc.set_threshold(200_000, 20)
    atexit.register(gc.freeze)


def serve(preload: tuple[str, ...]) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # a learner that prints must not garble the replies
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    inbox: queue.SimpleQueue[tuple[list[str], bytes]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)  # the pipe closes when the parent dies, however it dies

    threading.Thread(target=listen, daemon=True).start()
    warnings.simplefilter("ignore")
    collect_rarely()
    for module in preload:
        __import__(module)
    gc.freeze()
    while True:
        sys.path[:], request = inbox.get()
        started = time.monotonic()
        try:
            function, arguments = pickle.loads(request)
            reply = (True, function(*arguments))
        except Exception as error:
            reply = (False, (cause(error), traceback.format_exc(), isinstance(error, MemoryError)))
        pickle.dump(reply, replies)
        replies.flush()
        del reply
        gc.collect(1)  # a fit's cycles can hold large arrays
        if time.monotonic() - started > LONG_SECONDS:
            release_memory()


class _Spares:
    """Idle workers wait a little for the next search, since starting one takes a second."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Worker, threading.Timer] = {}
        atexit.register(self.clear)

    def start(self, jobs: int | None) -> None:
        """The first few load the learners while the table is read."""
        for worker in [self.take() for _ in range(min(core_count(jobs), 4))]:
            self.give(worker)

    def take(self) -> Worker:
        with self._lock:
            while self._idle:
                worker, timer = self._idle.popitem()
                timer.cancel()
                if worker.alive:
                    return worker
                worker.close()
        return Worker("autostack.crossfit.jobs", "lightgbm", "sklearn.ensemble")

    def give(self, worker: Worker) -> None:
        with self._lock:
            self._idle[worker] = after(IDLE_SECONDS, self._retire, worker)

    def _retire(self, worker: Worker) -> None:
        with self._lock:
            if self._idle.pop(worker, None):
                worker.close()

    def clear(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)


spares = _Spares()
