"""Estimators that wrap another: to extrapolate along a trend, to undo logarithms, or to screen features.

Screening is the volume paper's: by Spearman's rank correlation, then by variance inflation factors.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.fields import Array, Mask
from runout.learn.methods.common import Classifier, Groups, Regressor, Scaling, varies
from runout.learn.onnx import Graph, Tensor
from runout.learn.validation import Estimator, fitted_copy

# No class is impossible just because no tree voted for it.
_LEAST_PROBABILITY = 1e-3

SIGNIFICANCE = 0.05
MOST_INFLATION = 10.0


class TrendCorrected(Regressor):
    """Fits `trend` (a line, so on logarithms a power law), then `correction` to its residuals.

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


class TrendExtended(Regressor):
    """Predicts by `estimator` inside the fitted range, and follows the slopes of `trend` beyond it."""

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
    """Fits a classifier on standardised features. Beyond their range, its odds follow a logistic line."""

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


def rank_correlations(columns: Array) -> Array:
    """Return Spearman's coefficient between each pair of columns, or 0 for one that never varies."""
    ranks = stats.rankdata(columns, axis=0) * varies(columns)
    scaled = Scaling.standard(ranks)(ranks)
    return np.clip(scaled.T @ scaled / len(columns), -1.0, 1.0)


def spearman(X: Array, y: Array) -> tuple[Array, Array]:
    """Return each feature's rank correlation with the target, and its two-sided p-value."""
    rho = rank_correlations(np.column_stack([X, y]))[-1, :-1]
    freedom = max(len(y) - 2, 1)
    return rho, 2 * stats.t.sf(np.abs(rho) * np.sqrt(freedom / np.maximum(1 - rho**2, 1e-12)), freedom)


def inflation_factors(X: Array) -> Array:
    """Return each feature's 1 / (1 - R2) on the others. It is near 1e12 if they determine it exactly."""
    scaled = Scaling.standard(X)(X)
    correlations = scaled.T @ scaled / len(X)
    np.fill_diagonal(correlations, 1 + 1e-12)
    return np.asarray(np.abs(np.linalg.inv(correlations).diagonal()))


def screen(X: Array, y: Array, most: int | None = None) -> Mask:
    """Select up to `most` features that correlate with the target, strongest first, and none collinear."""
    rho, p_values = spearman(X, y)
    strongest, *others = np.argsort(-np.abs(rho), kind="stable").tolist()
    kept = [strongest]
    for feature in others:
        if p_values[feature] >= SIGNIFICANCE or len(kept) == most:
            break
        if inflation_factors(X[:, [*kept, feature]]).max() <= MOST_INFLATION:
            kept.append(feature)
    return np.isin(np.arange(X.shape[1]), kept)


class Screened(Regressor):
    """Fits `estimator` with zeros for the features that fail screening, so the others keep their places."""

    def __init__(self, estimator: Estimator, most: int | None = None) -> None:
        self.estimator = estimator
        self.most = most

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        # A feature that never varies cannot be judged, and a line may know its slope from elsewhere.
        self.dropped_ = ~screen(X, y, self.most) & varies(X)
        self.estimator_ = fitted_copy(self.estimator, X * ~self.dropped_, y, groups)

    def _predict(self, X: Array) -> Array:
        return np.asarray(self.estimator_.predict(X * ~self.dropped_))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        return graph.estimator(self.estimator_, graph.op("Mul", features, 1.0 - self.dropped_))
