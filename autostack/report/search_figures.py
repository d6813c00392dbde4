"""Figures about the search and the winner's members."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from autostack.learners.arrays import Array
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
    figure, axes = canvas(0.3 * len(members) + 1.0, 0.05, 0.05, 0.05)
    middle, hubs = -(len(members) - 1) / 2, np.linspace(0.9, 0.66, best["levels"] - 1)[::-1]
    axes.set(xlim=(0, 1), ylim=(-len(members) - 1.0, 1.6))
    axes.axis("off")

    def box(x: float, y: float, text: str, colour: str) -> None:
        frame = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "none"}
        axes.text(x, y, text, ha="center", va="center", color="white" if colour != "#e8eef5" else INK, bbox=frame)

    for row, (name, member) in enumerate(members):
        weight = member["weight"]
        axes.plot(
            [0.3, 0.55, hubs[0]], [-row, -row, middle], color=BLUE, linewidth=0.6 + 12 * (weight or 0.05), alpha=0.6
        )
        box(0.28, -row, short(name, 30) + ("" if weight is None else f"   {weight:.0%}"), "#e8eef5")
    if best["passthrough"]:
        axes.plot([0.3, hubs[-1], hubs[-1]], [-len(members)] * 2 + [middle], color=GREY, linestyle="--")
        box(0.28, -len(members), "the features, passed through", INK)
    axes.plot([hubs[0], hubs[-1]], [middle, middle], color=BLUE)
    for level, hub in enumerate(hubs[:-1], 2):
        box(hub, middle, f"level\n{level}", BLUE)
    box(hubs[-1], middle, short(best["meta"], 10), ORANGE)
    folds = f"{'up to ' * bool(best['fewer_folds'])}{best['folds']} folds each"
    axes.text(0.28, 0.9, f"base learners, {folds}", ha="center", color=INK)
    return figure


def _score_range(summary: Summary) -> tuple[float, float]:
    """A few poor trials must not flatten the rest."""
    scores = np.array([trial["score"] for trial in ranked_trials(summary)])
    low, high = np.quantile(scores, [0.12, 1] if summary["maximise"] else [0, 0.88])
    low, high = (pick(end, summary["best_single"]["score"], scores[0]) for pick, end in ((min, low), (max, high)))
    return low - 0.05 * (high - low), high + 0.05 * (high - low)


def _trial_scatter(summary: Summary, measure: str, title: str) -> tuple[Figure, Any]:
    figure, axes = canvas(3.4, left=0.95)
    points = np.array([(trial["metrics"][measure], trial["score"]) for trial in ranked_trials(summary)])
    low, high = _score_range(summary)
    beyond = (points[:, 1] < low) | (points[:, 1] > high)
    axes.scatter(*points[~beyond][1:].T, s=14, color=GREY, label="trial")
    marker = "v" if summary["maximise"] else "^"
    axes.scatter(points[beyond, 0], points[beyond, 1].clip(low, high), s=22, color=GREY, marker=marker)
    if high > low:
        axes.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    axes.scatter(*points[0], s=130, color=ORANGE, marker="*", zorder=3, label="winner")
    axes.axhline(summary["best_single"]["score"], color=INK, linewidth=0.8, linestyle=":", label="best single learner")
    axes.set_xlabel(title)
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 0.96), ncols=3, fontsize=9)
    axes.set_ylabel(short(summary["metric"]))
    return figure, axes


def score_over_time(summary: Summary) -> Figure:
    figure, axes = _trial_scatter(summary, "elapsed", "seconds of search")
    curve = np.array([(trial["metrics"]["elapsed"], score) for trial, score in best_so_far(summary)])
    axes.step(*curve.T, where="post", color=BLUE)
    return figure


def score_against_latency(summary: Summary) -> Figure:
    return _trial_scatter(summary, "latency_ms", "milliseconds to predict one row")[0]


def member_scores(summary: Summary) -> Figure:
    members = list(used_members(summary["best"]).items())[:MOST_MEMBERS]
    scores = [summary["best"]["score"], *(member["score"] for _, member in members)]
    figure, axes = canvas(max(2.4, 0.27 * len(scores) + 1), left=2.45, top=0.15)
    axes.scatter(scores, range(len(scores)), color=[ORANGE] + [BLUE] * len(members), zorder=3)
    axes.axvline(scores[0], color=ORANGE, linewidth=0.8)
    for row, score in enumerate(scores):
        axes.annotate(number(score), (score, row), xytext=(6, -3), textcoords="offset points", fontsize=9)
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
