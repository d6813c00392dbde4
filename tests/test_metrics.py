import inspect
import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, customers, numbers, problem, regressor
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_gamma_deviance, mean_poisson_deviance, mean_tweedie_deviance

import autostack
from autostack.data.metric_choice import choose_metric, users_metric
from autostack.data.metrics import METRICS
from autostack.data.task import Task
from autostack.stack.decision import tune_decision

ORACLES = {
    "poisson_deviance": mean_poisson_deviance,
    "gamma_deviance": mean_gamma_deviance,
    "tweedie_deviance": partial(mean_tweedie_deviance, power=1.5),
    "log_loss": metrics.log_loss,
    "roc_auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
    "brier": metrics.brier_score_loss,
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": lambda y, labels, **weights: metrics.f1_score(
        y, labels, average="macro" if y.max() > 1 else "binary", **weights
    ),
    "mcc": metrics.matthews_corrcoef,
    "quadratic_kappa": partial(metrics.cohen_kappa_score, weights="quadratic"),
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "rmsle": metrics.root_mean_squared_log_error,
    "mape": metrics.mean_absolute_percentage_error,
    "r2": metrics.r2_score,
}


def classes(count):
    return Task("binary" if count == 2 else "multiclass", labels=list(range(count)))


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("count", [2, 4])
def test_equal_to_scikit_learn_with_weights_and_ties(name, count):
    random, metric = np.random.default_rng(count), METRICS[name]
    weights = random.uniform(0.2, 3, (3, 200))
    if metric.needs == "values":
        task, y, ours = Task("regression"), random.gamma(2, size=200), random.gamma(2, size=(200, 1))
        theirs = ours[:, 0]
    else:
        task, y, votes = classes(count), random.integers(count, size=200), random.integers(1, 4, (200, count))
        ours = theirs = votes.argmax(axis=1) if metric.needs == "labels" else votes / votes.sum(axis=1, keepdims=True)
        theirs = theirs[:, 1] if theirs.shape == (200, 2) else theirs
    expected = [ORACLES[name](y, theirs, sample_weight=row) for row in weights]
    np.testing.assert_allclose(metric.scores(task, y, ours, weights), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "needs", "maximise"),
    [
        (metrics.log_loss, "probabilities", False),
        (metrics.roc_auc_score, "probabilities", True),
        (metrics.make_scorer(metrics.fbeta_score, beta=2), "labels", True),
        (lambda y, predicted: np.mean(y != predicted), "labels", False),
    ],
)
def test_own_metrics_show_their_input_and_direction(function, needs, maximise):
    metric = choose_metric(function, classes(2), np.resize([0, 1, 1], 30))
    assert (metric.needs, metric.maximise) == (needs, maximise)


@pytest.mark.parametrize(
    ("function", "predicted", "score"),
    [
        (metrics.f1_score, [0, 1, 1, 0], 0.8),
        (metrics.brier_score_loss, [[1, 0], [0, 1], [0, 1], [0.5, 0.5]], 0.0625),
        (lambda y, labels: np.sum((y == "left") & (labels == "left")), [0, 1, 1, 0], 2),
    ],
)
def test_own_metrics_work_with_words_for_labels(function, predicted, score):
    task, y = Task("binary", labels=["kept", "left"]), np.array([0, 1, 1, 1])
    assert choose_metric(function, task, y).score(task, y, np.array(predicted)) == pytest.approx(score)


def test_own_metrics_may_be_annotated_with_names_that_are_not_imported():
    def worst(y: ArrayLike, predicted: ArrayLike) -> float:  # noqa: F821
        return np.abs(y - predicted).max()

    task, y = Task("regression"), np.arange(30.0)
    assert choose_metric(worst, task, y).score(task, y, y[:, None] + 2) == 2


def test_the_tuned_threshold_travels_with_the_export():
    X, value = numbers(3000)
    y = value + np.random.default_rng(1).normal(0, 2, 3000) > 4
    model = classifier(metric="balanced_accuracy").fit(X[:1500], y[:1500])
    loaded = autostack.load(model.export("model"))
    assert loaded.decision.threshold < 0.3
    np.testing.assert_array_equal(loaded.predict(X[1500:]), model.predict(X[1500:]))
    plain = metrics.balanced_accuracy_score(y[1500:], loaded.predict_proba(X[1500:])[:, 1] > 0.5)
    assert metrics.balanced_accuracy_score(y[1500:], loaded.predict(X[1500:])) > plain + 0.08


@pytest.mark.parametrize("name", ["mae", "rmsle", "mape"])
def test_the_stack_is_fitted_to_suit_the_metric(name):
    X, value = numbers(1500)
    y = np.exp(0.3 * value + np.random.default_rng(1).normal(size=1500))
    suited, plain = (
        regressor(metric=metric, models="lightgbm_shallow").fit(X[:900], y[:900]) for metric in (name, "rmse")
    )
    assert ORACLES[name](y[900:], suited.predict(X[900:])) < 0.97 * ORACLES[name](y[900:], plain.predict(X[900:]))
    assert suited.best_score_ == pytest.approx(ORACLES[name](y[:900], suited.oof_predictions_), rel=1e-4)


