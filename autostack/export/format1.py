"""The migration from format 1 (autostack 0.1 and 0.2), whose models were pickles.

An export is converted each time it is loaded. A search's folder and its cached fits are converted on disk, once.
Either way the stack keeps reading cells as it did, since that is how its models saw them.
"""

import base64
import io
import json
import pickle
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import zstandard

import autostack.learners.presets  # noqa: F401  (registers every model's stored name)
from autostack import storage
from autostack.crossfit.cache import pack
from autostack.crossfit.loop import FoldFit, FoldModel
from autostack.data.categories import CategoryFormat
from autostack.data.cells import MISSING, TEXT, as_arrow, is_numeric
from autostack.data.rows import Rows
from autostack.data.schema import Column, Schema
from autostack.data.table import Table
from autostack.data.text import HashedWords
from autostack.errors import InputError
from autostack.files import replacing
from autostack.learners.older_objects import CODE_BUILDER, builtin_type, with_new_parameters
from autostack.learners.own_storage import untrusted
from autostack.stack.fitted import FittedStack
from autostack.storage import stored

# The models, by the class names that their pickles hold.
_STORED_NAMES = {"LightGBM": "lightgbm", "XGBoost": "xgboost", "CatBoost": "catboost", "Process": "gaussian_process"}
_STORED_NAMES |= {"FittedStack": "stack", "Top": "meta_levels"}
_STORED_NAMES |= {
    name: re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    for names in (
        "Rows Task Dataset Splitter Schema Column Constant Rescaled Picked Members Filled Scaled Ramps OneHot Words",
        "Forest Kernel Arithmetic Axes Vicinity Linear NaiveBayes Weighted Blend Corrected Network Estimator",
        "SupportVectors Neighbours TargetMeans FoldModel Decision",
    )
    for name in names.split()
}
# What else an untrusted pickle may name, besides scikit-learn's estimators.
_TRUSTED = {
    "builtins": {"set", "frozenset", "slice", "range", "complex", "bytearray", "int", "float", "bool", "str", "list"}
    | {"object"},
    "collections": {"OrderedDict", "defaultdict"},
    "numpy": {"dtype", "ndarray", "float32", "float64", "int32", "int64"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pickle": {"__randomstate_ctor", "__bit_generator_ctor", "__generator_ctor"},
    "numpy.random._mt19937": {"MT19937"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
    "scipy.sparse._csr": {"csr_matrix", "csr_array"},
    "sklearn.tree._tree": {"Tree"},
    "sklearn.neighbors._kd_tree": {"KDTree", "newObj"},
    "sklearn.metrics._dist_metrics": {"EuclideanDistance64", "newObj"},
}


class _Record:
    """A pickled object of ours: its stored name, and its fields as attributes."""

    stored_as = ""


_RECORDS = {name: type(name, (_Record,), {"stored_as": stable}) for name, stable in _STORED_NAMES.items()}


def _find_class(find: Any, module: str, name: str, trust: bool) -> Any:
    if module.partition(".")[0] == "autostack" and name in _RECORDS:
        return _RECORDS[name]
    if (module, name) == ("catboost.core", "CatBoost"):
        return SimpleNamespace  # its state holds the model in CatBoost's own format
    if trust and (module, name) == CODE_BUILDER:
        return partial(builtin_type, same_python=None)
    if trust or name in _TRUSTED.get(module, ()):
        return find(module, name)
    if module.startswith("sklearn.") and ".tests" not in module and name.isidentifier():
        from sklearn.base import BaseEstimator

        if isinstance(found := find(module, name), type) and issubclass(found, BaseEstimator):
            return found
    raise untrusted(f"{module}.{name}")


def _unpickle(data: bytes, trust: bool = True) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return _find_class(super().find_class, module, name, trust)

    return _converted(Unpickler(io.BytesIO(zstandard.decompress(data))).load(), {})


def _converted(value: Any, done: dict[int, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_converted(item, done) for item in value)
    if type(value) is dict:
        return {key: _converted(item, done) for key, item in value.items()}
    if isinstance(value, _Record) and id(value) not in done:
        fields = {name: _converted(item, done) for name, item in vars(value).items() if not name.startswith("_")}
        done[id(value)] = _built(value.stored_as, fields)
    return done[id(value)] if isinstance(value, _Record) else with_new_parameters(value)


def _built(name: str, fields: dict[str, Any]) -> Any:
    if name == "column":
        return _column(**fields)
    if name == "schema":
        fields["named"] = fields["inputs"] != [f"x{number}" for number in range(len(fields["inputs"]))]
    if name == "task":
        fields["format"] = Format1Number()
    if name == "kernel":
        fields["terms"] = [storage.CLASSES["matern"](fields.pop("stretch"), fields.pop("smoothness"))]
    if name == "corrected":
        fields["relative"] = False
    if name == "catboost":
        fields["raw"] = bytes(getattr(fields.pop("model"), "__model"))
    if name == "stack":
        fields["meta"] = fields.pop("top")
    return storage.CLASSES[name](**fields)


def _column(name: str, kind: str, levels: list[str], keep_case: bool, day_first: bool | None) -> Column:
    if kind == "date":
        order = None if day_first is None else "dmy" if day_first else "mdy"
        return Column(name, kind, Format1Date(order), pd.Timestamp("2020-01-01").timestamp(), levels)
    word = r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+"
    formats = {"category": CategoryFormat(levels, keep_case), "text": HashedWords(word)}
    return Column(name, kind, formats.get(kind, Format1Number()))


def read_stack(folder: Path, trust: bool) -> tuple[FittedStack, Rows]:
    return _unpickle((folder / "stack.pickle.zst").read_bytes(), trust)


def read_own(folder: Path, trust: bool = True) -> dict[str, Any] | None:
    file = folder / "own.pickle.zst"
    return _unpickle(file.read_bytes(), trust) if file.exists() else None


# A search's folder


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
            return _find_class(super().find_class, module, name, trust=True)

    with open(path / "dataset", "rb") as file:
        data = _converted(Unpickler(file.name, file, ensure_native_byte_order=True).load(), {})
    schema = json.loads((path / "schema.json").read_text("utf-8"))
    del schema["format"]
    schema["columns"] = [_column(**column) for column in schema["columns"]]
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
    return StoredSearch(data, _built("schema", schema), read_own(path) or {}, trials, estimate)


def convert_fits(cache: Path, keys: list[str]) -> None:
    """An entry that is damaged, or that its library can no longer read, is left to be fitted again."""
    for file in (file for key in keys if key for file in (cache / key).glob("[0-9]*.zip")):
        with suppress(Exception):
            with zipfile.ZipFile(file) as entry:
                facts = json.loads(entry.read("fit.json"))
                if facts.pop("format") != 1:
                    continue
                fit = FoldFit(np.load(io.BytesIO(entry.read("predictions.npy"))), **facts)
                encoders = [_unpickle(entry.read(name)) for name in entry.namelist() if name.startswith("encoder")]
                packed = pack(fit, FoldModel(encoders, _unpickle(entry.read("model"))), fit.predictions.dtype)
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


# Cells. Format 1 stored no spelling, so each batch of rows decides its own.

_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0, "wahr": 1, "falsch": 0}
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
_COMMA_DECIMAL = r"^[+-]?(\d{1,3}(\.\d{3})+|\d*),\d+(e[+-]?\d+)?$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$"
_DOT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b(.*)$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = rf"^(?:\d{{4}}[./-]\d{{1,2}}(?:[./-]\d|$)|(?:\w+,? )?(?:\d{{1,2}}\w{{0,2}}[ ./-]+)?{_MONTH}[ ./,-]+\d)"


def _folded(cells: pd.Series) -> Any:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(as_arrow(cells)))
    return pc.if_else(pc.is_in(text, pa.array(sorted(MISSING), pa.large_string())), None, text)


def _floats(text: Any) -> np.ndarray:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)


