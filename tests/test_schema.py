"""Column types, the target, and their replay on new rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, customers, numbers, problem, regressor

from autostack import InputError
from autostack.data.reading import as_table


def from_file(frame, target, **options):
    frame.to_csv("table.csv", index=False)
    return problem("table.csv", target, **options)


def kinds(found):
    return {column.name: column.kind for column in found.schema.columns}


def test_types_and_reasons():
    frame = customers().assign(same=1, blank=np.nan, note=[f"call number {row} went fine" for row in range(200)])
    found = from_file(frame, "churn")
    expected = {"age": "number", "spend": "number", "city": "category", "agent": "category", "member": "boolean"}
    assert kinds(found) == expected | {"joined": "date", "note": "text"}
    assert found.schema.columns[3].levels == ["007", "042", "100"]
    assert {name: reason.split(":")[0] for name, reason in found.schema.dropped.items()} == {
        "customer_id": "identifier",
        "same": "constant",
        "blank": "empty",
    }
    assert kinds(from_file(frame, "churn", type={"age": "category"}))["age"] == "category"


def test_row_numbers_are_left_out_of_a_file_sorted_by_label_but_a_distinct_feature_stays():
    frame = customers().sort_values("churn")
    frame = frame.assign(
        n=range(200),
        rank=np.random.default_rng(0).permutation(200),
        income=np.random.default_rng(0).choice(10**6, 200, replace=False),
    )
    found = from_file(frame, "churn")
    assert found.schema.identifiers == ["customer_id", "n"]
    assert kinds(found)["income"] == kinds(found)["rank"] == "number"


def test_a_rare_third_answer_is_a_level():
    found = from_file(customers().assign(paved=["P"] + ["Y"] * 170 + ["N"] * 29), "churn")
    assert found.schema.columns[-1].levels == ["n", "p", "y"]


def test_stray_cells_are_missing_not_categories(caplog):
    frame = customers().astype({"spend": object})
    frame.loc[:4, "spend"] = ["", "?", "inf", "-inf", "unknown"]
    frame.loc[10:12, "churn"] = ""
    found = from_file(frame, "churn")
    assert kinds(found)["spend"] == "number"
    assert np.isnan(found.dataset.rows.values[:, 1]).sum() == 5
    assert len(found.dataset.y) == 197
    assert "3 row(s) without a target" in caplog.text
    assert "1 cell(s) that are not numbers" in caplog.text


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["False", "True"], [False, True]),
        (["-1", "1"], [-1, 1]),
        (["2", "10", "33"], [2, 10, 33]),
        (["007", "042"], ["007", "042"]),
        (["NA", "None", "null"], ["NA", "None", "null"]),
        (["<b>x</b>", "=1+1"], ["<b>x</b>", "=1+1"]),
    ],
)
def test_labels_keep_their_spelling(written, labels):
    found = from_file(customers(60).assign(churn=np.resize(written, 60)), "churn")
    assert (found.dataset.task.labels, found.dataset.task.spellings) == (labels, written)
    np.testing.assert_array_equal(found.dataset.y, np.resize(range(len(written)), 60))


def test_label_case_is_one_class():
    task = from_file(
        customers(60).assign(churn=np.resize(["Yes", "No", "Yes", "No", "yes ", "NO"], 60)), "churn"
    ).dataset.task
    assert task.spellings == ["No", "Yes"]


@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, "multiclass"), ({"metric": "rmse"}, "regression"), ({"task": "regression"}, "regression")],
)
def test_ratings(options, kind):
    assert (
        from_file(customers().assign(stars=np.resize(range(1, 6), 200)), "stars", **options).dataset.task.kind == kind
    )


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Chrun", {}, "no column 'Chrun'. Did you mean 'churn'"),
        ("same", {}, "one class only"),
        ("note", {}, "free text"),
        ("spend", {"task": "multiclass"}, "task='regression'"),
        ("city", {"task": "binary"}, "two classes"),
        ("city", {"metric": "rmse"}, "Regression needs numbers"),
        ("churn", {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ("churn", {"weight": "city"}, "Weights must be numbers"),
        ("churn", {"group": "same"}, "at least 2 groups"),
        ("churn", {"group": "city", "fold_column": "agent"}, "Give one of"),
        ("churn", {"trials": 0}, "trials= takes a whole number"),
    ],
)
def test_bad_input_names_the_cause(target, options, message):
    frame = customers().assign(same="x", note=[f"call number {row} went fine" for row in range(200)])
    with pytest.raises(InputError, match=message):
        from_file(frame, target, **options)


def test_a_leak_is_named_and_an_honest_column_is_not(caplog):
    frame = customers(400)
    assert problem(frame, "churn").leaks == []
    refund = np.where(frame.churn == "left", frame.spend, np.nan)
    assert problem(frame.assign(refund=refund), "churn").leaks == ["refund"]
    assert "POSSIBLE LEAK: 'refund'" in caplog.text
    assert problem(frame.assign(taxed=frame.spend * 1.2), "spend").leaks == ["taxed"]


def test_new_rows_are_matched_by_name():
    frame = customers()
    found = problem(frame, "churn")
    shuffled = frame[frame.columns[::-1]].assign(extra=1).rename(columns={"age": "AGE "})
    np.testing.assert_array_equal(found.schema.conform(as_table(shuffled)).values, found.dataset.rows.values)
    # pandas reads 007 as 7.
    np.testing.assert_array_equal(
        found.schema.conform(as_table(frame.astype({"agent": int}))).values, found.dataset.rows.values
    )
    with pytest.raises(InputError, match=r"lack the column.* 'spend'"):
        found.schema.conform(as_table(frame.drop(columns="spend")))


def test_a_class_with_one_row_keeps_its_column(caplog):
    X, value = numbers(90)
    y = np.where(value > 0, "up", "down").astype(object)
    y[0] = "rare"
    model = classifier(models=["linear", "lightgbm_shallow", "svm_wide", "random_forest"], trials=4).fit(X, y)
    assert list(model.classes_) == ["down", "rare", "up"]
    assert model.oof_predictions_.shape == (90, 3)
    np.testing.assert_allclose(model.oof_predictions_.sum(axis=1), 1, atol=1e-5)
    assert not model.summary_["failed_learners"]
    assert "'rare'" in caplog.text


def test_dates_text_and_many_categories_are_useful():
    random, rows = np.random.default_rng(0), 900
    shops, days = (
        random.integers(0, 90, rows),
        pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 700, rows), "D"),
    )
    happy = random.random(rows) < 0.5
    words = [" ".join([*random.choice(list("abcdefghijklmnop"), 5), "great" if good else "awful"]) for good in happy]
    X = pd.DataFrame({"shop": [f"shop-{shop}" for shop in shops], "day": days, "review": words})
    y = random.normal(size=90)[shops] + 2.0 * (days.day_of_week >= 5) + 2.0 * happy
    # Each of the three carries a third of the variance.
    assert regressor(models=["linear", "lightgbm_shallow"]).fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.85
