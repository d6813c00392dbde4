"""The MLflow UI and Optuna's dashboard, on loopback and on the right store."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from autostack.errors import InputError, SearchError
from autostack.tracking import location

HOST = "127.0.0.1"
DEFAULT_PORT = 5000
VIEW = "leaderboard"


def trials_page(server: str, experiment: str) -> str:
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return f"{server.rstrip('/')}/#/experiments/{experiment}/runs?{query}"


def saved_view(maximise: bool) -> dict[str, str]:
    """An experiment tag that gives the runs table its order and columns."""
    params = ("meta", "folds", "passthrough", "levels", "models")
    columns = ["metrics.`score`", "metrics.`latency_ms`", *(f"params.`{name}`" for name in params)]
    view = {"orderByKey": "metrics.`score`", "orderByAsc": not maximise, "selectedColumns": columns}
    return {f"mlflow.sharedViewState.{VIEW}": json.dumps(view)}


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else range(DEFAULT_PORT, DEFAULT_PORT + 100):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise InputError(f"Port {wanted or DEFAULT_PORT} is in use. Choose another with --port.")


def serving_study(journal: Path, port: int) -> AbstractContextManager[subprocess.Popen[bytes]]:
    if not find_spec("optuna_dashboard"):
        raise InputError("--optuna needs optuna-dashboard. In autostack's folder, run: pip install '.[dashboard]'")
    script = (
        "import sys, optuna_dashboard; from optuna.storages import journal; "
        "study = journal.JournalStorage(journal.JournalFileBackend(sys.argv[1])); "
        "optuna_dashboard.run_server(study, sys.argv[2], int(sys.argv[3]))"
    )
    command = [sys.executable, "-c", script, str(journal), HOST, str(port)]
    return _running(command, {}, port, f"optuna-dashboard {shlex.quote(str(journal))}")


def serving(root: Path, uri: str | None, port: int) -> AbstractContextManager[subprocess.Popen[bytes]]:
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    # The store goes through the environment, which keeps a password out of the process list.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri or location.local_uri(root),
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": location.artifact_root(root),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return _running(command, location.ENVIRONMENT | os.environ | settings, port, f"mlflow server --port {port}")


@contextmanager
def _running(
    command: list[str], settings: dict[str, str], port: int, by_hand: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server's process once it answers."""
    server = psutil.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not answers(port):
            if server.poll() is not None:
                raise SearchError(f"The server did not start. To see why, run: {by_hand}")
            time.sleep(0.1)
        yield server
    finally:
        kill_with_children(server)


def kill_with_children(parent: psutil.Process) -> list[psutil.Process]:
    processes = [parent]
    with suppress(psutil.Error):
        processes += parent.children(recursive=True)
    for process in processes:
        with suppress(psutil.Error):  # one that has just ended must not spare the rest
            process.kill()
    return processes
