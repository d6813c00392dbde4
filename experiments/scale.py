"""How time and memory grow with rows for one stack, and with the number of trials."""

import json
import statistics
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmark import AUTOSTACK, measured
from synthetic import mixed_table

STACK = ["--models", "lightgbm_shallow,linear", "--folds", 3, "--trials", 1]


def search(frame, *options):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(Path(folder, "table.parquet"))
        run = measured([*AUTOSTACK, "search", "table.parquet", "--target", "label", *options], Path(folder))
        return run, json.loads(subprocess.check_output([*AUTOSTACK, "show", "--json"], cwd=folder))["trials"]


def main():
    for rows in (10_000, 100_000, 1_000_000):
        run, _ = search(mixed_table(rows, 50), *STACK)
        print(f"{rows:,} rows: {run['wall_s']:.1f} s, {run['peak_mb']:,.0f} MB", flush=True)
    run, trials = search(mixed_table(300, 10), "--trials", 2_000)
    ends = [trial["metrics"]["elapsed"] for trial in trials]
    pace = [statistics.median(b - a for a, b in pairwise(part)) for part in (ends[100:300], ends[-200:])]
    print(f"{len(trials):,} trials: {run['wall_s']:.0f} s, {run['peak_mb']:,.0f} MB")
    print(f"A trial took {pace[0]:.3f} s early and {pace[1]:.3f} s late")


if __name__ == "__main__":
    main()
