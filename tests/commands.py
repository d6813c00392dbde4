"""Runs the command in a process of its own, forked from one that has already imported the libraries.

Importing them takes longer than most commands. Tests of start-up and of signals start a new interpreter instead.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

IMPORT_PATH = list(sys.path)  # as it is before any test loads an export, which puts its copy of autostack first
PROCESSES = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
LIBRARIES = ["pandas", "sklearn.ensemble", "lightgbm", "optuna", "matplotlib.figure", "mlflow.pyfunc"]
PROCESSES.set_forkserver_preload([*LIBRARIES, "mlflow.store.tracking.sqlalchemy_store"])


def _autostack(words, cwd, environment, import_path, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv[1:], sys.path[:] = words, import_path
    runpy.run_module("autostack", run_name="__main__", alter_sys=True)


def run_forked(words, cwd):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = PROCESSES.Process(target=_autostack, args=(words, cwd or ".", dict(os.environ), IMPORT_PATH, outputs))
        process.start()
        process.join(300)
        process.kill()
        return subprocess.CompletedProcess(words, process.exitcode, *(each.read_text("utf-8") for each in outputs))
