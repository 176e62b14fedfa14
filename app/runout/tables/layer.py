"""Reads a GeoPackage, a shapefile or KML as a grid. Attributes are its columns, and shapes place its rows."""

from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
import shapely
from pyproj import Transformer

from runout.tables.geojson import place
from runout.tables.grid import IS_POINT, ROW, Grid, X, Y, check_size, check_width, is_plain, typed_grid
from runout.tables.map_files import WGS84, File
from runout.tables.options import ReadOptions
from runout.tables.positions import Projection
from runout.tables.vectors import Features, read_features


def grid(file: IO[bytes], options: ReadOptions, longest_header: int | None = None) -> Grid:
    """Read a file's only layer, or the one that `sheet` names. The first feature is row 1."""
    features = read_features(
        _named(file),
        crs=Projection(options.crs, of_geometry=True).crs if options.crs else None,
        layer=options.sheet,
        layer_option="sheet",
        encoding=options.encoding,
    )
    attributes = features.attributes
    check_width(attributes.width)
    check_size(attributes.height, attributes.height * attributes.width, options.max_rows)
    left_out = [name for name, kind in attributes.schema.items() if not is_plain(kind)]
    attributes = attributes.drop(left_out)
    table = typed_grid(attributes.columns, lambda: [attributes], left_out)
    placed, code = _places(features)

    def blocks(skip: int, width: int) -> Iterator[pl.DataFrame]:
        return (block.hstack(placed[block[ROW] - 1]) for block in table.blocks(skip, width))

    return replace(table, blocks=blocks, has_geometry=True, crs=code, longest_header=longest_header)


def _named(file: IO[bytes]) -> File:
    """Keep the path of a file that the command line opened, since a shapefile's other parts lie beside it."""
    if isinstance(file, BufferedReader) and Path(str(file.name)).is_file():
        return File.of(Path(file.name))
    file.seek(0)
    return File("", file.read())


def _places(features: Features) -> tuple[pl.DataFrame, str]:
    """Return a point on each feature, as for GeoJSON, and the code of the system that the points are in."""
    shapes = features.geometries
    is_point = shapely.get_num_coordinates(shapes) <= 1
    x, y = shapely.bounds(shapes)[:, :2].T.copy()
    for row in np.flatnonzero(~is_point):
        x[row], y[row], _ = place(shapes[row].__geo_interface__)
    code = features.crs.to_authority(min_confidence=100)
    if not (code and code[1].isdigit()):
        code = "EPSG", "4326"
        x, y = Transformer.from_crs(features.crs, WGS84, always_xy=True).transform(x, y)
        x, y = (np.where(shapely.is_missing(shapes), np.nan, axis) for axis in (x, y))
    return pl.DataFrame({X: x, Y: y, IS_POINT: is_point}), ":".join(code)
