"""A fitted stack: all that predicting needs, and nothing of the search."""

import html
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autostack.crossfit.loop import FoldModel, mean_prediction
from autostack.data.drift import TableSummary
from autostack.data.external import read_predictions
from autostack.data.reading import as_table
from autostack.data.rows import Rows
from autostack.data.schema import Schema
from autostack.data.table import Table
from autostack.data.task import Task
from autostack.errors import InputError, listed, option
from autostack.execution.machine import core_count
from autostack.execution.threads import one_thread
from autostack.learners.arrays import Array, repeated
from autostack.options import documented
from autostack.stack.decision import Decision
from autostack.stack.levels import MetaLevels
from autostack.stack.methods import UncertaintyAndReasons
from autostack.stack.shapley import Explainer
from autostack.stack.threshold import checked_share, require_two_classes
from autostack.stack.uncertainty import Intervals, Sets
from autostack.storage import stored

CHUNK_ROWS = 8_192
PARALLEL_ROWS = 200


@stored("stack")
@dataclass(repr=False)
class FittedStack(UncertaintyAndReasons):
    """A fitted stack, as `autostack.load` returns it.

    Attributes
    ----------
    classes_ : ndarray
        A classifier's labels, in the order of the columns of `predict_proba`.
    schema : Schema
        Each column's type and stored format.
    importance : dict
        Each column's share of what moves the predictions, the largest first.
    """

    schema: Schema
    task: Task
    names: list[str]  # every member that the meta-learner was fitted on
    members: dict[str, list[FoldModel]]  # those with weight
    external: list[str]  # those with weight whose predictions are made elsewhere
    meta: MetaLevels
    decision: Decision
    uncertainty: Sets | Intervals | None = None
    importance: dict[str, float] = field(default_factory=dict)
    reference: Rows | None = None  # training rows that stand for the table
    summary: TableSummary | None = None

    @property
    def classes_(self) -> Array:
        if not (labels := self.task.labels):
            raise AttributeError("A regression stack has no classes_.")
        return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 or isinstance(labels[0], str) else None)

    @documented()
    def predict(
        self,
        table: Any,
        external: Mapping[str, Any] | None = None,
        sep: str | None = None,
        threshold: float | None = None,
    ) -> Array:
        """Predict labels or values. One dict is one row.

        {parameters}

        Returns
        -------
        predictions : ndarray of shape (n_rows,)
        """
        return self.with_threshold(threshold).answers(self.outputs(as_table(table, sep), external))

    @documented()
    def predict_proba(self, table: Any, external: Mapping[str, Any] | None = None, sep: str | None = None) -> Array:
        """Predict each class's probability.

        {parameters}

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        if not self.task.classifies:
            raise InputError("A regression stack has no probabilities.")
        return self.outputs(as_table(table, sep), external)

    @documented()
    def predict_members(self, table: Any) -> dict[str, Array]:
        """Predict with each member alone.

        {parameters}

        Returns
        -------
        predictions : dict
            Each member's labels or values.
        """
        rows = self.schema.conform(as_table(table))
        outputs = {name: rows.totals(each) for name, each in self.member_outputs(rows).items()}
        return {name: replace(self, decision=Decision()).answers(each) for name, each in outputs.items()}

    def _facts(self) -> dict[str, str]:
        shares = sorted(self.weights().items(), key=lambda item: -(item[1] or 0))
        members = [name if share is None else f"{name} {share:.0%}" for name, share in shares]
        classes = f" ({listed(self.task.spellings, 6)})" if self.task.classifies else ""
        return {
            "predicts": f"{self.task.target!r}, {self.task.kind}{classes}",
            "from": f"{len(self.schema.columns):,} column(s): {listed(self.schema.kinds, 6)}",
            "members": ", ".join(members[:6]) + f" and {len(members) - 6} more" * (len(members) > 6),
        }

    def __repr__(self) -> str:
        return "FittedStack\n" + "\n".join(f"  {title}: {text[:300]}" for title, text in self._facts().items())

    def _repr_html_(self) -> str:
        cell = '<t{0} style="text-align: left">{1}</t{0}>'.format
        rows = (f"<tr>{cell('h', title)}{cell('d', html.escape(text))}</tr>" for title, text in self._facts().items())
        return f"<table><caption>FittedStack</caption>{''.join(rows)}</table>"

    def answers(self, outputs: Array, classes: Array | None = None) -> Array:
        """Values, or labels taken from `classes` or else from `classes_`."""
        if not self.task.classifies:
            return self.task.in_user_units(outputs[:, 0])
        return (self.classes_ if classes is None else classes)[self.decision.labels(outputs)]

    def with_threshold(self, threshold: float | None) -> FittedStack:
        if threshold is None:
            return self
        require_two_classes("threshold", self.task)
        return replace(self, decision=Decision(checked_share("threshold", threshold), positive=self.task.positive))

    def outputs(self, source: Any, external: Mapping[str, Any] | None = None) -> Array:
        return self.rows_and_outputs(as_table(source), external)[1]

    def rows_and_outputs(self, table: Table, external: Mapping[str, Any] | None) -> tuple[Rows, Array]:
        rows = self.schema.conform(table)
        given = self.external_outputs(rows, self.schema.ids(table), external) if self.external else {}
        return rows, self.combine(rows, self.member_outputs(rows) | given)

    def _predicted(self, X: Any, external: Any) -> tuple[FittedStack, Rows, Array]:
        return self, *self.rows_and_outputs(as_table(X), external)

    def added_later[Part](self, part: Part | None, what: str) -> Part:
        if part is None:
            raise InputError(
                f"This export was made before exports held {what}. Export its search again, or run: "
                "autostack refit DIR DATA --out DIR2"
            )
        return part

    def quantiles(self, rows: Rows, outputs: Array, levels: Array) -> Array:
        if isinstance(intervals := self.added_later(self.uncertainty, "intervals"), Sets):
            raise InputError(f"Classes have no quantiles. Ask for a set of them: {option('interval')} or predict_set.")
        return self.task.in_user_units(intervals.quantiles(rows, outputs, levels))

    def interval(self, rows: Rows, outputs: Array, coverage: float) -> Array:
        coverage = checked_share("interval", coverage, 0.01, 0.998)
        return self.quantiles(rows, outputs, np.array([1 - coverage, 1 + coverage]) / 2)

    def sets(self, outputs: Array, coverage: float) -> Array:
        """A mask, rows by classes."""
        if isinstance(sets := self.added_later(self.uncertainty, "prediction sets"), Intervals):
            raise InputError("A regression stack has no classes. Use predict_interval.")
        return sets.contains(outputs, checked_share("interval", coverage, 0.01, 0.998))

    @cached_property
    def _explainer(self) -> Explainer:
        def predict(rows: Rows) -> Array:
            return self.task.in_user_units(self.combine(rows, self.member_outputs(rows)))

        if self.external:
            raise InputError(f"{self.external[0]!r} was made elsewhere, so this stack cannot be explained.")
        return Explainer(predict, self.schema, self.added_later(self.reference, "reasons"), list(self.importance))

    def effects(self, rows: Rows, outputs: Array) -> pd.DataFrame:
        """`base`, then each column's Shapley value."""
        task = self.task
        chosen = (
            self.decision.labels(outputs) if task.width > 2 else np.full(len(rows), task.positive * task.classifies)
        )
        with one_thread():
            effects = self._explainer.effects(rows, chosen)
        base = task.in_user_units(outputs)[np.arange(len(rows)), chosen] - effects.sum(axis=1)
        return pd.DataFrame(np.column_stack([base, effects]), columns=["base", *(c.name for c in self.schema.required)])

    def external_outputs(self, rows: Rows, ids: pd.DataFrame, external: Mapping[str, Any] | None) -> dict[str, Array]:
        given = external or {}
        for name in self.external:
            if name not in given:
                raise InputError(
                    f"This stack needs the predictions of its member {name!r}, which was made elsewhere. "
                    f"Pass them with {option('external', {name: 'FILE'})}."
                )
        return {
            name: rows.rates(read_predictions(name, given[name], self.task, ids, len(ids))) for name in self.external
        }

    def member_outputs(self, rows: Rows) -> dict[str, Array]:
        def predict(part: Rows) -> list[Array]:
            encoded: dict[int, Any] = {}
            return [mean_prediction(models, part, encoded) for models in self.members.values()]

        if not len(rows):
            return {name: np.empty((0, self.task.width)) for name in self.members}
        if len(rows) < PARALLEL_ROWS:
            return dict(zip(self.members, predict(rows), strict=True))
        cores = min(core_count(None), len(rows) // 100)
        # Every fold's encodings of a chunk are held at once, so wide tables get shorter chunks.
        size = int(np.clip(200_000 // (rows.values.shape[1] + 50), 100, CHUNK_ROWS))
        chunks = np.array_split(np.arange(len(rows)), cores * -(-len(rows) // (size * cores)))
        predict(rows.take(chunks[0][:1]))  # boosters load on first use, which must not race
        with one_thread(), ThreadPoolExecutor(cores) as threads:
            parts = list(threads.map(lambda chunk: predict(rows.take(chunk)), chunks))
        return {name: np.concatenate([part[number] for part in parts]) for number, name in enumerate(self.members)}

    def combine(self, rows: Rows, outputs: Mapping[str, Array]) -> Array:
        idle = repeated(np.zeros((1, self.task.width)), rows.values)
        if not len(rows):
            return idle
        combined = self.meta.predict(rows, [outputs.get(name, idle) for name in self.names])
        return combined / combined.sum(axis=1, keepdims=True) if self.task.classifies else rows.totals(combined)

    def weights(self) -> dict[str, float | None]:
        """Each used member's share; None under a meta-learner that has no weights."""
        weights, used = self.meta.weights, [*self.members, *self.external]
        if weights is None:
            return dict.fromkeys(used)
        return {name: float(weights[self.names.index(name)] / (weights.sum() or 1)) for name in used}
