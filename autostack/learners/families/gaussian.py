"""A Gaussian process that learns which directions matter. Long tables are split into overlapping cells."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, by_group, in_batches, softmax, squared_distances
from autostack.learners.base import Learner, RebuiltOnLoad, Shape, TrainingData
from autostack.learners.kernels import Kernel, centred_targets, learn_kernel, solve
from autostack.learners.spaces import Range, Space
from autostack.learners.views import DENSE, LARGE, NARROW, QUANTILES, RANGED, SCREENED, for_wide_tables
from autostack.learners.weights import fit_log_linear
from autostack.storage import stored

CELL_ROWS = 1_500  # a table of up to twice as many is solved exactly
MOST_ROWS = 40_000
MOST_ROTATED = 100  # columns; a rotation has their square in parameters


@stored("gaussian_process")
@dataclass
class Process(RebuiltOnLoad):
    kernel: Kernel
    x: Array
    centres: Array
    cells: list[tuple[Array, Array]]  # each cell's training rows and dual coefficients
    offset: Array
    calibration: tuple[Array, Array] | None = None

    def predict(self, x: Array) -> Array:
        return self.calibrated(self.means(x))

    def means(self, x: Array) -> Array:
        x = x.astype(float)
        if len(self._cells) == 1:
            return self._cells[0](x) + self.offset
        homes = squared_distances(self.kernel.project(x), self.centres).argmin(axis=1)
        return by_group(self._cells, x, homes) + self.offset

    def calibrated(self, means: Array) -> Array:
        if self.calibration is None:
            return means
        weights, biases = self.calibration
        return softmax(np.tensordot(weights, _class_scores(means), 1) + biases)

    @cached_property
    def _cells(self) -> list[Callable[[Array], Array]]:
        return [_Cell(self.kernel, self.x, rows, dual) for rows, dual in self.cells]


@dataclass
class _Cell:
    """Prepared when its first row comes, since the cells overlap and are held in double precision."""

    kernel: Kernel
    x: Array
    rows: Array
    dual: Array

    def __call__(self, x: Array) -> Array:
        return self._weighted_sum(x)

    @cached_property
    def _weighted_sum(self) -> Callable[[Array], Array]:
        return self.kernel.weighted_sum(self.x[self.rows].astype(float), self.dual.astype(float))


def _class_scores(means: Array) -> Array:
    means = np.hstack([1 - means, means]) if means.shape[1] == 1 else means
    return np.stack([means, np.log(np.maximum(means, 0) + 0.1), np.log(np.maximum(means, 0) + 0.01)])


def fit_process(
    training: TrainingData,
    steps: int = 40,
    rotate: bool = False,
    prior: float = 1.0,
    terms: int = 1,
    cell_rows: int = CELL_ROWS,
) -> Process:
    """The kernel is learned from the training rows alone. Held-out rows, if given, then join them."""
    x, (targets, offset), weights, held = training.x, centred_targets(training), training.row_weights, training.held
    kernel = learn_kernel(training, steps, rotate and x.shape[1] <= MOST_ROTATED, prior, terms)
    if held:
        x, weights = np.vstack([x, held.x]), np.concatenate([weights, held.weights])
        targets = np.vstack([targets, replace(training, y=held.y).targets - offset], dtype=np.float32)
    centres = _cell_centres(kernel.project(x), cell_rows, training.seed)
    process = Process(kernel, x, centres.astype(float), [], offset)
    left_out = _condition(process, targets, weights, len(x) if len(centres) == 1 else cell_rows)
    if training.task.classifies:
        scores = _class_scores(left_out[: len(training.y)])
        process.calibration = fit_log_linear(scores, training.y, training.row_weights, 0.05)
    if held:
        held.predictions = process.calibrated(left_out[len(training.y) :])
    return process


def _condition(process: Process, targets: Array, weights: Array, cell_rows: int) -> Array:
    """Solve each cell. Returns every row's exact leave-one-out mean (Rasmussen and Williams, equation 5.12)."""
    kernel, x = process.kernel, process.x
    distances = np.sqrt(squared_distances(kernel.project(x), process.centres.astype(np.float32)))
    homes, nearest, left_out = distances.argmin(axis=1), distances.min(axis=1), np.full(targets.shape, np.nan)
    for cell in range(len(process.centres)):
        # The cell's own rows, then those nearest to its border.
        rows = np.argsort(distances[:, cell] - nearest, kind="stable")[:cell_rows]
        covariance = in_batches(kernel.against(x[rows]), x[rows], len(rows))
        covariance += (kernel.linear * x[rows]) @ x[rows].T
        covariance.flat[:: len(rows) + 1] += kernel.noise / weights[rows]
        inverse_root, dual = solve(covariance, targets[rows])
        precisions = np.einsum("ij,ij->j", inverse_root, inverse_root)[:, None]
        process.cells.append((rows.astype(np.int32), dual))
        own = homes[rows] == cell
        left_out[rows[own]] = (targets[rows] - dual / precisions)[own] + process.offset
        if (crowded_out := (homes == cell) & np.isnan(left_out[:, 0])).any():
            left_out[crowded_out] = kernel.weighted_sum(x[rows].astype(float), dual)(x[crowded_out]) + process.offset
    return left_out


