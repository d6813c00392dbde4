"""The command line: parse, call, print. Each command imports only what it uses."""

import json
import shlex
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from autostack.errors import InputError, SearchError, flag, log, name_options_as_flags
from autostack.options import OPTIONS
from autostack.settings import Settings, pairs, read_config
from autostack.version import __version__

if TYPE_CHECKING:
    from rich.console import Console

    from autostack.search.store import SearchFolder

STARTED = time.monotonic() - time.process_time()  # so far the process has done nothing but compute
PATH = click.Path(path_type=Path)
_KINDS: dict[str, dict[str, Any]] = {"trial": {"type": int}, "features": {"nargs": 2}, "test": {"type": PATH}}
_KINDS |= {"explain": {"type": int}, "onnx": {"type": PATH}}
_KINDS |= {setting.name: {"multiple": True} for setting in fields(Settings) if setting.metadata["many"]}

search_option = click.option("--name", metavar="NAME", help="The search. [default: the latest]")


def options(*names: str) -> Callable[[Any], Any]:
    """The named options, with the help that Python's docstrings share."""

    def add(command: Any) -> Any:
        for name in reversed(names):
            known, kind = OPTIONS[name], dict[str, Any](_KINDS.get(name, {}))
            kind |= {"metavar": known.metavar} if known.metavar else {"is_flag": True}
            if known.python == "dict":
                kind |= {"multiple": True, "callback": lambda _, given, words: pairs(given.name, words)}
            repeatable = " Repeatable." * (known.python in ("dict", "list of str"))
            command = click.option(flag(name), help=known._replace(text=known.text + repeatable).help, **kind)(command)
        return command

    return add


@cache
def _console(stderr: bool) -> Console:
    from rich.console import Console

    from autostack.report.terminal import WarningPrinter

    console = Console(stderr=stderr, highlight=False)
    if stderr:
        log.addHandler(WarningPrinter(console))
    return console


def _folder(name: str | None) -> SearchFolder:
    from autostack.search.store import find_search
    from autostack.workflow.opening import open_search

    return open_search(find_search(name))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def commands() -> None:
    """Find the best stacked ensemble for a table."""
    from autostack.execution.workers import collect_rarely

    collect_rarely()
    _console(stderr=True)


@commands.command()
@click.argument("data", type=PATH, required=False)
@click.option("--config", type=PATH, metavar="FILE", help="A TOML file of these options; the command line wins.")
@options(*(setting.name for setting in fields(Settings)))
def search(data: Path | None, config: Path | None, **given: Any) -> None:
    """Search for the best stack. Without DATA, run on scikit-learn's digits."""
    from autostack.execution.workers import spares

    chosen = read_config(config) if config else {}
    chosen |= {name: value for name, value in given.items() if value not in (None, (), {})}
    stated = chosen.pop("data", None)
    data, settings = data or stated, Settings(**chosen)
    if not settings.cluster:
        spares.start(settings.jobs)

    from autostack.data.reading import as_table
    from autostack.report.terminal import SearchProgress, print_summary
    from autostack.search.store import ROOT
    from autostack.workflow.locking import Caller
    from autostack.workflow.searching import run_search

    progress = SearchProgress(_console(stderr=True))
    if data is None:
        from sklearn.datasets import load_digits

        if settings.target not in (None, "target"):
            raise InputError("--target needs a table: autostack search DATA --target COL")
        progress.say("No DATA given, so this searches scikit-learn's bundled digits.")
        settings.target = "target"
    caller = Caller(ROOT, data.name.partition(".")[0] if data else "digits", STARTED, progress)
    try:
        summary = run_search(as_table(data or load_digits(as_frame=True).frame, settings.sep), settings, caller).summary
    except KeyboardInterrupt:
        progress.say(
            "Interrupted. Finished trials are kept: `autostack show` lists them, and the same command carries on."
        )
        raise
    print_summary(_console(stderr=False), summary)
    name = f"--name {shlex.quote(summary['name'])}"
    click.echo(f"\nNext:\n  autostack ui {name}\n  autostack report {name}\n  autostack export {name} --out model")


@commands.command()
@search_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every trial.")
def show(name: str | None, as_json: bool) -> None:
    """Print a search's leaderboard and its estimate for new rows."""
    from autostack.report.terminal import print_summary
    from autostack.search.summary import summarise

    summary = summarise(_folder(name))
    if as_json:
        click.echo(json.dumps(summary, indent=1))
    else:
        print_summary(_console(stderr=False), summary)


