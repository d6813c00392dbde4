"""Time every command and public API call, cold and warm, beside its floor. docs/benchmarks.md defines the floors.

Usage: python timings.py [small] [large]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from benchmark import AUTOSTACK, HERE, measured, memory
from suite_summary import markdown
from synthetic import mixed_table

from autostack.report.probing import AVERAGED_ROWS, EFFECT_POINTS, EFFECTS
from autostack.report.regions import GRID
from autostack.search.catalog import blocks_in
from autostack.search.store import SearchFolder, find_search
from autostack.search.summary import chosen_trial
from autostack.tracking.location import ENVIRONMENT
from autostack.tracking.ui import answers, free_port, kill_with_children

TABLES = {"small": (1_000, 10, 20), "large": (40_000, 30, 10)}  # rows, columns, trials
STORE = "mlflow.store.tracking.sqlalchemy_store"
CORES = psutil.cpu_count()


class Bench:
    """Every measurement is an array of cold seconds, warm seconds and peak megabytes."""

    def __init__(self, folder):
        self.folder = folder
        self.call = cache(self._call)

    def _call(self, *words):
        """Cold runs from the process's start to the end of the first call. Warm is a later call alone."""
        run = measured([sys.executable, HERE.resolve() / "timed_calls.py", *words], self.folder)
        ended, warm = json.loads((self.folder / "timed.json").read_text())
        return np.array([ended - run["started_at"], warm, run["peak_mb"]])

    def command(self, *words, then=None, program=AUTOSTACK):
        cold, warm = (measured([*program, *each], self.folder) for each in (words, then or words))
        return np.array([cold["wall_s"], warm["wall_s"], max(cold["peak_mb"], warm["peak_mb"])])

    def imports(self, *names):
        """A command starts a process whether it is cold or warm."""
        return self.call("libraries", *names)[[0, 0, 2]]

    def server(self, *command):
        (cold, peak), (warm, _) = (self._until_it_answers(command) for _ in range(2))
        return np.array([cold, warm, peak])

    def _until_it_answers(self, command):
        start, port = time.perf_counter(), free_port(None)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = psutil.Popen([*command, "--port", str(port)], cwd=self.folder, **quiet)
        while not answers(port) and server.poll() is None:
            time.sleep(0.05)
        result = time.perf_counter() - start, memory(server) / 1e6
        psutil.wait_procs(kill_with_children(server), 2)
        return result

    def search_floor(self, trials, cold, warm):
        """Every search starts a process for MLflow, so the imports count when it is warm too."""
        new_store, logging, _ = self.call("mlflow_store", trials)
        started = self.imports("optuna", "matplotlib.figure", STORE)[0]
        return seconds(new_store + cold["fits"], started + logging + warm["trials"])

    def learners(self, name):
        """The learners' own seconds, as the search recorded them, with the fits spread over the cores."""
        search = SearchFolder(find_search(name, self.folder / "mlruns"))
        winner = chosen_trial(search)

        def fitting(members=None):
            blocks = (
                blocks_in(search.blocks, {name: winner.spec.members[name] for name in members})
                if members
                else search.blocks
            )
            return sum(block.costs.get("seconds", 0) for block in blocks) / CORES

        return {
            "fits": fitting(),
            "trials": sum(trial.metrics["seconds"] for trial in search.trials),
            "refit": fitting(winner.spec.models) + winner.metrics["seconds"],
            "compact": fitting(winner.weights) / (winner.spec.folds - 1),
        }


def seconds(cold, warm=None):
    return np.array([cold, cold if warm is None else warm, 0])


def api_searches(bench, trials):
    for kind in ("Classifier", "Regressor"):
        timed = bench.call("search", kind, trials)
        first, second = bench.learners(f"{kind}0"), bench.learners(f"{kind}1")
        yield f"`AutoStack{kind}.fit`", timed, bench.search_floor(trials, first, second)


