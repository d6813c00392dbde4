"""From a spec and its blocks to a fitted stack."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from autostack.crossfit.block import Block
from autostack.crossfit.jobs import ALL_ROWS
from autostack.crossfit.loop import FoldModel
from autostack.crossfit.runner import Runner
from autostack.data.drift import TableSummary
from autostack.errors import log
from autostack.execution.threads import one_thread
from autostack.learners.arrays import Array
from autostack.search.catalog import MemberCatalog
from autostack.search.evaluator import Evaluator
from autostack.search.store import SearchFolder
from autostack.search.trial import Trial
from autostack.stack.decision import Decision
from autostack.stack.fitted import FittedStack
from autostack.stack.importance import column_importance
from autostack.stack.levels import Stacking
from autostack.stack.shapley import reference_rows
from autostack.stack.spec import StackSpec
from autostack.stack.threshold import ThresholdRule
from autostack.stack.uncertainty import fit_uncertainty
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

    def oof_of(self, spec: StackSpec) -> Array:
        """Another stack's, in the user's units."""
        self._evaluator.load(self.catalog.blocks_in(spec.members), self._runner)
        return self.scorer.data.in_user_units(self._evaluator.cross_validate(spec)[0])

    @cached_property
    def importance(self) -> dict[str, float]:
        return column_importance(self.project.problem.schema, self.scorer.data, self.oof, self.scorer.rows)

    def for_deployment(self, compact: bool, rule: ThresholdRule) -> FittedStack:
        """The stack with its intervals, its threshold, and what reasons and drift checks need."""
        data, schema, scored, oof = self.scorer.data, self.project.problem.schema, self.scorer.rows, self.oof
        asked = rule.decision(data, oof, scored) if rule.given else None
        with ThreadPoolExecutor(1) as beside, warnings.catch_warnings(action="ignore"):
            uncertainty = beside.submit(fit_uncertainty, data, oof, scored)
            stack = self.fit(compact)
            return replace(
                stack,
                decision=asked or stack.decision,
                importance=self.importance,
                reference=data.rows.take(scored[reference_rows(data.rows.values[scored], oof[scored])]),
                summary=TableSummary.of(schema, data.rows, data.time_column),
                uncertainty=uncertainty.result(),
            )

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
            member: [model for block in copies for model in self._models(block, shared)]
            for member, copies in blocks.items()
        }
        decision = self.scorer.decision(self.oof) if problem.metric.needs == "labels" else Decision()
        return FittedStack(problem.schema, problem.dataset.task, list(spec.models), members, external, upper, decision)

    def _models(self, block: Block, shared: dict[bytes, Any]) -> list[FoldModel]:
        try:
            return self._runner.models(block, shared)
        except Exception:  # a library's older models fail to load in many ways
            if not (learner := self.catalog.learner(block.learner)).own:
                raise
        log.warning(f"The installed libraries cannot read the stored models of {block.learner}, so it is fitted again.")
        self._runner.complete([(block, learner)], afresh=True)
        return self._runner.models(block, shared)

    def _blocks_of(self, member: str) -> list[Block]:
        return self.catalog.blocks_in({member: self.spec.members[member]})

    @staticmethod
    def _on_all_rows(block: Block) -> Block:
        step = block.step or block.costs.get("step")  # more rows bear a few more rounds
        return Block(block.learner, ALL_ROWS, step=round(step * (1 + 0.5 / (block.folds - 1))) if step else None)


@contextmanager
def reopened(folder: SearchFolder, trial: Trial) -> Iterator[Assembly]:
    project = Project.open(folder)
    catalog = project.catalog(folder.blocks)
    with project.runner(folder) as runner, one_thread():
        assembly = Assembly(project, trial.spec, catalog, project.evaluator(catalog), runner)
        if folder.facts.get("logged_trial") == trial.number and folder.facts.get("importance"):  # stored together
            assembly.importance = folder.facts["importance"]
        yield assembly
