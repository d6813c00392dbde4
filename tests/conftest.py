import os

import pytest
from filelock import FileLock
from helpers import customers, run
from threadpoolctl import threadpool_limits

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # one worker unless a test asks for more: the tests themselves fill the cores
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """As in the workers. Threads that spin beside other tests' processes are many times slower."""
    import lightgbm  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def searched(tmp_path_factory, worker_id):
    """A folder with one finished, tracked search and its export. Tests that change it take a copy."""
    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent
    folder = shared / ("my project %20?" if os.name != "nt" else "project")
    with FileLock(shared / "searched.lock"):
        if not (folder / "model").exists():
            folder.mkdir(exist_ok=True)
            customers(400).to_csv(folder / "train.csv", index=False)
            customers(120, seed=1).to_csv(folder / "test.csv", index=False)
            run("search", "train.csv", "--target", "churn", "--test", "test.csv", "--jobs", 2, cwd=folder)
            run("export", "--out", "model", cwd=folder)
    return folder
