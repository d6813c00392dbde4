import json
import os
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from commands import run_forked

from autostack import AutoStackClassifier, AutoStackRegressor
from autostack.data.problem import prepare
from autostack.data.reading import as_table
from autostack.settings import Settings
from autostack.tracking.ui import answers, kill_with_children

COMMAND = [sys.executable, "-m", "autostack"]
MLFLOW = [sys.executable, "-m", "mlflow"]
QUICK = {"trials": 3, "models": ["linear", "knn"], "folds": 3, "tracking": False, "verbose": False}
QUICK_FLAGS = ["--trials", "3", "--models", "linear,knn", "--folds", "3"]


def run(*words, cwd=None, status=0):
    done = run_forked(list(map(str, words)), cwd)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def shown(*words, cwd=None):
    return json.loads(run("show", "--json", *words, cwd=cwd).stdout)


def classifier(**options):
    return AutoStackClassifier(**QUICK | options)


def regressor(**options):
    return AutoStackRegressor(**QUICK | options)


def problem(source, target, **options):
    return prepare(as_table(source), Settings(target=target, **options))


def customers(rows=200, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{number:05}" for number in range(rows)],
            "age": random.integers(18, 80, rows),
            "spend": random.gamma(2, 700, rows).round(2),
            "city": random.choice(["Zürich", "Besançon", "Málaga", "Köln"], rows),
            "agent": random.choice(["007", "042", "100"], rows),
            "member": random.choice(["yes", "no"], rows),
            "joined": (pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")).strftime(
                "%Y-%m-%d"
            ),
        }
    )
    risk = (
        (frame.age - 50) / 12 + 1.5 * (frame.city == "Köln") - 1.5 * (frame.agent == "007") + np.sin(frame.spend / 400)
    )
    return frame.assign(churn=np.where(risk + random.normal(size=rows) > 0, "left", "kept"))


def numbers(rows=200, seed=0):
    """Four columns, and a noisy value that depends on three."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    return X, 2 * X.a + X.b * X.c + 0.5 * random.normal(size=rows)


def mlflow_runs(folder, uri=None):
    from mlflow import MlflowClient

    from autostack.tracking.location import local_uri

    uri = uri or local_uri(Path(folder) / "mlruns")
    client = MlflowClient(uri, uri)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client, client.search_runs(experiments)


def trial_runs(folder, uri=None):
    client, runs = mlflow_runs(folder, uri)
    trials = [each for each in runs if "autostack.trial" in each.data.tags]
    return client, sorted(trials, key=lambda each: int(each.data.tags["autostack.trial"]))


def cached_fits(folder="."):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("mlruns/cache/*/[0-9]*.zip")}


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def background(*command, port=None, env=None, **options):
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    process = psutil.Popen(list(map(str, command)), env=os.environ | path | (env or {}), **options)
    try:
        if port:
            wait_for(lambda: answers(port))
        yield process
    finally:
        kill_with_children(process)
        process.communicate()
