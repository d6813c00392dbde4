"""Starts the command and its workers by forking a server that has already imported the libraries.

Importing them takes longer than most searches in the tests. Tests of start-up and of signals, and the manual's Python
examples, start new interpreters and so do their workers. Only Linux forks safely; elsewhere every process is new.
"""

import gc
import importlib
import multiprocessing
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Client, Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from types import SimpleNamespace

from threadpoolctl import threadpool_limits

from autostack.execution import workers

FORKS = sys.platform == "linux"
ADDRESS = "FORK_SERVER_ADDRESS"
LIBRARIES = [
    *("pandas", "sklearn.ensemble", "lightgbm", "optuna", "matplotlib.figure"),
    *("mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store"),
]


class Forked:
    """As much of `subprocess.Popen` as we use, for `python -m MODULE` and `python -c SCRIPT`."""

    def __init__(self, command, stdin, stdout, stderr, env=None, cwd=None, start_new_session=False, creationflags=0):
        self.returncode, self._lock = None, threading.Lock()
        self._server = Client(os.environ[ADDRESS])
        self._server.send((command[1:], os.path.abspath(cwd or "."), dict(env or os.environ), start_new_session))
        self.stdin, self.stdout, _ = self._hand_over(stdin, "wb"), self._hand_over(stdout), self._hand_over(stderr)
        self.pid = self._server.recv()

    def _hand_over(self, stream, mode="rb"):
        """Returns our end, if the stream is a pipe."""
        if stream == subprocess.PIPE:
            ours, theirs = os.pipe()[:: 1 if mode == "rb" else -1]
        else:
            ours, theirs = None, os.open(os.devnull, os.O_RDWR) if stream == subprocess.DEVNULL else os.dup(stream)
        send_handle(self._server, theirs, None)
        os.close(theirs)
        return ours and os.fdopen(ours, mode)

    def wait(self, timeout=None):
        if self._server.poll(timeout):
            with self._lock:
                if self.returncode is None:
                    self.returncode = self._server.recv()
        return self.returncode

    def poll(self):
        return self.wait(0)

    def kill(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def run_forked(command, cwd=None):
    with tempfile.TemporaryFile("w+", encoding="utf-8") as out, tempfile.TemporaryFile("w+", encoding="utf-8") as err:
        start = Forked if FORKS else subprocess.Popen
        process = start(command, stdin=subprocess.DEVNULL, stdout=out.fileno(), stderr=err.fileno(), cwd=cwd)
        try:
            process.wait(300)
        finally:
            process.kill()
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(command, process.wait(), out.read(), err.read())


@contextmanager
def fork_server():
    with ExitStack() as stack:
        if FORKS:
            # Only a new process reads these, and workers are slower without them.
            allocator = {name: value for name, value in workers._ENVIRONMENT.items() if name.startswith("MALLOC")}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            server = subprocess.Popen([sys.executable, __file__], env=os.environ | allocator, **pipes)
            os.environ[ADDRESS] = stack.enter_context(server).stdout.readline().decode().strip()
            _fork_workers()
        yield


def _fork_workers():
    workers.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": Forked})


def _run(client, streams, arguments, cwd, environment, new_session):
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if new_session:
        os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    if threads := environment.get("OMP_NUM_THREADS"):  # the libraries read it as they load
        threadpool_limits(int(threads))
    (flag, code, *sys.argv[1:]), sys.path[0] = arguments, cwd
    _fork_workers()
    if flag == "-m":
        runpy.run_module(code, run_name="__main__", alter_sys=True)
    else:
        exec(code, {"__name__": "__main__"})


def _supervise(client):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, streams = client.recv(), [recv_handle(client) for _ in range(3)]
    process = multiprocessing.get_context("fork").Process(target=_run, args=(client, streams, *request))
    process.start()
    for stream in streams:
        os.close(stream)
    client.send(process.pid)
    process.join()
    client.send(process.exitcode)


def _serve():
    for library in LIBRARIES:
        importlib.import_module(library)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that ended supervisors need no waiting for
    # The folder is the user's alone, and the input closes when the tests end, however they end.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.path.join(folder, "socket"))
        listener.listen()
        print(listener.getsockname(), flush=True)
        while sys.stdin not in wait([listener, sys.stdin]):
            with Connection(listener.accept()[0].detach()) as client:
                with warnings.catch_warnings(action="ignore"):  # the only other threads are the libraries' idle ones
                    supervises = not os.fork()
                if supervises:
                    try:
                        _supervise(client)
                    finally:
                        os._exit(0)


if __name__ == "__main__":
    _serve()
