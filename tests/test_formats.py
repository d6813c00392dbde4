"""A column's format is decided once, and a cell then means the same alone, in any batch and from any source."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import problem, regressor, run

import autostack
from autostack import InputError
from autostack.data.reading import as_table

ROWS = 120
RANDOM = np.random.default_rng(0)
DAYS = pd.Timestamp("2019-01-01") + pd.to_timedelta(RANDOM.integers(0, 1000, ROWS), "D")
AMOUNTS = RANDOM.integers(300, 9000, ROWS)


def fitted(cells, sep=",", **options):
    """The schema of a file with these cells in a column `c`."""
    frame = pd.DataFrame({"c": list(cells), "x": np.arange(len(cells)) % 7, "y": np.sin(np.arange(len(cells)))})
    frame.to_csv("train.csv", index=False, sep=sep, decimal="," if sep == ";" else ".")
    return problem("train.csv", "y", validation="random", **options).schema


def read(schema, *cells):
    table = as_table(pd.DataFrame({"c": list(cells)}))
    return schema.columns[0].read(table.frame.c, table).tolist()


def seconds(text):
    return pd.Timestamp(text).timestamp()


@pytest.mark.parametrize(
    ("training", "sep", "cell", "value"),
    [
        ([f"{n:,}".replace(",", ".") for n in AMOUNTS], ";", "2.500", 2500),
        ([f"{n:,}".replace(",", ".") for n in AMOUNTS], ",", "2.500", 2500),
        ([f"{n:,}" for n in AMOUNTS], ",", "2,500", 2500),
        ([f"{n / 1000:.3f}" for n in AMOUNTS], ",", "2.500", 2.5),
        ([f"{n / 1000:.3f}" for n in AMOUNTS], ",", "2,500", 2.5),
        ([f"{n / 1000:.3f}".replace(".", ",") for n in AMOUNTS], ";", "2,500", 2.5),
        ([f"{n / 1000:.3f}".replace(".", ",") for n in AMOUNTS], ";", 2.125, 2.125),
        (AMOUNTS, ",", "2,500", 2500),
        (AMOUNTS, ",", "2.500", 2500),
        (AMOUNTS / 4, ",", "1 234,5", 1234.5),
        (AMOUNTS, ",", "(12.5)", -12.5),
        (AMOUNTS, ",", "−３", -3),
        (AMOUNTS, ",", "$1'200", 1200),
        (AMOUNTS, ",", "1,5E3", 1500),
        ([f"{n / 100}%" for n in AMOUNTS], ",", "12%", 0.12),
        ([f"{n / 100}%" for n in AMOUNTS], ",", "12", 0.12),
        (AMOUNTS / 100, ",", "12%", 12),
        ([f"{n} km" for n in AMOUNTS], ",", "84km", 84),
        ([f"{n % 9} year{'s' * int(n % 9 != 1)}" for n in AMOUNTS], ",", "1 Year", 1),
        ([f"{n // 60 % 24}:{n % 60:02}" for n in AMOUNTS], ",", "1:30 PM", 48_600),
        (pd.to_timedelta(AMOUNTS * 30, "s"), ",", "1 day, 2:03:04", 93_784),
        (pd.to_timedelta(AMOUNTS * 30, "s"), ",", "P1DT2H3M4S", 93_784),
        (["59:30", "1:02:03", "45:10"] * 9, ",", "12:30", 750),
        (DAYS.strftime("%m/%d/%Y"), ",", "03/11/2021", seconds("2021-03-11")),
        (DAYS.strftime("%d/%m/%Y"), ",", "03/11/21", seconds("2021-11-03")),
        (DAYS.strftime("%m/%d/%Y"), ",", "03.11.2021", seconds("2021-11-03")),
        (DAYS.strftime("%y-%m-%d"), ",", "20-03-11", seconds("2020-03-11")),
        (DAYS.strftime("%d-%m-%y"), ",", "20-03-11", seconds("2011-03-20")),
        (DAYS.strftime("%y/%m/01"), ",", "20/03/01", seconds("2020-03-01")),
        (DAYS.strftime("%b-%y"), ",", "Mar-19", seconds("2019-03-01")),
        (DAYS.to_period("Q"), ",", "Q3 2020", seconds("2020-07-01")),
        ((DAYS - pd.to_timedelta(AMOUNTS * 3, "D")).strftime("%m/%d/%y"), ",", "3/14/50", seconds("1950-03-14")),
        (DAYS, ",", "Thu Mar 14 10:00:00 PST 2019", seconds("2019-03-14 10:00")),
        (DAYS, ",", "March 3rd, 2020 at 1:05 pm", seconds("2020-03-03 13:05")),
        (DAYS, ",", "2020年3月14日", seconds("2020-03-14")),
        (DAYS, ",", "2020-03-14T23:00:00-07:00", seconds("2020-03-14 23:00")),
        (DAYS, ",", 1_584_144_000_000, seconds("2020-03-14")),
        (DAYS, ",", 1_584_144_000, seconds("2020-03-14")),
        (DAYS, ",", 43_904, seconds("2020-03-14")),
        (DAYS, ",", 20_200_314, seconds("2020-03-14")),
        (DAYS.tz_localize("Asia/Tokyo"), ",", "2020-03-14T01:00:00Z", seconds("2020-03-14 10:00")),
        (DAYS.tz_localize("Europe/Berlin"), ",", "2020-07-01T08:00:00Z", seconds("2020-07-01 10:00")),
        (DAYS.tz_localize("Europe/Berlin"), ",", "2020-07-01 10:00", seconds("2020-07-01 10:00")),
    ],
)
def test_a_cell_is_read_by_the_stored_format(training, sep, cell, value):
    schema = fitted(training, sep)
    assert read(schema, cell) == pytest.approx([value], rel=1e-12)
    assert read(schema, cell, "13/04/2021", "0,5", None)[0] == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("training", "cell"),
    [
        (AMOUNTS / 7, "T"),
        (AMOUNTS, "5'11\""),
        (AMOUNTS, "10²"),
        (AMOUNTS, "12 34"),
        ([f"{n} km" for n in AMOUNTS], "12 mi"),
        (pd.to_timedelta(AMOUNTS, "s"), 5000),
        (DAYS, "2021-02-30"),
        (DAYS, 7),
    ],
)
def test_no_value_is_invented(training, cell, caplog):
    assert np.isnan(read(fitted(training), cell)).all()
    assert "Column 'c': 1 cell(s)" in caplog.text


@pytest.mark.parametrize(
    "levels",
    [
        ["Decile 1", "Decile 2", "Market 3", "Junior 4"],
        ["2008-09", "2009-10", "2010-11"],
        ["2010/11", "2012/13", "2019/20"],
        ["1.1", "1.9", "1.10", "2.0"],
        ["1.2.3", "1.10.0", "2.0.1"],
        ["Y", "N", "T"],
        ["F", "N"],
        ["5'11\"", "6'0\"", "5'1\""],
        ["900", "12k", "3M"],
        ["$5", "€5", "£5"],
        ["007", "042", "100"],
        ["9007199254740993", "9007199254740992", "9007199254740995"],
    ],
)
def test_what_only_looks_like_a_type_keeps_its_levels_apart(levels):
    schema = fitted(np.resize(levels, ROWS))
    assert schema.kinds["c"] == "category"
    assert sorted(read(schema, *levels)) == list(range(len(levels)))


def test_one_padded_number_leaves_a_column_numeric():
    assert read(fitted(["0450", *AMOUNTS]), "0450") == [450]


def test_an_open_day_order_is_asked_for():
    cells = [f"0{1 + row % 9}/0{1 + row % 7}/2021" for row in range(80)]
    with pytest.raises(InputError, match=r"'c'.*day-first or month-first.*date-dmy"):
        fitted(cells)
    assert read(fitted(cells, type=["c=date-dmy"]), "03/04/2021") == [seconds("2021-04-03")]
    with pytest.raises(InputError, match="no known order"):
        read(fitted(DAYS), "03/04/2021", "13/04/2021")


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        (DAYS.strftime("%m/%d/%Y"), DAYS.strftime("%d/%m/%Y")),
        (AMOUNTS / 8, ["2.500", "1.234,5", "7,25", "99,5"]),
    ],
)
def test_a_batch_that_is_spelled_the_other_way_is_refused(training, cells):
    with pytest.raises(InputError, match="unlike"):
        read(fitted(training), *cells)


@pytest.mark.parametrize("offset", [1.7e9, -4e12])
def test_values_far_from_zero_keep_their_differences(offset):
    found = problem(pd.DataFrame({"c": offset + AMOUNTS, "y": AMOUNTS / 7}), "y")
    np.testing.assert_array_equal(np.diff(found.dataset.rows.values[:, 0]), np.diff(AMOUNTS))


def test_long_identifiers_survive_a_blank_and_nested_columns_are_left_out():
    ids = pd.array([2**60 + 7 * int(n) for n in RANDOM.permutation(ROWS)], dtype="Int64")
    ids[3] = None
    nested = {"tags": [["a", "b"]] * ROWS, "point": [{"u": 1}] * ROWS, "blob": [b"\xff"] * ROWS}
    frame = pd.DataFrame({"order_id": ids, **nested, "x": AMOUNTS, "y": AMOUNTS / 7})
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(frame).replace_schema_metadata(None), "train.parquet")
    found = problem("train.parquet", "y")
    assert list(found.ids.order_id[:3]) == list(ids[:3])
    assert [found.schema.dropped[name] for name in nested] == ["holds lists", "holds records", "holds bytes"]


@pytest.mark.parametrize("name", ["reynolds_number", "price_index", "lot_no", "sample_id"])
def test_a_column_that_predicts_is_kept_whatever_its_name(name):
    values = RANDOM.choice(np.arange(100_000, 900_000), 300, replace=False)
    frame = pd.DataFrame({name: values, "x": RANDOM.normal(size=300)})
    assert problem(frame.assign(y=values / 1e5 + RANDOM.normal(size=300)), "y").schema.kinds[name] == "number"
    assert problem(frame.assign(y=frame.x), "y").schema.identifiers == [name]


@pytest.mark.parametrize(
    ("letters", "joint", "good", "bad"),
    [("กขคงจฉชซ", "", "ดี", "แย่"), (["कल", "घर", "नल", "मन", "पर", "जब"], " ", "दिल", "दाल")],
)
def test_text_in_other_scripts_is_used(letters, joint, good, bad):
    liked = RANDOM.random(300) < 0.5
    notes = [joint.join([*RANDOM.choice(list(letters), 6), good if like else bad]) for like in liked]
    X, y = pd.DataFrame({"note": notes}), liked + RANDOM.normal(0, 0.05, 300)
    assert regressor(models="linear", trials=1).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.8


def test_blank_and_unseen_columns_are_named(caplog):
    frame = pd.DataFrame({"city": np.resize(["Rome", "Oslo"], ROWS), "x": AMOUNTS, "y": AMOUNTS / 7})
    schema = problem(frame, "y").schema
    caplog.clear()
    schema.conform(as_table(frame))
    assert not caplog.text
    schema.conform(as_table(frame.assign(city="ROM", x=np.nan)))
    assert "'city': 120 of 120 cell(s) hold levels unseen" in caplog.text
    assert "'x' are blank in all 120 rows" in caplog.text


def test_numbered_columns_are_matched_as_they_were_fitted():
    import mlflow.pyfunc

    X = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)))
    for name, training in (("frame", X[[2, 0, 1]]), ("array", X.to_numpy())):
        model = regressor(trials=1).fit(training, 5 * X[2])
        served, expected = mlflow.pyfunc.load_model(model.export(name)), model.predict(training)
        for rows in (X, X[[1, 2, 0]], np.asarray(training)):
            np.testing.assert_allclose(model.predict(rows), expected)
        np.testing.assert_allclose(served.predict(X[[1, 2, 0]]), expected)
        np.testing.assert_allclose(served.predict(np.asarray(training)), expected)


@pytest.mark.parametrize("seed", range(2))
def test_a_row_gets_one_answer_in_any_batch_from_any_source_through_any_interface(seed):
    import mlflow.pyfunc

    random, rows = np.random.default_rng(seed), 240
    typed = pd.DataFrame(
        {
            "area": random.integers(300, 5000, rows),
            "rate": random.uniform(1, 9, rows).round(3),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "took": pd.to_timedelta(random.integers(60, 90_000, rows), "s"),
            "code": random.choice(["007", "042", "100"], rows),
            "member": random.random(rows) < 0.5,
        }
    )
    y = typed.area / 500 + typed.rate + typed.day.dt.month + typed.took.dt.seconds / 9e3 + 3 * (typed.code == "007")
    marks, sep, order = [(",.", ";", "%d/%m/%y"), (".,", ",", "%m/%d/%Y")][seed]
    spelled = typed.assign(
        area=typed.area.map("{:,}".format).str.translate(str.maketrans(".,", marks)),
        rate=typed.rate.map("{:.3f}".format).str.translate(str.maketrans(".,", marks)),
        day=typed.day.dt.strftime(order),
        took=typed.took.astype(str),
        member=np.where(typed.member, "Yes", "No"),
    )
    spelled.assign(y=(100 * (y + typed.member)).round().astype(int)).to_csv("train.csv", sep=sep, index=False)
    run("search", "train.csv", "--target", "y", "--trials", 1, "--models", "linear,lightgbm_shallow", "--folds", 3)
    run("export", "--out", "model")
    run("predict", "model", "train.csv", "--out", "out.csv")
    expected = pd.read_csv("out.csv").y.to_numpy()
    assert np.corrcoef(expected, y)[0, 1] > 0.95
    loaded, served = autostack.load("model"), mlflow.pyfunc.load_model("model")
    for size in (1, 1, 1, 2, 3, 7, 150):
        batch = random.choice(rows, size, replace=False)
        spelled.iloc[batch].to_csv("batch.csv", sep=sep, index=False)
        typed.iloc[batch].to_parquet("batch.parquet")
        frames = [typed.iloc[batch], spelled.iloc[batch]]
        for source in ("batch.csv", Path("batch.parquet"), *frames, frames[1].to_dict("records")):
            np.testing.assert_allclose(loaded.predict(source), expected[batch], rtol=1e-6)
        for frame in frames:
            np.testing.assert_allclose(served.predict(frame), expected[batch], rtol=1e-6)
    assert loaded.predict(spelled.iloc[0].to_dict()) == pytest.approx(expected[:1])
