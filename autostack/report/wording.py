"""The sentences that state a search's result, for the terminal, the page and notebooks alike."""

import math
from typing import Any

from autostack.search.summary import remaining_error
from autostack.stack.spec import layout


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:#.5g}" if value else "0"


def rounded(value: float) -> str:
    """Three digits or the whole part, and no exponent for any usual size."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    if digits > 9:
        return f"{value:.3g}"
    return f"{value:,.{digits}f}".rstrip("0").rstrip(".") if digits > 0 else f"{value:,.0f}"


def recipe(trial: dict[str, Any]) -> str:
    most = "up to " if trial["fewer_folds"] else ""
    return f"{trial['meta']} meta-learner, {most}{layout(trial['folds'], trial['passthrough'], trial['levels'])}"


def used_members(trial: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The members that have weight, heaviest first."""
    used = [(name, member) for name, member in trial["members"].items() if member["weight"] != 0]
    return dict(sorted(used, key=lambda item: -(item[1]["weight"] or 0)))


def comparison(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Rows of a title, a score and a remark."""
    best, estimate, single, average = (summary[key] for key in ("best", "estimate", "best_single", "plain_average"))
    interval = f"95% interval {number(estimate['low'])} to {number(estimate['high'])}"
    interval += f" on {estimate['test_rows']:,} test rows" if "test_rows" in estimate else ""
    rows = [
        ("Estimate for new rows", number(estimate["value"]), interval),
        ("Best stack", number(best["score"]), f"trial {best['number']}: {recipe(best)}"),
        ("Best single learner", number(single["score"]), f"{single['model']}, {single['folds']} folds"),
        ("Plain average", number(average["score"]), f"of {average['members']} learner(s)"),
    ]
    if summary["baseline"] is not None:
        rows.append(("Baseline", number(summary["baseline"]), "the same guess for every row"))
    if (test := summary["test"]) and test["score"] is not None:
        rows.append(("Test file", number(test["score"]), f"{test['rows']:,} rows, scored once"))
    return rows


def verdict(summary: dict[str, Any]) -> str:
    single = summary["best_single"]
    if not summary["stacking_helped"]:
        return f"Stacking brought no clear gain here: {single['model']} alone is about as good."
    gain = abs(summary["estimate"]["value"] - single["score"])
    error = remaining_error(single["score"], summary["maximise"])
    share = f" ({gain / error:.1%} less error)" if error else ""
    return f"Stacking improves {summary['metric']} by {rounded(gain)}{share} over the best single learner."


def threshold_line(stack: Any) -> str:
    decision, label = stack.decision, stack.task.spellings[stack.task.positive]
    recall, precision, flagged = (decision.expected[name] for name in ("recall", "precision", "flagged"))
    right = "" if precision is None else f", precision {precision:.1%}"
    return (
        f"It predicts {label!r} above a probability of {decision.threshold:.4g}. "
        f"Expect recall {recall:.1%}{right} and {flagged:.1%} of rows flagged."
    )


def evaluation_sections(result: dict[str, Any]) -> dict[str, list[str]]:
    """What `evaluate` found: each conclusion, with the lines that back it."""
    sections: dict[str, list[str]] = {}
    if result["score"] is None:
        sections[f"{result['rows']:,} rows. There is no score, since they have no usable targets."] = []
    else:
        low, high = map(number, result["score_interval"])
        verdict = result["verdict"] + " than expected" * (result["verdict"] != "as expected")
        lines = [f"On these {result['rows']:,} rows: {number(result['score'])} (95% interval {low} to {high})"]
        if estimate := result["estimate"]:
            low, high = number(estimate["low"]), number(estimate["high"])
            lines.append(f"The export's estimate: {number(estimate['value'])} (95% interval {low} to {high})")
        else:
            lines.append(f"The export's cross-validated score: {number(result['cross_validated'])}")
        sections[f"{result['metric']} is {verdict}."] = lines
    if calibration := result["calibration"]:
        state = {True: "holds", False: "is off", None: "is not judged, since the metric does not aim at the mean"}
        sections[f"Calibration for {calibration['of']} {state[calibration['holds']]}."] = [
            f"Predicted {rounded(band['predicted'])}, actual {rounded(band['actual'])}, in {band['rows']:,} rows"
            for band in calibration["bands"]
        ]
    if coverage := result["coverage"]:
        shares = " and ".join(f"{share:.1%} at {float(level):.0%}" for level, share in coverage.items())
        sections[f"Intervals or sets cover {shares}."] = []
    moved = [f"{each['column']}: {each['what']}" for each in result["drift"]]
    title = f"{len(moved)} column(s) have moved, the most important first." if moved else "No column has moved."
    unchecked = "This export is too old to check for moved columns. Export its search again, or refit it."
    return sections | {title if result["drift_checked"] else unchecked: moved}


def evaluation_lines(result: dict[str, Any]) -> list[str]:
    return [
        line
        for title, lines in evaluation_sections(result).items()
        for line in [title, *(f"  {each}" for each in lines)]
    ]
