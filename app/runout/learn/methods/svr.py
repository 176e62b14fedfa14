"""Support vector regression with a Gaussian kernel, with default settings or tuned by grey wolves."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sklearn
from scipy.spatial.distance import cdist
from sklearn.svm import SVR

from runout.core.fields import Array, Mask
from runout.learn.methods.common import Groups, Regressor, Scaling, tuning_folds
from runout.learn.onnx import Graph, Tensor

# The cost at a position. It may give up, and return infinity, once that is sure to pass the second argument.
Cost = Callable[[Array, float], float]

_LEADERS = 3
# The paper draws the exponent from [0, 3], but its Eq. 12 has no real value above 2 and overflows near 0.
_LEVY_EXPONENTS = (0.3, 2.0)
_LEVY_SCALE = 0.01


# Base-10 logarithms of the penalty C, and of the kernel's gamma times the number of features.
SEARCH_LOW = np.array([-2.0, -2.0])
SEARCH_HIGH = np.array([2.0, 1.0])
# Settings this close differ by far less than the noise of a cross-validated error.
_SEARCH_STEP = 0.025
# The search costs the square of the rows or more, and a sample finds much the same settings.
_MOST_ROWS_TO_TUNE = 400


class ScaledSVR(Regressor):
    """scikit-learn's SVR with its usual settings, on standardised features and target."""

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.scaling_ = Scaling.standard(X)
        self.mean_, self.spread_ = float(y.mean()), float(y.std()) or 1.0
        X, y = self.scaling_(X), (y - self.mean_) / self.spread_
        varying = int(np.count_nonzero(self.scaling_.factor)) or 1
        penalty, gamma = 10 ** self._settings(X / math.sqrt(varying), y, groups)
        self.svr_ = SVR(C=penalty, gamma=gamma / varying).fit(X, y)

    def _settings(self, X: Array, y: Array, groups: Groups) -> Array:
        return np.zeros(2)

    def _predict(self, X: Array) -> Array:
        return np.asarray(self.svr_.predict(self.scaling_(X)) * self.spread_ + self.mean_)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        standard = graph.estimator(self.svr_, self.scaling_.to_graph(graph, features))
        return graph.op("Add", graph.op("Mul", standard, self.spread_), self.mean_)


class GreyWolfSVR(ScaledSVR):
    """The volume paper's GWO-SVR, or with `levy` its IGWO-SVR.

    The paper's wolves chase the training error, which rewards overfitting; these chase the error on
    held-out groups. `convergence_` is its root after each round, in the target's unit.
    """

    def __init__(
        self, levy: bool = True, wolves: int = 10, rounds: int = 20, folds: int = 5, random_state: int = 0
    ) -> None:
        self.levy = levy
        self.wolves = wolves
        self.rounds = rounds
        self.folds = folds
        self.random_state = random_state

    def _settings(self, X: Array, y: Array, groups: Groups) -> Array:
        random = np.random.default_rng(self.random_state)
        rows = np.sort(random.permutation(len(y))[:_MOST_ROWS_TO_TUNE])
        folds = tuning_folds(len(rows), None if groups is None else groups[rows], self.folds, random)
        error = HeldOutError(X[rows], y[rows], folds)
        centre, radius = (SEARCH_HIGH + SEARCH_LOW) / 2, (SEARCH_HIGH - SEARCH_LOW) / 2
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            found = grey_wolf_search(
                lambda position, to_beat: error(centre + radius * position, to_beat),
                _SEARCH_STEP / radius,
                self.wolves,
                self.rounds,
                self.levy,
                random,
            )
        self.convergence_ = np.sqrt(found.costs) * self.spread_
        return np.asarray(centre + radius * found.best)


class HeldOutError:
    """Computes an SVR's cross-validated mean squared error from log10 of its C and gamma.

    The distances between rows are worked out only once. A call returns infinity as soon as it passes
    `to_beat`.
    """

    def __init__(self, X: Array, y: Array, folds: Mask) -> None:
        distances = cdist(X, X, "sqeuclidean")
        self._rows = len(y)
        self._folds = [
            (distances[np.ix_(~test, ~test)], y[~test], distances[np.ix_(test, ~test)], y[test])
            for test in folds
        ]

    def __call__(self, settings: Array, to_beat: float = math.inf) -> float:
        penalty, gamma = 10**settings
        svr, error = SVR(kernel="precomputed", C=penalty), 0.0
        for among, known, across, unseen in self._folds:
            svr.fit(np.exp(-gamma * among), known)
            predicted = np.exp(-gamma * across[:, svr.support_]) @ svr.dual_coef_[0] + svr.intercept_
            error += float(np.sum((predicted - unseen) ** 2)) / self._rows
            if error > to_beat:
                return math.inf
        return error


@dataclass(frozen=True)
class SearchResult:
    """The best position found, and the least cost after each round."""

    best: Array
    costs: Array


def grey_wolf_search(
    cost: Cost, spacing: Array, wolves: int, rounds: int, levy: bool, random: np.random.Generator
) -> SearchResult:
    """Minimise a cost over the cube from -1 to 1, on a grid with this `spacing` in each dimension.

    Only the three leaders steer the pack, so a wolf's cost matters only if it could be among them, and no
    grid point is evaluated twice. A converging pack therefore costs almost nothing. With `levy`, each move
    ends with the volume paper's Levy flight.
    """
    pack = random.uniform(-1, 1, (wolves, len(spacing)))
    visited: set[tuple[int, ...]] = set()
    ranking: list[tuple[float, tuple[int, ...]]] = []
    costs = []
    for reach in np.linspace(2, 0, rounds):
        for point in map(tuple, np.rint(pack / spacing).astype(int).tolist()):
            if point not in visited:
                visited.add(point)
                to_beat = ranking[-1][0] if len(ranking) == _LEADERS else math.inf
                ranking = sorted([*ranking, (cost(spacing * point, to_beat), point)])[:_LEADERS]
        costs.append(ranking[0][0])
        leaders = spacing * np.array([point for _, point in ranking])[:, None]
        # Eqs. 4 to 8, where each leader has its own A and C.
        a, c = random.random((2, len(leaders), *pack.shape))
        pack = (leaders - reach * (2 * a - 1) * np.abs(2 * c * leaders - pack)).mean(axis=0)
        if levy:
            pack -= _LEVY_SCALE * levy_steps(pack.shape, random) * (pack - leaders[0])
        pack = pack.clip(-1, 1)
    return SearchResult(spacing * ranking[0][1], np.array(costs))


def levy_steps(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Draw heavy-tailed steps (the volume paper's Eqs. 10 to 12), with one random exponent for them all."""
    beta = random.uniform(*_LEVY_EXPONENTS)
    above = math.gamma(1 + beta) * math.sin(math.pi * beta / 2)
    below = math.gamma((1 + beta) / 2) * beta * 2 ** ((beta - 1) / 2)
    u, v = random.standard_normal((2, *shape))
    return np.asarray(u * (above / below / np.abs(v)) ** (1 / beta))
