import itertools
import math

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from helpers import classifier, customers, regressor, run, shown
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd")).assign(kind=random.choice(list("xyz"), rows))
    return X, 2 * X.a + X.b * X.c + (X.kind == "x") + 0.2 * random.normal(size=rows)


def exact_values(predict, row, background):
    names = list(background)
    subsets = [frozenset(each) for size in range(len(names) + 1) for each in itertools.combinations(names, size)]
    worth = {each: predict(background.assign(**{name: row[name] for name in each})).mean() for each in subsets}
    return [
        sum(
            (worth[each | {name}] - worth[each]) / (len(names) * math.comb(len(names) - 1, len(each)))
            for each in subsets
            if name not in each
        )
        for name in names
    ]


def test_effects_agree_with_exact_shapley_values():
    X, y = table(800, 0)
    model, new = regressor(models="lightgbm_shallow,mlp_deep", trials=2).fit(X, y), table(4, 1)[0]
    effects = model.explain(new)
    exact = [exact_values(model.predict, row, X) for _, row in new.iterrows()]
    assert np.abs(effects[list(X)].to_numpy() - exact).max() < 0.05 * model.predict(X).std()
    np.testing.assert_allclose(effects.sum(axis=1), model.predict(new))
    assert np.ptp(effects.base) < 1e-4 and effects.base[0] == pytest.approx(y.mean(), abs=0.15)
    assert model.importance_.index[0] == "a" and model.importance_.index[-1] == "d"


def test_a_column_that_is_not_used_gets_nothing():
    X, y = table(300, 0)
    own = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), DecisionTreeRegressor(max_depth=5))
    effects = regressor(models=[("own", own)], trials=1).fit(X.assign(c=X.a + 0.1 * X.c), y).explain(X[:10])
    assert np.abs(effects[["c", "d", "kind"]]).to_numpy().max() < 1e-9 < effects.a.abs().mean()


def test_many_classes_add_up_to_the_predicted_class():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = classifier().fit(X, y)
    effects = model.explain(X[::15])
    assert list(effects.index) == list(X.index[::15])
    np.testing.assert_allclose(effects.sum(axis=1), model.predict_proba(X[::15]).max(axis=1))
    assert effects.groupby(model.predict(X[::15])).base.std().max() < 1e-4


def test_a_text_is_one_reason():
    random = np.random.default_rng(0)
    happy, words = random.random(300) < 0.5, [f"word{number}" for number in range(80)]
    texts = [" ".join([*random.choice(words, 8), "lovely" if each else "awful"]) for each in happy]
    X = pd.DataFrame({"review": texts, "size": random.normal(size=300)})
    model = classifier(models="linear", trials=1).fit(X, happy)
    assert ((model.explain(X[:20]).review > 0.2) == happy[:20]).all() and model.importance_["review"] > 0.8


def test_reasons_reach_files_and_mlflow(searched, tmp_path):
    new = customers(5, seed=3).drop(columns="churn")
    new.to_csv("new.csv", index=False)
    run("export", "--out", tmp_path / "model", cwd=searched)
    run("predict", tmp_path / "model", "new.csv", "--out", "out.csv", "--explain", 2)
    written, served = pd.read_csv("out.csv"), mlflow.pyfunc.load_model(str(tmp_path / "model"))
    assert list(written) == ["customer_id", "churn", "reason_1", "effect_1", "reason_2", "effect_2"]
    assert (written.effect_1.abs() >= written.effect_2.abs()).all() and set(written.reason_1) <= set(new)
    np.testing.assert_allclose(served.predict(new, {"explain": 2}).effect_1, written.effect_1, atol=1e-6)
    importance = shown(cwd=searched)["importance"]
    assert next(iter(importance)) == "age" and sum(importance.values()) == pytest.approx(1)
