"""What a search says about its table before it starts."""

from collections import Counter

import numpy as np

from autostack.data.problem import Problem
from autostack.errors import option


def describe(problem: Problem) -> list[str]:
    """What was decided about the table, in a few lines."""
    task, schema, values = problem.dataset.task, problem.schema, problem.dataset.rows.values
    detail = ""
    if task.kind == "binary":
        detail = f", positive class {task.spellings[task.positive]!r}"
    elif task.classifies:
        detail = f", {task.width} classes"
    reason = ""
    if problem.validation_reason:
        reason = f", because {problem.validation_reason}. {option('validation', 'random')} turns this off"
    kinds = Counter(schema.kinds.values())
    lines = [
        f"Task: {task.kind}{detail} "
        f"(target {task.target!r}; {option('task')} overrides). Metric: {problem.metric.name}.",
        f"Folds: {problem.dataset.splitter.kind}{reason}.",
        f"{len(values):,} rows, {len(schema.columns):,} features, {np.isnan(values).sum():,} missing values:",
    ]
    for kind, count in kinds.items():
        names = [column.name[:30] for column in schema.columns if column.kind == kind]
        lines.append(f"  {kind} ({count}): {', '.join(names[:6])}{', ...' * (count > 6)}")
    for cause in dict.fromkeys(schema.dropped.values()):
        names = [name for name, why in schema.dropped.items() if why == cause]
        lines.append(f"  left out, {cause} ({len(names)}): {', '.join(names[:6])}{', ...' * (len(names) > 6)}")
    return lines
