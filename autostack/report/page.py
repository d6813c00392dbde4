"""The report: one HTML file with nothing to fetch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from autostack.files import replacing
from autostack.report import prediction_figures, search_figures, wording
from autostack.report.findings import Findings
from autostack.report.regions import draw_regions
from autostack.report.style import STYLE, as_svg
from autostack.search.summary import ranked_trials

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("autostack.report"), autoescape=True)
_TEMPLATES.filters["number"] = wording.number


def _figures(found: Findings) -> Iterator[tuple[str, str, Figure]]:
    summary = found.summary
    yield (
        "The winning stack",
        "Thicker lines carry more weight. Members without weight are left out.",
        search_figures.diagram(summary),
    )
    yield (
        "Score against time",
        "The line is the best so far. Poor trials may be off the scale.",
        search_figures.score_over_time(summary),
    )
    yield (
        "Score against prediction time",
        "Any trial can be exported with --trial.",
        search_figures.score_against_latency(summary),
    )
    yield (
        "Which choices mattered",
        "A dot is a trial; a bar is the best trial with that choice.",
        search_figures.choices(summary),
    )
    yield "Members' scores", "Each member alone, out of fold, heaviest first.", search_figures.member_scores(summary)
    if len(found.correlation) > 1:
        figure = search_figures.error_correlation(found.correlation)
        yield "How their errors correlate", "Members that err on different rows gain the most from stacking.", figure
    if found.task.classifies:
        yield (
            "Confusion matrix",
            "Out-of-fold rows, shaded by their share of the actual class.",
            prediction_figures.confusion(found),
        )
        yield "ROC curve", "Out of fold, each class against the rest.", prediction_figures.roc(found)
        yield (
            "Calibration",
            "Whiskers show how far a calibrated stack would stray by chance.",
            prediction_figures.calibration(found),
        )
    else:
        yield "Residuals", "Out-of-fold predictions against the actual values.", prediction_figures.residuals(found)
    if found.importance:
        figure = prediction_figures.importance(found.importance, summary["metric"])
        yield "Permutation importance", "The stack's loss on held-out rows when a column is shuffled.", figure
    if found.regions:
        yield (
            "Decision regions",
            "Two features vary; the rest are held at one real row's values. Dots are real rows.",
            draw_regions(found.regions),
        )


def _answer(summary: dict[str, Any]) -> dict[str, Any]:
    return {"summary": summary, "comparison": wording.comparison(summary), "verdict": wording.verdict(summary)}


def answer_html(summary: dict[str, Any]) -> str:
    """The result in a few lines, for notebooks."""
    return _TEMPLATES.get_template("answer.html").render(_answer(summary))


def write_report(found: Findings, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figures = [
            {"title": title, "note": note, "svg": as_svg(figure), "wide": figure.get_figwidth() > 6}
            for title, note, figure in _figures(found)
        ]
    page = _TEMPLATES.get_template("page.html").render(
        _answer(found.summary),
        figures=figures,
        leaders=ranked_trials(found.summary)[:10],
        brief=found.importance is None,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
