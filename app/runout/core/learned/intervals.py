"""How a trained model's bounds are built.

Intervals are conformal: a head's errors on held-out groups set their width (`Calibration`). Outside the
fitted range they widen (`widening`). They could then widen faster than the answer moves, and give a pebble a
higher upper bound than a landslide. So where physics says which way the answer goes, the opposite bound is
limited by its value at the range's edge (`limit_widening`). `Estimate` puts these together.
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
# The share of the trend's movement that each bound may lose. An answer can level off as its cause grows, so
# the lower bound may stay where it was at the edge. It must vanish with its cause, so the upper one follows.
_LAG = np.array([[1.0], [0.5]])


class Calibration:
    """The distribution of each head's absolute errors, on the scale where it was fitted.

    Of n sorted errors, the k-th bounds a new one with probability k/(n + 1). Levels above n/(n + 1)
    follow an exponential tail with the errors' mean, which is wider than a Gaussian's. A head whose
    errors are None gives NaN.
    """

    def __init__(self, *errors: Sequence[float] | Array | None) -> None:
        # The heads' curves lie end to end, so that one interpolation serves rows of different heads.
        self._first_rarity, self._first_width, self._widest = np.full((3, len(errors)), np.nan)
        self.highest_level = np.ones(len(errors))
        self._rarity = self._widths = np.array([-1.0])
        for head, own in enumerate(errors):
            if own is not None:
                rarity, widths = _curve(own)
                self._first_rarity[head], self._first_width[head] = self._rarity[-1] + 1, self._widths[-1] + 1
                self._widest[head], self.highest_level[head] = widths[-1], len(own) / (len(own) + 1)
                self._rarity = np.append(self._rarity, self._first_rarity[head] + rarity)
                self._widths = np.append(self._widths, self._first_width[head] + widths)
        self._usual_width = self._half_width(DEFAULT_LEVEL, np.arange(len(errors)))

    def half_width(self, level: Level, heads: Indices | int = 0) -> Array:
        """Return the absolute error that is not exceeded with probability `level`."""
        if isinstance(level, float) and level == DEFAULT_LEVEL:
            return self._usual_width[heads]
        return self._half_width(level, heads)

    def _half_width(self, level: Level, heads: Indices | int) -> Array:
        first_rarity, first_width = self._first_rarity[heads], self._first_width[heads]
        rarity = np.minimum(-np.log1p(-level), _FAR_TAIL)
        return np.asarray(np.interp(first_rarity + rarity, self._rarity, self._widths) - first_width)

    def exceedance(self, margin: Array, heads: Indices | int = 0) -> Array:
        """Return the probability that the truth lies more than `margin` above the prediction."""
        first_rarity, first_width = self._first_rarity[heads], self._first_width[heads]
        width = np.minimum(np.abs(margin), self._widest[heads])
        one_tail = 0.5 * np.exp(first_rarity - np.interp(first_width + width, self._widths, self._rarity))
        return np.asarray(np.where(margin < 0, 1 - one_tail, one_tail))


def _curve(errors: Sequence[float] | Array) -> tuple[Array, Array]:
    """Return rising rarities, each the -ln(1 - level) of a level, and the half-width at each."""
    widths = np.sort(np.abs(errors))
    rarity = -np.log1p(-np.arange(len(widths) + 1) / (len(widths) + 1))
    tail = widths[-1] + widths.mean() * (_FAR_TAIL - rarity[-1])
    return np.array([*rarity, _FAR_TAIL]), np.array([0.0, *widths, tail])


def widening(distance: Array) -> Array:
    """Return the factor by which an interval grows at a distance outside the fitted range."""
    return 1 + WIDENING_PER_RANGE * distance


@dataclass(slots=True)
class Extrapolation:
    """How far rows lie beyond a model's evidence. It is all zeros for those within.

    Attributes:
        distance: The distance beyond the ranges, in widths of a range.
        edge_distance: For the lower and the upper bound, the distance that is left once the numbers which
            move the answer away from that bound are put back at the edge of their ranges.
        leeway: For each bound, the logarithm by which it may lie further out than at `edge_distance`.
    """

    distance: Array
    edge_distance: Array
    leeway: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "Extrapolation":
        """Return no extrapolation, for a shape of measured columns by rows."""
        return cls(np.zeros(shape), np.zeros((2, *shape)), np.zeros((2, *shape)))

    def take(self, columns: int | Indices) -> "Extrapolation":
        """Return a copy for one measured column, or for several."""
        return Extrapolation(
            self.distance.take(columns, 0), self.edge_distance.take(columns, 1), self.leeway.take(columns, 1)
        )

    def put(self, column: int, rows: Indices, other: "Extrapolation") -> None:
        """Overwrite some rows of one measured column with `other`, which holds just those rows."""
        self.distance[column, rows] = other.distance
        self.edge_distance[:, column, rows] = other.edge_distance
        self.leeway[:, column, rows] = other.leeway

    @property
    def movement(self) -> Array:
        """The logarithms by which the trends raise (first row) and lower (second row) an answer."""
        return np.asarray((self.leeway.T / _LAG[:, 0]).T)


def limit_widening(
    columns: Columns,
    ranges: Sequence[Range],
    exponents: Mapping[str, float],
    distance_of: Callable[[Columns], Array],
    distance: Array,
) -> Extrapolation:
    """Return the extrapolation of rows that lie at `distance` outside `ranges`.

    The answer goes as each number to its power in `exponents`. `distance_of` measures the distance again for
    columns in which some numbers were moved to the edge.
    """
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
    return Extrapolation(distance, np.array(at_edges), _LAG * movement)


@dataclass(slots=True)
class Estimate:
    """A model's estimate of a measured column, or of several with a row each. It is NaN where no head suits.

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
        """Return how far outside the fitted range each row lies, in widths of that range."""
        return self.outside.distance if self.outside else np.zeros(self.heads.shape)

    def bounded(self) -> Array:
        """Return the value, the lower bound and the upper bound, stacked along a new first axis."""
        below = above = width = self.calibration.half_width(self.query.level, self.heads)
        if outside := self.outside:
            limit = width * widening(outside.edge_distance) + outside.leeway
            below, above = np.minimum(width * widening(outside.distance), limit)
        learned = self.learned
        return self.scale.from_learned(
            np.array([learned, learned - below, learned + above]), self.query.columns
        )

    def band(self) -> Band:
        """Return the value and its bounds as a task's output."""
        return Band.of(self.bounded())

    def exceedance(self, limit: Array) -> Array:
        """Return the probability that the truth is above `limit`, from the same errors as the interval."""
        margin = gap = self.scale.to_learned(limit, self.query.columns) - self.learned
        if outside := self.outside:
            margin = gap / widening(outside.distance)
            below, above = (np.array([-gap, gap]) - outside.leeway) / widening(outside.edge_distance)
            margin = np.where(gap < 0, np.minimum(margin, -below), np.maximum(margin, above))
        return self.calibration.exceedance(margin, self.heads)

    def take_over(self, column: int, rows: Indices, other: "Estimate") -> None:
        """Answer some rows of one column with another estimate of the same model, made for just those."""
        self.heads[column, rows], self.learned[column, rows] = other.heads, other.learned
        if other.outside:
            self.outside = self.outside or Extrapolation.zeros(self.heads.shape)
            self.outside.put(column, rows, other.outside)


@dataclass(slots=True)
class Odds:
    """A trained model's estimate of a class.

    Attributes:
        probabilities: A row for each case and a column for each label.
        threshold: For a triggered event, the trigger's value at which to warn. NaN if no cut can be reached.
    """

    probabilities: Array
    threshold: Array
