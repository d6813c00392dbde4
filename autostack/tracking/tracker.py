"""Sends a running search to MLflow from a process of its own.

MLflow's start-up, its global state and a slow server then never touch the search or its caller.
"""

import threading
from pathlib import Path

from autostack.errors import log
from autostack.oof.workers import Worker, WorkerError
from autostack.search.store import SearchFolder
from autostack.tracking import location, runs


class Tracker:
    def __init__(self, folder: SearchFolder, uri: str | None) -> None:
        self._arguments: tuple[Path, str, str | None] = (folder.path.resolve(), folder.facts["id"], uri)
        self._worker, self._news = Worker(), threading.Event()
        self._closing = self._warned = False
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        self.notify()

    def notify(self) -> None:
        self._news.set()

    def _follow(self) -> None:
        while self._news.wait() and not self._closing:
            self._news.clear()
            if not self._send(summary=False):
                return

    def _send(self, summary: bool) -> bool:
        try:
            self._worker.call(runs.send, *self._arguments, summary)
        except WorkerError as error:
            if not self._warned:
                store = location.redacted(self._arguments[2] or "mlruns/mlflow.db", self._arguments[2])
                log.warning(
                    f"Not all runs reached {store}: {error}. No trial is lost. "
                    f"Send them later with: autostack sync --name {self._arguments[0].name}"
                )
            self._warned = True
            return False
        return True

    def finish(self, seconds: float | None) -> None:
        """Send what is left and the summary run, giving up after `seconds`."""
        timer = threading.Timer(
            threading.TIMEOUT_MAX if seconds is None else seconds, self._worker.stop, ["time ran out"]
        )
        timer.daemon = True
        timer.start()
        self._closing = True
        self._news.set()
        self._thread.join()
        self._send(summary=True)
        timer.cancel()

    def close(self, grace: float = 0.0) -> None:
        """`grace` lets a run that is being written end, so that none stays RUNNING."""
        self._closing = self._warned = True
        self._news.set()
        self._thread.join(grace)
        self._worker.close()
