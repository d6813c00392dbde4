"""From a spec and its blocks to a fitted stack and its export."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from autostack.data.schema import Rows
from autostack.errors import InputError
from autostack.files import replacing
from autostack.learners.arrays import Array
from autostack.learners.presets import OWN_LIBRARY
from autostack.oof import keys, pickling
from autostack.oof.block import Block
from autostack.oof.jobs import ALL_ROWS
from autostack.oof.loop import FoldModel
from autostack.oof.runner import Runner
from autostack.search.evaluator import Evaluator
from autostack.search.shelf import Shelf
from autostack.search.store import SearchFolder
from autostack.search.trial import Trial
from autostack.stack import export
from autostack.stack.decision import Decision
from autostack.stack.fitted import FittedStack
from autostack.stack.spec import StackSpec, split_member
from autostack.stack.top import Stacking
from autostack.workflow.project import Project

RUNTIME_PACKAGES = ("cloudpickle", "joblib", "threadpoolctl", "zstandard")


@dataclass
class Package:
    """All that an export holds."""

    stack: FittedStack
    sample: Rows
    recipe: dict[str, Any]
    own: dict[str, Any]
    scores: dict[str, Any]

    def write(self, folder: Path, for_mlflow: bool = True) -> None:
        used = {split_member(name)[0].removesuffix("_log") for name in self.stack.members} & set(OWN_LIBRARY)
        for estimator in (*self.own["models"].values(), *self.own["metas"].values()):
            used |= keys.packages_used(estimator) - {"autostack", "builtins", "abc", "sklearn"}
        versions = keys.library_versions(*RUNTIME_PACKAGES, *keys.distributions_of(used))
        with replacing(folder) as draft:
            export.write_export(draft, self.stack, self.sample, self.recipe, self.scores, versions)
            if any(self.own.values()):
                (draft / export.OWN).write_bytes(pickling.dumps(self.own))
            if for_mlflow:
                from autostack.tracking.model import add_mlflow_files

                add_mlflow_files(draft)


def stack_scores(summary: dict[str, Any], number: int) -> dict[str, Any]:
    """The scores that travel with an export. The estimate belongs to the winner alone."""
    trial = summary["trials"][number]
    estimate = summary["estimate"] if trial == summary["best"] else None
    return {"search": summary["name"], "trial": number, "score": trial["score"], "estimate": estimate}


def check_destination(folder: Path, overwrite: bool) -> None:
    """Only an earlier export is ever replaced, and only on request."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / export.STACK).exists():
        raise InputError(f"{folder} exists and is not an export. Choose another folder.")
    if not overwrite:
        raise InputError(f"{folder} already holds an export. Choose another folder, or pass --overwrite.")


class Assembly:
    def __init__(self, project: Project, spec: StackSpec, shelf: Shelf, evaluator: Evaluator, runner: Runner) -> None:
        self.project, self.spec, self.shelf, self._evaluator, self._runner = project, spec, shelf, evaluator, runner
        self.yardstick = evaluator.yardstick
        evaluator.load(shelf.blocks_in(spec.models, spec.folds), runner, project.learner)
        self.member_oof = {member: evaluator.member_oof(member, spec.folds) for member in spec.models}

    @cached_property
    def oof(self) -> Array:
        """The stack's own out-of-fold predictions."""
        return self._evaluator.cross_validate(self.spec)[0]

    def fit(self, compact: bool = False, every_member: bool = False) -> FittedStack:
        """The meta-learner takes milliseconds. Base learners come from the cache, unless `compact` refits each once."""
        problem, spec = self.project.problem, self.spec
        meta = self.project.library.metas[spec.meta]
        with warnings.catch_warnings(action="ignore"):
            top = Stacking(spec, meta, problem.dataset, list(self.member_oof.values())).fit()
        weights = np.ones(len(spec.models)) if every_member or top.weights is None else top.weights
        used = [member for member, weight in zip(spec.models, weights, strict=True) if weight]
        external = [member for member in used if member in self.project.external]
        blocks = {member: self.shelf.blocks_of(member, spec.folds) for member in used if member not in external}
        if compact and not problem.dataset.splitter.forward:
            blocks = {member: [self._on_all_rows(copies[0])] for member, copies in blocks.items()}
            self._runner.complete((block, self.project.learner(block.learner)) for (block,) in blocks.values())
        shared: dict[bytes, Any] = {}
        members: dict[str, list[FoldModel]] = {
            member: [model for block in copies for model in self._runner.models(block, shared)]
            for member, copies in blocks.items()
        }
        decision = self.yardstick.decision(self.oof) if problem.metric.needs == "labels" else Decision()
        return FittedStack(problem.schema, problem.dataset.task, list(spec.models), members, external, top, decision)

    def one_fold(self, stack: FittedStack) -> tuple[FittedStack, Array]:
        """The stack with one fold's base models only, and the rows that those never saw."""
        fold = len(self._runner.plan(self.spec.folds)) - 2 if self.shelf.forward else 0
        blocks = {member: self.shelf.blocks_of(member, self.spec.folds) for member in stack.members}
        shared: dict[bytes, Any] = {}
        members = {member: self._runner.models(copies[0], shared, fold) for member, copies in blocks.items()}
        return replace(stack, members=members), self._runner.plan(self.spec.folds)[fold].held

    @staticmethod
    def _on_all_rows(block: Block) -> Block:
        step = block.step or block.costs.get("step")  # more rows bear a few more rounds
        return Block(block.learner, ALL_ROWS, step=round(step * (1 + 0.5 / (block.folds - 1))) if step else None)

    def package(self, scores: dict[str, Any], compact: bool = False) -> Package:
        project, spec, problem = self.project, self.spec, self.project.problem
        learners = {split_member(member)[0] for member in spec.models}
        own = {
            "models": {name: model for name, model in project.own["models"].items() if name in learners},
            "metas": {name: meta for name, meta in project.own["metas"].items() if name == spec.meta},
            "metric": project.own_metric,
        }
        kept = ("target", "task", "metric", "positive", "group", "order_by", "fold_column", "weight", "seed")
        recipe = {
            "stack": spec.to_json(),
            "compact": compact,
            "settings": {name: project.options[name] for name in kept},
            "types": {column.name: column.stated_type for column in problem.schema.columns},
            "identifiers": problem.schema.identifiers,
            "external": [name for name in project.external if name in learners],
        }
        rows = problem.dataset.rows
        sample = rows.take(np.linspace(0, len(rows) - 1, export.CHECKED_ROWS).astype(int))
        return Package(self.fit(compact), sample, recipe, own, {"metric": problem.metric.name, **scores})


@contextmanager
def reopened(folder: SearchFolder, trial: Trial) -> Iterator[Assembly]:
    project = Project.open(folder)
    shelf = project.shelf(folder.blocks)
    with project.runner(folder) as runner, threadpool_limits(1):
        yield Assembly(project, trial.spec, shelf, project.evaluator(shelf), runner)
