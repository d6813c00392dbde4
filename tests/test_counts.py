import numpy as np
import pandas as pd
import pytest
from helpers import regressor, run
from sklearn.metrics import mean_tweedie_deviance

import autostack
from autostack import InputError


def policies(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.uniform(18, 80, rows), "zone": random.choice(list("abc"), rows)})
    X["years"] = random.uniform(0.05, 2, rows)
    rate = np.exp(-X.age / 30 + (X.zone == "a"))
    return X, pd.Series(random.poisson(rate * X.years), name="claims"), rate


def test_predictions_follow_the_exposure():
    (X, y, _), (new, _, rate) = policies(3000, 0), policies(2000, 1)
    model = regressor(exposure="years", models="linear,lightgbm_shallow").fit(X, y)
    predicted = model.predict(new)
    assert model.summary_["metric"] == "poisson_deviance" and predicted.min() > 0
    np.testing.assert_allclose(model.predict(new.assign(years=2 * new.years)), 2 * predicted)
    assert np.abs(np.log(predicted / (rate * new.years))).mean() < 0.12
    assert model.oof_predictions_.sum() == pytest.approx(y.sum(), rel=0.01)
    assert model.best_score_ == pytest.approx(mean_tweedie_deviance(y, model.oof_predictions_, power=1))
    assert (model.predict_interval(new) % 1 == 0).all()

    X.assign(claims=y).to_csv("train.csv", index=False)
    run("refit", model.export("model"), "train.csv", "--out", "again")
    np.testing.assert_allclose(autostack.load("again").predict(new), predicted, rtol=0.02)
    with pytest.raises(InputError, match=r"lack the column.*years"):
        autostack.load("again").predict(new.drop(columns="years"))
    with pytest.raises(InputError, match="Exposures must be"):
        model.predict(new.assign(years=-1))


@pytest.mark.parametrize("meta", ["pool", "blend", "greedy", "linear", "lightgbm", "forest"])
@pytest.mark.parametrize("metric", ["poisson", "tweedie", "gamma"])
def test_every_meta_learner_fits_every_deviance(meta, metric):
    X, _, rate = policies(500, 0)
    y = 1000 * rate * np.random.default_rng(0).gamma(8, 1 / 8, len(X))
    model = regressor(metric=metric, metas=meta, models="linear,knn", levels=2).fit(X, y)
    assert np.abs(np.log(model.predict(X) / (1000 * rate))).mean() < 0.2


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "mlp", "extra_trees", "gaussian_process"])
@pytest.mark.parametrize("metric", ["poisson", "tweedie", "gamma"])
def test_every_family_fits_every_deviance(name, metric):
    pytest.importorskip(name if name == "catboost" else "numpy")
    X, _, rate = policies(400, 0)
    y = 1000 * rate * np.random.default_rng(0).gamma(8, 1 / 8, len(X))
    model = regressor(metric=metric, models=name, trials=1, folds=2).fit(X, y)
    members = np.array(list(model.predict_members(X).values()))
    assert members.min() > 0 and np.abs(np.log(members / (1000 * rate.to_numpy()))).mean() < 0.25


@pytest.mark.parametrize(
    ("options", "shift", "message"),
    [
        ({"metric": "gamma"}, 0, "Use tweedie"),
        ({"metric": "poisson"}, -1, "at least 0"),
        ({"metric": "rmsle"}, 0, "proportion"),
    ],
)
def test_a_target_that_does_not_suit_is_refused(options, shift, message):
    X, y, _ = policies(100, 0)
    with pytest.raises(InputError, match=message):
        regressor(exposure="years", **options).fit(X, y + shift)