class Given(ClassifierMixin, BaseEstimator):
    """An ordinary estimator to scikit-learn's scorers, whose X is its probabilities."""

    def __init__(self, classes):
        self.classes, self.classes_ = classes, np.array(classes)

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return self.classes_[X.argmax(axis=1)]


def takes_values(name):
    return metrics.get_scorer(name)._score_func.__module__.endswith("_regression")


LABELS = [["no", "yes"], [False, True], [0, 1], [3, 7], ["a", "b", "c"], [2, 5, 9]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in metrics.get_scorer_names() if not takes_values(name)])
def test_every_classification_scorer_gives_scikit_learns_value(name):
    random, compared = np.random.default_rng(0), 0
    for labels, positive in itertools.product(LABELS, (0, 1)):
        y = random.integers(len(labels), size=90)
        chances = softmax(np.eye(len(labels))[y] + random.normal(size=(90, len(labels))), axis=1)
        task = Task("binary" if len(labels) == 2 else "multiclass", labels=labels, positive=positive)
        theirs = metrics.get_scorer(name)
        if len(labels) == 2 and "pos_label" in inspect.signature(theirs._score_func).parameters:
            theirs._kwargs.setdefault("pos_label", labels[positive])
        try:
            expected = theirs(Given(labels), chances, np.array(labels)[y])
        except ValueError:  # it does not suit this many classes, or multi-label targets alone
            continue
        metric = choose_metric(users_metric(name) or metrics.get_scorer(name), task, y)
        predicted = chances.argmax(axis=1) if metric.needs == "labels" else chances
        assert metric.maximise and metric.score(task, y, predicted) == pytest.approx(expected), (labels, positive)
        compared += 1
    assert compared or name.endswith("_samples")


@pytest.mark.parametrize("name", [name for name in metrics.get_scorer_names() if takes_values(name)])
def test_every_regression_scorer_gives_scikit_learns_value(name):
    X, value = numbers()
    y, scorer = np.exp(0.2 * value.to_numpy()), metrics.get_scorer(name)
    model = PoissonRegressor().fit(X, y)
    metric = choose_metric(scorer, Task("regression"), y)
    assert metric.score(Task("regression"), y, model.predict(X)[:, None]) == pytest.approx(scorer(model, X, y))


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("labels", LABELS[:4])
@pytest.mark.parametrize(
    ("function", "built_in"),
    [
        (metrics.roc_auc_score, "roc_auc"),
        (lambda y, chances: metrics.roc_auc_score(y, chances), "roc_auc"),
        (metrics.log_loss, "log_loss"),
        (metrics.brier_score_loss, "brier"),
        (metrics.average_precision_score, "average_precision"),
        (metrics.f1_score, "f1"),
        (metrics.matthews_corrcoef, "mcc"),
    ],
)
def test_a_plain_function_equals_its_built_in_twin_for_either_positive_class(function, built_in, labels, positive):
    random, task = np.random.default_rng(0), Task("binary", labels=labels, positive=positive)
    y = (random.random(90) < 0.3).astype(int)
    chances = softmax(np.eye(2)[y] + random.normal(size=(90, 2)), axis=1)
    own, twin = choose_metric(function, task, y), METRICS[built_in]
    predicted = chances.argmax(axis=1) if twin.needs == "labels" else chances
    assert (own.needs, own.maximise) == (twin.needs, twin.maximise)
    assert own.score(task, y, predicted) == pytest.approx(twin.score(task, y, predicted))


def test_a_scorers_own_positive_label_is_followed():
    frame = customers()
    scorer = metrics.make_scorer(metrics.recall_score, pos_label="kept")
    assert problem(frame, "churn", metric=scorer).dataset.task.positive == 0
    with pytest.raises(autostack.InputError, match="pos_label='kept'"):
        problem(frame, "churn", metric=scorer, positive="left")


@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_cuts_the_positive_class_whatever_the_order_of_the_rows(positive):
    y = np.arange(42_000) % 3 == 0
    data = problem(pd.DataFrame({"x": np.arange(42_000) % 5, "y": y}), "y", positive=bool(positive)).dataset
    second = expit(np.random.default_rng(0).normal(2 * y + 1))  # good ranks, and far too high
    chances = np.column_stack([1 - second, second])
    decision = tune_decision(METRICS["balanced_accuracy"], data, chances, np.arange(42_000))
    assert (decision.positive, decision.threshold) == (positive, pytest.approx([0.12, 0.88][positive], abs=0.03))
    assert metrics.balanced_accuracy_score(y, decision.labels(chances)) > 0.83
