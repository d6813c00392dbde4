"""Stored models are plain data, and every released format still opens."""

import json
import os
import pickle
import shutil
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zstandard
from helpers import cached_fits, numbers, regressor, run, shown
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import autostack
from autostack import InputError, storage
from autostack.data.rows import Rows
from autostack.export.format1 import pickles
from autostack.learners.own_storage import PYTHON, loaders, pickled, portable
from autostack.search.selection import Selector
from autostack.stack.threshold import ThresholdRule
from autostack.workflow.packaging import write_export

STORED = Path(__file__).parent / "stored"


def test_values_come_back_as_they_were():
    rows = Rows(np.arange(6, dtype=np.float32).reshape(2, 3).T, scipy.sparse.csr_matrix(np.eye(3)))
    given = {"$": (1, -np.inf, b"\0x"), 2: [rows, rows], "none": np.empty((0, 4)), "one": np.array(2.5)}
    back = storage.loads(storage.dumps(given))
    assert back["$"] == (1, -np.inf, b"\0x") and back[2][0] is back[2][1]
    assert (back["none"].shape, back["one"].shape, back[2][0].values.dtype) == ((0, 4), (), np.float32)
    np.testing.assert_array_equal(back[2][0].values, rows.values)
    np.testing.assert_array_equal(back[2][0].words.toarray(), np.eye(3))
    with pytest.raises(TypeError, match="cannot be stored"):
        storage.dumps(Ridge())


def test_a_search_and_its_export_open_without_any_pickle(searched, monkeypatch):
    from autostack.search.store import find_search
    from autostack.workflow.exporting import export_search
    from autostack.workflow.opening import open_search

    shutil.copytree(searched, ".", dirs_exist_ok=True)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    write_export(export_search(open_search(find_search(None)), None, False, ThresholdRule()), Path("again"))
    assert len(autostack.load("again").predict("test.csv")) == 120
    assert b"autostack" not in zstandard.decompress(Path("again/stack.json.zst").read_bytes())


def test_scikit_learns_estimators_need_no_trust_and_other_code_does():
    X, y = numbers()
    forest = regressor(models={"forest": RandomForestRegressor(5)}, trials=1).fit(X, y)
    np.testing.assert_array_equal(autostack.load(forest.export("forest")).predict(X), forest.predict(X))
    own = make_pipeline(FunctionTransformer(lambda x: x + 1), Ridge())
    own = regressor(models={"own": own}, trials=1).fit(X, y)
    with pytest.raises(InputError, match="trust=True"):
        autostack.load(own.export("own"))
    np.testing.assert_array_equal(autostack.load("own", trust=True).predict(X), own.predict(X))


def test_loading_format_1_runs_no_stray_code():
    class Intruder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    shutil.unpack_archive(STORED / "format-1.zip")
    Path("model/stack.pickle.zst").write_bytes(zstandard.compress(pickle.dumps(Intruder())))
    with pytest.raises(InputError, match="not a trusted type"):
        autostack.load("model")
    assert not Path("ran").exists()


def stored_by_python_3_11(function):
    """Its first instruction, RESUME, was number 151 there."""
    bytecode = function.__code__.co_code
    return cloudpickle.dumps(function).replace(bytecode, bytes([151]) + bytecode[1:])


@pytest.mark.parametrize("version", [1, 2])
def test_another_pythons_code_is_named_and_never_run(version):
    def opened(data, python):
        if version == 2:
            return loaders(trust=True)["pickle"](python + b"\n" + data)
        Path("own.pickle.zst").write_bytes(zstandard.compress(data))
        return pickles.read_own(Path())

    def shifted(x):
        return x + len(str(version))

    assert opened(cloudpickle.dumps(shifted), PYTHON)(1) == 2
    foreign = opened(stored_by_python_3_11(shifted), b"3.11")
    for function in (foreign, loaders(trust=True)["pickle"](pickled(foreign)[1])):
        with pytest.raises(InputError, match="another version of Python"):
            function(1)


@pytest.mark.parametrize("store", [pickled, portable])
def test_an_older_estimator_gains_its_classes_new_parameters(store):
    older = make_pipeline(Ridge(3.0))
    del older[0].positive
    loader, data = store(older)
    assert loaders(trust=True)[loader](data)[0].get_params() == Ridge(3.0).get_params()


def test_the_winner_is_stored_and_not_recomputed(searched, monkeypatch):
    from autostack.search.store import SearchFolder
    from autostack.search.summary import summarise

    for rule in ("winner", "estimate"):
        monkeypatch.delattr(Selector, rule)
    assert summarise(SearchFolder(searched / "mlruns/searches/train-churn")) == shown(cwd=searched)


def held(new, old):
    """`new`, less whatever later versions have added."""
    if isinstance(old, dict):
        return {key: held(new[key], value) for key, value in old.items()}
    return [held(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


@pytest.mark.parametrize("archive", sorted(STORED.glob("*.zip")), ids=lambda path: path.stem)
def test_stored_formats_open_whole(archive):
    """Each archive holds a search and an export of that format, and what they gave when they were made."""
    shutil.unpack_archive(archive)
    then, expected = json.loads(Path("shown.json").read_text()), pd.read_csv("expected.csv")
    assert held(shown(), then) == then
    fits = cached_fits()
    run("export", "--out", "again")
    run("report", "--out", "report.html")
    # scikit-learn cannot read the two trees that an older version of it fitted there.
    unreadable = archive.stem == "format-1-regression"
    assert len(cached_fits().items() - fits.items()) == 2 * unreadable
    assert "<svg" in Path("report.html").read_text("utf-8")
    proba = ["--proba"] * (then["task"] != "regression")
    if unreadable:
        with pytest.raises(InputError, match=r"made with .*scikit-learn 1.*autostack refit"):
            autostack.load("model")
    for model in ["again"] if unreadable else ["model", "again"]:
        run("predict", model, "train.csv", "--out", "out.csv", *proba)
        pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, atol=1e-4, rtol=1e-6)
    run("refit", "model", "train.csv", "--out", "model", "--overwrite")
    assert not list(Path("model").glob("*pickle*")) and len(autostack.load("model").predict("train.csv")) == len(
        expected
    )
    run("search", "--config", "search.toml", "--trials", len(then["trials"]) + 2)
    now = shown()
    assert (now["name"], len(now["trials"])) == (then["name"], len(then["trials"]) + 2)
    assert held(now["trials"][:-2], then["trials"]) == then["trials"]
