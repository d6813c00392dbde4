"""Sends a running search to MLflow from a process of its own.

MLflow's start-up, its global state and a slow server then never touch the search or its caller.
"""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autostack.errors import log
from autostack.execution.workers import Worker, WorkerError, after
from autostack.search.store import SearchFolder
from autostack.tracking import location, runs


class Tracker:
    def __init__(self, folder: SearchFolder, uri: str | None, *preload: str) -> None:
        """`preload` names the modules that a later `ask` will need."""
        self._arguments: tuple[Path, str, str | None] = (folder.path.resolve(), folder.facts["id"], uri)
        self._worker, self._news = Worker(*preload), threading.Event()
        self._closing = self._warned = False
        self._trials, self._sent = folder.trials, len(folder.trials)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        self.notify()

    def notify(self) -> None:
        self._news.set()

    @property
    def backlog(self) -> int:
        return len(self._trials) - self._sent if self._thread.is_alive() else 0

    def _follow(self) -> None:
        while self._news.wait() and not self._closing:
            self._news.clear()
            if not self._send(summary=False):
                return

    def _send(self, summary: bool) -> bool:
        try:
            self._sent = self._worker.call(runs.send, *self._arguments, summary)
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

    def give_up_after(self, seconds: float) -> None:
        after(seconds, self._worker.stop, "time ran out")

    def _stop_following(self, patience: float | None = None) -> None:
        self._closing = True
        self._news.set()
        self._thread.join(patience)

    def ask(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run something in the tracker's process, once the trials so far are sent."""
        self._stop_following()
        self._worker.call(function, *arguments)

    def finish(self) -> None:
        """Send what is left, and the summary run."""
        self._stop_following()
        self._send(summary=True)

    def close(self, grace: float = 0.0) -> None:
        """`grace` lets a run that is being written end, so that none stays RUNNING."""
        self._warned = True
        self._stop_following(grace)
        self._worker.close()
