"""A multilayer perceptron in NumPy: it starts in no time, and trains in few epochs with orthogonalised updates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from autostack.learners.arrays import Array, in_batches, softmax
from autostack.learners.base import Learner, RebuiltOnLoad, Shape, TrainingData
from autostack.learners.monitor import KEPT_CHECKPOINTS
from autostack.learners.spaces import Range, Space
from autostack.learners.views import CURVES, DENSE, NARROW, QUANTILES, RANGED, most_dense_rows
from autostack.storage import stored

UPDATES_A_STEP = 10


def _layers(parameters: Array, sizes: list[int]) -> list[Array]:
    """Views of one flat vector: a matrix per layer, whose last row is the bias."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
    parts = np.split(parameters, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _gate(values: Array) -> Array:
    gate = np.tanh(0.5 * values)
    gate += 1
    gate *= 0.5
    return gate


@stored("network")
@dataclass
class Network(RebuiltOnLoad):
    snapshots: dict[int, Array]  # parameters by step; the last one predicts
    sizes: list[int]
    classifies: bool

    @cached_property
    def _weights(self) -> list[Array]:
        return _layers(self.snapshots[max(self.snapshots)].astype(float), self.sizes)

    def predict(self, x: Array) -> Array:
        *hidden, last = self._weights

        def forward(values: Array) -> Array:
            for layer in hidden:
                values = values @ layer[:-1] + layer[-1]
                values *= _gate(values)
            return values @ last[:-1] + last[-1]

        scores = in_batches(forward, x, max(self.sizes))
        return softmax(scores) if self.classifies else scores

    def at(self, step: int) -> Network:
        kept = min(self.snapshots, key=lambda saved: abs(saved - step))
        return Network({kept: self.snapshots[kept]}, self.sizes, self.classifies)


def _orthogonalised(matrix: Array) -> Array:
    """Newton-Schulz steps that bring every singular value near one, as in the Muon optimiser."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (np.linalg.norm(matrix) + np.float32(1e-12))
    for _ in range(3):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * (gram @ gram) - 4.775 * gram) @ wide
    return wide.T if tall else wide


def _batches(random: np.random.Generator, rows: int, size: int) -> Iterator[Array]:
    """Not a method, whose reference to the optimiser would keep the training rows in memory after the fit."""
    while True:
        yield from np.array_split(random.permutation(rows), -(-rows // size))


class _Optimiser:
    def __init__(
        self,
        training: TrainingData,
        sizes: list[int],
        rate: float,
        decay: float,
        dropout: float,
        noise: float,
        smoothing: float,
    ) -> None:
        self.training, self.rate, self.decay, self.dropout, self.noise = training, rate, decay, dropout, noise
        self.random = np.random.default_rng(training.seed)
        self.targets = training.task.as_columns(training.y).astype(np.float32)
        self.weights = training.row_weights.astype(np.float32)[:, None]
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.parameters, self.gradient, self.momentum = np.zeros((3, count), dtype=np.float32)
        self.layers, self.gradients, self.momenta = (
            _layers(flat, sizes) for flat in (self.parameters, self.gradient, self.momentum)
        )
        self.last_square = np.zeros_like(self.layers[-1])
        for layer in self.layers[:-1]:
            layer[:] = self.random.standard_normal(layer.shape) / np.sqrt(len(layer))
        if training.task.classifies:
            self.targets += smoothing * (self.targets.mean(axis=0) - self.targets)
            self.layers[-1][-1] = np.log(self.targets.mean(axis=0) + 1e-4)
        elif training.task.power:
            self.layers[-1][-1] = np.log(np.average(training.y, weights=training.weights))
        self.average, self.updates = self.parameters.copy(), 0
        self.batch_rows = int(np.clip(len(training.y) // 8, 128, 512))
        self.batches = _batches(self.random, len(training.y), self.batch_rows)
        # Drawing random numbers costs more than the products, so each batch slices one pool of them.
        pool = 2 * self.batch_rows * max(sizes) + 10_000
        self.masks = ((self.random.random(pool) >= dropout) / (1 - dropout)).astype(np.float32)
        self.jitters = noise * self.random.standard_normal(pool, dtype=np.float32)

    def _draw(self, pool: Array, like: Array) -> Array:
        start = self.random.integers(len(pool) - like.size)
        return pool[start : start + like.size].reshape(like.shape)

    def advance(self) -> None:
        for _ in range(UPDATES_A_STEP):
            self._backpropagate(next(self.batches))
            self._update()

    def _backpropagate(self, rows: Array) -> None:
        task, values = self.training.task, self.training.x[rows]
        inputs, slopes = [values + self._draw(self.jitters, values) if self.noise else values], []
        for layer in self.layers[:-1]:
            values = inputs[-1] @ layer[:-1] + layer[-1]
            gate = _gate(values)
            kept = gate * self._draw(self.masks, gate) if self.dropout else gate
            inputs.append(values * kept)
            slopes.append(kept + inputs[-1] * (1 - gate))
        scores = inputs[-1] @ self.layers[-1][:-1] + self.layers[-1][-1]
        if task.classifies:  # the floor keeps denormal numbers, which are slow, out of the gradient
            scores = softmax(np.maximum(scores, scores.max(axis=1, keepdims=True) - 20))
        errors = scores - self.targets[rows]
        if task.power:
            means = np.exp(scores.clip(-12, 12))
            errors = np.clip((means - self.targets[rows]) * means ** (1 - task.power), -1e3, 1e3)
        elif task.absolute:
            errors = np.clip(10 * errors, -1, 1)
        errors *= self.weights[rows] / len(rows)
        for number in reversed(range(len(self.layers))):
            np.matmul(inputs[number].T, errors, out=self.gradients[number][:-1])
            self.gradients[number][-1] = errors.sum(axis=0)
            if number:
                errors = (errors @ self.layers[number][:-1].T) * slopes[number - 1]

    def _update(self) -> None:
        self.updates += 1
        self.momentum += 0.1 * (self.gradient - self.momentum)
        rate = self.rate * min(1.0, self.updates / 10)
        for layer, momentum in zip(self.layers[:-1], self.momenta, strict=False):
            layer -= rate * 0.2 * max(layer.shape) ** 0.5 * _orthogonalised(momentum)
        square = self.last_square  # the output layer follows Adam
        square += max(0.02, 1 / self.updates) * (self.gradients[-1] ** 2 - square)
        self.layers[-1] -= rate * 0.5 * self.momenta[-1] / (np.sqrt(square) + 1e-8)
        self.parameters *= 1 - rate * self.decay
        # An average over the latest fifth of training stands in for a decaying rate, so any step can be the last.
        self.average += min(1.0, 6 / self.updates) * (self.parameters - self.average)


def fit_network(
    training: TrainingData,
    width: int = 128,
    depth: int = 2,
    rate: float = 0.02,
    decay: float = 0.1,
    dropout: float = 0.0,
    noise: float = 0.0,
    steps: int = 100,
    smoothing: float = 0.02,
) -> Network:
    sizes = [training.x.shape[1], *[width] * depth, training.task.width]
    optimiser, monitor = _Optimiser(training, sizes, rate, decay, dropout, noise, smoothing), training.monitor
    network = Network({}, sizes, training.task.classifies)
    for step in monitor.run(2, int(steps * max(1.0, len(training.y) / 10_000) ** 0.7), 5, optimiser.advance):
        network.snapshots[step] = optimiser.average.astype(np.float16)
        network.snapshots = dict(list(network.snapshots.items())[-KEPT_CHECKPOINTS:])
        monitor.record(step, lambda: replace(network).predict(monitor.x))
    return network


def _preset(name: str, view: tuple[str, ...], prior_gain: float, effort: float, **params: Any) -> Learner:
    def cost(shape: Shape) -> float:
        return effort * 0.015 * shape.rows**0.4 * (1 + shape.dense_columns / 300) * max(1, shape.rows / 10_000) ** 0.3

    return Learner(
        name, "mlp", fit_network, view, params, cost, prior_gain, most_dense_rows(view), staged=True, log_link=True
    )


PRESETS = [
    _preset("mlp", DENSE, 0.4, 1.2, rate=0.01, decay=0.2, dropout=0.05, smoothing=0.0),
    _preset("mlp_deep", NARROW, 0.9, 1.0, depth=3, width=96),
    _preset("mlp_curves", CURVES, 0.7, 1.5, rate=0.01, decay=0.3, dropout=0.1, smoothing=0.0),
    _preset("mlp_curves_deep", CURVES, 1.2, 1.2, rate=0.01, depth=3, width=96),
    _preset("mlp_noisy", RANGED, 0.6, 2.5, depth=3, width=128, noise=0.1, decay=0.3, smoothing=0.05),
]
SPACES = [
    Space(
        _preset("mlp", CURVES, 1.0, 1.2),
        {
            "width": Range(48, 192),
            "depth": Range(1, 4, log=False),
            "rate": Range(0.005, 0.04),
            "decay": Range(0.03, 0.8),
            "dropout": [0.0, 0.05, 0.15, 0.3],
            "noise": [0.0, 0.05, 0.15],
            "smoothing": [0.0, 0.03],
        },
        {"curves": CURVES, "quantiles": QUANTILES, "means": NARROW, "ranged": RANGED},
        lambda params: 0.4 + 0.6 * params["depth"] / 3 * (params["width"] / 96) ** 1.5,
        most_dense_rows,
    )
]
