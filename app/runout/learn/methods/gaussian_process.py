"""A sparse Gaussian process with Student's t errors, which discounts outliers and keeps to trends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, cholesky, inv, lapack
from scipy.optimize import minimize, nnls
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from runout.core.fields import Array, Indices
from runout.learn.onnx import Graph, Tensor

# With so few degrees of freedom, a misprinted row pulls on the fit no more than a sound one.
_DEGREES_OF_FREEDOM = 3.0
_REWEIGHTINGS = 12
_USUAL_NOISE = 0.08
# Centres are added until each kernel is reproduced to within this, on the learned scale.
_CENTRE_TOLERANCE = 0.03

_PASSES = 3
# The trends are checked on lines across the range: through each row, near it, and anywhere.
_LINES, _STEPS = 3000, 120
_ROUNDS, _DIPS_A_ROUND, _DIP_TOLERANCE = 40, 60, 0.003


@dataclass(frozen=True)
class Kernel:
    """The starting values of a squared-exponential kernel, which the data then tune.

    `size` is its amplitude on the learned scale, and `length` its length scale in standard deviations of a
    feature. It reads the features at the positions `reads`, or all of them.
    """

    size: float
    length: float
    reads: tuple[int, ...] | None = None


@dataclass(frozen=True)
class SparseKernel:
    """A tuned kernel, approximated by basis functions exp(-sum(gamma (x - centre)^2)) at a few centres.

    The matrix `prior` maps independent standard normal numbers to the weights of the basis functions.
    """

    gamma: Array
    centres: Array
    prior: Array

    @classmethod
    def spanning(cls, rows: Array, size: float, gamma: Array) -> "SparseKernel":
        """Approximate a kernel with centres at the rows that a pivoted Cholesky factorisation picks."""
        tolerance = min((_CENTRE_TOLERANCE / size) ** 2, 0.5)
        factor, order, rank, _ = lapack.dpstrf(_gaussian(rows, rows, gamma), tol=tolerance, lower=1)
        return cls(gamma, rows[order[:rank] - 1], size * inv(np.tril(factor[:rank, :rank])).T)

    def at(self, rows: Array) -> Array:
        """Return the basis functions at these rows, with shape (rows, centres)."""
        return _gaussian(rows, self.centres, self.gamma)

    def along(self, starts: Array, feature: int, steps: Array) -> tuple[Array, Array]:
        """Return the basis functions on lines along one feature, as two factors: by line, and by step."""
        others = np.where(np.arange(len(self.gamma)) == feature, 0.0, self.gamma)
        by_step = np.exp(-self.gamma[feature] * (self.centres[:, [feature]] - steps) ** 2)
        return _gaussian(starts, self.centres, others), by_step


def _spread_of(rows: Array) -> Array:
    """Return each feature's standard deviation, or 1 where it is constant."""
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)


def tune(
    kernels: Sequence[Kernel], rows: Array, linear: Array, y: Array, variances: Array
) -> tuple[list[SparseKernel], float]:
    """Return the kernels and noise of greatest marginal likelihood, held loosely to their starting values.

    `linear` is a further basis with a unit prior. `variances` has each row's relative noise variance.
    """
    spread = _spread_of(rows)
    reads = [list(kernel.reads or range(rows.shape[1])) for kernel in kernels]
    gaps = [((rows[:, None, read] - rows[None, :, read]) / spread[read]) ** 2 for read in reads]
    starts = [
        [kernel.size] + [kernel.length] * len(read) for kernel, read in zip(kernels, reads, strict=True)
    ]
    start = np.log(np.concatenate([*starts, [_USUAL_NOISE]]))
    splits = np.cumsum([len(part) for part in starts], dtype=int)
    fixed, identity = linear @ linear.T, np.eye(len(y))

    def loss(logs: Array) -> tuple[float, Array]:
        *parts, (noise,) = np.split(np.exp(logs), splits)
        covariances = [
            p[0] ** 2 * np.exp(gap @ (-0.5 / p[1:] ** 2)) for p, gap in zip(parts, gaps, strict=True)
        ]
        factor = cho_factor(fixed + sum(covariances) + np.diag(noise**2 * variances))
        precision = cho_solve(factor, identity)
        solved = precision @ y
        sensitivity = precision - np.outer(solved, solved)
        gradient = []
        for part, gap, covariance in zip(parts, gaps, covariances, strict=True):
            weighted = sensitivity * covariance
            gradient += [weighted.sum(), *(0.5 * np.tensordot(weighted, gap, 2) / part[1:] ** 2)]
        value = 0.5 * y @ solved + np.log(np.diag(factor[0])).sum() + 0.25 * np.sum((logs - start) ** 2)
        return value, np.array([*gradient, np.diag(sensitivity) @ variances * noise**2]) + 0.5 * (
            logs - start
        )

    best = minimize(loss, start, jac=True, bounds=[(-4, 4)] * len(start), options={"maxiter": 30}).x
    *parts, (noise,) = np.split(np.exp(best), splits)
    tuned = []
    for part, read in zip(parts, reads, strict=True):
        gamma = np.zeros(len(spread))
        gamma[read] = 0.5 / (part[1:] * spread[read]) ** 2
        tuned.append(SparseKernel.spanning(rows, part[0], gamma))
    return tuned, noise


