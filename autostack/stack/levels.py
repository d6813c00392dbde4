"""The levels above the base learners, for a search's stacks and for fixed ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autostack.crossfit.loop import Fold, FoldModel, fit_fold, mean_prediction, out_of_fold_rows
from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan, Split
from autostack.data.rows import Rows
from autostack.errors import InputError
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.meta.learners import METAS, MIDDLE_LEVEL, Meta, member_weights
from autostack.stack.spec import StackSpec
from autostack.storage import stored

# For each learner, its OOF predictions under the plan, and the models that predict new rows.
CrossFit = Callable[[Sequence[Learner], Dataset, FoldPlan], list[tuple[Array, list[FoldModel]]]]


def meta_input(rows: Rows, predictions: Sequence[Array], passthrough: bool) -> Rows:
    """What a meta-learner reads, in training and for new rows alike."""
    below = np.hstack(predictions)
    return replace(rows, below=below) if passthrough else Rows(rows.values[:, :0], below=below, exposure=rows.exposure)


@stored("meta_levels")
@dataclass
class MetaLevels:
    middle: list[list[list[FoldModel]]]  # by level, meta-learner and fold
    final: FoldModel
    passthrough: bool

    def final_input(self, rows: Rows, predictions: Sequence[Array]) -> Rows:
        for level in self.middle:
            below = meta_input(rows, predictions, passthrough=False)
            predictions = [mean_prediction(models, below) for models in level]
        return meta_input(rows, predictions, self.passthrough)

    def predict(self, rows: Rows, predictions: Sequence[Array]) -> Array:
        return self.final.predict(self.final_input(rows, predictions))

    @property
    def weights(self) -> Array | None:
        return None if self.middle else member_weights([self.final.model])


def cross_fit_here(learners: Sequence[Learner], data: Dataset, plan: FoldPlan) -> list[tuple[Array, list[FoldModel]]]:
    """Meta-learners take milliseconds, so they need neither workers nor a cache."""
    results = []
    for learner in learners:
        fitted = [fit_fold(learner, Fold(data, split, learner.most_rows), data.splitter.seed) for split in plan]
        results.append((out_of_fold_rows([fit for fit, _ in fitted], plan, len(data.y)), [each for _, each in fitted]))
    return results


class Stacking:
    """Fits levels one on another, over given OOF predictions."""

    def __init__(
        self,
        data: Dataset,
        oof: Sequence[Array],
        middle: Sequence[tuple[Sequence[Learner], FoldPlan]],
        final: Learner,
        passthrough: bool,
        cross_fit: CrossFit = cross_fit_here,
    ) -> None:
        self._final, self._passthrough, self._middle = final, passthrough, []
        for learners, plan in middle:
            self._stand_on(data, oof, passthrough=False)
            results = cross_fit(learners, self.data, self._covered_by_oof(plan))
            oof = [predictions for predictions, _ in results]
            self._middle.append([models[-1:] if data.splitter.forward else models for _, models in results])
        self._stand_on(data, oof, passthrough)

    @classmethod
    def of(cls, spec: StackSpec, meta: Meta, data: Dataset, oof: Sequence[Array]) -> Stacking:
        widths = [len(oof), *[len(MIDDLE_LEVEL)] * (spec.levels - 2)]
        middle = [
            (
                [METAS[name].learner(width, False, data.task, spec.edition) for name in MIDDLE_LEVEL],
                data.splitter.plan(spec.folds, level),
            )
            for level, width in enumerate(widths[:-1], 1)
        ]
        final = meta.learner(widths[-1], spec.passthrough, data.task, spec.edition)
        return cls(data, oof, middle, final, spec.passthrough)

    def _stand_on(self, data: Dataset, oof: Sequence[Array], passthrough: bool) -> None:
        self.data = replace(data, rows=meta_input(data.rows, oof, passthrough))
        self._covered = np.logical_and.reduce([~np.isnan(predictions[:, 0]) for predictions in oof])

    def _covered_by_oof(self, plan: FoldPlan) -> FoldPlan:
        """Rows that the level below did not predict are left out."""
        splits = [Split(train[self._covered[train]], held[self._covered[held]]) for train, held in plan]
        if not (splits := [split for split in splits if len(split.train)]):
            raise InputError("These splits leave too few rows for this many levels. Use more splits or fewer levels")
        return splits

    def cross_validate(self, plan: FoldPlan) -> tuple[Array, Array | None]:
        """The stack's own OOF predictions, and its members' mean weights if it has any."""
        ((predictions, models),) = cross_fit_here([self._final], self.data, self._covered_by_oof(plan))
        return predictions, None if self._middle else member_weights([each.model for each in models])

    def fit(self) -> MetaLevels:
        every_row = self._covered_by_oof([Split(np.arange(len(self._covered)), np.arange(0))])
        ((_, (final,)),) = cross_fit_here([self._final], self.data, every_row)
        return MetaLevels(self._middle, final, self._passthrough)
