"""Reads a terrain model onto a grid of square cells in true metres, and other rasters onto that grid."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.features import geometry_mask
from rasterio.io import DatasetReader, MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, reproject

from runout.core.errors import InvalidInputError
from runout.core.fields import Array, Indices, Mask
from runout.tables.map_files import WGS84, File, Geometries, coordinate_system, refuse_references
from runout.terrain.elevations import Raster, drop_fills, elevation_unit_m, refuse_unearthly
from runout.terrain.options import ElevationUnit

MAX_CELLS = 64_000_000
# The post-fire models were fitted on cells of this size, and slopes steepen as cells shrink.
CELL_M = 10.0

_UNDECLARED_NODATA = (-9999, -32767, -32768, -99_999, -999_999)
# In a file of scaled whole numbers, these could be real values.
_UNSCALED_NODATA = (32767, 65535)
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NO_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}

# A raster with no position is refused by name below. `catch_warnings` is not safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@dataclass(frozen=True)
class Grid:
    """Square cells with north up. A cell is known by its index in the flattened grid."""

    crs: CRS
    transform: Affine
    shape: tuple[int, int]
    cell_m: float

    @property
    def cell_km2(self) -> float:
        return self.cell_m**2 / 1e6

    def centres(self, cells: Indices | NDArray[np.int32]) -> Array:
        """Each cell's centre as a point of the grid: columns and rows from its top left corner."""
        rows, columns = np.divmod(cells, self.shape[1])
        return np.asarray(np.column_stack([columns, rows]) + 0.5)

    @cached_property
    def _to_wgs84(self) -> Transformer:
        return Transformer.from_crs(self.crs, WGS84, always_xy=True)

    def to_wgs84(self, points: Array) -> Array:
        """Longitudes and latitudes of points of the grid, to a centimetre."""
        return np.column_stack(self._to_wgs84.transform(*(self.transform @ tuple(points.T)))).round(7)

    def from_crs(self, positions: Array, crs: CRS) -> Array:
        """Positions as points of the grid. What the projection cannot show lands far off it."""
        projected = Transformer.from_crs(crs, self.crs, always_xy=True).transform(*positions.T)
        x, y = np.nan_to_num(projected, nan=1e12, posinf=1e12, neginf=1e12)
        return np.column_stack(~self.transform @ (x, y))

    def place(self, geometries: Geometries, crs: CRS) -> Geometries:
        """The geometries in columns and rows."""
        return np.asarray(shapely.transform(geometries, lambda positions: self.from_crs(positions, crs)))

    def covered_by(self, polygons: Geometries) -> Mask:
        """The cells whose centres lie in any of these placed polygons."""
        return np.asarray(geometry_mask(polygons, self.shape, Affine.identity(), invert=True))


@dataclass(frozen=True)
class Dem:
    """Elevations in metres, NaN where unknown. A border of NaN gives every known cell eight neighbours."""

    name: str
    grid: Grid
    elevation: Raster

    def cells_at(self, points: Array) -> Indices:
        """The cell under each point of the grid, or -1 where the elevation is unknown."""
        rows, columns = self.grid.shape
        column, row = np.nan_to_num(points).clip(0, (columns - 1, rows - 1)).astype(np.intp).T
        return np.where(np.isnan(self.elevation[row, column]), -1, row * columns + column)

    def no_overlap(self, name: str) -> InvalidInputError:
        """The error for a file that lies elsewhere."""
        return InvalidInputError(
            f'"{name}" does not overlap "{self.name}". Check the coordinate system of each.'
        )


def is_raster(file: File) -> bool:
    return _driver(file) is not None


