"""Every preset, and our own numerical code against references."""

import tracemalloc
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from helpers import customers, numbers, problem
from numpy.linalg import slogdet
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, log_softmax
from scipy.stats import multivariate_t
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, SVR

from autostack import storage
from autostack.crossfit.loop import Fold, FoldModel, common_step, fit_fold, out_of_fold_rows
from autostack.data.folds import Splitter
from autostack.data.reading import as_table
from autostack.data.task import Task
from autostack.encoding.encoders import Members
from autostack.learners import kernels, monitor
from autostack.learners.base import TrainingData
from autostack.learners.families import discriminant, gaussian, network
from autostack.learners.families.forest import fit_forest
from autostack.learners.families.linear import fit_naive_bayes
from autostack.learners.families.proximity import fit_svm
from autostack.learners.kernels import Kernel, Matern
from autostack.learners.presets import PRESETS
from autostack.learners.weights import fit_log_linear
from autostack.meta.learners import METAS, Weighted
from autostack.search.library import Library
from autostack.stack.decision import Decision
from autostack.stack.fitted import FittedStack
from autostack.stack.levels import MetaLevels, Stacking
from autostack.stack.scoring import Scorer
from autostack.stack.spec import StackSpec
from autostack.stack.uncertainty import fit_uncertainty

NAMES = [name for name in PRESETS if not name.endswith("_log")]
ODD_HEADERS = {"age": 'age [years], "full"', "spend": "支出: é", "city": "{city}"}


def table(kind):
    frame = customers(360).rename(columns=ODD_HEADERS)
    frame.loc[::9, "支出: é"] = np.nan
    value = frame[ODD_HEADERS["age"]] + 20 * (frame["{city}"] == "Köln") + np.random.default_rng(0).normal(0, 4, 360)
    return frame.assign(
        churn={"binary": value > 55, "multiclass": np.digitize(value, [40, 55, 70]), "regression": value}[kind]
    )


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("name", NAMES)
def test_a_preset_learns_and_predicts_a_row_alike_in_any_batch(name, kind):
    if (not find_spec(PRESETS[name].package or "numpy")) or (kind == "regression" and not PRESETS[name].regresses):
        pytest.skip("not available")
    if PRESETS[name].trend and kind != "regression":
        pytest.skip("a trend is for numbers")
    frame = table(kind)
    found = problem(frame, "churn")
    data = replace(found.dataset, time_column=0)
    split = data.splitter.plan(4)[0]
    fit, model = fit_fold(replace(PRESETS[name], leave_one_out=False), Fold(data, split))
    step = common_step([fit])
    model = storage.loads(storage.dumps(model.at(step)))
    predicted, y = model.predict(data.rows.take(split.held)), data.y[split.held]
    np.testing.assert_allclose(predicted, fit.predictions[fit.checkpoint(step)], rtol=1e-4, atol=1e-5)
    baseline = np.tile(data.task.as_columns(data.y).mean(axis=0), (len(y), 1))
    assert data.task.errors(y, predicted).mean() < 0.95 * data.task.errors(y, baseline).mean()

    strangers = found.schema.conform(as_table(frame[:6].assign(**{"{city}": ["Atlantis", None, "Köln"] * 2})))
    alone = np.vstack([model.predict(strangers.take([row])) for row in range(6)])
    np.testing.assert_allclose(alone, model.predict(strangers), rtol=1e-6, atol=1e-7)

    pytest.importorskip("onnxruntime")
    from autostack.export.onnx.file import onnx_bytes

    # Making the ONNX file fails unless it agrees with the stack on these rows.
    blanks = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2).assign(agent="unseen")
    rows = found.schema.conform(as_table(pd.concat([frame[:40], blanks[40:90]], ignore_index=True)))
    alone = MetaLevels([], FoldModel([Members()], Weighted(np.ones(1), np.zeros(data.task.width))), False)
    spread = fit_uncertainty(data, data.task.as_columns(data.y).astype(float), np.arange(20))
    assert onnx_bytes(
        FittedStack(found.schema, data.task, [name], {name: [model]}, [], alone, Decision(), spread, {}, rows)
    )


