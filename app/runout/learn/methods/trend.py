"""A physical trend with a learned correction: the shape of every model that must extrapolate."""

import numpy as np
from sklearn.linear_model import LinearRegression

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor
from runout.learn.validation import Estimator, fitted_copy


class TrendCorrected(Regressor):
    """Fits `trend` (a line, so on logarithms a power law), then `correction` to what it leaves.

    Beyond the fitted range the correction keeps the value that it has at the edge. A bare kernel or
    forest goes flat there; this follows the trend.
    """

    def __init__(self, correction: Estimator, trend: Estimator | None = None) -> None:
        self.correction = correction
        self.trend = trend

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.low_, self.high_ = X.min(axis=0), X.max(axis=0)
        self.trend_ = fitted_copy(LinearRegression() if self.trend is None else self.trend, X, y, groups)
        self.correction_ = fitted_copy(self.correction, X, y - self.trend_.predict(X), groups)

    def _predict(self, X: Array) -> Array:
        return np.asarray(self.trend_.predict(X) + self.correction_.predict(X.clip(self.low_, self.high_)))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        clipped = graph.clip(features, self.low_, self.high_)
        return graph.op(
            "Add", graph.estimator(self.trend_, features), graph.estimator(self.correction_, clipped)
        )
