"""The papers' shallow networks: the wave paper's sigmoid one, and the risk paper's radial basis one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import MultiOutputMixin
from sklearn.cluster import kmeans_plusplus
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.fields import Array, Mask
from runout.learn.methods.common import Classifier, Groups, Regressor, Scaling, tuning_folds
from runout.learn.onnx import Graph, Tensor

RUNS = 5
# Keeps a neuron from bending sharply round one row. Relative to the squared error of a target from 0 to 1.
_WEIGHT_DECAY = 1e-4


class SigmoidNetwork(MultiOutputMixin, Regressor):  # type: ignore[misc]
    """A network with one hidden layer of sigmoids, min-max scaling and early stopping.

    Each of `hidden_sizes` is run five times, and the size whose three middle runs do best is kept.
    Each run stops early on a different fifth of the groups, and the answer is their mean, so every row
    is learned from. The output neuron is linear: the paper's sigmoid there could never pass the largest
    wave seen. Levenberg-Marquardt steps stand in for its gradient descent, to save epochs.
    Several targets share the hidden layer, as height and amplitude do in the paper's 3-6-2 network.

    Attributes:
        search_: For each hidden size, the mean held-out R2 of its middle runs.
        convergence_: The kept runs' held-out RMSE after each epoch, in the targets' unit.
    """

    def __init__(
        self,
        hidden_sizes: tuple[int, ...] = (2, 4, 6, 8, 10),
        epochs: int = 100,
        patience: int = 6,
        random_state: int = 0,
    ) -> None:
        self.hidden_sizes = hidden_sizes
        self.epochs = epochs
        self.patience = patience
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        random = np.random.default_rng(self.random_state)
        self.scaling_ = Scaling.min_max(X)
        varying = self.scaling_.factor > 0
        y = y.reshape(len(y), -1)
        self.n_outputs_ = y.shape[1]
        least, span = y.min(axis=0), np.where(np.ptp(y, axis=0) > 0, np.ptp(y, axis=0), 1.0)
        inputs, target = _with_bias(self.scaling_(X)[:, varying]), (y - least) / span
        held_out = np.resize(tuning_folds(len(y), groups, RUNS, random), (RUNS, len(y)))
        tried = {
            size: _train(inputs, target, held_out, size, self.epochs, self.patience, random)
            for size in self.hidden_sizes
        }
        self.search_ = {
            size: float(1 - np.sort(runs.errors)[1:-1].mean() / (target.var(axis=0).mean() or 1.0))
            for size, runs in tried.items()
        }
        self.hidden_size_ = max(self.search_, key=self.search_.__getitem__)
        kept = tried[self.hidden_size_]
        self.convergence_ = np.sqrt(kept.curve) * span.mean()

        # The mean of the runs is itself one hidden layer, with their neurons side by side.
        hidden, output = _layers(kept.weights, self.hidden_size_, self.n_outputs_)
        self.hidden_weights_ = np.zeros((X.shape[1], RUNS * self.hidden_size_))
        self.hidden_weights_[varying] = np.hstack(list(hidden[:, :-1]))
        self.hidden_bias_ = hidden[:, -1].ravel()
        self.output_weights_ = output[:, :-1].reshape(-1, self.n_outputs_) * span / RUNS
        self.output_bias_ = output[:, -1].mean(axis=0) * span + least

    def _predict(self, X: Array) -> Array:
        neurons = expit(self.scaling_(X) @ self.hidden_weights_ + self.hidden_bias_)
        outputs = np.asarray(neurons @ self.output_weights_ + self.output_bias_)
        return outputs if self.n_outputs_ > 1 else outputs.ravel()

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        scaled = self.scaling_.to_graph(graph, features)
        neurons = graph.op("Sigmoid", graph.op("Gemm", scaled, self.hidden_weights_, self.hidden_bias_))
        return graph.op("Gemm", neurons, self.output_weights_, self.output_bias_)


@dataclass(frozen=True)
class _Runs:
    """Each run's weights and held-out error at its best epoch, and their mean error by epoch."""

    weights: Array
    errors: Array
    curve: Array


def _with_bias(values: Array) -> Array:
    return np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)


def _layers(weights: Array, size: int, outputs: int) -> tuple[Array, Array]:
    """Split each run's weights into its hidden and its output matrix, whose last rows are the biases."""
    hidden, output = np.split(weights, [-(size + 1) * outputs], axis=1)
    return hidden.reshape(len(weights), -1, size), output.reshape(len(weights), -1, outputs)