def api(bench):
    call = bench.call
    for name in ("predict", "predict_proba", "predict_members"):
        yield f"`.{name}`", call("method", name), call("members_alone")
    yield "`.predict_set`", call("method", "predict_set"), call("members_alone")
    for name in ("predict_interval", "predict_quantiles"):
        yield f"`.{name}`", call("method", name, 0, "Regressor"), call("members_alone", 0, "Regressor")
    yield "`.explain`, 100 rows", call("method", "explain", 100), call("explained_rows_alone", 100)
    yield "`.predict`, one row", call("method", "predict", 1), call("members_alone", 1)
    yield "`.export`", call("export"), call("models_to_disk")
    yield "`load`", call("load"), call("models_from_disk")
    yield "`evaluate`, in Python", call("evaluate"), call("members_alone")
    peers = {
        "`StackClassifier.fit`": ("fixed_fit", "Classifier"),
        "`StackClassifier.predict`": ("fixed_predict", "Classifier"),
        "`StackRegressor.fit`": ("fixed_fit", "Regressor"),
        "`StackRegressor.predict`": ("fixed_predict", "Regressor"),
        "`out_of_fold`": ("out_of_fold",),
        "`plot_decision_regions`": ("decision_regions",),
    }
    for name, (job, *kind) in peers.items():
        yield name, call(job, "autostack", *kind), call(job, "sklearn", *kind)


def commands(bench, rows, trials):
    command, imports = bench.command, bench.imports
    search = ["search", "train.csv", "--target", "label", "--trials", trials, "--name"]
    timed = command(*search, "cold", then=[*search, "warm"])
    own = bench.learners("cold")
    yield "`search`", timed, bench.search_floor(trials, own, bench.learners("warm"))
    yield "`search`, already finished", command(*search, "warm"), imports("optuna", STORE)
    light = command("-c", "import sklearn, pandas", program=[sys.executable])
    for words in ("--help", "show", "cache"):
        yield f"`{words}`", command(words), light
    yield "`export`", command("export", "--out", "model", "--overwrite"), imports("mlflow.pyfunc")
    timed = command("export", "--compact", "--out", "compact", "--overwrite")
    yield "`export --compact`", timed, imports("mlflow.pyfunc") + seconds(own["compact"], 0)
    timed = command("refit", "model", "train.csv", "--out", "refitted", "--overwrite")
    yield "`refit`", timed, imports("mlflow.pyfunc") + seconds(own["refit"])
    yield "`sync`", command("sync"), command("-c", f"import {STORE}", program=[sys.executable])
    store = ["--backend-store-uri", "sqlite:///mlruns/mlflow.db", "--workers", "1"]
    bare = bench.server(sys.executable, "-m", "mlflow", "server", *store)
    yield "`ui`, until it answers", bench.server(*AUTOSTACK, "ui"), bare

    predicting = bench.call("members_alone")[1]  # the API's winner is the command's: the same data and seed
    yield "`predict`", command("predict", "model", "train.csv", "--out", "out.csv"), imports() + seconds(predicting)
    timed = command("predict", "model", "train.csv", "--out", "out.csv", "--interval", 0.9, "--threshold", 0.3)
    yield "`predict --interval`", timed, imports() + seconds(predicting)
    yield "`evaluate`", command("evaluate", "model", "train.csv"), imports() + seconds(predicting)
    timed = command("export", "--onnx", "model.onnx")
    yield "`export --onnx`", timed, imports("onnx", "onnxruntime") + seconds(bench.call("onnx_file")[1])
    yield "`oof --test`", command("oof", "--out", "files", "--test", "train.csv"), imports() + seconds(predicting)
    probing = predicting * (EFFECTS * EFFECT_POINTS * AVERAGED_ROWS + GRID**2) / rows
    yield "`report`", command("report"), imports("matplotlib.figure") + seconds(probing)


def measure(size):
    rows, columns, trials = TABLES[size]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(folder := Path(scratch))
        mixed_table(rows, columns, seed=7).to_csv(folder / "train.csv", index=False)
        yield from api_searches(bench, trials)
        yield from api(bench)
        (folder / "mlruns").rename(folder / "api-mlruns")
        yield from commands(bench, rows, trials)


def main(sizes):
    for size in sizes:
        table = []
        for name, (cold, warm, peak), floor in measure(size):
            cells = [f"{cold:.2f}", f"{cold / floor[0]:.2f}", f"{warm:.3f}", f"{warm / floor[1]:.2f}", f"{peak:,.0f}"]
            table.append([name, *cells])
            print(size, *table[-1], file=sys.stderr, flush=True)
        print(markdown(pd.DataFrame(table, columns=[size, "Cold, s", "÷ floor", "Warm, s", "÷ floor", "MB"])))


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})  # the floors get our settings
    main(sys.argv[1:] or TABLES)
