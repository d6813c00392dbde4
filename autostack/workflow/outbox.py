"""A search's outbox: the OOF files, the model and the report that wait there for MLflow."""

from collections.abc import Callable
from functools import partial

import numpy as np

from autostack.files import replacing
from autostack.learners.arrays import Array
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, selector_of, summarise
from autostack.search.trial import Trial
from autostack.tracking.runs import LEADERS_WITH_OOF
from autostack.workflow.assembly import reopened
from autostack.workflow.packaging import package, stack_scores, write_export
from autostack.workflow.reporting import findings_of


def leave_oof(folder: SearchFolder, trial: Trial, predictions: Callable[[], Array]) -> None:
    selector = selector_of(folder)
    ahead = sum(selector.loss(other) <= selector.loss(trial) for other in selector.eligible(folder.trials))
    if trial.number < folder.facts["trials_with_oof"] or ahead < LEADERS_WITH_OOF:
        with replacing(folder.unsent_oof(trial.number)) as draft:
            np.save(draft, predictions())


def rebuild(folder: SearchFolder, trials: list[Trial], model: bool, report: bool) -> None:
    """OOF files are made for those of `trials` whose fits are still in the cache."""
    winner, summary, outbox = chosen_trial(folder), summarise(folder), folder.path / "outbox"
    with reopened(folder, winner) as assembly:
        for trial in trials:
            blocks = assembly.catalog.blocks_in(trial.spec.members)
            if all((folder.root / "cache" / block.key).exists() for block in blocks):
                leave_oof(folder, trial, partial(assembly.oof_of, trial.spec))
        if model:
            write_export(package(assembly, stack_scores(summary, winner.number)), outbox / "model", for_mlflow=False)
        if report:
            from autostack.report.page import write_report

            full = folder.facts.get("full_report")
            write_report(findings_of(summary, assembly, full and full["features"]), outbox / "report.html")
            folder.update(full_report=full and full | {"trials": len(folder.trials)})
