"""A ridge regression whose slopes keep the signs of physics. On logarithms it is a power law."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from runout.core.fields import Array
from runout.learn.methods.common import Groups, Regressor, Scaling, tuning_folds
from runout.learn.onnx import Graph, Tensor

# For each row of data, on standardised features: from plain least squares to a tenth of each slope.
_PENALTIES = np.logspace(-6, 1, 15)
_FOLDS = 5


@dataclass(frozen=True)
class Rule:
    """A constraint on a line: along this `step` in the features, it must rise by `least` or more."""

    step: tuple[float, ...]
    least: float = 0.0


class Line(Regressor):
    """Constrained least squares, with a ridge penalty that is chosen on held-out groups.

    Args:
        rules: Constraints, without which collinear inputs take opposite signs (the volume paper's Eq. 13).
        assumed: A slope for each feature, used only for one that the data never varies.
    """

    def __init__(self, rules: tuple[Rule, ...] = (), assumed: tuple[float, ...] = ()) -> None:
        self.rules = rules
        self.assumed = assumed

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        scaling = Scaling.standard(X)
        scaled = scaling(X)
        self.penalty_ = _best_penalty(scaled, y, groups)
        curvature = scaled.T @ scaled / len(y) + self.penalty_ * np.eye(X.shape[1])
        weights = np.linalg.solve(curvature, scaled.T @ (y - y.mean()) / len(y))
        assumed = np.where(scaling.factor == 0, self.assumed or 0.0, 0.0)
        if self.rules:
            steps = np.array([rule.step for rule in self.rules])
            least = np.array([rule.least for rule in self.rules]) - steps @ assumed
            weights = _nearest_allowed(weights, curvature, steps * scaling.factor, least)
        self.coef_ = weights * scaling.factor + assumed
        self.intercept_ = float(y.mean() - scaling.origin @ self.coef_)

    def _predict(self, X: Array) -> Array:
        return np.asarray(X @ self.coef_ + self.intercept_)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        return graph.op("Gemm", features, self.coef_[:, None], np.array([self.intercept_]))

    def formula(self, names: list[str]) -> str:
        """Return the line as text, given a name for each feature."""
        terms = [
            f"{'-' if slope < 0 else '+'} {abs(slope):.6g} * {name}"
            for slope, name in zip(self.coef_, names, strict=True)
            if abs(slope) > 1e-12
        ]
        return " ".join([f"{self.intercept_:.6g}", *terms])


def _best_penalty(X: Array, y: Array, groups: Groups) -> float:
    errors = np.zeros(len(_PENALTIES))
    for test in tuning_folds(len(y), groups, _FOLDS, np.random.default_rng(0)):
        centre, mean = X[~test].mean(axis=0), y[~test].mean()
        left, strengths, right = np.linalg.svd(X[~test] - centre, full_matrices=False)
        shrunk = strengths / (strengths**2 + _PENALTIES[:, None] * len(left))
        weights = shrunk * ((y[~test] - mean) @ left) @ right
        errors += ((weights @ (X[test] - centre).T + mean - y[test]) ** 2).sum(axis=1)
    return float(_PENALTIES[errors.argmin()])


def _nearest_allowed(weights: Array, curvature: Array, steps: Array, least: Array) -> Array:
    """Return the best-fitting weights with steps @ weights >= least, by least-distance programming."""
    movable = np.abs(steps).max(axis=1) > 1e-9
    steps, shortfall = steps[movable], (least - steps @ weights)[movable]
    if not (shortfall > 0).any():
        return weights
    unwhiten = np.linalg.inv(np.linalg.cholesky(curvature)).T
    system = np.vstack([(steps @ unwhiten).T, shortfall])
    goal = np.eye(len(system))[-1]
    multipliers, distance = nnls(system / np.linalg.norm(system, axis=0), goal)
    if distance < 1e-9:  # The rules contradict each other on the features that vary.
        return weights
    residual = system / np.linalg.norm(system, axis=0) @ multipliers - goal
    return np.asarray(weights - unwhiten @ residual[:-1] / residual[-1])
