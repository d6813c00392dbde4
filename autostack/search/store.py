"""A search's folder under mlruns/searches/. docs/reference.md lists its files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from autostack.crossfit.block import Block
from autostack.errors import InputError, unknown
from autostack.files import read_versioned, replacing, write_json
from autostack.search.trial import Proposal, Trial

FORMAT = 2
ROOT = Path("mlruns")
STUDY = "study.log"


class SearchFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.root = path, path.name, path.parents[1]
        self.facts: dict[str, Any] = read_versioned(path / "search.json", FORMAT)
        plan = read_versioned(path / "blocks.json", FORMAT)
        self.blocks = [Block(**block) for block in plan["blocks"]]
        self.trials: list[Trial] = []
        self._whole_bytes = 0
        self.read_new_trials()
        proposals = [Proposal(**each) for each in plan.get("proposals", [])]
        self.proposals = [each for each in proposals if each.number >= len(self.trials)]

    @classmethod
    def create(cls, path: Path, facts: dict[str, Any]) -> SearchFolder:
        """search.json comes last: a folder without it holds no search."""
        (path / "trials.jsonl").write_bytes(b"")
        write_json(path / "blocks.json", {"format": FORMAT, "blocks": []})
        write_json(path / "search.json", {"format": FORMAT, **facts})
        return cls(path)

    @property
    def winner(self) -> Trial | None:
        """As the search decided it. A later version's rule does not rewrite it."""
        number = self.trials[-1].winner if self.trials else None
        return None if number is None else self.trials[number]

    def read_new_trials(self) -> None:
        with open(self.path / "trials.jsonl", "rb") as journal:
            journal.seek(self._whole_bytes)
            for line in journal:
                if not line.endswith(b"\n"):  # being written, or torn by a kill
                    break
                try:
                    self.trials.append(Trial.from_json(json.loads(line)))
                except (ValueError, KeyError, TypeError) as error:
                    raise InputError(
                        f"Line {len(self.trials) + 1} of {journal.name} is damaged. "
                        "Delete it and the lines after it, and run the search again."
                    ) from error
                self._whole_bytes += len(line)

    def add_trial(self, trial: Trial) -> None:
        line = (json.dumps(trial.to_json()) + "\n").encode()
        with open(self.path / "trials.jsonl", "r+b") as journal:
            journal.truncate(self._whole_bytes)
            journal.seek(self._whole_bytes)
            journal.write(line)
            journal.flush()
            os.fsync(journal.fileno())
        self.trials.append(trial)
        self._whole_bytes += len(line)

    def rewrite_trials(self, trials: list[Trial]) -> None:
        content = "".join(json.dumps(trial.to_json()) + "\n" for trial in trials).encode()
        with replacing(self.path / "trials.jsonl") as draft:
            draft.write_bytes(content)
        self.trials, self._whole_bytes = trials, len(content)

    def save_plan(self, blocks: Iterable[Block], proposals: Iterable[Proposal]) -> None:
        """`blocks` and `proposals` on this object are what was saved last."""
        self.blocks, self.proposals = list(blocks), list(proposals)
        plan = {"blocks": list(map(vars, self.blocks)), "proposals": list(map(vars, self.proposals))}
        write_json(self.path / "blocks.json", {"format": FORMAT, **plan}, indent=None)

    def update(self, **facts: Any) -> None:
        self.facts |= facts
        write_json(self.path / "search.json", self.facts)

    def keep_trace(self, name: str, trace: str) -> str:
        """Keep a failure's traceback, and return a sentence that says where."""
        if not trace:
            return ""
        with replacing(file := self.path / "failures" / f"{name}.txt") as draft:
            draft.write_text(trace, encoding="utf-8")
        return f" The traceback is in {file}."

    def unsent_oof(self, number: int) -> Path:
        """Where a trial's OOF predictions wait for the tracker."""
        return self.path / "outbox" / f"{number}.npy"


def search_paths(root: Path) -> list[Path]:
    return sorted(file.parent for file in (root / "searches").glob("*/search.json"))


def find_search(name: str | None, root: Path = ROOT) -> Path:
    """The named search, or the one that ran last."""
    paths = {path.name: path for path in search_paths(root)}
    if not paths:
        raise InputError(f"There is no search in {root.resolve()}. Run one with: autostack search DATA --target COL")
    if name is not None and name not in paths:
        raise unknown("search", name, paths)
    return paths[name] if name else max(paths.values(), key=lambda path: (path / "search.json").stat().st_mtime)
