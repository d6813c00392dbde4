"""A search's typed table on disk, with the user's own objects beside it."""

from pathlib import Path
from typing import Any

import numpy as np

import autostack.export.format1.pickles  # noqa: F401  (registers the stored name of every class, old formats' too)
from autostack import storage
from autostack.data.dataset import Dataset
from autostack.data.schema import Schema
from autostack.export.folder import NO_OWN_OBJECTS, OWN
from autostack.files import checksum, replacing
from autostack.learners.arrays import Array
from autostack.learners.own_storage import loaders, pickled

TABLE, COLUMNS, IDS = "table.bin", "columns.zst", "ids.parquet"


def write_table(
    path: Path, data: Dataset, schema: Schema, external: dict[str, Array], own: dict[str, Any]
) -> dict[str, int]:
    """Returns the checksum of each file, the identifiers' too."""
    contents = {TABLE: storage.pieces([data, external]), COLUMNS: [storage.dumps(schema)]}
    if any(own.values()):
        contents[OWN] = [storage.dumps(own, pickled)]
    for name, pieces in contents.items():
        with replacing(path / name) as draft, open(draft, "wb") as file:
            file.writelines(pieces)
    return {name: checksum(path / name) for name in (*contents, IDS)}


def damaged_files(path: Path, checksums: dict[str, int]) -> list[str]:
    return [name for name, known in checksums.items() if not (path / name).is_file() or checksum(path / name) != known]


def map_table(path: Path) -> tuple[Dataset, dict[str, Array]]:
    """The arrays stay on disk, so all processes share one copy."""
    return storage.from_pieces(np.memmap(path / TABLE, mode="r"))


def map_dataset(path: Path) -> Dataset:
    return map_table(path)[0]


def read_schema(path: Path) -> Schema:
    return storage.loads((path / COLUMNS).read_bytes())


def read_own(path: Path) -> dict[str, Any]:
    return storage.loads((path / OWN).read_bytes(), loaders(trust=True)) if (path / OWN).exists() else NO_OWN_OBJECTS
