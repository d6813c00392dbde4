"""The sentences that state a search's result, for the terminal, the page and notebooks alike."""

from typing import Any

from autostack.stack.spec import layout


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:#.5g}" if value else "0"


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
    if (test := summary["test"]) and test["score"] is not None:
        rows.append(("Test file", number(test["score"]), f"{test['rows']:,} rows, scored once"))
    return rows


def verdict(summary: dict[str, Any]) -> str:
    single = summary["best_single"]
    if not summary["stacking_helped"]:
        return f"Stacking did not help here: {single['model']} alone is as good."
    gain = abs(summary["estimate"]["value"] - single["score"])
    share = f" ({gain / abs(single['score']):.1%})" if single["score"] else ""
    return f"Stacking improves {summary['metric']} by {number(gain)}{share} over the best single learner."
