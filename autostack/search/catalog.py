"""A search's blocks, and the members that a stack can be built from."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from autostack.crossfit.block import Block
from autostack.learners.base import Learner
from autostack.stack.spec import member_name, split_member

# A prediction's time in milliseconds, apart from its models: once, and for each column that is read.
CALL_MS, COLUMN_MS = 0.3, 0.05
CROWDING = 1.5  # a model timed alone stays in the processor's cache; in a stack they push each other out


def blocks_in(blocks: Iterable[Block], members: Mapping[str, int]) -> list[Block]:
    """The finished blocks behind these members, each at its fold count."""
    wanted = {(learner, folds): copies for name, folds in members.items() for learner, copies in [split_member(name)]}
    return [each for each in blocks if each.state == "done" and each.copy < wanted.get((each.learner, each.folds), 0)]


class MemberCatalog:
    """The one owner of the list of blocks. Others read it by iterating, and extend it with `add`."""

    def __init__(
        self,
        blocks: Iterable[Block],
        build: Callable[[str, Any], Learner],
        external: Iterable[str] = (),
        columns: int = 0,
        forward: bool = False,
    ) -> None:
        """`build` makes a learner from its name and, if it is a tuned one, its settings."""
        self._blocks, self._build, self._learners = list(blocks), build, dict[str, Learner]()
        self.external, self._columns, self.forward = list(external), columns, forward

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def __getitem__(self, position: int) -> Block:
        return self._blocks[position]

    def add(self, blocks: list[Block]) -> list[int]:
        """Returns their positions."""
        self._blocks += blocks
        return list(range(len(self._blocks) - len(blocks), len(self._blocks)))

    def discard_pending(self) -> None:
        self._blocks = [block for block in self._blocks if block.state != "pending"]

    def learner(self, name: str) -> Learner:
        if name not in self._learners:
            self._learners[name] = self._build(name, self.settings([name]).get(name))
        return self._learners[name]

    def settings(self, members: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Those of the tuned learners among these members."""
        names = {split_member(member)[0] for member in members}
        return {block.learner: block.settings for block in self._blocks if block.settings and block.learner in names}

    def family(self, member: str) -> str:
        return member if member in self.external else self.learner(split_member(member)[0]).family

    def done(self) -> list[Block]:
        return [block for block in self._blocks if block.state == "done"]

    def members(self, most_folds: float = math.inf) -> dict[str, int]:
        """Each learner with all its seeds, at the most folds that it has been fitted on, up to `most_folds`."""
        copies: dict[tuple[int, str], int] = {}
        for block in sorted(self.done(), key=lambda block: block.copy):
            if block.folds <= most_folds and block.copy == copies.get((block.folds, block.learner), 0):
                copies[block.folds, block.learner] = block.copy + 1
        best = {learner: (member_name(learner, count), folds) for (folds, learner), count in sorted(copies.items())}
        return dict(best.values()) | dict.fromkeys(self.external if best else (), 0)

    def blocks_in(self, members: Mapping[str, int]) -> list[Block]:
        return blocks_in(self._blocks, members)

    def prediction_costs(self, members: Mapping[str, int]) -> dict[str, float]:
        """What these members would cost in an export, from the times measured on one fold."""
        blocks = [(block, 1 if self.forward else block.folds) for block in self.blocks_in(members)]
        encoders = {
            (name, models): models * ms
            for block, models in blocks
            for name, ms in block.costs.items()
            if name.startswith("encoder_ms")
        }
        row, batch, size = (
            sum(models * block.costs[name] for block, models in blocks) for name in ("row_ms", "batch_row_ms", "bytes")
        )
        return {
            "latency_ms": CALL_MS + COLUMN_MS * self._columns + CROWDING * (row + sum(encoders.values())),
            "batch_row_ms": batch,
            "size_mb": size / 1e6,
            "fold_models": sum(models for _, models in blocks),
        }
