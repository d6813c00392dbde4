"""Recognising a search that other versions stored, whose fingerprint no longer matches."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from autostack.crossfit.digest import digest
from autostack.data.problem import Problem
from autostack.data.table import Table
from autostack.errors import InputError
from autostack.search.store import SearchFolder
from autostack.settings import Settings
from autostack.workflow.project import Project, made_with
from autostack.workflow.stored_table import damaged_files


def older_project(folder: SearchFolder, project: Project, table: Table, settings: Settings) -> Project | None:
    facts = folder.facts
    if facts.get("made_with") == made_with() or damaged_files(folder.path, facts["checksums"]):
        return None
    try:
        stored = Project.open(folder)
    except InputError:  # such as a metric that this Python cannot run
        return None
    same = _is_same(project, stored, table, settings, format_1="made_in_format" in facts)
    return replace(stored, library=project.library) if same else None


def _is_same(project: Project, stored: Project, table: Table, settings: Settings, format_1: bool) -> bool:
    """Whether a search made under other versions has this table and these settings.

    If today's reading differs, it is taken up only by name, so that an old fault does not live on unasked.
    """
    new, old = project.problem, stored.problem
    unsaid = {"validation", "metric", *(name for name in ("task", "positive") if getattr(settings, name) is None)}
    unsaid = unsaid if format_1 else set()
    given, kept = (json.loads(json.dumps(each.options)) for each in (project, stored))
    if any((given[name] or None) != (kept.get(name) or None) for name in given.keys() - unsaid):
        return False
    if (settings.metric and new.metric.name.removeprefix("neg_") != old.metric.name.removeprefix("neg_")) or (
        new.table_rows != old.table_rows
        or digest([project.own, project.external]) != digest([stored.own, stored.external])
    ):
        return False

    def reading(problem: Problem) -> Any:
        one_sided = problem.metric.name in ("f1", "average_precision") and problem.dataset.task.positive
        return problem.schema.kinds, problem.dataset.splitter.kind, problem.metric.name, one_sided

    if not settings.name and reading(new) != reading(old):
        return False
    table, data = table.take(old.ids.index), old.dataset
    try:
        rows, y = old.schema.conform(table), data.task.encode(table.frame[table.require(data.task.target)], table)
    except InputError:
        return False
    same_words = rows.words is None or not (rows.words != data.rows.words).nnz
    same_roles = digest([new.dataset.weights, new.dataset.splitter.keys]) == digest([data.weights, data.splitter.keys])
    same_values = np.array_equal(rows.values, data.rows.values, equal_nan=True) and np.array_equal(y, data.y)
    return same_values and same_words and (same_roles or bool(new.validation_reason))
