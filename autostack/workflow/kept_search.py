"""How an estimator gets back to its search, for a report or another export."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autostack.errors import InputError
from autostack.search.store import SearchFolder
from autostack.workflow.cache_cleanup import winners_keys


@dataclass
class KeptSearch:
    path: Path
    search_id: str
    files: dict[Path, bytes] = field(default_factory=dict, repr=False)  # under mlruns/, when nothing may stay on disk

    @classmethod
    def of(cls, folder: SearchFolder, in_memory: bool) -> KeptSearch:
        places = [folder.path, *(folder.root / "cache" / key for key in winners_keys(folder))] if in_memory else []
        files = {file.relative_to(folder.root): file.read_bytes() for place in places for file in place.glob("*.*")}
        return cls(folder.path.resolve(), folder.facts["id"], files)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled estimator is for predicting, and should not carry its training table."""
        return vars(self) | {"files": {}}

    @contextmanager
    def opened(self) -> Iterator[SearchFolder]:
        if not self.files:
            if not (self.path / "search.json").exists() or SearchFolder(self.path).facts["id"] != self.search_id:
                raise InputError(
                    "This needs the search's folder, which is gone. A pickled estimator keeps only its winner, "
                    "so fit with tracking=True and keep mlruns/."
                )
            yield SearchFolder(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="autostack-", ignore_cleanup_errors=True) as root:
            for name, content in self.files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(content)
            yield SearchFolder(Path(root, "searches", self.path.name))