@stored("number_1")
@dataclass(frozen=True)
class Format1Number:
    takes_typed_numbers = True

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        cells = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
        if is_numeric(cells):
            return cells.to_numpy(dtype=np.float64, na_value=np.nan), np.zeros(len(cells), dtype=bool)
        text, matches, without = _folded(cells), pc.match_substring_regex, pc.replace_substring
        bare = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[$€£¥₹%'’ \u00a0\u202f]", "")
        bare = pc.replace_substring_regex(without(bare, "−", "-"), r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
        european, grouped = matches(bare, _COMMA_DECIMAL), matches(bare, _COMMA_THOUSANDS)
        commas = table.decimal == "," or (table.decimal is None and pc.any(european).as_py())
        european = pc.or_(european, matches(bare, _DOT_THOUSANDS)) if commas else pc.and_not(european, grouped)
        plain = pc.if_else(grouped, without(bare, ",", ""), bare)
        plain = pc.if_else(european, without(without(bare, ".", ""), ",", "."), plain)
        values = _floats(pc.if_else(matches(plain, _PLAIN), plain, None))
        truths = pc.take(pa.array(_TRUTHS.values()), pc.index_in(text, pa.array(_TRUTHS, pa.large_string())))
        percent = pc.fill_null(pc.ends_with(text, "%"), False).to_numpy(zero_copy_only=False)
        values = np.where(np.isnan(values), _floats(truths), np.where(percent, values / 100, values))
        return values, np.isnan(values) & pc.is_valid(text).to_numpy(zero_copy_only=False)


@stored("date_1")
@dataclass(frozen=True)
class Format1Date:
    order: str | None

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        if cells.dtype.kind == "M":
            return _utc_seconds(cells), np.zeros(len(cells), dtype=bool)
        codes, distinct = pd.factorize(pd.Series(pd.array(_folded(cells), dtype=TEXT)))
        text = pd.Series(distinct, dtype=TEXT).str.upper()
        if len(parts := text.str.extract(_DAY_AND_MONTH).dropna()):
            day, month = (parts[0], parts[2]) if self._day_first(str(cells.name), parts) else (parts[2], parts[0])
            year = parts[3].astype(int).map(lambda year: year + (0 if year > 99 else 2000 if year < 69 else 1900))
            text[parts.index] = year.astype(TEXT) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
        seconds = _utc_seconds(text, "ISO8601")
        spelled = text.str.match(_DATE_LIKE, flags=re.IGNORECASE) | text.str.match(_DAY_AND_MONTH)
        if (spelled := np.isnan(seconds) & spelled.to_numpy(dtype=bool)).any():
            seconds[spelled] = _utc_seconds(text[spelled], "mixed")
        seconds = np.append(seconds, np.nan)[codes]
        return seconds, np.isnan(seconds) & (codes >= 0)

    def _day_first(self, name: str, parts: pd.DataFrame) -> bool:
        first, second = parts[0].astype(int), parts[2].astype(int)
        day_first, month_first = (first > 12).any(), (second > 12).any()
        if day_first != month_first:
            return bool(day_first)
        dotted = (parts[1] == ".").all()
        if day_first or not (dotted or self.order or (first == second).all()):
            raise InputError(f"The dates in column {name!r} could be day-first or month-first. Write YYYY-MM-DD.")
        return bool(dotted or self.order == "dmy")


def _utc_seconds(cells: pd.Series, spelling: str | None = None) -> np.ndarray:
    times = pd.to_datetime(cells, format=spelling, utc=True, errors="coerce").dt.tz_localize(None)
    return (times.to_numpy(dtype="datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
