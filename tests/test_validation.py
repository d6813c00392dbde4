"""Folds, groups, time, weights and the honest estimate."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, numbers, problem, regressor
from sklearn.neighbors import KNeighborsRegressor

from autostack.crossfit import loop
from autostack.crossfit.loop import Fold, common_step, fit_fold
from autostack.data.folds import Splitter, fold_numbers
from autostack.encoding import registry
from autostack.learners.presets import PRESETS
from autostack.meta.learners import METAS
from autostack.search.selection import Selector, pack_scores
from autostack.search.trial import Trial
from autostack.stack.levels import Stacking
from autostack.stack.scoring import Scorer
from autostack.stack.spec import StackSpec


def every_plan(splitter):
    return [splitter.plan(folds, level) for folds in (3, 10) for level in range(3)] + [
        splitter.scoring_plan(),
        splitter.inner_plan(),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_plans_keep_their_promises_on_random_tables(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(60, 400)
    y, keys = random.integers(3, size=rows), np.unique(random.integers(rows // 3, size=rows), return_inverse=True)[1]
    for plan in every_plan(Splitter(y, seed=seed)):
        assert sorted(np.concatenate([split.held for split in plan])) == list(range(rows))
        assert np.ptp([np.bincount(y[split.held], minlength=3) for split in plan], axis=0).max() <= 1
    for plan in every_plan(Splitter(y, "grouped", keys, seed)):
        assert (fold_numbers(plan, rows) >= 0).all()
        assert not any(set(keys[train]) & set(keys[held]) for train, held in plan)
    forward = Splitter(y, "forward", keys, seed)
    for plan in [*every_plan(forward), forward.latest()]:
        assert all(keys[train].max() < keys[held].min() for train, held in plan)
    np.testing.assert_array_equal(*(fold_numbers(forward.plan(folds), rows) >= 0 for folds in (3, 10)))


def test_groups_that_decide_the_label_score_at_chance():
    random = np.random.default_rng(0)
    groups = np.repeat(range(100), 6)
    X, y = random.normal(size=(100, 4))[groups] + random.normal(0, 0.02, (600, 4)), random.integers(2, size=100)[groups]
    options = {"metric": "roc_auc", "models": ["knn", "lightgbm_vicinity", "extra_trees_axes"], "trials": 5}
    assert classifier(**options, validation="random").fit(X, y).estimate_["value"] > 0.95
    estimate = classifier(**options).fit(X, y, groups=groups).estimate_
    assert estimate["low"] < 0.5 < estimate["high"]
    assert estimate["value"] < 0.62


def test_target_encoding_does_not_see_a_rows_own_group():
    random = np.random.default_rng(0)
    groups = np.repeat(range(200), 4)
    frame = pd.DataFrame(
        {"patient": groups, "ward": [f"w{group}" for group in groups], "y": random.normal(size=200)[groups]}
    )

    def correlation(**options):
        data = problem(frame, "y", **options).dataset
        fold = Fold(data, data.splitter.plan(5)[0])
        return np.cov(fold.encodings.encoded_training(("large_means",))[:, 0], fold.training.y)[0, 1]

    assert correlation(drop="patient", validation="random") > 0.5
    assert correlation(group="patient") == pytest.approx(0, abs=1e-6)


def test_many_crowded_levels_of_noise_tell_nothing_about_a_training_row():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": [f"s{row % 200}" for row in range(20_000)], "y": random.normal(size=20_000)})
    data = problem(frame, "y").dataset
    fold = Fold(data, data.splitter.plan(5)[0])
    # A mean that included the row itself would correlate by 1/sqrt(80), or 0.11.
    assert abs(np.corrcoef(fold.encodings.encoded_training(("large_means",))[:, 0], fold.training.y)[0, 1]) < 0.03


@pytest.mark.parametrize("levels", [2, 4])
def test_later_targets_never_change_earlier_predictions(levels):
    X, y = numbers(400)
    data = problem(X.assign(day=np.arange(400) // 2, y=y), "y", order_by="day").dataset
    future = replace(data, y=np.where(np.arange(400) >= 320, -data.y, data.y))

    def stacked(each):
        plan, oof = each.splitter.plan(3), []
        for name in ("lightgbm_shallow", "linear"):
            fits = [fit_fold(PRESETS[name], Fold(each, split))[0] for split in plan]
            assert common_step(fits) is None
            oof.append(np.full((400, 1), np.nan))
            for fit, split in zip(fits, plan, strict=True):
                oof[-1][split.held] = fit.predictions[0]
        spec = StackSpec(("lightgbm_shallow", "linear"), 3, levels=levels)
        return Stacking.of(spec, METAS["blend"], each, oof).cross_validate(each.splitter.scoring_plan())[0][:, 0]

    before, after = stacked(data), stacked(future)
    assert np.isnan(before[:200]).all() and np.isfinite(before[200:]).all()
    np.testing.assert_array_equal(before[:320], after[:320])
    assert not np.allclose(before[360:], after[360:])


def test_on_drifting_data_forward_folds_come_nearer_to_the_later_loss():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(1000), "a": random.normal(size=1000)})
    y = X.a + np.cumsum(random.normal(0, 0.15, 1000)) + random.normal(0, 0.2, 1000)
    misses = []
    for order in ("day", None):
        model = regressor(models=["lightgbm_shallow", "extra_trees"], order_by=order, folds=5).fit(X[:850], y[:850])
        misses.append(abs(np.log(model.estimate_["value"] / np.sqrt(np.mean((model.predict(X[850:]) - y[850:]) ** 2)))))
    assert misses[0] < misses[1]


def test_a_long_fold_is_watched_in_part_and_predicted_in_full(monkeypatch):
    X, y = numbers(600)
    data = problem(X.assign(y=y), "y").dataset
    split = data.splitter.plan(3)[0]
    monkeypatch.setattr(loop, "WATCHED_ROWS", 50)
    monkeypatch.setattr(registry, "SHARED_ROWS", 10)
    monkeypatch.setattr("autostack.data.rows.PART_ROWS", 64)
    fold = Fold(data, split)
    for name in ("lightgbm_generated", "mlp_deep", "lightgbm_vicinity"):
        fit, model = fit_fold(PRESETS[name], fold)
        assert len(fold.watched.y) == 50 and fit.costs["step"] > 1
        np.testing.assert_allclose(fit.predictions[0], model.predict(data.rows.take(split.held)), atol=1e-6)
        assert np.corrcoef(fit.predictions[0, :, 0], data.y[split.held])[0, 1] > 0.85


def test_a_fold_column_is_followed():
    X, y = numbers()
    folds = np.arange(200) % 4
    model = regressor(folds=None, fold_column="fold").fit(X.assign(fold=folds), y)
    np.testing.assert_array_equal(model.oof_folds_, folds)
    assert model.best_spec_["folds"] == 4 and model.summary_["dropped"] == {"fold": "sets the folds"}


@pytest.mark.parametrize(
    "name", ["linear", "lightgbm_shallow", "mlp_deep", "gaussian_process_even", "random_forest", "extra_trees_axes"]
)
def test_weights_reach_the_learners_the_meta_learner_and_the_metric(name):
    X, _ = numbers(300)
    heavy = np.arange(300) % 2 == 0
    y, weights = np.where(heavy, 3 + X.a, -3 - X.a), np.where(heavy, 100.0, 0.01)
    model = regressor(models=name, trials=1).fit(X, y, sample_weight=weights)
    assert np.abs(model.oof_members_.iloc[:, 0] - (3 + X.a)).mean() < 1.2
    assert np.abs(model.predict(X) - (3 + X.a)).mean() < 0.8
    assert model.best_score_ == pytest.approx(np.sqrt(np.average((model.oof_predictions_ - y) ** 2, weights=weights)))


def test_a_learner_without_weights_is_named(caplog):
    X, y = numbers()
    regressor(models=[("plain", KNeighborsRegressor())], trials=1).fit(X, y, sample_weight=np.linspace(1, 2, 200))
    assert "plain takes no sample weights" in caplog.text


def noisy_trials(specs, noise):
    """Trials of predictions that miss by `noise`, all scored by one scorer."""
    X, y = numbers(300)
    found = problem(X.assign(y=y), "y")
    scorer, random, trials = Scorer(found.dataset, found.metric), np.random.default_rng(0), []
    for number, (spec, size) in enumerate(zip(specs, noise, strict=True)):
        misses = random.normal(size=(300, 1))
        predicted = found.dataset.y[:, None] + size * misses / (misses.std() if size != 1.01 else 1)
        metrics = {"latency_ms": 1, "fold_models": len(spec.models)}
        trials.append(
            Trial(
                number,
                spec,
                score=scorer.score(predicted),
                metrics=metrics,
                resampled=pack_scores(scorer.resampled(predicted, predicted)),
            )
        )
    return trials


def test_on_a_long_table_scores_vary_as_all_its_rows_would():
    X, y = numbers(160_000)
    found = problem(X.assign(y=y), "y")
    scorer = Scorer(found.dataset, found.metric)
    predicted = found.dataset.y[:, None] + np.random.default_rng(1).normal(size=(160_000, 1))
    scores = scorer.resampled(predicted, predicted)[0]
    assert scores.mean() == pytest.approx(scorer.score(predicted))
    assert scores.std() == pytest.approx(1 / np.sqrt(2 * 160_000), rel=0.15)  # an RMSE's standard error


def test_the_estimate_undoes_the_luck_of_the_best_of_many():
    trials, selector = (
        noisy_trials([StackSpec((str(number),), 5) for number in range(60)], [1.01] * 60),
        Selector(False, False),
    )
    winner = selector.winner(trials)
    estimate = selector.estimate(trials, winner, None, 300, 150)
    assert winner.score < 0.94
    assert estimate["low"] < 1.01 < estimate["high"]
    assert estimate["value"] > winner.score + 0.03


def test_noise_is_estimated_at_chance():
    random = np.random.default_rng(0)
    model = classifier(trials=10).fit(random.normal(size=(200, 5)), random.integers(2, size=200))
    assert model.estimate_["value"] > 0.68


def test_with_two_given_folds_training_rows_still_get_target_means():
    random = np.random.default_rng(0)
    shops = random.integers(50, size=1000)
    frame = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "half": np.arange(1000) % 2, "y": shops / 7})
    data = problem(frame, "y", fold_column="half").dataset
    fold = Fold(data, data.splitter.plan(2)[0])
    training, held = (
        each(("large_means",))[:, 0] for each in (fold.encodings.encoded_training, fold.encodings.encoded_held)
    )
    assert np.corrcoef(training, fold.training.y)[0, 1] > 0.95
    assert held.std() == pytest.approx(training.std(), rel=0.2)
