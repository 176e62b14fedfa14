"""Conformal intervals: a model's errors on held-out groups say how wide its bounds must be.

Keeps a widening interval physical.

Beyond a range, bounds can widen faster than the answer moves, so that a pebble gets a higher upper bound
than a landslide. Where physics says which way the answer goes, the other bound is tied to the range's edge.

What a learned model says about measured columns: a value, its bounds, and the odds beyond a limit.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from runout.core.fields import Array, Band, Columns, Indices, some
from runout.core.model import DEFAULT_LEVEL, Level, Query
from runout.core.ranges import Range
from runout.core.target import Target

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


# The share of the trend's movement that each bound may lose. An answer can level off as its cause grows, so
# the lower bound may stay where it was at the edge. It must vanish with its cause, so the upper one follows.
_LAG = np.array([[1.0], [0.5]])


@dataclass(frozen=True, slots=True)
class Extrapolation:
    """How far rows lie beyond a model's evidence. It is all zeros for those within.

    `distance` is in widths of the range. No bound lies further out than at the `tied_distance` of the case
    at the edge, plus the `leeway`, which is a logarithm. Those two have a row for each bound.
    """

    parts: Array

    @classmethod
    def nowhere(cls, shape: tuple[int, ...]) -> "Extrapolation":
        return cls(np.zeros((5, *shape)))

    @property
    def distance(self) -> Array:
        return np.asarray(self.parts[0])

    @property
    def tied_distance(self) -> Array:
        return self.parts[1:3]

    @property
    def leeway(self) -> Array:
        return self.parts[3:]

    @property
    def movement(self) -> Array:
        """How far the trends raise and lower an answer beyond the ranges: a row each, as logarithms."""
        return np.asarray((self.leeway.T / _LAG[:, 0]).T)


def limit_widening(
    columns: Columns,
    ranges: Sequence[Range],
    exponents: Mapping[str, float],
    distance_of: Callable[[Columns], Array],
    distance: Array,
) -> Extrapolation:
    """For rows at `distance` outside `ranges`, whose answers go as `exponents` of the numbers there."""
    edges: tuple[Columns, Columns] = {}, {}
    movement = np.zeros((2, len(distance)))
    for span in ranges:
        if not (exponent := exponents.get(span.name)):
            continue
        values = columns[span.name]
        if some((values < span.low) | (values > span.high)):
            edge = values.clip(span.low, span.high)
            gain = exponent * np.log(values / edge)
            for side, moved in enumerate((gain, -gain)):
                if some(beyond := moved > 0):
                    edges[side][span.name] = np.where(beyond, edge, values)
                    movement[side] += np.where(beyond, moved, 0.0)
    at_edges = [distance_of(columns | edge) if edge else distance for edge in edges]
    return Extrapolation(np.array([distance, *at_edges, *(_LAG * movement)]))


@dataclass(slots=True)
class Estimate:
    """One measured column, or several on one scale with a row each. It is NaN where no head suits.

    Attributes:
        scale: A target that is learned on that scale.
        heads: Which of the model's heads answers each row.
        outside: None if every row lies within its head's evidence.
    """

    query: Query
    scale: Target
    calibration: Calibration
    heads: Indices
    learned: Array
    outside: Extrapolation | None

    def distance(self) -> Array:
        """How far outside the fitted range each row lies, in widths of that range."""
        return self.outside.distance if self.outside else np.zeros(self.heads.shape)

    def bounded(self) -> Array:
        """The value, then its lower and upper bound, which widen outside the fitted range."""
        below = above = width = self.calibration.half_width(self.query.level, self.heads)
        if outside := self.outside:
            tied = width * widening(outside.tied_distance) + outside.leeway
            below, above = np.minimum(width * widening(outside.distance), tied)
        learned = self.learned
        return self.scale.from_learned(
            np.array([learned, learned - below, learned + above]), self.query.columns
        )

    def band(self) -> Band:
        """The same, as an output."""
        value, low, high = self.bounded()
        return Band(value, low, high)

    def exceedance(self, limit: Array) -> Array:
        """The probability that the truth is above `limit`, from the same errors as the interval."""
        margin = gap = self.scale.to_learned(limit, self.query.columns) - self.learned
        if outside := self.outside:
            margin = gap / widening(outside.distance)
            below, above = (np.array([-gap, gap]) - outside.leeway) / widening(outside.tied_distance)
            margin = np.where(gap < 0, np.minimum(margin, -below), np.maximum(margin, above))
        return self.calibration.exceedance(margin, self.heads)

    def take_over(self, column: int, rows: Indices, other: "Estimate") -> None:
        """Answer some rows of one column with another estimate of the same model, made for just those."""
        self.heads[column, rows], self.learned[column, rows] = other.heads, other.learned
        if other.outside:
            self.outside = self.outside or Extrapolation.nowhere(self.heads.shape)
            self.outside.parts[:, column, rows] = other.outside.parts


@dataclass(slots=True)
class Odds:
    """What a learned model says about a class.

    Attributes:
        probabilities: A row a case and a column a label.
        threshold: For a triggered event, the trigger's value at which to warn. NaN if no cut can be reached.
    """

    probabilities: Array
    threshold: Array
