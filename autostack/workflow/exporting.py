"""Exporting a stored search, and training an export again on other rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autostack.crossfit.block import Block
from autostack.data.reading import as_table
from autostack.errors import InputError, SearchError, listed, option
from autostack.execution.threads import one_thread
from autostack.export import folder as export
from autostack.export.folder import Export
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, summarise
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.stack.spec import StackSpec, split_member
from autostack.stack.threshold import ThresholdRule
from autostack.workflow.assembly import Assembly, reopened
from autostack.workflow.guard import check_export_folder
from autostack.workflow.packaging import package, stack_scores, write_export
from autostack.workflow.project import Project, with_own


def export_search(
    folder: SearchFolder,
    number: int | None,
    compact: bool,
    rule: ThresholdRule,
    inputs: list[str] | None = None,
) -> Export:
    """`inputs` are the columns that an array will have, where those are not all of the searched table's."""
    trial = chosen_trial(folder, number)
    with reopened(folder, trial) as assembly:
        packaged = package(assembly, stack_scores(summarise(folder), trial.number), compact, rule)
    packaged.stack.schema.inputs = inputs or packaged.stack.schema.inputs
    return packaged


def refit(
    source: Path, data: Path, out: Path, external: Mapping[str, Any], overwrite: bool, trust: bool, sep: str | None
) -> Trial:
    """Train an export's recipe on other rows. Its stored models are not opened, so other library versions do."""
    check_export_folder(out, overwrite)
    recipe, table, own = export.read_part(source, export.RECIPE), as_table(data, sep), export.read_own(source, trust)
    try:
        spec, options, types = StackSpec(**recipe["stack"]), recipe["settings"], recipe["types"]
        learners = [name for member in spec.models if (name := split_member(member)[0]) not in recipe["external"]]
        tuned = recipe.get("tuned", {})
        presets = list(dict.fromkeys(tuned[name]["family"] if name in tuned else name for name in learners))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source / export.RECIPE} is not a valid recipe ({error}).") from error
    if missing := [name for name in recipe["external"] if name not in external]:
        raise InputError(
            f"The recipe needs OOF predictions for {listed(missing)}. Pass {option('external', {missing[0]: 'FILE'})}."
        )
    types |= {name: "identifier" for name in recipe["identifiers"] if table.find(name)}
    used = {table.require(name) for name in (*types, options["target"])}
    settings = Settings(
        **options | {"metric": own["metric"] or options["metric"]},
        models=with_own(presets, own["models"]),
        metas=with_own([spec.meta], own["metas"]),
        external=external,
        type=types,
        drop=[name for name in table.frame.columns if name not in used],
    )
    project = Project.prepare(table, settings)
    data_set = project.problem.dataset
    logged = {name for name, each in tuned.items() if each.get("log_target") and data_set.y.min() <= 0}
    if unsuited := logged | set(presets) - project.library.learners(data_set).keys():
        raise InputError(f"The recipe's {listed(sorted(unsuited))} cannot be fitted on these targets. Search again.")
    if data_set.splitter.kind == "given":
        spec = replace(spec, folds=data_set.splitter.most_folds(), fewer_folds=())
    blocks = [
        Block(name, folds, copy, settings=tuned.get(name))
        for member, folds in spec.members.items()
        for name, copies in [split_member(member)]
        for copy in range(copies * (name in learners))
    ]
    catalog, trial = project.catalog(blocks), Trial(0, spec)
    evaluator = project.evaluator(catalog)
    with project.runner(None) as runner, one_thread():
        evaluator.load(blocks, runner)
        if evaluator.evaluate(trial, None) is None:
            raise SearchError(f"The meta-learner failed: {trial.cause}.")
        assembly, rule = Assembly(project, spec, catalog, evaluator, runner), ThresholdRule(**recipe.get("rule", {}))
        packaged = package(assembly, {"score": trial.score}, recipe["compact"], rule)
    write_export(packaged, out)
    return trial
