"""Tells where the ground goes on beyond the rim of a terrain model, and where the rim is a divide.

Both kinds of rim slope inward, and one cell cannot tell them apart. A longer stretch can. A divide is
crooked or rounded, hardly any ground falls outward across it, and no valley comes in through it. A cut fails
one of these, unless it is a short one across terrain that was first clipped along its divides.
"""

from itertools import product

import numpy as np
from scipy import ndimage

from runout.core.fields import Array, Indices, Mask
from runout.terrain.elevations import Raster
from runout.terrain.kernels import COLUMN_STEPS, ROW_STEPS, Cells

EIGHT_WAYS = np.ones((3, 3), bool)

# Lengths are in cells. These values were set on basins clipped and cut out of two mountain terrains.
_REACH = 5
_BLOCK, _OUTWARD_SHARE = 40, 0.1
_RUN, _SCATTER, _ROUNDED = 32, 0.3, 0.75
_VALLEY_SIDE = 0.15
_STREAM_CELLS = 50
_TOLERATED_WIDTH = 0.1


def find_rim(known: Mask) -> Indices:
    """The cells with an elevation that touch one without."""
    return np.flatnonzero(known & ~ndimage.minimum_filter(known, 3))


def is_cut(gaps: Array, cells: Cells) -> Mask:
    """Whether basins of so many cells, with these sums of `rim_gaps`, lack more than a sliver."""
    return np.asarray(gaps > _TOLERATED_WIDTH * np.sqrt(cells))


def rim_gaps(elevation: Raster, cell_m: float, rim: Indices, receivers: Cells, size: Cells) -> Array:
    """The gap that each rim cell leaves for water from beyond: none, one cell, or infinite in a valley."""
    ground, width = elevation.ravel(), elevation.shape[1]
    points = np.column_stack(np.divmod(rim, width))
    steps = ROW_STEPS * width + COLUMN_STEPS
    outside = np.isnan(ground[rim[:, None] + steps])
    way = np.arctan2(-(outside @ ROW_STEPS), -(outside @ COLUMN_STEPS)) / (np.pi / 4)
    inward = steps[np.round(way).astype(int) % 8]
    on_rim = np.zeros(ground.size, bool)
    on_rim[rim] = True

    def fall_to(cells: Indices | Cells) -> Array:
        run = np.hypot(*(np.column_stack(np.divmod(cells, width)) - points).T)
        return np.asarray(np.nan_to_num(ground[rim] - ground.take(cells, mode="clip")) / run.clip(1) / cell_m)

    downstream = receivers[rim]
    for _ in range(_REACH - 1):
        downstream = receivers[downstream]
    descent = fall_to(downstream).clip(0)
    # Ground that levels off at the rim, or falls along it, brings nothing in.
    rising = fall_to(rim + inward) > 0.4 * descent
    outward = fall_to(rim + 2 * inward) < -np.maximum(fall_to(receivers[receivers[rim]]), 0.01)
    stream, turns_inward = size[rim] >= _STREAM_CELLS, ~on_rim[receivers[rim]]

    # The gradient at which the rim climbs away from each cell, at its gentlest, a few cells to either side.
    sides = np.full(rim.size, np.nan)
    for down, across in product(range(-_REACH, _REACH + 1), repeat=2):
        if max(abs(down), abs(across)) == _REACH:
            other = (rim + down * width + across).clip(0, ground.size - 1)
            sides = np.fmin(sides, np.where(on_rim[other], -fall_to(other), np.nan))
    valley = (sides > _VALLEY_SIDE) & ~on_rim[downstream]

    # A crest is rounded, so the ground is gentler across a divide than a few cells below it.
    first, second, third, fourth = (ground.take(rim + n * inward, mode="clip") for n in (0, 1, 3, 4))
    sharpness = np.nan_to_num(np.abs(first - second) - _ROUNDED * np.abs(third - fourth))
    facing = outside[:, ::2].any(axis=1)
    arbitrary = (_share_nearby(outward, points) > _OUTWARD_SHARE) | _straight_cut(points, facing, sharpness)
    # Along the grid's own edge, a shorter run is enough.
    for line in points.T:
        for edge in (line == line.min(), line == line.max()):
            arbitrary |= edge & (edge.sum() >= _RUN // 2) & (sharpness[edge].sum() > 0)
    wide_open = valley & (arbitrary | (sides > descent + _VALLEY_SIDE))
    wide_open |= arbitrary & stream & turns_inward
    wide_open |= _beside_hole(elevation, rim[:, None] + steps) & (rising | turns_inward)
    return np.where(wide_open, np.inf, arbitrary & (rising | stream))


def _share_nearby(marked: Mask, points: Indices) -> Array:
    """The share of the rim that is marked, within seven blocks by seven around each of its cells."""
    blocks = tuple((points // _BLOCK).T)
    counts = np.zeros((2, *(points.max(axis=0) // _BLOCK + 1)))
    np.add.at(counts[0], blocks, marked)
    np.add.at(counts[1], blocks, 1)
    nearby, total = ndimage.uniform_filter(counts, (1, 7, 7), mode="constant")
    return np.asarray(nearby[blocks] / total[blocks])


def _straight_cut(points: Indices, facing: Mask, sharpness: Array) -> Mask:
    """Where the rim crosses a square of `_RUN` cells in a straight line, over ground that is not rounded.

    The line is fitted to the cells that face the outside with a side, and not only with a corner.
    """
    cut = np.zeros(len(points), bool)
    for shift in product(range(0, _RUN, _RUN // 4), repeat=2):
        squares, within = np.divmod(points + shift, _RUN)
        square, (y, x) = np.ravel_multi_index(tuple(squares.T), squares.max(axis=0) + 1), within.T
        count = np.bincount(square, facing).clip(1)
        my, mx, yy, xx, xy = (np.bincount(square, v * facing) / count for v in (y, x, y * y, x * x, x * y))
        yy, xx, xy = yy - my * my, xx - mx * mx, xy - mx * my
        middle, half_range = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        crosses, straight = middle + half_range > 0.9 * _RUN**2 / 12, middle - half_range < _SCATTER**2
        cut |= (crosses & straight & (np.bincount(square, sharpness) > 0))[square]
    return cut


def _beside_hole(elevation: Raster, neighbours: Indices) -> Mask:
    """Which cells touch missing data that the terrain surrounds. The border is the first patch labelled."""
    patches, _ = ndimage.label(np.isnan(elevation), EIGHT_WAYS)
    return np.asarray((patches.ravel()[neighbours] > 1).any(axis=1))
