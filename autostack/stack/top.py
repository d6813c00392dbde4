"""The levels above the base learners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.folds import FoldPlan, Split
from autostack.data.schema import Rows
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.learners.metas import METAS, MIDDLE_LEVEL, Meta, member_weights
from autostack.oof.loop import Fold, FoldModel, fit_fold, mean_prediction, out_of_fold_rows
from autostack.stack.spec import StackSpec


def meta_input(rows: Rows, predictions: Sequence[Array], passthrough: bool) -> Rows:
    """What a meta-learner reads, in the search and for new rows alike."""
    below = np.hstack(predictions)
    return Rows(rows.values, rows.words, below=below) if passthrough else Rows(rows.values[:, :0], below=below)


@dataclass
class Top:
    middle: list[list[list[FoldModel]]]  # by level, meta-learner and fold
    final: FoldModel
    passthrough: bool

    def predict(self, rows: Rows, predictions: Sequence[Array]) -> Array:
        for level in self.middle:
            below = meta_input(rows, predictions, passthrough=False)
            predictions = [mean_prediction(models, below) for models in level]
        return self.final.predict(meta_input(rows, predictions, self.passthrough))

    @property
    def weights(self) -> Array | None:
        return None if self.middle else member_weights([self.final.model])


class Stacking:
    """One spec's upper levels over given OOF predictions."""

    def __init__(self, spec: StackSpec, meta: Meta, data: Dataset, oof: Sequence[Array]) -> None:
        self._spec, self._middle = spec, []
        for level in range(1, spec.levels - 1):
            self._stand_on(data, oof, passthrough=False)
            plan = data.splitter.plan(spec.folds, level)
            results = [self._cross_fit(self._learner(METAS[name], len(oof), False), plan) for name in MIDDLE_LEVEL]
            oof = [predictions for predictions, _ in results]
            self._middle.append([models[-1:] if data.splitter.forward else models for _, models in results])
        self._stand_on(data, oof, spec.passthrough)
        self._final = self._learner(meta, len(oof), spec.passthrough)

    def _stand_on(self, data: Dataset, oof: Sequence[Array], passthrough: bool) -> None:
        self._data = replace(data, rows=meta_input(data.rows, oof, passthrough))
        self._covered = np.logical_and.reduce([~np.isnan(predictions[:, 0]) for predictions in oof])

    def _learner(self, meta: Meta, members: int, passthrough: bool) -> Learner:
        return meta.learner(members, passthrough, self._data.task)

    def _cross_fit(self, learner: Learner, plan: FoldPlan) -> tuple[Array, list[FoldModel]]:
        """Rows that the level below did not predict are left out."""
        splits = [Split(train[self._covered[train]], held[self._covered[held]]) for train, held in plan]
        splits = [split for split in splits if len(split.train)]
        if not splits:
            raise ValueError("too few rows for this many levels")
        folds = (Fold(self._data, split, learner.most_rows) for split in splits)
        fits, models = zip(*(fit_fold(learner, fold, self._data.splitter.seed) for fold in folds), strict=True)
        return out_of_fold_rows(fits, splits, len(self._covered)), list(models)

    def cross_validate(self, plan: FoldPlan) -> tuple[Array, Array | None]:
        """The stack's own OOF predictions, and its members' mean weights if it has any."""
        predictions, models = self._cross_fit(self._final, plan)
        return predictions, None if self._middle else member_weights([each.model for each in models])

    def fit(self) -> Top:
        _, (final,) = self._cross_fit(self._final, [Split(np.arange(len(self._covered)), np.arange(0))])
        return Top(self._middle, final, self._spec.passthrough)
