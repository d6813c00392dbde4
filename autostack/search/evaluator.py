"""Scoring a spec from finished blocks."""

import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial

import numpy as np

from autostack.crossfit.block import Block
from autostack.crossfit.runner import Runner
from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan
from autostack.errors import cause
from autostack.execution.workers import spares
from autostack.learners.arrays import Array
from autostack.meta.learners import Meta
from autostack.search.catalog import MemberCatalog
from autostack.search.selection import pack_scores
from autostack.search.trial import Trial
from autostack.stack.levels import Stacking
from autostack.stack.scoring import Scorer
from autostack.stack.spec import StackSpec

Scored = tuple[Array, Array | None]  # a stack's OOF predictions, and its members' weights if it has any


def _cross_validate(spec: StackSpec, meta: Meta, oof: list[Array], plan: FoldPlan, data: Dataset) -> Scored:
    with warnings.catch_warnings(action="ignore"):
        return Stacking.of(spec, meta, data, oof).cross_validate(plan)


def _timed(job: Callable[[Dataset], Scored], data: Dataset) -> tuple[Scored, float]:
    started = time.perf_counter()
    return job(data), time.perf_counter() - started


class Evaluator:
    def __init__(
        self, scorer: Scorer, catalog: MemberCatalog, metas: Mapping[str, Meta], external: Mapping[str, Array]
    ) -> None:
        self.scorer, self._catalog, self._metas, self._external = scorer, catalog, metas, external
        self.oof: dict[str, Array] = {}  # by block key
        self._scores: dict[tuple[str, int], float] = {}
        self._latest: dict[int, Array] = {}  # one trial's predictions, by its number
        self._started: dict[StackSpec, Future[tuple[Scored, float]]] = {}

    def add(self, block: Block, oof: Array) -> None:
        self.oof[block.key] = oof
        if block.score is None:
            score = self._score(oof)
            block.score = score if np.isfinite(score) else None

    def load(self, blocks: list[Block], runner: Runner) -> None:
        """Take in blocks from the cache, fitting whatever it lacks."""
        missing = [block for block in blocks if block.key not in self.oof]
        results = runner.complete((block, self._catalog.learner(block.learner)) for block in missing)
        for block, oof in zip(missing, results, strict=True):
            self.add(block, oof)

    def member_oof(self, member: str, folds: int) -> Array:
        if member in self._external:
            return self._external[member]
        copies = [self.oof[block.key] for block in self._catalog.blocks_in({member: folds})]
        return copies[0] if len(copies) == 1 else np.mean(copies, axis=0)

    def _score(self, predictions: Array) -> float:
        return self.scorer.score(self.scorer.decide(predictions))

    def _member_score(self, member: str, folds: int) -> float:
        if (member, folds) not in self._scores:
            blocks = self._catalog.blocks_in({member: folds})
            known = blocks[0].score if len(blocks) == 1 else None
            self._scores[member, folds] = self._score(self.member_oof(member, folds)) if known is None else known
        return self._scores[member, folds]

    def _job(self, spec: StackSpec) -> Callable[[Dataset], Scored]:
        oof = [self.member_oof(*member) for member in spec.members.items()]
        return partial(_cross_validate, spec, self._metas[spec.meta], oof, self.scorer.plan)

    def start(self, spec: StackSpec, runner: Runner) -> None:
        """Have a worker cross-validate this stack before its turn."""
        if spec not in self._started and self._metas[spec.meta].estimator is None:
            self._started[spec] = runner.call(partial(_timed, self._job(spec)))

    def waits_for(self, spec: StackSpec) -> bool:
        return spec in self._started and not self._started[spec].done()

    def _from_worker(self, spec: StackSpec) -> tuple[Scored | None, float]:
        """What a worker failed at is done again here, so that the trial is the same on any number of cores."""
        future = self._started.pop(spec, None)
        return (None, 0.0) if future is None or future.cancelled() or future.exception() else future.result()

    def cross_validate(self, spec: StackSpec, timeout: float | None = None) -> Scored:
        job = self._job(spec)
        if self._metas[spec.meta].estimator is None:
            return job(self.scorer.data)
        worker = spares.take()  # the user's code may hang or crash
        try:
            return worker.call(job, self.scorer.data, timeout=timeout)
        except KeyboardInterrupt:
            worker.stop()
            raise
        finally:
            spares.give(worker)

    def remember(self, trial: Trial, predictions: Array) -> None:
        self._latest = {trial.number: predictions}

    def predictions(self, trial: Trial) -> Array:
        """A finished trial's own OOF predictions."""
        known = self._latest.get(trial.number)
        return self.cross_validate(trial.spec)[0] if known is None else known

    def evaluate(self, trial: Trial, timeout: float | None) -> Array | None:
        """Fill in the trial, and return its OOF predictions unless it failed."""
        scored, seconds = self._from_worker(trial.spec)
        started = time.perf_counter()
        try:
            predictions = self._fill(trial, *(scored or self.cross_validate(trial.spec, timeout)))
        except Exception as error:
            trial.state, trial.cause, trial.score, predictions = "failed", cause(error), None, None
        trial.metrics["seconds"] = seconds + time.perf_counter() - started
        return predictions

    def _fill(self, trial: Trial, predictions: Array, weights: Array | None) -> Array:
        spec, scorer = trial.spec, self.scorer
        decided = scorer.decide(predictions)
        trial.score, trial.loss = scorer.score(decided), scorer.loss(predictions)
        if not np.isfinite(trial.score):
            raise ValueError(f"{scorer.metric.name} is undefined on the scored rows")
        trial.resampled = pack_scores(scorer.resampled(decided, predictions))
        scores = [self._member_score(*member) for member in spec.members.items()]
        shares = [None] * len(scores) if weights is None or not weights.any() else (weights / weights.sum()).tolist()
        trial.members = {
            name: {"score": score, "weight": share}
            for name, score, share in zip(spec.models, scores, shares, strict=True)
        }
        sign = scorer.metric.sign
        average = sum(self.member_oof(*member) for member in spec.members.items()) / len(spec.models)
        trial.metrics = {
            "score_spread": scorer.spread(decided),
            "gain_over_best_member": min(sign * score for score in scores) - sign * trial.score,
            "plain_average": self._score(np.asarray(average)),
            **scorer.secondary(predictions, decided),
            **self._catalog.prediction_costs({name: spec.members[name] for name in trial.weights}),
        }
        return predictions
