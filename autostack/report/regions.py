"""Decision regions of a stack and its members, side by side."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from autostack.data.reading import as_table
from autostack.errors import InputError
from autostack.learners.arrays import Array
from autostack.options import Option, documented
from autostack.report.findings import Regions
from autostack.report.style import STYLE, canvas, class_colours, short

GRID = 70
MOST_POINTS = 300


def grid_axes(points: Array) -> tuple[tuple[Array, Array], Array]:
    """Two axes that span all but the wildest points, and every pair of their values."""
    low, high = np.nanquantile(points, [0.005, 0.995], axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    across, up = np.linspace(low - margin, high + margin, GRID).T
    return (across, up), np.column_stack([axis.ravel() for axis in np.meshgrid(across, up)])


def draw_regions(regions: Regions, narrow: bool = False) -> Figure:
    count, classes = len(regions.panels), len(regions.labels)
    columns = min(count, 2 if narrow or count == 4 else 3)
    rows = -(-count // columns)
    spacing = {"hspace": 0.2, "wspace": 0.08}
    figure, panels = canvas(
        (2.1 if narrow else 2.9) * rows + 1.4,
        1.3 if regions.levels[1] else 0.9,
        1.3,
        width=5.4 if narrow else 3.3 * columns + 1,
        nrows=rows,
        ncols=columns,
        squeeze=False,
        sharex=True,
        sharey=True,
        gridspec_kw=spacing,
    )
    colours: dict[str, Any] = (
        {"cmap": ListedColormap(class_colours(classes)), "vmin": -0.5, "vmax": classes - 0.5} if classes else {}
    )
    colours = colours or dict(zip(("vmin", "vmax"), np.quantile(regions.points[:, 2], [0.02, 0.98]), strict=True))
    across, up = regions.axes
    for axes, (name, values) in zip(panels.flat, regions.panels.items(), strict=False):
        extent = (across[0], across[-1], up[0], up[-1])
        axes.imshow(
            values.reshape(GRID, GRID),
            origin="lower",
            extent=extent,
            aspect="auto",
            alpha=0.35 if classes else 0.8,
            interpolation="none",
            **colours,
        )
        dots = axes.scatter(
            *regions.points.T[:2],
            c=regions.points[:, 2],
            s=12,
            edgecolors="white",
            linewidths=0.4,
            rasterized=True,
            **colours,
        )
        for axis, levels in zip((axes.xaxis, axes.yaxis), regions.levels, strict=True):
            if levels:
                codes = range(0, len(levels), -(-len(levels) // (3 if axis is axes.xaxis else 8)))
                axis.set_ticks(codes, [short(levels[code], 9) for code in codes])
            else:
                axis.get_major_locator().set_params(nbins=4)
        axes.set(xlim=extent[:2], ylim=extent[2:])
        axes.set_title(
            short(name, 26 if narrow else 34), fontsize=10, fontweight="bold" if name == "stack" else "normal"
        )
    for axes in panels.flat[count:]:
        axes.set_visible(False)
    figure.supxlabel(short(regions.names[0], 60), y=0.75 / figure.get_figheight(), fontsize=10)
    figure.supylabel(short(regions.names[1], 36 * rows), x=0.01, fontsize=10)
    if classes:
        patches = [
            Patch(color=colour, label=short(label, 12))
            for colour, label in zip(class_colours(classes), regions.labels[:10], strict=False)
        ]
        figure.legend(
            handles=patches, loc="lower center", ncols=5 if max(map(len, regions.labels)) < 8 else 4, borderaxespad=0
        )
    else:
        figure.colorbar(
            dots,
            figure.add_axes((0.3, 0.5 / figure.get_figheight(), 0.5, 0.1 / figure.get_figheight())),
            orientation="horizontal",
            label=short(regions.target, 50),
            ticks=MaxNLocator(3),
        )
    return figure


@documented(
    stack=Option("", "fitted stack", "A fixed stack, a search or a loaded export."),
    features=Option("", "pair of str or int", "The two axes, by name or position.", "the first two numeric columns"),
)
def plot_decision_regions(stack: Any, X: Any, y: Any, features: Sequence[Any] | None = None) -> Figure:
    """Draw a stack and its members over two numeric features. The others are held at their median or commonest value.

    {parameters}

    Returns
    -------
    figure : matplotlib.figure.Figure
    """
    table = as_table(X)
    frame, numeric = table.frame, table.frame.select_dtypes("number").columns
    names = [frame.columns[name] if isinstance(name, int) else table.require(name) for name in features or numeric[:2]]
    if len(names) != 2 or not set(names) <= set(numeric):
        raise InputError("Decision regions need two numeric features.")
    axes, mesh = grid_axes(points := frame[names].to_numpy(dtype=float))
    typical = {
        name: cells.median() if name in numeric else next(iter(cells.mode()), None) for name, cells in frame.items()
    }
    grid = pd.DataFrame(typical | dict(zip(names, mesh.T, strict=True)))
    grid = grid if table.named else grid.to_numpy()
    labels = pd.Index(getattr(stack, "classes_", []))
    panels = dict(list(stack.predict_members(grid).items())[:8]) | {"stack": stack.predict(grid)}
    if len(labels):
        panels = {name: labels.get_indexer(values) for name, values in panels.items()}
        y = labels.get_indexer(np.asarray(y))
    points = np.column_stack([points, y])[np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]]
    with matplotlib.rc_context(STYLE):
        return draw_regions(Regions((names[0], names[1]), axes, panels, points, [str(label) for label in labels]))
