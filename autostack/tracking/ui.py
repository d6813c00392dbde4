"""The MLflow UI, on loopback and on the right store."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


@contextmanager
def serving(root: Path, uri: str | None, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server's process once it answers."""
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    # The store goes through the environment, which keeps a password out of the process list.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri or location.local_uri(root),
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": location.artifact_root(root),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    server = psutil.Popen(
        command, env=location.ENVIRONMENT | os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        while not answers(port):
            if server.poll() is not None:
                raise SearchError(f"The MLflow UI did not start. To see why, run: mlflow server --port {port}")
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
