"""Conformal intervals: a model's errors on held-out groups say how wide its bounds must be."""

from collections.abc import Sequence

import numpy as np

from runout.core.arrays import Array, Indices

Level = float | Array
DEFAULT_LEVEL = 0.9

# No data can calibrate extrapolation, so this is a stated rule: half a range outside doubles the width.
WIDENING_PER_RANGE = 2.0
# -ln(1 - level) of a level that float64 cannot tell from 1.
_FAR_TAIL = 40.0


class Calibration:
    """The distribution of each head's absolute errors, on the scale where it was fitted.

    Of n sorted errors, the k-th bounds a new one with probability k/(n + 1). Levels above n/(n + 1)
    follow an exponential tail with the errors' mean, which is wider than a Gaussian's. A head whose
    errors are None gives NaN.
    """

    def __init__(self, *errors: Sequence[float] | Array | None) -> None:
        # The heads' curves lie end to end, so that one interpolation serves rows of different heads.
        self._starts = np.full((2, len(errors)), np.nan)
        self._widest = np.full(len(errors), np.nan)
        self.highest_level = np.ones(len(errors))
        curves = [np.full((2, 1), -1.0)]
        for head, own in enumerate(errors):
            if own is not None:
                curve = _curve(own)
                self._starts[:, head] = start = curves[-1][:, -1] + 1
                self._widest[head], self.highest_level[head] = curve[1, -1], len(own) / (len(own) + 1)
                curves.append(start[:, None] + curve)
        self._rarity, self._widths = np.hstack(curves)
        self._usual_width = self._half_width(DEFAULT_LEVEL, np.arange(len(errors)))

    def half_width(self, level: Level, heads: Indices | int = 0) -> Array:
        """The error that is not passed with probability `level`."""
        if isinstance(level, float) and level == DEFAULT_LEVEL:
            return self._usual_width[heads]
        return self._half_width(level, heads)

    def _half_width(self, level: Level, heads: Indices | int) -> Array:
        first_rarity, first_width = self._starts.take(heads, axis=1)
        rarity = np.minimum(-np.log1p(-level), _FAR_TAIL)
        return np.asarray(np.interp(first_rarity + rarity, self._rarity, self._widths) - first_width)

    def exceedance(self, margin: Array, heads: Indices | int = 0) -> Array:
        """The probability that the truth lies more than `margin` above the prediction."""
        first_rarity, first_width = self._starts.take(heads, axis=1)
        width = np.minimum(np.abs(margin), self._widest[heads])
        one_tail = 0.5 * np.exp(first_rarity - np.interp(first_width + width, self._widths, self._rarity))
        return np.asarray(np.where(margin < 0, 1 - one_tail, one_tail))


def _curve(errors: Sequence[float] | Array) -> Array:
    """A row of rising rarities, as -ln(1 - level), and a row of the error at each."""
    widths = np.sort(np.abs(errors))
    rarity = -np.log1p(-np.arange(len(widths) + 1) / (len(widths) + 1))
    tail = widths[-1] + widths.mean() * (_FAR_TAIL - rarity[-1])
    return np.array([[*rarity, _FAR_TAIL], [0.0, *widths, tail]])


def widening(distance: Array) -> Array:
    """The factor by which an interval grows at a distance outside the fitted range."""
    return 1 + WIDENING_PER_RANGE * distance
