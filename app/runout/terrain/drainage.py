"""Routes water over a terrain model, and sums any quantity over the basin of any cell."""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from runout.core.fields import Array, Indices, Mask
from runout.tables.map_files import Geometries
from runout.terrain import kernels
from runout.terrain.elevations import Raster
from runout.terrain.rasters import Dem
from runout.terrain.rim import EIGHT_WAYS, find_rim, is_cut, rim_gaps

# Called with the name of each stage as it starts.
Progress = Callable[[str], None]

_WATER_KM2 = 0.01
_LEVEL_M = 0.002
# Resampling leaves a ripple along a shore, which a real step down exceeds.
_STEP_M = 0.5
_LOWER_SHORE_SHARE = 0.25
_COVE_CELLS, _SHALLOWS_M = 20, 2.0
_WIDE_OPEN = 1e6


def silent(stage: str) -> None:
    """Report no progress."""


class Drainage:
    """Where the water of each cell goes. Its arrays have an entry for each cell of the flattened grid.

    Attributes:
        receivers: The cell that each drains to.
        order, rank, size: The basin of a cell is `order[rank : rank + size]`.
        rim: The cells that touch the grid's edge or missing data.
        water: The cells of lakes and the sea. Water passes through them, but they hold no channel.
    """

    def __init__(self, dem: Dem, progress: Progress = silent) -> None:
        self.dem, self.grid, self.progress = dem, dem.grid, progress
        progress("Routing water")
        self.rim = find_rim(~np.isnan(dem.elevation))
        self.receivers = kernels.route(dem.elevation, self.rim)
        self.order, self.rank, self.size = kernels.sort_into_basins(self.receivers)
        lakes = _flat_water(dem.elevation, self.grid.cell_km2).ravel()
        self.water: Mask = lakes > 0

        self._open_water = np.flatnonzero(self.water)[np.isin(lakes[self.water], lakes[self.rim])]
        self._gaps = np.zeros(lakes.size, np.float32)
        if (dry := self.rim[~self.water[self.rim]]).size:
            gaps = rim_gaps(dem.elevation, self.grid.cell_m, dry, self.receivers, self.size)
            self._gaps[dry] = np.minimum(gaps, _WIDE_OPEN)

    def total(self, values: Raster | Mask, outlets: Indices) -> Array:
        """The sum of the values over each outlet's basin, in one pass however the basins nest."""
        bounds, first, end = self._spans(outlets)
        running = kernels.running_totals(values.ravel(), self.order, bounds)
        return running[end] - running[first]

    def _spans(self, outlets: Indices) -> tuple[Indices, Indices, Indices]:
        """The sorted ranks at which any of these basins starts or ends, and which two are each basin's."""
        first = self.rank[outlets].astype(np.intp)
        bounds, which = np.unique(np.append(first, first + self.size[outlets]), return_inverse=True)
        return bounds, which[: outlets.size], which[outlets.size :]

    def cut(self, outlets: Indices) -> Mask:
        """Which basins go on past the grid's edge or into missing data."""
        cut = is_cut(self.total(self._gaps, outlets), self.size[outlets])
        if self._open_water.size:
            # A lake that reaches the rim may be fed from beyond it. The sea is too, but spills nowhere.
            ground = self.dem.elevation.ravel()
            ranks, first = np.sort(self.rank[self._open_water]), self.rank[outlets]
            lake = self.order[ranks.take(ranks.searchsorted(first), mode="clip")]
            cut |= (self._count(self._open_water, outlets) > 0) & (ground[outlets] < ground[lake] - _STEP_M)
        return cut

    def rim_cells(self, outlets: Indices) -> Indices:
        """How many cells of each basin lie on the rim."""
        return self._count(self.rim, outlets)

    def _count(self, cells: Indices, outlets: Indices) -> Indices:
        ranks, first = np.sort(self.rank[cells]), self.rank[outlets]
        return np.asarray(ranks.searchsorted(first + self.size[outlets]) - ranks.searchsorted(first))

    def channels(self, min_area_km2: float) -> Mask:
        """The cells of land that drain at least this area."""
        return (self.size >= max(round(min_area_km2 / self.grid.cell_km2, 6), 2)) & ~self.water

    def step_m(self, cells: Indices) -> Array:
        """The distance from each cell to its receiver."""
        step = self.grid.centres(self.receivers[cells]) - self.grid.centres(cells)
        return np.asarray(np.hypot(*step.T) * self.grid.cell_m)

    def outlines(self, outlets: Indices) -> Geometries:
        """Each basin's outline in WGS84, anticlockwise and without holes.

        An outline is traced along its divide, so nested basins cost their perimeters and not their areas.
        It is thinned to within a cell, or to within a 200th of a larger basin's width.
        """
        self.progress("Outlining basins")
        if not outlets.size:
            return np.empty(0, object)
        bounds, first, end = self._spans(outlets)
        least = np.minimum.reduceat(self.order, bounds[bounds < self.order.size])
        rings = (
            kernels.outline(self.rank, self.grid.shape[1], int(least[a:b].min()), bounds[a], bounds[b] - 1)
            for a, b in zip(first, end, strict=True)
        )
        exact = np.array([shapely.linestrings(np.vstack([ring, ring[:1]])[::-1]) for ring in rings])
        cells = self.size[outlets]
        tolerance = np.maximum(np.sqrt(cells) / 200, np.minimum(cells / 200, 0.75))
        thinned = shapely.simplify(exact, tolerance, preserve_topology=False)
        # Quick thinning can make a narrow neck cross itself, and careful thinning takes ten times as long.
        crossed = ~shapely.is_simple(thinned)
        thinned[crossed] = shapely.simplify(exact[crossed], tolerance[crossed])
        points, ring = shapely.get_coordinates(thinned, return_index=True)
        return np.asarray(shapely.polygons(shapely.linearrings(self.grid.to_wgs84(points), indices=ring)))

    def lines(self, courses: list[Indices]) -> Geometries:
        """A line in WGS84 through each list of two cells or more, thinned to within half a cell."""
        if not courses:
            return np.empty(0, object)
        course = np.repeat(np.arange(len(courses)), [len(cells) for cells in courses])
        lines = shapely.linestrings(self.grid.centres(np.concatenate(courses)), indices=course)
        thinned = shapely.simplify(lines, 0.5, preserve_topology=False)
        return np.asarray(shapely.transform(thinned, self.grid.to_wgs84))


