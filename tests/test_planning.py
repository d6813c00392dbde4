"""The planner, the cost model and selection, each on its own."""

import math
from concurrent.futures import wait
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, customers, numbers, problem, wait_for
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from autostack.crossfit import jobs
from autostack.crossfit.block import Block
from autostack.crossfit.cache import FitCache
from autostack.crossfit.runner import PREFETCHING_SLOTS, Runner
from autostack.execution.executors import InlineExecutor
from autostack.execution.workers import WorkerError
from autostack.learners.presets import PRESETS, SPACES
from autostack.meta.learners import METAS, own_meta
from autostack.search.catalog import MemberCatalog
from autostack.search.costs import ALIKE, KIN, SAME, UNLIKE, UNTRIED, Costs
from autostack.search.planner import FOLD_COUNTS, Planner
from autostack.search.scheduler import gain_from_mixing
from autostack.search.selection import Selector, pack_scores
from autostack.search.trial import Trial
from autostack.stack.levels import Stacking
from autostack.stack.scoring import Scorer
from autostack.stack.spec import StackSpec


def done(name, folds=5, copy=0, seconds=1.0):
    return Block(name, folds, copy, state="done", costs={"seconds": seconds})


def planning(blocks, names, rows=2_000, timed=True, **options):
    X, y = numbers(rows)
    data = problem(X.assign(y=y, g=np.arange(rows) % 50), "y", **options).dataset
    catalog = MemberCatalog(blocks, lambda name, _: PRESETS[name])
    costs = Costs(data, catalog, timed)
    return Planner({name: PRESETS[name] for name in names}, catalog, costs, FOLD_COUNTS, data.splitter), costs


def test_the_first_block_is_lightgbm_unless_time_is_too_short_for_it():
    planner, _ = planning([], ["linear", "lightgbm", "gaussian_process_sum"])
    assert [planner.best_offer({}, seconds).block.learner for seconds in (100, 0.01)] == ["lightgbm", "linear"]


@pytest.mark.parametrize(("leader", "sibling"), [("mlp", "mlp_deep"), ("lightgbm", "lightgbm_shallow")])
def test_a_family_with_weight_gets_its_next_preset(leader, sibling):
    planner, _ = planning([done("mlp", 10), done("lightgbm", 10)], ["mlp", "mlp_deep", "lightgbm", "lightgbm_shallow"])
    assert planner.best_offer({"mlp": 0, "lightgbm": 0} | {leader: 1.0}, 100).block.learner == sibling


def test_only_a_member_with_weight_gets_more_folds_and_then_more_seeds():
    blocks, shares = [done("lightgbm"), done("mlp")], {"lightgbm": 1.0, "mlp": 0.0}
    for expected in (Block("lightgbm", 10), Block("lightgbm", 10, copy=1)):
        assert planning(blocks, shares)[0].best_offer(shares, 100).block == expected
        blocks.append(expected)


def test_nothing_is_offered_that_failed_or_cannot_finish():
    blocks, shares = [done("linear", 10), done("lightgbm"), Block("lightgbm", 10, state="failed")], {"lightgbm": 1.0}
    planner, costs = planning(blocks, ["linear", "lightgbm", "extra_trees"])
    seconds = costs.of_block(Block("extra_trees", 5))
    assert planner.best_offer(shares, seconds / 2) is None
    assert planner.best_offer(shares, seconds * 2).block.learner == "extra_trees"


@pytest.mark.parametrize(("seconds", "folds"), [(0.1, 3), (10, 5), (1_000, 10)])
def test_the_opening_fold_count_follows_the_time(seconds, folds):
    planner, _ = planning([], ["lightgbm"])
    planner.open_with(seconds)
    assert planner.folds_for(PRESETS["lightgbm"]) == folds


def test_leaving_one_out_takes_few_folds_and_is_not_done_among_groups():
    counts = [
        planning([], [], 4_000, **each)[0].folds_for(PRESETS["gaussian_process"]) for each in ({}, {"group": "g"})
    ]
    assert counts == [2, 5]


