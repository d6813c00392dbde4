"""Writing files whole or not at all, and reading versioned JSON."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autostack.errors import InputError

UNFINISHED = ".unfinished-"


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Yield a draft path for a file or folder, and move it into place once the block succeeds."""
    if destination.is_char_device() or destination.is_fifo():  # such as standard output, which must not be replaced
        yield destination
        return
    destination = destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f"{UNFINISHED}{uuid.uuid4().hex[:8]}-{destination.name}")
    displaced = draft.with_name(f"{draft.name}-old")
    try:
        yield draft
        if draft.is_dir() and destination.is_dir():
            destination.rename(displaced)
        draft.replace(destination)
        remove(displaced)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if version > newest:
        raise InputError(f"{path} has format {version}, and this autostack reads up to {newest}. Upgrade autostack.")
    return content
