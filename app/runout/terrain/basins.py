"""Basins and their measures: above the user's outlets, or above every segment of the channel network."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from runout.core.errors import Notice
from runout.core.fields import Array, Columns, Indices, Mask
from runout.tables.map_files import WGS84, Geometries
from runout.terrain import kernels
from runout.terrain.burn import MODERATE, Burn
from runout.terrain.drainage import Drainage
from runout.terrain.elevations import Raster
from runout.terrain.network import find_segments
from runout.terrain.options import MIN_AREA_KM2, NEAR_JUNCTION, ON_RIM, SNAP_M, Network

_STEEP_GRADIENT = math.tan(math.radians(23))
_DOUBT_CELLS, _DOUBT_RATIO = 1.5, 1.5
_MAX_UNKNOWN_SHARE = 0.05
_NO_BURN, _DEFAULT_NETWORK = Burn(), Network()
_CUT = Notice(
    "basin_cut",
    None,
    "The basin goes on past the edge of the terrain or into missing data, so its measures would be too "
    "small. Give a terrain model that holds all of it.",
)


@dataclass(frozen=True)
class Basins:
    """A row for each outlet or segment.

    Attributes:
        ids: Made from the outlet cell's position, so that they are the same on every run over a terrain.
        longitude, latitude: The centre of the outlet cell in WGS84, or the position given if there is none.
        inputs: The measures under Runout's input names, NaN in a row with an error.
        extras: `snap_distance_m` for outlets; `segment_length_m` and `terminal` (0 or 1) for a network.
        errors: Why a row has no measures, by row.
        warnings: Each warning, with the rows that it concerns.
        notes: Sentences about the run as a whole.
    """

    ids: list[str | None]
    longitude: Array
    latitude: Array
    inputs: Columns
    extras: Columns
    errors: dict[int, Notice]
    warnings: dict[Notice, Indices]
    notes: list[str]
    _drainage: Drainage
    _outlets: Indices
    _courses: list[Indices]

    def __len__(self) -> int:
        return len(self.ids)

    def outlines(self, rows: Mask | None = None) -> Geometries:
        """Each basin's polygon in WGS84. It is None if there is no basin, or the row is not among `rows`."""
        wanted = (self._outlets >= 0) & (True if rows is None else rows)
        polygons = np.full(len(self), None)
        polygons[wanted] = self._drainage.outlines(self._outlets[wanted])
        return polygons

    def lines(self) -> Geometries:
        """Each segment, or each outlet's main channel, as a line that runs downstream in WGS84."""
        lines = np.full(len(self), None)
        lines[self._outlets >= 0] = self._drainage.lines(self._courses)
        return lines


def basins_of_network(
    drainage: Drainage, burn: Burn = _NO_BURN, network: Network = _DEFAULT_NETWORK
) -> Basins:
    """The whole basin above the lower end of each segment. A basin comes before those that lie within it."""
    segments = find_segments(drainage, burn, network)
    inputs, errors, warnings, _ = _measure(drainage, burn, segments.outlets, network.min_area_km2)
    longitude, latitude = drainage.grid.to_wgs84(drainage.grid.centres(segments.outlets)).T
    extras = {"segment_length_m": segments.length_m, "terminal": segments.terminal.astype(float)}
    ids = list(map(position_id, longitude, latitude))
    found = (drainage, segments.outlets, segments.courses)
    return Basins(ids, longitude, latitude, inputs, extras, errors, warnings, segments.notes, *found)


