"""A physical trend with a learned correction: the shape of every model that must extrapolate."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.validation import Estimator


class TrendCorrected(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits `trend` (a line, so on logarithms a power law), then `correction` to what it leaves.

    Beyond the fitted range the correction keeps the value that it has at the edge. A bare kernel or
    forest goes flat there; this follows the trend.
    """

    def __init__(self, correction: Estimator, trend: Estimator | None = None) -> None:
        self.correction = correction
        self.trend = trend

    def fit(self, X: Array, y: Array, groups: NDArray[Any] | None = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True)
        self.low_, self.high_ = X.min(axis=0), X.max(axis=0)
        self.trend_ = (LinearRegression() if self.trend is None else clone(self.trend)).fit(X, y)
        extra = {"groups": groups} if has_fit_parameter(self.correction, "groups") else {}
        self.correction_ = clone(self.correction).fit(X, y - self.trend_.predict(X), **extra)
        return self

    def predict(self, X: Array) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        return np.asarray(
            self.trend_.predict(X) + self.correction_.predict(np.clip(X, self.low_, self.high_))
        )

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        clipped = graph.op("Min", graph.op("Max", features, self.low_), self.high_)
        return graph.op(
            "Add", graph.estimator(self.trend_, features), graph.estimator(self.correction_, clipped)
        )
