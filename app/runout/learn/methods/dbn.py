"""The risk paper's deep belief network: pre-trained by contrastive divergence, then fine-tuned on labels."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_softmax
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.errors import ModelError
from runout.core.fields import Array
from runout.core.learned.manifest import GRAPH_FILE
from runout.learn.methods.common import Classifier
from runout.learn.onnx import Graph, Tensor

_BATCH = 32

# What `to_graph` writes, inside the frame that every export has.
_OPERATORS = r"Gather Sub Div (Gemm Sigmoid )*Gemm MatMul Softmax Concat Identity"
_DISTILLATION_ROWS = 2000
_DISTILLATION_ALPHA = 1e-3
# A starting network was sure of other people's labels. It keeps its answers, at this share of its log odds.
_TRUST_IN_START = 0.25


@dataclass(frozen=True)
class Layer:
    """One layer of a network: weights of shape (inputs, units), and each unit's bias."""

    weights: Array
    bias: Array

    def __call__(self, inputs: Array) -> Array:
        return inputs @ self.weights + self.bias


def random_layers(sizes: list[int], monotonic: bool, random: np.random.RandomState) -> list[Layer]:
    """Return layers of small weights, whose biases put an average input on the sigmoid's steep part."""
    weights = [random.normal(0, inputs**-0.5, (inputs, units)) for inputs, units in pairwise(sizes)]
    return [Layer(w, -0.5 * w.sum(axis=0)) for w in (map(np.abs, weights) if monotonic else weights)]


def contrastive_divergence(
    start: Layer, visible: Array, epochs: int, rate: float, monotonic: bool, random: np.random.RandomState
) -> tuple[Layer, list[float]]:
    """Train a restricted Boltzmann machine by CD-1. Return it, and each epoch's reconstruction error.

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
            hidden_again = expit(rebuilt @ weights + bias)
            step = rate / len(data)
            weights += step * (data.T @ hidden - rebuilt.T @ hidden_again)
            visible_bias += step * (data - rebuilt).sum(axis=0)
            bias += step * (hidden - hidden_again).sum(axis=0)
            if monotonic:
                np.maximum(weights, 0.0, out=weights)
        expected = expit(expit(visible @ weights + bias) @ weights.T + visible_bias)
        errors.append(float(np.mean((visible - expected) ** 2)))
    return Layer(weights, bias), errors


def running_sum(steps: int) -> Array:
    """Return the matrix that turns each class's log odds against the one before it into logits."""
    return np.triu(np.ones((steps, steps + 1)), k=1)


def forward(layers: list[Layer], inputs: Array) -> tuple[list[Array], Array]:
    """Return the input of each layer, and the log probability of each class."""
    read = [inputs]
    for layer in layers[:-1]:
        read.append(expit(layer(read[-1])))
    return read, log_softmax(layers[-1](read[-1]) @ running_sum(len(layers[-1].bias)), axis=1)


def cross_entropy(layers: list[Layer], inputs: Array, wanted: Array) -> tuple[float, list[Layer]]:
    """Return the summed loss against `wanted` probabilities, and its gradient by back-propagation."""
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
    """Fit the layers by L-BFGS. Return them, and the mean loss after each iteration.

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


@dataclass(frozen=True)
class Network:
    """A trained network: the min-max scaling of its inputs (the paper's Equation 1), and its layers."""

    low: Array
    span: Array
    layers: list[Layer]

    @classmethod
    def read(cls, folder: Path) -> "Network":
        """Read the network in a model's folder from the weights in its ONNX file."""
        graph = onnx.load(folder / GRAPH_FILE).graph
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}

        def operands(kind: str) -> list[list[Array]]:
            nodes = (node for node in graph.node if node.op_type == kind)
            return [[constants[name] for name in node.input[1:]] for node in nodes]

        kinds = " ".join(node.op_type for node in graph.node)
        if not re.fullmatch(_OPERATORS, kinds):
            raise ModelError(f"{folder} does not hold a deep belief network to start from.")
        return cls(operands("Sub")[0][0], operands("Div")[0][0], [Layer(*pair) for pair in operands("Gemm")])

    def softened(self, share: float) -> "Network":
        """Return a network with the same likeliest classes, but only `share` of the log odds."""
        *hidden, last = self.layers
        return Network(self.low, self.span, [*hidden, Layer(share * last.weights, share * last.bias)])

    def scaled(self, features: Array) -> Array:
        """Return the features as the first layer reads them."""
        return (features - self.low) / self.span

    def probabilities(self, features: Array) -> Array:
        """Return the probability of each class, with shape (rows, classes)."""
        return np.exp(forward(self.layers, self.scaled(features))[1])


