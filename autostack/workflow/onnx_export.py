"""Writing an export's ONNX file, or saying which trial could have one."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from autostack.errors import InputError, listed, option
from autostack.export.folder import Export
from autostack.files import replacing
from autostack.learners.presets import PRESETS
from autostack.meta.learners import METAS
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, selector_of
from autostack.search.trial import Trial
from autostack.stack.spec import split_member
from autostack.workflow.guard import check_file
from autostack.workflow.packaging import write_export


def _foreign_parts(folder: SearchFolder, trial: Trial) -> list[str]:
    """The user's own estimators, and predictions made elsewhere."""
    tuned = {block.learner: block.settings["family"] for block in folder.blocks if block.settings}
    learners = [split_member(member)[0] for member in trial.spec.models if member in trial.weights]
    foreign = [name for name in learners if tuned.get(name, name) not in PRESETS]
    return foreign + [trial.spec.meta] * (trial.spec.meta not in METAS)


def check_onnx(folder: SearchFolder, number: int | None, file: Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(
            f"{option('onnx')} needs ONNX's tools. In autostack's folder, run: pip install '.[onnx]' "
            "(with Python 3.14, if ONNX Runtime has no build for yours)"
        )
    check_file(file, (".onnx",))
    if foreign := _foreign_parts(folder, chosen_trial(folder, number)):
        selector = selector_of(folder)
        able = [each for each in folder.trials if each.state == "complete" and not _foreign_parts(folder, each)]
        remedy = "No trial can do without. Search again with built-in learners."
        if best := min(able, key=selector.loss, default=None):
            remedy = f"The best trial that can scores {best.score:.5g}: {option('trial', best.number)}"
        raise InputError(f"{listed(foreign)} cannot be converted to ONNX, since only built-in learners can. {remedy}")


def write_outputs(export: Export, folder: Path | None, file: Path | None) -> None:
    """The ONNX file is checked before either is written, and comes second, since it may lie in the folder."""
    content = import_module("autostack.export.onnx.file").onnx_bytes(export.stack) if file else b""
    if folder:
        write_export(export, folder)
    if file:
        with replacing(file) as draft:
            draft.write_bytes(content)
