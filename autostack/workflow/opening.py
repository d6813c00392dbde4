"""Opening a stored search, of any format."""

import os
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from autostack.errors import InputError, cause
from autostack.files import read_versioned
from autostack.search.store import FORMAT, SearchFolder


def search_lock(path: Path) -> BaseFileLock:
    """Held for as long as the search runs."""
    return FileLock(path / "lock")


def open_search(path: Path) -> SearchFolder:
    if read_versioned(path / "search.json", FORMAT)["format"] < FORMAT:
        try:
            with search_lock(path).acquire(timeout=20):
                _upgrade(path)
        except Timeout:
            raise InputError(f"The search {path.name!r} is running in an older autostack. Wait for it.") from None
    return SearchFolder(path)


def _upgrade(path: Path) -> None:
    """search.json changes last, and the old files go only after that, so a kill loses nothing."""
    from autostack.export.format1.search import convert_fits, read_search
    from autostack.search.trial import Trial
    from autostack.workflow.stored_table import write_table

    folder, before = SearchFolder(path), (path / "search.json").stat()
    if folder.facts["format"] == FORMAT:  # another process was first
        return
    try:
        old = read_search(path, folder.facts)
    except InputError, PermissionError:
        raise
    except Exception as error:
        raise InputError(
            f"The search in {path} is damaged ({cause(error)}). Restore it from a copy, or delete that folder."
        ) from error
    convert_fits(folder.root / "cache", [block.key for block in folder.blocks])
    checksums = write_table(path, old.data, old.schema, old.own.pop("external"), old.own)
    folder.rewrite_trials([Trial.from_json(trial) for trial in old.trials])
    estimate = {"trials": len(old.trials), "of": old.estimate} if old.estimate else None
    settings = folder.facts["settings"] | {"validation": "random"}
    folder.update(format=FORMAT, made_in_format=1, checksums=checksums, estimate=estimate, settings=settings)
    os.utime(path / "search.json", ns=(before.st_atime_ns, before.st_mtime_ns))  # it is no later a search than it was
    for name in ("dataset", "schema.json", "own.pickle.zst"):
        (path / name).unlink()
