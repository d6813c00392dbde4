"""MLflow's stores and registries, in the states that users leave them in."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import MLFLOW, QUICK_FLAGS, background, customers, free_port, mlflow_runs, run, shown, trial_runs
from sqlalchemy import make_url

from autostack.tracking.location import local_uri

SEARCH = ["search", "train.csv", "--target", "churn", *QUICK_FLAGS]


@pytest.fixture(autouse=True)
def table(in_empty_folder):
    customers().to_csv("train.csv", index=False)


@pytest.mark.parametrize("name", ["my project", "100%20", "what?"])
def test_the_store_is_where_the_folder_is(name):
    assert Path(make_url(local_uri(Path(name))).database).resolve() == Path(name, "mlflow.db").resolve()


def test_a_registry_elsewhere_and_a_store_without_its_default_experiment(monkeypatch):
    run(*SEARCH)
    client, _ = mlflow_runs(".")
    client.delete_experiment("0")
    collect = [*MLFLOW, "gc", "--backend-store-uri", client.tracking_uri, "--tracking-uri", client.tracking_uri]
    subprocess.run([*collect, "--experiment-ids", "0"], check=True, capture_output=True)
    registry = f"sqlite:///{Path('registry.db').resolve()}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    assert "models:/churn/1" in run("export", "--out", "model", "--register", "churn").stdout
    assert not client.search_registered_models()
    script = "import mlflow; print(mlflow.pyfunc.load_model('models:/churn/1').metadata.signature.outputs)"
    assert "'churn': string" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_on_databricks_an_experiment_is_a_path(monkeypatch):
    """An MLflow server answers the same calls as a workspace's."""
    port = free_port()
    server = [*MLFLOW, "server", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///server.db"]
    with background(*server, "--no-serve-artifacts", port=port, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        workspace = {"DATABRICKS_HOST": f"http://127.0.0.1:{port}", "DATABRICKS_TOKEN": "t"}
        for name, value in (workspace | {"MLFLOW_ENABLE_DB_SDK": "false"}).items():
            monkeypatch.setenv(name, value)
        assert "Warning" not in run(*SEARCH, "--tracking-uri", "databricks").stderr
        client, runs = trial_runs(".", workspace["DATABRICKS_HOST"])
        assert {client.get_experiment(each.info.experiment_id).name for each in runs} == {"/Shared/train-churn"}


def test_the_winner_is_marked_and_what_is_deleted_comes_back():
    def state():
        client, runs = mlflow_runs(".")
        (summary,) = [each for each in runs if each.info.run_name == "summary"]
        (winner,) = [each for each in runs if each.info.run_name.startswith("winner ")]
        best, winner = shown()["best"], client.get_run(winner.info.run_id)
        assert winner.info.run_name.startswith(f"winner {best['number']:03} {best['score']:#.5g}")
        assert winner.data.params["members"] == str(sum(each["weight"] != 0 for each in best["members"].values()))
        assert winner.data.params["use_lightgbm"] == str(any(name.startswith("lightgbm") for name in best["models"]))
        assert client.get_logged_model(winner.outputs.model_outputs[-1].model_id).name == f"trial-{best['number']:03}"
        assert "oof.parquet" in [each.path for each in client.list_artifacts(winner.info.run_id)]
        page = Path(client.download_artifacts(summary.info.run_id, "report.html")).read_text("utf-8")
        return client, summary, best["number"], page

    search = [
        *SEARCH[:4],
        "--models",
        "lightgbm_shallow,linear,knn,linear_additive",
        "--folds",
        3,
        "--test",
        "train.csv",
    ]
    run(*search, "--trials", 1)
    client, summary, first, page = state()
    assert summary.data.metrics["test_score"] == shown()["test"]["score"] and "Two columns vary" not in page
    run("report")
    client.rename_experiment(summary.info.experiment_id, "mine")
    run(*search, "--trials", 3)
    client, again, second, page = state()
    assert second != first and again.info.run_id == summary.info.run_id
    assert "Two columns vary" in page and "3 trials" in page
    client.delete_experiment(summary.info.experiment_id)
    run("export", "--out", "model", "--register", "churn")
    client, again, _, page = state()
    assert again.info.run_id != summary.info.run_id and "Two columns vary" in page
    model = client.get_logged_model(client.get_model_version("churn", "1").source.rpartition("/")[2])
    assert '"churn"' in model.tags["mlflow.modelVersions"] and model.metrics[0].value == shown()["best"]["score"]
