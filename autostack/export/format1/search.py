"""A search's folder and its cached fits in format 1."""

import base64
import io
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autostack.crossfit.cache import pack
from autostack.crossfit.loop import FoldFit, FoldModel
from autostack.data.schema import Schema
from autostack.export.format1.pickles import (
    built_column,
    built_object,
    converted,
    find_stored_class,
    read_own,
    unpickle,
)
from autostack.files import replacing


@dataclass
class StoredSearch:
    """What format 2 needs of an old search."""

    data: Any
    schema: Schema
    own: dict[str, Any]
    trials: list[dict[str, Any]]
    estimate: dict[str, float] | None


def read_search(path: Path, facts: dict[str, Any]) -> StoredSearch:
    from joblib.numpy_pickle import NumpyUnpickler

    class Unpickler(NumpyUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            return find_stored_class(super().find_class, module, name, trust=True)

    with open(path / "dataset", "rb") as file:
        data = converted(Unpickler(file.name, file, ensure_native_byte_order=True).load(), {})
    schema = json.loads((path / "schema.json").read_text("utf-8"))
    del schema["format"]
    schema["columns"] = [built_column(**column) for column in schema["columns"]]
    trials = [
        json.loads(line) for line in (path / "trials.jsonl").read_bytes().splitlines(True) if line.endswith(b"\n")
    ]
    for trial in trials:
        trial["spec"]["edition"] = 1
    rule = _Selection(-1 if facts["maximise"] else 1, facts["on_labels"], facts["settings"]["max_latency_ms"] or np.inf)
    winner = rule.winner(trials)
    if winner:
        trials[-1]["winner"] = winner["number"]
    estimate = rule.estimate(trials, winner) if winner else None
    return StoredSearch(data, built_object("schema", schema), read_own(path) or {}, trials, estimate)


def convert_fits(cache: Path, keys: list[str]) -> None:
    """An entry that is damaged, or that its library can no longer read, is left to be fitted again."""
    for file in (file for key in keys if key for file in (cache / key).glob("[0-9]*.zip")):
        with suppress(Exception):
            with zipfile.ZipFile(file) as entry:
                facts = json.loads(entry.read("fit.json"))
                if facts.pop("format") != 1:
                    continue
                fit = FoldFit(np.load(io.BytesIO(entry.read("predictions.npy"))), **facts)
                encoders = [unpickle(entry.read(name)) for name in entry.namelist() if name.startswith("encoder")]
                packed = pack(fit, FoldModel(encoders, unpickle(entry.read("model"))), fit.predictions.dtype)
            with replacing(file) as draft:
                draft.write_bytes(packed)


@dataclass
class _Selection:
    """Format 1 stored neither its winner nor its estimate, so these are the rules that gave them."""

    sign: int
    on_labels: bool
    max_latency_ms: float

    def _eligible(self, trials: list[Any]) -> list[Any]:
        complete = [trial for trial in trials if trial["state"] == "complete"]
        return [trial for trial in complete if trial["metrics"]["latency_ms"] <= self.max_latency_ms]

    def _loss(self, trial: Any) -> float:
        return self.sign * trial["score"]

    @staticmethod
    def _scores(trial: Any) -> np.ndarray:
        return np.frombuffer(base64.b64decode(trial["resampled"]), "<f4").reshape(2, -1).astype(float)

    @staticmethod
    def _depth(trial: Any) -> int:
        spec = trial["spec"]
        return spec["levels"] if spec["levels"] > 2 else {"blend": 0, "pool": 1, "greedy": 1}.get(spec["meta"], 2)

    def winner(self, trials: list[Any]) -> Any:
        def deviation(values: np.ndarray) -> float:
            return float(values[np.isfinite(values)].std()) if np.isfinite(values).any() else 0.0

        loss, depth, scores = self._loss, self._depth, self._scores
        if not (ranked := sorted(self._eligible(trials), key=lambda trial: (depth(trial), loss(trial), trial["loss"]))):
            return None
        best = ranked[0]
        for level, errors in {1: 1.0, 2: 1.5, 3: 2.0, 4: 2.0}.items():
            rival = next((trial for trial in ranked if depth(trial) == level), best)
            if loss(best) - loss(rival) > errors * deviation(scores(best)[0] - scores(rival)[0]):
                best = rival
        margin = (0.3 if self.on_labels else 0.015) * deviation(scores(best)[0])
        ties = [trial for trial in ranked if depth(trial) <= depth(best) and loss(trial) <= loss(best) + margin]
        if self.on_labels:
            return min(ties, key=lambda trial: trial["loss"])
        if loss(best) == loss(ties[-1]) and len(ties) > 1:
            ties = [trial for trial in ties if trial["loss"] <= 1.02 * min(tie["loss"] for tie in ties)]
        return min(ties, key=lambda trial: (depth(trial), trial["metrics"]["fold_models"], loss(trial)))

    def estimate(self, trials: list[Any], winner: Any) -> dict[str, float]:
        sign, losses = self.sign, self.sign * np.array([self._scores(trial) for trial in self._eligible(trials)])
        picked = np.nan_to_num(losses[:, 0], nan=np.inf).argmin(axis=0)
        fresh, own = losses[picked, 1, np.arange(len(picked))], sign * self._scores(winner)[1]
        known = np.isfinite(fresh) & np.isfinite(own)
        if known.sum() < 10:
            return dict.fromkeys(("value", "low", "high"), winner["score"])
        fresh = fresh[known]
        value = self._loss(winner) + max(0.0, float((fresh - own[known]).mean()))
        reach = np.quantile(fresh, [0.025, 0.975]) - fresh.mean()
        ends = sorted(sign * (value + np.array([min(reach[0], 0), max(reach[1], 0)])))
        if sign < 0 and np.nanmax(-losses) <= 1:
            ends[1] = min(ends[1], max(1.0, sign * value))
        return {"value": sign * value, "low": float(ends[0]), "high": float(ends[1])}
