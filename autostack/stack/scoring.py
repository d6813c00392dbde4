"""The one scorer: every stack and learner is scored on the same rows, folds and bootstrap samples."""

from functools import cached_property

import numpy as np

from autostack.data.dataset import Dataset
from autostack.data.folds import fold_numbers
from autostack.data.metrics import METRICS, Metric
from autostack.learners.arrays import Array
from autostack.settings import RESAMPLES
from autostack.stack.decision import Decision, tune_decision

RESAMPLED_ROWS = 10_000
SECONDARY = {True: ("log_loss", "accuracy", "roc_auc"), False: ("rmse", "mae", "r2")}


class Scorer:
    def __init__(self, data: Dataset, metric: Metric) -> None:
        self.data, self.metric = data, metric
        self.plan = data.splitter.scoring_plan()
        if data.splitter.forward:  # the meta-learner needs OOF rows before the first that it predicts
            covered = fold_numbers(data.splitter.plan(2), len(data.y)) >= 0
            self.plan = [split for split in self.plan if covered[split.train].any()]
        folds = fold_numbers(self.plan, len(data.y))
        self.rows = np.flatnonzero(folds >= 0)
        self._folds, self._y = folds[self.rows], data.rows.totals(data.y)[self.rows]
        self._weights = np.ones(len(self.rows)) if data.weights is None else data.weights[self.rows]

    def _totals(self, predictions: Array) -> Array:
        return self.data.rows.totals(predictions)[self.rows]

    def decide(self, predictions: Array) -> Array:
        """What the metric takes, on the scored rows. Each fold's labels follow a rule tuned on other folds."""
        if self.metric.needs != "labels":
            return self._totals(predictions)
        labels = np.zeros(len(predictions), dtype=int)
        for train, held in self.plan:
            known = train[~np.isnan(predictions[train, 0])]
            labels[held] = tune_decision(self.metric, self.data, predictions, known).labels(predictions[held])
        return labels[self.rows]

    def decision(self, predictions: Array) -> Decision:
        return tune_decision(self.metric, self.data, predictions, self.rows)

    def score(self, decided: Array) -> float:
        return self.metric.score(self.data.task, self._y, decided, self._weights)

    def loss(self, predictions: Array) -> float:
        """The smooth loss that the learners minimise, whatever the metric."""
        errors = self.data.task.errors(self._y, self._totals(predictions))
        return float(np.average(errors, weights=self.data.task.fitting_weights(self._y, self._weights)))

    def spread(self, decided: Array) -> float:
        """The standard deviation of the score across folds."""
        by_fold = (self._folds == np.arange(len(self.plan))[:, None]) * self._weights
        scores = self.metric.scores(self.data.task, self._y, decided, by_fold)
        return float(scores[np.isfinite(scores)].std()) if np.isfinite(scores).any() else 0.0

    def secondary(self, predictions: Array, decided: Array) -> dict[str, float]:
        task, chances, scores = self.data.task, self._totals(predictions), {}
        labels = decided if self.metric.needs == "labels" else chances.argmax(axis=1)
        for metric in (METRICS[name] for name in SECONDARY[task.classifies]):
            if metric.name != "roc_auc" or chances.size <= 400_000 or task.width == 2:
                predicted = labels if metric.needs == "labels" else chances
                scores[metric.name] = metric.score(task, self._y, predicted, self._weights)
        return {name: score for name, score in scores.items() if np.isfinite(score)}

    def resampled(self, decided: Array, predictions: Array) -> Array:
        """Three rows: the score on each bootstrap sample, that on the rows left out of it, and its smooth loss."""
        rows, weights, share = self._resamples
        scores = self.metric.scores(self.data.task, self._y[rows], decided[rows], weights)
        scores = np.where(np.isfinite(scores), scores, np.nan).reshape(2, RESAMPLES)
        if len(rows) < len(self.rows) and np.isfinite(scores).any(axis=1).all():
            # Samples of all the rows would centre on the whole score and vary less, which lets a small true gain win.
            scores -= np.nanmean(scores, axis=1, keepdims=True)
            scores[0] *= np.sqrt(share)
            scores += self.score(decided)
        errors = self.data.task.errors(self._y[rows], self._totals(predictions)[rows])
        return np.vstack([scores, np.sqrt(share) * weights[:RESAMPLES] @ errors / weights[:RESAMPLES].sum(axis=1)])

    def baseline(self) -> float | None:
        """The score of predicting the same for every row."""
        y, weights = self.data.y[self.rows], self.data.rows.take(self.rows).totals(self._weights)
        guess = np.average(self.data.task.as_columns(y), axis=0, weights=weights)
        guess = np.median(y, keepdims=True) if self.data.task.absolute else guess
        try:
            score = self.score(self.decide(np.tile(guess, (len(self.data.y), 1)).astype(float)))
        except Exception:  # a user's own metric need not be defined for a constant
            return None
        return score if np.isfinite(score) else None

    @cached_property
    def _resamples(self) -> tuple[Array, Array, float]:
        """The rows that stand for the table, each sample's weights, and their share of the units.

        A unit is a row, a whole group or a stretch of time.
        """
        random = np.random.default_rng(self.data.splitter.seed)
        ranks_classes = self.metric.name in ("roc_auc", "average_precision")
        most = max(500, 2 * RESAMPLED_ROWS // self.data.task.width) if ranks_classes else RESAMPLED_ROWS
        rows = np.sort(random.permutation(len(self.rows))[:most])
        all_units = self.data.splitter.take(self.rows).units()
        units = np.unique(all_units[rows], return_inverse=True)[1]
        count = units.max() + 1
        draws = np.array([np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)])
        weights = np.vstack([draws, draws == 0])[:, units] * self._weights[rows]
        return rows, weights, count / len(np.unique(all_units))
