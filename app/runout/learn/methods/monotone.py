"""A Gaussian process that discounts outliers, keeps to physical trends, and exports as a few centres."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.arrays import Array, Indices
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.process import Bumps, Kernel, robust_posterior, spread_of, tune

_PASSES = 3
# The trends are checked on lines across the range: through each row, near it, and anywhere.
_LINES, _STEPS = 3000, 120
_ROUNDS, _DIPS_A_ROUND, _DIP_TOLERANCE = 40, 60, 0.003


@dataclass(frozen=True)
class Monotony:
    """What physics promises.

    Attributes:
        signs: 1 where the value must rise with a feature, -1 where it must fall, 0 where it is free.
        slack: How far it may dip against that, from any point to any later one.
        least_slopes: By a feature's position, a slope that it must keep on the whole, so that no dip is long.
    """

    signs: Sequence[int]
    slack: float = 0.0
    least_slopes: Mapping[int, float] = field(default_factory=dict)


class MonotoneProcess(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A line plus Gaussian kernels, each with its own length along each feature.

    Args:
        slopes: Each feature's physical trend: the line's prior, and the slope outside the fitted range.
        firmness: How far the line is expected to stray from `slopes`, over one standard deviation.
        slopes_below: The slopes below the fitted range, if they differ.
    """

    def __init__(
        self,
        slopes: Sequence[float],
        kernels: Sequence[Kernel],
        monotony: Monotony | None = None,
        firmness: float = 0.5,
        slopes_below: Sequence[float] | None = None,
    ) -> None:
        self.slopes = slopes
        self.kernels = kernels
        self.monotony = monotony
        self.firmness = firmness
        self.slopes_below = slopes_below

    def fit(self, X: Array, y: Array) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True)
        self.low_, self.high_, self.mean_ = X.min(axis=0), X.max(axis=0), X.mean(axis=0)
        centred = X - self.mean_
        left = y - centred @ self.slopes
        line = block_diag(10.0, np.diag(self.firmness / spread_of(X)))
        linear = np.column_stack([np.ones(len(X)), centred]) @ line
        # Outliers would pass for noise or for sharp bumps, so each pass tunes with the last one's doubts.
        doubt = np.ones(len(X))
        for _ in range(_PASSES):
            self.bumps_: list[Bumps]
            self.bumps_, noise = tune(self.kernels, centred, linear, left, doubt)
            prior = block_diag(line, *(bumps.prior for bumps in self.bumps_))
            weights, root, doubt = robust_posterior(self._basis(centred) @ prior, left, noise)
        self.weights_ = prior @ weights
        self.weights_[1 : 1 + X.shape[1]] += self.slopes
        if self.monotony:
            self._remove_dips(self.monotony, self._line_starts(centred), prior @ root)
        return self

    def predict(self, X: Array) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        above, below = np.maximum(X - self.high_, 0.0), np.minimum(X - self.low_, 0.0)
        inside = self._basis(np.clip(X, self.low_, self.high_) - self.mean_) @ self.weights_
        return np.asarray(inside + above @ self.slopes + below @ (self.slopes_below or self.slopes))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        raised = graph.op("Max", features, self.low_)
        clipped = graph.op("Min", raised, self.high_)
        above, below = np.array(self.slopes), np.array(self.slopes_below or self.slopes)
        intercept, inside, *heights = self._parts()
        # below (x - raised) + above (raised - clipped) + inside (clipped - mean), as one product.
        slopes = np.concatenate([below, above - below, inside - above])[:, None]
        stages = graph.op("Concat", features, raised, clipped, axis=1)
        terms = [graph.op("Gemm", stages, slopes, intercept - inside @ self.mean_)]
        for bumps, weights in zip(self.bumps_, heights, strict=True):
            centres = bumps.centres + self.mean_
            terms.append(graph.gaussian_sum(clipped, centres, bumps.sharpness, weights[:, None], single=True))
        return graph.op("Sum", *terms)

    def _basis(self, centred: Array) -> Array:
        return np.hstack([np.ones((len(centred), 1)), centred, *(bumps.at(centred) for bumps in self.bumps_)])

    def _parts(self) -> list[Array]:
        """The weights of the intercept, of the line, and of each kernel's bumps."""
        sizes = [1, len(self.mean_), *(len(bumps.centres) for bumps in self.bumps_)]
        return np.split(self.weights_, np.cumsum(sizes)[:-1])

    def _line_starts(self, centred: Array) -> Array:
        random, low, high = np.random.default_rng(0), centred.min(axis=0), centred.max(axis=0)
        near = random.normal(random.choice(centred, _LINES // 2), 0.1 * centred.std(axis=0))
        anywhere = low + random.uniform(-0.1, 1.1, near.shape) * (high - low)
        return np.clip(np.vstack([centred, near, anywhere]), low, high)

    def _remove_dips(self, monotony: Monotony, starts: Array, root: Array) -> None:
        """Move to the likeliest weights at which no line dips too far. `root` is their covariance's.

        Each round adds the worst dips as constraints, and solves Lawson and Hanson's least-distance problem.
        """
        walks = []
        for feature in np.flatnonzero(monotony.signs).tolist():
            steps = np.linspace(starts[:, feature].min(), starts[:, feature].max(), _STEPS)
            steps = steps[:: monotony.signs[feature]]
            walks.append((feature, steps, [bumps.along(starts, feature, steps) for bumps in self.bumps_]))
        free, rises, needs = self.weights_, np.empty((0, len(root))), np.empty(0)
        for _ in range(_ROUNDS):
            _, line, *heights = self._parts()
            known = len(needs)
            for feature, steps, factors in walks:
                least = monotony.least_slopes.get(feature, 0.0) * steps
                values = np.tile(line[feature] * steps - least, (len(starts), 1))
                for (across, along), weights in zip(factors, heights, strict=True):
                    values += across * weights @ along
                rows, peaks, troughs = _worst_dips(values, monotony.slack + _DIP_TOLERANCE)
                before, after = starts[rows], starts[rows]
                before[:, feature], after[:, feature] = steps[peaks], steps[troughs]
                rises = np.vstack([rises, self._basis(after) - self._basis(before)])
                needs = np.append(needs, least[troughs] - least[peaks] - monotony.slack)
            if len(needs) == known:
                return
            moves, shortfall = rises @ root, needs - rises @ free
            pulls, _ = nnls(np.vstack([moves.T, shortfall]), np.append(np.zeros(len(free)), 1.0))
            self.weights_ = free + root @ (moves.T @ pulls) / (1 - shortfall @ pulls)
            rises, needs = rises[pulls > 0], needs[pulls > 0]


def _worst_dips(values: Array, allowed: float) -> tuple[Indices, Indices, Indices]:
    """The rows that fall furthest beyond what is allowed, and the columns where each fall starts and ends."""
    dips = np.maximum.accumulate(values, axis=1) - values
    deepest = dips.max(axis=1)
    rows = np.argsort(-deepest)[: np.count_nonzero(deepest > allowed)]
    # The very worst are mostly neighbours, so a round also takes some of the rest.
    rows = rows[:: max(1, len(rows) // _DIPS_A_ROUND)]
    troughs = dips[rows].argmax(axis=1)
    peaks = np.where(np.arange(_STEPS) < troughs[:, None], values[rows], -np.inf).argmax(axis=1)
    return rows, peaks, troughs
