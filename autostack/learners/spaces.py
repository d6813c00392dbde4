"""The settings that a study may try for a family of learners."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from autostack.learners.base import Learner


class Range(NamedTuple):
    """Whole numbers if both ends are."""

    low: float
    high: float
    log: bool = True


@dataclass(frozen=True)
class Space:
    base: Learner  # tuned members differ from it only in their parameters and their encoding
    ranges: Mapping[str, Any]  # a Range, a list of choices or, from a user, an Optuna distribution
    encodings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    effort: Callable[[Mapping[str, Any]], float] = lambda params: 1.0  # the time to fit, over the base's
    most_rows: Callable[[tuple[str, ...]], int] | None = None  # by view, where the encoding changes it

    def learner(self, name: str, settings: Mapping[str, Any]) -> Learner:
        """`settings` has the `params`, and may have an `encoding` and `log_target`."""
        base, params = self.base, dict(settings["params"])
        if base.own:
            from sklearn.base import clone

            params = {"estimator": clone(base.params["estimator"]).set_params(**params)}
        params = {**base.params, **params}
        effort = self.effort(params | {"encoding": settings.get("encoding")})
        view = self.encodings.get(settings.get("encoding", ""), base.view)
        return replace(
            base,
            name=name,
            params=params,
            view=view,
            most_rows=self.most_rows(view) if self.most_rows else base.most_rows,
            log_target=settings.get("log_target", False),
            cost=lambda shape: effort * base.cost(shape),
        )
