"""New members whose family, encoding and parameters the sampler chooses."""

from collections.abc import Mapping, Sequence
from typing import Any

from autostack.crossfit.block import Block
from autostack.learners.base import Learner
from autostack.learners.spaces import Space
from autostack.search.catalog import MemberCatalog
from autostack.search.planner import Planner
from autostack.search.study import Observation, Study
from autostack.search.trial import Trial

REMEMBERED = 60  # of the latest members, beside the best earlier ones; the sampler's time grows with what it is shown
COST_POWER = 0.3  # a member ten times as dear must have twice the weight to count as much
MOST_FAILURES = 3  # of a family's tuned members, before the family is left alone


class Tuner:
    def __init__(self, spaces: Mapping[str, Space], skewed: bool, catalog: MemberCatalog, planner: Planner) -> None:
        """On a `skewed` target, a member may be fitted to its logarithm."""
        self._spaces, self._skewed, self._catalog, self._planner = spaces, skewed, catalog, planner

    @property
    def space(self) -> dict[str, Any]:
        """The study's parameters."""
        space: dict[str, Any] = {"family": list(self._spaces), "log_target": [False, True]} if self._spaces else {}
        for family, each in self._spaces.items():
            choices = {"encoding": list(each.encodings)} if each.encodings else {}
            space |= {f"{family}.{name}": given for name, given in (choices | dict(each.ranges)).items()}
        return space

    def families(self, core_seconds: float) -> list[str]:
        """Those that still work, and whose usual member can be fitted in this time."""
        failed = [block.settings["family"] for block in self._catalog if block.settings and block.state == "failed"]
        failed += [block.learner for block in self._catalog if block.state == "failed"] * MOST_FAILURES
        costs = self._planner.seconds_for_each([space.base for space in self._spaces.values()])
        return [
            family
            for family, seconds in zip(self._spaces, costs, strict=True)
            if failed.count(family) < MOST_FAILURES and seconds <= core_seconds
        ]

    def propose(
        self,
        study: Study,
        fixed: Mapping[str, Any],
        families: Sequence[str],
        trials: list[Trial],
        shares: Mapping[str, float],
    ) -> tuple[dict[str, Any], Block]:
        """The trial's parameters, and the new member's block."""
        asked = study.ask(fixed, self._history(trials, shares))
        family = study.suggest(asked, "family", families)
        space, settings = self._spaces[family], dict[str, Any](family=family)
        if space.encodings:
            settings["encoding"] = study.suggest(asked, f"{family}.encoding")
        if self._skewed and not space.base.own:
            settings["log_target"] = study.suggest(asked, "log_target")
        settings["params"] = {name: study.suggest(asked, f"{family}.{name}") for name in space.ranges}
        words = [family, settings.get("encoding"), "log" * settings.get("log_target", False), f"t{asked.number}"]
        name = "_".join(filter(None, words))
        while any(block.learner == name for block in self._catalog):  # from a trial that the clock ended unscored
            name += "b"
        return asked.params, Block(name, self._planner.folds_for(space.base), settings=settings)

    def _history(self, trials: list[Trial], shares: Mapping[str, float]) -> list[Observation]:
        """What each member gives the stack: its weight now or in its own trial, less for a dear one."""
        first_trials = {name: trial for trial in reversed(trials) for name in trial.added}
        history: list[Observation] = []
        learners = [each for each in map(self._catalog.learner, reversed(first_trials)) if each.family in self._spaces]
        for learner, seconds in zip(learners, self._planner.seconds_for_each(learners), strict=True):
            name, trial = learner.name, first_trials[learner.name]
            params = trial.params if "family" in trial.params else self._preset_params(learner)
            weight = shares.get(name, trial.weights.get(name, 0.0))
            history.append((params, weight / seconds**COST_POWER if name in trial.members else -1.0))
        best = sorted(history[:-REMEMBERED], key=lambda observation: -observation[1])[: REMEMBERED // 3]
        return best + history[-REMEMBERED:]

    def _preset_params(self, learner: Learner) -> dict[str, Any]:
        family, encodings = learner.family, self._spaces[learner.family].encodings
        named = {"encoding": {view: name for name, view in encodings.items()}.get(learner.view)} | dict(learner.params)
        params = {f"{family}.{name}": value for name, value in named.items()}
        return params | {"family": family, "log_target": learner.log_target}
