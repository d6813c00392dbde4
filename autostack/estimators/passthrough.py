"""The original features, as a fixed stack's final estimator reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from autostack.data.dataset import Dataset
from autostack.data.inference import infer_schema
from autostack.data.reading import as_table
from autostack.data.schema import Schema
from autostack.learners.encoders import Encoder, joined
from autostack.learners.views import Encodings


@dataclass
class Passthrough:
    """Complete numeric tables pass as they are, as in scikit-learn. Others are encoded and scaled."""

    schema: Schema | None = None
    encoders: Sequence[Encoder] = ()

    @classmethod
    def fit(cls, data: Dataset) -> "Passthrough":
        X = data.rows.raw
        if scipy.sparse.issparse(X):
            return cls()
        table = as_table(X)
        if all(kind.kind in "biuf" for kind in table.frame.dtypes) and not table.frame.isna().any(axis=None):
            return cls()
        schema = infer_schema(table, {}, {})
        typed = replace(data, rows=schema.conform(table), cardinalities=schema.cardinalities)
        return cls(schema, Encodings(typed).encoders(("scaled", "one_hot", "topics")))

    def transform(self, X: Any) -> Any:
        if self.schema is None:
            return X if scipy.sparse.issparse(X) else np.asarray(X, dtype=float)
        rows = self.schema.conform(as_table(X))
        return joined([encoder.transform(rows) for encoder in self.encoders])
