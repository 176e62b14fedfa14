"""Keeps a widening interval physical.

Beyond a range, bounds can widen faster than the answer moves, so that a pebble gets a higher upper bound
than a landslide. Where physics says which way the answer goes, the other bound is tied to the range's edge.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array, Columns, some
from runout.core.ranges import Range

# The share of the trend's movement that each bound may lose. An answer can level off as its cause grows, so
# the lower bound may stay where it was at the edge. It must vanish with its cause, so the upper one follows.
_LAG = np.array([[1.0], [0.5]])


@dataclass(frozen=True, slots=True)
class Outside:
    """How far rows lie beyond a model's evidence. It is all zeros for those within.

    `distance` is in widths of the range. No bound lies further out than at the `tied_distance` of the case
    at the edge, plus the `leeway`, which is a logarithm. Those two have a row for each bound.
    """

    parts: Array

    @classmethod
    def nowhere(cls, shape: tuple[int, ...]) -> "Outside":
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


def tether(
    columns: Columns,
    ranges: Sequence[Range],
    exponents: Mapping[str, float],
    distance_of: Callable[[Columns], Array],
    distance: Array,
) -> Outside:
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
    return Outside(np.array([distance, *at_edges, *(_LAG * movement)]))
