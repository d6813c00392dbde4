"""The learners and meta-learners that one search may use."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from autostack.data.dataset import Dataset
from autostack.encoding.encoders import numeric_columns
from autostack.encoding.registry import is_skewed
from autostack.errors import InputError, listed, log, option, unknown
from autostack.learners.base import Learner
from autostack.learners.own import output_method, own_learner, reads_table, weight_argument
from autostack.learners.presets import PRESETS, SPACES
from autostack.learners.spaces import Space
from autostack.learners.views import DENSE, constrained
from autostack.meta.learners import METAS, Meta, own_meta
from autostack.settings import import_object

_ALIASES = {
    "lgbm": "lightgbm",
    "lgb": "lightgbm",
    "xgb": "xgboost",
    "rf": "random_forest",
    "et": "extra_trees",
    "gp": "gaussian_process",
    "nb": "naive_bayes",
    "logistic": "linear",
    "ridge": "linear",
}


@dataclass
class Choice:
    """What `--models` or `--metas` asks for: built-in names, and the user's estimators by name."""

    names: list[str]
    own: dict[str, Any]
    spaces: dict[str, dict[str, Any]] = field(default_factory=dict)  # what the study may try for the user's estimators

    @classmethod
    def parse(cls, items: Iterable[Any], reserved: Iterable[str]) -> Choice:
        choice, taken = cls([], {}), set(reserved)
        for item in items or ["default"]:
            if isinstance(item, str) and ":" not in item:
                name = item.lower().replace("-", "_")
                choice.names.append(_ALIASES.get(name, name))
                continue
            if isinstance(item, str):
                item = (item.rpartition(":")[2], import_object(item))
            elif not isinstance(item, tuple):
                item = (getattr(item, "__name__", type(item).__name__), item)
            if len(item) not in (2, 3) or not isinstance(item[-1], Mapping | None if len(item) == 3 else object):
                raise InputError(f"Give an estimator as (name, estimator) or (name, estimator, space); not {item!r}.")
            (name, estimator), space = item[:2], item[2] if len(item) == 3 else None
            if isinstance(estimator, type) or (callable(estimator) and not hasattr(estimator, "fit")):
                estimator = estimator()
            name = re.sub(r"[^A-Za-z0-9_]+", "_", str(name))[:60]
            while name in taken:
                name += "_own"
            taken.add(name)
            choice.own[name] = estimator
            if space:
                known = estimator.get_params() if hasattr(estimator, "get_params") else {}
                for parameter in space.keys() - known.keys():
                    raise unknown(f"parameter of {name} called", parameter, known)
                choice.spaces[name] = dict(space)
        return choice


