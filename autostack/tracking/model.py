"""An export as an MLflow model: the files that MLflow needs, logging it, and MLflow's way in."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from autostack.files import remove
from autostack.tracking import location


def add_mlflow_files(folder: Path) -> None:
    """The export carries autostack's code, since the name on PyPI is another project's."""
    location.import_quietly()
    import mlflow.pyfunc
    import yaml
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    shutil.copytree(
        Path(__file__).parents[1],
        folder / "code" / "autostack",
        ignore=shutil.ignore_patterns("__pycache__"),
        dirs_exist_ok=True,
    )
    # xgboost-cpu is the same library as xgboost, but not every system can install it.
    versions = {"mlflow": mlflow.__version__, **manifest["versions"]}
    requirements = [f"{name.removesuffix('-cpu')}=={version}" for name, version in versions.items()]
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    environment = {"python": manifest["python"], "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    (folder / "python_env.yaml").write_text(yaml.safe_dump(environment))
    packages = [f"python={manifest['python']}", "pip", {"pip": requirements}]
    (folder / "conda.yaml").write_text(
        yaml.safe_dump({"name": "stack", "channels": ["conda-forge"], "dependencies": packages})
    )

    # Typed columns would refuse blanks in integers and integers in floats; the stack's schema reads them all.
    unnamed, task = manifest["schema"]["unnamed_inputs"], manifest["task"]
    inputs = Schema(
        [ColSpec(AnyType(), None if unnamed else name) for name in unnamed or manifest["schema"]["columns"]]
    )
    if unnamed and unnamed != [f"x{number}" for number in range(len(unnamed))]:
        inputs = None  # MLflow would number an array's columns 0, 1, 2, and those are other columns' names
    kinds = {bool: "boolean", int: "long", float: "double", str: "string"}
    outputs = Schema([ColSpec(kinds[type(task["labels"][0])] if task["labels"] else "double", task["target"])])
    model = Model(signature=ModelSignature(inputs, outputs, ParamSchema([ParamSpec("proba", "boolean", False)])))
    mlflow.pyfunc.add_to_model(model, __name__, code="code", conda_env="conda.yaml", python_env="python_env.yaml")
    model.save(str(folder / "MLmodel"))


def log_model(client: Any, experiment: str, run_id: str, folder: Path, move: bool = False) -> str:
    """Log an export with a run, and return the model's address."""
    from mlflow.entities import LoggedModelOutput

    if not (folder / "MLmodel").exists():
        add_mlflow_files(folder)
    model = client.create_logged_model(experiment, "stack", source_run_id=run_id)
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    if move:
        remove(folder)
    return model.model_uri


def register(client: Any, model_uri: str, run_id: str, name: str) -> str:
    """Add a logged model to the registry, and return its version."""
    import mlflow
    from mlflow.exceptions import MlflowException

    mlflow.set_tracking_uri(client.tracking_uri)  # the registry looks the model up through the global store
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    model_id = model_uri.rpartition("/")[2]
    if os.environ.get("MLFLOW_REGISTRY_URI", client.tracking_uri) != client.tracking_uri:
        # A registry in another store knows nothing of this one's models, so it is given the files' address.
        return client.create_model_version(name, client.get_logged_model(model_id).artifact_location, run_id).version
    return client.create_model_version(name, model_uri, run_id, model_id=model_id).version


class _Served:
    def __init__(self, stack: Any) -> None:
        self._stack = stack

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        import pandas as pd

        if not (params or {}).get("proba"):
            return self._stack.predict(model_input)
        return pd.DataFrame(self._stack.predict_proba(model_input), columns=self._stack.task.column_names())


def _load_pyfunc(path: str) -> _Served:
    from autostack.export.folder import load

    return _Served(load(path, trust=True))  # MLflow has already run the folder's code
