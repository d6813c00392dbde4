"""The search through the command line: trials, tracking, resuming and the cache."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    COMMAND,
    QUICK_FLAGS,
    background,
    cached_fits,
    classifier,
    customers,
    mlflow_runs,
    numbers,
    problem,
    run,
    shown,
    trial_runs,
)
from sklearn.metrics import log_loss

import autostack
from autostack.crossfit import keys
from autostack.learners.presets import PRESETS
from autostack.workflow import project

DIMENSIONS = ("models", "folds", "fewer_folds", "passthrough", "meta", "levels")


def test_fifty_trials_are_fifty_stacks_and_every_dimension_varies(searched):
    summary = shown(cwd=searched)
    trials = summary["trials"]
    assert {trial["state"] for trial in trials} == {"complete", "pruned"}
    assert sum(trial["origin"] == "optuna" for trial in trials) >= 30
    assert len({json.dumps([trial[name] for name in DIMENSIONS]) for trial in trials}) == 50
    assert {trial["folds"] for trial in trials} == {3, 5, 10}
    assert {trial["meta"] for trial in trials} == {"blend", "pool", "greedy", "linear", "lightgbm", "forest"}
    assert {trial["passthrough"] for trial in trials} == {False, True}
    assert {trial["levels"] for trial in trials} >= {2, 3}
    assert (summary["task"], summary["metric"], list(summary["dropped"])) == ("binary", "log_loss", ["customer_id"])
    new = customers(4000, seed=5)
    loss = log_loss(new.churn, autostack.load(searched / "model").predict_proba(new))
    assert summary["estimate"]["low"] < loss < summary["estimate"]["high"]
    assert not summary["failed_learners"]


def test_each_trial_is_one_mlflow_run(searched):
    client, runs = trial_runs(searched)
    trials, y = shown(cwd=searched)["trials"], pd.read_csv(searched / "train.csv").churn
    assert [each.data.metrics.get("score") for each in runs] == [trial["score"] for trial in trials]
    assert len({each.info.run_name for each in runs}) == 50
    assert [each.data.tags["autostack.origin"] for each in runs] == [trial["origin"] for trial in trials]
    trials = [trial for trial in trials if trial["state"] == "complete"]
    last = runs[trials[-1]["number"]]
    assert last.data.params["models"] == ",".join(trials[-1]["models"])
    assert {"folds", "passthrough", "meta", "levels", "use_lightgbm", "use_mlp"} <= last.data.params.keys()
    assert {
        "score_spread",
        "accuracy",
        "gain_over_best_member",
        "seconds",
        "latency_ms",
        "size_mb",
    } <= last.data.metrics.keys()
    artifacts = Path(client.download_artifacts(last.info.run_id, "", "."))
    assert log_loss(y, pd.read_parquet(artifacts / "oof.parquet").proba_left) == pytest.approx(
        trials[-1]["score"], rel=1e-5
    )
    assert json.loads((artifacts / "members.json").read_text()) == trials[-1]["members"]


def test_the_summary_run(searched):
    client, runs = mlflow_runs(searched)
    scored = sum("score" in each.data.metrics for each in runs if "autostack.trial" in each.data.tags)
    (summary,) = [client.get_run(each.info.run_id) for each in runs if "autostack.trial" not in each.data.tags]
    assert {file.path for file in client.list_artifacts(summary.info.run_id)} >= {"leaderboard.csv", "report.html"}
    assert len(client.get_metric_history(summary.info.run_id, "best_score")) == scored
    assert summary.data.tags["dataset_digest"] and len(summary.outputs.model_outputs) == 1


def test_the_test_file_is_predicted_and_scored(searched):
    test = shown(cwd=searched)["test"]
    predicted = pd.read_csv(searched / test["predictions"])
    assert test["score"] == pytest.approx(log_loss(pd.read_csv(searched / "test.csv").churn, predicted.proba_left))


def test_a_warm_cache_fits_nothing_and_a_search_extends(searched):
    shutil.copytree(searched, ".", dirs_exist_ok=True)
    before, whole = cached_fits(), shown()["trials"]
    for trials in (7, 15):
        run("search", "train.csv", "--target", "churn", "--trials", trials, "--name", "again")
    assert cached_fits() == before
    assert [trial["score"] for trial in shown()["trials"]] == [trial["score"] for trial in whole[:15]]


def test_every_part_of_the_key_causes_a_miss(monkeypatch):
    X, y = numbers()
    frame, learner = X.assign(y=y, w=np.linspace(1, 2, 200), g=np.arange(200) % 9), PRESETS["lightgbm"]

    def key(table=frame, preset=learner, folds=5, copy=0, **options):
        data = problem(table, "y", **{"drop": ["w", "g"]} | options).dataset
        return keys.block_key(keys.dataset_key(data), preset, folds, copy)

    changed = [
        key(frame.assign(a=frame.a.where(frame.index > 0, 9.0))),
        key(frame.assign(y=y + 1e-3)),
        key(type={"a": "category"}),
        key(metric="mae"),
        key(weight="w"),
        key(group="g"),
        key(fold_column="g"),
        key(seed=1),
        key(folds=3),
        key(copy=1),
        key(preset=replace(learner, params={**learner.params, "rate": 0.5})),
        key(preset=replace(learner, view=("numbers",))),
    ]
    same = key()
    assert same == key(frame.copy())
    monkeypatch.setattr(keys, "library_versions", lambda: {"lightgbm": "99"})
    assert len({same, key(), *changed}) == len(changed) + 2


def test_two_searches_in_one_folder_both_finish():
    customers().to_csv("train.csv", index=False)
    commands = [[*COMMAND, "search", "train.csv", "--target", target, *QUICK_FLAGS] for target in ("churn", "spend")]
    with background(*commands[0]) as first, background(*commands[1]) as second:
        assert (first.wait(120), second.wait(120)) == (0, 0)
    assert [each.info.status for each in mlflow_runs(".")[1]] == ["FINISHED"] * 8


def test_changed_data_under_the_same_name_is_a_new_search():
    customers().to_csv("train.csv", index=False)
    run("search", "train.csv", "--target", "churn", *QUICK_FLAGS)
    first = shown()
    customers(seed=1).to_csv("train.csv", index=False)
    run("search", "train.csv", "--target", "churn", *QUICK_FLAGS)
    assert (first["name"], shown()["name"]) == ("train-churn", "train-churn-2")
    assert shown()["best"]["score"] != first["best"]["score"]
    assert (
        "other data"
        in run("search", "train.csv", "--target", "churn", *QUICK_FLAGS, "--name", "train-churn", status=2).stderr
    )
    assert shown("--name", "train-churn") == first


def test_a_space_that_runs_out_ends_with_a_message(caplog):
    X, y = numbers()
    model = classifier(trials=50, models=["knn", "naive_bayes"], metas=["pool", "linear"], levels=2).fit(X, y > 0)
    assert len(model.leaderboard_) == 3 * 3
    assert "Every stack in this space has been tried" in caplog.text


def test_past_the_size_bound_only_leaders_keep_their_oof_file(monkeypatch):
    monkeypatch.setattr(project, "OOF_FILES_BYTES", 0)
    X, y = numbers()
    model = classifier(trials=12, tracking=True).fit(X, y > 0)
    client, runs = trial_runs(".")
    kept = [each.data.metrics["score"] for each in runs if len(client.list_artifacts(each.info.run_id)) == 3]
    assert sorted(kept) == sorted(model.leaderboard_.score)[:3]


def test_a_toml_file_and_own_code_from_the_command_line():
    customers().to_csv("train.csv", index=False)
    Path("mine.py").write_text(
        "from sklearn.linear_model import LogisticRegression\n"
        "class Mine(LogisticRegression):\n    pass\n"
        "def misses(y, predicted):\n    return (y != predicted).mean()\n"
    )
    Path("search.toml").write_text(
        'data = "train.csv"\ntarget = "churn"\ntrials = 9\nmodels = ["mine:Mine"]\nmetric = "mine:misses"'
    )
    for trials in (1, 2):
        run("search", "--config", "search.toml", "--trials", trials)
    summary = shown()
    assert (summary["name"], summary["metric"], summary["best"]["models"], len(summary["trials"])) == (
        "train-churn",
        "misses",
        ["Mine"],
        2,
    )
    Path("mine.py").unlink()
    run("export", "--out", "model")
    assert "--trust" in run("predict", "model", "train.csv", "--out", "out.csv", status=2).stderr
    run("refit", "model", "train.csv", "--out", "again", "--trust")
    run("predict", "again", "train.csv", "--out", "out.csv", "--trust")
    assert (pd.read_csv("out.csv").churn == customers().churn).mean() > 0.75


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["search", "nowhere.csv", "--target", "y"], "no file nowhere.csv"),
        (["search", "train.csv"], "--target 'churn'"),
        (["search", "train.csv", "--target", "[bold]x\x1b[2J"], "'[bold]x\\x1b[2J'"),
        (["search", "train.csv", "--target", "churn", "--models", "lihgtgbm"], "Did you mean 'lightgbm'"),
        (["search", "train.csv", "--target", "churn", "--name", "../up"], "name takes"),
        (["show"], "no search"),
        (["predict", ".", "train.csv", "--out", "x.csv"], "not an export"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(words, message):
    customers().to_csv("train.csv", index=False)
    assert message in run(*words, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["train.csv"]


@pytest.mark.parametrize("words", [["--help"], ["show"]])
def test_light_commands_load_no_heavy_library(searched, words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "autostack", *words], cwd=searched, capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in loaded
    assert not loaded & {"pandas", "sklearn", "scipy", "mlflow", "optuna"}


@pytest.mark.parametrize(
    "use",
    [
        "[shift(row) for row in X]",
        "helpers.shift(X)",
        "cached_shift(1) + X",
        "self.shifted + X",
        "lazily(X)",
        "OPTIONS.shift + X",
    ],
)
def test_a_change_to_any_helper_changes_the_key(use):
    Path("mine.py").write_text(
        "import functools, types, helpers\nfrom helpers import shift\nfrom sklearn.linear_model import Ridge\n"
        "cached_shift = functools.cache(shift)\nOPTIONS = types.SimpleNamespace(shift=shift(0))\n"
        "def lazily(X):\n    from deeper import add\n    return add(X)\n"
        "class Mine(Ridge):\n    alpha: float\n    shifted = property(lambda self: shift(0))\n"
        f"    def fit(self, X, y):\n        return super().fit({use}, y)\n"
    )
    Path("deeper.py").write_text("from helpers import shift as add\n")

    def key(amount):
        Path("helpers.py").write_text(f"def shift(x):\n    return x + {amount}\n")
        script = "from autostack.crossfit.digest import digest; import mine; print(digest(mine.Mine()))"
        return subprocess.check_output([sys.executable, "-B", "-c", script])

    assert key(1) == key(1) != key(2)