def basins_at_outlets(
    drainage: Drainage,
    longitude: Array,
    latitude: Array,
    burn: Burn = _NO_BURN,
    *,
    name: str = "outlets",
    snap_m: float = SNAP_M,
    min_area_km2: float = MIN_AREA_KM2,
) -> Basins:
    """The basin above each position in WGS84, once it is moved to the nearest channel.

    Args:
        name: The file that the positions came from, for messages.
        snap_m: How far a position may move.
        min_area_km2: The basin at which a channel starts.
    """
    grid, channels = drainage.grid, drainage.channels(min_area_km2)
    points = grid.from_crs(np.column_stack([longitude, latitude]), WGS84)
    if (drainage.dem.cells_at(points) < 0).all():
        raise drainage.dem.no_overlap(name)
    outlets, doubtful = _snap(drainage, channels, points, snap_m)
    rows = np.flatnonzero(outlets >= 0)
    measured, refused, warned, heads = _measure(drainage, burn, outlets[rows], min_area_km2)

    def spread(values: Array) -> Array:
        column = np.full(outlets.size, np.nan)
        column[rows] = values
        return column

    errors = {int(rows[row]): notice for row, notice in refused.items()}
    for row in np.flatnonzero(outlets < 0).tolist():
        if np.isnan(longitude[row] + latitude[row]):
            errors[row] = Notice("missing", None, "An outlet needs a point, or a latitude and a longitude.")
        elif drainage.dem.cells_at(points[[row]])[0] < 0:
            errors[row] = Notice("off_terrain", None, f'The outlet lies outside "{drainage.dem.name}".')
        else:
            message = (
                f"No channel of {min_area_km2:g} km2 or more lies within {snap_m:g} m. Move the outlet "
                "onto its channel, raise snap_m, or lower min_area_km2."
            )
            errors[row] = Notice("no_channel", None, message)
    warnings = {notice: rows[among] for notice, among in warned.items()}
    if doubtful.any():
        warnings[NEAR_JUNCTION] = np.flatnonzero(doubtful)

    centres = grid.centres(outlets[rows])
    positions = np.column_stack([longitude, latitude])
    positions[rows] = grid.to_wgs84(centres)
    ids = [position_id(*at) if cell >= 0 else None for at, cell in zip(positions, outlets, strict=True)]
    inputs = {input_name: spread(values) for input_name, values in measured.items()}
    extras = {"snap_distance_m": spread(np.hypot(*(centres - points[rows]).T) * grid.cell_m)}
    courses = [kernels.descend(drainage.receivers, *ends) for ends in zip(heads, outlets[rows], strict=True)]
    return Basins(
        ids,
        positions[:, 0],
        positions[:, 1],
        inputs,
        extras,
        errors,
        warnings,
        [],
        drainage,
        outlets,
        courses,
    )


def position_id(longitude: float, latitude: float) -> str | None:
    """Return the id of a site at this position, such as 34.60412N-117.84990W."""
    return f"{abs(latitude):.5f}{'NS'[int(latitude < 0)]}-{abs(longitude):.5f}{'EW'[int(longitude < 0)]}"


def _snap(drainage: Drainage, channels: Mask, points: Array, snap_m: float) -> tuple[Indices, Mask]:
    """The nearest channel cell to each point or -1, and whether a quite different basin was nearly as close.

    The largest channel in reach would take every outlet above a junction to the wrong branch.
    """
    grid = drainage.grid
    reach = max(snap_m / grid.cell_m, math.sqrt(0.5))
    cells = np.flatnonzero(channels)
    centres = grid.centres(cells)
    tree, places = shapely.STRtree(shapely.points(centres)), shapely.points(points)
    outlets, doubtful = np.full(len(points), -1), np.zeros(len(points), bool)
    (row, nearest), distance = tree.query_nearest(places, reach, return_distance=True, all_matches=False)
    outlets[row] = cells[nearest]
    for index in row[np.abs(centres[nearest] - points[row]).max(axis=1) > 0.5]:
        joined = _below_braid(drainage, channels, outlets[index])
        if math.dist(grid.centres(np.array([joined]))[0], points[index]) <= reach:
            outlets[index] = joined
    # A point at a cell's very centre was taken from this grid, and leaves no doubt.
    surveyed = distance > 0.05
    among, other = tree.query(places[row[surveyed]], "dwithin", 2 * distance[surveyed] + _DOUBT_CELLS)
    asked = row[surveyed][among]
    ratio = drainage.size[cells[other]] / drainage.size[outlets[asked]]
    doubtful[asked[np.maximum(ratio, 1 / ratio) > _DOUBT_RATIO]] = True
    return outlets, doubtful