def read_dem(
    file: File,
    *,
    crs: CRS | None = None,
    elevation_unit: ElevationUnit | None = None,
    max_cell_m: float = math.inf,
    max_cells: int = MAX_CELLS,
) -> Dem:
    """Read a terrain model. It keeps its own cells if they are square, true to scale, and 10 m or larger.

    Args:
        crs: The coordinate system, if the file states none.
        elevation_unit: Overrides what the file states.
        max_cell_m: A coarser grid is refused.
        max_cells: A larger grid is refused before it is read.
    """
    with _opened(file, crs, max_cells) as (source, stated):
        grid, resampling = _working_grid(file, source, stated.to_2d(), max_cell_m)
        _refuse_size(file, "would have", (grid.shape[0] - 2, grid.shape[1] - 2), max_cells)
        unit_m = elevation_unit_m(file, source, stated, elevation_unit)
        values = source.read(1, out_dtype=np.float32)
        values[source.read_masks(1) == 0] = np.nan
        values = _decoded(values, source)
        transform = source.transform
    values *= unit_m or 1.0
    drop_fills(values, grid.cell_m)
    if np.isnan(values).all():
        raise file.fault("holds no elevations: every cell is missing.")
    if resampling is None:
        elevation = np.pad(values, 1, constant_values=np.nan)
    else:
        elevation = np.full(grid.shape, np.nan, np.float32)
        onto = {"dst_transform": grid.transform, "dst_crs": grid.crs, "dst_nodata": np.nan}
        frame = {"src_transform": transform, "src_crs": stated.to_2d(), "src_nodata": np.nan}
        reproject(values, elevation, resampling=resampling, **frame, **onto)
        elevation[[0, -1]] = elevation[:, [0, -1]] = np.nan
    refuse_unearthly(file, elevation, grid.cell_m, unit_stated=unit_m is not None)
    # Sums of multiples of 1/1024 m are exact in float32, so a filled depression comes out exactly level.
    return Dem(file.name, grid, np.asarray(np.round(elevation * 1024) / 1024, np.float32))


def read_layer(file: File, dem: Dem, *, crs: CRS | None = None, max_cells: int = MAX_CELLS) -> Raster:
    """A raster's nearest value at each cell of the terrain model, and NaN where either has none."""
    grid = dem.grid
    onto = {"crs": grid.crs, "transform": grid.transform, "height": grid.shape[0], "width": grid.shape[1]}
    with (
        _opened(file, crs, max_cells) as (source, stated),
        WarpedVRT(source, src_crs=stated.to_2d(), dtype="float32", nodata=np.nan, **onto) as warped,
    ):
        values = _decoded(warped.read(1), source)
    values[np.isnan(dem.elevation)] = np.nan
    if np.isnan(values).all():
        raise dem.no_overlap(file.name)
    return values


def _driver(file: File) -> str | None:
    with file.open() as stream:
        start = stream.read(16)
    if start.startswith(_TIFF_MAGIC):
        return "GTiff"
    return "AAIGrid" if start.lstrip().lower().startswith(b"ncols") else None


@contextmanager
def _opened(file: File, crs: CRS | None, max_cells: int) -> Iterator[tuple[DatasetReader, CRS]]:
    """Open a raster with the one driver that its first bytes call for, and without its sidecar files."""
    if (driver := _driver(file)) is None:
        raise file.fault("is not a GeoTIFF or an Esri ASCII grid. Save it as a GeoTIFF.")
    try:
        with rasterio.Env(**_NO_SIDECARS), ExitStack() as stack:
            content: bytes | mmap
            if isinstance(file.content, Path):
                content = stack.enter_context(
                    mmap(stack.enter_context(file.open()).fileno(), 0, access=ACCESS_READ)
                )
                path = str(file.content.absolute())
            else:
                content, path = file.content, stack.enter_context(MemoryFile(file.content)).name
            # GDAL hands the Esri definition in a GeoTIFF's citation to PROJ as it opens the file.
            for definition in re.findall(rb"ESRI PE String = [^\0]*", content):
                refuse_references(file, definition.decode("latin-1"))
            source = stack.enter_context(rasterio.open(path, driver=driver))
            _refuse_size(file, "has", source.shape, max_cells)
            _refuse_size(file, "is stored in blocks of", source.block_shapes[0], max(max_cells, 2**20))
            if source.count != 1:
                raise file.fault(f"has {source.count} bands. It must have one, of values and not colours.")
            stated = coordinate_system(file, source.crs and source.crs.to_wkt(), crs)
            if source.transform.is_identity or source.transform.is_degenerate:
                raise file.fault("does not say where its cells lie. Save it as a georeferenced GeoTIFF.")
            yield source, stated
    except (RasterioError, CPLE_BaseError, ProjError, UnicodeDecodeError):
        raise file.fault("cannot be read: it is damaged or cut short.") from None


