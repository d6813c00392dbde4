"""A stored search's results as plain data: what `show --json` prints."""

from typing import Any

from autostack.errors import InputError, option
from autostack.search.selection import Selector
from autostack.search.store import SearchFolder
from autostack.search.trial import Trial, widest_trial
from autostack.stack.spec import split_member

CLEAR_GAIN = 0.003  # of the best single learner's error


def selector_of(folder: SearchFolder) -> Selector:
    facts = folder.facts
    rough = facts["on_labels"] or any(name in facts["metric"] for name in ("roc_auc", "average_precision"))
    return Selector(facts["maximise"], rough, facts["settings"]["max_latency_ms"])


def remaining_error(score: float, maximise: bool) -> float:
    """How far a score is from a perfect one."""
    return abs(1 - score if maximise and 0 < score <= 1 else score)


def _estimate(folder: SearchFolder, winner: Trial) -> dict[str, Any]:
    facts = folder.facts
    stored = facts.get("estimate") or {}  # a search that was interrupted has none for its latest trials
    if stored.get("trials") == len(folder.trials):
        return stored["of"]
    rows = facts.get("scored_rows", facts["rows"])
    test_rows = facts.get("test_rows") or max(1, facts["rows"] // 2)
    return selector_of(folder).estimate(folder.trials, winner, facts.get("baseline"), rows, test_rows)


def chosen_trial(folder: SearchFolder, number: int | None = None) -> Trial:
    """The numbered trial, or the winner."""
    if number is not None:
        if not 0 <= number < len(folder.trials):
            raise InputError(f"Search {folder.name!r} has no trial {number}; it has 0 to {len(folder.trials) - 1}.")
        if (trial := folder.trials[number]).state != "complete":
            fate = "failed" if trial.state == "failed" else "was pruned"
            raise InputError(f"Trial {number} {fate} ({trial.cause}). Choose another.")
        return trial
    if winner := folder.winner:
        return winner
    if latencies := [trial.metrics["latency_ms"] for trial in folder.trials if trial.state == "complete"]:
        limit = option("max_latency_ms", folder.facts["settings"]["max_latency_ms"])
        raise InputError(f"No stack met {limit}; the fastest takes {min(latencies):.1f} ms. Raise the limit.")
    raise InputError(f"Search {folder.name!r} has no finished trial yet. Run its search command again to carry on.")


def summarise(folder: SearchFolder) -> dict[str, Any]:
    selector, facts = selector_of(folder), folder.facts
    winner = folder.winner
    shared = ("task", "target", "metric", "maximise", "rows", "validation", "columns", "dropped", "leaks", "test")
    summary = {"name": folder.name, **{key: facts.get(key) for key in shared}}
    summary |= {key: facts.get(key) for key in ("validation_reason", "importance")}
    summary |= dict.fromkeys(("estimate", "best", "best_single", "plain_average", "stacking_helped"))
    # The luckiest of many tuned members would flatter the single learner, so only those that were kept count.
    kept = {split_member(name)[0] for name in winner.spec.models} if winner else set()
    scored = [each for each in folder.blocks if each.score is not None and (not each.settings or each.learner in kept)]
    if winner and scored:
        single = min(scored, key=selector.loss)
        estimate = _estimate(folder, winner)
        gain = selector.loss(single) - selector.sign * estimate["value"]
        error = remaining_error(single.score or 0, facts["maximise"])
        widest = widest_trial(folder.trials) or max(
            selector.eligible(folder.trials), key=lambda each: (len(each.spec.models), each.number)
        )
        summary |= {
            "estimate": estimate,
            "best": winner.shown(),
            "best_single": {"model": single.learner, "folds": single.folds, "score": single.score},
            "plain_average": {"members": len(widest.spec.models), "score": widest.metrics.get("plain_average")},
            "stacking_helped": len(winner.weights) > 1 and gain > CLEAR_GAIN * error,
        }
    summary["failed_learners"] = {block.learner: block.cause for block in folder.blocks if block.state == "failed"}
    summary["baseline"] = facts.get("baseline")
    summary["tuned"] = {block.learner: block.settings for block in folder.blocks if block.settings}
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
