"""What blocks and trials will cost, before they are run."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from autostack.crossfit.block import Block
from autostack.data.dataset import Dataset
from autostack.encoding.encoders import MOST_LEVELS
from autostack.learners.base import Learner, Shape
from autostack.meta.learners import METAS, MIDDLE_LEVEL, Meta, most_meta_rows
from autostack.search.catalog import MemberCatalog
from autostack.stack.spec import StackSpec

# How much a finished block says about another's cost: of the same learner, of its family, of a learner that also
# does or does not train in steps, and of any other. The formula alone counts as UNTRIED.
SAME, KIN, ALIKE, UNLIKE, UNTRIED = 20.0, 1.0, 0.15, 0.02, 0.3


def _slowness() -> float:
    """This machine's time for a fixed sum, over that of the machine that the formulas were fitted on."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        sum(number * number for number in range(50_000))
        times.append(time.perf_counter() - started)
    return float(np.clip(min(times) / 0.0015, 1, 4))


class _Overruns:
    """The logarithms of finished blocks' costs over the formula's, by learner and by kind of learner."""

    def __init__(self, logarithms: list[tuple[Learner, float]]) -> None:
        self._by_name, by_kind = defaultdict[str, list[float]](list), defaultdict[tuple[str, bool], list[float]](list)
        for learner, logarithm in logarithms:
            self._by_name[learner.name].append(logarithm)
            if not learner.own:
                by_kind[learner.family, learner.staged].append(logarithm)
        self._kinds = [(family, staged, sum(each), len(each)) for (family, staged), each in by_kind.items()]

    def factor(self, learner: Learner, slowness: float) -> float:
        """A weighted geometric mean, in which like learners count most."""
        same = self._by_name.get(learner.name, [])
        weight = SAME if learner.own else SAME - KIN  # its blocks count again below, among its family's
        total, weights = UNTRIED * math.log(slowness) + weight * sum(same), UNTRIED + weight * len(same)
        for family, staged, summed, count in self._kinds:
            weight = KIN if family == learner.family else ALIKE if staged == learner.staged else UNLIKE
            total, weights = total + weight * summed, weights + weight * count
        return math.exp(total / weights)


class Costs:
    """Seconds for a block: a formula, corrected by fitted rounds or, only in a timed search, by the clock."""

    def __init__(self, data: Dataset, catalog: MemberCatalog, timed: bool) -> None:
        self._catalog, self.timed, self._forward = catalog, timed, data.splitter.forward
        topics = 24 * (data.rows.words is not None)
        self.rows, self._columns = len(data.y), len(data.cardinalities) + topics
        self._dense = int(np.clip(data.cardinalities, 1, MOST_LEVELS).sum()) + topics
        self.slowness = _slowness() if timed else 1.0
        self._finished, self._overruns = 0, _Overruns([])
        self._width = data.task.width
        self._outputs = data.task.width if data.task.width > 2 else 1

    def nominal(self, learner: Learner, folds: int) -> float:
        held = self.rows // folds
        trained = min(self.rows - held, learner.most_rows or self.rows)
        shape = Shape(trained, held, self._columns, self._dense, self._outputs)
        encoding = 1e-8 * (shape.rows + held) * self._dense * len(learner.view)
        return folds * (0.01 + encoding + learner.cost(shape)) * (1.5 if self._forward and learner.staged else 1)

    def predicted(self, learner: Learner, folds: int) -> float:
        return self.predicted_each([(learner, folds)])[0]

    def predicted_each(self, fits: Iterable[tuple[Learner, int]]) -> list[float]:
        """For learners at fold counts. It goes through the finished blocks once, however many are asked for."""
        if len(done := self._catalog.done()) != self._finished:
            ratios = [(self._catalog.learner(block.learner), self._overrun(block)) for block in done]
            self._overruns = _Overruns([(learner, math.log(ratio)) for learner, ratio in ratios if ratio])
            self._finished = len(done)
        return [self.nominal(learner, folds) * self._overruns.factor(learner, self.slowness) for learner, folds in fits]

    def of_block(self, block: Block) -> float:
        return self.of_blocks([block])[0]

    def of_blocks(self, blocks: Iterable[Block]) -> list[float]:
        return self.predicted_each((self._catalog.learner(block.learner), block.folds) for block in blocks)

    def _overrun(self, block: Block) -> float | None:
        learner = self._catalog.learner(block.learner)
        if self.timed:
            return block.costs["seconds"] / self.nominal(learner, block.folds)
        return 0.2 + block.step * learner.params["rate"] / 20 if block.step and learner.family == "lightgbm" else None

    def of_trial(self, spec: StackSpec, meta: Meta) -> float:
        """Nominal seconds to score a stack: fitting on a sample of the rows, then predicting them all."""
        effort = meta.effort + sum(METAS[name].effort for name in MIDDLE_LEVEL) * spec.folds / 5 * (spec.levels - 2)
        columns = len(spec.models) * self._width + spec.passthrough * self._dense * self._outputs**0.5
        fitted = min(self.rows, most_meta_rows(self._width))
        return effort * (0.04 + (fitted + self.rows / 20) * columns / 1e6) + 5e-7 * self.rows
