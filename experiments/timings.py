"""Time every command and public API call, on a small and a large table, each beside its floor.

A floor is what the same job costs with no autostack in it: importing the libraries, reading the file, and the
learners' own seconds. API calls are timed inside one process, so their floors have no imports.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from benchmark import AUTOSTACK, measured
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from suite_summary import markdown
from synthetic import mixed_table

import autostack

TABLES = {"small": (1_000, 10, 20), "large": (50_000, 30, 10)}  # rows, columns, trials
LEARNERS = "import pandas, sklearn.ensemble, lightgbm"
CORES = psutil.cpu_count()


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def commands(folder, rows, trials):
    def python(code):
        return min(measured([sys.executable, "-c", code], folder)["wall_s"] for _ in range(2))

    def row(name, words, floor):
        run = measured([*AUTOSTACK, *words], folder)
        return name, run["wall_s"], floor() if callable(floor) else floor, run["peak_mb"]

    def fitting(names=None, share=1.0):
        blocks = json.loads(next(folder.glob("mlruns/searches/cold/blocks.json")).read_text())["blocks"]
        used = [
            block
            for block in blocks
            if block["costs"] and (names is None or (block["learner"] in names and block["folds"] == best["folds"]))
        ]
        return share * sum(block["costs"]["seconds"] for block in used) / CORES

    base, mlflow = python(f"{LEARNERS}; pandas.read_csv('train.csv')"), python("import mlflow")
    store = python(
        "import mlflow, tempfile; mlflow.MlflowClient(f'sqlite:///{tempfile.mkdtemp()}/mlflow.db').search_experiments()"
    )
    search = ["search", "train.csv", "--target", "label", "--trials", trials, "--name"]
    yield row("`search`, cold", [*search, "cold"], lambda: base + store + fitting())
    shown = json.loads(subprocess.check_output([*AUTOSTACK, "show", "--json"], cwd=folder))
    best, scoring = shown["best"], sum(trial["metrics"]["seconds"] for trial in shown["trials"])
    members = [name.partition("*")[0] for name in best["models"]]
    predicting, plotting = rows * best["metrics"]["batch_row_ms"] / 1e3 / CORES, python("import matplotlib.pyplot")
    yield row("`search`, warm cache", [*search, "warm"], base + mlflow + plotting + scoring)
    yield row("`search`, already finished", [*search, "warm"], base + mlflow)
    yield row("`--help`", ["--help"], python("import sklearn, pandas") / 4)
    yield row("`show`", ["show"], python("import sklearn, pandas") / 2)
    yield row("`export`", ["export", "--out", "model"], base + mlflow)
    yield row(
        "`export --compact`",
        ["export", "--compact", "--out", "compact"],
        base + mlflow + fitting(members, 1 / (best["folds"] - 1)),
    )
    yield row("`predict`", ["predict", "model", "train.csv", "--out", "out.csv"], base + predicting)
    yield row("`refit`", ["refit", "model", "train.csv", "--out", "refitted"], base + mlflow + fitting(members))
    yield row("`oof --test`", ["oof", "--out", "files", "--test", "train.csv"], base + predicting)
    yield row("`report`", ["report"], base + plotting + predicting * 35_000 / rows / best["folds"])
    yield row("`sync`", ["sync"], base + mlflow)
    yield row("`cache`", ["cache"], python("import sklearn, pandas") / 2)

    def until_ready(command):
        start = time.perf_counter()
        server = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not any(each.laddr.port == 5077 and each.status == "LISTEN" for each in psutil.net_connections()):
            time.sleep(0.05)
        elapsed, processes = time.perf_counter() - start, [*server.children(recursive=True), server]
        for process in processes:
            process.kill()
        psutil.wait_procs(processes, 2)
        return elapsed

    bare = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--backend-store-uri",
        "sqlite:///mlruns/mlflow.db",
        "--workers",
        "1",
        "--port",
        "5077",
    ]
    yield "`ui`, until it answers", until_ready([*AUTOSTACK, "ui", "--port", "5077"]), until_ready(bare), 0

    frame, loaded = pd.read_csv(folder / "train.csv"), []
    X, y = frame.drop(columns="label"), frame.label
    model = autostack.AutoStackClassifier(trials, tracking=False, verbose=False)
    yield "`AutoStackClassifier.fit`", timed(lambda: model.fit(X, y)), base + fitting(), 0
    yield "`.predict`", timed(lambda: model.predict(X)), predicting, 0
    yield "`load`", timed(lambda: loaded.append(autostack.load(folder / "model"))), base, 0


def fixed_stacks(frame):
    X, y = frame.select_dtypes("number").fillna(0), frame.label == "yes"
    classifiers = [("boosting", HistGradientBoostingClassifier(max_iter=30)), ("linear", LogisticRegression())]
    regressors = [("boosting", HistGradientBoostingRegressor(max_iter=30)), ("linear", Ridge())]
    pairs = {
        "`StackClassifier.fit`": (autostack.StackClassifier(classifiers), StackingClassifier(classifiers)),
        "`StackRegressor.fit`": (autostack.StackRegressor(regressors), StackingRegressor(regressors)),
    }
    for name, stacks in pairs.items():
        yield name, *(timed(lambda stack=stack: stack.fit(X, y * 1)) for stack in stacks), 0
    member = classifiers[0][1]
    yield (
        "`out_of_fold`",
        timed(lambda: autostack.out_of_fold(member, X, y)),
        timed(lambda: cross_val_predict(member, X, y, method="predict_proba")),
        0,
    )


def main():
    columns = {}
    for size, (rows, width, trials) in TABLES.items():
        folder, frame = Path(tempfile.mkdtemp()), mixed_table(rows, width, seed=7)
        frame.to_csv(folder / "train.csv", index=False)
        results = [*commands(folder, rows, trials), *fixed_stacks(frame)]
        columns[f"{size}: seconds"] = {name: f"{seconds:.2f}" for name, seconds, _, _ in results}
        columns[f"{size}: ÷ floor"] = {name: f"{seconds / floor:.1f}" for name, seconds, floor, _ in results}
        columns[f"{size}: MB"] = {name: f"{peak:,.0f}" if peak else "" for name, _, _, peak in results}
        shutil.rmtree(folder)
    print(markdown(pd.DataFrame(columns).reset_index(names="Call")))


if __name__ == "__main__":
    main()
