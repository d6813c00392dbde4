"""Stacks suggested by Optuna's TPE sampler."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from autostack.meta.learners import Meta
from autostack.search.catalog import MemberCatalog
from autostack.search.selection import Selector
from autostack.search.trial import Trial
from autostack.stack.spec import StackSpec, split_member

REMEMBERED_TRIALS = 60  # the best and the latest; Optuna's time grows with what it is shown
ASKS = 4


def suggestions(
    catalog: MemberCatalog,
    metas: Mapping[str, Meta],
    levels: Sequence[int],
    selector: Selector,
    trials: Sequence[Trial],
    seed: int,
) -> Iterator[StackSpec]:
    """The space grows with every block, and a study's choices are fixed, so each call has a study rebuilt for it."""
    members = {folds: catalog.members(folds) for folds in catalog.fold_counts()}
    learners = sorted({learner for present in members.values() for learner in present})
    shape: dict[str, Any] = {"folds": members, "passthrough": [False, True], "meta": metas, "levels": levels}
    choices = {f"use {learner}": [True, False] for learner in learners} | shape
    space: dict[str, BaseDistribution] = {name: CategoricalDistribution(list(each)) for name, each in choices.items()}

    study = _quiet_study((seed + len(trials)) % 2**32)
    for trial in _remembered(selector, trials):
        used = {split_member(name)[0] for name in trial.spec.models}
        params = {f"use {learner}": learner in used for learner in learners}
        params |= {name: getattr(trial.spec, name) for name in shape}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=selector.loss(trial)))
    for _ in range(ASKS):
        asked = study.ask(space).params
        if models := tuple(name for learner, name in members[asked["folds"]].items() if asked[f"use {learner}"]):
            passthrough = asked["passthrough"] and metas[asked["meta"]].flexible
            yield StackSpec(models, asked["folds"], passthrough, asked["meta"], asked["levels"])


def _quiet_study(seed: int) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=3, multivariate=False))
    optuna.logging.set_verbosity(verbosity)
    return study


def _remembered(selector: Selector, trials: Sequence[Trial]) -> list[Trial]:
    finished = selector.eligible(trials)
    best, latest = (
        sorted(finished, key=selector.loss)[: REMEMBERED_TRIALS // 3],
        finished[-2 * REMEMBERED_TRIALS // 3 :],
    )
    numbers = {trial.number for trial in best + latest}
    return [trial for trial in finished if trial.number in numbers]
