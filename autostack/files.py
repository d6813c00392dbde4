"""Writing files whole or not at all, and reading versioned JSON."""

import json
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from autostack.errors import InputError

UNFINISHED = ".unfinished-"


@contextmanager
def replacing(destination: Path, owned: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft path for a file or folder, and move it into place once the block succeeds.

    In a folder that exists, only the entries named in `owned` are replaced or removed.
    """
    if destination.is_char_device() or destination.is_fifo():  # such as standard output, which must not be replaced
        yield destination
        return
    destination = destination.resolve()
    # In a folder of its own the draft has its true name, which archives record. A mount point cannot be renamed,
    # and may be the only place with room, so an existing folder gets its draft inside.
    scratch = (destination if destination.is_dir() else destination.parent) / f"{UNFINISHED}{uuid.uuid4().hex[:8]}"
    scratch.mkdir(parents=True)
    try:
        yield (draft := scratch / (destination.name or "draft"))
        if draft.is_dir() and destination.is_dir():
            _move_entries(draft, destination, owned, scratch)
        else:
            _move(draft, destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _move_entries(draft: Path, destination: Path, owned: Sequence[str], scratch: Path) -> None:
    """The last entry is the first to go and the last to come, so it marks the folder as whole."""
    names = owned or sorted(entry.name for entry in draft.iterdir())
    for number, name in reversed(list(enumerate(names))):
        if (destination / name).exists():
            _move(destination / name, scratch / f"replaced-{number}")
    for name in names:
        if (draft / name).exists():
            (destination / name).parent.mkdir(exist_ok=True)
            _move(draft / name, destination / name)


def _move(source: Path, destination: Path) -> None:
    """Windows refuses while another process has the file open, which a reader does only for a moment."""
    for pause in (0.01, 0.03, 0.1, 0.3, 1.0, 2.0):
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(pause)
    source.replace(destination)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=indent, ensure_ascii=False), encoding="utf-8")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if version > newest:
        raise InputError(f"{path} has format {version}, and this autostack reads up to {newest}. Upgrade autostack.")
    return content


def checksum(path: Path) -> int:
    total = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 22):
            total = zlib.crc32(block, total)
    return total