def _cell_centres(z: Array, cell_rows: int, seed: int) -> Array:
    if len(z) <= 2 * cell_rows:
        return z[:1]
    from sklearn.cluster import KMeans

    cells = math.ceil(2 * len(z) / cell_rows)
    return KMeans(cells, init="random", n_init=1, max_iter=10, random_state=seed).fit(z).cluster_centers_


def _preset(name: str, view: tuple[str, ...], prior_gain: float, **params: Any) -> Learner:
    terms, cell_rows = params.get("terms", 1), params.get("cell_rows", CELL_ROWS)

    def cost(shape: Shape) -> float:
        rows = min(shape.rows + shape.held, MOST_ROWS)
        size, cells = (rows, 1.0) if rows <= 2 * cell_rows else (cell_rows, 2 * rows / cell_rows)
        solving = cells * size**2 * (1e-11 * size + 4e-9 * (terms + 1))
        fitting = (params.get("steps", 40) * (1.2e-3 + 6e-4 * terms) + solving) * (1 + shape.columns / 300)
        # Held-out rows that are too many to join the training rows are predicted one by one.
        predicted = shape.held * (shape.rows + shape.held > MOST_ROWS)
        inputs = shape.dense_columns if "one_hot" in view else shape.columns
        return fitting + predicted * size * terms * (4e-9 + 5e-11 * inputs)

    return Learner(name, "gaussian_process", fit_process, view, params, cost, prior_gain, MOST_ROWS, leave_one_out=True)


def _sum(name: str, prior_gain: float, cell_rows: int = 2_800, **params: Any) -> Learner:
    return replace(_preset(name, QUANTILES, prior_gain, cell_rows=cell_rows, **params), most_columns=300)


def _effort(params: Mapping[str, Any]) -> float:
    return (2 + params["terms"]) / 6 * (params["steps"] / 100) ** 0.6 * (2.5 if params["encoding"] == "curves" else 1)


_CURVES = ("ramps", "one_hot", "ranged", *LARGE)
PRESETS = [
    _preset("gaussian_process", NARROW, 2.0, steps=60, prior=0.5),
    _preset("gaussian_process_curves", _CURVES, 1.5, steps=25, prior=3),
    _preset("gaussian_process_even", RANGED, 1.3, prior=3),
    _sum("gaussian_process_sum", 5.0, terms=6, steps=120, prior=0.1),
    _sum("gaussian_process_sum_rotated", 3.0, terms=4, steps=160, prior=0.2, rotate=True),
    replace(_sum("gaussian_process_sum_whole", 4.0, 5_000, terms=6, steps=160, prior=0.1), least_rows=5_601),
    _preset("gaussian_process_axes", ("ranged", "small_means", "axes", *LARGE), 0.4, prior=2),
    _preset("gaussian_process_bends", ("ramps", *NARROW), 0.4, steps=60, prior=0.3),
    replace(_preset("gaussian_process_rotated", NARROW, 0.3, rotate=True, prior=0.1), by_default=False),
    replace(_preset("gaussian_process_dense", DENSE, 0.3), by_default=False),
    for_wide_tables(_preset("gaussian_process_screened", SCREENED, 2.0, prior=1)),
]
SPACES = [
    Space(
        _sum("gaussian_process", 1.0, terms=4, steps=100),
        {"terms": Range(1, 8), "steps": Range(40, 200), "prior": Range(0.03, 3.0), "rotate": [False, True]},
        {"quantiles": QUANTILES, "dense": DENSE, "means": NARROW, "ranged": RANGED, "curves": _CURVES},
        _effort,
    )
]
