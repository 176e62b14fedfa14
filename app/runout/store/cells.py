"""Positions as numbers along a Z-order curve, so that an ordinary index finds the sites in a box."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Steps along each axis. A cell is then 2 cm wide, and its number fits a signed 64-bit integer.
_BITS = 31
# More squares hug a box more tightly, and cost more queries.
_MOST_SQUARES = 16
# Each moves the upper half of every group of bits away from the lower, and keeps only the halves.
_SPREADS = [(shift, (2**64 - 1) // (2**shift + 1)) for shift in (16, 8, 4, 2, 1)]


class Box(NamedTuple):
    """In degrees, edges included. If `west` is greater than `east`, it crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    def sides(self) -> list["Box"]:
        """The box as boxes that do not cross the antimeridian."""
        return [self] if self.west <= self.east else [self._replace(west=-180), self._replace(east=180)]


def cells_at(longitude: ArrayLike, latitude: ArrayLike) -> NDArray[np.int64]:
    """The cell of each position."""
    return _interleave(_steps(longitude, 180), _steps(latitude, 90))


def runs_over(box: Box) -> list[tuple[int, int]]:
    """The first and last cell of a few runs, in rising order, that together cover the box."""
    runs: list[tuple[int, int]] = []
    for first, last in sorted(square for side in box.sides() for square in _squares_over(side)):
        if runs and first <= runs[-1][1] + 1:
            runs[-1] = runs[-1][0], max(last, runs[-1][1])
        else:
            runs.append((first, last))
    return runs


def _squares_over(box: Box) -> list[tuple[int, int]]:
    """An aligned square whose side is a power of two is one run of cells."""
    west, east = _steps([box.west, box.east], 180).tolist()
    south, north = _steps([box.south, box.north], 90).tolist()
    size = 1
    while (east // size - west // size + 1) * (north // size - south // size + 1) > _MOST_SQUARES:
        size *= 2
    columns = np.arange(west - west % size, east + 1, size)
    rows = np.arange(south - south % size, north + 1, size)
    return [(first, first + size**2 - 1) for first in _interleave(columns, rows[:, None]).ravel().tolist()]


def _steps(degrees: ArrayLike, limit: float) -> NDArray[np.int64]:
    share = (np.asarray(degrees, dtype=np.float64) + limit) / (2 * limit)
    return np.array(np.clip(share * 2**_BITS, 0, 2**_BITS - 1), dtype=np.int64)


def _interleave(x: NDArray[np.int64], y: NDArray[np.int64]) -> NDArray[np.int64]:
    return _spread(x) | _spread(y) << 1


def _spread(steps: NDArray[np.int64]) -> NDArray[np.int64]:
    """Bit n moves to place 2n."""
    for shift, kept in _SPREADS:
        steps = (steps | steps << shift) & kept
    return steps
