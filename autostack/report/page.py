"""The report: one HTML file with nothing to fetch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from autostack.report import mistakes, prediction_figures, wording
from autostack.report.advice import advice
from autostack.report.findings import Effect, Findings
from autostack.report.panel import Panel
from autostack.report.regions import draw_regions
from autostack.report.search_panels import search_panels
from autostack.report.style import BLUE, STYLE, as_svg, class_colours
from autostack.report.templating import TEMPLATES, write_page

MOST_COLUMNS, MOST_LINES = 15, 4


def _familiar(found: Findings) -> str:
    scores, rounded = found.summary["best"]["metrics"], wording.rounded
    if found.task.classifies:
        guess = np.bincount(found.y).max() / len(found.y)
        parts = {
            "accuracy": lambda score: f"accuracy {score:.1%}, where the commonest class alone gives {guess:.1%}",
            "roc_auc": lambda score: f"ROC AUC {score:.3f}, where chance gives 0.5",
            "log_loss": lambda score: f"log loss {rounded(score)}",
        }
    else:
        parts = {
            "r2": lambda score: f"R² {score:.3f}, where the mean alone gives 0",
            "mae": lambda score: f"mean absolute error {rounded(score)}",
            "rmse": lambda score: f"root mean squared error {rounded(score)}",
        }
    return f"Out of fold: {'; '.join(say(scores[name]) for name, say in parts.items() if name in scores)}."


def _direction(means: np.ndarray) -> str:
    steps = np.diff(means)
    if abs(steps.sum()) <= 0.6 * np.abs(steps).sum():
        return "goes both up and down with it"
    return "rises with it" if steps.sum() > 0 else "falls as it rises"


def _effect_panel(found: Findings, effect: Effect) -> Panel:
    task, outputs = found.task, [found.task.positive * found.task.classifies]
    if task.width > 2:
        outputs = sorted(np.argsort(-np.ptp(effect.means, axis=0))[:MOST_LINES])
    names = [task.spellings[each] for each in outputs] if task.classifies else [task.target]
    subject = f"The chance of “{names[0]}”" if task.classifies else "The prediction"
    means, many = effect.means[:, outputs], "The chances of the classes that it moves most."
    if effect.values.dtype.kind in "fM":
        everywhere = np.concatenate([each.means[:, outputs] for each in found.effects or ()])
        lines, label = dict(zip(names, means.T, strict=True)), "probability" if task.classifies else task.target
        colours = [class_colours(task.width)[each] for each in outputs] if task.width > 2 else [BLUE]
        figure = prediction_figures.effect(effect.values, lines, colours, (everywhere.min(), everywhere.max()), label)
        return Panel(effect.name, many if task.width > 2 else f"{subject} {_direction(means[:, 0])}.", as_svg(figure))
    order, shown = np.argsort(-means[:, 0]), "{:.1%}".format if task.classifies else wording.rounded
    rows = [[effect.values.iloc[row], *map(shown, means[row])] for row in order]
    if task.width > 2:
        return Panel(effect.name, many, header=["", *names], rows=rows)
    heights = means[order, 0] - min(means.min(), 0)
    return Panel(effect.name, f"{subject} at each common level.", rows=rows, bars=list(heights / (heights.max() or 1)))


def _column_panels(found: Findings) -> Iterator[Panel]:
    shares = dict(list(found.importance.items())[:MOST_COLUMNS])
    note = "Each column's share of what moves the predictions."
    note += " Each effect is the mean prediction as that column alone is changed." * bool(found.effects)
    rows, most = [[name, f"{share:.1%}"] for name, share in shares.items()], max(shares.values()) or 1
    yield Panel("Importance", note, rows=rows, bars=[share / most for share in shares.values()])
    yield from (_effect_panel(found, effect) for effect in found.effects or ())
    if regions := found.regions:
        held = f" The others are held at one real row's values: {regions.held}." * bool(regions.held)
        note = f"Two columns vary, and dots are real rows.{held}"
        yield Panel("Decision regions", note, as_svg(draw_regions(regions, narrow=True)))


def _error_panels(found: Findings) -> Iterator[Panel]:
    if found.task.classifies:
        note = "Out-of-fold rows, shaded by their share of the actual class."
        yield Panel("Confusion matrix", note, as_svg(prediction_figures.confusion(found)))
        yield Panel("ROC curve", "Each class against the rest.", as_svg(prediction_figures.roc(found)))
        note = "Whiskers show how far a calibrated stack would stray by chance."
        yield Panel("Calibration", note, as_svg(prediction_figures.calibration(found)))
    else:
        yield Panel("Actual against predicted", "Out of fold.", as_svg(prediction_figures.residuals(found, True)))
        yield Panel("Residuals", "They should scatter around zero.", as_svg(prediction_figures.residuals(found, False)))
    if found.task.width == 2 and (found.y == found.task.positive).any():
        yield mistakes.thresholds(found)
    yield mistakes.worst_segments(found)
    yield mistakes.worst_rows(found)


def _answer(summary: dict[str, Any]) -> dict[str, Any]:
    return {"summary": summary, "comparison": wording.comparison(summary), "verdict": wording.verdict(summary)}


def answer_html(summary: dict[str, Any]) -> str:
    """The result in a few lines, for notebooks."""
    return TEMPLATES.get_template("answer.html").render(_answer(summary))


def write_report(found: Findings, path: Path) -> None:
    with matplotlib.rc_context(STYLE):  # the panels are drawn as the template reads them
        write_page(
            "page.html",
            path,
            **_answer(found.summary),
            familiar=_familiar(found),
            columns=_column_panels(found),
            error_rates=mistakes.rates_in_words(found),
            errors=_error_panels(found),
            advice=advice(found),
            search=search_panels(found),
            brief=found.effects is None,
        )
