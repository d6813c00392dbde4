"""The one guard on outputs. Nothing is replaced that autostack did not write, unless that very file was named."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from autostack.errors import InputError, option
from autostack.files import UNFINISHED, checksum

PAGES = (".html", ".htm")
TABLES = (".csv", ".tsv", ".parquet", ".pq")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".zst")
LEDGER = "written.txt"  # under mlruns/: a line for each file that a command named for the user


def check_file(
    path: Path,
    kinds: tuple[str, ...],
    inputs: Iterable[Path | str | None] = (),
    is_ours: Callable[[Path], bool | None] = lambda path: None,
) -> None:
    """For a file that the user named. `is_ours` may settle it by the content, or return None."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file that ends in {kinds[0]}.")
    if not path.is_file() or not path.stat().st_size:
        return
    if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"Writing {path} would overwrite the input. Choose another file.")
    suffixes = [suffix for suffix in map(str.lower, path.resolve().suffixes) if suffix not in COMPRESSED]
    if not (bool(suffixes) and suffixes[-1] in kinds if (ours := is_ours(path)) is None else ours):
        raise InputError(
            f"{path} exists and is not an earlier output of this kind, so it is kept. Choose another file."
        )


def check_page(path: Path) -> None:
    check_file(path, PAGES, is_ours=lambda path: path.read_bytes()[:15].lower() == b"<!doctype html>" or None)


def check_unnamed_files(paths: Iterable[Path], root: Path) -> None:
    """For files whose names the command chooses, in a folder that the user named."""
    written = (root / LEDGER).read_text().split() if (root / LEDGER).exists() else []
    for path in paths:
        if path.exists() and not (path.is_file() and _mark(path) in written):
            raise InputError(f"{path} exists, and is not as autostack wrote it. Move it, or choose another folder.")


def record_written(path: Path, root: Path) -> None:
    with open(root / LEDGER, "a") as ledger:
        print(_mark(path), file=ledger)


def _mark(path: Path) -> str:
    return f"{path.stat().st_size}-{checksum(path)}"


def check_export_folder(folder: Path, overwrite: bool) -> None:
    """Only an earlier export is ever replaced, and only on request."""
    if not folder.exists():
        return
    if folder.is_dir() and all(entry.name.startswith((UNFINISHED, "lost+found")) for entry in folder.iterdir()):
        return
    try:
        is_export = "autostack" in json.loads((folder / "manifest.json").read_text("utf-8"))
    except OSError, ValueError, TypeError:
        is_export = any(folder.glob("stack.*.zst"))
    if not is_export:
        raise InputError(f"{folder} exists and is not an export. Choose another folder.")
    if not overwrite:
        raise InputError(
            f"{folder} already holds an export. Choose another folder, or pass {option('overwrite', True)}."
        )
