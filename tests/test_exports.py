"""Exports, predictions, serving, OOF files and the report."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    MLFLOW,
    QUICK_FLAGS,
    background,
    cached_fits,
    customers,
    free_port,
    mlflow_runs,
    numbers,
    run,
    shown,
    trial_runs,
)
from sklearn.metrics import log_loss

import autostack
from autostack import InputError
from autostack.data import reading
from autostack.stack.request import Request
from autostack.workflow.predicting import predict_file


@pytest.fixture
def copied(searched):
    shutil.copytree(searched, ".", dirs_exist_ok=True)


def edit_manifest(change):
    manifest = json.loads(Path("model/manifest.json").read_text("utf-8"))
    change(manifest)
    Path("model/manifest.json").write_text(json.dumps(manifest))


def test_three_readers_agree(copied):
    import mlflow.pyfunc

    run("predict", "model", "test.csv", "--out", "out.csv", "--proba")
    written, rows = pd.read_csv("out.csv"), pd.read_csv("test.csv")
    assert list(written) == ["customer_id", "churn", "proba_kept", "proba_left"]
    assert list(written.customer_id) == list(rows.customer_id)
    loaded, served = autostack.load("model"), mlflow.pyfunc.load_model("model")
    assert list(loaded.predict(rows)) == list(served.predict(rows)) == list(written.churn)
    np.testing.assert_allclose(loaded.predict_proba(rows), written.iloc[:, 2:], atol=1e-9)
    np.testing.assert_allclose(served.predict(rows, params={"proba": True}), written.iloc[:, 2:], atol=1e-9)
    # A long batch takes the threaded path.
    np.testing.assert_allclose(loaded.predict_proba(pd.concat([rows] * 5))[-120:], written.iloc[:, 2:], atol=1e-6)
    assert loaded.predict(rows[:0]).shape == (0,)


def test_an_export_trains_nothing_and_holds_only_what_is_used(copied):
    before = cached_fits()
    run("export", "--out", "again")
    assert cached_fits() == before
    manifest = json.loads(Path("again/manifest.json").read_text("utf-8"))
    assert manifest["format"] == 2 and min(manifest["members"].values()) > 0
    assert list(autostack.load("again").members) == list(manifest["members"])
    assert not re.search(
        r"autostack|optuna", Path("again/requirements.txt").read_text() + Path("again/conda.yaml").read_text()
    )
    assert "--overwrite" in run("export", "--out", "again", status=2).stderr
    assert "not an export" in run("export", "--out", "mlruns", "--overwrite", status=2).stderr


def test_it_predicts_from_its_own_code_without_optuna_or_mlflow(copied):
    script = (
        "import sys; sys.modules.update(optuna=None, mlflow=None); sys.path.insert(0, 'model/code');"
        "import autostack, pandas; assert 'code' in autostack.__file__;"
        "print(*autostack.load('model').predict(pandas.read_csv('test.csv')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert printed == list(autostack.load("model").predict("test.csv"))


def test_serving_takes_nulls_integers_and_categoricals(copied):
    import mlflow.pyfunc

    rows = pd.read_csv("test.csv", dtype={"agent": str})[:8].astype({"age": "Int64", "city": "category"})
    rows.loc[0, "age"], rows["spend"] = None, rows.spend.astype(int)
    rows.to_csv("odd.csv", index=False)
    run("predict", "model", "odd.csv", "--out", "out.csv", "--proba")
    expected, port = pd.read_csv("out.csv"), free_port()
    np.testing.assert_allclose(
        mlflow.pyfunc.load_model("model").predict(rows, params={"proba": True}), expected.iloc[:, 2:], atol=1e-9
    )

    def ask(body, kind="application/json"):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body.encode(), {"Content-Type": kind})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)["predictions"]

    command = [*MLFLOW, "models", "serve", "-m", "model", "-h", "127.0.0.1", "-p", port, "--env-manager", "local"]
    with background(*command, port=port):
        assert ask(json.dumps({"dataframe_split": json.loads(rows.to_json(orient="split", index=False))})) == list(
            expected.churn
        )
        assert ask(rows.to_csv(index=False), "text/csv") == list(expected.churn)
        chances = ask(
            json.dumps({"dataframe_records": json.loads(rows.to_json(orient="records")), "params": {"proba": True}})
        )
    np.testing.assert_allclose(pd.DataFrame(chances), expected.iloc[:, 2:], atol=1e-9)


def test_other_versions_are_fine_unless_predictions_change(copied):
    edit_manifest(lambda manifest: manifest["versions"].update(lightgbm="0.1"))
    assert len(autostack.load("model").predict("test.csv")) == 120
    edit_manifest(lambda manifest: manifest["check"][0].reverse())
    with pytest.raises(InputError, match=r"predicts its stored rows differently.*lightgbm 0\.1.*autostack refit"):
        autostack.load("model")
    edit_manifest(lambda manifest: manifest.update(format=99))
    with pytest.raises(InputError, match="format 99"):
        autostack.load("model")


def test_a_copied_project_uses_only_its_new_place(searched, copied):
    before = sorted(searched.rglob("*"))
    run("search", "train.csv", "--target", "churn", "--trials", 51)
    assert "models:/churn/1" in run("export", "--out", "again", "--register", "churn").stdout
    assert sorted(searched.rglob("*")) == before
    client, runs = trial_runs(".")
    assert len(runs) == 51 and all(each.info.artifact_uri.startswith(Path.cwd().as_uri()) for each in runs)
    assert len(client.list_artifacts(runs[0].info.run_id)) == 3
    script = (
        "import mlflow, pandas; model = mlflow.pyfunc.load_model('models:/churn/1');"
        "print(*model.predict(pandas.read_csv('test.csv')))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"MLFLOW_TRACKING_URI": client.tracking_uri}, text=True
    )
    assert printed.split() == list(autostack.load("again").predict("test.csv"))


def test_predict_streams_and_never_leaves_half_a_file(copied, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_CELLS", 300)
    for name in ("out.csv", "out.parquet"):
        assert predict_file(Path("model"), Path("test.csv"), Path(name), Request(proba=True), {}, False) == 120
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_parquet("out.parquet"), check_dtype=False)
    whole, files = Path("out.csv").read_bytes(), set(os.listdir())
    Path("test.csv").write_bytes(Path("test.csv").read_bytes() + b"1,2,3,4,5,6,7,8,9\n")
    with pytest.raises(InputError, match="more cells"):
        predict_file(Path("model"), Path("test.csv"), Path("out.csv"), Request(), {}, False)
    assert (Path("out.csv").read_bytes(), set(os.listdir())) == (whole, files)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_an_output_that_is_a_link_is_written_through(searched):
    Path("out.csv").symlink_to("real.csv")
    predict_file(searched / "model", searched / "test.csv", Path("out.csv"), Request(), {}, False)
    assert Path("out.csv").is_symlink() and len(pd.read_csv("real.csv")) == 120


def test_compact_and_refit(copied):
    rows = customers(600, seed=2)
    run("export", "--out", "compact", "--compact")
    customers(1200, seed=3).assign(unused=1.5).to_csv("more.csv", index=False)
    run("refit", "model", "more.csv", "--out", "refitted")
    full, compact, refitted = (
        log_loss(rows.churn, autostack.load(name).predict_proba(rows)) for name in ("model", "compact", "refitted")
    )
    assert {len(models) for models in autostack.load("compact").members.values()} == {1}
    assert compact < 1.08 * full and refitted < full
    assert Path("refitted/recipe.json").read_text("utf-8") == Path("model/recipe.json").read_text("utf-8")


def test_oof_files_and_their_return_as_a_member(copied):
    run("oof", "--out", "files", "--test", "test.csv", "--format", "csv")
    oof, test, submission = (pd.read_csv(f"files/{name}.csv") for name in ("oof", "test", "submission"))
    best = shown()["best"]
    assert set(oof.fold) == set(range(best["folds"])) and list(test) == [
        name for name in oof if name not in ("fold", "churn")
    ]
    assert log_loss(oof.churn, oof["stack.proba_left"]) == pytest.approx(best["score"], rel=1e-5)
    np.testing.assert_allclose(submission.churn, autostack.load("model").predict_proba("test.csv")[:, 1], atol=1e-6)

    oof[["customer_id", "stack.proba_left"]][::-1].to_csv("theirs.csv", index=False)
    run("search", "train.csv", "--target", "churn", *QUICK_FLAGS, "--external", "team=theirs.csv")
    assert shown()["best"]["members"]["team"]["score"] == pytest.approx(best["score"], rel=1e-5)
    assert "made elsewhere" in run("export", "--out", "blend").stderr
    assert "'team'" in run("predict", "blend", "test.csv", "--out", "out.csv", status=2).stderr
    run("predict", "blend", "test.csv", "--out", "out.csv", "--external", "team=files/submission.csv")


def test_markup_stays_text_and_labels_stay_verbatim():
    X, value = numbers()
    labels = np.array(["<b>x</b>", "=1+1", "[red]007"])[np.digitize(value, [-1, 1])]
    X.set_axis(["<script>a</script>", "$b$ 价格", "c", "d"], axis=1).assign(**{"<i>y</i>": labels}).to_csv(
        "train.csv", index=False
    )
    assert "<script>a</script>" in run("search", "train.csv", "--target", "<i>y</i>", *QUICK_FLAGS).stderr
    run("export", "--out", "model")
    run("predict", "model", "train.csv", "--out", "out.csv")
    assert set(pd.read_csv("out.csv")["<i>y</i>"]) == set(labels)
    run("report", "--out", "report.html")
    page = Path("report.html").read_text("utf-8")
    assert not re.search(r"<script|<b>|<i>|(src|href)=\"(?!#|data:)", page)
    assert all(
        text in page for text in ("&lt;b&gt;x&lt;/b&gt;", "&lt;script&gt;a", "$b$ 价格", "Estimate for new rows")
    )
    assert page.count("<svg") >= 11
    run("sync")
    client, runs = mlflow_runs(".")
    (summary,) = [each for each in runs if each.info.run_name == "summary"]
    assert Path(client.download_artifacts(summary.info.run_id, "report.html", "mlruns")).read_text("utf-8") == page