@dataclass
class Library:
    models: Choice
    meta_choice: Choice
    monotone: bool = False

    @classmethod
    def parse(cls, models: Iterable[Any], metas: Iterable[Any], monotone: bool = False) -> Library:
        library = cls(Choice.parse(models, PRESETS), Choice.parse(metas, METAS), monotone)
        for name in library.models.names:
            if name != "default" and name not in PRESETS:
                raise unknown("learner", name, [name for name in PRESETS if not name.endswith("_log")])
            if name in PRESETS and (package := PRESETS[name].package) and not find_spec(package):
                raise InputError(f"{name} is not installed. In autostack's folder, run: pip install '.[{package}]'")
        for name in library.meta_choice.names:
            if name != "default" and name not in METAS:
                raise unknown("meta-learner", name, METAS)
        if monotone:
            library._check_monotone()
        return library

    def _check_monotone(self) -> None:
        unable = [name for name in self.models.names if name in PRESETS and not PRESETS[name].monotone]
        unable += [name for name in self.meta_choice.names if name in METAS and METAS[name].flexible]
        if unable := [*unable, *self.models.own, *self.meta_choice.own]:
            raise InputError(
                f"{listed(unable)} cannot guarantee {option('monotone')}. The learners that can are lightgbm, xgboost, "
                "linear and the forests, under the meta-learners pool, blend and greedy."
            )

    @property
    def reads_table(self) -> bool:
        return any(map(reads_table, self.models.own.values()))

    @property
    def metas(self) -> dict[str, Meta]:
        names = self.meta_choice.names
        own = {name: own_meta(name, estimator) for name, estimator in self.meta_choice.own.items()}
        allowed = {name: meta for name, meta in METAS.items() if not (self.monotone and meta.flexible)}
        return {name: meta for name, meta in allowed.items() if name in names or "default" in names} | own

    def learner(self, name: str, classifies: bool, settings: Mapping[str, Any] | None = None) -> Learner:
        if settings or name not in self.models.own:
            learner = self._space(settings["family"], classifies).learner(name, settings) if settings else PRESETS[name]
            return constrained(learner) if self.monotone else learner
        estimator = self.models.own[name]
        view = () if reads_table(estimator) else DENSE
        return own_learner(name, estimator, output_method(estimator, classifies), view, in_search=True)

    def _space(self, family: str, classifies: bool) -> Space:
        if family in self.models.own:
            return Space(self.learner(family, classifies), self.models.spaces.get(family, {}))
        return SPACES[family]

    def spaces(self, data: Dataset) -> dict[str, Space]:
        """The families to tune: those asked for whole, and the user's estimators that bring a space."""
        names, families = self.models.names, {each.family for each in self.learners(data).values() if each.by_default}
        chosen = [
            family
            for family, space in SPACES.items()
            if (family in names or ("default" in names and family in families)) and _suits(space.base, data)
        ]
        return {family: self._space(family, data.task.classifies) for family in [*chosen, *self.models.spaces]}

    def name_unweighted(self) -> None:
        for name, estimator in (self.models.own | self.meta_choice.own).items():
            if not weight_argument(estimator):
                log.warning(f"{name} takes no sample weights, so it is fitted without them.")

    def learners(self, data: Dataset) -> dict[str, Learner]:
        """Those asked for that suit the table."""
        classifies, names = data.task.classifies, self.models.names
        positive = not classifies and not data.task.power and data.y.min() > 0
        skewed = has_skewed_target(data)

        def wanted(learner: Learner) -> bool:
            if not (classifies or learner.regresses) or (self.monotone and not learner.monotone):
                return False
            if learner.trend and not _can_follow(learner.trend, data):
                return False
            if learner.name in names:
                return positive or not learner.log_target
            asked = learner.family in names or ("default" in names and learner.by_default)
            return asked and _suits(learner, data) and (skewed or not learner.log_target)

        chosen = [name for name, learner in PRESETS.items() if wanted(learner)] + list(self.models.own)
        if not chosen:
            raise InputError(f"None of the learners {', '.join(names)} suits this {data.task.kind} task.")
        for estimator in (self.models.own | self.meta_choice.own).values():
            output_method(estimator, classifies)
        return {name: self.learner(name, classifies) for name in chosen}


def has_skewed_target(data: Dataset) -> bool:
    """A model of the logarithm misses the mean, which is what a deviance asks for."""
    return not data.task.classifies and not data.task.power and data.y.min() > 0 and is_skewed(data.y)


def _can_follow(trend: str, data: Dataset) -> bool:
    if data.task.classifies or data.time_column is None:
        return False
    if data.monotone is not None and data.monotone[data.time_column]:
        return False
    return bool(data.y.min() >= 0 and not data.task.log_target) if trend == "growth" else not data.task.power


def _suits(learner: Learner, data: Dataset) -> bool:
    columns, numbers = len(data.cardinalities), len(numeric_columns(data))
    enough = numbers >= learner.least_columns and columns - numbers >= learner.least_categories
    enough = enough and data.task.width >= learner.least_classes
    enough = enough and not (learner.needs_text and data.rows.words is None)
    return enough and len(data.y) >= learner.least_rows and columns <= (learner.most_columns or columns)


def check_study_choices(sampler: Any, spaces: Mapping[str, Mapping[str, Any]]) -> None:
    if sampler is not None or spaces:
        from autostack.search.study import chosen_sampler, distribution

        chosen_sampler(sampler, 0)
        for given in (each for space in spaces.values() for each in space.values()):
            distribution(given)
