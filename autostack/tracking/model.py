"""An export as an MLflow model: the files that MLflow needs, logging it, and MLflow's way in."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from autostack.files import remove
from autostack.tracking import location

# MLflow wants a type and a default for each. These defaults stand for "not asked".
PARAMS: dict[str, tuple[Any, ...]] = {
    "proba": ("boolean", False),
    "interval": ("double", -1.0),
    "quantiles": ("double", [], (-1,)),
    "explain": ("long", 0),
    "threshold": ("double", -1.0),
}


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
    names = [*manifest["schema"]["columns"], *filter(None, [manifest["schema"].get("exposure")])]
    inputs = Schema([ColSpec(AnyType(), None if unnamed else name) for name in unnamed or names])
    if unnamed and unnamed != [f"x{number}" for number in range(len(unnamed))]:
        inputs = None  # MLflow would number an array's columns 0, 1, 2, and those are other columns' names
    kinds = {bool: "boolean", int: "long", float: "double", str: "string"}
    outputs = Schema([ColSpec(kinds[type(task["labels"][0])] if task["labels"] else "double", task["target"])])
    params = [ParamSpec(name, *kind) for name, kind in PARAMS.items()]
    model = Model(signature=ModelSignature(inputs, outputs, ParamSchema(params)))
    mlflow.pyfunc.add_to_model(model, __name__, code="code", conda_env="conda.yaml", python_env="python_env.yaml")
    model.save(str(folder / "MLmodel"))


def log_model(client: Any, experiment: str, run_ids: list[str], folder: Path, move: bool = False) -> str:
    """Log an export as an output of these runs, and return the model's address."""
    from mlflow.entities import LoggedModelOutput

    if not (folder / "MLmodel").exists():
        add_mlflow_files(folder)
    scores = json.loads((folder / "manifest.json").read_text("utf-8"))["scores"]
    recipe = json.loads((folder / "recipe.json").read_text("utf-8"))
    name = f"trial-{scores['trial']:03}" + "-compact" * recipe["compact"]
    params = {"trial": scores["trial"], "metric": scores["metric"], "compact": recipe["compact"], **recipe["rule"]}
    params = {key: str(value) for key, value in params.items()}
    model = client.create_logged_model(experiment, name, source_run_id=run_ids[0], params=params)
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_metric(run_ids[0], "score", scores["score"], model_id=model.model_id)
    for run_id in run_ids:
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
    version = client.create_model_version(name, model_uri, run_id, model_id=model_id).version
    # The UI reads this tag, and not the registry.
    client.set_logged_model_tags(model_id, {"mlflow.modelVersions": json.dumps([{"name": name, "version": version}])})
    return version


class _Served:
    def __init__(self, stack: Any) -> None:
        self._stack = stack

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        import numpy as np

        from autostack.data.reading import as_table
        from autostack.errors import unknown
        from autostack.stack.request import Request

        for name in (params or {}).keys() - PARAMS.keys():
            raise unknown("parameter", name, PARAMS)
        asked = {name: value for name, value in (params or {}).items() if not np.array_equal(value, PARAMS[name][1])}
        if asked.keys() <= {"threshold"}:
            return self._stack.predict(model_input, **asked)
        frame = Request(**asked).frame(self._stack, as_table(model_input), None)
        return frame.iloc[:, 1:] if asked.keys() == {"proba"} else frame


def _load_pyfunc(path: str) -> _Served:
    from autostack.export.folder import load

    return _Served(load(path, trust=True))  # MLflow has already run the folder's code
