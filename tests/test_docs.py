"""Every `python` and `sh` example in the docs runs, and every link and option is real."""

import inspect
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import fields
from pathlib import Path

import pytest
from helpers import customers, run

import autostack
from autostack.cli import commands
from autostack.errors import flag
from autostack.settings import Settings, read_config

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page):
    if page.name == "onnx.md":
        pytest.importorskip("onnxruntime")
    customers(150).to_csv("train.csv", index=False)
    customers(50, seed=1).to_csv("test.csv", index=False)
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    for number, (language, code) in enumerate(examples):
        if language == "sh":
            for program, *words in map(shlex.split, code.replace("\\\n", "").splitlines()):
                assert program == "autostack"
                run(*words)
        elif [kind for kind, _ in examples[number + 1 : number + 2]] != ["python"]:
            # A page's Python examples build on one another.
            script = "\n".join(textwrap.dedent(code) for kind, code in examples[: number + 1] if kind == "python")
            done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_option():
    reference = (PROJECT / "docs" / "reference.md").read_text("utf-8")
    assert [option.name for option in fields(Settings) if f"`{flag(option.name)}" not in reference] == []


def test_the_reference_has_every_option_of_the_other_commands():
    reference = (PROJECT / "docs" / "reference.md").read_text("utf-8")
    flags = {each for command in commands.commands.values() for option in command.params for each in option.opts}
    assert [each for each in flags if each.startswith("--") and each not in reference] == []


def test_the_reference_has_every_python_argument():
    reference = (PROJECT / "docs" / "reference.md").read_text("utf-8")
    calls = {name: getattr(autostack, name) for name in autostack.__all__ if not re.match("Auto|Input|_", name)}
    methods = inspect.getmembers(autostack.AutoStackClassifier, inspect.isfunction)
    calls |= {name: each for name, each in methods if name[0] != "_" and each.__module__.startswith("autostack")}
    for name, call in calls.items():
        arguments = [each for each in inspect.signature(call).parameters if each != "self"]
        assert f"`{name}({', '.join(arguments)})`" in reference


def test_the_example_searches_are_valid():
    settings = {path.stem: Settings(**read_config(path)) for path in PROJECT.glob("experiments/searches/*.toml")}
    assert (settings["quick"].time, settings["low-latency"].max_latency_ms, settings["competition"].folds) == (
        15,
        5,
        (10,),
    )
