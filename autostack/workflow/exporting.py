"""Exporting a stored search, and training an export again on other rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from autostack.data.reading import as_table
from autostack.errors import InputError, SearchError, listed
from autostack.oof import pickling
from autostack.oof.block import Block
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, summarise
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.stack import export
from autostack.stack.fitted import FittedStack
from autostack.stack.spec import StackSpec, split_member
from autostack.workflow.assembly import Assembly, check_destination, reopened, stack_scores
from autostack.workflow.project import Project, with_own


def export_search(
    folder: SearchFolder, number: int | None, out: Path, compact: bool, overwrite: bool
) -> tuple[Trial, FittedStack]:
    check_destination(out, overwrite)
    trial = chosen_trial(folder, number)
    with reopened(folder, trial) as assembly:
        package = assembly.package(stack_scores(summarise(folder), trial.number), compact)
    package.write(out)
    return trial, package.stack


def refit(source: Path, data: Path, out: Path, external: Mapping[str, Any], overwrite: bool, trust: bool) -> Trial:
    """Train an export's recipe on other rows. Its stored models are not opened, so other library versions do."""
    check_destination(out, overwrite)
    recipe, table = export.read_part(source, export.RECIPE), as_table(data)
    stored = source / export.OWN
    own = pickling.loads(stored.read_bytes(), trust) if stored.exists() else {"models": {}, "metas": {}, "metric": None}
    try:
        spec, options, types = StackSpec(**recipe["stack"]), recipe["settings"], recipe["types"]
        learners = [name for member in spec.models if (name := split_member(member)[0]) not in recipe["external"]]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source / export.RECIPE} is not a valid recipe ({error}).") from error
    if missing := [name for name in recipe["external"] if name not in external]:
        raise InputError(f"The recipe needs OOF predictions for {listed(missing)}. Pass --external {missing[0]}=FILE.")
    types |= {name: "identifier" for name in recipe["identifiers"] if table.find(name)}
    used = {table.require(name) for name in (*types, options["target"])}
    settings = Settings(
        **options | {"metric": own["metric"] or options["metric"]},
        models=with_own(learners, own["models"]),
        metas=with_own([spec.meta], own["metas"]),
        external=external,
        type=types,
        drop=[name for name in table.frame.columns if name not in used],
    )
    project = Project.prepare(table, settings)
    data_set = project.problem.dataset
    if unsuited := set(learners) - project.library.learners(data_set).keys():
        raise InputError(f"The recipe's {listed(sorted(unsuited))} cannot be fitted on these targets. Search again.")
    if data_set.splitter.kind == "given":
        spec = replace(spec, folds=data_set.splitter.most_folds())
    copies = dict(map(split_member, spec.models))
    blocks = [Block(name, spec.folds, copy) for name in learners for copy in range(copies[name])]
    shelf, trial = project.shelf(blocks), Trial(0, spec)
    evaluator = project.evaluator(shelf)
    with project.runner(None) as runner, threadpool_limits(1):
        evaluator.load(blocks, runner, project.learner)
        if evaluator.evaluate(trial, None) is None:
            raise SearchError(f"The meta-learner failed: {trial.cause}.")
        package = Assembly(project, spec, shelf, evaluator, runner).package({"score": trial.score}, recipe["compact"])
    package.write(out)
    return trial
