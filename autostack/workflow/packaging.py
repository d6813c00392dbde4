"""From an assembled stack to its export folder."""

from pathlib import Path
from typing import Any

from autostack.crossfit import keys
from autostack.data.cells import random_rows
from autostack.export import folder as export_folder
from autostack.export.folder import Export
from autostack.files import replacing
from autostack.stack.spec import split_member
from autostack.stack.threshold import ThresholdRule
from autostack.workflow.assembly import Assembly

RUNTIME_PACKAGES = ("cloudpickle", "joblib", "threadpoolctl", "zstandard")
REFITTED_SETTINGS = (
    *("target", "task", "metric", "positive", "weight", "exposure", "monotone"),
    *("validation", "group", "order_by", "gap", "fold_column"),
)
# Everything that any version has written into an export. The manifest comes last, and marks it as whole.
EXPORT_ENTRIES = (
    *("code/autostack", "MLmodel", "requirements.txt", "python_env.yaml", "conda.yaml"),
    *("stack.pickle.zst", "own.pickle.zst"),
    *(export_folder.OWN, export_folder.STACK, export_folder.ARRAYS, export_folder.RECIPE, export_folder.MANIFEST),
)


def stack_scores(summary: dict[str, Any], number: int) -> dict[str, Any]:
    """The scores that travel with an export. The estimate belongs to the winner alone."""
    trial = summary["trials"][number]
    estimate = summary["estimate"] if trial == summary["best"] else None
    return {"search": summary["name"], "trial": number, "score": trial["score"], "estimate": estimate}


def package(
    assembly: Assembly, scores: dict[str, Any], compact: bool = False, rule: ThresholdRule | None = None
) -> Export:
    rule = rule or ThresholdRule()
    project, spec, problem = assembly.project, assembly.spec, assembly.project.problem
    tuned = assembly.catalog.settings(spec.models)
    learners = {split_member(member)[0] for member in spec.models} | {each["family"] for each in tuned.values()}
    own = {
        "models": {name: model for name, model in project.own["models"].items() if name in learners},
        "metas": {name: meta for name, meta in project.own["metas"].items() if name == spec.meta},
        "metric": project.own_metric,
    }
    settings = {name: project.options.get(name) for name in (*REFITTED_SETTINGS, "seed")}
    settings["group"] = next((name for name, why in problem.schema.dropped.items() if why == "sets the groups"), None)
    recipe = {
        "stack": spec.to_json(),
        "tuned": tuned,
        "compact": compact,
        "rule": rule.given,
        "settings": settings,
        "types": {column.name: column.stated_type for column in problem.schema.columns},
        "identifiers": problem.schema.identifiers,
        "external": [name for name in project.external if name in learners],
    }
    stack, rows = assembly.for_deployment(compact, rule), problem.dataset.rows
    used = {package for name in stack.members if (package := assembly.catalog.learner(split_member(name)[0]).package)}
    for estimator in (*own["models"].values(), *own["metas"].values()):
        used |= {"skops"} | keys.packages_used(estimator) - {"autostack", "builtins", "abc", "sklearn"}
    packages = [*keys.LIBRARIES, *RUNTIME_PACKAGES, *keys.distributions_of(used)]
    sample = rows.take(random_rows(len(rows), export_folder.CHECKED_ROWS))
    return Export(stack, sample, recipe, own, {"metric": problem.metric.name, **scores}, packages)


def write_export(export: Export, folder: Path, for_mlflow: bool = True) -> None:
    with replacing(folder, EXPORT_ENTRIES) as draft:
        export.write(draft)
        if for_mlflow:
            from autostack.tracking.model import add_mlflow_files

            add_mlflow_files(draft)
