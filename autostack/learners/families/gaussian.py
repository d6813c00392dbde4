"""A Gaussian process that learns which directions matter. Long tables are split into overlapping cells."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, distances_to, in_batches, softmax, squared_distances
from autostack.learners.base import Learner, Shape, TrainingData
from autostack.learners.views import DENSE, LARGE, NARROW, RANGED, SCREENED, for_wide_tables
from autostack.learners.weights import fit_log_linear
from autostack.storage import stored

EXACT_ROWS = 2_500
CELL_ROWS = 1_500
BATCH_ROWS = 320


@stored("kernel")
@dataclass
class Kernel:
    """A blend of the rough (1/2) and the smooth (5/2) Matérn kernel, plus a linear term."""

    stretch: Array  # a scale per column, or a matrix
    smoothness: float
    linear: float
    noise: float

    def project(self, x: Array) -> Array:
        return x @ self.stretch if self.stretch.ndim == 2 else x * self.stretch

    def matern(self, squares: Array) -> Array:
        """From squared distances, which it overwrites."""
        distances = np.sqrt(squares, out=squares)
        values = distances * (self.smoothness / 3)
        values += self.smoothness
        values *= distances
        values += 1
        values *= np.exp(np.negative(distances, out=distances), out=distances)
        return values

    def against(self, z: Array) -> Callable[[Array], Array]:
        distances = distances_to(z)
        return lambda others: self.matern(distances(others))


def learn_kernel(training: TrainingData, steps: int = 40, rotate: bool = False, prior: float = 1.0) -> Kernel:
    """Adam on the marginal likelihood of small batches, each part neighbourhoods and part random rows."""
    training = training.take(training.splitter.sample(20_000))
    x, targets, weights = training.x, _centred(training)[0], training.row_weights
    random, columns = np.random.default_rng(training.seed), x.shape[1]
    spread = np.float32(1 / np.sqrt(x.var(axis=0).sum() + 1e-6))
    # Log scale per column, log overall scale, smoothness logit, log linear variance, log noise; then the mixing.
    theta = np.concatenate([np.zeros(columns), [0, 0, -3, -2.5], np.zeros(columns**2 * rotate)])
    rates = np.concatenate(
        [np.full(columns, 0.15), [0.15, 0.5, 0.3, 0.5], np.full(columns**2 * rotate, 0.2 / columns**0.5)]
    )
    mean, square = np.zeros_like(theta), np.zeros_like(theta)

    def unpack() -> tuple[Kernel, Array]:
        scales = np.exp(theta[:columns] + theta[columns]) * spread
        stretch = scales[:, None] * (np.eye(columns) + theta[columns + 4 :].reshape(columns, -1)) if rotate else scales
        smooth, linear, noise = np.exp(theta[columns + 1 : columns + 4]).tolist()
        kernel = Kernel(stretch.astype(np.float32), smooth / (1 + smooth), linear * float(spread) ** 2, noise + 2e-4)
        return kernel, scales

    for step in range(1, steps + 1):
        kernel, scales = unpack()
        batch = _batch(x, kernel, random)
        by_stretch, by_others = _gradient(kernel, x[batch], targets[batch], weights[batch])
        by_scale = (by_stretch * kernel.stretch).reshape(columns, -1).sum(axis=1)
        by_mixing = (by_stretch * scales[:, None]).ravel() if rotate else []
        gradient = np.concatenate([by_scale, [by_scale.sum()], by_others, by_mixing])
        # Priors keep the columns alike until the rows say otherwise. Class indicators are weaker evidence.
        share = prior * (30 if training.task.classifies else 4) * len(batch) / len(x)
        gradient[:columns] += share * theta[:columns]
        gradient[columns + 4 :] += share * columns * theta[columns + 4 :]
        mean += 0.3 * (gradient - mean)
        square += 0.1 * (gradient**2 - square)
        pace = min(1.0, 2 * (1 - step / (steps + 1)))
        theta -= pace * rates * (mean / (1 - 0.7**step)) / (np.sqrt(square / (1 - 0.9**step)) + 0.05)
    return unpack()[0]


def _centred(training: TrainingData) -> tuple[Array, Array]:
    targets = training.targets.astype(np.float32)
    centre = np.average(targets, axis=0, weights=training.weights).astype(np.float32)
    return targets - centre, centre


def _batch(x: Array, kernel: Kernel, random: np.random.Generator) -> Array:
    if len(x) <= BATCH_ROWS:
        return np.arange(len(x))
    scattered, z = random.choice(len(x), BATCH_ROWS // 3, replace=False), kernel.project(x)
    near = np.argpartition(squared_distances(z[scattered[:8]], z), BATCH_ROWS // 10, axis=1)[:, : BATCH_ROWS // 10]
    return np.union1d(scattered, near)


def _solve(covariance: Array, targets: Array) -> tuple[Array, Array]:
    """The inverse of the Cholesky factor, and the dual coefficients."""
    from scipy.linalg import lapack

    for jitter in (0, 1e-5, 1e-3, 1e-1):  # single precision can round a sound matrix to an unsound one
        covariance.flat[:: len(covariance) + 1] *= 1 + jitter
        root, failed = lapack.spotrf(covariance.T, lower=True)
        if not failed:
            break
    inverse_root = lapack.strtri(root, lower=True, overwrite_c=True)[0]
    return inverse_root, inverse_root.T @ (inverse_root @ targets)


def _gradient(kernel: Kernel, x: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    z, smooth = kernel.project(x), kernel.smoothness
    squares = squared_distances(z, z)
    np.fill_diagonal(squares, 0)
    distances = np.sqrt(squares)
    decay = np.exp(-distances)
    smooth_part, linear_part = decay * (distances + squares / 3), kernel.linear * (x @ x.T)
    covariance = decay + smooth * smooth_part + linear_part
    covariance.flat[:: len(x) + 1] += kernel.noise / weights
    inverse_root, dual = _solve(covariance, targets)
    signal = float((dual * targets).mean()) + 1e-12
    by_covariance = 0.5 * (inverse_root.T @ inverse_root - (dual / (signal * targets.shape[1])) @ dual.T)
    by_square = by_covariance * decay * ((smooth - 1) / 2 / (distances + 1e-2) - smooth / 6 * (1 + distances))
    by_z = 4 * (by_square.sum(axis=1)[:, None] * z - by_square @ z)
    others = [
        np.vdot(by_covariance, smooth_part) * smooth * (1 - smooth),
        np.vdot(by_covariance, linear_part),
        by_covariance.diagonal() @ (kernel.noise / weights),
    ]
    return x.T @ by_z if kernel.stretch.ndim == 2 else (x * by_z).sum(axis=0), np.array(others)


@stored("gaussian_process")
@dataclass
class Process:
    kernel: Kernel
    x: Array
    centres: Array
    cells: list[tuple[Array, Array]]  # each cell's training rows and dual coefficients
    offset: Array
    calibration: tuple[Array, Array] | None = None

    def predict(self, x: Array) -> Array:
        x = x.astype(float)
        z = self.kernel.project(x)
        homes = squared_distances(z, self.centres).argmin(axis=1)
        means = np.empty((len(x), len(self.offset)))
        for cell in np.unique(homes):
            means[homes == cell] = self._cell_means(x[homes == cell], z[homes == cell], *self.cells[cell])
        if self.calibration is None:
            return means
        weights, biases = self.calibration
        return softmax(np.tensordot(weights, _class_scores(means), 1) + biases)

    def _cell_means(self, x: Array, z: Array, rows: Array, dual: Array) -> Array:
        seen, dual = self.x[rows].astype(float), dual.astype(float)
        covariance = self.kernel.against(self.kernel.project(seen))
        local = in_batches(lambda part: covariance(part) @ dual, z, 2 * len(rows))
        return local + x @ (self.kernel.linear * (seen.T @ dual)) + self.offset


def _class_scores(means: Array) -> Array:
    means = np.hstack([1 - means, means]) if means.shape[1] == 1 else means
    return np.stack([means, np.log(np.maximum(means, 0) + 0.1), np.log(np.maximum(means, 0) + 0.01)])


def fit_process(training: TrainingData, steps: int = 40, rotate: bool = False, prior: float = 1.0) -> Process:
    x, (targets, offset) = training.x, _centred(training)
    kernel = learn_kernel(training, steps, rotate and x.shape[1] <= 100, prior)
    z, weights = kernel.project(x), training.row_weights
    centres = _cell_centres(z, training.seed)
    distances = squared_distances(z, centres)
    homes = distances.argmin(axis=1)
    process = Process(kernel, x, centres.astype(float), [], offset)
    left_out = np.zeros(targets.shape)
    for cell in range(len(centres)):
        # The cell's own rows, then those nearest to its border.
        beyond = np.sqrt(distances[:, cell]) - np.sqrt(distances.min(axis=1))
        rows = np.argsort(beyond, kind="stable")[: EXACT_ROWS if len(centres) == 1 else CELL_ROWS]
        covariance = in_batches(kernel.against(z[rows]), z[rows], len(rows))
        covariance += (kernel.linear * x[rows]) @ x[rows].T
        covariance.flat[:: len(rows) + 1] += kernel.noise / weights[rows]
        inverse_root, dual = _solve(covariance, targets[rows])
        precisions = np.einsum("ij,ij->j", inverse_root, inverse_root)[:, None]
        process.cells.append((rows.astype(np.int32), dual))
        own = homes[rows] == cell
        left_out[rows[own]] = (targets[rows] - dual / precisions)[own]
    if training.task.classifies:
        process.calibration = fit_log_linear(_class_scores(left_out + offset), training.y, weights, 0.05)
    return process


def _cell_centres(z: Array, seed: int) -> Array:
    if len(z) <= EXACT_ROWS:
        return z[:1]
    from sklearn.cluster import KMeans

    cells = math.ceil(2 * len(z) / CELL_ROWS)
    return KMeans(cells, init="random", n_init=1, max_iter=10, random_state=seed).fit(z).cluster_centers_


def _cost(shape: Shape) -> float:
    solve = 4e-8 * shape.rows**2 if shape.rows <= EXACT_ROWS else 1.2e-4 * shape.rows
    return 0.55 * (0.12 + solve + 3e-5 * shape.held) * (1 + shape.columns / 300)


def _preset(name: str, view: tuple[str, ...], prior_gain: float, **params: Any) -> Learner:
    return Learner(name, "gaussian_process", fit_process, view, params, _cost, prior_gain, 30_000)


PRESETS = [
    _preset("gaussian_process", NARROW, 2.5, steps=60, prior=0.5),
    _preset("gaussian_process_curves", ("ramps", "one_hot", "ranged", *LARGE), 2.5, steps=25, prior=3),
    _preset("gaussian_process_even", RANGED, 1.3, prior=3),
    _preset("gaussian_process_axes", ("ranged", "small_means", "axes", *LARGE), 1.0, prior=2),
    _preset("gaussian_process_bends", ("ramps", *NARROW), 0.8, steps=60, prior=0.3),
    _preset("gaussian_process_rotated", NARROW, 0.6, rotate=True, prior=0.1),
    _preset("gaussian_process_dense", DENSE, 0.5),
    for_wide_tables(_preset("gaussian_process_screened", SCREENED, 2.0, prior=1)),
]