@commands.command()
@search_option
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="The port [the first free from 5000].")
@click.option("--optuna", is_flag=True, help="Open the study in Optuna's dashboard instead.")
@options("tracking_uri")
def ui(name: str | None, port: int | None, optuna: bool, tracking_uri: str | None) -> None:
    """Compare a search's trials in the MLflow UI."""
    from autostack.tracking import location
    from autostack.tracking.ui import HOST, free_port, serving, serving_study, trials_page
    from autostack.workflow.publishing import study_journal, sync

    folder, uri = _folder(name), location.chosen_uri(tracking_uri)
    if optuna:
        with serving_study(study_journal(folder), port := free_port(port)) as server:
            click.echo(f"http://{HOST}:{port}/dashboard/studies/0")
            click.echo("Optuna's dashboard is running at the address above. Ctrl-C stops it.", err=True)
            server.wait()
        return
    experiment = sync(folder, uri)
    if uri and uri.startswith("http"):
        click.echo(trials_page(location.redacted(uri, uri), experiment))
        return
    with serving(folder.root, uri, port := free_port(port)) as server:
        click.echo(trials_page(f"http://{HOST}:{port}", experiment))
        click.echo("The MLflow UI is running at the address above. Ctrl-C stops it.", err=True)
        server.wait()


@commands.command()
@search_option
@click.option("--out", type=PATH, metavar="FILE.html", help="The page to write [NAME.html].")
@options("features")
def report(name: str | None, out: Path | None, features: tuple[str, str] | None) -> None:
    """Write one HTML page on why the best stack won."""
    from autostack.workflow.publishing import attach_report
    from autostack.workflow.reporting import write_full_report

    folder = _folder(name)
    out = out or Path(f"{folder.name}.html")
    write_full_report(folder, out, list(features or ()))
    attach_report(folder, out, list(features or ()))
    click.echo(f"Wrote {out}")


@commands.command()
@search_option
@options("trial")
@click.option("--out", type=PATH, metavar="DIR", help="The folder to write.")
@options("onnx", "compact", "cost", "min_recall", "min_precision", "threshold", "register", "overwrite", "tracking_uri")
def export(
    name: str | None,
    trial: int | None,
    out: Path | None,
    onnx: Path | None,
    compact: bool,
    register: str | None,
    overwrite: bool,
    tracking_uri: str | None,
    **rule: Any,
) -> None:
    """Write a stack as an MLflow model folder, an ONNX file, or both."""
    from autostack.report.wording import threshold_line
    from autostack.stack.threshold import ThresholdRule
    from autostack.workflow.exporting import export_search
    from autostack.workflow.guard import check_export_folder
    from autostack.workflow.onnx_export import check_onnx, write_outputs

    if not out and (register or not onnx):
        raise InputError(
            "Name the folder to write with --out DIR" + ("." if register else ", or a file with --onnx FILE.")
        )
    folder = _folder(name)
    if out:
        check_export_folder(out, overwrite)
    if onnx:
        check_onnx(folder, trial, onnx)
    packaged = export_search(folder, trial, compact, ThresholdRule(**rule))
    stack, written = packaged.stack, " and ".join(str(path) for path in (out, onnx) if path)
    write_outputs(packaged, out, onnx)
    number, members = packaged.scores["trial"], len(stack.weights())
    click.echo(f"Exported trial {number} of {folder.name!r}, with {members} member(s), to {written}")
    if stack.decision.expected:
        click.echo(threshold_line(stack))
    if not out:
        return
    if stack.external:
        log.warning(f"This export needs predictions made elsewhere: predict with --external {stack.external[0]}=FILE.")
    if register:
        from autostack.tracking.location import chosen_uri
        from autostack.workflow.publishing import register_export

        version = register_export(folder, chosen_uri(tracking_uri), out, register)
        click.echo(f"Registered as models:/{register}/{version}")
    click.echo(f"\nNext:\n  autostack predict {shlex.quote(str(out))} DATA --out predictions.csv")


@commands.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", required=True, help="A .csv, .tsv or .parquet file.")
@options("proba", "interval", "quantiles", "explain", "threshold", "external", "sep", "trust")
def predict(
    folder: Path, data: Path, out: Path, external: dict[str, str], sep: str | None, trust: bool, **asked: Any
) -> None:
    """Predict the rows of DATA with an export."""
    from autostack.stack.request import Request
    from autostack.workflow.predicting import predict_file

    click.echo(
        f"Wrote {predict_file(folder, data, out, Request(**asked), external, trust, sep):,} predictions to {out}"
    )


