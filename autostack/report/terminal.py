"""Progress and results in the terminal. Users' text is never read as markup or as control codes."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from autostack.report import wording
from autostack.search.summary import ranked_trials
from autostack.settings import Settings

if TYPE_CHECKING:
    from autostack.search.trial import Trial

LEADERS = 5
QUIET_SECONDS = 5


def plain(text: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text), style)


class WarningPrinter(logging.Handler):
    """Prints each warning once."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._seen = console, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._seen:
            self._seen.add(message)
            style = "bold red" if message.startswith("POSSIBLE LEAK") else "yellow"
            self._console.print(plain(f"Warning: {message}", style), soft_wrap=True)


class SearchProgress:
    """A live bar in a terminal or notebook; elsewhere, a line every few seconds."""

    def __init__(self, console: Console | None) -> None:
        self._console, self._printed = console, 0.0
        self._bar: Any = None
        self._started, self._of, self._total = time.monotonic(), "", 0

    def say(self, line: str) -> None:
        if self._console:
            self._console.print(plain(line), soft_wrap=True)

    @contextmanager
    def running(self, name: str, done: int, settings: Settings) -> Iterator[None]:
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        self.say(f"Search {name!r}" + (f": resuming after {done} trials" if done else ""))
        self._total, self._of = settings.trials or 0, f"/{settings.trials}" if settings.trials else ""
        live = bool(self._console and self._console.is_terminal and not self._console.is_jupyter)
        columns = (BarColumn(20), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        self._bar = Progress(*columns, console=self._console, refresh_per_second=4, transient=True) if live else None
        if not live:
            yield
            return
        with self._bar:
            self._bar.add_task("first fits", total=settings.trials, completed=done)
            yield

    def update(self, done: int, winner: Trial | None) -> None:
        line = f"{done}{self._of} trials, best score {wording.number(winner.score if winner else None)}"
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=line, completed=done)
        elif now - self._printed > QUIET_SECONDS or done == self._total:
            self._printed = now
            self.say(f"{line}, {now - self._started:.0f} s")


def print_summary(console: Console, summary: dict[str, Any]) -> None:
    direction = "higher" if summary["maximise"] else "lower"
    title = f"{summary['name']}: {len(summary['trials'])} trials, {summary['metric']} ({direction} is better)"
    console.print(plain(title, "bold"), soft_wrap=True)
    if not summary["best"]:
        console.print("No stack has finished within the search's limits yet.")
        return
    board = Table("trial", "score", "meta", "folds", "passthrough", "levels", "members", "ms/row", box=None)
    for trial in ranked_trials(summary)[:LEADERS]:
        cells = [
            trial["number"],
            wording.number(trial["score"]),
            trial["meta"],
            trial["folds"],
            "yes" if trial["passthrough"] else "no",
        ]
        cells += [trial["levels"], len(wording.used_members(trial)), f"{trial['metrics']['latency_ms']:.0f}"]
        board.add_row(*(plain(str(cell)) for cell in cells), style="bold" if trial == summary["best"] else "")
    console.print(board)
    console.print()
    rows = wording.comparison(summary)
    width = max(len(score) for _, score, _ in rows)
    lines = [f"{title:<22} {score:>{width}}  {remark}" for title, score, remark in rows]
    members = [
        name if member["weight"] is None else f"{name} {member['weight']:.0%}"
        for name, member in wording.used_members(summary["best"]).items()
    ]
    lines += ["", f"Members: {', '.join(members)}", wording.verdict(summary)]
    lines += [f"Possible leak: {name!r} alone all but gives the target away." for name in summary["leaks"][:5]]
    if summary["test"]:
        lines.append(f"Test predictions: {summary['test']['predictions']}")
    for line in lines:
        console.print(plain(line), soft_wrap=True)
