"""Conformal intervals: a model's errors on held-out groups say how wide its bounds must be."""

from collections.abc import Sequence

import numpy as np

from runout.core.arrays import Array

Level = float | Array
DEFAULT_LEVEL = 0.9

# No data can calibrate extrapolation, so this is a stated rule: half a range outside doubles the width.
WIDENING_PER_RANGE = 2.0
# -ln(1 - level) of a level that float64 cannot tell from 1.
_FAR_TAIL = 40.0


class Calibration:
    """The distribution of a model's absolute errors, on the scale where it was fitted.

    Of n sorted errors, the k-th bounds a new one with probability k/(n + 1). Levels above n/(n + 1)
    follow an exponential tail with the errors' mean, which is wider than a Gaussian's.
    """

    def __init__(self, errors: Sequence[float] | Array) -> None:
        widths = np.sort(np.abs(errors))
        count = len(widths)
        rarity = -np.log1p(-np.arange(count + 1) / (count + 1))
        tail = widths[-1] + widths.mean() * (_FAR_TAIL - rarity[-1])
        self.highest_level = count / (count + 1)
        self._rarity = np.append(rarity, _FAR_TAIL)
        self._widths = np.concatenate([[0.0], widths, [tail]])
        self._usual_width = self._half_width(DEFAULT_LEVEL)

    def half_width(self, level: Level) -> Array:
        """The error that is not passed with probability `level`."""
        return (
            self._usual_width
            if isinstance(level, float) and level == DEFAULT_LEVEL
            else self._half_width(level)
        )

    def _half_width(self, level: Level) -> Array:
        return np.asarray(np.interp(-np.log1p(-level), self._rarity, self._widths))

    def exceedance(self, margin: Array) -> Array:
        """The probability that the truth lies more than `margin` above the prediction."""
        one_tail = 0.5 * np.exp(-np.interp(np.abs(margin), self._widths, self._rarity))
        return np.asarray(np.where(margin < 0, 1 - one_tail, one_tail))


def widening(distance: Array) -> Array:
    """The factor by which an interval grows at a distance outside the fitted range."""
    return 1 + WIDENING_PER_RANGE * distance
