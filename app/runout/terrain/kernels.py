"""The loops over every cell, compiled. They release the GIL, so that a server keeps answering meanwhile.

Cells are indices into a flattened grid with a border of NaN. A cell's receiver is the cell that it drains to:
itself where water leaves the terrain, and -1 where the elevation is unknown.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray
from pyflwdir import fill_depressions

from runout.core.fields import Array, Indices, Mask
from runout.terrain.elevations import Raster

Cells = NDArray[np.int32]

# The neighbours in the order of the D8 codes 1, 2, 4 ... 128: east first, then clockwise.
ROW_STEPS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
COLUMN_STEPS = np.array([1, 1, 0, -1, -1, -1, 0, 1])
_DIAGONAL = math.sqrt(2)


@njit(cache=True, nogil=True)
def route(elevation: Raster, rim: Indices) -> Cells:
    """Each cell's receiver: the steepest descent on the filled surface, and the fill's own way across flats.

    The fill's directions never climb and hold no loop, and a descent always falls, so the mix holds none.
    """
    filled, codes = fill_depressions(elevation, idxs_pit=rim, nodata=np.nan)
    surface, codes = filled.ravel(), codes.ravel()
    steps = ROW_STEPS * elevation.shape[1] + COLUMN_STEPS
    # The fill would lead water along a level rim, and gather separate streams into one.
    codes[rim] = 0
    receivers = np.full(surface.size, -1, np.int32)
    for cell in range(surface.size):
        if np.isnan(surface[cell]):
            continue
        steepest, receiver = 0.0, cell
        for way in range(8):
            fall = (surface[cell] - surface[cell + steps[way]]) / (_DIAGONAL if way % 2 else 1.0)
            if fall > steepest:
                steepest, receiver = fall, cell + steps[way]
            elif steepest == 0 and codes[cell] == 1 << way:
                receiver = cell + steps[way]
        receivers[cell] = receiver
    return receivers


@njit(cache=True, nogil=True)
def sort_into_basins(receivers: Cells) -> tuple[Cells, Cells, Cells]:
    """Order the cells so that each is followed at once by all that drain to it.

    Returns:
        The order, each cell's rank in it, and the size of each cell's basin in cells. The basin of a cell is
        then `order[rank : rank + size]`.
    """
    donors = np.zeros(receivers.size, np.int8)
    for cell, receiver in enumerate(receivers):
        if receiver not in (-1, cell):
            donors[receiver] += 1
    size = (receivers >= 0).astype(np.int32)
    downhill = np.empty(size.sum(), np.int32)
    done = 0
    for start in range(receivers.size):
        cell = start
        while receivers[cell] >= 0 and donors[cell] == 0:
            donors[cell] = -1
            downhill[done] = cell
            done += 1
            if receivers[cell] != cell:
                size[receivers[cell]] += size[cell]
                cell = receivers[cell]
                donors[cell] -= 1
    if done != downhill.size:
        raise RuntimeError("The flow directions hold a loop.")

    order = np.empty_like(downhill)
    rank = np.full(receivers.size, -1, np.int32)
    taken = np.ones(receivers.size, np.int32)
    placed = 0
    for cell in downhill[::-1]:
        receiver = receivers[cell]
        if receiver == cell:
            rank[cell] = placed
            placed += size[cell]
        else:
            rank[cell] = rank[receiver] + taken[receiver]
            taken[receiver] += size[cell]
        order[rank[cell]] = cell
    return order, rank, size


@njit(cache=True, nogil=True)
def running_totals(values: Raster | Mask, order: Cells, bounds: Indices) -> Array:
    """The sum of the values from the first of these sorted ranks up to each, passing over NaN."""
    totals, total = np.zeros(bounds.size), 0.0
    for index in range(1, bounds.size):
        for cell in order[bounds[index - 1] : bounds[index]]:
            if not np.isnan(values[cell]):
                total += values[cell]
        totals[index] = total
    return totals


@njit(cache=True, nogil=True)
def extremes(receivers: Cells, order: Cells, elevation: Raster) -> tuple[Raster, Raster, Cells]:
    """For each cell's basin: its highest elevation, its longest flow path in cells, and that path's head."""
    width = elevation.shape[1]
    summit = elevation.ravel().copy()
    longest = np.zeros(receivers.size, np.float32)
    head = np.arange(receivers.size, dtype=np.int32)
    for cell in order[::-1]:
        receiver = receivers[cell]
        if receiver != cell:
            summit[receiver] = max(summit[receiver], summit[cell])
            length = longest[cell] + (1.0 if abs(receiver - cell) in (1, width) else _DIAGONAL)
            if length > longest[receiver]:
                longest[receiver], head[receiver] = length, head[cell]
    return summit, longest, head


@njit(cache=True, nogil=True)
def outline(rank: Cells, width: int, start: int, first_rank: int, last_rank: int) -> Array:
    """The ring around the cells whose ranks lie in this range, as columns and rows.

    `start` is the first of those cells in the grid. The ring joins the middles of the cells' outer sides,
    so it never touches itself where two cells meet only at a corner.
    """
    steps = ROW_STEPS * width + COLUMN_STEPS
    points = []
    # The walk goes clockwise, and `side` is the way from the cell to its neighbour outside.
    cell, side, last_turn = start, 6, -1
    while True:
        if first_rank <= rank[cell + steps[(side + 1) % 8]] <= last_rank:
            following, turn = cell + steps[(side + 1) % 8], 6
        elif first_rank <= rank[cell + steps[(side + 2) % 8]] <= last_rank:
            following, turn = cell + steps[(side + 2) % 8], 0
        else:
            following, turn = cell, 2
        # Opposite turns in a row make a straight diagonal, as two straight steps make a straight side.
        if (turn + last_turn) % 8:
            points.append(cell % width + 0.5 + COLUMN_STEPS[side] / 2)
            points.append(cell // width + 0.5 + ROW_STEPS[side] / 2)
        cell, side, last_turn = following, (side + turn) % 8, turn
        if cell == start and side == 6:
            return np.array(points).reshape(-1, 2)


@njit(cache=True, nogil=True)
def slopes(elevation: Raster, receivers: Cells, cell_m: float) -> tuple[Raster, Raster]:
    """Each cell's surface slope in degrees by Horn's method, and its gradient along its flow direction."""
    ground, width = elevation.ravel(), elevation.shape[1]
    steps = ROW_STEPS * width + COLUMN_STEPS
    surface, along_flow = np.zeros(ground.size, np.float32), np.zeros(ground.size, np.float32)
    for cell, receiver in enumerate(receivers):
        if receiver < 0:
            continue
        east = south = 0.0
        for way in range(8):
            rise = ground[cell + steps[way]] - ground[cell]
            if np.isnan(rise):
                rise = ground[cell] - ground[cell - steps[way]]
            if not np.isnan(rise):
                east += rise * COLUMN_STEPS[way] * (2 - way % 2)
                south += rise * ROW_STEPS[way] * (2 - way % 2)
        surface[cell] = math.degrees(math.atan(math.sqrt(east**2 + south**2) / (8 * cell_m)))
        run = 1.0 if abs(receiver - cell) in (1, width) else _DIAGONAL
        along_flow[cell] = (ground[cell] - ground[receiver]) / (run * cell_m)
    return surface, along_flow


@njit(cache=True, nogil=True)
def descend(receivers: Cells, start: int, end: int) -> Indices:
    """The cells from `start` down to `end`, or to where water leaves the terrain."""
    cells = [start]
    while cells[-1] != end and receivers[cells[-1]] != cells[-1]:
        cells.append(receivers[cells[-1]])
    return np.array(cells)
