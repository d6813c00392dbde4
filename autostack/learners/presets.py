"""Every family's presets and search space, by name."""

import pkgutil
from dataclasses import replace
from importlib import import_module

from autostack.learners import families
from autostack.learners.base import Learner
from autostack.learners.spaces import Space

_MODULES = [import_module(f"{families.__name__}.{found.name}") for found in pkgutil.iter_modules(families.__path__)]
PRESETS: dict[str, Learner] = {learner.name: learner for module in _MODULES for learner in module.PRESETS}
PRESETS |= {
    f"{name}_log": replace(learner, name=f"{name}_log", log_target=True)
    for name, learner in PRESETS.items()
    if learner.regresses
}
PRESETS |= {
    f"{name}_{trend}": replace(PRESETS[name], name=f"{name}_{trend}", family=trend, trend=trend, prior_gain=gain)
    for name, gain in {
        "lightgbm": 3.0,
        "lightgbm_shallow": 2.0,
        "lightgbm_cautious": 1.5,
        "linear_additive": 1.0,
    }.items()
    for trend in ("trend", "growth")
}
SPACES: dict[str, Space] = {space.base.family: space for module in _MODULES for space in getattr(module, "SPACES", ())}
