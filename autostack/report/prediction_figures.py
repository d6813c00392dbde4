"""Figures about the winner's out-of-fold predictions."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from autostack.data.cells import random_rows
from autostack.data.metrics import ranked_counts
from autostack.learners.arrays import Array
from autostack.report.findings import Findings
from autostack.report.style import BLUE, GREY, INK, canvas, class_colours, label_cell, short

MOST_CLASSES = 12


def commonest(found: Findings, most: int) -> list[int]:
    counts = np.bincount(found.y, minlength=found.task.width)
    return sorted(label for label in np.argsort(-counts, kind="stable")[:most].tolist() if counts[label])


def confusion(found: Findings) -> Figure:
    shown, width = commonest(found, MOST_CLASSES), found.task.width
    counts = np.bincount(found.y * width + found.labels, minlength=width**2).reshape(width, width)
    totals, counts = counts.sum(axis=1, keepdims=True)[shown], counts[np.ix_(shown, shown)]
    shares = counts / totals
    names = [short(found.task.spellings[label], 14) for label in shown]
    long = max(map(len, names)) * len(names) > 30
    figure, axes = canvas(4.2, left=1.6 if max(map(len, names)) > 3 else 0.8, bottom=1.3 if long else 0.55, top=0.1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for row, column in np.argwhere(counts).tolist():
        label_cell(axes, row, column, str(counts[row, column]), dark=shares[row, column] > 0.55)
    axes.set_xticks(range(len(names)), names, **({"rotation": 45, "ha": "right"} if long else {}))
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="actual" + " (commonest classes)" * (width > len(shown)))
    return figure


def roc(found: Findings) -> Figure:
    figure, axes = canvas(4.2, top=0.1)
    shown = [found.task.positive] if found.task.width == 2 else commonest(found, 10)
    for label, colour in zip(shown, class_colours(len(shown)), strict=True):
        hits, misses = ranked_counts(found.y == label, found.predictions[:, label], np.ones((len(found.y), 1)))
        true, false = (np.append(0, counts / max(counts.max(), 1)) for counts in (hits, misses))
        axes.plot(
            false,
            true,
            color=colour,
            linewidth=1.3,
            label=f" {short(found.task.spellings[label], 14)} (AUC {np.trapezoid(true, false):.3f})",
        )
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right", fontsize=9)
    return figure


def calibration(found: Findings) -> Figure:
    columns = [found.task.positive] if found.task.width == 2 else slice(None)
    chances, happened = found.predictions[:, columns].ravel(), found.task.as_columns(found.y)[:, columns].ravel()
    bins = np.minimum((chances * 10).astype(int), 9)
    sizes = np.bincount(bins)
    said, seen = (np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (chances, happened))
    figure, axes = canvas(3.6, top=0.1)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    axes.errorbar(said, seen, 2 * np.sqrt(said * (1 - said) / sizes[sizes > 0]), color=BLUE, marker="o", elinewidth=0.7)
    axes.set(xlabel="predicted probability", ylabel="share that happened", ylim=(-0.05, 1.05))
    return figure


def residuals(found: Findings, against_actual: bool) -> Figure:
    shown = random_rows(len(found.y), 3_000)
    y, predicted = found.y[shown], found.predictions[shown, 0]
    values, title, slope = (y, "actual", 1) if against_actual else (y - predicted, "actual − predicted", 0)
    figure, axes = canvas(3.8, left=1.0, top=0.15)
    axes.scatter(predicted, values, s=7, color=BLUE, alpha=0.35, linewidths=0, rasterized=True)
    axes.axline((predicted.mean(), slope * predicted.mean()), slope=slope, color=INK, linewidth=0.8)
    axes.set(xlabel=f"predicted {short(found.task.target, 40)}", ylabel=title)
    axes.locator_params(nbins=6)
    return figure


def effect(values: Any, lines: dict[str, Array], colours: list[Any], limits: tuple[float, float], label: str) -> Figure:
    """All columns' figures share `limits`, so that their slopes compare."""
    figure, axes = canvas(2.6 + 0.3 * (len(lines) > 1), left=1.0, bottom=0.35, top=0.1 + 0.3 * (len(lines) > 1))
    for (name, means), colour in zip(lines.items(), colours, strict=True):
        axes.plot(values, means, color=colour, marker="o", markersize=3, label=f" {short(name, 10)}")
    if len(lines) > 1:
        axes.legend(loc="lower center", bbox_to_anchor=(0.45, 0.98), ncols=len(lines), fontsize=9, columnspacing=0.8)
    margin = 0.06 * (limits[1] - limits[0]) or 1
    axes.set(ylabel=short(label), ylim=(limits[0] - margin, limits[1] + margin))
    if values.dtype.kind == "M":
        axes.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(DateFormatter("%Y-%m-%d"))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=bool((values % 1 == 0).all())))
    return figure