class DeepBeliefNetwork(Classifier):
    """Stacked restricted Boltzmann machines, pre-trained without labels and fine-tuned with them.

    Args:
        hidden: The size of each hidden layer, unless `start` brings its own.
        pretrain_epochs: Passes of contrastive divergence for each layer. With 0 it is a plain network.
        alpha: How firmly fine-tuning is held to the weights that it starts from.
        monotonic: For ordered classes. No weight is negative, so raising an input never lowers the class.
        start: A trained network to continue from. Labels must then be its class codes, 0 upwards, and it
            keeps the classes that the new rows lack.
        ungraded: Rows without a label, which join the pre-training.

    Attributes:
        reconstruction_errors_: For each hidden layer, the error in each epoch of pre-training.
        loss_curve_: The loss after each iteration of fine-tuning.
    """

    def __init__(
        self,
        hidden: tuple[int, ...] = (16, 8),
        *,
        pretrain_epochs: int = 10,
        pretrain_rate: float = 0.1,
        alpha: float = 0.1,
        max_iter: int = 300,
        monotonic: bool = False,
        start: Network | None = None,
        ungraded: Array | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.pretrain_epochs = pretrain_epochs
        self.pretrain_rate = pretrain_rate
        self.alpha = alpha
        self.max_iter = max_iter
        self.monotonic = monotonic
        self.start = start
        self.ungraded = ungraded
        self.random_state = random_state

    def fit(self, X: Array, y: NDArray[Any]) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        random = check_random_state(self.random_state)
        rows = (
            X if self.ungraded is None else np.vstack([X, check_array(self.ungraded, ensure_min_samples=0)])
        )
        self.classes_ = self._classes(y)
        self.reconstruction_errors_: list[list[float]] = []
        if self.start is None:
            sizes = [X.shape[1], *self.hidden, len(self.classes_) - 1]
            low, span = rows.min(axis=0), np.ptp(rows, axis=0)
            blank = Network(low, np.where(span > 0, span, 1.0), random_layers(sizes, self.monotonic, random))
            network = self._pretrained(blank, rows, random)
        else:
            network = self.start.softened(_TRUST_IN_START)
            if len(rows) > len(X) and self.pretrain_epochs:
                network = self._distilled(self._pretrained(network, rows, random), network, rows, random)
        wanted = (y[:, None] == self.classes_).astype(np.float64)
        layers, self.loss_curve_ = fine_tune(
            network.layers, network.scaled(X), wanted, self.alpha, self.max_iter, self.monotonic
        )
        self.network_, self.n_iter_ = Network(network.low, network.span, layers), len(self.loss_curve_)
        return self

    def predict_proba(self, X: Array) -> Array:
        check_is_fitted(self)
        return self.network_.probabilities(validate_data(self, X, dtype=np.float64, reset=False))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        *hidden, last = self.network_.layers
        read = graph.op("Div", graph.op("Sub", features, self.network_.low), self.network_.span)
        for layer in hidden:
            read = graph.op("Sigmoid", graph.op("Gemm", read, layer.weights, layer.bias))
        steps = graph.op("Gemm", read, last.weights, last.bias)
        return graph.op("Softmax", graph.op("MatMul", steps, running_sum(len(last.bias))), axis=1)

    def _classes(self, y: NDArray[Any]) -> NDArray[Any]:
        if self.start is None:
            if len(classes := np.unique(y)) < 2:
                raise ValueError("The rows hold only one class, so there is nothing to tell apart.")
            return classes
        inputs, classes = len(self.start.low), np.arange(len(self.start.layers[-1].bias) + 1)
        if inputs != self.n_features_in_ or not np.isin(y, classes).all():
            raise ValueError(
                f"The starting network takes {inputs} inputs and the classes 0 to {classes[-1]}."
            )
        return classes

    def _pretrained(self, network: Network, rows: Array, random: np.random.RandomState) -> Network:
        """Pre-train each hidden layer in turn, on the output of the one below."""
        visible, layers = network.scaled(rows).clip(0.0, 1.0), []
        for start in network.layers[:-1]:
            layer, errors = contrastive_divergence(
                start, visible, self.pretrain_epochs, self.pretrain_rate, self.monotonic, random
            )
            layers.append(layer)
            self.reconstruction_errors_.append(errors)
            visible = expit(layer(visible))
        return Network(network.low, network.span, [*layers, network.layers[-1]])

    def _distilled(
        self, network: Network, teacher: Network, rows: Array, random: np.random.RandomState
    ) -> Network:
        """Refit a pre-trained network to the teacher's answers, which pre-training has disturbed."""
        anywhere = teacher.low + teacher.span * random.random_sample((_DISTILLATION_ROWS, len(teacher.low)))
        cases = np.vstack([random.permutation(rows)[:_DISTILLATION_ROWS], anywhere])
        wanted = teacher.probabilities(cases)
        layers, _ = fine_tune(
            network.layers, network.scaled(cases), wanted, _DISTILLATION_ALPHA, self.max_iter, self.monotonic
        )
        return Network(network.low, network.span, layers)
