import numpy as np
import pandas as pd
import pytest
from helpers import classifier, regressor, run
from sklearn.tree import DecisionTreeClassifier

import autostack
from autostack import InputError
from autostack.learners.presets import PRESETS

DIRECTIONS = {"late": "up", "income": "down"}
ABLE = [name for name, each in PRESETS.items() if each.monotone and not each.trend and not name.endswith("_log")]


def applicants(rows, seed):
    """Left free, a model would go the wrong way along both columns for some rows."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"late": random.integers(0, 9, rows) * 1.0, "income": random.gamma(3, 1, rows)})
    X = X.assign(age=random.normal(size=rows), debt=random.normal(size=rows), job=random.choice(list("abc"), rows))
    risk = np.sin(X.late) + X.late / 3 - X.income / 2 + X.age * X.income / 2 + (X.job == "a") + random.normal(size=rows)
    return X.assign(income=X.income.mask(random.random(rows) < 0.1)), risk


def assert_obeys(predict):
    X, random = applicants(300, 1)[0], np.random.default_rng(2)
    for name, sign in (("late", 1), ("income", -1)):
        values = np.sort(random.uniform(-3, 14, (6, len(X))), axis=0)
        outputs = np.array([predict(X.assign(**{name: each})) for each in values])
        assert (sign * np.diff(outputs, axis=0)).min() >= -1e-9
        assert (sign * (outputs[-1] - outputs[0])).mean() > 0


@pytest.mark.parametrize("name", ABLE)
def test_each_learner_obeys(name):
    X, risk = applicants(400, 0)
    assert_obeys(regressor(models=name, trials=1, folds=2, monotone=DIRECTIONS).fit(X, risk).predict)


@pytest.mark.parametrize("metric", ["mae", "tweedie", "rmsle"])
def test_other_losses_obey(metric):
    X, risk = applicants(400, 0)
    model = regressor(models="lightgbm,xgboost,linear", metric=metric, monotone=DIRECTIONS).fit(X, np.exp(risk / 3))
    assert_obeys(model.predict)


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_whole_search_obeys_for_the_positive_class_and_after_a_refit(positive):
    X, risk = applicants(600, 0)
    y = pd.Series(np.where((risk > 0.5) == (positive == "bad"), "bad", "good"), name="outcome")
    model = classifier(models=None, trials=7, positive=positive, monotone=DIRECTIONS).fit(X, y)
    X.assign(outcome=y).to_csv("train.csv", index=False)
    run("refit", model.export("model", compact=True), "train.csv", "--out", "again")
    for stack in (model, autostack.load("again")):
        assert_obeys(lambda rows, stack=stack: stack.predict_proba(rows)[:, int(positive == "good")])


def test_a_free_search_does_not_obey():
    with pytest.raises(AssertionError):
        assert_obeys(regressor(models="lightgbm", trials=1).fit(*applicants(400, 0)).predict)


def test_every_column_may_be_constrained():
    X, risk = applicants(300, 0)
    stack = regressor(models=None, trials=5, monotone=DIRECTIONS).fit(X[list(DIRECTIONS)], risk).stack_
    assert_obeys(stack.predict)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"job": "up"}}, "is read as a category"),
        ({"monotone": {"late": "sideways"}}, "up or down"),
        ({"monotone": {"lates": "up"}}, "'late'"),
        ({"models": "knn"}, "'knn' cannot guarantee"),
        ({"metas": "forest"}, "'forest' cannot guarantee"),
        ({"models": [("tree", DecisionTreeClassifier())]}, "'tree' cannot guarantee"),
        ({"levels": 3}, "cannot be guaranteed"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(options, message):
    X, risk = applicants(60, 0)
    with pytest.raises(InputError, match=message):
        classifier(**{"monotone": DIRECTIONS, "models": "linear"} | options).fit(X, risk > 0)
