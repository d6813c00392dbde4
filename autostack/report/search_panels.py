"""The report's part on the search: the winner's members, the trials, and which choices mattered."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from statistics import median
from typing import Any

from autostack.report import search_figures
from autostack.report.findings import Findings
from autostack.report.panel import Panel
from autostack.report.style import as_svg
from autostack.report.wording import number, used_members
from autostack.search.summary import ranked_trials, remaining_error

_PLAIN = {"meta": "pool", "passthrough": False, "levels": 2}
SHOWN = 10


def choices(summary: dict[str, Any]) -> list[list[Any]]:
    """Each choice's change in the error, between trials that differ in nothing else."""
    changes, sign = defaultdict(list), -1 if summary["maximise"] else 1
    error = remaining_error(summary["best"]["score"], summary["maximise"]) or 1
    alike = defaultdict(list)
    for trial in ranked_trials(summary):
        alike[repr([trial[key] for key in ("models", "folds", "fewer_folds")])].append(trial)
        if trial["added"] and "gain_to_stack" in trial["metrics"]:
            changes[f"adding {', '.join(trial['added'])}"].append(-trial["metrics"]["gain_to_stack"] / error)
    for before, after in (pair for trials in alike.values() for pair in permutations(trials, 2)):
        differing = [name for name in _PLAIN if before[name] != after[name]]
        if len(differing) == 1 and before[name := differing[0]] == _PLAIN[name]:
            text = {"meta": f"{after['meta']} meta-learner, not pool", "levels": f"{after['levels']} levels, not 2"}
            changes[text.get(name, name)].append(sign * (after["score"] - before["score"]) / error)
    largest = sorted(changes, key=lambda text: (text.startswith("adding"), -abs(median(changes[text]))))
    return [[text, f"{median(changes[text]):+.2%}", len(changes[text])] for text in largest[:SHOWN]]


def search_panels(found: Findings) -> Iterator[Panel]:
    summary = found.summary
    for title, note, figure in (
        ("The winning stack", "Thicker lines carry more weight.", search_figures.diagram),
        ("Members' scores", "Each member alone, out of fold, heaviest first.", search_figures.member_scores),
        (
            "Score against time",
            "The line is the best so far. A triangle is a trial beyond the scale.",
            search_figures.score_over_time,
        ),
        (
            "Score against prediction time",
            "Any trial can be exported with --trial.",
            search_figures.score_against_latency,
        ),
    ):
        yield Panel(title, note, as_svg(figure(summary)))
    if len(found.correlation) > 1:
        note = "Members that err on different rows gain the most from stacking."
        yield Panel("How their errors correlate", note, as_svg(search_figures.error_correlation(found.correlation)))
    rows = choices(summary)
    note = "Each line compares stacks that differ in that alone. Below zero is better." if rows else "Too few trials."
    yield Panel("Which choices mattered", note, header=["choice", "error", "pairs"], rows=rows)
    rows = [
        [
            *(trial["number"], number(trial["score"]), trial["meta"], trial["folds"]),
            *("yes" if trial["passthrough"] else "no", trial["levels"], len(used_members(trial))),
            *(f"{trial['metrics']['latency_ms']:.0f}", f"{trial['metrics']['size_mb']:.1f}"),
        ]
        for trial in ranked_trials(summary)[:SHOWN]
    ]
    header = ["trial", summary["metric"], "meta", "folds", "passthrough", "levels", "members", "ms per row", "MB"]
    note = "The winner comes first: a near-tie goes to the simpler stack."
    yield Panel("Leaderboard", note, header=header, rows=rows, wide=True)
    rows = [[f"column “{name}”", reason] for name, reason in summary["dropped"].items()][:50]
    if rows := rows + [[f"learner {name}", reason] for name, reason in summary["failed_learners"].items()]:
        yield Panel("Left out", "", rows=rows, wide=True)
