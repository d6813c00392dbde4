"""Intervals, thresholds, drift checks and reasons of kept searches, on their test files. See docs/benchmarks.md.

Usage: python deciding.py KEPT SUITE...   It needs mapie.
"""

import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark import HERE, pinball_loss
from contenders import QUANTILES
from scipy.special import comb

from autostack.data.reading import as_table
from autostack.errors import InputError, silenced
from autostack.search.store import SearchFolder, find_search
from autostack.search.summary import chosen_trial
from autostack.stack.threshold import ThresholdRule
from autostack.stack.uncertainty import fit_uncertainty
from autostack.workflow.assembly import reopened
from autostack.workflow.exporting import export_search


def mapie(train, test, target):
    """Conformalised quantile regression on default LightGBMs, with a quarter of the rows to calibrate."""
    from lightgbm import LGBMRegressor
    from mapie.regression import ConformalizedQuantileRegressor

    x = pd.get_dummies(pd.concat([train, test]).drop(columns=target)).to_numpy(float)
    order, y = np.random.default_rng(0).permutation(len(train)), train[target].to_numpy()
    calibrating, fitting = np.split(order, [len(order) // 4])
    model = ConformalizedQuantileRegressor(
        LGBMRegressor(objective="quantile", alpha=0.5, verbose=-1), confidence_level=0.8
    )
    model.fit(x[fitting], y[fitting]).conformalize(x[calibrating], y[calibrating])
    median, bounds = model.predict_interval(x[len(train) :])
    return np.column_stack([bounds[:, 0, 0], median, bounds[:, 1, 0]])


def intervals(stack, train, test, outputs, rows):
    y = test[stack.task.target].to_numpy()

    def inside(coverage):
        low, high = stack.interval(rows, outputs, coverage).T
        return (low <= y) & (y <= high)

    fifths = [inside(0.8)[part].mean() for part in np.array_split(np.argsort(outputs[:, 0]), 5)]
    return {
        "cover_80": inside(0.8).mean(),
        "cover_95": inside(0.95).mean(),
        "fifth_low": min(fifths),
        "fifth_high": max(fifths),
        "pinball": pinball_loss(y, stack.quantiles(rows, outputs, np.array(QUANTILES))),
        "mapie": pinball_loss(y, mapie(train, test, stack.task.target)),
    }


def thresholds(assembly, y, outputs):
    """How far the test rows are from what was printed, in standard errors of that difference."""
    data, figures = assembly.scorer.data, {}
    for name, asked in (("recall", 0.8), ("precision", 0.7)):
        try:
            decision = ThresholdRule(**{f"min_{name}": asked}).decision(data, assembly.oof, assembly.scorer.rows)
        except InputError:
            continue
        actual, flagged = y == data.task.positive, decision.labels(outputs) == data.task.positive
        hits, expected = flagged[actual] if name == "recall" else actual[flagged], decision.expected[name]
        if len(hits):
            error = np.sqrt(expected * (1 - expected) / len(hits) * (1 + len(y) / len(data.y)))
            figures[f"{name}_z"] = (hits.mean() - expected) / error
    return figures


def drift(stack, test):
    def moved(frame):
        table = as_table(frame)
        with silenced():
            return list(stack.summary.moved(stack.schema, stack.schema.conform(table), table))

    kinds, figures = stack.schema.kinds, {"false_alarms": moved(test)}
    number, category = (
        next((name for name in stack.importance if kinds[name] == kind), None) for kind in ("number", "category")
    )
    changes = {
        "unit": (number, lambda cells: pd.to_numeric(cells, errors="coerce") / 100),
        "blanked": (next(iter(stack.importance)), lambda cells: np.nan),
        "renamed": (category, lambda cells: "new " + cells.astype(str)),
    }
    return figures | {
        what: name in moved(test.assign(**{name: change(test[name])}))
        for what, (name, change) in changes.items()
        if name
    }


def shapley_error(stack, train, rows):
    """The largest gap to exact values against all training rows, over the predictions' standard deviation."""
    names = list(stack.schema.kinds)
    masks = np.array(list(itertools.product([False, True], repeat=len(names))))
    gaps = []
    for (_, row), effects in zip(rows.iterrows(), stack.explain(rows)[names].to_numpy(), strict=True):
        worth = np.array([stack.predict(train.assign(**row[names][mask])).mean() for mask in masks])
        for place, effect in enumerate(effects):
            inside = masks[:, place]
            orderings = len(names) * comb(len(names) - 1, masks[~inside].sum(axis=1))
            gaps.append(abs(((worth[inside] - worth[~inside]) / orderings).sum() - effect))
    return max(gaps) / stack.predict(train).std()


def measure(search, train, test):
    with reopened(search, chosen_trial(search)) as assembly:
        stack, start = assembly.for_deployment(False, ThresholdRule()), time.perf_counter()
        fit_uncertainty(assembly.scorer.data, assembly.oof, assembly.scorer.rows)
        figures = {
            "rows": len(test),
            "columns": len(stack.schema.columns),
            "calibrating_s": time.perf_counter() - start,
        }
    rows, outputs = stack.rows_and_outputs(table := as_table(test), None)
    if stack.task.classifies:
        y = stack.task.encode(table.frame[stack.task.target], table).astype(int)
        figures["set_90"] = (stack.sets(outputs, 0.9)[np.arange(len(y)), y] & (y >= 0)).mean()
        figures |= thresholds(assembly, y, outputs) if stack.task.width == 2 else {}
    else:
        figures |= intervals(stack, train, test, outputs, rows)
    if figures["columns"] == 8 and len(train) < 1_000 and not stack.task.classifies:
        compact = export_search(search, None, True, ThresholdRule()).stack  # exact values take 256 passes a row
        figures["shapley_error"] = shapley_error(compact, train, test[:3])
    if 18 <= figures["columns"] <= 24:
        start = time.perf_counter()
        stack.explain(test[:100])
        figures["explain_100_s"] = time.perf_counter() - start
    return figures | drift(stack, test)


def main(kept, *suites):
    records = []
    for suite in suites:
        for name in (
            name for name in json.loads((suite / "suite.json").read_text()) if (kept / suite.name / name).exists()
        ):
            search = SearchFolder(find_search(None, kept / suite.name / name / "mlruns"))
            train, test = (pd.read_csv(suite / name / f"{part}.csv") for part in ("train", "test"))
            records.append({"table": name, **measure(search, train, test)})
    results = pd.DataFrame(records)
    peer = pd.read_json(HERE / "results" / "quantiles.jsonl", lines=True).set_index("table").pinball
    results["autogluon"] = results.table.map(peer)
    results.to_json(HERE / "results" / "deciding.jsonl", orient="records", lines=True)
    print(results.round(3).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
