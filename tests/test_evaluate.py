import json
from pathlib import Path

import numpy as np
import pytest
from helpers import classifier, customers, mlflow_runs, run
from sklearn.metrics import log_loss

import autostack


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    frame = customers(1500)
    fitted = classifier(models="linear_additive", trials=1).fit(frame.drop(columns="churn"), frame.churn)
    return fitted.export(tmp_path_factory.mktemp("export") / "model")


@pytest.mark.parametrize(("rows", "seed"), [(1, 1), (12, 2), (100, 3), (1000, 4), (20_000, 5)])
def test_rows_like_the_training_rows_raise_no_alarm(model, rows, seed):
    result = autostack.evaluate(model, customers(rows, seed))
    assert result["drift"] == [] and result["calibration"]["holds"]
    assert result["verdict"] == "as expected" or rows == 1


@pytest.mark.parametrize(
    ("name", "change", "what"),
    [
        ("spend", lambda cells: cells / 100, "Has its unit changed?"),
        ("age", lambda cells: cells + 15, "of its values are above"),
        ("age", lambda cells: cells * np.nan, "100% of the cells are blank"),
        ("age", lambda cells: cells.where(cells.index % 3 > 0, 0), "of the cells are 0"),
        ("city", lambda cells: cells.replace({"Köln": "Cologne"}), "unseen in training, such as 'Cologne'"),
        ("city", lambda cells: cells.replace({"Köln": "Zürich"}), "of the cells, against"),
    ],
)
def test_a_moved_column_is_named_without_labels(model, name, change, what):
    new = customers(300, 1).drop(columns="churn")
    result = autostack.evaluate(model, new.assign(**{name: change(new[name])}))
    assert result["score"] is None and [each["column"] for each in result["drift"]] == [name]
    assert what in result["drift"][0]["what"]


def test_the_command_scores_logs_and_writes_a_page(model):
    new = customers(800, 1)
    new = new.assign(age=new.age / 10, member="<b>")
    new.to_csv("new.csv", index=False)
    result = json.loads(run("evaluate", model, "new.csv", "--json", "--out", "page.html", "--log").stdout)
    assert result["score"] == pytest.approx(log_loss(new.churn, autostack.load(model).predict_proba(new)))
    assert result["verdict"] == "worse" and not result["calibration"]["holds"] and result["coverage"]["0.95"] < 0.9
    assert [each["column"] for each in result["drift"]] == ["age", "member"]
    assert "&lt;b&gt;" in Path("page.html").read_text("utf-8")
    (logged,) = mlflow_runs(".")[1]
    assert logged.data.metrics["moved_columns"] == 2 and logged.data.metrics["score"] == result["score"]
    assert "log_loss is worse than expected" in run("evaluate", model, "new.csv").stdout
    warnings = run("predict", model, "new.csv", "--out", "out.csv").stderr
    assert "'age' has moved" in warnings and "autostack evaluate" in warnings
