"""What the gradient boosting libraries share: settings that follow the table's size, and a cost formula."""

from collections.abc import Callable, Mapping

import numpy as np

from autostack.learners.base import Shape, TrainingData

MOST_ROUNDS = 3_000
TREE_COLUMNS = 200  # the most that one tree looks at


def learning_rate(training: TrainingData, rate: float) -> float:
    """Presets suit some thousands of rows; on more, longer steps reach the same loss sooner."""
    return min(0.3, rate * max(1.0, len(training.y) / 10_000) ** 0.35)


def tree_growth(training: TrainingData) -> float:
    """How many times more leaves a long table bears."""
    return max(1.0, len(training.y) / 20_000) ** 0.4


def most_rounds(training: TrainingData) -> int:
    """A round grows a tree for each class."""
    return MOST_ROUNDS if training.task.width <= 2 else max(100, MOST_ROUNDS // training.task.width)


def bin_count(training: TrainingData) -> int:
    """On short tables, scanning bins is most of the work."""
    return int(np.clip(len(training.y) // 25, 48, 255))


def objective_name(training: TrainingData, names: Mapping[str, str]) -> str:
    """`names` has a library's word for each kind of classification and each regression loss."""
    task = training.task
    return names[task.kind if task.classifies else "absolute" if task.absolute else task.loss]


def class_count(training: TrainingData, parameter: str) -> dict[str, int]:
    return {parameter: training.task.width} if training.task.kind == "multiclass" else {}


def boosting_cost(effort: float, added_columns: int = 0) -> Callable[[Shape], float]:
    def cost(shape: Shape) -> float:
        columns = min(shape.columns, 200 + shape.columns / 3) + added_columns
        rows = shape.rows / max(1, shape.rows / 10_000) ** 0.2  # long tables take longer steps
        return effort * shape.outputs**0.8 * (0.03 + 1.2e-6 * rows * (columns + 12)) + 0.004 * added_columns

    return cost
