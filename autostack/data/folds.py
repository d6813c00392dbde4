"""Which rows train and which are held out. One splitter serves every level and every inner split."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autostack.errors import InputError, option
from autostack.storage import stored

SCORING_FOLDS = 5
# Forward in time, each level predicts from a later point than the one below, whatever the fold count.
# So every trial's last level is scored on the same rows: the later half.
FORWARD_STARTS = (0.25, 0.34, 0.42)
FORWARD_SCORED_FROM = 0.5
GROUP_PARTS = 3


class Split(NamedTuple):
    train: np.ndarray
    held: np.ndarray


FoldPlan = list[Split]


@stored("splitter")
@dataclass(frozen=True)
class Splitter:
    strata: np.ndarray  # the target; folds get even shares of its sorted values
    kind: str = "stratified"  # or grouped, forward, given
    keys: np.ndarray | None = None  # each row's group, rank in time or given fold, from 0
    seed: int = 0
    known: np.ndarray | None = None  # with a gap: for each rank in time, how many ranks lie before the gap
    groups: np.ndarray | None = None  # forward, each row's group; none is on both sides of a split

    @property
    def forward(self) -> bool:
        return self.kind == "forward"

    def take(self, rows: np.ndarray) -> Splitter:
        keys, groups = (None if each is None else each[rows] for each in (self.keys, self.groups))
        return replace(self, strata=self.strata[rows], keys=keys, groups=groups)

    def most_folds(self) -> int:
        distinct = len(self.strata) if self.keys is None else len(np.unique(self.keys))
        return distinct // 2 if self.forward else distinct

    def check(self) -> None:
        if self.most_folds() < 2:
            unit = {"grouped": "2 groups", "forward": "4 points in time", "given": "2 folds"}.get(self.kind, "2 rows")
            raise InputError(f"Validation needs at least {unit}; the table has fewer.")
        if self.kind == "given" and self.most_folds() > 50:
            raise InputError(
                f"The fold column has {self.most_folds():,} values; the limit is 50. Try {option('group')}."
            )
        if self.known is not None or self.groups is not None:
            plain = replace(self, known=None, groups=None).plan(2)
            if sum(len(held) for _, held in self.plan(2)) < sum(len(held) for _, held in plain):
                remedy = f"Shorten {option('gap')}." if self.known is not None else f"Leave out {option('group')}."
                raise InputError(
                    "The first fold predicts from a quarter of the way through the rows, and nothing before it is "
                    f"left to train on. {remedy}"
                )

    def plan(self, folds: int, level: int = 0) -> FoldPlan:
        if self.forward:
            return self._forward(folds, FORWARD_STARTS[level])
        numbers = self._assign(folds)
        rows = np.arange(len(numbers), dtype=np.int32)  # a plan lists every row once for each fold
        splits = [Split(rows[numbers != fold], rows[numbers == fold]) for fold in np.unique(numbers)]
        return [split for split in splits if len(split.train)]

    def scoring_plan(self) -> FoldPlan:
        """The one plan that scores every trial's meta-learner."""
        return self._forward(SCORING_FOLDS, FORWARD_SCORED_FROM) if self.forward else self.plan(SCORING_FOLDS)

    def inner_plan(self) -> FoldPlan:
        """For encoders that learn from the target: rows outside every held-out part get no encoding."""
        plan = self._forward(10, 0.05) if self.forward else self.plan(5)
        return plan or Splitter(self.strata, seed=self.seed).plan(5)  # one fold, group or time is all there is

    def latest(self) -> FoldPlan:
        """One forward split, to find a stopping round without seeing the rows to predict."""
        return self._forward(1, 0.8)

    def sample(self, most: int) -> np.ndarray:
        """At most `most` rows, in order: the latest in time, otherwise at random."""
        count = len(self.strata)
        if count <= most:
            return np.arange(count)
        if self.forward and self.keys is not None:
            return np.sort(np.argsort(self.keys, kind="stable")[-most:])
        return np.sort(self._shuffled(count)[-most:])

    def units(self) -> np.ndarray:
        """What is resampled together: a row, a group or a stretch of time."""
        if self.keys is None or self.kind == "given":
            return np.arange(len(self.strata))
        if self.forward:
            earlier = np.searchsorted(np.sort(self.keys), self.keys)
            return earlier * 25 // len(earlier)
        return self.keys

    def hidden(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """A mask, rows by others, of the targets that each row must not see: its own, its group's, later ones."""
        if self.keys is None or self.kind == "given":
            return rows[:, None] == others
        if not self.forward:
            return self.keys[rows, None] == self.keys[others]
        later = self._known_at(self.keys[rows, None]) <= self.keys[others]
        return later if self.groups is None else later | (self.groups[rows, None] == self.groups[others])

    def _known_at(self, ranks: np.ndarray) -> np.ndarray:
        return ranks if self.known is None else self.known[ranks]

    def _shuffled(self, count: int) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(count)

    def _assign(self, folds: int) -> np.ndarray:
        if self.kind == "given" and self.keys is not None:
            return self.keys
        units = np.unique(self.units(), return_inverse=True)[1]
        sizes = np.bincount(units)
        means = np.bincount(units, self.strata) / sizes
        # Dealing units of like size and like target in turn balances both.
        order = np.lexsort((self._shuffled(len(sizes)), means, -np.log2(sizes).astype(int)))
        rounds = np.tile(np.arange(folds), (-(-len(order) // folds), 1))
        if self.strata.dtype.kind == "f":  # or the first fold would get the lowest target of every round
            rounds = np.random.default_rng(self.seed).permuted(rounds, axis=1)
        numbers = np.empty(len(order), dtype=int)
        numbers[order] = rounds.ravel()[: len(order)]
        return numbers[units]

    def _forward(self, folds: int, start: float) -> FoldPlan:
        assert self.keys is not None
        times = np.sort(self.keys)
        cuts = times[(np.linspace(start, 1, folds + 1)[:-1] * len(times)).astype(int)]
        edges = np.unique([*np.maximum(cuts, times[0] + 1), times[-1] + 1])
        periods = [np.flatnonzero((self.keys >= a) & (self.keys < b)) for a, b in pairwise(edges)]
        splits = [
            Split(np.flatnonzero(self.keys < self._known_at(self.keys[held].min())), held)
            for held in periods
            if len(held)
        ]
        return [part for split in splits for part in self._groups_apart(split) if len(part.train) and len(part.held)]

    def _groups_apart(self, split: Split) -> FoldPlan:
        """Groups that last would leave little to train on, so they are held out a few at a time."""
        if (groups := self.groups) is None:
            return [split]
        train, held = split
        parts = [held]
        if np.isin(groups[train], groups[held]).sum() > len(train) / GROUP_PARTS:
            numbers = np.unique(groups[held], return_inverse=True)[1] % GROUP_PARTS
            parts = [held[numbers == number] for number in range(GROUP_PARTS)]
        return [Split(train[~np.isin(groups[train], groups[part])], part) for part in parts]


@dataclass(frozen=True)
class FixedSplits(Splitter):
    """The splits of a scikit-learn `cv`, whatever fold count is asked for."""

    splits: FoldPlan = field(default_factory=list)

    def plan(self, folds: int, level: int = 0) -> FoldPlan:
        return self.splits

    def take(self, rows: np.ndarray) -> Splitter:
        return Splitter(self.strata[rows])


def fold_numbers(plan: FoldPlan, rows: int) -> np.ndarray:
    """Each row's held-out fold, or -1."""
    numbers = np.full(rows, -1)
    for number, split in enumerate(plan):
        numbers[split.held] = number
    return numbers
