"""The volume paper's choice of inputs: Spearman's rank correlation, then variance inflation factors."""

import numpy as np
from scipy import stats

from runout.core.arrays import Array, Mask
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor, Scaling, varies
from runout.learn.validation import Estimator, fitted_copy

SIGNIFICANCE = 0.05
MOST_INFLATION = 10.0


def rank_correlations(columns: Array) -> Array:
    """Spearman's coefficient between each pair of columns; 0 for a column that never varies."""
    ranks = stats.rankdata(columns, axis=0) * varies(columns)
    scaled = Scaling.standard(ranks)(ranks)
    return np.clip(scaled.T @ scaled / len(columns), -1.0, 1.0)


def spearman(X: Array, y: Array) -> tuple[Array, Array]:
    """Each feature's rank correlation with the target, and its two-sided p-value."""
    rho = rank_correlations(np.column_stack([X, y]))[-1, :-1]
    freedom = max(len(y) - 2, 1)
    return rho, 2 * stats.t.sf(np.abs(rho) * np.sqrt(freedom / np.maximum(1 - rho**2, 1e-12)), freedom)


def inflation_factors(X: Array) -> Array:
    """1 / (1 - R2) of each feature on the others; near 1e12 for one that they fix exactly."""
    scaled = Scaling.standard(X)(X)
    correlations = scaled.T @ scaled / len(X)
    np.fill_diagonal(correlations, 1 + 1e-12)
    return np.asarray(np.abs(np.linalg.inv(correlations).diagonal()))


def screen(X: Array, y: Array, most: int | None = None) -> Mask:
    """The features that rise or fall with the target, strongest first, while none repeats the others."""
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
    """Shows `estimator` zeros for the features that fail screening, so that the others keep their places."""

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
