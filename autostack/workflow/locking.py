"""Finding or making a search's folder, and holding it against other searches."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from autostack.data.table import Table
from autostack.errors import InputError, option
from autostack.report.terminal import SearchProgress
from autostack.search.store import SearchFolder
from autostack.settings import Settings, safe_name
from autostack.workflow import cache_cleanup
from autostack.workflow.older_search import older_project
from autostack.workflow.opening import open_search, search_lock
from autostack.workflow.project import Project
from autostack.workflow.stored_table import damaged_files


@dataclass(frozen=True)
class Caller:
    """How the CLI and the API differ."""

    root: Path
    source: str  # names the search when the settings do not
    started: float  # on the monotonic clock
    progress: SearchProgress
    tracked: bool = True
    renames: bool = False  # take a suffix instead of refusing a name that is in use


@contextmanager
def locked_folder(
    project: Project, table: Table, settings: Settings, caller: Caller
) -> Iterator[tuple[SearchFolder, Project]]:
    """The folder that holds this very search, or a new one, and its project. It is locked while the search runs."""
    fingerprint = project.fingerprint()
    stem = settings.name or safe_name(f"{caller.source[:35]}-{project.problem.dataset.task.target[:35]}") or "search"
    for number in itertools.count(1):
        path = caller.root / "searches" / (stem if number == 1 else f"{stem}-{number}")
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(caller.root / "searches" / "claim.lock"):
            folder = open_search(path) if (path / "search.json").exists() else None
            if older := folder and older_project(folder, project, table, settings):
                project = older
            elif folder and folder.facts["fingerprint"] != fingerprint:
                if settings.name and not caller.renames:
                    raise InputError(
                        f"The search {stem!r} has other data or settings, and is kept. Change {option('name')}."
                    )
                continue
            try:
                (lock := search_lock(path)).acquire(timeout=0)
            except Timeout:
                if caller.renames:
                    continue
                raise InputError(
                    f"The search {path.name!r} is already running. Wait for it, or choose another {option('name')}."
                ) from None
            folder = SearchFolder(path) if folder else project.save(path, fingerprint)
        del table
        try:
            if damaged_files(path, folder.facts["checksums"]):
                folder.update(checksums=project.write_table(path))
            folder.update()  # marks it as the latest
            cache_cleanup.remove_drafts(path)
            yield folder, project
        finally:
            lock.release()
        return
