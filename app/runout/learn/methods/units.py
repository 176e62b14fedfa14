"""Lets an estimator work on quantities themselves, where a task hands it their logarithms."""

import numpy as np

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor
from runout.learn.validation import Estimator, fitted_copy


class InNaturalUnits(Regressor):
    """Undoes the logarithm of the features at the positions `logged`, and of the target if `log_target`.

    An amount may then come out negative, so it is held at the least that was measured.
    """

    def __init__(self, estimator: Estimator, logged: tuple[int, ...] = (), log_target: bool = False) -> None:
        self.estimator = estimator
        self.logged = logged
        self.log_target = log_target

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.logged_ = np.isin(np.arange(X.shape[1]), self.logged)
        y = np.exp(y) if self.log_target else y
        self.least_ = float(y.min())
        self.estimator_ = fitted_copy(self.estimator, self._natural(X), y, groups)

    def _natural(self, X: Array) -> Array:
        return np.exp(X, out=X.copy(), where=self.logged_)

    def _predict(self, X: Array) -> Array:
        predicted: Array = self.estimator_.predict(self._natural(X))
        return np.log(np.maximum(predicted, self.least_)) if self.log_target else predicted

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        natural = graph.op("Where", self.logged_, graph.op("Exp", features), features)
        predicted = graph.estimator(self.estimator_, natural)
        return graph.op("Log", graph.op("Max", predicted, self.least_)) if self.log_target else predicted
