"""Traces the way that a slide takes down the terrain, as a profile of distances and elevations."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from scipy.ndimage import convolve1d

from runout.core.errors import Notice
from runout.core.fields import Array, Indices
from runout.tables.vectors import Features
from runout.terrain import kernels
from runout.terrain.drainage import Drainage

MAX_LENGTH_M = 30_000.0
_SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9


@dataclass(frozen=True)
class SlidePath:
    """The ground below a release, with a point about every cell.

    Attributes:
        distance_m: Horizontal distance from the top of the release, strictly rising.
        elevation_m: The ground, smoothed over five cells, with its hollows unfilled.
        positions: Longitude and latitude in WGS84.
        end: Why the path ends: at the `rim` of the terrain, at `water`, or at the greatest `length`.
    """

    distance_m: Array
    elevation_m: Array
    positions: Array
    end: Literal["rim", "water", "length"]

    def position_at(self, distance_m: float) -> tuple[float, float]:
        """Longitude and latitude at a distance along the path, or NaN beyond its end."""
        longitude, latitude = (
            np.interp(distance_m, self.distance_m, v, right=np.nan) for v in self.positions.T
        )
        return float(longitude), float(latitude)

    def line(self, to_m: float = np.inf) -> shapely.LineString:
        """The path in WGS84, as far as a distance along it."""
        if not to_m < self.distance_m[-1]:
            return shapely.LineString(self.positions)
        before = self.positions[: max(1, int(self.distance_m.searchsorted(to_m)))]
        return shapely.LineString([*before, self.position_at(to_m)])


def trace_paths(
    drainage: Drainage, releases: Features, *, max_length_m: float = MAX_LENGTH_M
) -> list[SlidePath | Notice]:
    """For each point or polygon, its path of steepest descent, or the reason why it has none.

    A polygon's path is the fall line through its middle, from its upper edge. A fast slide can leave the
    line of steepest descent at a bend or on a plain, and no path shows that.
    """
    drainage.progress("Tracing paths")
    shapes = drainage.grid.place(releases.geometries, releases.crs)
    middles = shapely.centroid(shapes)
    middles = np.where(shapely.intersects(shapes, middles), middles, shapely.point_on_surface(shapes))
    cells = drainage.dem.cells_at(shapely.bounds(middles)[:, :2])
    if (cells < 0).all():
        raise drainage.dem.no_overlap(releases.file.name)
    paths: list[SlidePath | Notice] = []
    for shape, cell in zip(shapes, cells.tolist(), strict=True):
        if shape is None:
            paths.append(Notice("missing", None, "A release needs a point or a polygon."))
        elif shapely.get_num_geometries(shape) > 1 or shapely.get_dimensions(shape) == 1:
            paths.append(Notice("invalid", None, "A release must be one point or one polygon."))
        elif cell < 0:
            paths.append(Notice("off_terrain", None, f'The release lies outside "{drainage.dem.name}".'))
        elif drainage.water[cell] or drainage.receivers[cell] == cell:
            paths.append(Notice("no_path", None, "The release lies on water, or at the rim of the terrain."))
        else:
            course = np.concatenate(
                [_climb(drainage, shape, cell), kernels.descend(drainage.receivers, cell, -1)]
            )
            paths.append(_profile(drainage, course, max_length_m))
    return paths


def _climb(drainage: Drainage, shape: shapely.Geometry, cell: int) -> Indices:
    """The cells of steepest ascent from a cell while they stay within a shape, highest first."""
    ground = drainage.dem.elevation.ravel()
    steps = kernels.ROW_STEPS * drainage.grid.shape[1] + kernels.COLUMN_STEPS
    runs = np.hypot(kernels.ROW_STEPS, kernels.COLUMN_STEPS)
    cells: list[int] = []
    while True:
        rise = np.nan_to_num(ground[cell + steps] - ground[cell]) / runs
        cell += steps[rise.argmax()]
        if rise.max() <= 0 or not shapely.contains_xy(shape, *drainage.grid.centres(np.array([cell]))[0]):
            return np.array(cells[::-1], np.intp)
        cells.append(cell)


def _straight_across_hollows(drainage: Drainage, course: Indices) -> Indices:
    """Water wanders over a filled hollow. A slide crosses it, where the straight way stays within it."""
    ground, width = drainage.dem.elevation.ravel(), drainage.grid.shape[1]
    level = np.maximum.accumulate(ground[course][::-1])[::-1]
    edges = np.flatnonzero(np.diff(level, prepend=np.inf, append=-np.inf))
    stretches, done = [], 0
    for hollow in np.flatnonzero(np.diff(edges) > 2).tolist():
        first, last = edges[hollow], edges[hollow + 1] - 1
        start, end = np.column_stack(np.divmod(course[[first, last]], width))
        straight = np.linspace(start, end, np.abs(end - start).max() + 1).round().astype(np.intp) @ (width, 1)
        if (ground[straight] <= ground[course[last]]).all():
            stretches += [course[done:first], straight]
            done = last + 1
    return np.concatenate([*stretches, course[done:]])


def _profile(drainage: Drainage, course: Indices, max_length_m: float) -> SlidePath:
    grid = drainage.grid
    end: Literal["rim", "water", "length"] = "rim"
    # Water runs on along the rim, where a slide would leave the terrain.
    on_rim = drainage.rim.take(drainage.rim.searchsorted(course), mode="clip") == course
    if (arrives := np.flatnonzero(on_rim[1:] & ~on_rim[:-1])).size:
        course = course[: arrives[0] + 2]
    if (wet := np.flatnonzero(drainage.water[course[1:]])).size:
        course, end = course[: wet[0] + 2], "water"
    course = _straight_across_hollows(drainage, course)
    # Steps from cell to cell zigzag, which would lengthen the path by up to 8% and so slow the slide.
    points = np.column_stack([grid.centres(course), drainage.dem.elevation.ravel()[course]])
    padded = np.pad(points, ((2, 2), (0, 0)), "reflect", reflect_type="odd")
    points = convolve1d(padded, _SMOOTHING, axis=0)[2:-2]
    step_m = np.hypot(*np.diff(points[:, :2], axis=0).T) * grid.cell_m
    distance_m = np.append(0, np.cumsum(step_m))
    kept = np.append(True, step_m > 1e-6) & (distance_m <= max(max_length_m, distance_m[1]))
    if distance_m[-1] > max_length_m:
        end = "length"
    return SlidePath(distance_m[kept], points[kept, 2], grid.to_wgs84(points[kept, :2]), end)
