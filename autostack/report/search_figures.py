"""Figures about the search and the winner's members."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from autostack.learners.arrays import Array
from autostack.meta.learners import MIDDLE_LEVEL
from autostack.report.findings import MOST_MEMBERS
from autostack.report.style import BLUE, GREY, INK, ORANGE, canvas, label_cell, short
from autostack.report.wording import number, used_members
from autostack.search.summary import best_so_far, ranked_trials

Summary = dict[str, Any]


def diagram(summary: Summary) -> Figure:
    best = summary["best"]
    members = list(used_members(best).items())
    rest, members = members[MOST_MEMBERS:], members[:MOST_MEMBERS]
    if rest:
        members.append((f"{len(rest)} more", {"weight": sum(member["weight"] or 0 for _, member in rest) or None}))
    figure, axes = canvas(0.36 * len(members) + 1.3, 0.1, 0.1, 0.1, width=10.8)
    middle, hubs = -(len(members) - 1) / 2, np.linspace(0.68, 0.9, best["levels"] - 1) if best["levels"] > 2 else [0.8]
    axes.set(xlim=(0, 1), ylim=(-len(members) - 1.2, 1.4))
    axes.axis("off")

    def box(x: float, y: float, text: str, colour: str) -> None:
        frame = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "none"}
        axes.text(x, y, text, ha="center", va="center", color="white" if colour != "#e8eef5" else INK, bbox=frame)

    for row, (name, member) in enumerate(members):
        weight = member["weight"]
        axes.plot([0.08, 0.24, 0.4], [middle, -row, -row], color=GREY, linewidth=0.7)
        axes.plot(
            [0.4, 0.52, hubs[0]], [-row, -row, middle], color=BLUE, linewidth=0.6 + 12 * (weight or 0.05), alpha=0.6
        )
        box(0.36, -row, short(name, 30) + ("" if weight is None else f"   {weight:.0%}"), "#e8eef5")
    if best["passthrough"]:
        low = -len(members) - 0.3
        axes.plot([0.08, 0.08, hubs[-1], hubs[-1]], [middle, low, low, middle], color=GREY, linestyle="--")
        axes.text(0.36, low - 0.15, "passthrough", ha="center", va="top", color=INK)
    axes.plot([hubs[0], hubs[-1]], [middle, middle], color=BLUE)
    box(0.08, middle, f"{len(summary['columns'])} features\n{summary['rows']:,} rows", INK)
    for hub in hubs[:-1]:
        box(hub, middle, "\n".join(MIDDLE_LEVEL), BLUE)
    box(hubs[-1], middle, f"{best['meta']}\n→ {short(summary['target'], 18)}", ORANGE)
    axes.text(
        0.36,
        0.9,
        f"base learners, {'up to ' * bool(best['fewer_folds'])}{best['folds']} folds each",
        ha="center",
        color=INK,
    )
    return figure


def _score_range(axes: Any, summary: Summary) -> None:
    """A few poor trials must not flatten the rest."""
    scores = np.array([trial["score"] for trial in ranked_trials(summary)])
    low, high = np.quantile(scores, [0.12, 1] if summary["maximise"] else [0, 0.88])
    low, high = min(low, summary["best_single"]["score"]), max(high, summary["best_single"]["score"])
    if high > low:
        axes.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))
    axes.set_ylabel(short(summary["metric"]))


def _trial_scatter(summary: Summary, measure: str, title: str) -> tuple[Figure, Any]:
    figure, axes = canvas(3.4, left=0.95)
    points = np.array([(trial["metrics"][measure], trial["score"]) for trial in ranked_trials(summary)])
    axes.scatter(*points[1:].T, s=14, color=GREY, label="trial")
    axes.scatter(*points[0], s=130, color=ORANGE, marker="*", zorder=3, label="winner")
    axes.axhline(summary["best_single"]["score"], color=INK, linewidth=0.8, linestyle=":", label="best single learner")
    axes.set_xlabel(title)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, fontsize=9)
    _score_range(axes, summary)
    return figure, axes


def score_over_time(summary: Summary) -> Figure:
    figure, axes = _trial_scatter(summary, "elapsed", "seconds of search")
    curve = np.array([(trial["metrics"]["elapsed"], score) for trial, score in best_so_far(summary)])
    axes.step(*curve.T, where="post", color=BLUE)
    return figure


def score_against_latency(summary: Summary) -> Figure:
    return _trial_scatter(summary, "latency_ms", "milliseconds to predict one row")[0]


def choices(summary: Summary) -> Figure:
    trials, random = ranked_trials(summary), np.random.default_rng(0)
    values: dict[str, list[Any]] = {
        name: [trial[name] for trial in trials] for name in ("meta", "folds", "passthrough", "levels")
    }
    sizes = np.digitize([len(trial["models"]) for trial in trials], [3, 6, 10])
    values["members"] = [("1-2", "3-5", "6-9", "≥10")[size] for size in sizes]
    widths = {
        "width_ratios": [len(set(column)) * (1.9 if name == "meta" else 1) + 0.5 for name, column in values.items()],
        "wspace": 0.08,
    }
    figure, panels = canvas(3.2, left=0.95, width=10.8, ncols=len(values), sharey=True, gridspec_kw=widths)
    scores = np.array([trial["score"] for trial in trials])
    for axes, (name, column) in zip(panels, values.items(), strict=True):
        options, places = np.unique(column, return_inverse=True)
        axes.scatter(
            places + random.uniform(-0.2, 0.2, len(places)), scores, s=12, color=[ORANGE] + [GREY] * (len(scores) - 1)
        )
        bests = [(max if summary["maximise"] else min)(scores[places == place]) for place in range(len(options))]
        axes.hlines(bests, np.arange(len(options)) - 0.35, np.arange(len(options)) + 0.35, color=BLUE)
        axes.set_xticks(range(len(options)), [short(option, 9) for option in options])
        axes.set(xlabel=name, xlim=(-0.6, len(options) - 0.4))
    _score_range(panels[0], summary)
    return figure


def member_scores(summary: Summary) -> Figure:
    members = list(used_members(summary["best"]).items())[:MOST_MEMBERS]
    scores = [summary["best"]["score"], *(member["score"] for _, member in members)]
    figure, axes = canvas(max(2.4, 0.27 * len(scores) + 1), left=2.45, top=0.15)
    axes.scatter(scores, range(len(scores)), color=[ORANGE] + [BLUE] * len(members), zorder=3)
    axes.axvline(scores[0], color=ORANGE, linewidth=0.8)
    for row, score in enumerate(scores):
        axes.annotate(number(score), (score, row), xytext=(6, -3), textcoords="offset points", fontsize=8)
    axes.set_yticks(
        range(len(scores)), ["stack", *(f"{row} {short(name, 27)}" for row, (name, _) in enumerate(members, 1))]
    )
    span = np.ptp(scores) or 1
    axes.set(
        xlabel=short(summary["metric"]),
        ylim=(len(scores) - 0.5, -0.5),
        xlim=(min(scores) - 0.1 * span, max(scores) + 0.4 * span),
    )
    axes.locator_params(axis="x", nbins=3)
    return figure


def error_correlation(correlation: Array) -> Figure:
    figure, axes = canvas(max(2.4, 0.27 * len(correlation) + 1.27), left=0.7, top=0.15)
    lowest = min(correlation.min(), 0.9)
    axes.imshow(correlation, cmap="Blues", vmin=lowest, vmax=1, aspect="auto", interpolation="none")
    for (row, column), value in np.ndenumerate(correlation):
        if column < row:
            label_cell(axes, row, column, f"{value:.2f}", dark=value > 0.6 + 0.4 * lowest)
    for set_ticks in (axes.set_xticks, axes.set_yticks):
        set_ticks(range(len(correlation)), range(1, len(correlation) + 1))
    axes.set_xlabel("member, as numbered in the figure of scores")
    return figure
