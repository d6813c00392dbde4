"""A search's table, learners and blocks, freshly prepared or reopened from its folder."""

import platform
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from autostack.crossfit import keys
from autostack.crossfit.block import Block
from autostack.crossfit.cache import FitCache
from autostack.crossfit.digest import digest
from autostack.crossfit.jobs import fits_at_once
from autostack.crossfit.runner import Runner
from autostack.data.external import check_alignment, read_predictions
from autostack.data.metric_choice import choose_metric, users_metric
from autostack.data.metrics import METRICS
from autostack.data.problem import Problem, prepare
from autostack.data.table import Table
from autostack.errors import InputError
from autostack.execution.executors import DaskExecutor, LocalExecutor
from autostack.execution.machine import core_count, free_memory
from autostack.files import replacing
from autostack.learners.arrays import Array
from autostack.learners.base import Learner
from autostack.learners.presets import PRESETS
from autostack.search.catalog import MemberCatalog
from autostack.search.evaluator import Evaluator
from autostack.search.library import Library, check_study_choices
from autostack.search.store import SearchFolder
from autostack.settings import Settings
from autostack.stack.scoring import Scorer
from autostack.version import __version__
from autostack.workflow import stored_table

SHARED_BYTES = 50e6
OOF_FILES_BYTES = 100e6  # once every trial's OOF file would pass this, only the leaders keep theirs


def made_with() -> dict[str, str]:
    """A search's fingerprint holds only under these versions."""
    return {"python": platform.python_version(), "autostack": __version__, **keys.library_versions("joblib")}


@dataclass
class Project:
    problem: Problem
    library: Library
    external: dict[str, Array]
    options: dict[str, Any]  # the settings that define the search, as JSON
    own_metric: Any
    data_key: str

    @classmethod
    def prepare(cls, table: Table, settings: Settings, test: Table | None = None) -> Project:
        library = Library.parse(settings.models, settings.metas, bool(settings.monotone))
        own_metric = users_metric(settings.metric)
        problem = prepare(table, replace(settings, metric=own_metric or settings.metric), library.reads_table, test)
        data, external = problem.dataset, {}
        for name, source in settings.external.items():
            plain = name.isascii() and name.replace("-", "_").isidentifier()
            if not plain or name in PRESETS or name in library.models.own:
                raise InputError(f"A member cannot be called {name!r}. Use letters and digits, and no learner's name.")
            given = read_predictions(
                name, source, data.task, problem.ids[problem.schema.identifiers], problem.table_rows
            )
            check_alignment(name, given, data.task, data.rows.totals(data.y))
            external[name] = data.rows.rates(given)
        library.learners(data)  # an unsuitable choice is refused before a folder is made
        check_study_choices(settings.sampler, library.models.spaces)
        if data.weights is not None:
            library.name_unweighted()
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
        table = repr((problem.schema.kinds, problem.schema.dropped, problem.dataset.task.spellings))
        return digest(
            (self.data_key, table, ids, self.options, self.own, self.external, repr(self.library.models.spaces))
        )

    def write_table(self, path: Path) -> dict[str, int]:
        ids = self.problem.ids
        ids = ids.astype(dict.fromkeys(ids.select_dtypes(object, exclude="string"), "string"))
        with replacing(path / stored_table.IDS) as draft:
            ids.reset_index(names="__row__").to_parquet(draft)
        return stored_table.write_table(path, self.problem.dataset, self.problem.schema, self.external, self.own)

    def save(self, path: Path, fingerprint: str) -> SearchFolder:
        problem, data = self.problem, self.problem.dataset
        facts = {
            "id": uuid.uuid4().hex,
            "fingerprint": fingerprint,
            "made_with": made_with(),
            "dataset_digest": self.data_key,
            "checksums": self.write_table(path),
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
            "validation_reason": problem.validation_reason,
            "columns": problem.schema.kinds,
            "dropped": problem.schema.dropped,
            "leaks": problem.leaks,
            "learners": [*self.learners, *self.external],
            "families": sorted({each.family for each in self.learners.values() if not (each.own or each.trend)}),
            "trials_with_oof": int(OOF_FILES_BYTES // (8 * len(data.y) * (data.task.width + 1))),
        }
        return SearchFolder.create(path, facts)

    @classmethod
    def open(cls, folder: SearchFolder) -> Project:
        facts, options = folder.facts, folder.facts["settings"]
        if damaged := stored_table.damaged_files(folder.path, facts["checksums"]):
            raise InputError(f"{folder.path / damaged[0]} is damaged. Run the search's command again to mend it.")
        data, external = stored_table.map_table(folder.path)
        schema, own = stored_table.read_schema(folder.path), stored_table.read_own(folder.path)
        metric = choose_metric(own["metric"], data.task, data.y) if own["metric"] else METRICS[facts["metric"]]
        ids = pd.read_parquet(folder.path / stored_table.IDS).set_index("__row__").rename_axis(None)
        problem = Problem(
            data, schema, metric, ids, facts["table_rows"], facts["leaks"], facts.get("validation_reason")
        )
        models, metas = (with_own(options[kind], own[kind]) for kind in ("models", "metas"))
        library = Library.parse(models, metas, data.monotone is not None)
        return cls(problem, library, external, options, own["metric"], facts["dataset_digest"])

    def share_table(self, folder: SearchFolder) -> None:
        """Give up this process's copy of a large table for the one that the workers map."""
        if self.problem.dataset.rows.values.nbytes > SHARED_BYTES:
            self.problem = replace(self.problem, dataset=stored_table.map_dataset(folder.path))

    @cached_property
    def learners(self) -> dict[str, Learner]:
        return self.library.learners(self.problem.dataset)

    def catalog(self, blocks: list[Block]) -> MemberCatalog:
        data = self.problem.dataset

        def build(name: str, settings: Any) -> Learner:
            return self.library.learner(name, data.task.classifies, settings)

        return MemberCatalog(blocks, build, self.external, len(self.problem.schema.columns), data.splitter.forward)

    def evaluator(self, catalog: MemberCatalog) -> Evaluator:
        return Evaluator(Scorer(self.problem.dataset, self.problem.metric), catalog, self.library.metas, self.external)

    def runner(self, folder: SearchFolder | None, jobs: int | None = None, cluster: Any = None) -> Runner:
        """Without a folder, the fits are kept in memory."""
        data = self.problem.dataset
        mapped = partial(stored_table.map_dataset, folder.path.resolve()) if folder else None
        slots = jobs if jobs and jobs > 0 else fits_at_once(data, core_count(None), free_memory())
        executor = DaskExecutor(data, cluster) if cluster else LocalExecutor(data, slots, mapped)
        cache = FitCache(folder.root / "cache", folder.facts["id"]) if folder else None
        return Runner(data, self.data_key, cache, executor)


def with_own(names: Sequence[str], own: dict[str, Any]) -> list[Any]:
    return [(name, own[name]) if name in own else name for name in names]
