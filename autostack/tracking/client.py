"""An MLflow client, with the local store made ready."""

from pathlib import Path
from typing import Any

from filelock import FileLock

from autostack.files import replacing
from autostack.tracking import location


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
    return MlflowClient(uri, uri)


def _create_store(root: Path) -> None:
    """Under a draft name, since a half-made schema cannot be opened again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with replacing(root / "mlflow.db") as draft:
        SqlAlchemyStore(location.database_uri(draft), location.artifact_root(root)).engine.dispose()
