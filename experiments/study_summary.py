"""What the sampler and more time add, from the results files of benchmark.py.

Usage: python experiments/study_summary.py RESULTS [RESULTS ...]
"""

import sys

import pandas as pd
from suite_summary import geometric_mean, markdown

SMALL_ROWS = 5_000


def compared(losses, title, run, reference):
    ratios = (losses[run] / losses[reference]).dropna()
    figures = {
        "Error ratio": geometric_mean(ratios),
        "Median": ratios.median(),
        "Best": ratios.min(),
        "Worst": ratios.max(),
    }
    worse = ", ".join(f"{table} {ratio:.3f}" for (_, table), ratio in ratios[ratios > 1.02].items())
    return {
        "": title,
        "Tables": len(ratios),
        **{name: f"{each:.3f}" for name, each in figures.items()},
        "Over 1.02": worse,
    }


def main(*paths):
    runs = pd.concat(pd.read_json(path, lines=True).assign(suite=path) for path in paths)
    losses = runs.pivot(index=["suite", "table"], columns=["system", "seconds"], values="loss")
    pairs = [
        ("60 s over 15 s", ("autostack", 60), ("autostack", 15)),
        ("300 s over 60 s", ("autostack", 300), ("autostack", 60)),
        *((f"TPE over random, {each[1]} s", ("autostack", each[1]), each) for each in losses if "random" in each[0]),
    ]
    print(markdown(pd.DataFrame(compared(losses, *pair) for pair in pairs if pair[1] in losses)))
    small = runs[(runs.system == "autostack") & (runs.seconds == 60) & (runs.rows < SMALL_ROWS)]
    shares = small.sampled / small.trials
    print(f"At 60 s on {len(small)} small tables the sampler chose {shares.min():.0%} to {shares.max():.0%} of trials.")


if __name__ == "__main__":
    main(*sys.argv[1:])
