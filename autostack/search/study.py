"""A search's Optuna study: a journal of every trial, and the sampler that reads it."""

import copy
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from autostack.errors import InputError, option, unknown
from autostack.files import replacing
from autostack.learners.spaces import Range
from autostack.search.store import STUDY, SearchFolder
from autostack.search.trial import Proposal, Trial
from autostack.settings import import_object

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
GOOD_SHARE = 0.25  # of what TPE is shown, the part that it imitates; its own tenth is too few in a short search
Observation = tuple[Mapping[str, Any], float]  # parameters, and how much they gained


def distribution(given: Any) -> BaseDistribution:
    if isinstance(given, Range):
        kind: Any = IntDistribution if isinstance(given.low, int) else FloatDistribution
        return kind(given.low, given.high, log=given.log)
    if isinstance(given, BaseDistribution):
        return given
    if isinstance(given, list | tuple) and given and all(isinstance(each, str | int | float | None) for each in given):
        return CategoricalDistribution(given)
    raise InputError(f"A space takes Optuna distributions, or lists of numbers and words; not {given!r}.")


def chosen_sampler(given: Any, seed: int) -> BaseSampler:
    """Ours are seeded anew for each trial, so that a resumed study goes on as an unbroken one would."""
    if given is None or given == "tpe":
        with warnings.catch_warnings(action="ignore"):
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=4, multivariate=False, gamma=lambda count: max(1, round(GOOD_SHARE * count))
            )
    if given == "random":
        return optuna.samplers.RandomSampler(seed)
    if isinstance(given, str) and ":" not in given:
        raise unknown("sampler", given, ["tpe", "random"])
    sampler = import_object(given) if isinstance(given, str) else given
    sampler = sampler() if callable(sampler) else sampler
    if not isinstance(sampler, BaseSampler):
        raise InputError(f"{option('sampler')} takes tpe, random or an Optuna sampler; not {given!r}.")
    return sampler


class _Journal(BaseJournalBackend):
    """Optuna's file format without its lock and its sync at each line: one process writes, and trials.jsonl is safe."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self.file: Path | None = None

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._lines[log_number_from:]]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log, separators=(",", ":")) + "\n" for log in logs]
        self._lines += lines
        if self.file:
            with open(self.file, "ab") as journal:
                journal.write("".join(lines).encode())

    def move_to(self, file: Path) -> None:
        with replacing(file) as draft:
            draft.write_bytes("".join(self._lines).encode())
        self.file = file


class _ByGain(BaseSampler):
    """Shows a sampler what each choice added to the stack. The stack's score would only favour the latest trials."""

    def __init__(self) -> None:
        self.allowed: Sequence[Any] | None = None

    def begin(self, sampler: BaseSampler, study: optuna.Study, history: list[FrozenTrial]) -> None:
        def get_trials(deepcopy: bool = True, states: Any = None, **_: Any) -> list[FrozenTrial]:
            return [each for each in history if states is None or each.state in states]

        self._sampler, self._view, self._joint = sampler, copy.copy(study), dict[str, Any]()
        self._view._get_trials = get_trials  # type: ignore[method-assign,assignment]
        self._asked = False

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        sampler, view = self._sampler, self._view
        with warnings.catch_warnings(action="ignore"), _quiet(optuna.logging.ERROR):
            if not self._asked:
                sampler.before_trial(view, trial)
                space = sampler.infer_relative_search_space(view, trial)
                self._joint, self._asked = sampler.sample_relative(view, trial, space), True
            if param_name in self._joint:
                value = self._joint[param_name]
            else:
                value = sampler.sample_independent(view, trial, param_name, param_distribution)
        return value if not self.allowed or value in self.allowed else self.allowed[trial.number % len(self.allowed)]


