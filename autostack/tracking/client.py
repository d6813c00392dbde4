"""An MLflow client, with the local store made ready."""

import os
import time
from pathlib import Path
from typing import Any

from filelock import FileLock

from autostack.files import replacing
from autostack.tracking import location

EXPERIMENT_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages


def connect(root: Path, uri: str | None) -> Any:
    location.set_defaults()
    from mlflow import MlflowClient

    if uri is None:
        root.mkdir(exist_ok=True)
        with FileLock(root / "mlflow.lock"):  # two processes making the schema at once crash one
            if not (root / "mlflow.db").exists():
                _create_store(root)
            location.follow_move(root)
    uri = uri or location.local_uri(root)
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or (None if _is_databricks(uri) else uri))


def log_values(
    client: Any, run_id: str, params: dict[str, Any], metrics: list[tuple[str, Any, int]], tags: dict[str, Any]
) -> None:
    """A metric is a name, a value and a step. Metrics and tags that are None are left out."""
    from mlflow.entities import Metric, Param, RunTag

    now = int(1e3 * time.time())
    client.log_batch(
        run_id,
        [Metric(key, value, now, step) for key, value, step in metrics if value is not None],
        [Param(key, str(value)) for key, value in params.items()],
        [RunTag(key, str(value)) for key, value in tags.items() if value is not None],
    )


def _is_databricks(uri: str) -> bool:
    return uri.partition(":")[0] == "databricks"


def experiment_folder(uri: str | None) -> str:
    """What stands before an experiment's name. On Databricks a name is a path, best in the user's own folder."""
    if not uri or not _is_databricks(uri):
        return ""
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request

    answer = http_request(get_databricks_host_creds(uri), "/api/2.0/preview/scim/v2/Me", "GET", raise_on_status=False)
    return f"/Users/{user}/" if answer.ok and (user := answer.json().get("userName")) else "/Shared/"


def _create_store(root: Path) -> None:
    """Under a draft name, since a half-made schema cannot be opened again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with replacing(root / "mlflow.db") as draft:
        SqlAlchemyStore(location.database_uri(draft), location.artifact_root(root)).engine.dispose()
