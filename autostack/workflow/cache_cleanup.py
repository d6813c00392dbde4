"""Keeping the fit cache within its bound without breaking a stored search."""

from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from autostack.files import UNFINISHED, remove
from autostack.search.catalog import blocks_in
from autostack.search.store import SearchFolder, search_paths
from autostack.workflow.opening import open_search, search_lock


def remove_drafts(path: Path) -> None:
    """What a killed run left half-written."""
    for draft in [*path.glob(f"{UNFINISHED}*"), *path.glob(f"outbox/{UNFINISHED}*")]:
        remove(draft)


def block_sizes(root: Path) -> dict[Path, int]:
    """Bytes by block folder, oldest first."""
    sizes = {}
    for folder in (root / "cache").glob("*"):
        with suppress(FileNotFoundError):  # another search is writing or trimming
            sizes[folder] = (folder.stat().st_mtime, sum(file.stat().st_size for file in folder.glob("*.zip")))
    return {folder: size for folder, (_, size) in sorted(sizes.items(), key=lambda item: item[1])}


def winners_keys(folder: SearchFolder) -> set[str]:
    return {block.key for block in blocks_in(folder.blocks, folder.winner.spec.members)} if folder.winner else set()


def _needed_keys(root: Path) -> set[str]:
    """The blocks of every search's winner, and all those of a running search."""
    needed = set()
    for folder in map(open_search, search_paths(root)):
        keys = {block.key for block in folder.blocks}
        with suppress(Timeout), search_lock(folder.path).acquire(timeout=0):
            keys = winners_keys(folder)
        needed |= keys
    return needed


def trim_cache(root: Path, most_bytes: float) -> int:
    """Remove the oldest blocks that no search needs until the cache fits. Returns the bytes freed."""
    sizes, freed = block_sizes(root), 0
    total = sum(sizes.values())
    needed = _needed_keys(root) if total > most_bytes else set()
    for folder, size in sizes.items():
        if total - freed > most_bytes and folder.name not in needed:
            with suppress(OSError):
                remove(folder)
                freed += size
    return freed
