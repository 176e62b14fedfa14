"""The risk paper's deep belief network, as a scikit-learn classifier."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.arrays import Array
from runout.core.errors import ModelError
from runout.core.manifest import GRAPH_FILE
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Classifier
from runout.learn.methods.dbn_layers import (
    Layer,
    contrastive_divergence,
    fine_tune,
    forward,
    random_layers,
    running_sum,
)

# What `to_graph` writes, inside the frame that every export has.
_OPERATORS = r"Gather Sub Div (Gemm Sigmoid )*Gemm MatMul Softmax Concat Identity"
_REHEARSED_ROWS = 2000
_REHEARSAL_ALPHA = 1e-3
# A starting network was sure of other people's labels. It keeps its answers, at this share of its log odds.
_TRUST_IN_START = 0.25


@dataclass(frozen=True)
class Network:
    """A trained network: the min-max scaling of its inputs (the paper's Equation 1), and its layers."""

    low: Array
    span: Array
    layers: list[Layer]

    @classmethod
    def read(cls, folder: Path) -> "Network":
        """The network in a model's folder, from the weights in its ONNX file."""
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
        """The same likeliest classes, with `share` of the log odds."""
        *hidden, last = self.layers
        return Network(self.low, self.span, [*hidden, Layer(share * last.weights, share * last.bias)])

    def scaled(self, features: Array) -> Array:
        """Features as the first layer reads them."""
        return (features - self.low) / self.span

    def probabilities(self, features: Array) -> Array:
        """A row a case and a column a class."""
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
                network = self._rehearsed(self._pretrained(network, rows, random), network, rows, random)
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
        """Each hidden layer trained in turn, on what the one below makes of the rows."""
        visible, layers = network.scaled(rows).clip(0.0, 1.0), []
        for start in network.layers[:-1]:
            layer, errors = contrastive_divergence(
                start, visible, self.pretrain_epochs, self.pretrain_rate, self.monotonic, random
            )
            layers.append(layer)
            self.reconstruction_errors_.append(errors)
            visible = expit(layer(visible))
        return Network(network.low, network.span, [*layers, network.layers[-1]])

    def _rehearsed(
        self, network: Network, teacher: Network, rows: Array, random: np.random.RandomState
    ) -> Network:
        """Pre-training moves the hidden units from under the output layer. This restores its answers."""
        anywhere = teacher.low + teacher.span * random.random_sample((_REHEARSED_ROWS, len(teacher.low)))
        cases = np.vstack([random.permutation(rows)[:_REHEARSED_ROWS], anywhere])
        wanted = teacher.probabilities(cases)
        layers, _ = fine_tune(
            network.layers, network.scaled(cases), wanted, _REHEARSAL_ALPHA, self.max_iter, self.monotonic
        )
        return Network(network.low, network.span, layers)
