"""The learners and meta-learners that one search may use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from autostack.data.dataset import Dataset
from autostack.encoding.encoders import numeric_columns
from autostack.encoding.registry import is_skewed
from autostack.errors import InputError, log, unknown
from autostack.learners.base import Learner
from autostack.learners.own import output_method, own_learner, reads_table, weight_argument
from autostack.learners.presets import PRESETS
from autostack.learners.views import DENSE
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

    @classmethod
    def parse(cls, items: Iterable[Any], reserved: Iterable[str]) -> "Choice":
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
            name, estimator = item
            if isinstance(estimator, type) or (callable(estimator) and not hasattr(estimator, "fit")):
                estimator = estimator()
            name = re.sub(r"[^A-Za-z0-9_]+", "_", str(name))[:60]
            while name in taken:
                name += "_own"
            taken.add(name)
            choice.own[name] = estimator
        return choice


@dataclass
class Library:
    models: Choice
    meta_choice: Choice

    @classmethod
    def parse(cls, models: Iterable[Any], metas: Iterable[Any]) -> "Library":
        library = cls(Choice.parse(models, PRESETS), Choice.parse(metas, METAS))
        for name in library.models.names:
            if name != "default" and name not in PRESETS:
                raise unknown("learner", name, [name for name in PRESETS if not name.endswith("_log")])
            if name in PRESETS and (package := PRESETS[name].package) and not find_spec(package):
                raise InputError(f"{name} is not installed. In autostack's folder, run: pip install '.[{package}]'")
        for name in library.meta_choice.names:
            if name != "default" and name not in METAS:
                raise unknown("meta-learner", name, METAS)
        return library

    @property
    def reads_table(self) -> bool:
        return any(map(reads_table, self.models.own.values()))

    @property
    def metas(self) -> dict[str, Meta]:
        names = self.meta_choice.names
        own = {name: own_meta(name, estimator) for name, estimator in self.meta_choice.own.items()}
        return {name: meta for name, meta in METAS.items() if name in names or "default" in names} | own

    def learner(self, name: str, classifies: bool) -> Learner:
        if name not in self.models.own:
            return PRESETS[name]
        estimator = self.models.own[name]
        view = () if reads_table(estimator) else DENSE
        return own_learner(name, estimator, output_method(estimator, classifies), view, in_search=True)

    def name_unweighted(self) -> None:
        for name, estimator in (self.models.own | self.meta_choice.own).items():
            if not weight_argument(estimator):
                log.warning(f"{name} takes no sample weights, so it is fitted without them.")

    def learners(self, data: Dataset) -> dict[str, Learner]:
        """Those asked for that suit the table."""
        classifies, names = data.task.classifies, self.models.names
        positive = not classifies and data.y.min() > 0
        skewed, numbers = positive and is_skewed(data.y), len(numeric_columns(data))

        def wanted(learner: Learner) -> bool:
            if not (classifies or learner.regresses):
                return False
            if learner.name in names:
                return positive or not learner.log_target
            asked = learner.family in names or ("default" in names and learner.by_default)
            return asked and numbers >= learner.least_columns and (skewed or not learner.log_target)

        chosen = [name for name, learner in PRESETS.items() if wanted(learner)] + list(self.models.own)
        if not chosen:
            raise InputError(f"None of the learners {', '.join(names)} suits this {data.task.kind} task.")
        for estimator in (self.models.own | self.meta_choice.own).values():
            output_method(estimator, classifies)
        return {name: self.learner(name, classifies) for name in chosen}
