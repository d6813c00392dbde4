"""Which stack to try next: a planned one when there is news, otherwise Optuna's."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autostack.meta.learners import Meta
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import Costs
from autostack.search.sampling import suggestions
from autostack.search.selection import Selector
from autostack.search.trial import Trial
from autostack.stack.spec import StackSpec, split_member

MOST_MEMBERS = 24
SMALLEST_SHARE = 0.02


class Proposer:
    def __init__(
        self,
        catalog: MemberCatalog,
        metas: Mapping[str, Meta],
        levels: Sequence[int],
        selector: Selector,
        costs: Costs,
        seed: int,
    ):
        self._catalog, self._metas, self._levels, self._selector = catalog, metas, levels, selector
        self._costs, self._seed = costs, seed
        self._plain: dict[str, Any] = {"meta": next(iter(metas)), "levels": levels[0], "passthrough": False}

    def seconds(self, spec: StackSpec) -> float:
        return self._costs.of_trial(spec, self._metas[spec.meta])

    def urgent(self, trials: Sequence[Trial]) -> StackSpec | None:
        """A stack that takes in the newest blocks, if any is untried."""
        tried = {trial.spec for trial in trials}
        return next((spec for spec in self._updates(trials) if spec not in tried), None)

    def pruned(self, trials: Sequence[Trial]) -> StackSpec | None:
        tried = {trial.spec for trial in trials}
        return next((spec for spec in self._leaner(trials) if spec not in tried), None)

    def propose(self, trials: Sequence[Trial], allowance: float) -> tuple[StackSpec, str] | None:
        """An untried stack, and who chose it. It is a plain one, or takes at most `allowance` nominal seconds."""
        if not self._catalog.done():
            return None
        if spec := self.urgent(trials):
            return spec, "plan"
        tried = {trial.spec for trial in trials}
        planned = ((spec, "plan") for spec in itertools.chain(self._tour(trials), self._leaner(trials)))
        sampled = ((spec, "optuna") for spec in self._sampled(trials))
        rest = ((spec, "plan") for spec in self._all())
        sources = [sampled, planned] if len(trials) % 3 == 2 else [planned, sampled]
        for spec, origin in itertools.chain(*sources, rest):
            if spec not in tried and self.seconds(spec) <= max(allowance, self.seconds(replace(spec, **self._plain))):
                return spec, origin
        return None

    def _spec(self, models: Sequence[str], folds: int) -> StackSpec:
        return StackSpec(tuple(models), folds, **self._plain)

    def _is_plain(self, spec: StackSpec) -> bool:
        return all(getattr(spec, name) == value for name, value in self._plain.items())

    def _lead(self, trials: Sequence[Trial]) -> Trial | None:
        """The best plain stack, whose weights say which members matter."""
        plain = [trial for trial in trials if trial.state == "complete" and self._is_plain(trial.spec)]
        return min(plain, key=lambda trial: trial.loss, default=None)

    def _updates(self, trials: Sequence[Trial]) -> Iterator[StackSpec]:
        everything = {folds: self._catalog.members(folds) for folds in self._catalog.fold_counts()}
        for folds, members in sorted(everything.items(), key=lambda item: -len(item[1])):
            if len(members) <= MOST_MEMBERS:
                yield self._spec(list(members.values()), folds)
                continue
            here = [trial for trial in trials if trial.spec.folds == folds]
            if fresh := set(members.values()).difference(*(trial.spec.models for trial in here)):
                seen = [trial for trial in here if trial.state == "complete"]
                weights = min(seen, key=lambda trial: trial.loss).weights if seen else {}
                kept = {members[split_member(name)[0]] for name in weights}
                yield self._spec(sorted(kept | fresh), folds)
        winner, lead = self._selector.winner(trials), self._lead(trials)
        if winner and (alone := self._best_alone(winner)):
            yield alone
        if self._selector.max_latency_ms:
            yield from self._leaner(trials)
        if winner and lead and not self._is_plain(winner.spec):
            yield replace(winner.spec, models=tuple(lead.weights) or lead.spec.models, folds=lead.spec.folds)

    def _best_alone(self, winner: Trial) -> StackSpec | None:
        """A single learner that beats the winner is a stack too."""
        scored = [block for block in self._catalog.done() if block.score is not None and not block.copy]
        best = min(scored, key=self._selector.loss, default=None)
        if best is None or self._selector.loss(best) >= self._selector.loss(winner):
            return None
        return self._spec([self._catalog.members(best.folds)[best.learner]], best.folds)

    def _leaner(self, trials: Sequence[Trial]) -> Iterator[StackSpec]:
        """The lead without its lightest members, and without the dearest until it meets any latency limit."""
        if not (lead := self._lead(trials)):
            return
        weights, limit = lead.weights, self._selector.max_latency_ms
        for folds in self._catalog.fold_counts() if limit else [lead.spec.folds]:
            present = self._catalog.members(folds)
            shares = {
                present[learner]: share
                for name, share in weights.items()
                if (learner := split_member(name)[0]) in present
            }

            def latency(members: Sequence[str], folds: int = folds) -> float:
                return self._catalog.prediction_costs(members, folds)["latency_ms"]

            kept: list[str] = []
            for name in sorted(shares, key=lambda name: -shares[name] / latency([name]) ** (0.5 * bool(limit))):
                if shares[name] >= SMALLEST_SHARE and (not limit or latency([*kept, name]) <= limit):
                    kept.append(name)
            if kept or limit:
                yield self._spec(kept or [min(present.values(), key=lambda name: latency([name]))], folds)

    def _tour(self, trials: Sequence[Trial]) -> Iterator[StackSpec]:
        """Each meta-learner, passthrough and a third level, once, on the lead's members."""
        if not (lead := self._lead(trials)):
            return
        base = replace(lead.spec, models=tuple(lead.weights) or lead.spec.models)
        variants = [replace(base, meta=name, passthrough=name == "lightgbm") for name in self._metas]
        flexible = [name for name, meta in self._metas.items() if meta.flexible]
        variants += [replace(base, meta=name, passthrough=True) for name in flexible[:1]]
        variants += [replace(base, levels=levels) for levels in self._levels[1:2]]
        # A verdict on a few early members is due again once there are three times as many.
        recent = [trial.spec for trial in trials if 3 * len(trial.spec.models) > len(base.models)]
        toured = {(spec.meta, spec.passthrough, spec.levels) for spec in recent}
        yield from (spec for spec in variants if (spec.meta, spec.passthrough, spec.levels) not in toured)

    def _sampled(self, trials: Sequence[Trial]) -> Iterator[StackSpec]:
        for spec in suggestions(self._catalog, self._metas, self._levels, self._selector, trials, self._seed):
            yield spec
            yield replace(spec, **self._plain)

    def _all(self) -> Iterator[StackSpec]:
        """The whole space, cheap meta-learners and large stacks first."""
        choices = itertools.product(self._levels, self._metas.items(), self._catalog.fold_counts())
        for levels, (name, meta), folds in choices:
            members = sorted(self._catalog.members(folds).values())
            for size, passthrough in itertools.product(range(len(members), 0, -1), {False, meta.flexible}):
                for models in itertools.combinations(members, size):
                    yield StackSpec(models, folds, passthrough, name, levels)