class Study:
    def __init__(self, folder: SearchFolder, space: Mapping[str, Any], sampler: Any, seed: int) -> None:
        self._folder, self._space = folder, {name: distribution(each) for name, each in space.items()}
        self._own_sampler = None if sampler in (None, "tpe", "random") else chosen_sampler(sampler, seed)
        self._sampler, self._seed, self._guide = sampler, seed, _ByGain()
        self.rewrite()

    def rewrite(self) -> None:
        """Start the journal again from the finished trials, which drops any that a kill or the clock left running."""
        journal = _Journal()
        direction: Any = "maximize" if self._folder.facts["maximise"] else "minimize"
        with _quiet(optuna.logging.WARNING):
            self._study = optuna.create_study(
                storage=JournalStorage(journal), sampler=self._guide, study_name=self._folder.name, direction=direction
            )
        self._study.set_user_attr("metric", self._folder.facts["metric"])
        for trial in self._folder.trials:
            params = trial.params or trial.spec.choices
            self._study.add_trial(
                self._frozen(params, trial.score, state=STATES[trial.state], user_attrs=_notes(trial))
            )
        journal.move_to(self._folder.path / STUDY)
        self._running: dict[int, optuna.Trial] = {}

    def close(self) -> None:
        if self._running:
            self.rewrite()

    def _frozen(self, params: Mapping[str, Any], value: float | None, **more: Any) -> FrozenTrial:
        known = {name: each for name, each in params.items() if self._holds(name, each)}
        return create_trial(
            params=known, distributions={name: self._space[name] for name in known}, value=value, **more
        )

    def _holds(self, name: str, value: Any) -> bool:
        """An older search may have tried what is now outside the space."""
        space: Any = self._space.get(name)
        return space is not None and (
            value in space.choices if hasattr(space, "choices") else space.low <= value <= space.high
        )

    def ask(self, fixed: Mapping[str, Any], history: Sequence[Observation] = ()) -> optuna.Trial:
        """Begin a trial with these parameters enqueued. The sampler is shown `history` when it suggests the others."""
        fixed = {name: each for name, each in fixed.items() if self._holds(name, each)}
        if fixed:
            self._study.enqueue_trial(fixed)
        trial = self._study.ask({name: self._space[name] for name in fixed})
        sign = 1 if self._folder.facts["maximise"] else -1
        shown = [self._frozen(params, sign * gain) for params, gain in history]
        for number, each in enumerate(shown):
            each.number = number
        sampler = self._own_sampler or chosen_sampler(self._sampler, (self._seed + trial.number) % 2**32)
        self._guide.begin(sampler, self._study, shown)
        self._running[trial.number] = trial
        return trial

    def suggest(self, trial: optuna.Trial, name: str, allowed: Sequence[Any] | None = None) -> Any:
        """A suggestion outside `allowed` gives way to one of those."""
        space: Any = self._space[name]
        self._guide.allowed = allowed
        if isinstance(space, CategoricalDistribution):
            return trial.suggest_categorical(name, space.choices)
        suggest: Any = trial.suggest_int if isinstance(space, IntDistribution) else trial.suggest_float
        return suggest(name, space.low, space.high, log=space.log, step=space.step)

    def tell(self, trial: Trial) -> None:
        running = self._running.pop(trial.number)
        for name, note in _notes(trial).items():
            running.set_user_attr(name, note)
        self._study.tell(running, trial.score, STATES[trial.state])

    def resume(self, proposals: Sequence[Proposal]) -> None:
        for proposal in proposals:
            self.ask(proposal.params)


def _notes(trial: Trial) -> dict[str, Any]:
    return {"origin": trial.origin, "models": list(trial.spec.models), "added": trial.added}


@contextmanager
def _quiet(level: int) -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(level)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def study_in_memory(file: Path, name: str) -> optuna.Study:
    """A copy that outlives the folder."""
    memory, journal = optuna.storages.InMemoryStorage(), JournalStorage(JournalFileBackend(str(file)))
    with _quiet(optuna.logging.WARNING):
        optuna.copy_study(from_study_name=name, from_storage=journal, to_storage=memory)
        return optuna.load_study(study_name=name, storage=memory)
