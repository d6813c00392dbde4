"""Time `autostack search --trials 50` in an empty folder, then the same trials on its cached blocks."""

import json
import statistics
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmark import AUTOSTACK, measured

with tempfile.TemporaryDirectory() as folder:
    for name in ("cold", "cached"):
        run = measured([*AUTOSTACK, "search", "--trials", 50, "--name", name], Path(folder))
        trials = json.loads(subprocess.check_output([*AUTOSTACK, "show", "--json"], cwd=folder))["trials"]
        median = statistics.median(b["metrics"]["elapsed"] - a["metrics"]["elapsed"] for a, b in pairwise(trials))
        print(f"{name}: {run['wall_s']:.1f} s in all, {run['wall_s'] / 50:.3f} s a trial; median trial {median:.3f} s")
    sampled = sum(trial["origin"] == "optuna" for trial in trials)
    best = sorted((trial for trial in trials if trial["score"]), key=lambda trial: trial["score"])[:10]
    stacks = sum(sum(each["weight"] != 0 for each in trial["members"].values()) > 1 for trial in best)
    print(f"The sampler chose {sampled} trials. {stacks} of the best 10 have two or more members.")
    for command in (["report"], ["show"], ["--help"]):
        print(f"{command[0]}: {measured([*AUTOSTACK, *command], Path(folder))['wall_s']:.2f} s")
