"""A stack's recipe as plain JSON."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class StackSpec:
    models: tuple[str, ...]  # "mlp*3" is the mean of three seeds
    folds: int
    passthrough: bool = False
    meta: str = "blend"
    levels: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", tuple(sorted(self.models)))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"models": list(self.models)}

    def describe(self) -> str:
        return f"{self.meta} of {len(self.models)}, {layout(self.folds, self.passthrough, self.levels)}"


def layout(folds: int, passthrough: bool, levels: int) -> str:
    return f"{folds} folds" + ", passthrough" * passthrough + f", {levels} levels" * (levels > 2)


def member_name(learner: str, copies: int) -> str:
    return learner if copies == 1 else f"{learner}*{copies}"


def split_member(member: str) -> tuple[str, int]:
    learner, _, copies = member.partition("*")
    return learner, int(copies or 1)