def _forward(inputs: Array, hidden: Array, output: Array) -> tuple[Array, Array]:
    neurons = _with_bias(expit(inputs @ hidden))
    return neurons, neurons @ output


def _jacobian(inputs: Array, output: Array, neurons: Array) -> Array:
    """Return the derivative of the outputs with respect to each weight, by run, row and output."""
    bends, outputs = neurons[..., :-1] * (1 - neurons[..., :-1]), output.shape[-1]
    slopes = bends[:, :, None, :] * output[:, None, :-1].mT
    along_hidden = inputs[:, None, :, None] * slopes[..., None, :]
    along_output = neurons[:, :, None, :, None] * np.eye(outputs)[:, None, :]
    layers = [part.reshape(*slopes.shape[:3], -1) for part in (along_hidden, along_output)]
    return np.concatenate(layers, axis=-1)


def _train(
    inputs: Array,
    target: Array,
    held_out: Mask,
    size: int,
    epochs: int,
    patience: int,
    random: np.random.Generator,
) -> _Runs:
    """Train all the runs of one size at once. A run stops after `patience` steps that fail to improve it."""
    outputs = target.shape[1]

    def assess(weights: Array) -> tuple[Array, Array, Array, Array]:
        neurons, predicted = _forward(inputs, *_layers(weights, size, outputs))
        residuals = target - predicted
        squares = np.sum(residuals**2, axis=-1)
        loss = np.sum(squares, axis=1, where=~held_out) + _WEIGHT_DECAY * np.sum(weights**2, axis=1)
        return neurons, residuals, loss, np.mean(squares, axis=1, where=held_out) / outputs

    weights = random.normal(0, 0.1, (RUNS, inputs.shape[1] * size + (size + 1) * outputs))
    # Each neuron starts with its bend inside the cube of inputs.
    slopes = random.normal(0, 4 / np.sqrt(inputs.shape[1]), (RUNS, inputs.shape[1], size))
    slopes[:, -1] = -(slopes * random.random(slopes.shape))[:, :-1].sum(axis=1)
    weights[:, : slopes[0].size] = slopes.reshape(RUNS, -1)

    neurons, residuals, loss, errors = assess(weights)
    best, damping, failures, curve = weights.copy(), np.ones(RUNS), np.zeros(RUNS), []
    identity = np.eye(weights.shape[1])
    for _ in range(epochs):
        jacobian = _jacobian(inputs, _layers(weights, size, outputs)[1], neurons) * ~held_out[..., None, None]
        slope = jacobian.reshape(RUNS, -1, len(identity)).mT
        curvature = slope @ slope.mT + (damping + _WEIGHT_DECAY)[:, None, None] * identity
        descent = slope @ residuals.reshape(RUNS, -1, 1) - _WEIGHT_DECAY * weights[..., None]
        trial = weights + np.linalg.solve(curvature, descent)[..., 0]
        new_neurons, new_residuals, new_loss, new_errors = assess(trial)
        taken = (new_loss < loss) & (failures < patience)
        for state, new in ((weights, trial), (neurons, new_neurons), (residuals, new_residuals)):
            state[taken] = new[taken]
        loss[taken] = new_loss[taken]
        damping = np.where(taken, damping / 4, damping * 4).clip(1e-9, 1e9)
        improved = taken & (new_errors < 0.999 * errors)
        best[improved], errors[improved] = trial[improved], new_errors[improved]
        failures = np.where(improved, 0, failures + np.where(taken, 1, 0.5))
        curve.append(errors.mean())
        if (failures >= patience).all():
            break
    return _Runs(best, errors, np.array(curve))


class RadialBasisClassifier(Classifier):
    """Gaussian neurons on well-spread training rows, then a logistic layer. Standardise its features."""

    def __init__(self, neurons: int = 40, random_state: int = 0) -> None:
        self.neurons = neurons
        self.random_state = random_state

    def fit(self, X: Array, y: NDArray[Any]) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        self.centres_, _ = kmeans_plusplus(X, min(self.neurons, len(X)), random_state=self.random_state)
        self.gamma_ = 0.5 / X.shape[1]
        self.layer_ = LogisticRegression(C=10, max_iter=1000).fit(self._activations(X), y)
        self.classes_ = self.layer_.classes_
        return self

    def predict_proba(self, X: Array) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(self.layer_.predict_proba(self._activations(X)))

    def _activations(self, X: Array) -> Array:
        return np.asarray(rbf_kernel(X, self.centres_, gamma=self.gamma_))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        neurons = graph.gaussian_sum(features, self.centres_, self.gamma_, np.eye(len(self.centres_)))
        return graph.estimator(self.layer_, neurons)
