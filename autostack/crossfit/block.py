"""The stored facts about a block: one learner, with one seed, on one fold plan."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Block:
    learner: str
    folds: int
    copy: int = 0  # copies differ only in their seed
    key: str = ""
    state: str = "pending"  # then done, failed or pruned
    cause: str | None = None
    transient: bool = False  # it failed for lack of time or memory, so a later run tries it again
    step: int | None = None
    score: float | None = None
    costs: dict[str, float] = field(default_factory=dict)
    settings: dict[str, Any] | None = None  # a tuned learner's family, encoding and parameters
