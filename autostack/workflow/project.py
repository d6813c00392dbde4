"""A search's table, learners and blocks, freshly prepared or reopened from its folder."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from autostack.data.external import check_alignment, read_predictions
from autostack.data.metric_choice import choose_metric
from autostack.data.metrics import METRICS
from autostack.data.problem import Problem, prepare
from autostack.data.schema import Column, Schema
from autostack.data.table import Table
from autostack.errors import InputError
from autostack.files import read_versioned, replacing, write_json
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.learners.library import Library
from autostack.learners.presets import PRESETS
from autostack.oof import keys, pickling
from autostack.oof.block import Block
from autostack.oof.cache import FitCache
from autostack.oof.executors import DaskExecutor, LocalExecutor
from autostack.oof.runner import Runner
from autostack.oof.workers import core_count
from autostack.search.evaluator import Evaluator
from autostack.search.shelf import Shelf
from autostack.search.store import FORMAT, SearchFolder
from autostack.settings import Settings, import_object
from autostack.stack.scoring import Yardstick

OOF_FILES_BYTES = 100e6  # once every trial's OOF file would pass this, only the leaders keep theirs


@dataclass
class Project:
    problem: Problem
    library: Library
    external: dict[str, Array]
    options: dict[str, Any]  # the settings that define the search, as JSON
    own_metric: Any
    data_key: str

    @classmethod
    def prepare(cls, table: Table, settings: Settings) -> "Project":
        library = Library.parse(settings.models, settings.metas)
        own_metric = settings.metric if callable(settings.metric) else None
        if isinstance(settings.metric, str) and ":" in settings.metric:
            own_metric = import_object(settings.metric)
        problem = prepare(table, replace(settings, metric=own_metric or settings.metric), library.reads_table)
        data, external = problem.dataset, {}
        for name, source in settings.external.items():
            plain = name.isascii() and name.replace("-", "_").isidentifier()
            if not plain or name in PRESETS or name in library.models.own:
                raise InputError(f"A member cannot be called {name!r}. Use letters and digits, and no learner's name.")
            external[name] = read_predictions(name, source, data.task, problem.ids, problem.table_rows)
            check_alignment(name, external[name], data.task, data.y)
        options = settings.defining() | {
            "task": "classification" if data.task.classifies else "regression",
            "metric": problem.metric.name,
            "positive": data.task.spellings[data.task.positive] if data.task.kind == "binary" else None,
            "models": [*library.models.names, *library.models.own],
            "metas": [*library.meta_choice.names, *library.meta_choice.own],
            "external": list(external),
        }
        return cls(problem, library, external, options, own_metric, keys.dataset_key(data))

    @property
    def own(self) -> dict[str, Any]:
        """The user's own objects, which no JSON can hold."""
        return {"models": self.library.models.own, "metas": self.library.meta_choice.own, "metric": self.own_metric}

    def fingerprint(self) -> str:
        problem = self.problem
        ids = pd.util.hash_pandas_object(problem.ids.reset_index(names="__row__")).to_numpy()
        table = repr((asdict(problem.schema), problem.dataset.task.spellings))
        return keys.digest((self.data_key, table, ids, self.options, self.own, self.external))

    def save(self, path: Path, fingerprint: str, learners: Sequence[str]) -> SearchFolder:
        problem, data = self.problem, self.problem.dataset
        with replacing(path / "dataset") as draft:
            joblib.dump(data, draft)
        ids = problem.ids.astype(dict.fromkeys(problem.ids.select_dtypes(object, exclude="string"), "string"))
        ids.reset_index(names="__row__").to_parquet(path / "ids.parquet")
        (path / "own.pickle.zst").write_bytes(pickling.dumps({**self.own, "external": self.external}))
        write_json(path / "schema.json", {"format": FORMAT, **asdict(problem.schema)})
        facts = {
            "id": uuid.uuid4().hex,
            "fingerprint": fingerprint,
            "dataset_digest": self.data_key,
            "settings": self.options,
            "task": data.task.kind,
            "target": data.task.target,
            "outputs": data.task.column_names(),
            "metric": problem.metric.name,
            "maximise": problem.metric.maximise,
            "on_labels": problem.metric.needs == "labels",
            "rows": len(data.y),
            "table_rows": problem.table_rows,
            "validation": data.splitter.kind,
            "columns": problem.schema.kinds,
            "dropped": problem.schema.dropped,
            "leaks": problem.leaks,
            "learners": [*learners, *self.external],
            "trials_with_oof": int(OOF_FILES_BYTES // (8 * len(data.y) * (data.task.width + 1))),
        }
        return SearchFolder.create(path, facts)

    @classmethod
    def open(cls, folder: SearchFolder) -> "Project":
        facts, options = folder.facts, folder.facts["settings"]
        data = joblib.load(folder.path / "dataset")
        stored = read_versioned(folder.path / "schema.json", FORMAT)
        del stored["format"]
        schema = Schema([Column(**column) for column in stored.pop("columns")], **stored)
        own = pickling.loads((folder.path / "own.pickle.zst").read_bytes())
        metric = choose_metric(own["metric"], data.task, data.y) if own["metric"] else METRICS[facts["metric"]]
        ids = pd.read_parquet(folder.path / "ids.parquet").set_index("__row__").rename_axis(None)
        problem = Problem(data, schema, metric, ids, facts["table_rows"], facts["leaks"])
        library = Library.parse(*(with_own(options[kind], own[kind]) for kind in ("models", "metas")))
        return cls(problem, library, own["external"], options, own["metric"], facts["dataset_digest"])

    def learner(self, name: str) -> Learner:
        return self.library.learner(name, self.problem.dataset.task.classifies)

    def shelf(self, blocks: list[Block]) -> Shelf:
        return Shelf(blocks, self.external, len(self.problem.schema.columns), self.problem.dataset.splitter.forward)

    def evaluator(self, shelf: Shelf) -> Evaluator:
        return Evaluator(Yardstick(self.problem.dataset, self.problem.metric), shelf, self.library.metas, self.external)

    @contextmanager
    def runner(self, folder: SearchFolder | None, jobs: int | None = None, cluster: Any = None) -> Iterator[Runner]:
        """Without a folder, the fits are kept only for as long as the block lasts."""
        data = self.problem.dataset
        executor = (
            DaskExecutor(data, cluster)
            if cluster
            else LocalExecutor(data, core_count(jobs), folder.path / "dataset" if folder else None)
        )
        with tempfile.TemporaryDirectory(prefix="autostack-") as scratch:
            cache = FitCache(folder.root / "cache", folder.facts["id"]) if folder else FitCache(Path(scratch))
            with Runner(data, self.data_key, cache, executor) as runner:
                yield runner


def with_own(names: Sequence[str], own: dict[str, Any]) -> list[Any]:
    return [(name, own[name]) if name in own else name for name in names]
