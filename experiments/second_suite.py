"""Build a second suite from tables that scikit-learn, ISLP and vega-datasets ship.

Usage: pip install --no-deps ISLP vega-datasets; python experiments/second_suite.py OUT_DIR
"""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split


def shipped(package, path):
    return pd.read_csv(Path(find_spec(package).origin).parent / path)


def tables():
    def islp(name):
        return shipped("ISLP", f"data/{name}.csv")

    def vega(name):
        return shipped("vega_datasets", f"_data/{name}.csv")

    airports = vega("airports").drop(columns="country").dropna()
    airports = airports[airports.groupby("state")["state"].transform("size") >= 15]
    yield "breast-cancer", datasets.load_breast_cancer(as_frame=True).frame, "target", "binary"
    yield "orange-juice", islp("OJ"), "Purchase", "binary"
    yield "caravan", islp("Caravan"), "Purchase", "binary"
    yield "weather", vega("seattle-weather"), "weather", "multiclass"
    yield "airports", airports, "state", "multiclass"
    yield "bikeshare", islp("Bikeshare").drop(columns=["casual", "registered"]), "bikers", "regression"
    yield "wage", islp("Wage").drop(columns="logwage"), "wage", "regression"
    yield "college", islp("College"), "Apps", "regression"


def main(out):
    suite = {}
    for name, frame, target, task in tables():
        strata = None if task == "regression" else frame[target]
        parts = train_test_split(frame, test_size=1 / 3, random_state=0, stratify=strata)
        (out / name).mkdir(parents=True, exist_ok=True)
        for part, rows in zip(("train", "test"), parts, strict=True):
            rows.to_csv(out / name / f"{part}.csv", index=False)
        suite[name] = {"target": target, "task": task}
    (out / "suite.json").write_text(json.dumps(suite, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
