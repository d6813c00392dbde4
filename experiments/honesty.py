"""Does the estimate hold? On pure noise, and on fresh splits of a suite's training files.

Usage: python experiments/honesty.py noise | python experiments/honesty.py SUITE [SPLITS [SECONDS]]
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from autostack import AutoStackClassifier, AutoStackRegressor

QUIET = {"tracking": False, "verbose": False}


def noise():
    covered, raw, corrected = 0, [], []
    for seed in range(20):
        random = np.random.default_rng(seed)
        model = AutoStackClassifier(80, metric="roc_auc", seed=seed, **QUIET).fit(
            random.normal(size=(200, 20)), random.integers(2, size=200)
        )
        covered += model.estimate_["low"] <= 0.5 <= model.estimate_["high"]
        raw.append(model.leaderboard_.score.max())
        corrected.append(model.estimate_["value"])
    print(f"0.5 is inside {covered} of 20 intervals. Mean best {np.mean(raw):.3f}, estimate {np.mean(corrected):.3f}.")


def tables(suite, splits=3, seconds=8):
    rows = []
    for name, table in json.loads((suite / "suite.json").read_text()).items():
        whole = pd.read_csv(suite / name / "train.csv")
        thirds = np.random.default_rng(0).permutation(len(whole)) % 3
        for split in range(splits):
            X, y, new = whole.drop(columns=table["target"]), whole[table["target"]], thirds == split % 3
            kind = AutoStackRegressor if table["task"] == "regression" else AutoStackClassifier
            model = kind(time=seconds, seed=split, **QUIET).fit(X[~new], y[~new])
            if table["task"] == "regression":
                loss = root_mean_squared_error(y[new], model.predict(X[new]))
            else:
                new &= y.isin(model.classes_)
                loss = log_loss(y[new], model.predict_proba(X[new]), labels=model.classes_)
            estimate = model.estimate_
            rows.append(
                {
                    "table": name,
                    "estimate": estimate["value"] / loss,
                    "best score": model.leaderboard_.score.min() / loss,
                    "covered": estimate["low"] <= loss <= estimate["high"],
                }
            )
    results = pd.DataFrame(rows).set_index("table")
    ratios = np.log(results[["estimate", "best score"]])
    print(
        np.exp(ratios.groupby("table").mean()).round(3),
        "\nEach over the test loss, geometric mean:",
        np.exp(ratios.mean()).round(3).to_dict(),
    )
    print(f"The interval held the test loss in {results.covered.sum()} of {len(results)} runs.")


if __name__ == "__main__":
    noise() if sys.argv[1] == "noise" else tables(Path(sys.argv[1]), *map(int, sys.argv[2:]))
