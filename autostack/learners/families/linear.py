"""Logistic, ridge and log-link regression, and naive Bayes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, padded, softmax
from autostack.learners.base import Constant, Learner, Model, Shape, TrainingData
from autostack.learners.views import CURVES, NARROW, SCREENED, for_wide_tables, most_dense_rows
from autostack.storage import stored


@stored("linear")
@dataclass
class Linear:
    coefficients: Array
    intercepts: Array
    classes: Array | None = None
    width: int = 1

    def predict(self, x: Any) -> Array:
        scores = x @ self.coefficients.astype(float) + self.intercepts
        return scores if self.classes is None else padded(softmax(scores), self.classes, self.width)


def fit_penalised(training: TrainingData, penalty: float, iterations: int = 100) -> Model:
    from sklearn.linear_model import LogisticRegression, Ridge

    if (training.increasing or training.task.power) and np.ptp(training.y):
        return fit_signed(training, np.array(training.constraints)[:, None], penalty, 2 * iterations)
    if not training.task.classifies:
        ridge = Ridge(penalty).fit(training.x.astype(float), training.y, sample_weight=training.weights)
        return Linear(ridge.coef_.reshape(-1, 1), np.atleast_1d(ridge.intercept_))
    if np.ptp(training.y) == 0:
        return Constant(training.task.as_columns(training.y[:1]))
    logistic = LogisticRegression(alpha=penalty, max_iter=iterations, tol=3e-4)
    logistic.fit(training.x, training.y, sample_weight=training.weights)
    return Linear(logistic.coef_.T, logistic.intercept_, logistic.classes_, training.task.width)


def fit_signed(training: TrainingData, signs: Array, penalty: float, iterations: int) -> Linear:
    """A generalised linear model whose coefficients keep these signs, by column and score. A zero leaves one free."""
    from scipy.optimize import Bounds, minimize

    task, x, y, weights = training.task, training.x.astype(float), training.y, training.row_weights
    outputs, targets = signs.shape[1], training.targets

    def objective(theta: Array) -> tuple[float, Array]:
        coefficients = theta[:-outputs].reshape(signs.shape)
        scores = x @ coefficients + theta[-outputs:]
        means = softmax(scores) if task.classifies else np.exp(scores.clip(-30, 30)) if task.power else scores
        errors = task.errors(y, means) if task.classifies or task.power else (means[:, 0] - y) ** 2
        slopes = weights[:, None] * (means[:, -outputs:] - targets) * (means ** (1 - task.power) if task.power else 1)
        loss = weights @ errors / (1 if task.classifies else 2) + penalty * (coefficients**2).sum() / 2
        return loss / len(y), np.append(x.T @ slopes + penalty * coefficients, slopes.sum(axis=0)) / len(y)

    intercept = np.log(np.average(y, weights=weights)) if task.power else 0
    start, limits = np.append(np.zeros(signs.size), np.full(outputs, intercept)), np.append(signs, np.zeros(outputs))
    bounds = Bounds(np.where(limits > 0, 0, -np.inf), np.where(limits < 0, 0, np.inf))
    options = {"maxiter": iterations, "ftol": 1e-7}
    theta = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    classes = np.arange(task.width) if task.classifies else None
    return Linear(theta[:-outputs].reshape(signs.shape), theta[-outputs:], classes, task.width)


def fit_linear(training: TrainingData, penalty: float = 3.0) -> Model:
    """The penalty walks from its preset value for as long as the loss on inner splits falls."""
    sample = training.take(training.splitter.sample(20_000))
    splits = [(sample.take(train), sample.take(held)) for train, held in sample.splitter.inner_plan()]
    splits = splits[-3:] if len(training.y) < 1_500 and training.task.width <= 2 else splits[-1:]

    def loss(candidate: float) -> float:
        total = 0.0
        for train, held in splits:
            predicted = fit_penalised(train, candidate, 50).predict(held.x)
            total += held.row_weights @ held.task.errors(held.y, np.exp(predicted) if held.task.power else predicted)
        return total

    best, first = loss(penalty), penalty
    for factor in (4.0, 0.25):
        for _ in range(4):
            if (tried := loss(penalty * factor)) >= best * 0.999:
                break
            best, penalty = tried, penalty * factor
        if penalty != first:
            break
    return fit_penalised(training, penalty)


@stored("naive_bayes")
@dataclass
class NaiveBayes:
    """Gaussian class densities are linear in the columns and their squares."""

    linear: Linear

    def predict(self, x: Array) -> Array:
        chances = self.linear.predict(np.hstack([x, x.astype(float) ** 2]))
        return 0.99 * chances + 0.01 / chances.shape[1]


def fit_naive_bayes(training: TrainingData) -> NaiveBayes:
    from sklearn.naive_bayes import GaussianNB

    fitted = GaussianNB().fit(training.x, training.y, sample_weight=training.weights)
    means, variances = fitted.theta_.astype(float), fitted.var_.astype(float) + 0.05
    intercepts = np.log(fitted.class_prior_) - 0.5 * (np.log(variances) + means**2 / variances).sum(axis=1)
    coefficients = np.hstack([means / variances, -0.5 / variances]).T
    return NaiveBayes(Linear(coefficients, intercepts, fitted.classes_, training.task.width))


def _cost(effort: float) -> Callable[[Shape], float]:
    return lambda shape: effort * (0.02 + 1e-7 * (shape.rows + shape.held) * shape.dense_columns * shape.outputs**0.7)


def _preset(name: str, view: tuple[str, ...], prior_gain: float, effort: float) -> Learner:
    learner = Learner(
        name, "linear", fit_linear, view, {}, _cost(effort), prior_gain, most_dense_rows(view), random=False
    )
    return replace(learner, log_link=True, monotone=True)


PRESETS = [
    _preset("linear", ("scaled", "one_hot", "large_means", "words"), 0.5, 1.0),
    replace(_preset("linear_words", ("scaled", "one_hot", "large_means", "word_odds"), 6.0, 1.0), needs_text=True),
    _preset("linear_additive", CURVES, 0.5, 2.0),
    replace(
        _preset("naive_bayes", NARROW, 0.04, 0.3),
        family="naive_bayes",
        build=fit_naive_bayes,
        regresses=False,
        monotone=False,
        by_default=False,
    ),
    for_wide_tables(_preset("linear_screened", SCREENED, 1.0, 1.0)),
]
