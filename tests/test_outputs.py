"""No command replaces or deletes what autostack did not write."""

import os
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import run

import autostack
from autostack.data import reading
from autostack.files import write_json
from autostack.stack.request import Request
from autostack.workflow.predicting import predict_file


@pytest.fixture(autouse=True)
def copied(searched, in_empty_folder):
    shutil.copytree(searched, ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    "command",
    [
        "report --out train.csv",
        "report --out mlruns/mlflow.db",
        "oof --out . --format csv --test train.csv",
        "predict model test.csv --out train.csv",
        "predict model test.csv --out model/manifest.json",
        "predict model test.csv --out notes.txt",
        "export --out . --overwrite",
        "refit model train.csv --out train.csv --overwrite",
    ],
)
def test_the_users_files_are_kept(command):
    Path("notes.txt").write_text("to do")
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    assert "exists" in run(*command.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()} == before


def test_earlier_outputs_are_replaced_until_they_are_edited():
    for _ in range(2):
        run("oof", "--out", "files", "--test", "test.csv")
        predict_file(Path("model"), Path("test.csv"), Path("out.txt"), Request(), {}, False)
    Path("files/submission.csv").write_text("my blend")
    assert "submission.csv" in run("oof", "--out", "files", "--test", "test.csv", status=2).stderr


def test_an_export_is_replaced_inside_its_folder():
    """So the folder may be a mount point, and other files in it stay."""
    shutil.copy("train.csv", "model/fresh.csv")
    Path("model/code/serve.py").write_text("# mine")
    folder = os.stat("model").st_ino
    run("export", "--out", "model", "--overwrite", "--trial", 0)
    assert (
        os.stat("model").st_ino == folder and Path("model/fresh.csv").exists() and Path("model/code/serve.py").exists()
    )
    assert len(autostack.load("model").predict("test.csv")) == 120 and not list(Path("model").glob(".*"))


def test_an_archive_holds_one_file_under_its_own_name(monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_CELLS", 300)
    monkeypatch.setattr(reading, "HEAD_ROWS", 10)
    predict_file(Path("model"), Path("test.csv"), Path("p.csv.zip"), Request(), {}, False)
    assert zipfile.ZipFile("p.csv.zip").namelist() == ["p.csv"] and len(pd.read_csv("p.csv.zip")) == 120


def test_a_file_that_a_reader_holds_is_replaced_once_it_lets_go(monkeypatch):
    """Windows refuses to replace an open file."""
    refusals, replace = [PermissionError()] * 2, Path.replace

    def held_open(source, destination):
        if refusals:
            raise refusals.pop()
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", held_open)
    write_json(Path("facts.json"), [])
    assert Path("facts.json").read_text() == "[]"
