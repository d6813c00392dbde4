"""Finding or making a search's folder, and holding it against other searches."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from autostack.errors import InputError
from autostack.report.terminal import SearchProgress
from autostack.search.store import SearchFolder
from autostack.settings import Settings, safe_name
from autostack.workflow import upkeep
from autostack.workflow.project import Project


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
def claimed(project: Project, settings: Settings, caller: Caller, learners: list[str]) -> Iterator[SearchFolder]:
    """The folder that holds this very search, or a new one; locked for as long as the search runs."""
    fingerprint = project.fingerprint()
    stem = settings.name or safe_name(f"{caller.source[:35]}-{project.problem.dataset.task.target[:35]}") or "search"
    for number in itertools.count(1):
        path = caller.root / "searches" / (stem if number == 1 else f"{stem}-{number}")
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(caller.root / "searches" / "claim.lock"):
            folder = SearchFolder(path) if (path / "search.json").exists() else None
            if folder and folder.facts["fingerprint"] != fingerprint:
                if settings.name and not caller.renames:
                    raise InputError(
                        f"The search {stem!r} holds other data or settings, and is kept. Choose another --name."
                    )
                continue
            try:
                (lock := upkeep.search_lock(path)).acquire(timeout=0)
            except Timeout:
                if caller.renames:
                    continue
                raise InputError(
                    f"The search {path.name!r} is already running. Wait for it, or choose another --name."
                ) from None
            folder = SearchFolder(path) if folder else project.save(path, fingerprint, learners)
        try:
            folder.update()  # marks it as the latest
            upkeep.remove_drafts(path)
            yield folder
        finally:
            lock.release()
        return
