import numpy as np
import pandas as pd
import pytest
from helpers import problem, regressor, run

from autostack import InputError


def shops(days=420, seed=0):
    """Demand grows by about 5% a month."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame([(day, f"shop {shop}") for day in range(days) for shop in range(6)], columns=["n", "shop"])
    mean = 20 * (1 + frame.shop.str[-1].astype(int)) * 1.05 ** (frame.n / 30) * np.where(frame.n % 7 < 2, 1.4, 1)
    frame["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.pop("n"), "D")
    return frame.assign(sold=random.poisson(mean))


@pytest.mark.parametrize("metric", ["rmse", "poisson"])
def test_a_forecast_follows_growth_past_the_new_year(metric):
    frame = shops()
    past, future = frame[frame.date < "2025-01-01"], frame[frame.date >= "2025-01-01"]
    model = regressor(
        models="gaussian_process_sum,lightgbm_shallow,lightgbm_shallow_growth", trials=3, order_by="date", metric=metric
    ).fit(past.drop(columns="sold"), past.sold)
    assert model.predict(future.drop(columns="sold")).sum() == pytest.approx(future.sold.sum(), rel=0.03)


@pytest.mark.parametrize("gap", ["14d", "2 weeks", "336h", pd.Timedelta(days=14)])
def test_a_gap_lies_between_training_and_held_out_rows(gap):
    frame = shops(200).sample(frac=1, random_state=0, ignore_index=True)
    splitter = problem(frame, "sold", order_by="date", gap=gap).dataset.splitter
    for train, held in [*splitter.plan(5), *splitter.scoring_plan(), *splitter.inner_plan(), *splitter.latest()]:
        assert frame.date[held].min() - frame.date[train].max() == pd.Timedelta(days=15)


@pytest.mark.parametrize("seed", range(6))
def test_groups_and_time_are_both_kept_apart(seed):
    random = np.random.default_rng(seed)
    people = random.integers(0, 60, 600)
    day = people * 5 + random.integers(0, [20, 2000][seed % 2], 600)
    frame = pd.DataFrame({"person": people, "day": day, "x": random.normal(size=600), "y": random.normal(size=600)})
    splitter = problem(frame, "y", order_by="day", group="person", gap=3).dataset.splitter
    for train, held in splitter.plan(3):
        assert day[train].max() + 3 < day[held].min() and not set(people[train]) & set(people[held])
    held = np.concatenate([held for _, held in splitter.plan(3)])
    assert len(set(held)) == len(held) >= 440


def test_the_oof_files_carry_time_and_group():
    frame = shops(120)
    frame.to_csv("train.csv", index=False)
    flags = ["--order-by", "date", "--group", "shop", "--gap", "7d", "--trials", 4, "--models", "linear,lightgbm"]
    run("search", "train.csv", "--target", "sold", *flags)
    run("oof", "--out", "files", "--format", "csv", "--test", "train.csv")
    for name in ("oof", "test"):
        written = pd.read_csv(f"files/{name}.csv", parse_dates=["date"])
        assert list(written)[:3] == ["row", "date", "shop"]
        assert (written.date == frame.date).all() and (written.shop == frame.shop).all()
    assert list(pd.read_csv("files/submission.csv")) == ["sold"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gap": "7"}, "such as 7d"),
        ({"gap": "3m"}, "such as 7d"),
        ({"gap": "1 year"}, "Shorten"),
        ({"gap": "7d", "order_by": None}, "time column"),
    ],
)
def test_a_gap_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        problem(shops(100), "sold", **{"order_by": "date"} | options)
