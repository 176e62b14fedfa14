"""The parts of a sparse Gaussian process with Student's t errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, inv, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from runout.core.arrays import Array

# With so few degrees of freedom, a misprinted row pulls on the fit no more than a sound one.
_DEGREES_OF_FREEDOM = 3.0
_REWEIGHTINGS = 12
_USUAL_NOISE = 0.08
# Centres are added until each kernel is reproduced to within this, on the learned scale.
_CENTRE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Kernel:
    """Bumps about `size` high and `length` standard deviations wide; the data then tune both.

    It reads the features at the positions `reads`, or all of them.
    """

    size: float
    length: float
    reads: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Bumps:
    """A kernel as exp(-sum(sharpness (x - centre)^2)) about a few centres.

    `prior` takes independent standard normal numbers to the heights of the bumps.
    """

    sharpness: Array
    centres: Array
    prior: Array

    @classmethod
    def spanning(cls, rows: Array, size: float, sharpness: Array) -> "Bumps":
        """On the rows that a pivoted Cholesky factorisation picks."""
        tolerance = min((_CENTRE_TOLERANCE / size) ** 2, 0.5)
        factor, order, rank, _ = lapack.dpstrf(_gaussian(rows, rows, sharpness), tol=tolerance, lower=1)
        return cls(sharpness, rows[order[:rank] - 1], size * inv(np.tril(factor[:rank, :rank])).T)

    def at(self, rows: Array) -> Array:
        """A column a bump."""
        return _gaussian(rows, self.centres, self.sharpness)

    def along(self, starts: Array, feature: int, steps: Array) -> tuple[Array, Array]:
        """On lines along one feature, a bump is the product of two factors: by line, and by step."""
        others = np.where(np.arange(len(self.sharpness)) == feature, 0.0, self.sharpness)
        by_step = np.exp(-self.sharpness[feature] * (self.centres[:, [feature]] - steps) ** 2)
        return _gaussian(starts, self.centres, others), by_step


def spread_of(rows: Array) -> Array:
    """Each feature's standard deviation, or 1 where it is constant."""
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)


def tune(
    kernels: Sequence[Kernel], rows: Array, linear: Array, y: Array, doubt: Array
) -> tuple[list[Bumps], float]:
    """The kernels and the noise of greatest marginal likelihood, held loosely to their starting values.

    `linear` is a further basis with a unit prior, and `doubt` each row's relative variance.
    """
    spread = spread_of(rows)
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
        factor = cho_factor(fixed + sum(covariances) + np.diag(noise**2 * doubt))
        precision = cho_solve(factor, identity)
        solved = precision @ y
        pull = precision - np.outer(solved, solved)
        gradient = []
        for part, gap, covariance in zip(parts, gaps, covariances, strict=True):
            weighted = pull * covariance
            gradient += [weighted.sum(), *(0.5 * np.tensordot(weighted, gap, 2) / part[1:] ** 2)]
        value = 0.5 * y @ solved + np.log(np.diag(factor[0])).sum() + 0.25 * np.sum((logs - start) ** 2)
        return value, np.array([*gradient, np.diag(pull) @ doubt * noise**2]) + 0.5 * (logs - start)

    best = minimize(loss, start, jac=True, bounds=[(-4, 4)] * len(start), options={"maxiter": 30}).x
    *parts, (noise,) = np.split(np.exp(best), splits)
    bumps = []
    for part, read in zip(parts, reads, strict=True):
        sharpness = np.zeros(len(spread))
        sharpness[read] = 0.5 / (part[1:] * spread[read]) ** 2
        bumps.append(Bumps.spanning(rows, part[0], sharpness))
    return bumps, noise


def robust_posterior(basis: Array, y: Array, noise: float) -> tuple[Array, Array, Array]:
    """Weights with a unit prior, a square root of their covariance, and each row's relative variance."""
    doubt = np.ones(len(y))
    for _ in range(_REWEIGHTINGS):
        trust = 1 / (doubt * noise**2)
        factor = cholesky(basis.T * trust @ basis + np.eye(basis.shape[1]))
        weights = cho_solve((factor, False), basis.T @ (trust * y))
        doubt = (_DEGREES_OF_FREEDOM + ((basis @ weights - y) / noise) ** 2) / (_DEGREES_OF_FREEDOM + 1)
    return weights, inv(factor), doubt


def _gaussian(rows: Array, centres: Array, sharpness: Array) -> Array:
    scale = np.sqrt(sharpness)
    return np.asarray(np.exp(-cdist(rows * scale, centres * scale, "sqeuclidean")))
