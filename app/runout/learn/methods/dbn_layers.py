"""The arithmetic of a deep belief network: contrastive divergence, then back-propagation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_softmax

from runout.core.arrays import Array

_BATCH = 32


@dataclass(frozen=True)
class Layer:
    """Weights with a row an input and a column a unit, and each unit's bias."""

    weights: Array
    bias: Array

    def __call__(self, inputs: Array) -> Array:
        return inputs @ self.weights + self.bias


def random_layers(sizes: list[int], monotonic: bool, random: np.random.RandomState) -> list[Layer]:
    """Small weights, with biases that put an average input on the steep part of the sigmoid."""
    weights = [random.normal(0, inputs**-0.5, (inputs, units)) for inputs, units in pairwise(sizes)]
    return [Layer(w, -0.5 * w.sum(axis=0)) for w in (map(np.abs, weights) if monotonic else weights)]


def contrastive_divergence(
    start: Layer, visible: Array, epochs: int, rate: float, monotonic: bool, random: np.random.RandomState
) -> tuple[Layer, list[float]]:
    """A restricted Boltzmann machine trained by CD-1, and its reconstruction error in each epoch.

    These are the risk paper's Equations 8, 9 and 11, with the sigmoid's minus sign restored and the learning
    rate on both terms. The visible values are probabilities, from 0 to 1.
    """
    weights, bias = start.weights.copy(), start.bias.copy()
    visible_bias = -weights @ expit(start(visible)).mean(axis=0)
    errors = []
    for _ in range(epochs):
        for data in np.array_split(random.permutation(visible), -(-len(visible) // _BATCH)):
            hidden = expit(data @ weights + bias)
            rebuilt = expit((random.random_sample(hidden.shape) < hidden) @ weights.T + visible_bias)
            echoed = expit(rebuilt @ weights + bias)
            step = rate / len(data)
            weights += step * (data.T @ hidden - rebuilt.T @ echoed)
            visible_bias += step * (data - rebuilt).sum(axis=0)
            bias += step * (hidden - echoed).sum(axis=0)
            if monotonic:
                np.maximum(weights, 0.0, out=weights)
        expected = expit(expit(visible @ weights + bias) @ weights.T + visible_bias)
        errors.append(float(np.mean((visible - expected) ** 2)))
    return Layer(weights, bias), errors


def running_sum(steps: int) -> Array:
    """The matrix that turns each class's log odds against the one before it into logits."""
    return np.triu(np.ones((steps, steps + 1)), k=1)


def forward(layers: list[Layer], inputs: Array) -> tuple[list[Array], Array]:
    """What each layer reads, and the log probability of each class."""
    read = [inputs]
    for layer in layers[:-1]:
        read.append(expit(layer(read[-1])))
    return read, log_softmax(layers[-1](read[-1]) @ running_sum(len(layers[-1].bias)), axis=1)


def cross_entropy(layers: list[Layer], inputs: Array, wanted: Array) -> tuple[float, list[Layer]]:
    """The summed loss against `wanted` probabilities, and its gradient by back-propagation."""
    read, log_probabilities = forward(layers, inputs)
    error = (np.exp(log_probabilities) - wanted) @ running_sum(len(layers[-1].bias)).T
    gradient: list[Layer] = []
    for layer, below in zip(reversed(layers), reversed(read), strict=True):
        gradient.insert(0, Layer(below.T @ error, error.sum(axis=0)))
        error = error @ layer.weights.T * below * (1 - below)
    return float(-np.sum(wanted * log_probabilities)), gradient


def fine_tune(
    start: list[Layer], inputs: Array, wanted: Array, alpha: float, max_iter: int, monotonic: bool
) -> tuple[list[Layer], list[float]]:
    """Layers fitted by L-BFGS, and the loss a row after each iteration.

    The penalty `alpha` draws them towards `start`, not zero, so a few rows cannot erase what it knows.
    """
    anchor = _flat(start)

    def objective(flat: Array) -> tuple[float, Array]:
        loss, gradient = cross_entropy(_shaped(flat, start), inputs, wanted)
        moved = flat - anchor
        penalty = alpha / 2 * float(moved @ moved)
        return (loss + penalty) / len(inputs), (_flat(gradient) + alpha * moved) / len(inputs)

    least = [Layer(np.zeros_like(layer.weights), np.full_like(layer.bias, -np.inf)) for layer in start]
    losses: list[float] = []
    result = minimize(
        objective,
        anchor,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(_flat(least), np.inf) if monotonic else None,
        callback=lambda intermediate_result: losses.append(float(intermediate_result.fun)),
        options={"maxiter": max_iter},
    )
    return _shaped(result.x, start), losses or [float(result.fun)]


def _flat(layers: list[Layer]) -> Array:
    return np.concatenate([np.vstack([layer.weights, layer.bias]).ravel() for layer in layers])


def _shaped(flat: Array, like: list[Layer]) -> list[Layer]:
    ends = np.cumsum([layer.weights.size + layer.bias.size for layer in like])
    blocks = (
        part.reshape(-1, len(old.bias)) for part, old in zip(np.split(flat, ends[:-1]), like, strict=True)
    )
    return [Layer(block[:-1], block[-1]) for block in blocks]
