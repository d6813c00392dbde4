"""Sending a stored search to MLflow outside a run: sync, the UI, the report and the registry."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from autostack.errors import InputError, SearchError, log
from autostack.execution.workers import Worker
from autostack.files import replacing
from autostack.search.store import STUDY, SearchFolder
from autostack.tracking import location
from autostack.tracking.model import register
from autostack.tracking.runs import Runs
from autostack.workflow.opening import search_lock


@contextmanager
def _synced(folder: SearchFolder, uri: str | None) -> Iterator[tuple[Runs, str | None]]:
    """The search's runs and its summary run's id. A running search sends its own, and has no summary yet."""
    try:
        with ExitStack() as held:
            try:
                held.enter_context(search_lock(folder.path).acquire(timeout=0))
                running = False
            except Timeout:
                running = True
            runs = Runs(folder.path, uri)
            if not running and runs.folder.winner:
                _fill_outbox(runs)
            yield runs, None if running else runs.send_summary()
    except Exception as error:
        raise SearchError(f"MLflow could not be updated: {location.failure(error, uri)}") from None


def _fill_outbox(runs: Runs) -> None:
    """Make again what a new store, or one from which runs were deleted, would otherwise lack."""
    folder, outbox = runs.folder, runs.folder.path / "outbox"
    full = folder.facts.get("full_report")
    stale = bool(full) and folder.facts["full_report"]["trials"] != len(folder.trials)
    report = (stale or runs.lacks_report()) and not (outbox / "report.html").exists()
    model = runs.lacks_model() and not (outbox / "model").exists()
    trials = [
        each for each in runs.unsent() if each.state == "complete" and not folder.unsent_oof(each.number).exists()
    ]
    if report or model or trials:
        from autostack.workflow.outbox import rebuild

        try:
            rebuild(folder, trials, model, report)
        except (InputError, SearchError) as error:
            log.warning(f"MLflow gets the runs without the model, the report or the OOF files: {error}")


def sync(folder: SearchFolder, uri: str | None) -> str:
    """Send whatever MLflow lacks, and return the experiment's id."""
    with _synced(folder, uri) as (runs, _):
        return runs.experiment


def study_journal(folder: SearchFolder) -> Path:
    """A search of format 1 had no study, so it gets one from its trials."""
    if not (journal := folder.path / STUDY).exists():
        from autostack.search.study import Study

        choices = [trial.spec.choices for trial in folder.trials]
        space = {name: sorted({each[name] for each in choices}) for name in (choices[0] if choices else ())}
        Study(folder, space, None, 0)
    return journal


def attach_report(folder: SearchFolder, report: Path, features: list[str]) -> None:
    """It replaces the summary run's shorter report at the next sync, which `autostack ui` does."""
    with replacing(folder.path / "outbox" / "report.html") as draft:
        shutil.copyfile(report, draft)
    with suppress(Timeout), search_lock(folder.path).acquire(timeout=0):  # a running search owns its facts
        SearchFolder(folder.path).update(full_report={"trials": len(folder.trials), "features": features})


def register_export(folder: SearchFolder, uri: str | None, export: Path, name: str) -> str:
    with _synced(folder, uri) as (runs, run_id):
        if run_id is None:
            raise SearchError("the search is still running")
        return register(runs.client, *runs.log_export(export), name)


def register_export_apart(folder: SearchFolder, uri: str | None, export: Path, name: str) -> str:
    """In a process of its own, which leaves the caller's MLflow settings alone."""
    with closing(Worker()) as worker:
        return worker.call(
            register_export, SearchFolder(folder.path.resolve()), location.chosen_uri(uri), export.resolve(), name
        )
