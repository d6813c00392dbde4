"""A stack's recipe as plain JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from autostack.meta.editions import LATEST


@dataclass(frozen=True)
class StackSpec:
    models: tuple[str, ...]  # "mlp*3" is the mean of three seeds
    folds: int  # the most that any member stands on
    passthrough: bool = False
    meta: str = "pool"
    levels: int = 2
    fewer_folds: Any = ()  # (member, fold count) pairs, for the members that stand on fewer
    edition: int = LATEST  # of the meta-learners' constants

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", tuple(sorted(self.models)))
        object.__setattr__(self, "fewer_folds", tuple(sorted(dict(self.fewer_folds).items())))

    @classmethod
    def of(cls, members: Mapping[str, int], **shape: Any) -> StackSpec:
        """From each member's fold count. One made elsewhere has 0."""
        folds = max(members.values())
        fewer = {name: count for name, count in members.items() if 0 < count < folds}
        return cls(tuple(members), folds, fewer_folds=fewer, **shape)

    @property
    def members(self) -> dict[str, int]:
        """Each member's fold count."""
        return dict.fromkeys(self.models, self.folds) | dict(self.fewer_folds)

    @property
    def shape(self) -> dict[str, Any]:
        """All but the members."""
        return {"meta": self.meta, "passthrough": self.passthrough, "levels": self.levels}

    @property
    def choices(self) -> dict[str, Any]:
        """The shape and the fold count, as a study's parameters."""
        return self.shape | {"folds": self.folds}

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"models": list(self.models), "fewer_folds": dict(self.fewer_folds)}

    def describe(self, members: int = 0) -> str:
        """`members` is how many have weight, where that is known."""
        return f"{self.meta} of {members or len(self.models)}, {layout(self.folds, self.passthrough, self.levels)}"


def layout(folds: int, passthrough: bool, levels: int) -> str:
    return f"{folds} folds" + ", passthrough" * passthrough + f", {levels} levels" * (levels > 2)


def member_name(learner: str, copies: int) -> str:
    return learner if copies == 1 else f"{learner}*{copies}"


def split_member(member: str) -> tuple[str, int]:
    learner, _, copies = member.partition("*")
    return learner, int(copies or 1)
