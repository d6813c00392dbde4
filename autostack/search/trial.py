"""The plain record of a finished trial."""

from dataclasses import dataclass, field
from typing import Any

from autostack.stack.spec import StackSpec


@dataclass
class Trial:
    number: int
    spec: StackSpec
    state: str = "complete"  # or failed
    origin: str = "plan"  # or optuna
    cause: str | None = None
    score: float | None = None
    loss: float = 0.0  # what the learners minimise; it breaks ties between label scores
    metrics: dict[str, float] = field(default_factory=dict)
    members: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's score and weight
    resampled: str = ""  # bootstrap scores, packed by `selection.pack_scores`
    winner: int | None = None  # the number of the search's winner once this trial was in

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Trial":
        return cls(spec=StackSpec(**record.pop("spec")), **record)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.to_json()}

    def shown(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("number", "state", "score")}
        return facts | self.spec.to_json() | {"metrics": self.metrics, "members": self.members, "cause": self.cause}

    @property
    def weights(self) -> dict[str, float]:
        """The members that have weight; all alike under a meta-learner that has no weights."""
        shares = {name: member["weight"] for name, member in self.members.items()}
        return {name: 1 / len(shares) if share is None else share for name, share in shares.items() if share != 0}
