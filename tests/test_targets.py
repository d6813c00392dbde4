"""Counts against classes, the positive class, and labels that keep their type and order."""

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, numbers, problem
from sklearn.metrics import cohen_kappa_score, log_loss

import autostack

RANDOM = np.random.default_rng(0)
ROWS = 2_000


def task_of(values, name="y", **options):
    return problem(pd.DataFrame({"x": RANDOM.normal(size=len(values)), name: values}), name, **options).dataset.task


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mean", [0.05, 0.3, 1, 3, 7])
def test_counts_are_numbers(mean, seed):
    random = np.random.default_rng(seed)
    counts = random.poisson(mean * random.gamma(4, 0.25, ROWS))
    assert task_of(counts).kind == ("regression" if counts.max() > 1 else "binary")


@pytest.mark.parametrize(
    ("first", "shares"),
    [
        (0, [1] * 10),
        (0, [1, 1, 1]),
        (0, [80, 15, 5]),
        (1, [10, 5, 10, 25, 50]),
        (1, [50, 25, 12, 8, 5]),
        (3, [0.5, 3, 33, 44, 17, 3, 0.2]),
        (0, [2, 1, 1, 2, 3, 8, 8, 15, 25, 20, 15]),
        (1, [90, 6, 0.5, 1.5, 2]),
    ],
)
def test_codes_and_ratings_are_classes(first, shares):
    values = first + RANDOM.choice(len(shares), ROWS, p=np.divide(shares, sum(shares)))
    assert task_of(values).kind == "multiclass"


def test_a_name_settles_what_the_values_leave_open():
    capped = RANDOM.choice(4, ROWS, p=[0.4, 0.3, 0.2, 0.1])
    assert (task_of(capped, "doctor_visits").kind, task_of(capped).kind) == ("regression", "multiclass")
    assert task_of(RANDOM.poisson(0.4, ROWS), "fault_class").kind == "multiclass"
    assert task_of([f"{value + 10} min" for value in capped]).kind == "regression"


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [("good", "bad", "bad"), ("a", "b", "b"), ("yes", "no", "yes"), (1, 0, "1"), (True, False, "True"), (2, 1, "1")],
)
def test_the_positive_class(common, rare, positive):
    task = task_of([common] * 90 + [rare] * 10)
    assert task.spellings[task.positive] == positive
    named = task_of([common] * 90 + [rare] * 10, positive=common)
    assert named.labels[named.positive] == common


@pytest.mark.parametrize(("sentinel", "named"), [(-200, True), (-1, True), (9999, True), (0, False), (6.5, False)])
def test_a_sentinel_is_named(sentinel, named, caplog):
    task_of(np.append(RANDOM.uniform(1, 6, 200), [sentinel] * 12))
    assert (f"is {sentinel} in 12 row(s)" in caplog.text) == named


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i"), ("category", "b"), ("string", "O")])
def test_labels_keep_their_type(dtype, kind):
    X, value = numbers()
    y = (value > 0).astype(dtype)
    model = classifier(trials=1).fit(X, y)
    for predicted in (model.predict(X), autostack.load(model.export("model")).predict(X)):
        assert predicted.dtype.kind == kind and (predicted == y).mean() > 0.8


def test_ordered_labels_are_ranked_in_their_own_order():
    X, value = numbers(900)
    order = ["poor", "fair", "good"]
    y = pd.cut(value, [-99, -1, 1, 99], labels=order)
    model = classifier(metric="quadratic_kappa", trials=1).fit(X[:500], y[:500])
    fresh = cohen_kappa_score(y[500:], model.predict(X[500:]), labels=order, weights="quadratic")
    assert fresh > 0.7 and model.best_score_ == pytest.approx(fresh, abs=0.07)
    assert log_loss(y[500:].astype(str), model.predict_proba(X[500:])) < 0.7
