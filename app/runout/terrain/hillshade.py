"""Draws a terrain model as shaded relief, to lie under a web map."""

import math
from dataclasses import dataclass

import numpy as np
from affine import Affine
from rasterio.io import MemoryFile
from rasterio.transform import array_bounds
from rasterio.warp import Resampling, reproject, transform_bounds

from runout.terrain.rasters import Dem

_WEB_MERCATOR = "EPSG:3857"


@dataclass(frozen=True)
class Hillshade:
    """A PNG in Web Mercator, clear off the terrain, and its west, south, east and north in WGS84."""

    png: bytes
    bounds: tuple[float, float, float, float]


def hillshade(dem: Dem, max_pixels: int = 1600) -> Hillshade:
    """The terrain lit from the north-west, with at most so many pixels on its longer side."""
    grid = dem.grid
    west, south, east, north = transform_bounds(
        grid.crs, _WEB_MERCATOR, *array_bounds(*grid.shape, grid.transform)
    )
    pixel = max(east - west, north - south) / min(max_pixels, max(grid.shape))
    shape = (max(round((north - south) / pixel), 2), max(round((east - west) / pixel), 2))
    transform = Affine(pixel, 0, west, 0, -pixel, north)
    ground = np.full(shape, np.nan, np.float32)
    frame = {"src_transform": grid.transform, "src_crs": grid.crs, "src_nodata": np.nan}
    onto = {"dst_transform": transform, "dst_crs": _WEB_MERCATOR, "dst_nodata": np.nan}
    reproject(dem.elevation, ground, resampling=Resampling.bilinear, **frame, **onto)

    bounds = transform_bounds(_WEB_MERCATOR, "EPSG:4326", *array_bounds(*shape, transform))
    southward, eastward = np.gradient(ground, pixel * math.cos(math.radians((bounds[1] + bounds[3]) / 2)))
    light = (math.sqrt(0.5) + (southward + eastward) / 2) / np.sqrt(1 + southward**2 + eastward**2)
    bands = 255 * np.array([np.nan_to_num(light).clip(0, 1), ~np.isnan(light)])
    with MemoryFile() as memory:
        with memory.open(
            driver="PNG", height=shape[0], width=shape[1], count=2, dtype="uint8", transform=transform
        ) as image:
            image.write(bands.astype(np.uint8))
        return Hillshade(memory.read(), bounds)
