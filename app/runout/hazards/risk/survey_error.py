"""How firm an index's grade is: the chance of each grade if the gully were surveyed again."""

import numpy as np

from runout.core.arrays import Array
from runout.hazards.risk.index import TOP_CLASS, Index, tidy
from runout.hazards.risk.indicators import NAMES

# The standard logistic distribution holds 90% of its mass within this of zero.
_LOGISTIC_90 = np.log(19)
_CLASSES = np.arange(TOP_CLASS + 1.0)
# Turns the chances of reaching each limit into those of each class, once 1 is added to the first.
_LIMITS_TO_CLASSES = np.eye(TOP_CLASS + 1, TOP_CLASS, -1) - np.eye(TOP_CLASS + 1, TOP_CLASS)
# Keeps the working arrays inside the processor's cache.
_GULLIES_PER_BLOCK = 2048


class SurveyError:
    """Independent log-logistic errors on the indicators, carried to the grade without sampling.

    The two heaviest indicators make the score jump, so every pair of their classes is counted. The sum of
    the other eight is taken as normal, with its exact mean and variance.
    """

    def __init__(self, index: Index) -> None:
        factors = np.array([index.indicators[name].survey_error for name in NAMES])
        self._sharpness = (_LOGISTIC_90 / np.log(factors))[:, None, None]
        self._log_limits = np.log(index.limits)[:, :, None]
        self._heavy = heavy = np.argsort(-index.class_values, kind="stable")[:2]
        self._light = np.where(np.isin(np.arange(len(NAMES)), heavy), 0.0, index.class_values)
        pairs = tidy(np.add.outer(*(value * _CLASSES for value in index.class_values[heavy]))).ravel()
        sums = np.unique(pairs)
        self._pairs_to_sums = (sums[:, None] == pairs).astype(np.float64)
        self._needed = (_between_scores(index)[:, None] - sums)[:, :, None]

    def probabilities(self, values: Array) -> Array:
        """A row a grade, from a matrix with a row an indicator."""
        reached = np.zeros((len(self._needed) + 2, values.shape[1]))
        reached[0] = 1.0
        for start in range(0, values.shape[1], _GULLIES_PER_BLOCK):
            block = slice(start, start + _GULLIES_PER_BLOCK)
            reached[1:-1, block] = self._reached(values[:, block])
        return np.asarray((reached[:-1] - reached[1:]).clip(0.0, 1.0))

    def _reached(self, values: Array) -> Array:
        """The chance of reaching each grade above the first."""
        from scipy.special import ndtr

        passed = 1 / (1 + np.exp(self._sharpness * (self._log_limits - np.log(values)[:, None])))
        chances = _LIMITS_TO_CLASSES @ passed
        chances[:, 0] += 1
        mean = _CLASSES @ chances
        spread = np.sqrt(self._light**2 @ np.abs(_CLASSES**2 @ chances - mean**2) + 1e-24)
        first, second = chances[self._heavy]
        sums = self._pairs_to_sums @ (first[:, None] * second).reshape(-1, values.shape[1])
        return np.asarray((sums * ndtr((self._light @ mean - self._needed) / spread)).sum(axis=1))


def _between_scores(index: Index) -> Array:
    """Each grade's limit, moved to midway between the possible scores around it: a continuity correction."""
    scores = np.zeros(1)
    for value in index.class_values:
        # Rounding bounds the count, whatever the weights.
        scores = tidy(np.add.outer(scores, value * _CLASSES)).ravel()
        scores = scores[np.unique(scores.round(5), return_index=True)[1]]
    first = index.grade(scores).searchsorted(np.arange(len(index.grade_limits)) + 1)
    return np.asarray((scores[first - 1] + scores[first]) / 2)
