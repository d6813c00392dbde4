"""Kills, broken learners, damaged files and lost servers cost no finished work."""

import errno
import os
import shutil
import signal
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import (
    COMMAND,
    MLFLOW,
    QUICK_FLAGS,
    background,
    cached_fits,
    customers,
    free_port,
    mlflow_runs,
    numbers,
    problem,
    regressor,
    run,
    shown,
    trial_runs,
    wait_for,
)
from sklearn.linear_model import Ridge

import autostack
from autostack.crossfit.cache import FitCache
from autostack.crossfit.jobs import fits_at_once
from autostack.data.rows import Rows
from autostack.errors import SearchError
from autostack.execution import workers

SEARCH = ["search", "train.csv", "--target", "churn"]


class Broken(Ridge):
    def __init__(self, how="raise"):
        super().__init__()
        self.how = how

    def fit(self, X, y, sample_weight=None):
        if self.how == "raise":
            raise ValueError("no good")
        if self.how == "crash":
            os._exit(3)
        if self.how == "memory":
            np.empty(2**60, dtype=np.uint8)
        if self.how == "hang":
            time.sleep(3600)
        return super().fit(X, y)

    def predict(self, X):
        return super().predict(X) * np.nan


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raise", "ValueError: no good"),
        ("nan", "NaN"),
        ("crash", "crashed with status 3"),
        ("memory", "MemoryError"),
        ("hang", "more than 3 s"),
    ],
)
def test_a_broken_learner_costs_only_itself(how, cause, caplog):
    X, y = numbers()
    model = regressor(models=["linear", ("broken", Broken(how))], fit_timeout=3 if how == "hang" else None).fit(X, y)
    assert list(model.summary_["failed_learners"]) == ["broken"]
    assert cause in model.summary_["failed_learners"]["broken"]
    assert caplog.text.count("broken is left out") == 1
    assert model.score(X, y) > 0.7


def test_when_every_learner_fails_the_cause_is_given():
    with pytest.raises(SearchError, match="broken: ValueError: no good"):
        regressor(models={"broken": Broken()}).fit(*numbers())


def test_a_failed_trial_is_logged_and_the_search_goes_on():
    model = regressor(metas=["pool", ("broken", Broken("crash"))], trials=6, tracking=True).fit(*numbers())
    failed = [each for each in trial_runs(".")[1] if each.info.status == "FAILED"]
    assert failed and all(
        each.data.params["meta"] == "broken" and "crashed" in each.data.tags["autostack.cause"] for each in failed
    )
    assert len(model.leaderboard_) == 6 - len(failed)


@pytest.mark.parametrize("trials", [None, 1000])
def test_a_fit_that_outlasts_the_limit_does_not_hold_the_search(trials):
    X, y = numbers()
    model = regressor(models=["linear", ("slow", Broken("hang"))], trials=trials, time=4, fit_timeout=3000).fit(X, y)
    assert "slow" not in model.best_spec_["models"] and model.score(X, y) > 0.7


def finished_trials():
    return sum(path.read_bytes().count(b"\n") for path in Path().glob("mlruns/searches/*/trials.jsonl"))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_interrupted_and_killed_searches_end_as_an_unbroken_one(searched):
    shutil.copy(searched / "train.csv", ".")
    fits = {}
    for trials, sent, status in ((2, signal.SIGINT, 130), (9, signal.SIGKILL, -9)):
        with background(*COMMAND, *SEARCH, "--trials", 16, "--jobs", 2, stderr=subprocess.DEVNULL) as search:
            wait_for(lambda trials=trials: finished_trials() >= trials)
            search.suspend()
            assert "already running" in run(*SEARCH, status=2).stderr
            children = search.children(recursive=True)
            search.send_signal(sent)
            search.resume()
            assert search.wait(30) == status
        wait_for(lambda children=children: all(map(gone, children)), 30)
        assert shown()["best"]
        fits = cached_fits() | fits
    run(*SEARCH, "--trials", 16, "--jobs", 1)
    assert fits.items() <= cached_fits().items()
    assert [(trial["models"], trial["score"]) for trial in shown()["trials"]] == [
        (trial["models"], trial["score"]) for trial in shown(cwd=searched)["trials"][:16]
    ]
    assert [each.info.status for each in mlflow_runs(".")[1]] == ["FINISHED"] * 17


def test_torn_and_damaged_files_are_mended(searched):
    shutil.copytree(searched, ".", dirs_exist_ok=True)
    expected = autostack.load("model").predict_proba("test.csv")
    with open("mlruns/searches/train-churn/trials.jsonl", "ab") as journal:
        journal.write(b'{"number": 50, "sp')
    for number, path in enumerate(Path().glob("mlruns/cache/*/0.zip")):
        packed = path.read_bytes()
        path.write_bytes(packed[:200] if number % 2 else packed[:400] + b"garbage" + packed[407:])
    assert "damaged" in run("export", "--out", "again").stderr
    np.testing.assert_allclose(autostack.load("again").predict_proba("test.csv"), expected, atol=1e-6)
    run(*SEARCH, "--trials", 51)
    assert len(shown()["trials"]) == 51