@commands.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("data", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--out", type=PATH, metavar="FILE.html", help="Also write the result as a page.")
@options("log", "tracking_uri", "external", "sep", "trust")
def evaluate(folder: Path, data: Path, as_json: bool, **settings: Any) -> None:
    """Score an export on new rows, and name the columns that have moved."""
    from autostack.report.terminal import plain
    from autostack.report.wording import evaluation_lines
    from autostack.workflow.evaluating import evaluate as evaluate_export

    result = evaluate_export(folder, data, **settings)
    if as_json:
        click.echo(json.dumps(result, indent=1))
    else:
        _console(stderr=False).print(plain("\n".join(evaluation_lines(result))), soft_wrap=True)


@commands.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, metavar="DIR2", required=True, help="The new export.")
@options("external", "sep", "overwrite", "trust")
def refit(
    folder: Path, data: Path, out: Path, external: dict[str, str], sep: str | None, overwrite: bool, trust: bool
) -> None:
    """Train an export's recipe on DATA, with no search."""
    from autostack.report.wording import number
    from autostack.workflow.exporting import refit as refit_export

    trial = refit_export(folder, data, out, external, overwrite, trust, sep)
    click.echo(
        f"Refitted {trial.spec.describe(len(trial.weights))} to {out}; cross-validated score {number(trial.score)}"
    )


@commands.command()
@search_option
@options("trial")
@click.option("--out", type=PATH, metavar="DIR", required=True, help="The folder to write to.")
@click.option("--test", type=PATH, metavar="FILE", help="Also write these rows' matrix and submission.csv.")
@click.option(
    "--format", "kind", type=click.Choice(["parquet", "csv"]), default="parquet", help="Of the matrices [parquet]."
)
@options("external_test", "sep")
def oof(
    name: str | None,
    trial: int | None,
    out: Path,
    test: Path | None,
    kind: str,
    external_test: dict[str, str],
    sep: str | None,
) -> None:
    """Write a stack's OOF matrix, test matrix and submission."""
    from autostack.workflow.oof_files import write_oof_files

    for path in write_oof_files(_folder(name), trial, out, f".{kind}", test, external_test, sep):
        click.echo(f"Wrote {path}")


@commands.command()
@search_option
@options("tracking_uri")
def sync(name: str | None, tracking_uri: str | None) -> None:
    """Send MLflow any of a search's runs that it lacks."""
    from autostack.tracking.location import chosen_uri
    from autostack.workflow import publishing

    publishing.sync(folder := _folder(name), chosen_uri(tracking_uri))
    click.echo(f"MLflow holds all {len(folder.trials)} trials of {folder.name!r}")


@commands.command("cache")
@click.option("--clean", is_flag=True, help="Remove every fit that no search's best stack needs.")
def cache_command(clean: bool) -> None:
    """Show the size of the fit cache, or clean it."""
    from autostack.search.store import ROOT
    from autostack.workflow import cache_cleanup

    if clean:
        click.echo(f"Freed {cache_cleanup.trim_cache(ROOT, 0) / 1e6:,.1f} MB")
    sizes = cache_cleanup.block_sizes(ROOT)
    click.echo(f"{ROOT / 'cache'} holds {len(sizes):,} blocks in {sum(sizes.values()) / 1e6:,.1f} MB")


def _fail(message: str, status: int) -> None:
    from autostack.report.terminal import plain

    _console(stderr=True).print(plain(f"Error: {message}"), soft_wrap=True)
    sys.exit(status)


def main() -> None:
    interrupted = False

    def interrupt(*_: Any) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    name_options_as_flags()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        _run()
    except BaseException:
        if not interrupted:
            raise
    if interrupted:  # a library that is being imported may turn the interrupt into any error, or swallow it
        sys.exit(130)


def _run() -> None:
    try:
        commands(standalone_mode=False, prog_name="autostack")
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort as abort:  # click's name for Ctrl-C, and for a file that ends too soon
        raise abort.__cause__ or abort from None
    except InputError as error:
        _fail(str(error), 2)
    except SearchError as error:
        _fail(str(error), 1)
    except (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        _fail(f"Cannot use {error.filename2 or error.filename}: {error.strerror}. Check the path.", 2)
    except OSError as error:
        _fail(f"{error}. Finished trials are kept. Mend that and run again; `autostack cache --clean` frees space.", 1)
