import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, customers, numbers, regressor, run
from sklearn.tree import DecisionTreeRegressor

import autostack
from autostack import InputError
from autostack.data.dates import DATE_PARTS, date_parts
from autostack.errors import SearchError

onnxruntime = pytest.importorskip("onnxruntime")


def answers(file, frame):
    """By the file's metadata alone."""
    session, inputs = onnxruntime.InferenceSession(str(file)), {}
    for name, kind in json.loads(session.get_modelmeta().custom_metadata_map["inputs"]).items():
        cells = frame[name]
        if kind == "date":
            cells = (pd.to_datetime(cells) - pd.Timestamp(0)).dt.total_seconds()
        if kind == "boolean":
            cells = cells.map({"yes": 1, "no": 0})
        inputs[name] = cells.fillna("").to_numpy(object) if kind in ("category", "text") else cells.to_numpy(float)
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))


def messy(rows):
    frame = customers(rows, seed=1).drop(columns="churn")
    frame["city"] = frame.city.where(frame.index % 3 > 0, frame.city.str.upper()).replace({"Málaga": "Oslo"})
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)


@pytest.mark.parametrize("rows", [1, 33, 200])
def test_a_searched_stack_gives_the_same_answers(searched, exported, rows):
    stack, frame = autostack.load(exported / "model"), messy(rows)
    given = answers(exported / "model.onnx", frame)
    np.testing.assert_allclose(given["probabilities"], stack.predict_proba(frame), atol=1e-5)
    assert list(given["prediction"]) == list(stack.predict(frame))
    assert [list(stack.classes_[row < 0.9]) for row in given["set_coverage"]] == stack.predict_set(frame, 0.9)


@pytest.fixture(scope="module")
def exported(searched, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    run("export", "--out", folder / "model", "--onnx", folder / "model.onnx", "--min-recall", 0.95, cwd=searched)
    return folder


@pytest.mark.parametrize("meta", ["pool", "blend", "greedy", "linear", "lightgbm", "forest"])
@pytest.mark.parametrize("task", ["binary", "ordered", "rmsle", "poisson"])
def test_every_meta_learner_and_level(meta, task):
    X, y = numbers(150)
    options = {"metas": meta, "levels": 3 if meta in ("pool", "forest") else 2, "trials": 4}
    if task in ("binary", "ordered"):
        y = y > 0 if task == "binary" else np.digitize(y, [-1, 1])
        model = classifier(metric="f1" if task == "binary" else "quadratic_kappa", **options).fit(X, y)
    else:
        model = regressor(metric=task, **options).fit(X, np.exp(y / 3))
    new = numbers(40, seed=1)[0]
    given = answers(model.export(onnx="model.onnx"), new)
    np.testing.assert_allclose(given["prediction"], model.predict(new), rtol=1e-4)


def test_exposure_trend_constraints_and_quantiles():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=600), "price": random.normal(size=600)})
    X["hours"] = random.uniform(1, 9, 600)
    y = random.poisson(X.hours * np.exp(X.index / 300 - X.price / 3))
    options = {"order_by": "day", "exposure": "hours", "monotone": {"price": "down"}}
    model = regressor(models="lightgbm_growth,linear_additive_growth", **options).fit(X[:500], y[:500])
    given = answers(model.export(onnx="model.onnx"), X[500:])
    np.testing.assert_allclose(given["prediction"], model.predict(X[500:]), rtol=1e-5)
    np.testing.assert_allclose(given["quantiles"][:, [2, 6]], model.predict_interval(X[500:], 0.8))


@pytest.mark.parametrize("alone", [True, False])
def test_text_in_any_script(alone):
    random = np.random.default_rng(0)
    words = [
        "Très",
        "ÉTÉ",
        "straße",
        "Хорошо",
        "好",
        "吃",
        "😀",
        "it's",
        "x_1",
        "42",
        "अच्छा",
        *(f"W{n}" for n in range(30)),
    ]
    texts = [
        "".join(word + random.choice([" ", ", ", "!\n", " — "]) for word in random.choice(words, 9)) for _ in range(300)
    ]
    X = pd.DataFrame({"review": texts} | ({} if alone else {"title": texts[::-1], "stars": random.normal(size=300)}))
    y = X.review.str.contains("Хорошо|好")
    model = classifier(models="linear,linear_words,lightgbm_shallow", types={"review": "text"}).fit(X, y)
    new = X[:50].assign(review=[None, "?!", "unheard of", *texts[3:50]])
    for frame in (new, new[:1]):
        given = answers(model.export(onnx="model.onnx"), frame)
        np.testing.assert_allclose(given["probabilities"], model.predict_proba(frame), atol=1e-5)


def test_a_gaussian_process_in_cells():
    X, y = numbers(3200)
    model = regressor(models="gaussian_process_dense", trials=1, folds=2).fit(X, y)
    for frame in (X[:1], X[:70]):
        np.testing.assert_allclose(
            answers(model.export(onnx="model.onnx"), frame)["prediction"], model.predict(frame), atol=1e-5
        )


def test_date_parts_agree_with_the_calendar():
    seconds = np.random.default_rng(0).integers(-9e9, 9e9, 20_000)
    dates = pd.to_datetime(seconds, unit="s")
    expected = [seconds / 86_400, *(getattr(dates, part) for part in DATE_PARTS[1:])]
    np.testing.assert_allclose(date_parts(seconds * 1.0, DATE_PARTS, 0).T, expected)
    assert np.isnan(date_parts(np.array([np.nan]), DATE_PARTS, 0)).all()


def test_an_own_member_is_named_with_the_best_trial_that_converts():
    X, y = numbers(400)
    model = regressor(models=["linear", ("mine", DecisionTreeRegressor(min_samples_leaf=5))], trials=8).fit(
        X, y + 5 * (X.d > 0) * X.a
    )
    with pytest.raises(InputError, match=r"'mine' cannot be converted.*(trial=\d+|No trial)"):
        model.export("model", onnx="model.onnx")
    assert not Path("model").exists() and not Path("model.onnx").exists()


def test_a_file_that_disagrees_is_not_written(monkeypatch):
    from autostack.export.onnx.traced import _UFUNCS

    model = regressor().fit(*numbers())
    monkeypatch.setitem(_UFUNCS, np.subtract, "Add")
    with pytest.raises(SearchError, match="differ"):
        model.export(onnx="model.onnx")
    assert not Path("model.onnx").exists()


@pytest.mark.skipif(not shutil.which("npm"), reason="Node is not installed")
def test_the_node_example_of_the_docs(exported):
    page = (Path(__file__).parents[1] / "docs" / "onnx.md").read_text("utf-8")
    Path("predict.mjs").write_text(page.split("```js")[1].split("```")[0], "utf-8")
    Path("package.json").write_text("{}")
    shutil.copy(exported / "model.onnx", ".")
    subprocess.run([shutil.which("npm"), "install", "--ignore-scripts", "--no-audit", "onnxruntime-web"], check=True)
    label, *chances = json.loads(subprocess.check_output(["node", "predict.mjs"]))
    row = {"age": 41, "spend": None, "member": "yes", "joined": "2022-01-01", "city": "Köln", "agent": "007"}
    stack = autostack.load(exported / "model")
    assert label == stack.predict(row)[0] and chances == pytest.approx(stack.predict_proba(row)[0], abs=1e-5)
