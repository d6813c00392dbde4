"""What all figures share."""

import io
import re
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size

BLUE, ORANGE, GREY, INK = "#2a6fb0", "#e07b21", "#a9b1ba", "#22303c"
STYLE = {
    "font.size": 10,
    "text.parse_math": False,  # a $ in a column's name is text
    "svg.fonttype": "none",  # the browser draws the text, in whatever script it is
    "svg.hashsalt": "autostack",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
}


def short(text: object, width: int = 28) -> str:
    text = " ".join(re.sub(r"[\x00-\x1f]", " ", str(text)).split())
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def canvas(
    height: float, left: float = 0.8, bottom: float = 0.55, top: float = 0.3, width: float = 5.4, **grid: Any
) -> tuple[Figure, Any]:
    """Margins are in inches and fixed, since a layout engine cannot measure text that the browser will draw."""
    figure = Figure((width, height))
    margins = {"left": left / width, "right": 1 - 0.2 / width, "bottom": bottom / height, "top": 1 - top / height}
    return figure, figure.subplots(gridspec_kw=margins | grid.pop("gridspec_kw", {}), **grid)


def label_cell(axes: Any, row: int, column: int, text: str, dark: bool) -> None:
    axes.text(column, row, text, ha="center", va="center", fontsize=9, color="white" if dark else INK)


def class_colours(count: int) -> list[Any]:
    palette = matplotlib.colormaps["tab10" if count <= 10 else "tab20"]
    return [palette(number % palette.N) for number in range(count)]


def as_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    with warnings.catch_warnings(action="ignore"):  # glyphs that matplotlib's own font lacks
        figure.savefig(buffer, format="svg", dpi=130, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]