def _flat_water(elevation: Raster, cell_km2: float) -> NDArray[np.int32]:
    """A label for each level patch of a hectare or more that its shore holds in, and 0 on land.

    Gentle ground in whole metres also has level patches, but half of such a step's shore lies below it.
    """
    level = np.zeros(elevation.shape, bool)
    level[:-1, :-1] = np.abs(elevation[:-1, :-1] - elevation[1:, :-1]) <= _LEVEL_M
    level[:-1, :-1] &= np.abs(elevation[:-1, :-1] - elevation[:-1, 1:]) <= _LEVEL_M
    level[:-1, :-1] &= np.abs(elevation[:-1, :-1] - elevation[1:, 1:]) <= _LEVEL_M
    patches, count = ndimage.label(level)
    large = np.bincount(patches[level], minlength=count + 1) >= max(_WATER_KM2 / cell_km2, 25)
    patches[level] *= large[patches[level]]
    lakes = np.zeros_like(patches)
    for label, box in enumerate(ndimage.find_objects(patches), 1):
        if box is None:
            continue
        around = tuple(slice(max(side.start - _COVE_CELLS, 0), side.stop + _COVE_CELLS) for side in box)
        ground, core = elevation[around], patches[around] == label
        surface = ground[core].mean(dtype=float)
        patch = ndimage.binary_propagation(core, EIGHT_WAYS, np.abs(ground - surface) <= _LEVEL_M)
        shore = ground[ndimage.maximum_filter(patch, 3) & ~patch]
        if np.count_nonzero(shore < surface - _STEP_M) <= _LOWER_SHORE_SHARE * np.count_nonzero(
            ~np.isnan(shore)
        ):
            shallows = (ground <= surface + _LEVEL_M) & (ground > surface - _SHALLOWS_M)
            lakes[around][ndimage.binary_propagation(patch, EIGHT_WAYS, shallows)] = label
    return np.asarray(lakes)