@pytest.mark.parametrize("name", NAMES)
def test_held_out_labels_do_not_reach_their_own_predictions(name, monkeypatch):
    """They decide when a staged learner stops, and so which checkpoints exist, but no checkpoint's predictions."""
    monkeypatch.setattr(monitor, "KEPT_CHECKPOINTS", 99)
    pytest.importorskip(PRESETS[name].package or "numpy")
    frame = table("regression" if PRESETS[name].trend else "binary")
    data = replace(problem(frame.assign(shop=[f"s{row % 70}" for row in range(360)]), "churn").dataset, time_column=0)
    if PRESETS[name].leave_one_out:  # which it may not do among groups
        data = replace(data, splitter=replace(data.splitter, kind="grouped", keys=np.arange(360) // 2))
    split, flipped = data.splitter.plan(3)[0], data.y.copy()
    flipped[split.held] = data.y.max() - flipped[split.held]
    changed = replace(data, y=flipped, splitter=replace(data.splitter, strata=flipped))
    first, second = (fit_fold(PRESETS[name], Fold(each, split))[0] for each in (data, changed))
    shared = min(len(first.predictions), len(second.predictions))
    np.testing.assert_array_equal(first.predictions[:shared], second.predictions[:shared])


@pytest.mark.parametrize("cell_rows", [1_500, 60])
@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_a_row_left_out_gives_away_nothing_of_itself_and_helps_the_others(kind, cell_rows):
    data = problem(table(kind), "churn").dataset
    learner = replace(PRESETS["gaussian_process_sum"], params={"terms": 2, "steps": 20, "cell_rows": cell_rows})
    split = data.splitter.plan(2)[0]
    before = fit_fold(learner, Fold(data, split))[0].predictions[0]
    for place in (0, 50, 100):
        y = data.y.copy()
        y[split.held[place]] = 1 - y[split.held[place]]
        moved = np.abs(fit_fold(learner, Fold(replace(data, y=y), split))[0].predictions[0] - before).max(axis=1)
        # Three calibration weights, fitted on other rows, are all that a label can reach its own row through.
        assert moved[place] <= (0.03 if kind == "binary" else 1e-3) and moved.max() > 3 * moved[place]


def test_searched_formulas_find_a_ratio_among_many_columns():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.lognormal(size=(1_500, 30))).add_prefix("x")
    X["x21"] = X.x13 * np.where(hidden := random.random(1_500) < 0.3, 1.0, random.uniform(0.7, 1.4, 1_500))
    data = problem(X.assign(y=hidden | (X[["x0", "x1"]].sum(axis=1) > 8)), "y").dataset
    (arithmetic,) = Fold(data, data.splitter.plan(5)[0]).encodings.encoders(("arithmetic",))
    assert {13, 21} == set(arithmetic.formulas[0, 1:])


@pytest.mark.parametrize("classifies", [True, False])
def test_a_wide_table_is_screened_inside_each_fold(classifies):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 1_500))).add_prefix("x")
    noise = random.normal(size=200)

    def error_over_guessing(y):
        data = problem(X.assign(y=y > 0 if classifies else y), "y").dataset
        learner, plan = Library.parse([], []).learners(data)["linear_screened"], data.splitter.plan(3)
        oof = out_of_fold_rows([fit_fold(learner, Fold(data, split))[0] for split in plan], plan, 200)
        guess = np.tile(data.task.as_columns(data.y).mean(axis=0), (200, 1))
        return data.task.errors(data.y, oof).mean() / data.task.errors(data.y, guess).mean()

    assert error_over_guessing(2 * X.x7 - 2 * X.x900 + 0.3 * noise) < 0.6
    assert error_over_guessing(noise) > 1
    assert "linear_screened" not in Library.parse([], []).learners(problem(table("binary"), "churn").dataset)


