"""Where the winner errs out of fold: in words, by threshold, by segment and by row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from autostack.learners.arrays import Array
from autostack.report.findings import Findings, cell_text
from autostack.report.panel import Panel
from autostack.report.wording import rounded

FEWEST_ROWS = 20
SHOWN = 6


def _misses(found: Findings) -> Array:
    if found.task.classifies:
        return (found.labels != found.y).astype(float)
    misses = found.y - found.predictions[:, 0]
    return abs(misses)


def rates_in_words(found: Findings) -> str:
    task, misses = found.task, _misses(found)
    if not task.classifies:
        half, most = map(rounded, np.quantile(misses, [0.5, 0.9]))
        return f"Half of the predictions are within {half} of the actual {task.target}, and nine in ten within {most}."
    wrong = f"{misses.mean():.1%} of the rows get the wrong label."
    if task.width == 2:
        label, actual, flagged = task.spellings[task.positive], found.y == task.positive, found.labels == task.positive
        missed = f"{wrong} {misses[actual].mean():.0%} of the “{label}” rows are missed"
        if not flagged.any():
            return f"{missed}, since no row is predicted “{label}”."
        return f"{missed}, and {misses[flagged].mean():.0%} of those predicted “{label}” are not."
    if not misses.any():
        return wrong
    actual, predicted = divmod(np.bincount((found.y * task.width + found.labels)[misses > 0]).argmax(), task.width)
    share, names = (found.labels[found.y == actual] == predicted).mean(), task.spellings
    commonest = f"{share:.1%} of the “{names[actual]}” rows are taken for “{names[predicted]}”"
    return f"{wrong} The commonest mistake: {commonest}."


def thresholds(found: Findings) -> Panel:
    actual, chances = found.y == found.task.positive, found.predictions[:, found.task.positive]
    rows = []
    spread = [float(f"{each:.2g}") for each in np.quantile(chances[actual], np.linspace(0.05, 0.9, 7))]
    for threshold in sorted({0.5, *spread}):
        flagged = chances > threshold
        precision = f"{actual[flagged].mean():.0%}" if flagged.any() else "-"
        rows.append([f"{threshold:g}", f"{flagged[actual].mean():.0%}", precision, f"{flagged.mean():.1%}"])
    label = found.task.spellings[found.task.positive]
    note = f"A lower threshold finds more of the “{label}” rows, with more false alarms."
    return Panel("The trade-off by threshold", note, header=["threshold", "recall", "precision", "flagged"], rows=rows)


def _parts(name: str, cells: pd.Series) -> Iterator[tuple[str, Array]]:
    yield f"{name} is blank", cells.isna().to_numpy()
    if cells.dtype.kind not in "fM" or cells.nunique() <= 5:
        for level in cells.value_counts().index[:20]:
            yield f"{name} is {cell_text(level)}", (cells == level).to_numpy()
        return
    for share in (0.1, 0.25):
        low, high = cells.quantile([share, 1 - share], interpolation="nearest")
        yield f"{name} ≤ {cell_text(low)}", (cells <= low).to_numpy()
        yield f"{name} ≥ {cell_text(high)}", (cells >= high).to_numpy()


def worst_segments(found: Findings) -> Panel:
    misses, segments = _misses(found), []
    for name, cells in found.columns.items():
        # In standard errors, so that a small segment's bad luck does not lead.
        excess = [
            ((misses[rows].mean() - misses.mean()) * np.sqrt(rows.sum() / (1 - rows.mean())), text, rows)
            for text, rows in _parts(str(name), cells)
            if FEWEST_ROWS <= rows.sum() <= len(rows) / 2
        ]
        segments += sorted((each for each in excess if each[0] > 3 * misses.std()), key=lambda each: -each[0])[:1]
    shown = "{:.1%}".format if found.task.classifies else rounded
    title = "wrong" if found.task.classifies else "mean miss"
    rows = [
        [text, f"{rows.sum():,}", shown(misses[rows].mean())]
        for _, text, rows in sorted(segments, key=lambda each: -each[0])[:SHOWN]
    ]
    note = f"Over all rows, {title}: {shown(misses.mean())}." + " No segment is clearly worse." * (not rows)
    return Panel("The worst segments", note, header=["segment", "rows", title], rows=rows)


def worst_rows(found: Findings) -> Panel:
    task, rows = found.task, []
    given = found.predictions[np.arange(len(found.y)), found.y] if task.classifies else -_misses(found)
    for row in np.argsort(given, kind="stable")[:SHOWN]:
        if task.classifies:
            likeliest = found.predictions[row].argmax()
            outcome = [
                task.spellings[found.y[row]],
                f"{task.spellings[likeliest]} ({found.predictions[row].max():.0%})",
            ]
        else:
            outcome = [rounded(found.y[row]), rounded(found.predictions[row, 0])]
        rows.append([found.ids.iloc[row], *outcome, *map(cell_text, found.columns.iloc[row, :3])])
    header = [str(found.ids.name), "actual", "predicted", *found.columns.columns[:3]]
    return Panel("The worst rows", "Their targets or cells may be wrong.", header=header, rows=rows, wide=True)
