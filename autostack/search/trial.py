"""The plain records of a trial: as proposed, and as finished."""

from dataclasses import dataclass, field
from typing import Any

from autostack.stack.spec import StackSpec


@dataclass
class Proposal:
    """A trial that is not scored yet. It either brings blocks into the widest stack, or names a `spec`."""

    number: int
    origin: str  # plan, or optuna when the sampler chose it
    params: dict[str, Any]  # as the study has them
    blocks: list[int] = field(default_factory=list)  # positions in the catalog
    spec: dict[str, Any] | None = None
    reference: int | None = None  # the number of the trial that had the widest stack at the time


@dataclass
class Trial:
    number: int
    spec: StackSpec
    state: str = "complete"  # or pruned, or failed
    origin: str = "plan"  # or optuna
    cause: str | None = None
    score: float | None = None
    loss: float = 0.0  # the smooth loss that the learners minimise
    metrics: dict[str, float] = field(default_factory=dict)
    members: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's score and weight
    resampled: str = ""  # bootstrap scores, packed by `selection.pack_scores`
    winner: int | None = None  # the number of the search's winner once this trial was in
    params: dict[str, Any] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)  # the learners whose blocks it brought
    tuned: dict[str, Any] = field(default_factory=dict)  # the settings of those that are tuned
    shares: dict[str, float] = field(default_factory=dict)  # if it scored the widest stack, each learner's weight there

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Trial:
        return cls(spec=StackSpec(**record.pop("spec")), **record)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.to_json()}

    def shown(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("number", "state", "origin", "score")}
        details = {name: getattr(self, name) for name in ("added", "params", "metrics", "members", "cause")}
        return facts | self.spec.to_json() | details

    @property
    def weights(self) -> dict[str, float]:
        """The members that have weight; all alike under a meta-learner that has no weights."""
        shares = {name: member["weight"] for name, member in self.members.items()}
        return {name: 1 / len(shares) if share is None else share for name, share in shares.items() if share != 0}


def widest_trial(trials: list[Trial]) -> Trial | None:
    """The latest that scored every member together, under the default meta-learner."""
    return next((trial for trial in reversed(trials) if trial.shares), None)