def awkward_tables():
    X, y = numbers(40)
    words = [f"{'fine' if value > 0 else 'poor'} day number {row} here" for row, value in enumerate(y)]
    yield "six rows", X[:6].assign(y=[0, 1, 2, 0, 1, 0]), {"task": "multiclass"}
    yield "only text", pd.DataFrame({"note": words, "y": y > 0}), {}
    yield "only a category", pd.DataFrame({"kind": np.resize(["a", "b"], 40), "y": y}), {"metric": "mae"}
    yield "one value in a column", pd.DataFrame({"x": [1.5] + [np.nan] * 39, "y": np.exp(y)}), {}
    yield "huge values", (X * 1e25).assign(y=1e18 + 1e12 * y), {}
    yield "two groups", X.assign(g=y > 0, y=y > 1), {"group": "g"}
    yield "four times", X.assign(t=np.arange(40) // 10, w=np.exp(y), y=y), {"order_by": "t", "weight": "w"}


@pytest.mark.parametrize(("frame", "options"), [pytest.param(*rest, id=name) for name, *rest in awkward_tables()])
def test_every_preset_and_meta_learner_copes_with_an_awkward_table(frame, options):
    found = problem(frame, "y", **options)
    data, oof = found.dataset, []
    folds = [Fold(data, split) for split in data.splitter.plan(2)]
    for learner in Library.parse([], []).learners(data).values():
        fits = [fit_fold(learner, fold)[0] for fold in folds]
        oof.append(out_of_fold_rows(fits, data.splitter.plan(2), len(data.y), common_step(fits)))
    scorer = Scorer(data, found.metric)
    for meta in METAS.values():
        spec = StackSpec(tuple(map(str, range(len(oof)))), 2, meta.flexible, meta.name)
        predictions = Stacking.of(spec, meta, data, oof).cross_validate(scorer.plan)[0]
        assert np.isfinite(scorer.score(scorer.decide(predictions))), meta.name


def training_rows(classes):
    X, value = numbers(300)
    y = np.digitize(value, np.quantile(value, np.linspace(0, 1, classes + 1)[1:-1])) if classes else value.to_numpy()
    task = Task("multiclass", labels=list(range(classes))) if classes else Task("regression")
    return TrainingData(X.to_numpy(np.float32), y, None, task, Splitter(y)), numbers(200, seed=1)[0].to_numpy(
        np.float32
    )


def test_the_compact_forest_predicts_as_scikit_learns():
    taught, new = training_rows(3)
    oracle = ExtraTreesClassifier(criterion="entropy", random_state=0).fit(taught.x, taught.y)
    np.testing.assert_allclose(fit_forest(taught, extra=True).predict(new), oracle.predict_proba(new), atol=1e-3)


def test_a_forest_of_many_classes_stays_small():
    random = np.random.default_rng(0)
    y = random.integers(400, size=8_000)
    x = (y[:, None] + random.normal(0, 5, (len(y), 2))).astype(np.float32)
    taught = TrainingData(x, y, None, Task("multiclass", labels=list(range(400))), Splitter(y))
    forest = fit_forest(taught, extra=True, trees=5)
    assert (forest.jumps < 0).sum() <= 5 * 200
    assert np.abs(forest.predict(x[:200]).argmax(axis=1) - y[:200]).mean() < 6


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_stored_support_vectors_predict_as_libsvm(classes):
    taught, new = training_rows(classes)
    model = fit_svm(taught, c=4.0, reach=1.0)
    options = {"C": 4.0, "gamma": model.gamma, "tol": 0.01}
    expected = (SVC(**options) if classes else SVR(epsilon=0.05, **options)).fit(taught.x, taught.y).predict(new)
    if classes:
        assert (model.predict(new).argmax(axis=1) == expected).mean() > 0.96
    else:
        np.testing.assert_allclose(model.predict(new)[:, 0], expected, atol=1e-5)


def test_naive_bayes_agrees_with_scikit_learn():
    taught, new = training_rows(3)
    np.testing.assert_allclose(
        fit_naive_bayes(taught).predict(new), GaussianNB().fit(taught.x, taught.y).predict_proba(new), atol=0.12
    )


@pytest.mark.parametrize("classes", [2, 5])
def test_the_pool_reaches_the_constrained_optimum(classes):
    random = np.random.default_rng(classes)
    y, weights = random.integers(classes, size=400), random.uniform(0.5, 2, 400)
    scores = np.array([skill * np.eye(classes)[y] + random.normal(size=(400, classes)) for skill in (1, 0.5, -1)])

    def loss(theta):
        chances = log_softmax(np.tensordot(theta[:3], scores, 1) + theta[3:], axis=1)
        return -weights @ chances[np.arange(400), y]

    best = minimize(loss, np.zeros(3 + classes), bounds=[(0, None)] * 3 + [(None, None)] * classes)
    member_weights, biases = fit_log_linear(scores, y, weights, 1e-6)
    assert member_weights[2] == 0
    assert loss(np.concatenate([member_weights, biases])) == pytest.approx(best.fun, rel=2e-3)


def test_a_process_in_cells_is_close_to_the_exact_one():
    taught, new = training_rows(0)
    exact = gaussian.fit_process(taught).predict(new)
    split = gaussian.fit_process(taught, cell_rows=140)
    assert len(split.cells) == 5
    assert np.abs(split.predict(new) - exact).mean() < 0.1 * exact.std()


def test_a_wild_cell_cannot_throw_a_prediction():
    X, y = numbers()
    found = problem(X.assign(y=y), "y")
    _, model = fit_fold(PRESETS["linear"], Fold(found.dataset, found.dataset.splitter.plan(5)[0]))
    assert model.predict(found.schema.conform(as_table(X[:1].assign(a=1e12))))[0, 0] <= y.max() + 0.1 * np.ptp(y)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_networks_gradient_matches_finite_differences(classes):
    training, _ = training_rows(classes)
    sizes, rows = [4, 6, 5, training.task.width], np.arange(50)
    optimiser = network._Optimiser(training, sizes, rate=0.01, decay=0, dropout=0, noise=0, smoothing=0)
    optimiser.parameters[:] = np.random.default_rng(0).normal(0, 0.5, len(optimiser.parameters))
    optimiser._backpropagate(rows)

    def loss(parameters):
        predicted = network.Network({0: parameters}, sizes, bool(classes)).predict(training.x[rows])
        return training.task.errors(training.y[rows], predicted).mean() / (1 if classes else 2)

    np.testing.assert_allclose(optimiser.gradient, approx_fprime(optimiser.parameters.astype(float), loss), atol=1e-4)


@pytest.mark.parametrize("rotated", [False, True])
def test_the_gaussian_processs_gradient_matches_finite_differences(rotated):
    training, _ = training_rows(0)
    x, targets, weights = training.x[:40], training.targets[:40].astype(np.float32), np.linspace(0.5, 2, 40)
    stretch = np.eye(4) + 0.2 if rotated else np.array([0.5, 1, 1.5, 2])

    def kernel(theta):
        """Log linear variance and noise; each term's smoothness and amplitude logits; their stretches."""
        shapes, stretches = theta[2:6].reshape(2, 2), theta[6:].reshape(2, *stretch.shape)
        amplitudes = np.exp(log_softmax(shapes[:, 1]))
        return kernels.Kernel(
            list(map(kernels.Matern, stretches, expit(shapes[:, 0]), amplitudes, strict=True)), *np.exp(theta[:2])
        )

    def loss(theta):
        """The negative log marginal likelihood, with the signal's variance profiled out."""
        at = kernel(theta)
        covariance = at.against(x)(x) + at.linear * x @ x.T + np.diag(at.noise / weights)
        return 0.5 * (40 * np.log(targets.T @ np.linalg.solve(covariance, targets)).item() + slogdet(covariance)[1])

    theta = np.concatenate([[-2, -1, 0.3, 0.5, -0.4, 0], stretch.ravel(), 0.6 * stretch.ravel()[::-1]])
    by_stretches, by_shapes, by_shared = kernels.likelihood_gradient(kernel(theta), x, targets, weights)
    gradient = [*by_shared, *by_shapes.ravel(), *np.ravel(by_stretches)]
    np.testing.assert_allclose(gradient, approx_fprime(theta, loss, 1e-4), rtol=0.03, atol=0.03)


def test_discriminant_analysis_gives_the_t_distributions_odds():
    random = np.random.default_rng(0)
    y = random.choice([0, 1, 3], 300)
    x = (random.normal(size=(300, 3)) @ random.normal(size=(3, 3))) * (1 + y[:, None]) + y[:, None]
    training = TrainingData(x, y, None, Task("multiclass", labels=list("abcd")), None)
    scatters = {label: np.cov(x[y == label].T, ddof=0) * (y == label).sum() for label in (0, 1, 3)}
    expected = np.zeros((20, 4))
    for label, scatter in scatters.items():
        count = (y == label).sum()
        shape = (scatter + 3 * sum(scatters.values()) / 300) / (count + 3) + discriminant.LEAST_VARIANCE * np.eye(3)
        expected[:, label] = count * multivariate_t(x[y == label].mean(axis=0), shape, discriminant.FREEDOM).pdf(x[:20])
    predicted = discriminant.fit_discriminant(training).predict(x[:20])
    np.testing.assert_allclose(predicted, expected / expected.sum(axis=1, keepdims=True), atol=1e-5)


def test_a_sum_of_kernels_makes_no_copy_of_its_rows_for_each_term():
    random = np.random.default_rng(0)
    seen, dual, x = (random.normal(size=shape) for shape in ((2_000, 100), (2_000, 1), (3, 100)))
    kernel = Kernel([Matern(random.random(100) / 10, 0.5, 0.2) for _ in range(6)], 0.1, 0.01)
    tracemalloc.start()
    weighted_sum = kernel.weighted_sum(seen, dual)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * seen.nbytes
    np.testing.assert_allclose(weighted_sum(x), (kernel.against(seen)(x) + 0.1 * x @ seen.T) @ dual, atol=1e-9)
