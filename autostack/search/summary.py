"""A stored search's results as plain data: what `show --json` prints."""

from typing import Any

from autostack.errors import InputError
from autostack.search.selection import Judge
from autostack.search.store import SearchFolder
from autostack.search.trial import Trial


def judge_of(folder: SearchFolder) -> Judge:
    return Judge(folder.facts["maximise"], folder.facts["on_labels"], folder.facts["settings"]["max_latency_ms"])


def chosen_trial(folder: SearchFolder, number: int | None = None) -> Trial:
    """The numbered trial, or the winner."""
    if number is not None:
        if not 0 <= number < len(folder.trials):
            raise InputError(f"Search {folder.name!r} has no trial {number}; it has 0 to {len(folder.trials) - 1}.")
        if (trial := folder.trials[number]).state != "complete":
            raise InputError(f"Trial {number} failed ({trial.cause}). Choose another.")
        return trial
    if winner := judge_of(folder).winner(folder.trials):
        return winner
    if latencies := [trial.metrics["latency_ms"] for trial in folder.trials if trial.state == "complete"]:
        raise InputError(f"No stack met --max-latency-ms; the fastest takes {min(latencies):.1f} ms. Raise the limit.")
    raise InputError(f"Search {folder.name!r} has no finished trial yet. Run its search command again to carry on.")


def summarise(folder: SearchFolder) -> dict[str, Any]:
    judge, facts = judge_of(folder), folder.facts
    winner = judge.winner(folder.trials)
    shared = ("task", "target", "metric", "maximise", "rows", "validation", "columns", "dropped", "leaks", "test")
    summary = {"name": folder.name, **{key: facts.get(key) for key in shared}}
    summary |= dict.fromkeys(("estimate", "best", "best_single", "plain_average", "stacking_helped"))
    scored = [block for block in folder.blocks if block.score is not None]
    if winner and scored:
        single = min(scored, key=judge.loss)
        estimate = judge.estimate(folder.trials, winner)
        widest = max(judge.eligible(folder.trials), key=lambda trial: (len(trial.spec.models), trial.number))
        summary |= {
            "estimate": estimate,
            "best": winner.shown(),
            "best_single": {"model": single.learner, "folds": single.folds, "score": single.score},
            "plain_average": {"members": len(widest.spec.models), "score": widest.metrics.get("plain_average")},
            "stacking_helped": len(winner.weights) > 1 and judge.sign * estimate["value"] < judge.loss(single),
        }
    summary["failed_learners"] = {block.learner: block.cause for block in folder.blocks if block.state == "failed"}
    summary["trials"] = [trial.shown() for trial in folder.trials]
    return summary


def ranked_trials(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The finished trials: the winner, then the others by score."""
    sign, best = -1 if summary["maximise"] else 1, (summary["best"] or {}).get("number")
    finished = [trial for trial in summary["trials"] if trial["state"] == "complete"]
    return sorted(finished, key=lambda trial: (trial["number"] != best, sign * trial["score"]))


def leaderboard_rows(summary: dict[str, Any]) -> list[dict[str, Any]]:
    columns = ("score", "meta", "folds", "passthrough", "levels")
    return [
        {
            "trial": trial["number"],
            **{key: trial[key] for key in columns},
            "models": ",".join(trial["models"]),
            **trial["metrics"],
        }
        for trial in ranked_trials(summary)
    ]


def best_so_far(summary: dict[str, Any]) -> list[tuple[dict[str, Any], float]]:
    """Each finished trial with the best score up to it."""
    better, curve = max if summary["maximise"] else min, list[tuple[dict[str, Any], float]]()
    for trial in summary["trials"]:
        if trial["state"] == "complete":
            curve.append((trial, better(trial["score"], curve[-1][1]) if curve else trial["score"]))
    return curve
