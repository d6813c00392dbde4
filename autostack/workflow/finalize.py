"""The work after the last trial: the winner, its test predictions and the summary run."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from autostack.data.dataset import Dataset
from autostack.data.table import Table
from autostack.errors import log
from autostack.execution.workers import WorkerError
from autostack.export.folder import Export
from autostack.report.findings import Findings
from autostack.search.store import SearchFolder
from autostack.search.summary import summarise
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.stack.uncertainty import FITTED_ROWS
from autostack.tracking.tracker import Tracker
from autostack.workflow.assembly import Assembly
from autostack.workflow.packaging import package, stack_scores, write_export
from autostack.workflow.predicting import predict_test
from autostack.workflow.reporting import findings_of

REPORTING = "autostack.report.page"  # the tracker's process draws the summary run's report


@dataclass
class Outcome:
    folder: SearchFolder
    summary: dict[str, Any]
    assembly: Assembly
    export: Export


def finalize_search(
    folder: SearchFolder,
    assembly: Assembly,
    test: Table | None,
    settings: Settings,
    tracker: Tracker | None,
    started: float,
) -> Outcome:
    summary, outbox = summarise(folder), (folder.path / "outbox").resolve()
    changed, best = folder.facts.get("summarised") != len(folder.trials), summary["best"]["number"]
    if tracker and settings.time:
        # A short limit is passed by a little rather than leave MLflow without its runs.
        tracker.give_up_after(max(started + settings.time + 1.6 - time.monotonic(), 0.3))
    background = ThreadPoolExecutor(1)
    # A full report is never replaced by a short one. Under a time limit, the next `ui` or `sync` renews it.
    full = folder.facts.get("full_report")
    if tracker and changed and not (full and settings.time):
        findings = findings_of(summary, assembly, full and full["features"])
        background.submit(_draw_report, tracker, findings, outbox / "report.html")
        folder.update(full_report=full and full | {"trials": len(folder.trials)})
    export = package(assembly, stack_scores(summary, best))
    if test:
        folder.update(test=predict_test(export.stack, assembly.project, test, settings.external_test, folder.path))
    elif changed:
        folder.update(test=None)
    if tracker and folder.facts.get("logged_trial") != best:
        write_export(export, outbox / "model", for_mlflow=False)
    background.shutdown()
    estimate = {"trials": len(folder.trials), "of": summary["estimate"]}
    importance = export.stack.importance
    folder.update(summarised=len(folder.trials), logged_trial=best, estimate=estimate, importance=importance)
    if tracker:
        tracker.finish()
    return Outcome(folder, summary | {"test": folder.facts.get("test"), "importance": importance}, assembly, export)


def _draw_report(tracker: Tracker, findings: Findings, path: Path) -> None:
    try:
        tracker.ask(lambda: import_module(REPORTING).write_report(findings, path))
    except WorkerError as error:
        log.warning(f"The summary run has no report ({error}). Add it with: autostack report")


def finalize_seconds(
    data: Dataset, test: Table | None, tracker: Tracker | None, cores: int
) -> Callable[[Trial], float]:
    """How long it will take to assemble a winner, predict the test rows, and log the summary run."""

    # A few small boosters find the columns' importance and the intervals, and each column is summarised and stored.
    imitating = 0.08 + 6e-4 * len(data.cardinalities)
    imitating += 0.0 if data.task.classifies else 0.1 + 2e-5 * min(len(data.y), FITTED_ROWS)

    def seconds(winner: Trial) -> float:
        size = winner.metrics["size_mb"]
        total = 0.1 + imitating + 3e-6 * len(data.y) + 0.02 * size + 0.003 * winner.metrics["fold_models"]
        if test:
            per_row = winner.metrics["batch_row_ms"] / 1e3 / min(cores, 2) + 1e-6 * test.frame.shape[1]
            total += len(test.frame) * per_row + 0.03 * size
        return total + (0.4 + max(0.8 + 0.02 * tracker.backlog, 0.02 * size) if tracker else 0)

    return seconds
