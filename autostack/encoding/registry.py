"""Encoding one fold's training rows, once for all the learners that read them."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.rows import Rows, gathered
from autostack.encoding import encoders, generated
from autostack.encoding.encoders import Encoder, Picked, joined
from autostack.encoding.monotone import Masked, Signed
from autostack.encoding.target_means import fit_target_means
from autostack.encoding.words import Words
from autostack.learners.arrays import Array
from autostack.learners.base import Rescaled, TrainingData
from autostack.learners.families.lightgbm import gains
from autostack.learners.views import FREE

SHARED_ROWS = 50_000
_CODES_FIRST = [("codes",), (FREE + "codes",)]
Fitted = Encoder | tuple[Encoder, Array]  # with the training rows' encoding, where that must come from inner splits


def _bytes_of(parts: list[Any]) -> int:
    return sum(getattr(part, "nbytes", 0) for part in parts)


@dataclass
class FittedEncoders:
    """What is slow to make again for a fold."""

    by_name: dict[str, Encoder] = field(default_factory=dict)
    from_inner_splits: dict[str, Array] = field(default_factory=dict)
    leading: Array | None = None

    @property
    def nbytes(self) -> int:
        return _bytes_of([*self.by_name.values(), *self.from_inner_splits.values()])


class Encodings:
    def __init__(self, training: Dataset, held: Rows | None = None, fitted: FittedEncoders | None = None) -> None:
        """`fitted` is from earlier work on the same rows, and is added to."""
        self.data, self._held_rows, self.fitted = training, held, fitted or FittedEncoders()
        self._training: dict[str, Any] = {}
        self._held: dict[str, Any] = {}

    def encoders(self, view: tuple[str, ...]) -> list[Encoder]:
        for name in view:
            if name not in self.fitted.by_name:
                encoder = self._on_free_columns(name) if name.startswith(FREE) else ENCODERS[name](self)
                if isinstance(encoder, tuple):
                    encoder, self.fitted.from_inner_splits[name] = encoder
                self.fitted.by_name[name] = encoder
        return [self.fitted.by_name[name] for name in view]

    def encoded_training(self, view: tuple[str, ...]) -> Any:
        return self._encoded(view, self.data.rows, ChainMap(self._training, self.fitted.from_inner_splits))

    def encoded_held(self, view: tuple[str, ...]) -> Any:
        return None if self._held_rows is None else self._encoded(view, self._held_rows, self._held)

    def _encoded(self, view: tuple[str, ...], rows: Rows, done: MutableMapping[str, Any]) -> Any:
        named = dict(zip(view, self.encoders(view), strict=True))
        if not view:
            return rows.raw
        if len(self.data.y) <= SHARED_ROWS:
            done.update({name: rows.in_parts(each.transform) for name, each in named.items() if name not in done})
            return joined([done[name] for name in view])

        # On a long table, a copy of each encoder's columns would cost more in memory than it saves in time.
        def encode(part: slice) -> Any:
            some = rows.take(part)
            return joined([done[name][part] if name in done else named[name].transform(some) for name in view])

        return gathered(encode, len(rows))

    def categorical(self, view: tuple[str, ...]) -> list[int]:
        """Category codes lead the views that have them."""
        return list(range(len(encoders.small_categories(self.data)))) if view[:1] in _CODES_FIRST else []

    def increasing(self, view: tuple[str, ...]) -> int:
        """Constrained columns end the views that have them."""
        return sum(len(each.columns) for each in self.encoders(view[-1:]) if isinstance(each, Signed))

    @cached_property
    def _free(self) -> tuple[Array, Encodings]:
        data, columns = self.data, np.flatnonzero(self.data.monotone == 0)
        rows = replace(data.rows, values=data.rows.values[:, columns])
        return columns, Encodings(replace(data, rows=rows, cardinalities=data.cardinalities[columns], monotone=None))

    def _on_free_columns(self, name: str) -> Fitted:
        (columns, free), name = self._free, name.removeprefix(FREE)
        if not len(columns) and self.data.rows.words is None:
            return Picked(columns)
        masked = Masked(columns, free.encoders((name,))[0])
        encoded = free.fitted.from_inner_splits.get(name)
        return masked if encoded is None else (masked, encoded)

    @property
    def nbytes(self) -> int:
        return self.fitted.nbytes + _bytes_of([self.data.rows.values, *self._training.values(), *self._held.values()])

    @cached_property
    def _unencoded(self) -> TrainingData:
        data, y = self.data, self.data.y
        if not data.task.classifies:
            y = Rescaled.of(y, logged=bool(y.min() > 0 and is_skewed(y))).standardise(y)
        task = data.task.without_deviance()
        return TrainingData(data.rows.values, y, data.fitting_weights, task, data.splitter, data.splitter.seed)

    @property
    def leading(self) -> Array:
        """Columns from the most useful to the least."""
        if not self.data.rows.values.shape[1]:
            return np.arange(0)
        if self.fitted.leading is None:
            training = replace(self._unencoded, categorical=encoders.small_categories(self.data).tolist())
            self.fitted.leading = np.argsort(-gains(training), kind="stable")
        return self.fitted.leading

    def _means(self, pairs: Any, counts: bool, outputs: int = 3) -> Fitted:
        pairs = np.array(pairs, dtype=int).reshape(-1, 2)
        return fit_target_means(self._unencoded, pairs, counts, outputs) if len(pairs) else Picked(np.arange(0))

    def small_means(self) -> Fitted:
        return self._means(encoders.small_categories(self.data).repeat(2), counts=False)

    def large_means(self) -> Fitted:
        return self._means(np.flatnonzero(self.data.cardinalities > encoders.MOST_LEVELS).repeat(2), True, outputs=8)

    def pair_means(self) -> Fitted:
        """Numbers that repeat are taken as categories too, alone and in pairs."""
        leading = self.leading[:30]
        distinct = np.array([len(np.unique(values)) for values in encoders.sampled(self.data, leading).T])
        rows = min(len(self.data.y), encoders.SAMPLE_ROWS)
        alone = leading[(self.data.cardinalities[leading] == 0) & (distinct > 8) & (distinct < rows / 3)][:8]
        paired = leading[(self.data.cardinalities[leading] > 0) | (distinct < rows / 20)][:6]
        return self._means([*zip(alone, alone, strict=True), *combinations(paired, 2)], counts=False, outputs=1)

    def crosses(self) -> Fitted:
        """Means and counts of every pair of the leading categories."""
        return self._means(list(combinations(self.leading[self.data.cardinalities[self.leading] > 0][:10], 2)), True, 1)

    def arithmetic(self) -> Fitted:
        leading = self.leading[self.data.cardinalities[self.leading] == 0]
        return generated.fit_arithmetic(self._unencoded, leading) if len(leading) > 1 else Picked(np.arange(0))

    def axes(self) -> Fitted:
        sources, rows = self.encoders(("scaled", "one_hot")), self.data.splitter.sample(encoders.SAMPLE_ROWS)
        x = joined([source.transform(self.data.rows.take(rows)) for source in sources])
        return generated.fit_axes(replace(self._unencoded.take(rows), x=x), sources)

    def vicinity(self) -> Fitted:
        view = ("scaled", "small_means", "topics")
        return generated.fit_vicinity(replace(self._unencoded, x=self.encoded_training(view)), self.encoders(view))


def is_skewed(y: Array) -> bool:
    return bool(encoders.skewness(y) > 1.2)


ENCODERS: dict[str, Callable[[Encodings], Fitted]] = {
    "members": lambda fold: encoders.Members.fit(fold.data),
    "predictions": lambda fold: encoders.Unchanged("below"),
    "table": lambda fold: encoders.Unchanged("raw"),
    "codes": lambda fold: Picked(encoders.small_categories(fold.data)),
    "numbers": lambda fold: Picked(encoders.numeric_columns(fold.data)),
    "filled": lambda fold: encoders.Filled.fit(fold.data),
    "scaled": lambda fold: encoders.Scaled.fit(fold.data),
    "ranged": lambda fold: encoders.Scaled.fit(fold.data, by_range=True),
    "screened": lambda fold: encoders.Scaled.fit(fold.data, screened=True),
    "quantiles": lambda fold: encoders.Quantiles.fit(fold.data),
    "ramps": lambda fold: encoders.Ramps.fit(fold.data, most=16),
    "one_hot": lambda fold: encoders.OneHot.fit(fold.data),
    "signed": lambda fold: Signed.fit(fold.data, ramps=False),
    "signed_ramps": lambda fold: Signed.fit(fold.data, ramps=True),
    "words": lambda fold: Words.fit(fold.data),
    "word_odds": lambda fold: Words.fit(fold.data, by_odds=True),
    "topics": lambda fold: Words.fit(fold.data, topics=24),
    "small_means": Encodings.small_means,
    "large_means": Encodings.large_means,
    "pair_means": Encodings.pair_means,
    "crosses": Encodings.crosses,
    "arithmetic": Encodings.arithmetic,
    "axes": Encodings.axes,
    "vicinity": Encodings.vicinity,
}