def robust_posterior(basis: Array, y: Array, noise: float) -> tuple[Array, Array, Array]:
    """Fit weights with a unit prior under Student's t errors, by iteratively reweighted least squares.

    Return the weights, a square root of their covariance, and each row's relative variance.
    """
    variances = np.ones(len(y))
    for _ in range(_REWEIGHTINGS):
        precision = 1 / (variances * noise**2)
        factor = cholesky(basis.T * precision @ basis + np.eye(basis.shape[1]))
        weights = cho_solve((factor, False), basis.T @ (precision * y))
        variances = (_DEGREES_OF_FREEDOM + ((basis @ weights - y) / noise) ** 2) / (_DEGREES_OF_FREEDOM + 1)
    return weights, inv(factor), variances


def _gaussian(rows: Array, centres: Array, gamma: Array) -> Array:
    scale = np.sqrt(gamma)
    return np.asarray(np.exp(-cdist(rows * scale, centres * scale, "sqeuclidean")))


@dataclass(frozen=True)
class Monotonicity:
    """The physical trends to which a fit is constrained.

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
        monotonicity: Monotonicity | None = None,
        firmness: float = 0.5,
        slopes_below: Sequence[float] | None = None,
    ) -> None:
        self.slopes = slopes
        self.kernels = kernels
        self.monotonicity = monotonicity
        self.firmness = firmness
        self.slopes_below = slopes_below

    def fit(self, X: Array, y: Array) -> Self:
        # In one memory order the same rows give the same bits, so a graph computes two such fits once.
        X, y = validate_data(self, X, y, y_numeric=True, order="C")
        self.low_, self.high_, self.mean_ = X.min(axis=0), X.max(axis=0), X.mean(axis=0)
        centred = X - self.mean_
        residuals = y - centred @ self.slopes
        line = block_diag(10.0, np.diag(self.firmness / _spread_of(X)))
        linear = np.column_stack([np.ones(len(X)), centred]) @ line
        # Outliers would pass for noise or for fine detail, so each pass tunes with the last one's variances.
        variances = np.ones(len(X))
        for _ in range(_PASSES):
            self.kernels_: list[SparseKernel]
            self.kernels_, noise = tune(self.kernels, centred, linear, residuals, variances)
            prior = block_diag(line, *(kernel.prior for kernel in self.kernels_))
            weights, root, variances = robust_posterior(self._basis(centred) @ prior, residuals, noise)
        self.weights_ = prior @ weights
        self.weights_[1 : 1 + X.shape[1]] += self.slopes
        if self.monotonicity:
            self._remove_dips(self.monotonicity, self._line_starts(centred), prior @ root)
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
        intercept, inside, *kernel_weights = self._parts()
        # below (x - raised) + above (raised - clipped) + inside (clipped - mean), as one product.
        slopes = np.concatenate([below, above - below, inside - above])[:, None]
        stages = graph.op("Concat", features, raised, clipped, axis=1)
        terms = [graph.op("Gemm", stages, slopes, intercept - inside @ self.mean_)]
        for kernel, weights in zip(self.kernels_, kernel_weights, strict=True):
            centres = kernel.centres + self.mean_
            terms.append(graph.gaussian_sum(clipped, centres, kernel.gamma, weights[:, None], single=True))
        return graph.op("Sum", *terms)

    def _basis(self, centred: Array) -> Array:
        return np.hstack(
            [np.ones((len(centred), 1)), centred, *(kernel.at(centred) for kernel in self.kernels_)]
        )

    def _parts(self) -> list[Array]:
        """Return the weights of the intercept, of the line, and of each kernel's basis functions."""
        sizes = [1, len(self.mean_), *(len(kernel.centres) for kernel in self.kernels_)]
        return np.split(self.weights_, np.cumsum(sizes)[:-1])

    def _line_starts(self, centred: Array) -> Array:
        random, low, high = np.random.default_rng(0), centred.min(axis=0), centred.max(axis=0)
        near = random.normal(random.choice(centred, _LINES // 2), 0.1 * centred.std(axis=0))
        anywhere = low + random.uniform(-0.1, 1.1, near.shape) * (high - low)
        return np.clip(np.vstack([centred, near, anywhere]), low, high)

    def _remove_dips(self, monotonicity: Monotonicity, starts: Array, root: Array) -> None:
        """Move to the likeliest weights at which no line dips too far against its trend.

        `root` is a square root of the weights' covariance. Each round adds the worst dips as constraints, and
        solves Lawson and Hanson's least-distance problem.
        """
        walks = []
        for feature in np.flatnonzero(monotonicity.signs).tolist():
            steps = np.linspace(starts[:, feature].min(), starts[:, feature].max(), _STEPS)
            steps = steps[:: monotonicity.signs[feature]]
            walks.append((feature, steps, [kernel.along(starts, feature, steps) for kernel in self.kernels_]))
        free, rises, needs = self.weights_, np.empty((0, len(root))), np.empty(0)
        for _ in range(_ROUNDS):
            _, line, *kernel_weights = self._parts()
            known = len(needs)
            for feature, steps, factors in walks:
                least = monotonicity.least_slopes.get(feature, 0.0) * steps
                values = np.tile(line[feature] * steps - least, (len(starts), 1))
                for (across, along), weights in zip(factors, kernel_weights, strict=True):
                    values += across * weights @ along
                rows, peaks, troughs = _worst_dips(values, monotonicity.slack + _DIP_TOLERANCE)
                before, after = starts[rows], starts[rows]
                before[:, feature], after[:, feature] = steps[peaks], steps[troughs]
                rises = np.vstack([rises, self._basis(after) - self._basis(before)])
                needs = np.append(needs, least[troughs] - least[peaks] - monotonicity.slack)
            if len(needs) == known:
                return
            moves, shortfall = rises @ root, needs - rises @ free
            multipliers, _ = nnls(np.vstack([moves.T, shortfall]), np.append(np.zeros(len(free)), 1.0))
            self.weights_ = free + root @ (moves.T @ multipliers) / (1 - shortfall @ multipliers)
            rises, needs = rises[multipliers > 0], needs[multipliers > 0]


def _worst_dips(values: Array, allowed: float) -> tuple[Indices, Indices, Indices]:
    """Return the rows that fall furthest beyond `allowed`, and where each fall starts and ends."""
    dips = np.maximum.accumulate(values, axis=1) - values
    deepest = dips.max(axis=1)
    rows = np.argsort(-deepest)[: np.count_nonzero(deepest > allowed)]
    # The very worst are mostly neighbours, so a round also takes some of the rest.
    rows = rows[:: max(1, len(rows) // _DIPS_A_ROUND)]
    troughs = dips[rows].argmax(axis=1)
    peaks = np.where(np.arange(_STEPS) < troughs[:, None], values[rows], -np.inf).argmax(axis=1)
    return rows, peaks, troughs
