"""Generated tables for timing and scale. As a script, writes a suite of large ones: python synthetic.py OUT_DIR"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification


def mixed_table(rows, columns, seed=0):
    """Four fifths numbers with some blanks, one fifth categories of 3 to 3,000 levels, and a binary label."""
    random, rule = np.random.default_rng(seed), np.random.default_rng(0)
    x = random.normal(size=(rows, columns - columns // 5)).astype(np.float32)
    score = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + np.abs(x[:, 3]) - 0.8 + x @ rule.normal(0, 0.2, x.shape[1])
    x[:, ::4][random.random((rows, -(-x.shape[1] // 4))) < 0.05] = np.nan
    frame = pd.DataFrame(x.round(3)).add_prefix("n")
    for number, levels in enumerate(np.geomspace(3, min(3_000, rows // 10), columns // 5).astype(int)):
        codes = random.integers(levels, size=rows)
        frame[f"c{number}"] = pd.Categorical.from_codes(codes, [f"v{level}" for level in range(levels)])
        score += rule.normal(0, 0.3, levels)[codes]
    return frame.assign(label=np.where(score + random.logistic(size=rows) > 0, "yes", "no"))


def classified(rows, columns, classes, informative):
    X, y = make_classification(
        rows,
        columns,
        n_informative=informative,
        n_classes=classes,
        n_clusters_per_class=1,
        class_sep=1.5,
        random_state=0,
    )
    return pd.DataFrame(X.round(3)).add_prefix("n").assign(label=y)


def main(out):
    tables = {
        "million": (mixed_table(1_100_000, 50), 1_000_000, "binary"),
        "wide": (classified(1_000, 5_000, 2, 20), 500, "binary"),
        "classes": (classified(15_000, 30, 200, 20), 10_000, "multiclass"),
    }
    for name, (frame, training, _) in tables.items():
        (out / name).mkdir(parents=True, exist_ok=True)
        frame[:training].to_csv(out / name / "train.csv", index=False)
        frame[training:].to_csv(out / name / "test.csv", index=False)
    (out / "suite.json").write_text(
        json.dumps({name: {"target": "label", "task": table[2]} for name, table in tables.items()})
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
