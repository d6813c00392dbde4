"""Find the best stacked ensemble for a table."""

from autostack.version import __version__

TYPE_CHECKING = False  # importing typing would delay the command's Ctrl-C handler
if TYPE_CHECKING:
    from typing import Any

    from autostack.errors import InputError
    from autostack.estimators.auto import AutoStackClassifier, AutoStackRegressor
    from autostack.estimators.crossfit import out_of_fold
    from autostack.estimators.fixed import StackClassifier, StackRegressor
    from autostack.export.folder import load
    from autostack.report.regions import plot_decision_regions
    from autostack.workflow.evaluating import evaluate

__all__ = [
    "AutoStackClassifier",
    "AutoStackRegressor",
    "InputError",
    "StackClassifier",
    "StackRegressor",
    "__version__",
    "evaluate",
    "load",
    "out_of_fold",
    "plot_decision_regions",
]

# Imported on first use, so that `--help` and an export's predictions load only what they need.
_HOMES = {
    "AutoStackClassifier": "estimators.auto",
    "AutoStackRegressor": "estimators.auto",
    "StackClassifier": "estimators.fixed",
    "StackRegressor": "estimators.fixed",
    "out_of_fold": "estimators.crossfit",
    "plot_decision_regions": "report.regions",
    "evaluate": "workflow.evaluating",
    "load": "export.folder",
    "InputError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'autostack' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"autostack.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