def test_the_clock_corrects_a_learners_cost_most_and_only_in_a_timed_search():
    slow = [done("mlp", seconds=20 * planning([], [])[1].nominal(PRESETS["mlp"], 5))]

    def factors(timed):
        costs = planning(slow, [], timed=timed)[1]
        return [
            costs.predicted(PRESETS[name], 5) / costs.nominal(PRESETS[name], 5)
            for name in ("mlp", "mlp_deep", "linear")
        ]

    same, kin, other = factors(timed=True)
    assert 18 < same <= 20 and same > kin > 1.5 * other
    assert factors(timed=False) == [1, 1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_a_costs_correction_is_the_weighted_geometric_mean_of_the_overruns(seed):
    generator, names = np.random.default_rng(seed), ["mlp", "mlp_deep", "linear", "lightgbm", "extra_trees"]
    finished = [done(name, seconds=generator.uniform(0.1, 30)) for name in generator.choice(names, 12)]
    costs = planning(finished, [], timed=True)[1]
    others = [PRESETS[block.learner] for block in finished]
    ratios = [block.costs["seconds"] / costs.nominal(PRESETS[block.learner], 5) for block in finished]

    def weight(one, other):
        alike = KIN if other.family == one.family else ALIKE if other.staged == one.staged else UNLIKE
        return SAME if other is one else alike

    for learner in map(PRESETS.get, [*names, "xgboost"]):
        factor = gmean([costs.slowness, *ratios], weights=[UNTRIED, *(weight(learner, other) for other in others)])
        assert costs.predicted(learner, 5) == pytest.approx(factor * costs.nominal(learner, 5))


def test_the_costs_of_many_learners_take_as_many_passes_over_the_blocks_as_that_of_one():
    planner, costs = planning([done("mlp"), done("linear")], [], timed=True)
    passes = []

    class Counted(list):
        def __iter__(self):
            passes.append(1)
            return super().__iter__()

    learners = [PRESETS[name] for name in ("mlp", "linear", "lightgbm", "gaussian_process")]
    expected = [costs.predicted(learner, planner.folds_for(learner)) for learner in learners]
    planner._catalog._blocks = Counted(planner._catalog)
    assert planner.seconds_for_each(learners * 50) == expected * 50
    assert len(passes) == 2


@pytest.mark.parametrize("name", ["lightgbm", "gaussian_process_sum", "mlp", "extra_trees", "linear"])
def test_a_cost_grows_with_rows_and_folds(name):
    small, large = (planning([], [], rows)[1] for rows in (500, 5_000))
    assert small.nominal(PRESETS[name], 5) < min(small.nominal(PRESETS[name], 10), large.nominal(PRESETS[name], 5))


def test_a_member_stands_on_its_most_folds_with_all_its_seeds():
    blocks = [done("mlp"), done("mlp", copy=1), done("mlp", 10), done("linear"), Block("linear", 10), done("knn", 10)]
    catalog = MemberCatalog(blocks, lambda name, _: PRESETS[name])
    assert catalog.members() == {"mlp": 10, "linear": 5, "knn": 10}
    assert catalog.members(5) == {"mlp*2": 5, "linear": 5}


def test_a_member_is_judged_by_what_it_adds_and_not_by_its_own_score():
    shared, own = np.random.default_rng(0).normal(size=(2, 2_000, 1))
    near_copy, worse_but_different = 1.05 * shared, 1.5 * own
    assert gain_from_mixing(np.square, shared, near_copy) < 0 < gain_from_mixing(np.square, shared, worse_but_different)


def scored(number, lead, smooth_lead=None, members="all", widest=False, score=0.5):
    """A trial that is `lead` standard errors of the paired difference ahead of one with a lead of zero."""
    base, own = np.random.default_rng(0).normal(size=(2, 200))
    noise = 0.02 * base + 0.01 * own / own.std() * bool(lead)
    leads = np.array([[lead], [lead], [lead if smooth_lead is None else smooth_lead]])
    values = score - 0.01 * leads
    trial = Trial(number, StackSpec(("a",), 5), score=values[0, 0], loss=values[2, 0], params={"members": members})
    return replace(
        trial, metrics={"latency_ms": 1}, resampled=pack_scores(values + noise), shares={"a": 1} if widest else {}
    )


@pytest.mark.parametrize(
    ("rival", "rough", "wins"),
    [
        (scored(1, 1.8), False, False),
        (scored(1, 2.2), False, True),
        (scored(1, 4.5, members="heaviest 1"), False, False),
        (scored(1, 5.5, members="heaviest 1"), False, True),
        (scored(1, 5.0, smooth_lead=1.0), True, False),
        (scored(1, 0.5, smooth_lead=5.0), True, False),
        (scored(1, 1.5, smooth_lead=2.5), True, True),
    ],
)
def test_the_widest_stack_wins_unless_clearly_beaten(rival, rough, wins):
    assert Selector(False, rough).winner([scored(0, 0, widest=True), rival]).number == wins


def test_a_tuned_member_joins_the_widest_stack_only_by_a_clear_gain():
    X, y = numbers()
    trials = classifier(trials=20, models=["lightgbm"]).fit(X, y > 0).summary_["trials"]
    tuned = [trial for trial in trials if "family" in trial["params"] and trial["state"] == "complete"]
    unclear = {trial["added"][0]: trial["number"] for trial in tuned if trial["metrics"]["lead"] <= 2}
    assert unclear and all(name not in trial["models"] for name in unclear for trial in trials[unclear[name] + 1 :])


def test_the_interval_narrows_with_the_test_set_and_chance_skill_is_discounted():
    trial, selector = scored(0, 0, widest=True), Selector(False, False)
    widths = [
        each["high"] - each["low"]
        for rows in (100, 1_000, 10**9)
        for each in [selector.estimate([trial], trial, None, 1_000, rows)]
    ]
    assert np.array(widths) / widths[-1] == pytest.approx([math.sqrt(11), math.sqrt(2), 1], rel=0.02)
    by_chance, clear = (selector.estimate([trial], trial, baseline, 1_000, 500)["value"] for baseline in (0.52, 1.5))
    assert (by_chance, clear) == pytest.approx((0.52, 0.5), abs=0.002)


def test_the_pool_is_no_worse_than_a_nearly_perfect_member():
    random = np.random.default_rng(0)
    y = random.integers(10, size=1_500)
    found = problem(pd.DataFrame({"x": random.normal(size=1_500), "y": y}), "y", task="multiclass")
    data, scorer = found.dataset, Scorer(found.dataset, found.metric)
    # Each member's scores are the exact log-likelihoods of a noisy look at the class.
    raised = [np.exp(gap * (gap * np.eye(10)[y] + random.normal(size=(1_500, 10)))) for gap in (4.8, 1, 0.5)]
    members = [each / each.sum(axis=1, keepdims=True) for each in raised]
    pooled = Stacking.of(StackSpec(("a", "b", "c"), 5), METAS["pool"], data, members).cross_validate(scorer.plan)[0]
    assert scorer.loss(pooled) < 1.02 * scorer.loss(members[0]) < 0.02


def test_deep_stacks_and_stopping_rounds_learn_nothing_from_grouped_noise():
    random = np.random.default_rng(0)
    groups = np.arange(900) // 6
    X, y = random.normal(size=(150, 6))[groups] + random.normal(0, 0.02, (900, 6)), random.integers(2, size=150)[groups]
    models = ["lightgbm_vicinity", "lightgbm_generated", "mlp_deep", "gaussian_process_sum"]
    model = classifier(trials=8, models=models, levels=[3, 4], metric="roc_auc").fit(X, y, groups=groups)
    assert model.leaderboard_.score.max() < 0.63 and model.leaderboard_.log_loss.min() > 0.66


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_linear_meta_learner_cannot_read_a_rows_target_from_its_oof_prediction(classes):
    """The target is noise, and the member is least squares that leaves one row out."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(400, 60)), random.integers(classes, size=400) if classes else random.normal(size=400)
    data = problem(pd.DataFrame(X).add_prefix("x").assign(y=y), "y").dataset
    targets, design = data.task.as_columns(data.y), np.column_stack([X, np.ones(400)])
    hat = design @ np.linalg.pinv(design)
    left_out = targets - (targets - hat @ targets) / (1 - hat.diagonal()[:, None])

    def loss(edition):
        spec = StackSpec(("a",), 5, meta="linear", passthrough=True, edition=edition)
        predicted = Stacking.of(spec, METAS["linear"], data, [left_out]).cross_validate(data.splitter.scoring_plan())[0]
        return data.task.errors(data.y, predicted).mean()

    constant = data.task.errors(data.y, np.tile(targets.mean(axis=0), (400, 1))).mean()
    assert loss(edition=2) < 0.9 * constant < constant < loss(edition=3)


@pytest.mark.parametrize(
    ("estimator", "gets_it"),
    [
        (Ridge(), False),
        (SVR(), False),
        (MLPRegressor(), False),
        (XGBRegressor(booster="gblinear"), False),
        (VotingRegressor([("tree", DecisionTreeRegressor()), ("ridge", Ridge())]), False),
        (DecisionTreeRegressor(), True),
        (RandomForestRegressor(), True),
        (HistGradientBoostingRegressor(), True),
        (LGBMRegressor(), True),
        (XGBRegressor(), True),
    ],
    ids=lambda each: type(each).__name__,
)
def test_your_own_meta_learner_gets_passthrough_only_if_it_is_made_of_trees(estimator, gets_it):
    nested = make_pipeline(StandardScaler(), make_pipeline(estimator))
    for wrapped in (estimator, nested, GridSearchCV(nested, {}), BaggingRegressor(estimator)):
        assert own_meta("own", wrapped).flexible == gets_it


def test_spare_workers_fit_ahead_and_change_no_result():
    data, learner = problem(customers(120), target="churn").dataset, PRESETS["linear"]
    started = []

    class Counting(InlineExecutor):
        def run(self, job, timeout):
            started.append(job.__self__.fold)
            if len(started) == 1 and self.slots:
                raise WorkerError("it was stopped", transient=True)
            return super().run(job, timeout)

    def fitted(slots):
        started.clear()
        executor = Counting(data)
        executor.slots = slots
        with Runner(data, "table", FitCache(Path(str(slots))), executor) as runner:
            pending = runner.submit(Block("linear", 3), learner, first=())
            runner.prefetch(pending)
            wait_for(lambda: runner.spare_slots == slots // 2)
            ahead = sorted(started)
            assert not pending.settled and not pending.failure
            runner.release(pending)
            wait(pending.futures.values())
            return ahead, len(started), runner.collect(pending)

    (none, usual, expected), (ahead, fits, oof) = fitted(0), fitted(PREFETCHING_SLOTS)
    assert (none, usual) == ([], 3)
    assert (ahead, fits) == ([0, 1, 2], 4)  # only the one that failed is made again
    np.testing.assert_allclose(oof, expected, atol=1e-6)


@pytest.mark.parametrize("small_bytes", [0, 4e6])
def test_a_fit_is_the_same_whatever_the_worker_kept_from_earlier_ones(small_bytes, monkeypatch):
    monkeypatch.setattr(jobs, "SMALL_TABLE_BYTES", small_bytes)
    data = problem(customers(200), target="churn").dataset

    def predictions(key, name):
        return jobs.Job(f"{key} {small_bytes}", PRESETS[name], 3, 1, 0)(data)[0].predictions

    alone = predictions("alone", "lightgbm_generated")
    predictions("second", "lightgbm_cautious")
    encoders = dict(jobs._recent.encoders[3, 1, None].by_name)
    np.testing.assert_array_equal(predictions("second", "lightgbm_generated"), alone)
    assert all(jobs._recent.encoders[3, 1, None].by_name[name] is each for name, each in encoders.items())
    assert bool(jobs._recent.folds) == bool(small_bytes)


def test_a_worker_counts_the_rows_that_a_kept_encoder_holds():
    jobs.Job("vicinity", PRESETS["lightgbm_vicinity"], 3, 1, 0)(problem(customers(200), target="churn").dataset)
    kept = jobs._recent.encoders[3, 1, None]
    assert kept.nbytes >= kept.from_inner_splits["vicinity"].nbytes + 3 * kept.by_name["vicinity"].seen.nbytes


@pytest.mark.parametrize(("encoding", "rows"), [("curves", 100_000), ("means", 200_000), ("ranged", 200_000)])
def test_a_tuned_network_trains_on_as_many_rows_as_its_encoding_allows(encoding, rows):
    assert SPACES["mlp"].learner("mlp_1", {"params": {"depth": 2, "width": 64}, "encoding": encoding}).most_rows == rows
