"""Finds the channel network, cuts it into segments, and keeps those that can carry a debris flow."""

from dataclasses import dataclass

import numpy as np

from runout.core.errors import InvalidInputError
from runout.core.fields import Array, Indices, Mask
from runout.terrain.burn import Burn
from runout.terrain.drainage import Drainage
from runout.terrain.options import MAX_BURNED_BASIN_KM2, MAX_GULLY_KM2, Network

_BANK_CELLS = 4


@dataclass(frozen=True)
class Segments:
    """Each segment's lowest cell, its cells from its top to the next segment, and whether it has no next."""

    outlets: Indices
    courses: list[Indices]
    length_m: Array
    terminal: Mask
    notes: list[str]


def find_segments(drainage: Drainage, burn: Burn, network: Network) -> Segments:
    """The segments to score. Only the terrain decides where they are cut, so any fire gives the same."""
    drainage.progress("Finding channels")
    order, receivers = drainage.order, drainage.receivers
    # In this order every stretch between two junctions lies in one piece, from its lower end up.
    cells = order[drainage.channels(network.min_area_km2)[order]].astype(np.intp)
    if not cells.size:
        raise InvalidInputError(
            f'"{drainage.dem.name}" has no channel on land that drains {network.min_area_km2:g} km2.'
        )
    ashore = ~drainage.water[receivers[cells]]
    step_m, onward = drainage.step_m(cells) * ashore, np.where(ashore, receivers[cells], cells)
    starts = _segment_starts(cells, onward, step_m, network.max_length_m)
    outlets, counts = cells[starts], np.diff(starts, append=cells.size)
    length_m = np.add.reduceat(step_m, starts)

    area_km2 = drainage.size[outlets] * drainage.grid.cell_km2
    wanted = length_m > 0
    if (burned := burn.maybe_burned()) is not None:
        burned_km2 = drainage.total(burned, outlets) * drainage.grid.cell_km2
        wanted &= burned_km2 >= network.min_burned_area_km2
    max_area_km2 = network.max_area_km2 or (MAX_GULLY_KM2 if burned is None else MAX_BURNED_BASIN_KM2)
    flood_like = wanted & (area_km2 > max_area_km2)
    kept = wanted & ~flood_like
    if burn.perimeter is not None:
        ground = drainage.dem.elevation.ravel()
        fall_m = np.add.reduceat(ground[cells] - ground[onward], starts)
        confinement_deg = np.add.reduceat(_confinement_deg(drainage, cells), starts) / counts
        carries = burned_km2 >= network.min_burned_fraction * area_km2
        carries &= (fall_m >= network.min_gradient * length_m) & (
            confinement_deg <= network.max_confinement_deg
        )
        passed = kept & (carries | np.logical_or.reduceat(burn.perimeter.ravel()[cells], starts))
        # A segment between two that passed stays too, or a flow's way would have a gap.
        below, above = _nesting(drainage, outlets, passed)
        kept &= passed | (below & above)
    if not kept.any():
        raise InvalidInputError(
            f'"{drainage.dem.name}" has no channel to score: none drains from {network.min_area_km2:g} to '
            f"{max_area_km2:g} km2"
            + ("." if burned is None else f" with {network.min_burned_area_km2:g} km2 of it burned.")
        )

    courses = [
        np.concatenate([cells[start : start + count][::-1], onward[start, None]])
        for start, count in zip(starts[kept], counts[kept], strict=True)
    ]
    notes = []
    if flood_like.any():
        notes.append(
            f"{length_m[flood_like].sum() / 1000:.1f} km of channel drain over {max_area_km2:g} km2 "
            "and were not scored. They can still flood, and carry the debris flows of their tributaries."
        )
    return Segments(
        outlets[kept], courses, length_m[kept], ~_nesting(drainage, outlets, kept)[0][kept], notes
    )


def _segment_starts(cells: Indices, receivers: Indices, step_m: Array, max_length_m: float) -> Indices:
    """Where each segment starts among the channel cells: at a junction, and at equal lengths between two."""
    joins, inflows = np.unique(receivers[receivers != cells], return_counts=True)
    new_stretch = (receivers != np.roll(cells, 1)) | np.isin(receivers, joins[inflows > 1])
    new_stretch[0] = True
    firsts, stretch = np.flatnonzero(new_stretch), np.cumsum(new_stretch) - 1
    below_m = np.cumsum(step_m) - step_m
    below_m -= below_m[firsts][stretch]
    length_m = np.add.reduceat(step_m, firsts).clip(1)
    # A cut falls between cells, so a piece can be one step longer than its share.
    pieces = np.where(length_m > max_length_m, np.ceil(length_m / max(max_length_m - step_m.max(), 1)), 1)
    piece = np.floor(below_m * (pieces / length_m)[stretch] + 1e-6)
    return np.flatnonzero(new_stretch | (piece != np.roll(piece, 1)))


def _nesting(drainage: Drainage, outlets: Indices, marked: Mask) -> tuple[Mask, Mask]:
    """For outlets in the drainage's order: whether a marked one lies downstream of each, and upstream."""
    first = drainage.rank[outlets]
    end = first + drainage.size[outlets]
    reach = np.maximum.accumulate(np.where(marked, end, 0))
    count = np.cumsum(marked)
    return np.append(0, reach[:-1]) > first, count[first.searchsorted(end) - 1] > count


def _confinement_deg(drainage: Drainage, cells: Indices) -> Array:
    """The angle between each cell's two banks, each taken to its highest ground within a few cells."""
    grid, ground = drainage.grid, drainage.dem.elevation.ravel()
    east, south = (grid.centres(drainage.receivers[cells]) - grid.centres(cells)).astype(int).T
    across = np.outer(east * grid.shape[1] - south, np.arange(1, _BANK_CELLS + 1))
    run_m = _BANK_CELLS * drainage.step_m(cells)
    angle = np.full(cells.size, 180.0)
    for side in (across, -across):
        bank_m = np.fmax.reduce(ground.take(cells[:, None] + side, mode="clip"), axis=1) - ground[cells]
        angle -= np.degrees(np.arctan2(np.nan_to_num(bank_m), run_m))
    return angle