def _refuse_size(file: File, verb: str, shape: tuple[int, int], max_cells: int) -> None:
    rows, columns = shape
    if rows * columns > max_cells:
        raise file.too_large(
            f"{verb} {columns:,} by {rows:,} cells, and the limit is {max_cells:,} cells. "
            f"Clip it to the basins of interest, or resample a finer grid to {CELL_M:.0f} m."
        )


def _decoded(values: Raster, source: DatasetReader) -> Raster:
    """The stored numbers as values, without the usual marks of missing data that a file may not declare."""
    marks = _UNDECLARED_NODATA + (_UNSCALED_NODATA if source.scales[0] == 1 else ())
    values[np.isin(values, marks) | (np.abs(values) > 1e9)] = np.nan
    values *= source.scales[0]
    values += source.offsets[0]
    return values


def _working_grid(
    file: File, source: DatasetReader, crs: CRS, max_cell_m: float
) -> tuple[Grid, Resampling | None]:
    """The grid to work on, and how to resample onto it. Cells are measured on the ground, at the centre."""
    (rows, columns), transform = source.shape, source.transform
    steps = np.array([[0, 1, 0], [0, 0, 1]]) + np.array([[columns / 2], [rows / 2]])
    lon, lat = Transformer.from_crs(crs, WGS84, always_xy=True).transform(*(transform @ tuple(steps)))
    misplaced = file.fault(f"lies off the Earth in {crs.name}. Is that its coordinate system?")
    if not ((np.abs(lat) < 90) & (np.abs(lon) <= 360)).all():
        raise misplaced
    local = CRS.from_dict({"proj": "tmerc", "lon_0": lon[0], "lat_0": lat[0], "datum": "WGS84"})
    to_local = Transformer.from_crs(crs, local, always_xy=True)
    x, y = to_local.transform(*(transform @ tuple(steps)))
    sides_m = np.hypot(x[1:] - x[0], y[1:] - y[0])
    if sides_m.max() > max_cell_m:
        raise file.fault(
            f"has cells of {sides_m.max():.0f} m, too coarse for this model, which needs {max_cell_m:.0f} m "
            "or finer. Coarse cells flatten the slopes, and so understate the hazard. Resampling them to "
            "smaller ones does not bring the slopes back."
        )

    nominal_m = transform.a * crs.axis_info[0].unit_conversion_factor
    square = transform.b == transform.d == 0 and math.isclose(transform.a, -transform.e, rel_tol=1e-3)
    if crs.is_projected and square and np.allclose(sides_m, nominal_m, rtol=0.005) and nominal_m > 9.5:
        return Grid(crs, transform @ Affine.translation(-1, -1), (rows + 2, columns + 2), nominal_m), None

    along = np.linspace(0, 1, 21)
    lattice = np.reshape(np.meshgrid(along * columns, along * rows), (2, -1))
    x, y = to_local.transform(*(transform @ tuple(lattice)))
    if not np.isfinite([x, y]).all():
        raise misplaced
    source_m = math.sqrt(sides_m.prod())
    cell_m = CELL_M if source_m < 1.2 * CELL_M else float(round(source_m))
    shape = (math.ceil(np.ptp(y) / cell_m) + 2, math.ceil(np.ptp(x) / cell_m) + 2)
    grid = Grid(local, Affine(cell_m, 0, x.min() - cell_m, 0, -cell_m, y.max() + cell_m), shape, cell_m)
    # Between cells of like size, averaging would flatten the slopes.
    return grid, Resampling.average if source_m < 0.6 * cell_m else Resampling.cubic
