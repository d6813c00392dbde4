"""What to do next, drawn from one search's result."""

import shlex
from collections.abc import Iterator

from autostack.errors import listed
from autostack.report.findings import Findings
from autostack.search.summary import best_so_far, remaining_error

IDLE_SHARE = 0.002  # of the importance
STILL_GAINING = 0.003  # of the error, in the later half of the trials
SLOW_MS = 5


def advice(found: Findings) -> Iterator[tuple[str, str]]:
    """Sentences, each with the command or option that acts on it, if there is one."""
    summary, task = found.summary, found.task
    export, best = f"autostack export --name {shlex.quote(summary['name'])} --out model", summary["best"]
    error = remaining_error(best["score"], summary["maximise"])
    if summary["leaks"]:
        leaks = summary["leaks"][:5]
        yield f"First check that {listed(leaks)} is known at prediction time. If not, search again with:", _drop(leaks)
    elif summary["baseline"] is not None and error > 0.97 * remaining_error(summary["baseline"], summary["maximise"]):
        yield "The stack is hardly better than the baseline. These columns say little about the target.", ""
    predict = "autostack predict model DATA --out predictions.csv " + (
        "--proba" if task.classifies else "--interval 0.8"
    )
    yield "Export the winner, and predict new rows with it.", f"{export}\n{predict}"
    if task.width == 2 and (missed := (found.labels[found.y == task.positive] != task.positive).mean()) > 0.3:
        label = task.spellings[task.positive]
        yield (
            f"It misses {missed:.0%} of the “{label}” rows. To find more, lower the threshold.",
            f"{export} --min-recall 0.8",
        )
    if (latency := best["metrics"]["latency_ms"]) > SLOW_MS:
        yield (
            f"One row takes about {latency:.0f} ms. For a service, make it faster.",
            f"{export} --compact --onnx model.onnx",
        )
    curve, trials = [score for _, score in best_so_far(summary)], len(summary["trials"])
    if trials < 10 or abs(curve[-1] - curve[len(curve) // 2]) > STILL_GAINING * error:
        yield "More trials may still help. The same search command carries on, with:", f"--trials {2 * max(trials, 25)}"
    else:
        yield (
            "The later half of the trials gained little. More rows or new columns will help more than more trials.",
            "",
        )
    if idle := [name for name, share in found.importance.items() if share < IDLE_SHARE]:
        yield (
            f"{len(idle):,} column(s) barely move the predictions. To search without the weakest, add:",
            _drop(idle[-8:]),
        )
    yield "Once it is in use, check it on new rows, with or without their targets.", "autostack evaluate model DATA"


def _drop(names: list[str]) -> str:
    return shlex.join(f"--drop={name}" for name in names)
