"""Small terrain files, made in memory."""

from pathlib import Path

import numpy as np
import orjson
import rasterio
import shapely
from affine import Affine
from pyproj import Transformer
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, calculate_default_transform, reproject

from runout.tables.map_files import File
from runout.terrain.basins import basins_at_outlets
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import read_dem

EXAMPLE = Path(__file__).parents[2] / "examples" / "terrain-simulated"
UTM = "EPSG:32611"
WEST, NORTH = 420_000, 3_832_000


def example(name):
    return File.of(EXAMPLE / name)


def example_values(name="dem.tif"):
    with rasterio.open(EXAMPLE / name) as source:
        return source.read(1)


def geotiff(values, name="dem.tif", *, cell=10, crs=UTM, transform=None, unit=None, scale=1, **profile):
    """By default the raster has the example's corner and cells."""
    transform = transform or Affine(cell, 0, WEST, 0, -cell, NORTH)
    size = {"height": values.shape[0], "width": values.shape[1], "count": 1, "dtype": values.dtype}
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", crs=crs, transform=transform, **size, **profile) as raster:
            raster.write(values, 1)
            raster.units, raster.scales = [unit or ""], [scale]
        return File(name, memory.read())


def example_in(crs, *, times=1.0, resolution=None, **options):
    """The example's terrain warped into another system, with its elevations multiplied."""
    with rasterio.open(EXAMPLE / "dem.tif") as source:
        transform, width, height = calculate_default_transform(
            source.crs, crs, source.width, source.height, *source.bounds, resolution=resolution
        )
        values = np.empty((height, width), np.float32)
        onto = {"dst_transform": transform, "dst_crs": crs, "dst_nodata": np.nan}
        reproject(rasterio.band(source, 1), values, resampling=Resampling.cubic, **onto)
    return geotiff(values * times, crs=crs, transform=transform, nodata=np.nan, **options)


def resampled(file, method="bilinear"):
    """A terrain model warped onto the example's grid."""
    grid = {"crs": UTM, "transform": Affine(10, 0, WEST, 0, -10, NORTH), "resampling": Resampling[method]}
    height, width = example_values().shape
    with (
        rasterio.open(file.open()) as source,
        WarpedVRT(source, height=height, width=width, **grid) as warped,
    ):
        return geotiff(warped.read(1), nodata=np.nan)


def lonlat(columns, rows, cell=10):
    """The centres of these cells of a default `geotiff`."""
    x, y = WEST + (np.atleast_1d(columns) + 0.5) * cell, NORTH - (np.atleast_1d(rows) + 0.5) * cell
    return tuple(np.array(Transformer.from_crs(UTM, 4326, always_xy=True).transform(list(x), list(y))))


def drain(values, **options):
    return Drainage(read_dem(geotiff(values.astype(np.float32), **options)))


def basins_at(drainage, columns, rows, *burn, **options):
    return basins_at_outlets(drainage, *lonlat(columns, rows), *burn, **options)


def geojson(shapes, name="features.geojson", properties=None, **members):
    features = [
        {"type": "Feature", "properties": row, "geometry": shape and shapely.geometry.mapping(shape)}
        for shape, row in zip(shapes, properties or [{}] * len(shapes), strict=True)
    ]
    return File(name, orjson.dumps({"type": "FeatureCollection", "features": features, **members}))


def box(left, top, right, bottom):
    """A polygon in WGS84 around these cells of a default `geotiff`, the last ones excluded."""
    columns, rows = np.array([left, right, right, left]) - 0.5, np.array([top, top, bottom, bottom]) - 0.5
    return shapely.Polygon(np.column_stack(lonlat(columns, rows)))


def open_book(side=0.5, along=0.1):
    """A straight valley down column 50, with ridges 30.5 cells to either side and at row 19.5."""
    rows, columns = np.indices((140, 101))
    across = 30.5 - np.abs(np.abs(columns - 50) - 30.5)
    return 500 + 10 * (side * across - along * np.abs(rows - 19.5))
