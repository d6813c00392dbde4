"""What a search says about its table before it starts."""

from collections import Counter

import numpy as np

from autostack.data.problem import Problem


def describe(problem: Problem) -> list[str]:
    """What was decided about the table, in a few lines."""
    task, schema, values = problem.dataset.task, problem.schema, problem.dataset.rows.values
    detail = ""
    if task.kind == "binary":
        detail = f", positive class {task.spellings[task.positive]!r}"
    elif task.classifies:
        detail = f", {task.width} classes"
    kinds = Counter(schema.kinds.values())
    lines = [
        f"Task: {task.kind}{detail} "
        f"(target {task.target!r}; --task overrides). Metric: {problem.metric.name}. "
        f"Folds: {problem.dataset.splitter.kind}.",
        f"{len(values):,} rows, {len(schema.columns):,} features, {np.isnan(values).sum():,} missing values:",
    ]
    for kind, count in kinds.items():
        names = [column.name[:30] for column in schema.columns if column.kind == kind]
        lines.append(f"  {kind} ({count}): {', '.join(names[:6])}{', ...' * (count > 6)}")
    for reason in dict.fromkeys(schema.dropped.values()):
        names = [name for name, why in schema.dropped.items() if why == reason]
        lines.append(f"  left out, {reason} ({len(names)}): {', '.join(names[:6])}{', ...' * (len(names) > 6)}")
    return lines
