"""Logging what `evaluate` found, one run each time, so that a deployed model can be followed in MLflow."""

from pathlib import Path
from typing import Any

from autostack.errors import SearchError
from autostack.tracking import location
from autostack.tracking.client import EXPERIMENT_KIND, connect, experiment_folder, log_values


def log_evaluation(root: Path, uri: str | None, result: dict[str, Any], page: Path | None) -> None:
    try:
        client, name = connect(root, uri), f"{experiment_folder(uri)}{result['search'] or 'autostack'}-evaluations"
        if (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        artifacts = None if uri else f"{location.artifact_root(root)}/evaluations"
        experiment = found.experiment_id if found else client.create_experiment(name, artifacts, EXPERIMENT_KIND)
        run_id = client.create_run(experiment, run_name=result["data"]).info.run_id
        metrics = {"score": result["score"], "estimate": (result["estimate"] or {}).get("value")}
        metrics |= {"moved_columns": len(result["drift"])}
        metrics |= {f"coverage_{level}": share for level, share in (result["coverage"] or {}).items()}
        params = {key: result[key] for key in ("data", "rows", "metric", "trial")}
        log_values(client, run_id, params, [(*each, 0) for each in metrics.items()], {"verdict": result["verdict"]})
        client.log_dict(run_id, result, "evaluation.json")
        if page:
            client.log_artifact(run_id, str(page))
        client.set_terminated(run_id)
    except Exception as error:
        raise SearchError(f"MLflow could not be updated: {location.failure(error, uri)}") from None
