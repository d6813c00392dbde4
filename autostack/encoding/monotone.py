"""Encoders that keep a constrained column's direction, or never see it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.rows import Rows
from autostack.encoding.encoders import Encoder, sampled
from autostack.learners.arrays import Array
from autostack.storage import stored

RAMPS = 12


@stored("masked")
@dataclass
class Masked:
    """An encoder that was fitted on some of the columns."""

    columns: Array
    encoder: Encoder

    @property
    def nbytes(self) -> int:
        return getattr(self.encoder, "nbytes", 0)

    def transform(self, rows: Rows) -> Any:
        return self.encoder.transform(replace(rows, values=rows.values[:, self.columns]))


@stored("signed")
@dataclass
class Signed:
    """Flags for blanks, then columns with which the prediction must rise: the values, or ramps between quantiles."""

    flagged: Array
    columns: Array
    signs: Array
    fill: Array
    starts: Array | None = None
    lengths: Array | None = None

    @classmethod
    def fit(cls, data: Dataset, ramps: bool) -> Signed:
        assert data.monotone is not None
        columns = np.flatnonzero(data.monotone)
        values, signs = sampled(data, columns), data.monotone[columns].astype(np.float32)
        flagged = columns[np.isnan(values).any(axis=0)]
        values[:, np.isnan(values).all(axis=0)] = 0
        fill = np.nanmedian(values, axis=0).astype(np.float32)
        if not ramps:
            return cls(flagged, columns, signs, fill)
        shares, spans = np.linspace(0, 1, RAMPS + 1), []
        for number, cells in enumerate(values.T):
            known = cells[~np.isnan(cells)]
            # A heap at one value would swallow the rows' quantiles, so the distinct values' count too.
            knots = np.union1d(*(np.quantile(each, shares, method="nearest") for each in (known, np.unique(known))))
            spans += [(number, *span) for span in zip(knots, np.diff(knots) if len(knots) > 1 else [1], strict=False)]
        numbers, starts, lengths = np.array(spans, dtype=np.float32).T
        each = numbers.astype(int)
        return cls(flagged, columns[each], signs[each], fill[each], starts, lengths)

    def transform(self, rows: Rows) -> Array:
        values = rows.values[:, self.columns]
        values = np.where(np.isnan(values), self.fill, values)
        if self.starts is not None:
            middle = np.clip((self.fill - self.starts) / self.lengths, 0, 1)
            values = np.clip((values - self.starts) / self.lengths, 0, 1) - middle
        return np.hstack([np.isnan(rows.values[:, self.flagged]), values * self.signs], dtype=np.float32)
