"""Turn a benchmark's results into Markdown tables and a plot of loss against wall time."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

NAMES = {
    "autostack-random": "autostack, random sampler",
    "autogluon-best": "AutoGluon best_quality",
    "autogluon-v150": "AutoGluon best_quality_v150",
    "flaml": "FLAML",
    "lightgbm": "LightGBM, defaults",
}


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def markdown(frame):
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + "\n"


def with_ratios(path, published=None):
    """The reference for a table is AutoGluon's published error, or else the lowest loss of any AutoGluon run on it."""
    runs = pd.read_json(path, lines=True)
    reference = runs[runs.system.str.startswith("autogluon")].groupby("table").loss.min()
    if published:
        reference = pd.read_csv(published).query("method == 'AutoGluon 1.4 best 4h'").set_index("table").error
    limits = runs.seconds.map(lambda seconds: f", {seconds} s" if seconds else "")
    return runs.assign(ratio=runs.loss / runs.table.map(reference), name=runs.system.replace(NAMES) + limits)


def overview(runs):
    def row(name, each):
        by_task = {task: f"{geometric_mean(part.ratio):.3f}" for task, part in each.groupby("task")}
        return {
            "System": name,
            "Loss ratio": f"{geometric_mean(each.ratio):.3f}",
            "Median": f"{each.ratio.median():.3f}",
            **{task.title(): ratio for task, ratio in by_task.items()},
            "Won": f"{(each.ratio < 1).sum()}/{len(each)}",
            "Worst": f"{each.ratio.max():.3f}",
            "Median wall": f"{each.wall_s.median():.1f} s",
            "Longest": f"{each.wall_s.max():.1f} s",
            "Least busy": f"{each.busy.min():.0%}",
        }

    return pd.DataFrame(row(name, each) for name, each in runs.groupby("name"))


def shipping(runs):
    def row(name, each, **more):
        medians = each[["one_row_ms", "batch_us_per_row", "size_mb"]].median()
        return {
            "Model": name,
            **dict(zip(("One row, ms", "Batch, µs a row", "MB"), medians.round(1), strict=True)),
            **more,
        }

    rows = [row(name, each) for name, each in runs.groupby("name")]
    for name, each in runs.dropna(subset="compact").groupby("name") if "compact" in runs else ():
        compact = pd.DataFrame(each.compact.tolist())
        extra = compact.loss.to_numpy() / each.loss.to_numpy() - 1
        rows.append(
            row(
                f"{name}, compact",
                compact,
                **{"More loss": f"median {np.median(extra):+.1%}, mean {geometric_mean(1 + extra) - 1:+.1%}"},
            )
        )
    return pd.DataFrame(rows).fillna("")


def plot(runs, path):
    points = runs.groupby(["system", "seconds"]).agg(wall=("wall_s", "median"), ratio=("ratio", geometric_mean))
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    for system, each in points.groupby("system"):
        ours = system == "autostack"
        axes.plot(each.wall, each.ratio, "o-", color="#e07b21" if ours else "#5c6875")
        place = {"xytext": (6, 6)} if each.wall.iloc[0] < 40 else {"xytext": (-8, 0), "ha": "right", "va": "center"}
        axes.annotate(NAMES.get(system, system), each.iloc[0], textcoords="offset points", **place)
    axes.set(xlabel="median wall time on two cores, seconds", ylabel="test loss ÷ the better AutoGluon's", xlim=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--published", type=Path, help="TabArena's results, with the columns table, method and error")
    options = parser.parse_args()
    runs = with_ratios(options.results, options.published)
    by_table = runs.pivot(index="table", columns="name", values="ratio").map("{:.3f}".format)
    print(markdown(overview(runs)), markdown(by_table.reset_index()), markdown(shipping(runs)), sep="\n")
    if options.plot:
        plot(runs[runs.system != "autostack-random"], options.plot)


if __name__ == "__main__":
    main()
