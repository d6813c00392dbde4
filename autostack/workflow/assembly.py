"""From a spec and its blocks to a fitted stack."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from autostack.crossfit.block import Block
from autostack.crossfit.jobs import ALL_ROWS
from autostack.crossfit.loop import Fold, FoldModel, fit_fold
from autostack.crossfit.runner import Runner
from autostack.data.folds import Split
from autostack.execution.threads import one_thread
from autostack.learners.arrays import Array
from autostack.search.catalog import MemberCatalog
from autostack.search.evaluator import Evaluator
from autostack.search.store import SearchFolder
from autostack.search.trial import Trial
from autostack.stack.decision import Decision
from autostack.stack.fitted import FittedStack
from autostack.stack.levels import Stacking
from autostack.stack.spec import StackSpec
from autostack.workflow.project import Project


class Assembly:
    def __init__(
        self, project: Project, spec: StackSpec, catalog: MemberCatalog, evaluator: Evaluator, runner: Runner
    ) -> None:
        self.project, self.spec, self.catalog, self._evaluator, self._runner = project, spec, catalog, evaluator, runner
        self.scorer = evaluator.scorer
        evaluator.load(catalog.blocks_in(spec.members), runner)
        self.member_oof = {member: evaluator.member_oof(member, folds) for member, folds in spec.members.items()}

    @cached_property
    def oof(self) -> Array:
        """The stack's own out-of-fold predictions."""
        return self._evaluator.cross_validate(self.spec)[0]

    def fit(self, compact: bool = False, every_member: bool = False) -> FittedStack:
        """The meta-learner takes milliseconds. Base learners come from the cache, unless `compact` refits each once."""
        problem, spec = self.project.problem, self.spec
        meta = self.project.library.metas[spec.meta]
        with warnings.catch_warnings(action="ignore"):
            upper = Stacking.of(spec, meta, problem.dataset, list(self.member_oof.values())).fit()
        weights = np.ones(len(spec.models)) if every_member or upper.weights is None else upper.weights
        used = [member for member, weight in zip(spec.models, weights, strict=True) if weight]
        external = [member for member in used if member in self.project.external]
        blocks = {member: self._blocks_of(member) for member in used if member not in external}
        if compact and not problem.dataset.splitter.forward:
            blocks = {member: [self._on_all_rows(copies[0])] for member, copies in blocks.items()}
            self._runner.complete((block, self.catalog.learner(block.learner)) for (block,) in blocks.values())
        shared: dict[bytes, Any] = {}
        members: dict[str, list[FoldModel]] = {
            member: [model for block in copies for model in self._runner.models(block, shared)]
            for member, copies in blocks.items()
        }
        decision = self.scorer.decision(self.oof) if problem.metric.needs == "labels" else Decision()
        return FittedStack(problem.schema, problem.dataset.task, list(spec.models), members, external, upper, decision)

    def _blocks_of(self, member: str) -> list[Block]:
        return self.catalog.blocks_in({member: self.spec.members[member]})

    def one_fold(self, stack: FittedStack) -> tuple[FittedStack, Array]:
        """The stack with one fold's base models only, and the rows that those never saw."""
        data, plan, shared = self._runner.data, self._runner.plan(self.spec.folds), dict[bytes, Any]()
        fold, members = len(plan) - 2 if self.catalog.forward else 0, {}
        for member in stack.members:
            block = self._blocks_of(member)[0]
            learner = self.catalog.learner(block.learner)
            if block.folds == self.spec.folds and not learner.leaves_one_out(data.splitter, len(data.y)):
                members[member] = self._runner.models(block, shared, fold)
            else:  # every one of its stored models has seen some of these rows
                rows = Fold(data, Split(plan[fold].train, np.arange(0)), learner.most_rows)
                members[member] = [fit_fold(learner, rows, step=self._on_all_rows(block).step)[1]]
        return replace(stack, members=members), plan[fold].held

    @staticmethod
    def _on_all_rows(block: Block) -> Block:
        step = block.step or block.costs.get("step")  # more rows bear a few more rounds
        return Block(block.learner, ALL_ROWS, step=round(step * (1 + 0.5 / (block.folds - 1))) if step else None)


@contextmanager
def reopened(folder: SearchFolder, trial: Trial) -> Iterator[Assembly]:
    project = Project.open(folder)
    catalog = project.catalog(folder.blocks)
    with project.runner(folder) as runner, one_thread():
        yield Assembly(project, trial.spec, catalog, project.evaluator(catalog), runner)