def test_a_full_disk_loses_no_trial(monkeypatch):
    X, y = numbers()
    options = {"models": None, "tracking": True}
    first = regressor(**options, trials=1).fit(X, y)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(FitCache, "write", full)
        regressor(**options, trials=4).fit(X, y)
    resumed = regressor(**options, trials=4).fit(X, y).summary_
    assert resumed["trials"][0] == first.summary_["trials"][0] and not resumed["failed_learners"]


def test_cleaning_the_cache_keeps_the_best_stack(searched):
    shutil.copytree(searched, ".", dirs_exist_ok=True)
    before = cached_fits()
    assert "Freed" in run("cache", "--clean").stdout
    kept = cached_fits()
    assert 0 < len(kept) < len(before)
    run("export", "--out", "again")
    assert cached_fits() == kept
    np.testing.assert_array_equal(*(autostack.load(name).predict_proba("test.csv") for name in ("model", "again")))


def test_runs_for_an_unreachable_server_are_sent_later_without_its_password():
    customers().to_csv("train.csv", index=False)
    port = free_port()
    uri = f"http://ann:s3cret@127.0.0.1:{port}"
    done = run(*SEARCH, *QUICK_FLAGS, "--tracking-uri", uri)
    assert done.stderr.count("autostack sync") == 1 and "s3cret" not in done.stderr + done.stdout
    assert "s3cret" not in run("sync", "--tracking-uri", uri, status=1).stderr
    server = [*MLFLOW, "server", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///server.db"]
    with background(*server, port=port, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        run("sync", "--tracking-uri", uri)
        client, runs = trial_runs(".", f"http://127.0.0.1:{port}")
        assert [len(client.list_artifacts(each.info.run_id)) for each in runs] == [3, 3, 3]
    assert not any(b"s3cret" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


class SlowOnce(Ridge):
    def fit(self, X, y, sample_weight=None):
        time.sleep(3600 * os.path.exists(self.busy_file))
        return super().fit(X, y)


def test_a_timeout_is_not_for_good_and_a_failure_keeps_its_traceback():
    SlowOnce.busy_file = str(Path("busy").resolve())
    options = {"models": ["linear", ("slow", SlowOnce()), ("broken", Broken())], "tracking": True}
    Path("busy").touch()
    assert set(regressor(**options, fit_timeout=2, trials=1).fit(*numbers()).summary_["failed_learners"]) >= {"slow"}
    Path("busy").unlink()
    summary = regressor(**options, trials=4).fit(*numbers()).summary_
    assert list(summary["failed_learners"]) == ["broken"] and any(
        "slow" in each["models"] for each in summary["trials"]
    )
    assert "in fit\nValueError: no good" in Path("mlruns/searches", summary["name"], "failures/broken.txt").read_text()


def test_a_timer_that_fires_after_the_reply_spares_the_next_call(monkeypatch):
    late = []
    monkeypatch.setattr(workers, "after", lambda _, expire: late.append(expire))
    with closing(workers.Worker()) as worker:
        assert worker.call(abs, -1, timeout=5) == 1
        late[0]()
        assert worker.call(abs, -2) == 2


@pytest.mark.parametrize("name", ["table.bin", "columns.zst", "ids.parquet"])
def test_a_damaged_table_is_named_and_mended(searched, name):
    shutil.copytree(searched, ".", dirs_exist_ok=True)
    Path("mlruns/searches/train-churn", name).write_bytes(b"")
    assert f"{name} is damaged" in run("export", "--out", "again", status=2).stderr
    run(*SEARCH)
    run("export", "--out", "again")
    assert shown()["trials"] == shown(cwd=searched)["trials"]


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("module", ["click", "numpy", "pandas", "optuna"])
def test_ctrl_c_during_any_import_is_quiet(module):
    script = (
        "import os, signal, sys; from autostack.__main__ import main;"
        f"sys.addaudithook(lambda what, of: what == 'import' and of[0] == {module!r} and os.kill(os.getpid(), 2));"
        "sys.argv[1:] = ['search']; main()"
    )
    done = subprocess.run([COMMAND[0], "-c", script], capture_output=True, text=True)
    assert done.returncode == 130 and "Traceback" not in done.stderr


@pytest.mark.parametrize(("gigabytes", "fits"), [(0.1, 1), (8, 3), (1000, 64)])
def test_memory_bounds_the_fits_at_once(gigabytes, fits):
    data = problem(customers(), "churn").dataset
    million = replace(data, rows=Rows(np.broadcast_to(np.float32(0), (1_000_000, 50))))
    assert fits_at_once(million, 64, gigabytes * 1e9) == fits
