"""An export on new rows: its score, its calibration, and the columns that have moved."""

from collections.abc import Mapping
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from autostack.data.metric_choice import choose_metric
from autostack.data.metrics import builtin_metric
from autostack.data.reading import as_table
from autostack.data.rows import Rows
from autostack.errors import InputError
from autostack.export import folder as export
from autostack.learners.arrays import Array
from autostack.options import Option, documented
from autostack.settings import RESAMPLES, separator
from autostack.stack.fitted import FittedStack
from autostack.workflow.guard import check_page
from autostack.workflow.labelled import Labelled

COVERAGES = (0.8, 0.95)
RESAMPLED_CELLS = 4_000_000
BAND_ROWS, MOST_BANDS = 30, 5
CLEAR = 3.3  # standard errors


@documented(out=Option("", "str or path", "An HTML page to write the result to."))
def evaluate(
    folder: str | PathLike[str],
    table: Any,
    *,
    out: str | PathLike[str] | None = None,
    log: bool = False,
    tracking_uri: str | None = None,
    external: Mapping[str, Any] | None = None,
    sep: str | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Score an export on new rows if they have the target, and name the columns that have moved.

    {parameters}

    Returns
    -------
    result : dict
        What `autostack evaluate --json` prints.

    Examples
    --------
    >>> autostack.evaluate("model", "this_month.csv")["drift"]  # doctest: +SKIP
    """
    folder, source = Path(folder), Path(table).name if isinstance(table, str | PathLike) else "rows"
    if out:
        check_page(Path(out))
    stack, table = export.load(folder, trust), as_table(table, separator(sep))
    scores, settings = (
        export.read_part(folder, export.MANIFEST)["scores"],
        export.read_part(folder, export.RECIPE)["settings"],
    )
    rows, outputs = stack.rows_and_outputs(table, external)
    if not len(rows):
        raise InputError("There are no rows to evaluate.")
    moved = stack.summary.moved(stack.schema, rows, table) if stack.summary else {}
    result: dict[str, Any] = {
        "search": scores.get("search"),
        "trial": scores.get("trial"),
        "data": source,
        "rows": len(rows),
        "metric": scores["metric"],
        **dict.fromkeys(("score", "score_interval", "verdict", "calibration", "coverage")),
        "estimate": scores.get("estimate"),
        "cross_validated": scores.get("score"),
        "drift_checked": stack.summary is not None,
        "drift": [
            {"column": name, "what": moved[name], "importance": stack.importance.get(name)}
            for name in sorted(moved, key=lambda name: -stack.importance.get(name, 1))
        ],
    }
    if labelled := Labelled.of(stack.task, table, settings.get("weight")):
        own = export.read_own(folder, trust)["metric"]
        result |= _scores(stack, own or scores["metric"], labelled, outputs, result)
        result["calibration"] = _calibration(stack, labelled, outputs[labelled.rows])
        result["coverage"] = stack.uncertainty and _coverage(
            stack, labelled, rows.take(labelled.rows), outputs[labelled.rows]
        )
    if out:
        from autostack.report.templating import write_page
        from autostack.report.wording import evaluation_sections

        write_page("evaluation.html", Path(out), result=result, sections=evaluation_sections(result))
    if log:
        from autostack.execution.workers import Worker
        from autostack.search.store import ROOT
        from autostack.tracking.evaluations import log_evaluation
        from autostack.tracking.location import chosen_uri

        with closing(Worker()) as worker:  # which leaves the caller's MLflow settings alone
            worker.call(log_evaluation, ROOT.resolve(), chosen_uri(tracking_uri), result, out and Path(out).resolve())
    return result


def _scores(
    stack: FittedStack, wanted: Any, labelled: Labelled, outputs: Array, known: dict[str, Any]
) -> dict[str, Any]:
    metric = builtin_metric(wanted) or choose_metric(wanted, stack.task, labelled.y)
    if (score := labelled.score(stack, metric, outputs)) is None:
        return {}
    size = len(labelled.y)
    counts = np.random.default_rng(0).poisson(size=(int(np.clip(RESAMPLED_CELLS // size, 20, RESAMPLES)), size))
    resampled = labelled.scores(stack, metric, outputs, counts[counts.any(axis=1)])
    error = float(np.std([score, *resampled[np.isfinite(resampled)]]))
    estimate = known["estimate"] or dict.fromkeys(("value", "low", "high"), known["cross_validated"])
    verdict = "worse" if metric.sign * (score - estimate["value"]) > 0 else "better"
    # On few rows the bootstrap misses the rare large errors, so the estimate's own interval is widened to suit.
    reach = (estimate["high"] - estimate["low"]) / 2 * np.sqrt(max(1, estimate.get("test_rows", 0) / size))
    if abs(score - estimate["value"]) <= max(2.5 * error, reach):
        verdict = "as expected"
    return {"score": score, "score_interval": [score - 1.96 * error, score + 1.96 * error], "verdict": verdict}


def _calibration(stack: FittedStack, labelled: Labelled, outputs: Array) -> dict[str, Any]:
    """The mean prediction beside the mean outcome, in bands of the prediction."""
    task, weights = stack.task, labelled.weights
    if task.classifies:
        watched = outputs.argmax(axis=1) if task.width > 2 else np.full(len(outputs), task.positive)
        said, seen = outputs[np.arange(len(outputs)), watched], 1.0 * (labelled.y == watched)
        of = "the likeliest class" if task.width > 2 else repr(task.spellings[task.positive])
        noise = np.maximum(said * (1 - said), 1e-3)
    else:
        said, seen, of = task.in_user_units(outputs[:, 0]), task.in_user_units(labelled.y), repr(task.target)
        noise = (seen - said) ** 2
    order, bands, off = np.argsort(said, kind="stable"), [], False
    order = order[weights[order] > 0]
    for band in np.array_split(order, int(np.clip(len(order) // BAND_ROWS, 1, MOST_BANDS))):
        shares = weights[band] / weights[band].sum()
        predicted, actual = float(shares @ said[band]), float(shares @ seen[band])
        gap = abs(predicted - actual)
        off |= bool(gap > CLEAR * np.sqrt(shares**2 @ noise[band]) and gap > 0.1 * seen.std())
        bands.append({"rows": len(band), "predicted": predicted, "actual": actual})
    aims_at_mean = not (task.absolute or task.log_target)
    return {"of": of, "bands": bands, "holds": not off if aims_at_mean else None}


def _coverage(stack: FittedStack, labelled: Labelled, rows: Rows, outputs: Array) -> dict[str, float]:
    y, covered = labelled.y, {}
    for coverage in COVERAGES:
        if stack.task.classifies:
            inside = stack.sets(outputs, coverage)[np.arange(len(y)), y]
        else:
            low, high = stack.interval(rows, outputs, coverage).T
            inside = (low <= stack.task.in_user_units(y)) & (stack.task.in_user_units(y) <= high)
        covered[f"{coverage:g}"] = float(np.average(inside, weights=labelled.weights))
    return covered
