"""The finished blocks, seen as the members that a stack can be built from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from autostack.crossfit.block import Block
from autostack.stack.spec import member_name, split_member


@dataclass(frozen=True)
class MemberCatalog:
    blocks: list[Block]
    external: Mapping[str, object]
    columns: int
    forward: bool

    def done(self) -> list[Block]:
        return [block for block in self.blocks if block.state == "done"]

    def fold_counts(self) -> list[int]:
        return sorted({block.folds for block in self.done()})

    def members(self, folds: int) -> dict[str, str]:
        """Each learner at this fold count, and its member name with all its seeds."""
        copies: dict[str, int] = {}
        for block in sorted(self.done(), key=lambda block: block.copy):
            if block.folds == folds and block.copy == copies.get(block.learner, 0):
                copies[block.learner] = block.copy + 1
        return {learner: member_name(learner, count) for learner, count in copies.items()} | {
            name: name for name in self.external
        }

    def blocks_of(self, member: str, folds: int) -> list[Block]:
        learner, copies = split_member(member)
        return [
            block for block in self.done() if (block.learner, block.folds) == (learner, folds) and block.copy < copies
        ]

    def blocks_in(self, members: Iterable[str], folds: int) -> list[Block]:
        return [block for member in members for block in self.blocks_of(member, folds)]

    def prediction_costs(self, members: Iterable[str], folds: int) -> dict[str, float]:
        """What these members would cost in an export, from the times measured on one fold."""
        blocks, models = self.blocks_in(members, folds), 1 if self.forward else folds
        encoders = {name: ms for block in blocks for name, ms in block.costs.items() if name.startswith("encoder_ms")}
        row, batch, size = (sum(block.costs[name] for block in blocks) for name in ("row_ms", "batch_row_ms", "bytes"))
        # Models timed alone stay in the processor's cache; in a stack they push each other out.
        latency = 0.3 + 0.05 * self.columns + 1.5 * models * (row + sum(encoders.values()))
        return {
            "latency_ms": latency,
            "batch_row_ms": models * batch,
            "size_mb": models * size / 1e6,
            "fold_models": models * len(blocks),
        }
