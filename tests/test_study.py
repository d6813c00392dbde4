"""The Optuna study: its journal, tuned members, and the user's own spaces and samplers."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import optuna
import pandas as pd
import pytest
from helpers import COMMAND, background, classifier, customers, free_port, numbers, regressor, run, shown, trial_runs
from optuna.distributions import FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from sklearn.svm import SVR

import autostack
from autostack.learners.presets import SPACES

STATES = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}


def stored_study(folder, name):
    journal = JournalFileBackend(str(Path(folder, "mlruns/searches", name, "study.log")))
    return optuna.load_study(study_name=name, storage=JournalStorage(journal))


def assert_agrees(study, trials):
    assert [(each.number, each.value, each.state.name, each.params) for each in study.trials] == [
        (trial["number"], trial["score"], STATES[trial["state"]], trial["params"]) for trial in trials
    ]


def test_the_journal_holds_every_trial(searched):
    summary = shown(cwd=searched)
    assert_agrees(stored_study(searched, summary["name"]), summary["trials"])
    for trial in summary["trials"]:
        assert {name: trial["params"][name] for name in ("meta", "passthrough", "levels")}.items() <= trial.items()


def test_a_timed_search_leaves_no_trial_running_and_a_torn_journal_is_mended():
    customers().to_csv("train.csv", index=False)
    run("search", "train.csv", "--target", "churn", "--time", 6, "--metric", "roc_auc")
    study = stored_study(".", "train-churn")
    assert study.direction.name == "MAXIMIZE"
    assert_agrees(study, shown()["trials"])
    with open("mlruns/searches/train-churn/study.log", "a") as journal:
        journal.write('{"op_code":')
    run("search", "train.csv", "--target", "churn", "--trials", len(study.trials) + 2, "--metric", "roc_auc")
    assert_agrees(stored_study(".", "train-churn"), shown()["trials"])


def test_a_tuned_member_never_takes_the_name_of_one_left_by_an_earlier_run():
    X, y = numbers(100)
    options = {"models": ["svm"], "metas": "pool", "levels": 2, "tracking": True, "name": "twice"}
    tuned = regressor(trials=12, **options).fit(X, y).summary_["tuned"]
    # As when the clock ends a search whose later trials have finished blocks, and no record yet.
    folder = Path("mlruns/searches/twice")
    kept = (folder / "trials.jsonl").read_text().splitlines(keepends=True)[:2]
    (folder / "trials.jsonl").write_text("".join(kept))
    plan = json.loads((folder / "blocks.json").read_text())
    plan = plan | {"proposals": [], "blocks": [block for block in plan["blocks"] if block["state"] != "pending"]}
    (folder / "blocks.json").write_text(json.dumps(plan))
    later = regressor(trials=13, sampler="random", **options).fit(X, y).summary_["tuned"]
    earlier = {block["learner"]: tuned[block["learner"]] for block in plan["blocks"] if block["settings"]}
    assert len(later) > len(earlier) > 0 and {name: later[name] for name in earlier} == earlier


def test_a_tuned_members_settings_reach_mlflow_the_export_and_refit(searched):
    shutil.copytree(searched, ".", dirs_exist_ok=True)
    summary = shown()
    trial = next(each for each in summary["trials"] if "family" in each["params"] and each["state"] == "complete")
    (name,) = trial["added"]
    settings = summary["tuned"][name]
    assert name.startswith(settings["family"]) and name.endswith(f"_t{trial['number']}")
    logged = trial_runs(searched)[1][trial["number"]].data.params
    assert {key: logged[f"{settings['family']}.{key}"] for key in settings["params"]} == {
        key: str(value) for key, value in settings["params"].items()
    }
    client, runs = trial_runs(searched)
    spec = Path(client.download_artifacts(runs[trial["number"]].info.run_id, "spec.json", "."))
    assert json.loads(spec.read_text())["tuned"][name] == settings
    run("export", "--trial", trial["number"], "--out", "tuned")
    assert json.loads(Path("tuned/recipe.json").read_text())["tuned"][name] == settings
    run("refit", "tuned", "train.csv", "--out", "again")
    rows = pd.read_csv("test.csv")
    np.testing.assert_allclose(*(autostack.load(each).predict_proba(rows) for each in ("tuned", "again")), atol=1e-4)


def test_a_tuned_member_is_refitted_with_its_settings():
    X, y = numbers()
    model = regressor(trials=12, models=["svm"], metas="pool", levels=2).fit(X, y)
    members = model.summary_["best"]["members"]
    assert sum(members[name]["weight"] for name in model.summary_["tuned"] if name in members) > 0.1
    X.assign(target=y).to_csv("train.csv", index=False)
    run("refit", model.export("model"), "train.csv", "--out", "again")
    np.testing.assert_allclose(autostack.load("again").predict(X), model.predict(X), atol=1e-4)


def test_a_stacks_fold_count_is_true_to_its_members(searched):
    blocks = json.loads((searched / "mlruns/searches/train-churn/blocks.json").read_text())["blocks"]
    fitted = {(block["learner"], block["folds"]) for block in blocks if block["state"] == "done"}
    trials = [trial for trial in shown(cwd=searched)["trials"] if trial["state"] == "complete"]
    assert any(trial["fewer_folds"] for trial in trials)
    for trial in trials:
        counts = dict.fromkeys(trial["models"], trial["folds"]) | trial["fewer_folds"]
        assert {(name.partition("*")[0], folds) for name, folds in counts.items()} <= fitted
        assert max(counts.values()) == trial["folds"]


def test_an_own_estimator_is_tuned_within_its_space():
    X, y = numbers()
    poor = ("svr", SVR(C=0.01), {"C": FloatDistribution(1, 30, log=True), "kernel": ["rbf"]})
    untuned, tuned = (regressor(trials=8, models=[each], levels=2).fit(X, y) for each in (poor[:2], poor))
    tried = [each.params["svr.C"] for each in tuned.study_.trials if "svr.C" in each.params]
    assert len(set(tried)) > 1 and all(1 <= value <= 30 for value in tried)
    assert tuned.best_score_ < 0.9 * untuned.best_score_
    tuned.export("model", compact=True)
    X.assign(target=y).to_csv("train.csv", index=False)
    run("refit", "model", "train.csv", "--out", "again")
    assert np.corrcoef(autostack.load("again").predict(X), tuned.predict(X))[0, 1] > 0.99


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["TPESampler", "RandomSampler", "NSGAIISampler", "QMCSampler"])
def test_any_sampler_chooses_the_trials(name):
    X, y = numbers(100)

    def tried(seed):
        sampler = getattr(optuna.samplers, name)(seed=seed, **{"scramble": True} if name == "QMCSampler" else {})
        model = classifier(trials=10, models=["svm"], metas="pool", levels=2, sampler=sampler).fit(X, y > 0)
        return [each.params["svm.c"] for each in model.study_.trials if "svm.c" in each.params]

    assert tried(0) != tried(1) != []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "tep"}, "Did you mean 'tpe'"),
        ({"sampler": 3}, "Optuna sampler"),
        ({"models": [("svr", SVR(), {"c": [1, 2]})]}, "parameter of svr called 'c'"),
        ({"models": [("svr", SVR(), {"C": range(3)})]}, "Optuna distributions"),
        ({"models": [("svr", SVR(), 4)]}, "name, estimator, space"),
    ],
)
def test_a_bad_sampler_or_space_is_refused(options, message):
    with pytest.raises(autostack.InputError, match=message):
        regressor(**options).fit(*numbers(50))


@pytest.mark.parametrize("family", SPACES)
def test_every_familys_tuned_members_can_be_fitted(family):
    pytest.importorskip(SPACES[family].base.package or "numpy")
    frame = customers(120)
    model = regressor(trials=11, models=[family], metas="pool", levels=2, folds=2, sampler="random")
    summary = model.fit(frame.drop(columns="spend"), frame.spend**2).summary_
    assert summary["tuned"] and not summary["failed_learners"]


def test_the_dashboard_serves_the_study(searched):
    pytest.importorskip("optuna_dashboard")
    port = free_port()
    with background(*COMMAND, "ui", "--optuna", "--port", port, port=port, cwd=searched, stdout=subprocess.DEVNULL):
        study = json.load(urlopen(f"http://127.0.0.1:{port}/api/studies/0"))
    assert (study["name"], len(study["trials"])) == ("train-churn", 50)
