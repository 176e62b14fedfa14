"""Finds what a terrain model's file does not say of its elevations: their unit, fills and true detail."""

import re

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.io import DatasetReader
from scipy import ndimage

from runout.tables.map_files import File
from runout.terrain.options import ElevationUnit

Raster = NDArray[np.float32]

_FOOT_M = 0.3048
_UNITS_M = {
    r"m|met(er|re)s?": 1.0,
    r"(us[ _-]?(survey)?[ _-]?|international )?(ft|foot|feet)(_?us)?": _FOOT_M,
}
_LOWEST_M, _HIGHEST_M = -500, 8_900

# A beat is sought in runs of this many cells, among periods of up to a sixth of that.
_RUN, _FEWEST_BEATS = 96, 6
_FEWEST_RUNS, _ENOUGH_RUNS = 64, 4000
# Ground that bends less than this from cell to cell is water or a plane, and shows only its rounding.
_LEAST_BEND_M = 0.02
# Set on two real terrains and a simulated one. Their own cells give at most 1.5, and those from 30 m over 3.
_BEAT = 2.5


def elevation_unit_m(
    file: File, source: DatasetReader, crs: CRS, given: ElevationUnit | None
) -> float | None:
    """Metres in the elevations' unit, or None if nothing states it and nothing suggests feet."""
    if unit := given or source.units[0]:
        for spelling, metres in _UNITS_M.items():
            if re.fullmatch(spelling, unit.strip(), re.IGNORECASE):
                return metres
        raise file.fault(f'gives its elevations in "{unit}". Set elevation_unit to m or ft.')
    if len(crs.axis_info) == 3:
        return crs.axis_info[2].unit_conversion_factor
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor != 1:
        raise file.fault(
            "has its coordinates in feet, and does not say whether its elevations are too. "
            "Set elevation_unit to m or ft."
        )
    return None


def drop_fills(elevation: Raster, cell_m: float) -> None:
    """Set to NaN the ground that only fills the outside of a clip."""
    for mark in _fill_values(elevation):
        _drop_fill(elevation, mark, cell_m)


def _fill_values(elevation: Raster) -> list[float]:
    """The values that may stand for missing data undeclared: the commonest below zero, and zero."""
    below, counts = np.unique(elevation[elevation < 0], return_counts=True)
    return [*below[np.argsort(counts)[-1:]], 0]


def _drop_fill(elevation: Raster, mark: float, cell_m: float) -> None:
    """Clipping tools often leave one value, such as 0, outside the clip. Unlike the sea, it ends in a wall.

    Where the sea and such a fill are one patch, only the foot of each wall is taken to be missing.
    """
    filled = elevation == mark
    if not filled.any():
        return
    rise = ndimage.maximum_filter(np.nan_to_num(elevation, nan=mark), 3)
    rise -= elevation
    below_wall = rise > 5 * cell_m
    # Resampling blends the fill into the ground beside it, so a wall can start one cell further in.
    blended = below_wall & ~filled & ndimage.maximum_filter(filled, 3)
    foot = filled & (below_wall | ndimage.maximum_filter(blended, 3))
    mostly_walls = 2 * np.count_nonzero(foot) > np.count_nonzero(filled & (rise > 0))
    elevation[filled if mostly_walls else foot] = np.nan
    # Blended ground seems to fall away, as at a divide.
    if np.count_nonzero(blended) > 0.1 * np.count_nonzero(foot):
        elevation[ndimage.maximum_filter(foot, 5)] = np.nan


def refuse_unearthly(file: File, elevation: Raster, cell_m: float, *, unit_stated: bool) -> None:
    """Refuse heights or slopes that no land has."""
    if np.isnan(elevation).all():
        raise file.fault(f"is smaller than one cell of {cell_m:.0f} m. Check its coordinate system.")
    low, high = np.nanmin(elevation), np.nanmax(elevation)
    if low < _LOWEST_M or high > _HIGHEST_M:
        raise file.fault(
            f"has elevations from {low:,.0f} to {high:,.0f} m, which no land has. If they are in feet, set "
            "elevation_unit to ft. If one of those values marks missing data, declare it as nodata."
        )
    # Read as metres, feet turn a common hillside of 27 degrees into one of 60.
    here, east, south = elevation[:-1:4, :-1:4], elevation[:-1:4, 1::4], elevation[1::4, :-1:4]
    gradient = np.hypot(east - here, south - here) / cell_m
    if not unit_stated and np.count_nonzero(gradient > 1.7) > 0.2 * np.count_nonzero(gradient > 0):
        raise file.fault(
            "is steeper than 60 degrees over more than a fifth of its slopes, as if its elevations were in "
            "feet. Set elevation_unit to m or ft."
        )


def is_striped(elevation: Raster) -> bool:
    """Return whether the elevations were interpolated from a coarser grid, or moved by nearest neighbour.

    Such ground bends most at the old grid's lines, so its bends have a regular beat along both axes.
    Second differences show that for most methods, and third differences for the smoothest.
    """
    return any(min(_beat(elevation, order), _beat(elevation.T, order)) > _BEAT for order in (2, 3))


def _beat(elevation: Raster, order: int) -> float:
    """The highest peak in the spectrum of the rows' absolute differences, over the power around it."""
    bends = np.abs(np.diff(elevation[:: 1 + elevation.size // (_RUN * _ENOUGH_RUNS)], order))
    runs = bends[:, : bends.shape[1] // _RUN * _RUN].reshape(-1, _RUN)
    runs = runs[runs.mean(axis=1) > _LEAST_BEND_M]
    if len(runs) < _FEWEST_RUNS:
        return 0.0
    relative = runs / runs.mean(axis=1, keepdims=True) - 1
    power = np.mean(np.abs(np.fft.rfft(relative * np.hanning(_RUN))) ** 2, axis=0) + 1e-9
    return float((power / ndimage.median_filter(power, 11, mode="mirror"))[_FEWEST_BEATS:].max())
