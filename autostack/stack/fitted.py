"""A fitted stack: all that predicting needs, and nothing of the search."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.external import read_predictions
from autostack.data.reading import as_table
from autostack.data.schema import Rows, Schema
from autostack.data.task import Task
from autostack.errors import InputError
from autostack.learners.arrays import Array
from autostack.oof.loop import FoldModel, mean_prediction
from autostack.oof.workers import core_count
from autostack.stack.decision import Decision
from autostack.stack.top import Top

CHUNK_ROWS = 8_192
PARALLEL_ROWS = 200


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@dataclass
class FittedStack:
    schema: Schema
    task: Task
    names: list[str]  # every member that the top was fitted on
    members: dict[str, list[FoldModel]]  # those with weight
    external: list[str]  # those with weight whose predictions are made elsewhere
    top: Top
    decision: Decision

    @property
    def classes_(self) -> Array:
        if not (labels := self.task.labels):
            raise AttributeError("A regression stack has no classes_.")
        return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 or isinstance(labels[0], str) else None)

    def predict(self, table: Any, external: Mapping[str, Any] | None = None) -> Array:
        """Labels or values. `external` maps a member made elsewhere to its predictions for these rows."""
        return self.answers(self.outputs(table, external))

    def predict_proba(self, table: Any, external: Mapping[str, Any] | None = None) -> Array:
        """One column per class, in the order of `classes_`."""
        if not self.task.classifies:
            raise InputError("A regression stack has no probabilities.")
        return self.outputs(table, external)

    def predict_members(self, table: Any) -> dict[str, Array]:
        """Each member's own labels or values."""
        outputs = self.member_outputs(self.schema.conform(as_table(table)))
        return {name: replace(self, decision=Decision()).answers(each) for name, each in outputs.items()}

    def answers(self, outputs: Array, classes: Array | None = None) -> Array:
        """Values, or labels taken from `classes` or else from `classes_`."""
        if not self.task.classifies:
            return self.task.in_user_units(outputs[:, 0])
        return (self.classes_ if classes is None else classes)[self.decision.labels(outputs)]

    def outputs(self, source: Any, external: Mapping[str, Any] | None = None) -> Array:
        table = as_table(source)
        rows = self.schema.conform(table)
        return self.combine(rows, self.member_outputs(rows) | self.external_outputs(self.schema.ids(table), external))

    def external_outputs(self, ids: pd.DataFrame, external: Mapping[str, Any] | None) -> dict[str, Array]:
        given = external or {}
        for name in self.external:
            if name not in given:
                raise InputError(
                    f"This stack needs the predictions of its member {name!r}, which was made elsewhere. "
                    f"Pass {name}=FILE to --external in predict or to --external-test, or use external= in Python."
                )
        return {name: read_predictions(name, given[name], self.task, ids, len(ids)) for name in self.external}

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
        with _thread_pools().limit(limits=1), ThreadPoolExecutor(cores) as threads:
            parts = list(threads.map(lambda chunk: predict(rows.take(chunk)), chunks))
        return {name: np.concatenate([part[number] for part in parts]) for number, name in enumerate(self.members)}

    def combine(self, rows: Rows, outputs: Mapping[str, Array]) -> Array:
        idle = np.zeros((len(rows), self.task.width))
        if not len(rows):
            return idle
        combined = self.top.predict(rows, [outputs.get(name, idle) for name in self.names])
        return combined / combined.sum(axis=1, keepdims=True) if self.task.classifies else combined

    def weights(self) -> dict[str, float | None]:
        """Each used member's share; None under a meta-learner that has no weights."""
        weights, used = self.top.weights, [*self.members, *self.external]
        if weights is None:
            return dict.fromkeys(used)
        return {name: float(weights[self.names.index(name)] / (weights.sum() or 1)) for name in used}
