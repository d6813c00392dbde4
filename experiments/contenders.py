"""Fit one peer on one table and save its test predictions. Runs in the peer's own environment.

Usage: python contenders.py SYSTEM TRAIN TEST TARGET TASK SECONDS OUT_DIR
"""

import json
import pickle
import statistics
import sys
import time
from pathlib import Path

AUTOGLUON_PRESETS = {
    "autogluon-best": "best_quality",
    "autogluon-v150": "best_quality_v150",
    "autogluon-quantiles": "best_quality",
}
QUANTILES = [0.1, 0.5, 0.9]


def fit_autogluon(system, train, target, task, seconds, out):
    from autogluon.tabular import TabularPredictor

    metric = "root_mean_squared_error" if task == "regression" else "log_loss"
    problem = {"problem_type": task, "eval_metric": metric}
    if system == "autogluon-quantiles":
        problem = {"problem_type": "quantile", "quantile_levels": QUANTILES}
    predictor = TabularPredictor(target, path=out / "model", **problem)
    # Sequential folds and no stacking probe: on two cores both favour AutoGluon.
    predictor.fit(
        train,
        presets=AUTOGLUON_PRESETS[system],
        time_limit=seconds,
        dynamic_stacking=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )

    def prepare():
        predictor.delete_models(models_to_keep="best", dry_run=False)
        predictor.save_space()
        predictor.persist()
        return predictor.disk_usage()

    return (predictor.predict if task == "regression" else predictor.predict_proba), prepare


def fit_flaml(system, train, target, task, seconds, out):
    from flaml import AutoML

    model = AutoML()
    model.fit(
        dataframe=train,
        label=target,
        task="regression" if task == "regression" else "classification",
        metric="rmse" if task == "regression" else "log_loss",
        time_budget=seconds,
        seed=0,
    )
    return _labelled(model, task), lambda: len(pickle.dumps(model.model))


def fit_lightgbm(system, train, target, task, seconds, out):
    import lightgbm

    features = train.drop(columns=target)
    types = {name: features[name].astype("category").dtype for name in features.select_dtypes(exclude="number")}

    def encoded(rows):
        return rows.astype(types).set_axis(range(rows.shape[1]), axis=1)

    model = (lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier)(verbose=-1)
    model.fit(encoded(features), train[target])
    predict = _labelled(model, task)
    return lambda rows: predict(encoded(rows)), lambda: len(pickle.dumps(model))


def _labelled(model, task):
    import pandas as pd

    if task == "regression":
        return lambda rows: pd.Series(model.predict(rows))
    return lambda rows: pd.DataFrame(model.predict_proba(rows), columns=model.classes_)


def prediction_speed(predict, rows):
    """Milliseconds for one row (the median of nine calls) and microseconds a row in one batch."""

    def seconds(part):
        start = time.perf_counter()
        predict(part)
        return time.perf_counter() - start

    one_row = statistics.median(seconds(rows.iloc[[number]]) for number in range(9))
    return {"one_row_ms": one_row * 1e3, "batch_us_per_row": seconds(rows) / len(rows) * 1e6}


def main(system, train_file, test_file, target, task, seconds, out):
    import pandas as pd

    out = Path(out)
    fit = {"flaml": fit_flaml, "lightgbm": fit_lightgbm}.get(system, fit_autogluon)
    predict, prepare = fit(system, pd.read_csv(train_file), target, task, float(seconds), out)
    fitted_at = time.time()
    size = prepare()
    rows = pd.read_csv(test_file).drop(columns=target)
    predicted = predict(rows)
    if system == "autogluon-quantiles":
        predicted = predicted.add_prefix(f"{target}_q").assign(**{target: predicted[0.5]})
    else:
        predicted = predicted.to_frame(target) if task == "regression" else predicted.add_prefix("proba_")
    predicted.to_csv(out / "predictions.csv", index=False)
    figures = {"fitted_at": fitted_at, "size_mb": size / 1e6, **prediction_speed(predict, rows)}
    (out / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
