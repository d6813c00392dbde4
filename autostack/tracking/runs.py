"""Bringing MLflow up to date with a search's folder. It can be repeated at any time, and sends only what is missing."""

import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from autostack.errors import SearchError
from autostack.search.store import SearchFolder
from autostack.search.summary import best_so_far, leaderboard_rows, selector_of, summarise
from autostack.search.trial import Trial
from autostack.stack.spec import split_member
from autostack.tracking import location
from autostack.tracking.client import EXPERIMENT_KIND, connect, experiment_folder, log_values
from autostack.tracking.model import log_model
from autostack.tracking.ui import saved_view

OOF_FILE = "oof.parquet"
LEADERS_WITH_OOF = 3
WINNER = "winner "  # before its run's name


def _key(name: str) -> str:
    """A user's estimator may have a parameter whose name MLflow would refuse."""
    return re.sub(r"[^A-Za-z0-9_.]", "_", name)[:250]


class Runs:
    def __init__(self, path: Path, uri: str | None) -> None:
        self.folder = SearchFolder(path)
        self.client = connect(self.folder.root, uri)
        self._identity = {"autostack.search": self.folder.facts["id"]}
        self.experiment = self._experiment(experiment_folder(uri) + self.folder.name, local=uri is None)
        self._runs: dict[str | None, Any] = {}  # by trial number; the summary run has none
        query, token = f"tags.`autostack.search` = '{self.folder.facts['id']}'", None
        while True:
            page = self.client.search_runs([self.experiment], query, run_view_type=3, page_token=token)
            self._runs |= {run.data.tags.get("autostack.trial"): run.info for run in page}
            if not (token := page.token):
                break
        self._sent = {
            number for number, run in self._runs.items() if run.status != "RUNNING" or run.lifecycle_stage != "active"
        }

    def _experiment(self, stem: str, local: bool) -> str:
        """Named as the search, with its id added if another search on the server has that name."""
        search_id = self.folder.facts["id"]
        for found in self.client.search_experiments(filter_string=f"tags.`autostack.search` = '{search_id}'"):
            return found.experiment_id  # under whatever name it has now
        for name in (stem, *(f"{stem}-{search_id[:length]}" for length in range(6, 33))):
            if self.client.get_experiment_by_name(name) is None:
                artifacts = f"{location.artifact_root(self.folder.root)}/{search_id[:12]}" if local else None
                page = EXPERIMENT_KIND | saved_view(self.folder.facts["maximise"])
                return self.client.create_experiment(name, artifacts, self._identity | page)
        raise RuntimeError("its MLflow experiment was deleted too often; run mlflow gc")

    @contextmanager
    def _run(
        self, number: str | None, name: str, status: str = "FINISHED", seconds: float = 0
    ) -> Iterator[tuple[str, Path]]:
        """A run's id and a folder for its artifacts. One that a kill left unfinished is taken up again."""
        if number not in self._runs or self._runs[number].lifecycle_stage != "active":
            tags = self._identity | ({"autostack.summary": "true"} if number is None else {"autostack.trial": number})
            started = int(1e3 * (time.time() - seconds))
            self._runs[number] = self.client.create_run(self.experiment, started, tags, name).info
        run_id = self._runs[number].run_id
        with tempfile.TemporaryDirectory() as artifacts:
            yield run_id, Path(artifacts)
            self.client.log_artifacts(run_id, artifacts)
        self.client.set_terminated(run_id, status)

    def send_trials(self) -> None:
        self.folder.read_new_trials()
        for trial in self.unsent():
            self._send(trial)
            self._sent.add(str(trial.number))
            self.folder.unsent_oof(trial.number).unlink(missing_ok=True)
        self._mark_winner()

    def _mark_winner(self) -> None:
        winner = self.folder.winner and str(self.folder.winner.number)
        for number, run in self._runs.items():
            if number and run.lifecycle_stage == "active" and run.run_name.startswith(WINNER) != (number == winner):
                name = WINNER * (number == winner) + run.run_name.removeprefix(WINNER)
                self.client.update_run(run.run_id, name=name)
                self._runs[number] = self.client.get_run(run.run_id).info

    def _active(self, number: int | None) -> str | None:
        """The id of a trial's run, or of the summary run."""
        run = self._runs.get(None if number is None else str(number))
        return run.run_id if run and run.lifecycle_stage == "active" else None

    def unsent(self) -> list[Trial]:
        return [trial for trial in self.folder.trials if str(trial.number) not in self._sent]

    def lacks_report(self) -> bool:
        run_id = self._active(None)
        return not run_id or all(file.path != "report.html" for file in self.client.list_artifacts(run_id))

    def lacks_model(self) -> bool:
        run_id = self._active(None)
        return not run_id or not getattr(self.client.get_run(run_id).outputs, "model_outputs", None)

    def log_export(self, export: Path, move: bool = False) -> tuple[str, str]:
        """The logged model's address and its run: its trial's, unless that was deleted. Winners show on the summary."""
        scores, summary_run = json.loads((export / "manifest.json").read_text("utf-8"))["scores"], self._active(None)
        runs = [self._active(scores["trial"]), summary_run if move or not self._active(scores["trial"]) else None]
        run_ids = [run_id for run_id in runs if run_id]
        return log_model(self.client, self.experiment, run_ids, export, move), run_ids[0]

    def _send(self, trial: Trial) -> None:
        spec, facts = trial.spec, self.folder.facts
        used = {split_member(member)[0] for member in spec.models}
        weighted = [split_member(member)[0] for member in trial.weights or spec.models]
        params = spec.to_json() | {"models": ",".join(spec.models), "members": len(weighted)}
        params["fewer_folds"] = ",".join(f"{name}:{folds}" for name, folds in spec.fewer_folds)
        params |= {f"use_{learner}": learner in weighted for learner in facts["learners"]}
        for family in facts.get("families", ()):
            params[f"use_{family}"] = any(f"{learner}_".startswith(f"{family}_") for learner in weighted)
        params |= {"added": ",".join(trial.added)} | {
            _key(name): each for name, each in trial.params.items() if name not in params
        }
        metrics = [(key, value, 0) for key, value in {"score": trial.score, **trial.metrics}.items()]
        tags = {"autostack.metric": facts["metric"], "autostack.origin": trial.origin, "autostack.cause": trial.cause}
        tags["autostack.state"], status = trial.state, "FAILED" if trial.state == "failed" else "FINISHED"
        # The name carries the score, since the UI forgets its columns on a reload.
        what = trial.added[0] if trial.state == "pruned" else spec.describe(len(weighted))
        name = f"{trial.number:03} {trial.state if trial.score is None else format(trial.score, '#.5g')} {what}"
        with self._run(str(trial.number), name, status, trial.metrics["seconds"]) as (run_id, artifacts):
            log_values(self.client, run_id, params, metrics, tags | {"mlflow.note.content": trial.cause})
            (artifacts / "spec.json").write_text(json.dumps(spec.to_json() | {"tuned": self._tuned(used)}, indent=1))
            (artifacts / "members.json").write_text(json.dumps(trial.members, indent=1))
            if (oof := self.folder.unsent_oof(trial.number)).exists():
                self._write_oof(np.load(oof), artifacts / OOF_FILE)
                if trial.number >= facts["trials_with_oof"]:
                    self._retire_oof(trial)

    def _tuned(self, learners: set[str]) -> dict[str, dict[str, Any]]:
        return {name: each for trial in self.folder.trials for name, each in trial.tuned.items() if name in learners}

    def _write_oof(self, predictions: np.ndarray, path: Path) -> None:
        import pyarrow.parquet

        rows = pyarrow.parquet.read_table(self.folder.path / "ids.parquet", columns=["__row__"])[0]
        columns = dict(zip(self.folder.facts["outputs"], np.ascontiguousarray(predictions.T), strict=True))
        pyarrow.parquet.write_table(pyarrow.table({"row": rows, **columns}), path, use_dictionary=False)

    def _retire_oof(self, newcomer: Trial) -> None:
        """Past the size bound, a new leader's file pushes out an old leader's."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        selector, earlier = selector_of(self.folder), self.folder.trials[: newcomer.number]
        for trial in sorted(selector.eligible(earlier), key=selector.loss)[LEADERS_WITH_OOF - 1 : LEADERS_WITH_OOF]:
            if trial.number >= self.folder.facts["trials_with_oof"]:
                artifacts = get_artifact_repository(
                    self._runs[str(trial.number)].artifact_uri, self.client.tracking_uri
                )
                if any(file.path == OOF_FILE for file in artifacts.list_artifacts()):
                    artifacts.delete_artifacts(OOF_FILE)

    def send_summary(self) -> str:
        """The summary run's id. A model or report waiting in the outbox is logged with it."""
        import pandas as pd

        self.send_trials()
        self.folder.facts = SearchFolder(self.folder.path).facts
        summary, facts, outbox = summarise(self.folder), self.folder.facts, self.folder.path / "outbox"
        with self._run(None, "summary") as (run_id, artifacts):
            logged = self.client.get_run(run_id).data.tags
            curve = [("best_score", score, trial["number"]) for trial, score in best_so_far(summary)]
            curve = [point for point in curve if point[2] >= int(logged.get("autostack.trials", 0))]
            estimate = [
                (f"estimate_{key}", value, len(summary["trials"])) for key, value in (summary["estimate"] or {}).items()
            ]
            test = [("test_score", (summary["test"] or {}).get("score"), len(summary["trials"]))]
            tags = {
                "autostack.trials": len(summary["trials"]),
                "autostack.best_trial": (summary["best"] or {}).get("number"),
            }
            params = {key: facts[key] for key in ("task", "metric", "rows", "validation")}
            log_values(
                self.client,
                run_id,
                params,
                (curve + estimate if curve else []) + test,
                tags | {"dataset_digest": facts["dataset_digest"]},
            )
            pd.DataFrame(leaderboard_rows(summary)).to_csv(artifacts / "leaderboard.csv", index=False)
            (artifacts / "summary.json").write_text(json.dumps(summary | {"trials": len(summary["trials"])}, indent=1))
            for report in outbox.glob("report.html"):
                self.client.log_artifact(run_id, str(report))
                report.unlink()
            if (outbox / "model").is_dir():
                self.log_export(outbox / "model", move=True)
        return run_id


@lru_cache(maxsize=1)
def _runs(path: Path, search_id: str, uri: str | None) -> Runs:
    return Runs(path, uri)


def send(path: Path, search_id: str, uri: str | None, summary: bool) -> int:
    """What the tracker's process runs. Returns the number of trials that MLflow now has."""
    try:
        runs = _runs(path, search_id, uri)
        if summary:
            runs.send_summary()
        else:
            runs.send_trials()
        return len(runs.folder.trials)
    except Exception as error:
        _runs.cache_clear()
        raise SearchError(location.failure(error, uri)) from None
