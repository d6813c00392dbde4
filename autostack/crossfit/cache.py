"""Finished fold fits on disk: one folder per block, one checksummed zip file per fold."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autostack import storage
from autostack.crossfit.loop import FoldFit, FoldModel
from autostack.errors import log
from autostack.files import remove, replacing
from autostack.learners.own_storage import loaders, pickled

FORMAT = 2


def pack(fit: FoldFit, model: FoldModel, precision: Any = np.float32) -> bytes:
    facts = {"format": FORMAT, "steps": fit.steps, "losses": fit.losses, "cut_short": fit.cut_short, "costs": fit.costs}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as entry:
        entry.writestr("fit.json", json.dumps(facts))
        with entry.open("predictions.npy", "w", force_zip64=True) as file:
            np.save(file, fit.predictions.astype(precision))
        entry.writestr("model", storage.dumps(model.model, pickled))
        if model.trend:
            entry.writestr("trend", storage.dumps(model.trend))
        for number, encoder in enumerate(model.encoders):
            entry.writestr(f"encoder{number}", storage.dumps(encoder))
    return buffer.getvalue()


def unpack_fit(packed: bytes) -> FoldFit:
    with zipfile.ZipFile(io.BytesIO(packed)) as entry:
        facts = json.loads(entry.read("fit.json"))
        del facts["format"]
        return FoldFit(np.load(io.BytesIO(entry.read("predictions.npy"))), **facts)


def unpack_model(packed: bytes, shared: dict[bytes, Any]) -> FoldModel:
    """Equal encoders become one object through `shared`, so that they are stored and run once."""
    with zipfile.ZipFile(io.BytesIO(packed)) as entry:
        encoders = [entry.read(name) for name in entry.namelist() if name.startswith("encoder")]
        for encoder in encoders:
            if encoder not in shared:
                shared[encoder] = storage.loads(encoder)
        model = storage.loads(entry.read("model"), loaders(trust=True))
        trend = storage.loads(entry.read("trend")) if "trend" in entry.namelist() else None
        return FoldModel([shared[encoder] for encoder in encoders], model, trend)


@dataclass(frozen=True)
class FitCache:
    folder: Path
    owner: str = ""  # a fit that the clock cut short is no use to another search

    def _paths(self, key: str, fold: int) -> tuple[Path, Path]:
        return self.folder / key / f"{fold}-{self.owner}.zip", self.folder / key / f"{fold}.zip"

    def read(self, key: str, fold: int) -> bytes | None:
        for path in self._paths(key, fold):
            try:
                packed = path.read_bytes()
                with zipfile.ZipFile(io.BytesIO(packed)) as entry:
                    if entry.testzip() is None and {"fit.json", "predictions.npy", "model"} <= set(entry.namelist()):
                        return packed
            except FileNotFoundError:
                continue
            except Exception:  # damage surfaces as many kinds of error
                pass
            log.warning(f"The cache entry {path} was damaged, so that fit is made again.")
            remove(path)
        return None

    def write(self, key: str, fold: int, packed: bytes, cut_short: bool = False) -> None:
        with replacing(self._paths(key, fold)[not cut_short]) as draft:
            draft.write_bytes(packed)
