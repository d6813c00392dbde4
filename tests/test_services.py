"""Real servers on loopback: a Dask cluster, MLflow on PostgreSQL, and the MLflow UI in a browser."""

import glob
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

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
    numbers,
    regressor,
    run,
    shown,
    trial_runs,
    wait_for,
)
from sklearn.base import clone

from autostack.tracking.ui import kill_with_children

SEARCH = ["search", "train.csv", "--target", "churn"]


def test_a_cluster_that_loses_a_worker_gives_the_local_result(searched, tmp_path_factory):
    pytest.importorskip("distributed")
    shutil.copy(searched / "train.csv", ".")
    port, elsewhere = free_port(), tmp_path_factory.mktemp("cluster")
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    quiet = {"cwd": elsewhere, "stderr": subprocess.DEVNULL}
    with ExitStack() as running:
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        running.enter_context(background(*dask, "scheduler", "--port", port, *loopback, port=port, **quiet))
        worker = [*dask, "worker", address, "--nthreads", 1, "--no-nanny", *loopback]
        workers = [running.enter_context(background(*worker, **quiet)) for _ in range(2)]
        search = running.enter_context(background(*COMMAND, *SEARCH, "--trials", 3, "--cluster", address))
        wait_for(lambda: len(cached_fits()) >= 8)
        workers[0].kill()
        assert search.wait(200) == 0
    local = shown(cwd=searched)["trials"][:3]
    assert [(trial["models"], trial["score"]) for trial in shown()["trials"]] == [
        (trial["models"], trial["score"] and pytest.approx(trial["score"], rel=1e-6)) for trial in local
    ]


@pytest.fixture
def postgres():
    pytest.importorskip("psycopg2", reason="needs the postgres extra")
    debian = os.pathsep.join(glob.glob("/usr/lib/postgresql/*/bin"))  # which keeps them off the PATH
    if not (initdb := shutil.which("initdb") or shutil.which("initdb", path=debian)):
        pytest.skip("needs PostgreSQL's server programs")
    programs = Path(initdb).resolve().parent
    user = {"user": "postgres"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        port, options = free_port(), {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        subprocess.run(
            [programs / "initdb", "-D", folder, "-U", "ann", "-A", "trust", "--no-sync"], check=True, **options
        )
        with background(
            programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F", **options
        ):
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.call(ready) == 0)
            yield f"postgresql+psycopg2://ann:s3cret@127.0.0.1:{port}/postgres"


@pytest.mark.postgres
def test_a_server_on_postgresql_with_served_artifacts(postgres, tmp_path_factory):
    customers().to_csv("train.csv", index=False)
    port, served = free_port(), tmp_path_factory.mktemp("served")
    server = [*MLFLOW, "server", "--port", port, "--workers", 1, "--backend-store-uri", postgres]
    with background(*server, port=port, cwd=served, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        uri = f"http://127.0.0.1:{port}"
        assert "Warning" not in run(*SEARCH, *QUICK_FLAGS, "--tracking-uri", uri).stderr
        assert "models:/churn/1" in run("export", "--out", "model", "--register", "churn", "--tracking-uri", uri).stdout
        _, runs = trial_runs(".", uri)
        assert [each.data.metrics["score"] for each in runs] == [trial["score"] for trial in shown()["trials"]]
        assert run("ui", "--tracking-uri", uri).stdout.startswith(f"{uri}/#/experiments/")
    assert len(list(served.rglob("oof.parquet"))) == 3 and not Path("mlruns/mlflow.db").exists()


@pytest.mark.browser
def test_the_printed_address_lands_on_the_trials(searched):
    from playwright.sync_api import expect, sync_playwright

    best = min((each for each in shown(cwd=searched)["trials"] if each["score"]), key=lambda trial: trial["score"])
    with (
        background(*COMMAND, "ui", "--port", free_port(), cwd=searched, stdout=subprocess.PIPE, text=True) as ui,
        sync_playwright() as driver,
    ):
        address = ui.stdout.readline().strip()
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1700, "height": 900}
        )
        page.route(lambda url: not url.startswith(address.partition("#")[0]), lambda route: route.abort())
        page.goto(address)
        expect(page.locator('.ag-row[row-index="0"]').first).to_contain_text(f"{best['number']:03} ", timeout=60_000)
        expect(page.get_by_text("51 matching runs")).to_be_visible()
        for column in ("score", "meta", "folds"):
            expect(page.get_by_role("columnheader").get_by_text(column, exact=True)).to_be_attached()
        page.reload()
        winner = shown(cwd=searched)["best"]
        search_box = page.get_by_role("combobox").and_(page.locator("[placeholder*='metrics.rmse']"))
        search_box.fill("attributes.run_name LIKE 'winner%'")
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"winner {winner['number']:03} {winner['score']:#.5g}")).to_be_visible(timeout=20_000)
        search_box.fill("params.folds = '3'")
        page.keyboard.press("Enter")
        three = sum(trial["folds"] == 3 for trial in shown(cwd=searched)["trials"])
        expect(page.get_by_text(f"{three} matching run")).to_be_visible(timeout=20_000)


def test_a_child_that_has_just_ended_spares_no_other_process():
    class ListsAnEndedChild(psutil.Popen):
        def children(self, recursive):
            return [ended]

    ended = psutil.Popen([sys.executable, "-c", ""])
    ended.wait()
    parent = ListsAnEndedChild([sys.executable, "-c", "import time; time.sleep(20)"])
    kill_with_children(parent)
    assert parent.wait() != 0


def test_an_estimator_with_a_client_clones_and_pickles():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        model = clone(regressor(cluster=client, trials=1))
        assert model.cluster is client
        assert pickle.loads(pickle.dumps(model.fit(*numbers()))).score(*numbers()) > 0.7
