"""Non-negative weights for several predictions of one target. Arrays are members by rows by columns."""

import numpy as np

from autostack.learners.arrays import Array, softmax


def _nonnegative_minimum(curvature: Array, slope: Array, free: int) -> Array:
    """The minimum of w'Cw/2 - s'w, with all but the last `free` weights non-negative."""
    from scipy.optimize import nnls

    bound = len(slope) - free
    tied = np.linalg.solve(curvature[bound:, bound:], np.column_stack([curvature[bound:, :bound], slope[bound:]]))
    reduced = curvature[:bound, :bound] - curvature[:bound, bound:] @ tied[:, :-1]
    root = np.linalg.cholesky(reduced + 1e-9 * np.trace(reduced) / bound * np.eye(bound))
    reduced_slope = slope[:bound] - curvature[:bound, bound:] @ tied[:, -1]
    weights = nnls(root.T, np.linalg.solve(root, reduced_slope), maxiter=1000)[0]
    return np.concatenate([weights, tied[:, -1] - tied[:, :-1] @ weights])


def fit_log_linear(
    scores: Array, y: Array, weights: Array, penalty: float, bias_penalty: float = 5.0, prior: Array | float = 0.0
) -> tuple[Array, Array]:
    """Weights and class biases for softmax(sum of weight x scores + bias), by projected Newton steps.

    The penalty draws the weights toward `prior`, and the biases toward zero.
    """
    members, rows, classes = scores.shape
    if classes == 2:  # only the difference matters, which halves the work
        scores = scores[:, :, 1:] - scores[:, :, :1]
    free = scores.shape[2]
    flat, picked = scores.reshape(members, -1), np.arange(rows)
    penalties = np.concatenate([np.full(members, penalty), np.full(free, bias_penalty)])
    centre = np.concatenate([np.zeros(members) + prior, np.zeros(free)])

    def evaluate(theta: Array) -> tuple[float, Array]:
        chances = softmax((theta[:members] @ flat).reshape(rows, free) + theta[members:])
        return -weights @ np.log(chances[picked, y] + 1e-300) + 0.5 * penalties @ (theta - centre) ** 2, chances

    theta = np.concatenate([np.full(members, 1 / members), np.zeros(free)])
    loss, chances = evaluate(theta)
    for _ in range(25):
        residuals = chances.copy()
        residuals[picked, y] -= 1
        residuals = residuals[:, -free:] * weights[:, None]
        gradient = np.concatenate([flat @ residuals.ravel(), residuals.sum(axis=0)]) + penalties * (theta - centre)
        curvature = _curvature(scores, chances, weights) + np.diag(penalties)
        step = _nonnegative_minimum(curvature, curvature @ theta - gradient, free) - theta
        for size in 0.5 ** np.arange(12):
            tried, tried_chances = evaluate(theta + size * step)
            if tried <= loss:
                break
        else:
            break
        theta, chances, gain, loss = theta + size * step, tried_chances, loss - tried, tried
        if gain < 2e-4 * loss:
            break
    return theta[:members], theta[members:] if classes > 2 else np.array([0.0, theta[-1]])


def _curvature(scores: Array, chances: Array, weights: Array) -> Array:
    members = len(scores)
    if scores.shape[2] == 1:
        design = np.vstack([scores[:, :, 0], np.ones(len(weights))]) * np.sqrt(weights * chances[:, 0] * chances[:, 1])
        return design @ design.T
    weighted = chances * weights[:, None]
    root = np.sqrt(weighted)
    centred = scores - np.einsum("mrc,rc->mr", scores, chances)[:, :, None]
    centred *= root
    flat, cross = centred.reshape(members, -1), np.einsum("mrc,rc->mc", centred, root)
    return np.block([[flat @ flat.T, cross], [cross.T, np.diag(weighted.sum(axis=0)) - chances.T @ weighted]])


def fit_least_error(values: Array, y: Array, weights: Array, penalty: float, absolute: bool) -> tuple[Array, Array]:
    """Weights and a bias for the least squared or absolute error; `penalty` spreads weight over like members."""
    design, scaled = np.vstack([values[:, :, 0], np.ones(len(y))]), weights
    for _ in range(8 if absolute else 1):
        weighted = design * scaled
        noise = ((values[:, :, 0] - y) ** 2 @ scaled).min() / len(y) + 1e-12
        curvature = weighted @ design.T + np.diag([*[penalty * noise] * len(values), 1e-9])
        theta = _nonnegative_minimum(curvature, weighted @ y, 1)
        misses = np.abs(theta @ design - y)
        scaled = weights / np.maximum(misses, 0.05 * misses.mean() + 1e-12)
    return theta[:-1], theta[-1:]


def fit_least_deviance(values: Array, y: Array, weights: Array, penalty: float, power: float) -> Array:
    """By reweighted least squares. There is no bias, so that positive members give a positive sum."""
    design = values[:, :, 0]
    theta = np.full(len(design), 1 / len(design))
    for _ in range(4):
        means = theta @ design
        scaled = weights / np.maximum(means, 0.02 * means.mean() + 1e-12) ** power
        noise = ((design - y) ** 2 @ scaled).min() / len(y) + 1e-12
        curvature = (design * scaled) @ design.T + penalty * noise * np.eye(len(design))
        theta = _nonnegative_minimum(curvature, design @ (scaled * y), 0)
    return theta
