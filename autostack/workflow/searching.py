"""Running a search, from the table to the summary run."""

import math
from contextlib import ExitStack

import numpy as np
import pyarrow
import scipy.optimize  # noqa: F401  (loads SciPy's BLAS, so that the thread limit covers it)
from threadpoolctl import threadpool_limits

from autostack.data.reading import as_table
from autostack.data.table import Table
from autostack.errors import InputError
from autostack.files import replacing
from autostack.learners.arrays import Array
from autostack.report.table_notes import describe
from autostack.search.loop import Search
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, judge_of
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.tracking.autolog import autologging_paused
from autostack.tracking.location import chosen_uri
from autostack.tracking.runs import LEADERS_WITH_OOF
from autostack.tracking.tracker import Tracker
from autostack.workflow import upkeep
from autostack.workflow.assembly import Assembly
from autostack.workflow.claiming import Caller, claimed
from autostack.workflow.closing import REPORTING, Outcome, close_search, closing_seconds
from autostack.workflow.project import Project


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
        folder = stack.enter_context(claimed(project, settings, caller, list(learners)))
        finished = folder.facts.get("summarised", 0) >= (settings.trials or math.inf)
        preload = [] if finished else [REPORTING]
        tracker = Tracker(folder, chosen_uri(settings.tracking_uri), *preload) if caller.tracked else None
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

        closing = closing_seconds(test, tracker, runner.slots)
        metas = project.library.metas
        with caller.progress.running(folder.name, len(folder.trials), settings):
            Search(folder, settings, learners, metas, shelf, evaluator, runner, caller.started, on_trial, closing).run()
        runner.stop()

        runner = stack.enter_context(project.runner(folder, settings.jobs))  # refits only what the cache has lost
        assembly = Assembly(project, chosen_trial(folder).spec, shelf, evaluator, runner)
        outcome = close_search(folder, assembly, test, settings, tracker, caller.started)
    if caller.tracked:
        upkeep.trim_cache(caller.root, settings.cache_gb * 1e9)
    return outcome


def _leave_oof(folder: SearchFolder, trial: Trial, predictions: Array) -> None:
    judge = judge_of(folder)
    ahead = sum(judge.loss(other) <= judge.loss(trial) for other in judge.eligible(folder.trials))
    if trial.number < folder.facts["trials_with_oof"] or ahead < LEADERS_WITH_OOF:
        with replacing(folder.unsent_oof(trial.number)) as draft:
            np.save(draft, predictions)
