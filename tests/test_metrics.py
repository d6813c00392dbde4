from functools import partial

import numpy as np
import pytest
from helpers import classifier, numbers, regressor
from sklearn import metrics

import autostack
from autostack.data.metric_choice import choose_metric
from autostack.data.metrics import METRICS
from autostack.data.task import Task

ORACLES = {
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
