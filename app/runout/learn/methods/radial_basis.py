"""The radial basis function network with which the risk paper compares its own."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import kmeans_plusplus
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Classifier


class RadialBasisClassifier(Classifier):
    """Gaussian neurons on well-spread training rows, then a logistic layer. Needs standardised features."""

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
