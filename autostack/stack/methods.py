"""The ways of predicting beyond a plain answer, which a loaded stack and a fitted search share."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from autostack.options import documented
from autostack.stack.uncertainty import checked_levels

if TYPE_CHECKING:
    from autostack.data.rows import Rows
    from autostack.stack.fitted import FittedStack


class UncertaintyAndReasons:
    def _predicted(self, X: Any, external: Any) -> tuple[FittedStack, Rows, np.ndarray]:
        raise NotImplementedError

    @documented()
    def predict_interval(self, X: Any, coverage: float = 0.8, external: Any = None) -> np.ndarray:
        """Predict a range for each row's value.

        {parameters}

        Returns
        -------
        bounds : ndarray of shape (n_rows, 2)
            The low and the high end.
        """
        stack, rows, outputs = self._predicted(X, external)
        return stack.interval(rows, outputs, coverage)

    @documented()
    def predict_quantiles(self, X: Any, quantiles: Any = (0.1, 0.5, 0.9), external: Any = None) -> np.ndarray:
        """Predict quantiles of each row's value. They never cross.

        {parameters}

        Returns
        -------
        values : ndarray of shape (n_rows, n_quantiles)
        """
        stack, rows, outputs = self._predicted(X, external)
        return stack.quantiles(rows, outputs, checked_levels(quantiles))

    @documented()
    def predict_set(self, X: Any, coverage: float = 0.9, external: Any = None) -> list[list[Any]]:
        """Predict the classes that each row may have. The likeliest is always among them.

        {parameters}

        Returns
        -------
        sets : list of lists of labels
        """
        stack, _, outputs = self._predicted(X, external)
        contained, classes = stack.sets(outputs, coverage), getattr(self, "classes_", None)
        return [np.asarray(classes)[row].tolist() for row in contained]

    @documented()
    def explain(self, X: Any) -> pd.DataFrame:
        """Give each column's part in each prediction, as Shapley values of the whole stack.

        {parameters}

        Returns
        -------
        effects : DataFrame
            `base` and a column per feature. A row adds up to the prediction: for two classes to the probability of
            the positive one, and for more to that of the predicted one.
        """
        stack, rows, outputs = self._predicted(X, None)
        effects = stack.effects(rows, outputs)
        return effects.set_axis(X.index) if isinstance(X, pd.DataFrame) else effects
