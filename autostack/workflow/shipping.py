"""What is done with a stored search or an export: export, refit, report, and OOF files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from autostack.data.folds import fold_numbers
from autostack.data.reading import as_table
from autostack.errors import InputError, SearchError, listed
from autostack.learners.base import Array
from autostack.oof import pickling
from autostack.oof.block import Block
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, summarise
from autostack.search.trial import Trial
from autostack.settings import Settings
from autostack.stack import export
from autostack.stack.fitted import FittedStack
from autostack.stack.spec import StackSpec, split_member
from autostack.workflow.assembly import Assembly, check_destination, stack_scores
from autostack.workflow.predicting import prediction_frame, write_frames
from autostack.workflow.project import Project, with_own


@contextmanager
def reopened(folder: SearchFolder, trial: Trial) -> Iterator[Assembly]:
    project = Project.open(folder)
    shelf = project.shelf(folder.blocks)
    with project.runner(folder) as runner, threadpool_limits(1):
        yield Assembly(project, trial.spec, shelf, project.evaluator(shelf), runner)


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


def write_full_report(folder: SearchFolder, out: Path, features: list[str]) -> None:
    from autostack.report.findings import gather
    from autostack.report.page import write_report
    from autostack.report.probing import probe

    with reopened(folder, chosen_trial(folder)) as assembly:
        findings = gather(summarise(folder), assembly.yardstick, assembly.member_oof, assembly.oof)
        stack, unseen = assembly.one_fold(assembly.fit())
        findings.importance, findings.regions = probe(stack, unseen, assembly.yardstick, assembly.member_oof, features)
    write_report(findings, out)


def member_columns(stack_outputs: Mapping[str, Array], project: Project) -> pd.DataFrame:
    """A column per member, or per member and class."""
    task, columns = project.problem.dataset.task, dict[str, Array]()
    for member, outputs in stack_outputs.items():
        names = task.column_names(f"{member}.") if task.classifies else [member]
        columns |= dict(zip(names, task.in_user_units(outputs).T, strict=True))
    return pd.DataFrame(columns)


def write_oof_files(
    folder: SearchFolder, number: int | None, out: Path, suffix: str, test: Path | None, external: Mapping[str, Any]
) -> list[Path]:
    """The OOF matrix with fold numbers and, given test rows, their matrix and a submission."""
    trial, frames = chosen_trial(folder, number), {}
    with reopened(folder, trial) as assembly:
        problem, data = assembly.project.problem, assembly.project.problem.dataset
        y = (
            np.array(data.task.spellings, dtype=object)[data.y]
            if data.task.classifies
            else data.task.in_user_units(data.y)
        )
        facts = pd.DataFrame({"fold": fold_numbers(data.splitter.plan(trial.spec.folds), len(y)), data.task.target: y})
        members = member_columns(assembly.member_oof | {"stack": assembly.oof}, assembly.project)
        frames[f"oof{suffix}"] = pd.concat([_identified(problem.ids), facts, members], axis=1)
        if test is not None:
            stack, table = assembly.fit(every_member=True), as_table(test)
            rows, ids = stack.schema.conform(table), stack.schema.ids(table)
            outputs = stack.member_outputs(rows) | stack.external_outputs(ids, external)
            outputs = {name: outputs[name] for name in stack.names} | {"stack": stack.combine(rows, outputs)}
            frames[f"test{suffix}"] = pd.concat([_identified(ids), member_columns(outputs, assembly.project)], axis=1)
            frames["submission.csv"] = _submission(stack, ids, outputs["stack"], problem.metric.needs)
    if test is not None and any((out / name).exists() and (out / name).samefile(test) for name in frames):
        raise InputError(f"Writing to {out} would overwrite {test}. Choose another folder.")
    for name, frame in frames.items():
        write_frames([frame], out / name)
    return [out / name for name in frames]


def _identified(ids: pd.DataFrame) -> pd.DataFrame:
    return ids.reset_index(drop=True) if len(ids.columns) else pd.DataFrame({"row": ids.index})


def _submission(stack: FittedStack, ids: pd.DataFrame, outputs: Array, needs: str) -> pd.DataFrame:
    """What the metric is computed from: labels or values, the positive class's probability, or every class's."""
    task = stack.task
    if needs != "probabilities":
        return prediction_frame(stack, ids, outputs, proba=False)
    scores = (
        {task.target: outputs[:, task.positive]}
        if task.width == 2
        else dict(zip(task.spellings, outputs.T, strict=True))
    )
    return pd.concat([ids, pd.DataFrame(scores)], axis=1)
