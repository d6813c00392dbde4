"""A threshold that the user asks for: by costs, by a least recall or precision, or outright."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.metrics import ranked_counts
from autostack.data.task import Task
from autostack.errors import InputError, option
from autostack.learners.arrays import Array
from autostack.settings import pairs
from autostack.stack.decision import Decision


def checked_share(name: str, value: Any, low: float = 0.0, high: float = 1.0) -> float:
    if not low <= (share := _as_number(value)) <= high:
        raise InputError(f"{option(name)} takes a number from {low:g} to {high:g}, such as 0.8; not {value!r}.")
    return share


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return math.nan


def require_two_classes(name: str, task: Task) -> None:
    if task.kind != "binary":
        raise InputError(f"{option(name)} decides between two classes, and this is a {task.kind} stack. Leave it out.")


@dataclass
class ThresholdRule:
    cost: Any = None
    min_recall: Any = None
    min_precision: Any = None
    threshold: Any = None

    def __post_init__(self) -> None:
        if len(self.given) > 1:
            raise InputError(f"Give one of {' and '.join(map(option, self.given))}: each sets the threshold alone.")
        for name, value in self.given.items():
            setattr(self, name, _costs(value) if name == "cost" else checked_share(name, value))

    @property
    def given(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}

    def decision(self, data: Dataset, chances: Array, rows: Array) -> Decision:
        """Chosen on `rows`, whose `chances` are out of fold."""
        require_two_classes(next(iter(self.given)), data.task)
        positive = data.task.positive
        actual, chances = data.y[rows] == positive, chances[rows, positive]
        weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] / data.weights[rows].mean()
        threshold = self._threshold(actual, chances, weights)
        flagged = weights * (chances > threshold)
        expected = {
            "recall": float(flagged @ actual / (weights @ actual or 1)),
            "precision": float(flagged @ actual / flagged.sum()) if flagged.any() else None,
            "flagged": float(flagged.mean()),
        }
        return Decision(threshold, positive=positive, expected=expected)

    def _threshold(self, actual: Array, chances: Array, weights: Array) -> float:
        if self.threshold is not None:
            return self.threshold
        hits, misses = (counts[:, 0] for counts in ranked_counts(actual, chances, weights[:, None]))
        distinct = np.unique(chances)[::-1]
        below = (distinct + np.append(distinct[1:], -distinct[-1])) / 2  # flags each distinct chance and all above it
        if self.min_recall is not None:
            # A new positive row ranks anywhere among these, or below them all.
            return float(below[min(np.searchsorted(hits, self.min_recall * (hits[-1] + 1)), len(below) - 1)])
        if self.min_precision is not None:
            precisions = hits / (hits + misses + 1)  # the 1 discounts a lucky run among the first few
            if not (reached := np.flatnonzero(precisions >= self.min_precision)).size:
                best = math.floor(100 * precisions.max()) / 100
                raise InputError(f"No threshold reaches that precision on out-of-fold rows. The most is {best:.2f}.")
            return float(below[reached[-1]])
        # The ratio of the costs is right for calibrated probabilities, so another must beat it by more than noise.
        fp, fn = self.cost["fp"], self.cost["fn"]
        calibrated, best = fp / (fp + fn), float(below[(fp * misses - fn * hits).argmin()])
        changed = weights * ((chances > calibrated) * 1.0 - (chances > best))
        noise = np.sqrt(changed**2 @ (chances * fn**2 + (1 - chances) * fp**2))
        return best if changed @ np.where(actual, -fn, fp) > 3 * noise else calibrated


def _costs(given: Any) -> dict[str, float]:
    named = pairs("cost", given.split(",") if isinstance(given, str) else given)
    costs = {name.strip().lower(): _as_number(value) for name, value in named.items()}
    if costs.keys() != {"fp", "fn"} or not all(0 < value < math.inf for value in costs.values()):
        raise InputError(
            f"{option('cost')} takes what a false positive and a false negative cost, as in fp=1,fn=10; not {given!r}."
        )
    return costs
