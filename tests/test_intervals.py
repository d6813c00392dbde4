import copy

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from helpers import classifier, customers, regressor, run

import autostack
from autostack import InputError
from autostack.stack.uncertainty import conformal_quantiles


def stations(rows, seed):
    """The noise is ten times larger at one station, and the target is never negative."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"station": random.choice(["quiet", "busy"], rows), "hour": random.uniform(0, 10, rows)})
    noise = np.where(X.station == "busy", 5, 0.5) * random.normal(size=rows)
    return X, pd.Series(np.maximum(3 * X.hour + noise, 0), name="riders")


@pytest.fixture(scope="module")
def riders():
    return regressor(models="lightgbm_shallow,linear_additive").fit(*stations(2000, 0))


@pytest.fixture(scope="module")
def churn():
    frame = customers(2500)
    return classifier(models="linear_additive", trials=1, positive="left").fit(frame.drop(columns="churn"), frame.churn)


def test_intervals_cover_at_each_station(riders):
    X, y = stations(4000, 1)
    low, high = riders.predict_interval(X, 0.8).T
    covered, widths = (
        ((low <= y) & (y <= high)).groupby(X.station).mean(),
        pd.Series(high - low).groupby(X.station).mean(),
    )
    assert covered.between(0.72, 0.88).all()
    assert widths["busy"] > 5 * widths["quiet"] and low.min() == 0


def test_quantiles_never_cross_even_on_wild_rows(riders):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"station": random.choice(["quiet", "busy", "new", ""], 500), "hour": random.normal(5, 30, 500)})
    values = riders.predict_quantiles(X, np.sort(random.uniform(0.001, 0.999, 30)))
    assert (np.diff(values, axis=1) >= -1e-12).all() and values.min() >= 0


def test_a_weight_counts_as_so_many_rows():
    values = np.random.default_rng(0).normal(size=30_000)
    weights = np.where(values > 0, 3.0, 1.0)
    assert conformal_quantiles(values, weights, np.array([0.25]))[0] == pytest.approx(0, abs=0.03)


def test_every_way_gives_the_same_intervals(riders):
    X, _ = stations(50, 2)
    X.to_csv("new.csv", index=False)
    riders.export("model")
    run("predict", "model", "new.csv", "--out", "out.csv", "--interval", 0.8, "--quantiles", "0.1,0.5")
    written = pd.read_csv("out.csv")
    assert list(written) == ["riders", "riders_low", "riders_high", "riders_q0.1", "riders_q0.5"]
    np.testing.assert_allclose(written[["riders_low", "riders_high"]], riders.predict_interval(X), atol=1e-6)
    np.testing.assert_allclose(written["riders_low"], written["riders_q0.1"])
    served = mlflow.pyfunc.load_model("model")
    pd.testing.assert_frame_equal(served.predict(X, {"interval": 0.8, "quantiles": [0.1, 0.5]}), written, atol=1e-6)
    with pytest.raises(InputError, match="two classes"):
        served.predict(X, {"threshold": 0.3})
    with pytest.raises(InputError, match="Did you mean 'interval'"):
        served._model_impl.predict(X, {"intervals": 0.8})


def test_intervals_travel_with_compact_and_refit(riders):
    X, y = stations(1500, 3)
    X.assign(riders=y).to_csv("later.csv", index=False)
    riders.export("small", compact=True)
    run("refit", "small", "later.csv", "--out", "again")
    for folder in ("small", "again"):
        assert autostack.evaluate(folder, stations(3000, 4)[0].assign(riders=stations(3000, 4)[1]))["coverage"][
            "0.8"
        ] == pytest.approx(0.81, abs=0.04)


@pytest.mark.parametrize("bad", [80, 0, 1, "most"])
def test_a_coverage_that_is_no_share_is_refused(riders, bad):
    with pytest.raises(InputError, match="such as 0"):
        riders.predict_interval(stations(5, 0)[0], bad)


def test_sets_cover_and_hold_the_likeliest_class(churn):
    new = customers(4000, seed=1)
    X = new.drop(columns="churn")
    sets = churn.predict_set(X, 0.95)
    assert np.mean([label in each for label, each in zip(new.churn, sets, strict=True)]) == pytest.approx(
        0.95, abs=0.015
    )
    assert all(label in each for label, each in zip(churn.predict(X), sets, strict=True))
    with pytest.raises(InputError, match="predict_set"):
        churn.predict_quantiles(X)


@pytest.mark.parametrize(
    "rule", [{"min_recall": 0.95}, {"min_precision": 0.95}, {"cost": "fp=1,fn=9"}, {"threshold": 0.3}]
)
def test_a_threshold_rule_holds_on_new_rows(churn, rule):
    new, stack = customers(6000, seed=1), autostack.load(churn.export("model", **rule))
    flagged, actual = stack.predict(new) == "left", new.churn == "left"
    seen = {"recall": flagged[actual].mean(), "precision": actual[flagged].mean(), "flagged": flagged.mean()}
    assert seen == pytest.approx(stack.decision.expected, abs=0.035)
    for name in seen.keys() & {key.removeprefix("min_") for key in rule}:
        assert 0.95 <= stack.decision.expected[name] < 0.96
    assert stack.decision.threshold == {"cost": 0.1, "threshold": 0.3}.get(*rule, stack.decision.threshold)


def test_a_rule_is_printed_kept_by_refit_and_overridden_by_a_request(churn, capsys):
    here = copy.copy(churn).set_params(verbose=True).export("model", min_recall=0.9)
    assert "Expect recall 90" in capsys.readouterr().err
    customers(300, seed=5).to_csv("later.csv", index=False)
    run("refit", here, "later.csv", "--out", "again")
    assert autostack.load("again").decision.expected["recall"] >= 0.9
    run("predict", "again", "later.csv", "--out", "out.csv", "--threshold", 1, "--interval", 0.99)
    written = pd.read_csv("out.csv")
    assert written.churn.nunique() == 1 and "kept|left" in set(written.churn_set)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"cost": "fp=1"}, "fp=1,fn=10"),
        ({"cost": {"fp": -1, "fn": 2}}, "fp=1,fn=10"),
        ({"min_recall": 90}, "from 0 to 1"),
        ({"min_precision": 1}, "The most is 0.9"),
        ({"min_recall": 0.9, "threshold": 0.5}, "Give one of"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(churn, rule, message):
    with pytest.raises(InputError, match=message):
        churn.export("model", **rule)
