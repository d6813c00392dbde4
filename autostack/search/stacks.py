"""The stacks that can be built from the finished blocks: the widest, and those that the sampler chooses among."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from autostack.meta.learners import Meta
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs
from autostack.search.study import Study
from autostack.search.trial import Trial
from autostack.stack.spec import StackSpec, split_member

MOST_MEMBERS = 32
HEAVIEST = (1, 2, 3, 5, 8)
REMEMBERED = 60  # of the latest trials; the sampler's time grows with what it is shown
Shares = Mapping[str, float]  # each learner's weight in the widest stack


class Stacks:
    def __init__(
        self,
        catalog: MemberCatalog,
        metas: Mapping[str, Meta],
        levels: Sequence[int],
        fold_counts: Sequence[int],
        families: Iterable[str],
        costs: Costs,
    ) -> None:
        self._catalog, self._metas, self._costs = catalog, metas, costs
        self.plain: dict[str, Any] = {"meta": next(iter(metas)), "passthrough": False, "levels": levels[0]}
        subsets = ["all", "weighted", *(f"heaviest {count}" for count in HEAVIEST)]
        self.space: dict[str, list[Any]] = {
            "meta": list(metas),
            "folds": list(fold_counts),
            "passthrough": [False, True],
            "levels": list(levels),
            "members": subsets + [f"without {family}" for family in dict.fromkeys(families)],
        }

    def seconds(self, spec: StackSpec) -> float:
        return self._costs.of_trial(spec, self._metas[spec.meta])

    def widest(self, shares: Shares, added: Sequence[str]) -> StackSpec | None:
        """The presets, and the tuned members that were kept. Past MOST_MEMBERS, the lightest make room for new ones."""
        members = self._catalog.members()
        rejected = self._catalog.settings(members).keys() - {*shares, *added}
        members = {name: folds for name, folds in members.items() if split_member(name)[0] not in rejected}

        def claim(member: str) -> float:
            learner = split_member(member)[0]
            return 2.0 if learner in added else shares.get(learner, -1.0)

        kept = sorted(members, key=claim, reverse=True)[:MOST_MEMBERS]
        return StackSpec.of({name: members[name] for name in kept}, **self.plain) if kept else None

    def within_latency(self, shares: Shares, limit: float) -> StackSpec:
        """The members with the most weight for their time, as many as the limit allows."""
        members = {name: folds for name, folds in self._catalog.members().items() if folds}

        def latency(names: Sequence[str]) -> float:
            return self._catalog.prediction_costs({name: members[name] for name in names})["latency_ms"]

        kept: list[str] = []
        for name in sorted(members, key=lambda name: -_share(shares, name) / latency([name]) ** 0.5):
            if (_share(shares, name) or not kept) and latency([*kept, name]) <= limit:
                kept.append(name)
        kept = kept or [min(members, key=lambda name: latency([name]))]
        return StackSpec.of({name: members[name] for name in kept}, **self.plain)

    def spec_for(self, params: Mapping[str, Any], shares: Shares) -> StackSpec | None:
        members = self._subsets(params["folds"], shares).get(params["members"])
        return StackSpec.of(members, **{name: params[name] for name in self.plain}) if members else None

    def _subsets(self, folds: int, shares: Shares) -> dict[str, dict[str, int]]:
        """By the name that the study has for each. `folds` means that many, or the most that a member has below it."""
        present = self._catalog.members(folds)
        ranked = sorted(
            (name for name in present if split_member(name)[0] in shares), key=lambda name: -_share(shares, name)
        )
        weighted = [name for name in ranked if _share(shares, name)]
        subsets = {"all": ranked, "weighted": weighted} | {f"heaviest {count}": ranked[:count] for count in HEAVIEST}
        for family in dict.fromkeys(map(self._catalog.family, weighted)):
            subsets[f"without {family}"] = [name for name in ranked if self._catalog.family(name) != family]
        usable = {title: names for title, names in subsets.items() if title in self.space["members"]}
        return {
            title: {name: present[name] for name in names}
            for title, names in usable.items()
            if any(map(present.get, names))
        }

    def _shapes(self) -> Iterator[dict[str, Any]]:
        for levels, (name, meta) in itertools.product(self.space["levels"], self._metas.items()):
            for passthrough in sorted({False, meta.flexible}):
                yield {"meta": name, "passthrough": passthrough, "levels": levels}

    def candidates(
        self, shares: Shares, tried: set[StackSpec], allowance: float
    ) -> list[tuple[dict[str, Any], StackSpec]]:
        """The untried stacks that are plain, or take at most `allowance` nominal seconds."""
        found, fitted = [], {block.folds for block in self._catalog.done()}
        for folds in self.space["folds"]:
            for title, members in self._subsets(folds, shares).items():
                # A count that no member has would only repeat the one below it.
                repeats = folds not in members.values() and bool(fitted & set(self.space["folds"]))
                for shape in () if repeats else self._shapes():
                    spec = StackSpec.of(members, **shape)
                    if spec not in tried and (shape == self.plain or self.seconds(spec) <= allowance):
                        found.append((shape | {"folds": folds, "members": title}, spec))
        return found

    def sample(
        self,
        study: Study,
        candidates: list[tuple[dict[str, Any], StackSpec]],
        trials: Sequence[Trial],
        specs: Iterable[StackSpec],
    ) -> tuple[dict[str, Any], StackSpec]:
        """One parameter at a time, among the candidates left. Values that no stack has had yet go first."""
        history = [
            (each.params, each.metrics.get("gain_to_stack", 0.0))
            for each in trials
            if each.score is not None and not each.added
        ]
        asked, specs = study.ask({}, history[-REMEMBERED:]), list(specs)
        for name in self.space:
            allowed = list(dict.fromkeys(params[name] for params, _ in candidates))
            seen = {spec.choices.get(name) for spec in specs}
            value = study.suggest(asked, name, [each for each in allowed if each not in seen] or allowed)
            candidates = [(params, spec) for params, spec in candidates if params[name] == value]
        return candidates[0]

    def remaining(self, tried: set[StackSpec]) -> Iterator[StackSpec]:
        """The whole space, cheap meta-learners and large stacks first."""
        for shape, folds in itertools.product(self._shapes(), self.space["folds"]):
            members = sorted(self._catalog.members(folds).items())
            for size in range(len(members), 0, -1):
                subsets = (dict(chosen) for chosen in itertools.combinations(members, size))
                specs = (StackSpec.of(subset, **shape) for subset in subsets if any(subset.values()))
                yield from (spec for spec in specs if spec not in tried)


def _share(shares: Shares, member: str) -> float:
    return shares.get(split_member(member)[0], 0.0)
