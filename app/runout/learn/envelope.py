"""Fits the ellipsoid by which a head checks all its features at once."""

import numpy as np
from sklearn.covariance import LedoitWolf

from runout.core.arrays import Array
from runout.core.ranges import Envelope
from runout.learn.validation import Problem

# A new row leaves each range with probability 2/(n + 1), so with many features most rows would leave one.
MOST_SEPARATE_RANGES = 20
# The share of new rows, from the same source as the data, that an envelope should hold.
_COVERAGE = 0.98


def fit_envelope(problem: Problem, folds: int, seed: int) -> Envelope:
    """The smallest ellipsoid of the features' own shape that holds nearly every new row.

    Rows lie closer to an ellipsoid that was fitted to them, so groups are held out to size it. Beside
    separate ranges it also holds every row; as the only check, it must not be stretched by an odd one.
    """
    features, held_out = problem.features, np.zeros(len(problem.values))
    for train, test in problem.splits(folds, seed):
        centre, whitening = _whitened(features[train])
        held_out[test] = np.linalg.norm((features[test] - centre) @ whitening, axis=1)
    centre, whitening = _whitened(features)
    radius = np.quantile(held_out, _COVERAGE, method="lower")
    if features.shape[1] <= MOST_SEPARATE_RANGES:
        radius = max(radius, np.linalg.norm((features - centre) @ whitening, axis=1).max())
    whitening /= radius
    return Envelope(tuple(centre.tolist()), tuple(map(tuple, whitening.tolist())))


def _whitened(features: Array) -> tuple[Array, Array]:
    centre, spread = features.mean(axis=0), features.std(axis=0)
    spread[np.ptp(features, axis=0) == 0] = 1.0
    # Shrinkage keeps the covariance invertible when features outnumber rows; the floor, when rows are two.
    covariance = LedoitWolf(store_precision=False).fit((features - centre) / spread).covariance_
    precision = np.linalg.inv(covariance + 1e-6 * np.eye(len(centre)))
    return centre, np.linalg.cholesky(precision) / spread[:, None]
