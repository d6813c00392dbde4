"""Running a search, from the table to the summary run."""

import math
from contextlib import ExitStack

import pyarrow

from autostack.data.reading import as_table
from autostack.data.table import Table
from autostack.errors import InputError, option
from autostack.execution.machine import LONG_SECONDS, release_memory
from autostack.execution.threads import one_thread
from autostack.learners.arrays import Array
from autostack.report.table_notes import describe
from autostack.search.loop import Search
from autostack.search.summary import chosen_trial
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.tracking.autolog import autologging_paused
from autostack.tracking.location import chosen_uri
from autostack.tracking.tracker import Tracker
from autostack.workflow import cache_cleanup
from autostack.workflow.assembly import Assembly
from autostack.workflow.finalize import REPORTING, Outcome, finalize_search, finalize_seconds
from autostack.workflow.locking import Caller, locked_folder
from autostack.workflow.outbox import leave_oof
from autostack.workflow.project import Project


def run_search(table: Table, settings: Settings, caller: Caller) -> Outcome:
    test = None if settings.test is None else as_table(settings.test, settings.sep)
    project = Project.prepare(table, settings, test)
    if test and (missing := project.external.keys() - settings.external_test.keys()):
        remedy = option("external_test", {min(missing): "FILE"})
        raise InputError(f"The test rows need the predictions of {min(missing)!r} too: {remedy}")
    for line in describe(project.problem):
        caller.progress.say(line)

    with ExitStack() as stack:
        stack.enter_context(autologging_paused())
        stack.enter_context(one_thread())
        folder, project = stack.enter_context(locked_folder(project, table, settings, caller))
        del table
        project.share_table(folder)
        pyarrow.default_memory_pool().release_unused()  # the table's text is no longer needed
        release_memory()
        finished = folder.facts.get("summarised", 0) >= (settings.trials or math.inf)
        preload = [] if finished else [REPORTING]
        tracker = Tracker(folder, chosen_uri(settings.tracking_uri), *preload) if caller.tracked else None
        if tracker:
            stack.callback(tracker.close, grace=1.0)
        runner = stack.enter_context(project.runner(folder, settings.jobs, settings.cluster))
        catalog = project.catalog(folder.blocks)
        evaluator = project.evaluator(catalog)

        def on_trial(trial: Trial, predictions: Array | None) -> None:
            if tracker and predictions is not None:
                leave_oof(folder, trial, lambda: project.problem.dataset.in_user_units(predictions))
            folder.add_trial(trial)
            if tracker:
                tracker.notify()
            caller.progress.update(len(folder.trials), folder.winner)
            if trial.metrics["seconds"] > LONG_SECONDS:
                release_memory()

        if not finished:
            scorer = evaluator.scorer
            folder.update(baseline=scorer.baseline(), scored_rows=len(scorer.rows), test_rows=test and len(test.frame))
        afterwards = finalize_seconds(runner.data, test, tracker, runner.slots)
        with caller.progress.running(folder.name, len(folder.trials), settings):
            Search(
                folder, settings, project.library, catalog, evaluator, runner, caller.started, on_trial, afterwards
            ).run()
        runner.stop()

        runner = stack.enter_context(project.runner(folder, settings.jobs))  # refits only what the cache has lost
        assembly = Assembly(project, chosen_trial(folder).spec, catalog, evaluator, runner)
        outcome = finalize_search(folder, assembly, test, settings, tracker, caller.started)
    if caller.tracked:
        cache_cleanup.trim_cache(caller.root, settings.cache_gb * 1e9)
    return outcome
