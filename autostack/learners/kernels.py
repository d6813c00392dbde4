"""A sum of Matérn kernels, and learning it from the marginal likelihood (Rasmussen and Williams, 2006, chapter 5)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, distances_to, in_batches, softmax, squared_distances
from autostack.learners.base import TrainingData
from autostack.storage import stored

BATCH_ROWS = 320
LEAST_NOISE = 2e-4  # keeps the covariance invertible in single precision


@stored("matern")
@dataclass
class Matern:
    """A blend of the rough (1/2) and the smooth (5/2) Matérn kernel."""

    stretch: Array  # a scale per column, or a matrix
    smoothness: Any
    amplitude: Any = 1.0

    def project(self, x: Array) -> Array:
        return x @ self.stretch if self.stretch.ndim == 2 else x * self.stretch

    def of_squares(self, squares: Array) -> Array:
        """From squared distances, which it overwrites."""
        distances = np.sqrt(squares, out=squares)
        values = distances * (self.amplitude * self.smoothness / 3)
        values += self.amplitude * self.smoothness
        values *= distances
        values += self.amplitude
        values *= np.exp(np.negative(distances, out=distances), out=distances)
        return values


@stored("kernel")
@dataclass
class Kernel:
    """Each term has scales of its own, so each can follow a few columns. A linear term and noise are added."""

    terms: list[Matern]
    linear: float
    noise: float

    def project(self, x: Array) -> Array:
        """Coordinates in which near rows are alike."""
        if self.terms[0].stretch.ndim == 1:
            return x * np.sqrt(sum(term.amplitude * term.stretch**2 for term in self.terms))
        return np.hstack([term.amplitude**0.5 * term.project(x) for term in self.terms])

    def against(self, x: Array) -> Callable[[Array], Array]:
        """A function that gives the terms' summed covariance of any rows with `x`."""
        squares = [distances_to(term.project(x)) for term in self.terms]

        def covariance(others: Array) -> Array:
            parts = (
                term.of_squares(to_x(term.project(others))) for term, to_x in zip(self.terms, squares, strict=True)
            )
            total = next(parts)
            for part in parts:
                total += part
            return total

        return covariance

    def weighted_sum(self, seen: Array, dual: Array) -> Callable[[Array], Array]:
        """A function that gives `against(seen)(x) @ dual`, with the linear term.

        The stretch is applied twice to `x` and not at all to `seen`, so all terms share one product with it.
        """
        terms, columns = self.terms, seen.shape[1]
        stretches = np.array([term.stretch for term in terms], dtype=float)
        metrics = stretches**2 if stretches.ndim == 2 else np.hstack(list(stretches @ stretches.transpose(0, 2, 1)))

        def stretched(x: Array) -> Array:
            """Rows by terms by columns."""
            return x[:, None, :] * metrics if stretches.ndim == 2 else (x @ metrics).reshape(-1, len(terms), columns)

        # ONNX Runtime keeps every array that is derived from `seen`, so as few as can be are made.
        norms = (seen * seen) @ metrics.T if stretches.ndim == 2 else (stretched(seen) * seen[:, None, :]).sum(axis=2)
        norms, across = norms.T.copy(), seen.T
        slopes = self.linear * (across @ dual)
        shapes = np.array([[term.smoothness, term.amplitude] for term in terms]).T[:, :, None]

        def weighted(x: Array) -> Array:
            twice = stretched(x)
            squares = (-2 * twice.reshape(-1, columns) @ across).reshape(-1, *norms.shape)
            squares += norms
            squares += (twice * x[:, None, :]).sum(axis=2, keepdims=True)
            values = Matern(stretches, *shapes).of_squares(np.abs(squares, out=squares))
            sums = (values.reshape(-1, norms.shape[1]) @ dual).reshape(-1, len(terms), dual.shape[1])
            return sums.sum(axis=1) + x @ slopes

        return lambda x: in_batches(weighted, x, 2 * norms.shape[0] * norms.shape[1], max(8, 48 // len(terms)))


def centred_targets(training: TrainingData) -> tuple[Array, Array]:
    targets = training.targets.astype(np.float32)
    centre = np.average(targets, axis=0, weights=training.weights).astype(np.float32)
    return targets - centre, centre


def learn_kernel(
    training: TrainingData, steps: int = 40, rotate: bool = False, prior: float = 1.0, terms: int = 1
) -> Kernel:
    """Adam on the marginal likelihood of small batches, each part neighbourhoods and part random rows."""
    training = training.take(training.splitter.sample(20_000))
    x, targets, weights = training.x, centred_targets(training)[0], training.row_weights
    random, columns = np.random.default_rng(training.seed), x.shape[1]
    spread, mixing = np.float32(1 / np.sqrt(x.var(axis=0).sum() + 1e-6)), columns**2 * rotate
    # A row per term: log scale per column, log overall scale, smoothness logit, amplitude logit, then the mixing.
    term_rates = np.concatenate([np.full(columns, 0.15), [0.15, 0.5, 0.15], np.full(mixing, 0.2 / columns**0.5)])
    rates = np.concatenate([[0.3, 0.5], np.tile(term_rates, terms)])
    theta = np.concatenate([[-3, -2.5], np.zeros(len(rates) - 2)])  # log linear variance and log noise lead
    by_term, (mean, square) = theta[2:].reshape(terms, -1), np.zeros((2, len(theta)))
    if terms > 1:  # terms that start alike stay alike
        by_term[:, :columns] = random.standard_normal((terms, columns))
        by_term[:, columns] = -0.7

    def unpack() -> tuple[Kernel, Array]:
        scales, parts = np.exp(by_term[:, :columns] + by_term[:, columns, None]) * spread, []
        amplitudes = softmax(by_term[None, :, columns + 2])[0] if terms > 1 else [1.0]
        for row, scale, amplitude in zip(by_term, scales, amplitudes, strict=True):
            stretch = scale[:, None] * (np.eye(columns) + row[columns + 3 :].reshape(columns, -1)) if rotate else scale
            parts.append(
                Matern(stretch.astype(np.float32), float(1 / (1 + np.exp(-row[columns + 1]))), float(amplitude))
            )
        linear, noise = np.exp(theta[:2]).tolist()
        return Kernel(parts, linear * float(spread) ** 2, noise + LEAST_NOISE), scales

    for step in range(1, steps + 1):
        kernel, scales = unpack()
        batch = _batch(x, kernel.terms[step % terms], random)
        by_stretches, by_shapes, by_shared = likelihood_gradient(kernel, x[batch], targets[batch], weights[batch])
        # Priors keep the columns alike until the rows say otherwise. Class indicators are weaker evidence.
        share = prior * (30 if training.task.classifies else 4) * len(batch) / len(x)
        parts = [by_shared]
        for number, (row, by_stretch) in enumerate(zip(by_term, by_stretches, strict=True)):
            by_scale = (by_stretch * kernel.terms[number].stretch).reshape(columns, -1).sum(axis=1)
            parts += [by_scale + share * row[:columns], by_scale.sum(keepdims=True), by_shapes[number]]
            if rotate:
                parts.append((by_stretch * scales[number][:, None]).ravel() + share * columns * row[columns + 3 :])
        gradient = np.concatenate(parts)
        mean += 0.3 * (gradient - mean)
        square += 0.1 * (gradient**2 - square)
        pace = min(1.0, 2 * (1 - step / (steps + 1)))
        theta -= pace * rates * (mean / (1 - 0.7**step)) / (np.sqrt(square / (1 - 0.9**step)) + 0.05)
    return unpack()[0]


def _batch(x: Array, term: Matern, random: np.random.Generator) -> Array:
    if len(x) <= BATCH_ROWS:
        return np.arange(len(x))
    scattered, z = random.choice(len(x), BATCH_ROWS // 3, replace=False), term.project(x)
    near = np.argpartition(squared_distances(z[scattered[:8]], z), BATCH_ROWS // 10, axis=1)[:, : BATCH_ROWS // 10]
    return np.union1d(scattered, near)


def solve(covariance: Array, targets: Array) -> tuple[Array, Array]:
    """The inverse of the Cholesky factor, and the dual coefficients."""
    from scipy.linalg import lapack

    for jitter in (0, 1e-5, 1e-3, 1e-1):  # single precision can round a sound matrix to an unsound one
        covariance.flat[:: len(covariance) + 1] *= 1 + jitter
        root, failed = lapack.spotrf(covariance.T, lower=True)
        if not failed:
            break
    inverse_root = lapack.strtri(root, lower=True, overwrite_c=True)[0]
    return inverse_root, inverse_root.T @ (inverse_root @ targets)


def likelihood_gradient(kernel: Kernel, x: Array, targets: Array, weights: Array) -> tuple[list[Array], Array, Array]:
    """Of the negative log likelihood, with the signal's variance profiled out.

    It has three parts: by each term's stretch; by each term's smoothness logit and amplitude logit; and by the
    logarithms of the linear variance and the noise.
    """
    linear_part, pieces = kernel.linear * (x @ x.T), []
    covariance = linear_part.copy()
    for term in kernel.terms:
        z = term.project(x)
        squares = squared_distances(z, z)
        np.fill_diagonal(squares, 0)
        distances = np.sqrt(squares)
        decay = term.amplitude * np.exp(-distances)
        smooth_part = decay * (distances + squares / 3)
        covariance += decay + term.smoothness * smooth_part
        pieces.append((z, distances, decay, smooth_part))
    covariance.flat[:: len(x) + 1] += kernel.noise / weights
    inverse_root, dual = solve(covariance, targets)
    signal = float((dual * targets).mean()) + 1e-12
    by_covariance = 0.5 * (inverse_root.T @ inverse_root - (dual / (signal * targets.shape[1])) @ dual.T)

    by_stretches, by_shapes = [], np.empty((len(pieces), 2))
    for number, (term, (z, distances, decay, smooth_part)) in enumerate(zip(kernel.terms, pieces, strict=True)):
        smooth, by_smooth = term.smoothness, np.vdot(by_covariance, smooth_part)
        by_square = by_covariance * decay * ((smooth - 1) / 2 / (distances + 1e-2) - smooth / 6 * (1 + distances))
        by_z = 4 * (by_square.sum(axis=1)[:, None] * z - by_square @ z)
        by_stretches.append(x.T @ by_z if term.stretch.ndim == 2 else (x * by_z).sum(axis=0))
        by_shapes[number] = by_smooth * smooth * (1 - smooth), np.vdot(by_covariance, decay) + smooth * by_smooth
    by_shapes[:, 1] -= by_shapes[:, 1].sum() * np.array([term.amplitude for term in kernel.terms])
    by_shared = [np.vdot(by_covariance, linear_part), by_covariance.diagonal() @ (kernel.noise / weights)]
    return by_stretches, by_shapes, np.array(by_shared)
