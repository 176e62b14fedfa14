"""Estimators that answer inside the fitted range, extended beyond it along a line."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Classifier, Groups, Regressor, Scaling
from runout.learn.validation import Estimator, fitted_copy

# No class is impossible just because no tree voted for it.
_LEAST_PROBABILITY = 1e-3


class TrendExtended(Regressor):
    """`estimator` inside the fitted range; from its edge on, the slopes of the line `trend`."""

    def __init__(self, estimator: Estimator, trend: Estimator) -> None:
        self.estimator = estimator
        self.trend = trend

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.low_, self.high_ = X.min(axis=0), X.max(axis=0)
        self.slopes_ = fitted_copy(self.trend, X, y, groups).coef_
        self.estimator_ = fitted_copy(self.estimator, X, y, groups)

    def _predict(self, X: Array) -> Array:
        inside = X.clip(self.low_, self.high_)
        return np.asarray(self.estimator_.predict(inside) + (X - inside) @ self.slopes_)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        inside = graph.clip(features, self.low_, self.high_)
        beyond = graph.op("MatMul", graph.op("Sub", features, inside), self.slopes_[:, None])
        return graph.op("Add", graph.estimator(self.estimator_, inside), beyond)


class OddsExtended(Classifier):
    """A classifier on standardised features; from the range's edge on, its odds follow a logistic line."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Array, y: NDArray[Any], groups: Groups = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.scaling_ = Scaling.standard(X)
        X = self.scaling_(X)
        self.low_, self.high_ = X.min(axis=0), X.max(axis=0)
        slopes = LogisticRegression(max_iter=1000).fit(X, y).coef_.T
        self.slopes_ = np.hstack([np.zeros_like(slopes), slopes]) if slopes.shape[1] == 1 else slopes
        self.estimator_ = fitted_copy(self.estimator, X, y, groups)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Array) -> Array:
        check_is_fitted(self)
        X = self.scaling_(validate_data(self, X, dtype=np.float64, reset=False))
        inside = X.clip(self.low_, self.high_)
        log_odds = np.log(self.estimator_.predict_proba(inside) + _LEAST_PROBABILITY)
        return np.asarray(softmax(log_odds + (X - inside) @ self.slopes_, axis=1))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        scaled = self.scaling_.to_graph(graph, features)
        inside = graph.clip(scaled, self.low_, self.high_)
        floored = graph.op("Add", graph.estimator(self.estimator_, inside), _LEAST_PROBABILITY)
        beyond = graph.op("MatMul", graph.op("Sub", scaled, inside), self.slopes_)
        return graph.op("Softmax", graph.op("Add", graph.op("Log", floored), beyond), axis=1)