def _below_braid(drainage: Drainage, channels: Mask, cell: int) -> int:
    """The junction just below a cell if a lesser channel has run beside it for three cells, else the cell.

    Flow from cell to cell can keep two streams apart after they have entered one bed, and a position beside
    that bed means both. A tributary is never moved to its river in this way.
    """
    receivers, rank, size = drainage.receivers, drainage.rank, drainage.size
    below = [receivers[cell], receivers[receivers[cell]]]
    junction = next((c for c in below if 1.05 * size[cell] < size[c] < 2 * size[cell]), None)
    if junction is None:
        return cell
    along = cell
    for _ in range(3):
        around = along + kernels.ROW_STEPS * drainage.grid.shape[1] + kernels.COLUMN_STEPS
        joins, own = (
            (rank[around] >= rank[c]) & (rank[around] < rank[c] + size[c]) for c in (junction, cell)
        )
        if not (channels[around] & joins & ~own & (size[around] < size[cell])).any():
            return cell
        along = around[np.argmax(size[around] * (receivers[around] == along))]
    return int(junction)


def _measure(
    drainage: Drainage, burn: Burn, outlets: Indices, min_area_km2: float
) -> tuple[Columns, dict[int, Notice], dict[Notice, Indices], Indices]:
    """The inputs, errors and warnings of these outlets' basins, and the head of each longest flow path."""
    drainage.progress("Measuring basins")
    grid, elevation, cells = drainage.grid, drainage.dem.elevation, drainage.size[outlets]
    area_km2 = cells * grid.cell_km2
    summit, longest, heads = (
        values[outlets] for values in kernels.extremes(drainage.receivers, drainage.order, elevation)
    )
    surface_deg, gradient = kernels.slopes(elevation, drainage.receivers, grid.cell_m)
    channel_m = np.zeros(elevation.size, np.float32)
    channel_cells = np.flatnonzero(drainage.channels(min_area_km2))
    channel_m[channel_cells] = drainage.step_m(channel_cells)
    span = np.hypot(*(grid.centres(heads.astype(np.intp)) - grid.centres(outlets)).T)
    inputs = {
        "basin_area_km2": area_km2,
        "basin_relief_km": (summit.astype(float) - elevation.ravel()[outlets]) / 1000,
        "channel_length_km": longest.astype(float) * grid.cell_m / 1000,
        "mean_slope_deg": drainage.total(surface_deg, outlets) / cells,
        "drainage_density_km_km2": drainage.total(channel_m, outlets) / 1000 / area_km2,
        "channel_sinuosity": np.maximum(longest / span, 1),
    }
    errors: dict[int, Notice] = {}

    def known_cells(layer: Raster, label: str, advice: str) -> Array:
        """The cells of each basin that the layer covers. A small gap is taken to be like the rest."""
        known = drainage.total(~np.isnan(layer), outlets)
        for row in np.flatnonzero(known < (1 - _MAX_UNKNOWN_SHARE) * cells).tolist():
            message = f"{1 - known[row] / cells[row]:.0%} of the basin has no {label}. {advice}"
            errors.setdefault(row, Notice("layer_incomplete", None, message))
        return known.clip(1)

    unburned = "If that ground did not burn, give a perimeter that leaves it out."
    if burn.dnbr is not None:
        known = known_cells(burn.dnbr, "dNBR", unburned)
        inputs["mean_dnbr"] = drainage.total(burn.dnbr, outlets) / known
    if burn.severity is not None:
        known, burned = (
            known_cells(burn.severity, "burn severity", unburned),
            burn.severity.ravel() >= MODERATE,
        )
        inputs["burned_area_km2"] = drainage.total(burned, outlets) / known * area_km2
        inputs["steep_burned_fraction"] = (
            drainage.total(burned & (gradient >= _STEEP_GRADIENT), outlets) / known
        )
    if burn.soil_kf is not None:
        known = known_cells(burn.soil_kf, "KF factor", "Fill the gaps, or give one soil_kf for all basins.")
        inputs["soil_kf"] = (drainage.total(burn.soil_kf, outlets) / known).round(6)

    cut = drainage.cut(outlets)
    errors |= dict.fromkeys(np.flatnonzero(cut).tolist(), _CUT)
    for values in inputs.values():
        values[list(errors)] = np.nan
    on_rim = np.flatnonzero(~cut & (drainage.rim_cells(outlets) > np.sqrt(cells) / 2))
    return inputs, errors, {ON_RIM: on_rim} if on_rim.size else {}, heads.astype(np.intp)
