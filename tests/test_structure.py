"""The default validation finds copies, entities and drift, and leaves ordinary tables alone."""

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, problem
from sklearn.metrics import log_loss

from autostack.data.problem import prepare
from autostack.data.reading import as_table
from autostack.settings import Settings


def plain(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 5)).round(3), columns=list("pqrst"))
    return frame.assign(y=frame.p + 1.5 * random.normal(size=rows) > 0.8), random


def tripled(seed):
    return pd.concat([plain(150, seed)[0]] * 3)


def resampled(seed):
    return plain(500, seed)[0].sample(500, replace=True, random_state=seed)


def oversampled(seed):
    frame = plain(500, seed)[0]
    return pd.concat([frame, frame[frame.y].sample(250, replace=True, random_state=seed)])


def visits(seed, named=True, jitter=0.0):
    frame, random = plain(100, seed)
    frame = frame.assign(card=[f"k{seed}-{number}" for number in range(100)]).loc[np.repeat(range(100), 5)]
    frame[list("pqr")] += jitter * random.normal(size=(500, 3))
    frame[list("st")] = frame[list("st")] + random.normal(size=(500, 2)) * (jitter or 1)
    return frame if named else frame.drop(columns="card")


def repeated_measures(seed):
    frame, random = plain(600, seed)
    person = np.repeat(range(100), 6)
    return frame.assign(patient_id=person, y=frame.p + 2 * random.normal(size=100)[person])


def daily(seed, drift=0.0, turn=0.0):
    frame, random = plain(700, seed)
    days = pd.date_range("2021-01-01", periods=700)
    y = frame.p * (1 + turn * np.linspace(-1, 1, 700)) + drift * random.normal(size=700).cumsum() + days.day_of_week
    return frame.assign(day=days, y=y + 0.5 * random.normal(size=700))


def towns(seed):
    frame, random = plain(1500, seed)
    town = random.integers(200, size=1500)
    return frame.assign(town=[f"t{number}" for number in town], y=0.3 * frame.p + random.normal(size=200)[town])


def coarse(seed):
    frame = plain(2000, seed)[0].round()
    return frame.assign(y=frame.p + frame.q > 0)


def some_repeats(seed):
    frame = plain(600, seed)[0]
    return pd.concat([frame, frame[:100]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("table", "options", "kind"),
    [
        (tripled, {}, "grouped"),
        (resampled, {}, "grouped"),
        (oversampled, {}, "grouped"),
        (visits, {}, "grouped"),
        (visits, {"named": False}, "grouped"),
        (visits, {"named": False, "jitter": 0.02}, "grouped"),
        (repeated_measures, {}, "grouped"),
        (daily, {"drift": 0.2}, "forward"),
        (daily, {"turn": 1.0}, "forward"),
        (daily, {}, "stratified"),
        (towns, {}, "stratified"),
        (coarse, {}, "stratified"),
        (some_repeats, {}, "stratified"),
    ],
)
def test_the_folds_follow_the_rows(table, options, kind, seed):
    frame = table(seed, **options).reset_index(drop=True)
    found = problem(frame, "y")
    assert found.dataset.splitter.kind == kind
    assert (found.validation_reason is None) == (kind == "stratified")
    assert problem(frame, "y", validation="random").dataset.splitter.kind == "stratified"


def test_test_rows_show_what_new_rows_are_like():
    def kind(train, test):
        return prepare(as_table(train), Settings(target="y"), test=as_table(test)).dataset.splitter.kind

    assert kind(visits(0), visits(0)[::3]) == kind(tripled(0), tripled(0)[:90]) == "stratified"
    assert kind(visits(0), visits(1)) == kind(some_repeats(0), plain(300, 1)[0]) == "grouped"
    days = daily(0, drift=0.2)
    assert (kind(days[::2], days[1::2]), kind(days[:600].sample(frac=1), days[600:])) == ("stratified", "forward")


@pytest.mark.parametrize("table", [tripled, oversampled, visits])
def test_the_estimate_holds_for_new_rows(table):
    train, new = table(0), plain(3000, 9)[0].assign(card="new")
    model = classifier(models=["lightgbm_deep", "knn", "linear"]).fit(train.drop(columns="y"), train.y)
    loss = log_loss(new.y, model.predict_proba(new))
    assert loss < 0.6 and model.estimate_["value"] == pytest.approx(loss, abs=0.09)
