"""Running a search, from the table to the summary run."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import scipy.optimize  # noqa: F401  (loads SciPy's BLAS, so that the thread limit covers it)
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from autostack.data.dataset import describe
from autostack.data.reading import Table, as_table
from autostack.errors import InputError, log
from autostack.files import replacing
from autostack.learners.base import Array
from autostack.oof.workers import WorkerError
from autostack.report.findings import Findings, gather
from autostack.report.terminal import SearchProgress
from autostack.search.loop import Search
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, judge_of, summarise
from autostack.search.trial import Trial
from autostack.settings import Settings, safe_name
from autostack.tracking.autolog import autologging_paused
from autostack.tracking.location import chosen_uri
from autostack.tracking.runs import LEADERS_WITH_OOF
from autostack.tracking.tracker import Tracker
from autostack.workflow import upkeep
from autostack.workflow.assembly import Assembly, Package, stack_scores
from autostack.workflow.predicting import predict_test
from autostack.workflow.project import Project

REPORTING = "autostack.report.page"  # the tracker's process draws the summary run's report


@dataclass
class Outcome:
    folder: SearchFolder
    summary: dict[str, Any]
    assembly: Assembly
    package: Package


@dataclass(frozen=True)
class Caller:
    """How the CLI and the API differ."""

    root: Path
    source: str  # names the search when the settings do not
    started: float  # on the monotonic clock
    progress: SearchProgress
    tracked: bool = True
    renames: bool = False  # take a suffix instead of refusing a name that is in use


def run_search(table: Table, settings: Settings, caller: Caller) -> Outcome:
    project = Project.prepare(table, settings)
    del table
    pyarrow.default_memory_pool().release_unused()  # the table's text is no longer needed
    test = None if settings.test is None else as_table(settings.test)
    if test:
        project.problem.schema.conform(test)  # a fault in it should not wait for the end
        if missing := project.external.keys() - settings.external_test.keys():
            raise InputError(
                f"--test needs the predictions of {min(missing)!r} too: --external-test {min(missing)}=FILE"
            )
    learners = project.library.learners(project.problem.dataset)
    for line in describe(project.problem):
        caller.progress.say(line)

    with ExitStack() as stack:
        stack.enter_context(autologging_paused())
        stack.enter_context(threadpool_limits(1))
        folder = stack.enter_context(_claimed(project, settings, caller, list(learners)))
        tracker = Tracker(folder, chosen_uri(settings.tracking_uri), REPORTING) if caller.tracked else None
        if tracker:
            stack.callback(tracker.close, grace=1.0)
        runner = stack.enter_context(project.runner(folder, settings.jobs, settings.cluster))
        shelf = project.shelf(folder.blocks)
        evaluator = project.evaluator(shelf)

        def on_trial(trial: Trial, predictions: Array | None) -> None:
            if tracker and predictions is not None:
                _leave_oof(folder, trial, project.problem.dataset.task.in_user_units(predictions))
            folder.add_trial(trial)
            if tracker:
                tracker.notify()
            caller.progress.update(len(folder.trials), judge_of(folder).winner(folder.trials))

        closing = _closing_seconds(test, tracker, runner.slots)
        metas = project.library.metas
        with caller.progress.running(folder.name, len(folder.trials), settings):
            Search(folder, settings, learners, metas, shelf, evaluator, runner, caller.started, on_trial, closing).run()
        runner.stop()

        runner = stack.enter_context(project.runner(folder, settings.jobs))  # refits only what the cache has lost
        assembly = Assembly(project, chosen_trial(folder).spec, shelf, evaluator, runner)
        outcome = _close(folder, assembly, test, settings, tracker, caller.started)
    if caller.tracked:
        upkeep.trim_cache(caller.root, settings.cache_gb * 1e9)
    return outcome


def _close(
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
    if tracker and changed:
        findings = gather(summary, assembly.yardstick, assembly.member_oof, assembly.oof)
        background.submit(_draw_report, tracker, findings, outbox / "report.html")
    package = assembly.package(stack_scores(summary, best))
    if test:
        folder.update(test=predict_test(package.stack, assembly.project, test, settings.external_test, folder.path))
    elif changed:
        folder.update(test=None)
    if tracker and folder.facts.get("logged_trial") != best:
        package.write(outbox / "model", for_mlflow=False)
    background.shutdown()
    folder.update(summarised=len(folder.trials), logged_trial=best)
    if tracker:
        tracker.finish()
    return Outcome(folder, summary | {"test": folder.facts.get("test")}, assembly, package)


def _draw_report(tracker: Tracker, findings: Findings, path: Path) -> None:
    try:
        tracker.ask(lambda: import_module(REPORTING).write_report(findings, path))
    except WorkerError as error:
        log.warning(f"The summary run has no report ({error}). Add it with: autostack report")


def _closing_seconds(test: Table | None, tracker: Tracker | None, cores: int) -> Callable[[Trial], float]:
    """How long it will take to assemble a winner, predict the test rows, and log the summary run."""

    def seconds(winner: Trial) -> float:
        size, total = winner.metrics["size_mb"], 0.1 + 0.01 * winner.metrics["size_mb"]
        if test:
            per_row = winner.metrics["batch_row_ms"] / 1e3 / min(cores, 2) + 1e-6 * test.frame.shape[1]
            total += len(test.frame) * per_row + 0.03 * size
        return total + (0.6 + max(0.9 + 0.02 * tracker.backlog, 0.05 * size) if tracker else 0)

    return seconds


def _leave_oof(folder: SearchFolder, trial: Trial, predictions: Array) -> None:
    judge = judge_of(folder)
    ahead = sum(judge.loss(other) <= judge.loss(trial) for other in judge.eligible(folder.trials))
    if trial.number < folder.facts["trials_with_oof"] or ahead < LEADERS_WITH_OOF:
        with replacing(folder.unsent_oof(trial.number)) as draft:
            np.save(draft, predictions)


@contextmanager
def _claimed(project: Project, settings: Settings, caller: Caller, learners: list[str]) -> Iterator[SearchFolder]:
    """The folder that holds this very search, or a new one; locked for as long as the search runs."""
    fingerprint = project.fingerprint()
    stem = settings.name or safe_name(f"{caller.source[:35]}-{project.problem.dataset.task.target[:35]}") or "search"
    for number in itertools.count(1):
        path = caller.root / "searches" / (stem if number == 1 else f"{stem}-{number}")
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(caller.root / "searches" / "claim.lock"):
            folder = SearchFolder(path) if (path / "search.json").exists() else None
            if folder and folder.facts["fingerprint"] != fingerprint:
                if settings.name and not caller.renames:
                    raise InputError(
                        f"The search {stem!r} holds other data or settings, and is kept. Choose another --name."
                    )
                continue
            try:
                (lock := upkeep.search_lock(path)).acquire(timeout=0)
            except Timeout:
                if caller.renames:
                    continue
                raise InputError(
                    f"The search {path.name!r} is already running. Wait for it, or choose another --name."
                ) from None
            folder = SearchFolder(path) if folder else project.save(path, fingerprint, learners)
        try:
            folder.update()  # marks it as the latest
            upkeep.remove_drafts(path)
            yield folder
        finally:
            lock.release()
        return
