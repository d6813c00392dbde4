"""Where runs go. Importing this does not import MLflow."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_ARTIFACT_COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "logged_models": ("artifact_location",),
    "model_versions": ("source", "storage_location"),
}


def set_defaults() -> None:
    """Call before importing MLflow, in a process of our own."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def import_quietly() -> None:
    """Import MLflow with telemetry off, in a caller's process whose environment must stay as it is."""
    unset = ENVIRONMENT.keys() - os.environ.keys()
    set_defaults()
    try:
        import mlflow  # noqa: F401
    finally:
        for name in unset:
            del os.environ[name]


def chosen_uri(given: str | None) -> str | None:
    """None means the store in mlruns/."""
    return given or os.environ.get("MLFLOW_TRACKING_URI") or None


def local_uri(root: Path) -> str:
    return database_uri(root / "mlflow.db")


def database_uri(file: Path) -> str:
    """SQLAlchemy unquotes the path from 2.1 on. Before that, only a relative path can get past a "?"."""
    from sqlalchemy import make_url

    path = file.resolve().as_posix()
    spellings = [f"sqlite:///{each}" for each in (quote(path, safe="/:"), path)]
    return (
        next((uri for uri in spellings if make_url(uri).database == path), None) or f"sqlite:///{os.path.relpath(file)}"
    )


def artifact_root(root: Path) -> str:
    return (root / "artifacts").resolve().as_uri()


def redacted(text: str, uri: str | None) -> str:
    """`text` without the credentials in `uri`."""
    parts = urlsplit(uri or "")
    login = parts.netloc.rpartition("@")[0]
    secrets = [
        login.partition(":")[2] or login,
        *re.findall(r"(?i)(?:password|pwd|token|secret|key)=([^&]+)", parts.query),
    ]
    text = re.sub(r"://[^/\s]*@", "://", text)
    for secret in filter(None, secrets):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text


def failure(error: Exception, uri: str | None) -> str:
    """An error of MLflow's on one line, without credentials."""
    return redacted(" ".join(str(error).split()), uri)[:300]


def follow_move(root: Path) -> None:
    """MLflow stores absolute artifact locations and has no call to change them, so a moved mlruns/ takes SQL."""
    here = artifact_root(root)
    ours = "SELECT experiment_id FROM experiment_tags WHERE key = 'autostack.search'"
    query = f"SELECT artifact_location FROM experiments WHERE experiment_id = 0 OR experiment_id IN ({ours})"
    with closing(sqlite3.connect(root / "mlflow.db", timeout=60)) as database, database:
        places = {location.rpartition("/")[0] for (location,) in database.execute(query)}
        for before in (place for place in places - {here} if place.endswith("/artifacts")):
            for table, columns in _ARTIFACT_COLUMNS.items():
                for column in columns:
                    change = f"UPDATE {table} SET {column} = ? || substr({column}, ?) WHERE substr({column}, 1, ?) = ?"
                    database.execute(change, (here, len(before) + 1, len(before), before))
