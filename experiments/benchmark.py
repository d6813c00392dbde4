"""Run autostack and its peers on a suite of tables, one after another. See docs/benchmarks.md."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pandas as pd
import psutil
from contenders import QUANTILES, prediction_speed
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score, root_mean_squared_error

import autostack
from autostack.search.store import SearchFolder, find_search
from autostack.stack.threshold import ThresholdRule
from autostack.workflow.exporting import export_search
from autostack.workflow.packaging import write_export

HERE = Path(__file__).parent
AUTOSTACK = [sys.executable, "-m", "autostack"]


def measured(command, folder):
    """Run a command; return its wall time, its share of all cores and its processes' peak memory."""
    start, busy_before, peak = time.time(), _busy_seconds(), 0
    with open(folder / "log.txt", "a") as log, ThreadPoolExecutor(1) as threads:
        process = psutil.Popen([str(word) for word in command], cwd=folder, stdout=log, stderr=log)
        ended = threads.submit(lambda: (process.wait(), time.time()))
        while not wait([ended], min(0.2, 0.01 + (time.time() - start) / 10)).done:
            peak = max(peak, memory(process))
    status, wall = ended.result()[0], ended.result()[1] - start
    if status:
        raise RuntimeError((folder / "log.txt").read_text()[-2000:])
    busy = (_busy_seconds() - busy_before) / wall / psutil.cpu_count()
    return {"started_at": start, "wall_s": wall, "busy": busy, "peak_mb": peak / 1e6}


def _busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.system


def memory(process):
    try:
        members = [member.memory_info() for member in [process, *process.children(recursive=True)]]
    except psutil.Error:
        return 0
    # Shared pages (libraries, mapped tables) count once.
    shared = [getattr(member, "shared", 0) for member in members]
    return sum(member.rss for member in members) - sum(shared) + max(shared)


def held_out_loss(predictions, test_file, table):
    truth = pd.read_csv(test_file, dtype=str, keep_default_na=False)[table["target"]]
    predicted = pd.read_csv(predictions)
    if table["task"] == "regression":
        return root_mean_squared_error(truth.astype(float), predicted[table["target"]])
    chances = predicted.filter(regex="^proba_").rename(columns=lambda name: name.removeprefix("proba_"))
    labels = sorted({*chances.columns, *truth})
    chances = chances.reindex(columns=labels, fill_value=0.0)
    if table.get("metric") == "roc_auc":
        return 1 - roc_auc_score(truth == labels[-1], chances[labels[-1]])
    return log_loss(truth, chances.div(chances.sum(axis=1), axis=0), labels=labels)


def pinball_loss(truth, quantiles):
    losses = [mean_pinball_loss(truth, each, alpha=level) for level, each in zip(QUANTILES, quantiles.T, strict=True)]
    return sum(losses) / len(losses)


def run_peer(system, python, files, table, seconds, folder):
    command = [
        python,
        HERE.resolve() / "contenders.py",
        system,
        *files,
        table["target"],
        table["task"],
        seconds,
        folder,
    ]
    run = measured(command, folder)
    figures = json.loads((folder / "figures.json").read_text())
    run["wall_s"] = figures.pop("fitted_at") - run["started_at"]
    if system == "autogluon-quantiles":
        predicted = pd.read_csv(folder / "predictions.csv").filter(like=f"{table['target']}_q").to_numpy()
        figures["pinball"] = pinball_loss(pd.read_csv(files[1])[table["target"]], predicted)
    return {**run, **figures, "loss": held_out_loss(folder / "predictions.csv", files[1], table)}


def run_autostack(files, table, seconds, folder, compact, sampler):
    search = ["search", files[0], "--target", table["target"], "--task", table["task"], "--time", seconds]
    search += [word for column in table.get("categorical", ()) for word in ("--type", f"{column}=category")]
    search += ["--metric", table["metric"]] if "metric" in table else []
    run = measured([*AUTOSTACK, *search, *(["--sampler", sampler] if sampler else [])], folder)
    shown = json.loads(subprocess.check_output([*AUTOSTACK, "show", "--json"], cwd=folder))
    best = {key: shown["best"][key] for key in ("number", "score", "meta", "folds", "passthrough", "levels")}
    best["members"] = {name: each["weight"] for name, each in shown["best"]["members"].items() if each["weight"] != 0}
    sampled = sum(trial["origin"] == "optuna" for trial in shown["trials"])
    run |= {"rows": shown["rows"], "trials": len(shown["trials"]), "sampled": sampled}
    run |= {"best": best, "estimate": shown["estimate"]} | _exported(files[1], table, folder, "model")
    if compact:
        run["compact"] = _exported(files[1], table, folder, "compact")
    return run


def winner_of(folder, compact=False, **rule):
    """The export of the search that ran in this folder."""
    return export_search(SearchFolder(find_search(None, folder / "mlruns")), None, compact, ThresholdRule(**rule))


def _exported(test_file, table, folder, name):
    write_export(winner_of(folder, compact=name == "compact"), folder / name)
    model, rows, predictions = autostack.load(folder / name), pd.read_csv(test_file), folder / f"{name}.csv"
    predict = model.predict if table["task"] == "regression" else model.predict_proba
    pd.DataFrame(predict(test_file), columns=model.task.column_names()).to_csv(predictions, index=False)
    return {
        "loss": held_out_loss(predictions, test_file, table),
        "size_mb": sum(file.stat().st_size for file in (folder / name).rglob("*") if file.is_file()) / 1e6,
        **prediction_speed(predict, rows[:1_000]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a folder with suite.json and TABLE/train.csv, TABLE/test.csv")
    parser.add_argument("runs", nargs="+", metavar="SYSTEM:SECONDS", help="such as autostack:30 autostack-random:30")
    parser.add_argument("--results", type=Path, default=HERE / "results" / "suite.jsonl", help="runs in it are skipped")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--autogluon", help="the Python of an environment with AutoGluon")
    parser.add_argument("--flaml", help="the Python of an environment with FLAML")
    parser.add_argument("--compact", action="store_true", help="also measure autostack's compact export")
    parser.add_argument("--keep", type=Path, help="keep autostack's searches here, for the scripts that take KEPT")
    options = parser.parse_args()

    suite = json.loads((options.suite / "suite.json").read_text())
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    done = {(run["system"], run["seconds"], run["table"]) for run in map(json.loads, options.results.open())}
    for system, seconds in (run.split(":") for run in options.runs):
        for name in options.tables or suite:
            if (system, int(seconds), name) in done:
                continue
            table, files = suite[name], [(options.suite / name / f"{part}.csv").resolve() for part in ("train", "test")]
            with tempfile.TemporaryDirectory() as folder:
                if system.startswith("autostack"):
                    run = run_autostack(files, table, seconds, Path(folder), options.compact, system.partition("-")[2])
                    if options.keep:
                        shutil.move(Path(folder, "mlruns"), options.keep / name / "mlruns")
                else:
                    python = vars(options).get(system.split("-")[0]) or sys.executable
                    run = run_peer(system, python, files, table, seconds, Path(folder))
            del run["started_at"]
            with options.results.open("a") as results:
                record = {"system": system, "seconds": int(seconds), "table": name, "task": table["task"], **run}
                print(json.dumps(record), file=results)
            print(f"{system} {seconds} s, {name}: loss {run['loss']:.5g} in {run['wall_s']:.1f} s", flush=True)


if __name__ == "__main__":
    main()
