"""StackClassifier, StackRegressor and out_of_fold, against scikit-learn and mlxtend."""

from pathlib import Path

import numpy as np
import pytest
from helpers import customers, numbers
from mlxtend.classifier import StackingCVClassifier
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, StackingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from autostack import InputError, StackClassifier, StackRegressor, out_of_fold, plot_decision_regions

CV = StratifiedKFold(4, shuffle=True, random_state=0)
MEMBERS = [("forest", RandomForestClassifier(10, random_state=0)), ("bayes", GaussianNB())]
REGRESSORS = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=4, random_state=0))]


@parametrize_with_checks(
    [
        StackClassifier([("logistic", LogisticRegression()), ("bayes", GaussianNB())], cv=2),
        StackRegressor(REGRESSORS, cv=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_out_of_fold_equals_cross_val_predict():
    X, y = load_iris(return_X_y=True)
    oof, test = out_of_fold(MEMBERS[0][1], X, y, X[:5], CV)
    np.testing.assert_allclose(oof, cross_val_predict(MEMBERS[0][1], X, y, cv=CV, method="predict_proba"))
    folds = [clone(MEMBERS[0][1]).fit(X[train], y[train]).predict_proba(X[:5]) for train, _ in CV.split(X, y)]
    np.testing.assert_allclose(test, np.mean(folds, axis=0))
    X, y = numbers()
    np.testing.assert_allclose(out_of_fold(Ridge(), X, y)[0], cross_val_predict(Ridge(), X, y))


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_agrees_with_scikit_learn(load, passthrough):
    X, y = load(return_X_y=True)
    X, y = StandardScaler().fit_transform(X), np.array(["a", "b", "c"])[y]
    options = {"estimators": [*MEMBERS, ("svm", SVC()), ("gone", "drop")], "cv": CV, "passthrough": passthrough}
    ours, theirs = StackClassifier(**options, refit=True).fit(X, y), StackingClassifier(**options).fit(X, y)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_agrees_with_mlxtend():
    X, y = load_iris(return_X_y=True)
    theirs = StackingCVClassifier([member for _, member in MEMBERS], LogisticRegression(), use_probas=True, cv=CV)
    try:
        theirs.fit(X, y)
    except TypeError as error:
        pytest.skip(f"this mlxtend does not run on this scikit-learn: {error}")
    ours = StackClassifier(MEMBERS, cv=CV, refit=True).fit(X, y)
    assert ours.oof_predictions_.shape == (150, 6)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


def test_regression_agrees_with_scikit_learn():
    X, y = numbers()
    weights = np.linspace(0.1, 3, 200)
    ours, theirs = (
        kind.fit(X, y, sample_weight=weights)
        for kind in (StackRegressor(REGRESSORS, refit=True, n_jobs=2), StackingRegressor(REGRESSORS))
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_forward_splits_and_three_levels():
    X, y = numbers(300)
    stack = StackRegressor([REGRESSORS, [("middle", Ridge())]], cv=TimeSeriesSplit(5)).fit(X, y)
    assert np.isnan(stack.oof_predictions_[:100]).all() and np.isfinite(stack.oof_predictions_[100:]).all()
    assert stack.score(*numbers(300, seed=1)) > 0.65


def test_groups_stay_together():
    random, groups = np.random.default_rng(0), np.repeat(range(80), 5)
    X, y = random.normal(size=(80, 3))[groups], random.integers(2, size=80)[groups]
    stack = StackClassifier([("nearest", KNeighborsClassifier(1))]).fit(X, y, groups=groups)
    assert (stack.oof_predictions_[:, 0] == y).mean() < 0.65
    with pytest.raises(InputError, match="both sides"), pytest.warns(UserWarning):
        stack.set_params(cv=KFold(5, shuffle=True)).fit(X, y, groups=groups)


def test_text_columns_pass_through():
    frame = customers(500)
    X, y = frame.drop(columns="churn"), frame.churn
    by_city = make_pipeline(make_column_transformer((OneHotEncoder(), ["city"])), LogisticRegression())
    scores = [
        StackClassifier([("city", by_city)], passthrough=on).fit(X[:300], y[:300]).score(X[300:].iloc[:, ::-1], y[300:])
        for on in (False, True)
    ]
    assert scores[1] > scores[0] + 0.1


def test_documents_as_input():
    documents, y = ["good film", "bad film"] * 10, [1, 0] * 10
    stack = StackClassifier([("words", make_pipeline(CountVectorizer(), LogisticRegression()))]).fit(documents, y)
    assert list(stack.predict(["bad", "good"])) == [0, 1]


class Counted(GaussianNB):
    def fit(self, X, y):
        with open("fits.log", "a") as log:
            log.write(".")
        return super().fit(X, y)


def test_the_cache_spares_members_when_only_the_meta_learner_changes():
    X, y = load_iris(return_X_y=True)
    stack = StackClassifier([("bayes", Counted())], memory="cache")
    expected = clone(stack).fit(X, y).transform(X)
    np.testing.assert_array_equal(stack.set_params(final_estimator=SVC()).fit(X, y).transform(X), expected)
    assert Path("fits.log").read_text() == "." * 5
    stack.set_params(bayes__var_smoothing=0.1).fit(X, y)
    assert Path("fits.log").read_text() == "." * 10


def test_members_can_be_tuned_and_drawn():
    X, y = load_iris(return_X_y=True)
    best = GridSearchCV(StackClassifier(MEMBERS, cv=2), {"forest__max_depth": [1, 3]}, cv=2).fit(X, y).best_estimator_
    figure = plot_decision_regions(best, X, y, features=(2, 3))
    assert [axes.get_title() for axes in figure.axes] == ["forest", "bayes", "stack"]
    assert set(np.unique(figure.axes[2].images[0].get_array())) == {0, 1, 2}


def test_weights_reach_a_pipeline_under_metadata_routing():
    X, y = numbers()
    stack, weights = StackRegressor([("scaled", make_pipeline(StandardScaler(), Ridge()))]), np.linspace(0, 3, 200)
    expected = clone(stack).fit(X, y, sample_weight=weights).predict(X)
    with config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(stack.fit(X, y, sample_weight=weights).predict(X), expected)
