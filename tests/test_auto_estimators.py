"""AutoStackClassifier and AutoStackRegressor."""

import os
import pickle
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, classifier, customers, mlflow_runs, numbers, regressor, shown
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import median_absolute_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import autostack
from autostack import AutoStackClassifier, InputError
from autostack.crossfit.runner import PREFETCHING_SLOTS
from autostack.export import folder as export_folder

EXEMPT = {
    "check_sample_weight_equivalence_on_dense_data": "copies of a row fall into different folds; a weighted row cannot"
}
CHECKED = {"trials": 1, "models": "linear", "jobs": 1}


@parametrize_with_checks([classifier(**CHECKED), regressor(**CHECKED)], expected_failed_checks=lambda _: EXEMPT)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_api_chooses_the_same_stack_as_the_command_line(searched):
    frame = pd.read_csv(searched / "train.csv", dtype={"agent": str})
    model = AutoStackClassifier(tracking=False, verbose=False, jobs=PREFETCHING_SLOTS).fit(
        frame.drop(columns="churn"), frame.churn
    )
    theirs = shown(cwd=searched)
    assert [(trial["models"], trial["score"]) for trial in model.summary_["trials"]] == [
        (trial["models"], trial["score"]) for trial in theirs["trials"]
    ]
    assert model.estimate_["value"] == theirs["estimate"]["value"]
    assert (model.estimate_["test_rows"], theirs["estimate"]["test_rows"]) == (200, 120)
    assert model.leaderboard_.trial[0] == theirs["best"]["number"]
    assert os.listdir() == []


def test_pipeline_pickle_and_repr():
    X, y = numbers()
    pipeline = make_pipeline(StandardScaler(), regressor()).fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X))
    assert "Estimate for new rows" in pipeline[-1]._repr_html_()
    assert pipeline[-1].oof_predictions_.shape == (200,)


def test_an_unpickled_estimator_exports_with_the_versions_and_predictions_of_its_new_home(monkeypatch):
    model = regressor().fit(*numbers())
    model.export("here")
    moved = pickle.loads(pickle.dumps(model))
    outputs = export_folder._check_outputs
    monkeypatch.setattr(export_folder, "_check_outputs", lambda *arguments: outputs(*arguments) + 1)
    monkeypatch.setattr(export_folder, "_installed", lambda package: "99")
    moved.export("there")
    here, there = (export_folder.read_part(Path(name), export_folder.MANIFEST) for name in ("here", "there"))
    np.testing.assert_allclose(there["check"], np.array(here["check"]) + 1)
    assert here["versions"]["numpy"] == np.__version__
    assert there["versions"] == dict.fromkeys(here["versions"], "99")


def test_parallel_clones_do_not_collide():
    X, y = numbers()
    model = regressor(tracking=True, name="shared", jobs=1)
    assert cross_val_score(model, X, y, cv=2, n_jobs=2, error_score="raise").min() > 0.5
    assert sorted(path.parent.name for path in Path().glob("mlruns/searches/*/search.json")) == ["shared", "shared-2"]
    assert [run.info.status for run in mlflow_runs(".")[1]] == ["FINISHED"] * 8


def test_own_learners_meta_learner_and_metric():
    X, y = numbers()
    model = regressor(models=["knn", ("ridge", Ridge())], metas={"mine": Ridge(0.1)}, metric=median_absolute_error).fit(
        X, y
    )
    assert (model.best_spec_["meta"], model.summary_["metric"]) == ("mine", "median_absolute_error")
    assert "ridge" in model.best_spec_["models"]
    assert model.best_score_ == pytest.approx(
        median_absolute_error(y, model.oof_predictions_, sample_weight=np.ones(200))
    )
    np.testing.assert_array_equal(autostack.load(model.export("model")).predict(X), model.predict(X))


def test_own_pipelines_get_the_table_and_members_need_no_probabilities():
    frame = customers()
    by_name = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["age"])), LogisticRegression()
    )
    model = classifier(models={"named": by_name, "margin": LinearSVC()}).fit(frame.drop(columns="churn"), frame.churn)
    assert not model.summary_["failed_learners"]
    new = customers(seed=1)
    assert model.score(new, new.churn) > 0.72


def test_a_script_without_a_main_guard_with_autologging_and_an_active_run():
    script = f"""
        import mlflow, numpy as np
        from sklearn.linear_model import Ridge
        from autostack import AutoStackRegressor, StackRegressor

        class Shifted(Ridge):
            def predict(self, X):
                return super().predict(X) + 0.01

        mlflow.set_tracking_uri("sqlite:///mine.db")
        mlflow.sklearn.autolog(log_models=False)
        X = np.random.default_rng(0).normal(size=(100, 3))
        y = X.sum(axis=1)
        with mlflow.start_run() as mine:
            options = {QUICK} | dict(models=[Shifted()], tracking=True, tracking_uri="sqlite:///ours.db", trials=4)
            assert AutoStackRegressor(**options).fit(X, y).score(X, y) > 0.9
            StackRegressor([("ridge", Ridge())]).fit(X, y)
            assert mlflow.active_run().info.run_id == mine.info.run_id
        assert mlflow.get_tracking_uri() == "sqlite:///mine.db"
        runs = mlflow.search_runs(search_all_experiments=True, output_format="list")
        assert [(run.data.params, run.data.metrics) for run in runs] == [({{}}, {{}})], runs
        Ridge().fit(X, y)
        assert len(mlflow.search_runs(search_all_experiments=True)) == 2
    """
    Path("script.py").write_text(textwrap.dedent(script))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(mlflow_runs(".", f"sqlite:///{Path('ours.db').resolve()}")[1]) == 5


def test_predictions_made_elsewhere_join_and_are_checked():
    X, y = numbers(300)
    theirs = y + np.random.default_rng(5).normal(0, 0.3, 300)
    model = regressor().fit(X, y, external={"net": theirs})
    assert model.stack_.weights()["net"] > 0.7
    assert np.abs(model.predict(X, external={"net": theirs}) - y).mean() < 0.3
    with pytest.raises(InputError, match="'net', which was made elsewhere"):
        model.predict(X)
    with pytest.raises(InputError, match="out of order"):
        regressor().fit(X, y, external={"net": theirs[::-1]})
    with pytest.raises(InputError, match="299 rows"):
        regressor().fit(X, y, external={"net": theirs[1:]})


@pytest.mark.parametrize("levels", [3, 4])
def test_deeper_stacks_predict_and_export(levels):
    X, y = numbers(300)
    model = regressor(levels=levels, trials=2).fit(X, y)
    assert model.best_spec_["levels"] == levels and len(model.stack_.meta.middle) == levels - 2
    assert model.score(*numbers(300, seed=1)) > 0.7
    np.testing.assert_array_equal(autostack.load(model.export("model")).predict(X), model.predict(X))


def test_a_latency_limit_constrains_the_winner():
    X, y = numbers()
    slow = make_pipeline(FunctionTransformer(lambda x: (time.sleep(0.05), x)[1]), PolynomialFeatures(), Ridge())
    options = {"models": ["linear", ("slow", slow)], "trials": 4}
    assert regressor(**options).fit(X, y).stack_.weights()["slow"] > 0.5
    assert list(regressor(**options, max_latency_ms=100).fit(X, y).stack_.members) == ["linear"]
    with pytest.raises(InputError, match="No stack met max_latency_ms="):
        classifier(max_latency_ms=0.001).fit(X, y > 0)
