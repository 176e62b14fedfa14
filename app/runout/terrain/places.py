"""Reads the user's outlets or releases, from a table or a GIS file, as a survey with a shape for each row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import orjson
import polars as pl
import shapely
from pyproj import CRS

from runout.core.errors import InvalidInputError
from runout.core.fields import LATITUDE, LONGITUDE
from runout.tables.grid import ROW
from runout.tables.map_files import File, Geometries
from runout.tables.options import Field, ReadOptions
from runout.tables.reader import Table
from runout.tables.rows import Chunk
from runout.tables.sources import JSON, TEXT, WORKBOOK, kind_of
from runout.tables.vectors import read_features


class Places:
    """A file of places. Its columns are read by the table reader, with its headers, units and errors.

    With `points_only`, a row whose shape is a line or a polygon is placed only by columns of its own. The
    middle of a gully or a basin is not its outlet.
    """

    def __init__(self, file: File, crs: CRS | None, layer: str | None, *, points_only: bool) -> None:
        self.file, self._points_only = file, points_only
        self._shapes: Geometries | None = None
        with file.open() as stream:
            kind = kind_of(stream)
            if kind in (TEXT, WORKBOOK, JSON) or "Parquet" in kind:
                stream.seek(0)
                self._table = stream.read()
                return
        features = read_features(file, crs=crs, layer=layer)
        self._shapes = features.in_wgs84()
        points = shapely.point_on_surface(self._shapes)
        if points_only:
            points[shapely.get_num_coordinates(self._shapes) > 1] = None
        # A table needs a column, and points that were only drawn have none.
        numbers = pl.DataFrame({"feature": range(1, len(points) + 1)})
        rows = orjson.loads((features.attributes if features.attributes.width else numbers).write_json())
        placed = [
            {"type": "Feature", "properties": row, "geometry": point and orjson.Fragment(point)}
            for row, point in zip(rows, shapely.to_geojson(points), strict=True)
        ]
        self._table = orjson.dumps({"type": "FeatureCollection", "features": placed})

    def read(self, fields: Sequence[Field], options: ReadOptions) -> tuple[Table, Chunk]:
        """Return the table and all of its rows. Refuse a file that places none of them."""
        try:
            # The crs may be meant for the rasters alone, so latitude and longitude come first.
            table = Table(self._table, fields, replace(options, crs=None))
            if options.crs and self._shapes is None and LATITUDE.name not in table.readings:
                table = Table(self._table, fields, options)
            chunk = table.whole()
            if np.isnan(chunk.columns.get(LATITUDE.name, np.nan)).all():
                chunk.raise_errors()
                raise InvalidInputError(
                    f"No row is placed. Give {'points' if self._points_only else 'points or polygons'}, "
                    "or the columns latitude and longitude, or easting and northing with crs."
                )
        except InvalidInputError as error:
            raise InvalidInputError(f'In "{self.file.name}": {error}', error.notices) from None
        chunk.columns.setdefault(LONGITUDE.name, np.full(len(chunk), np.nan))
        return table, chunk

    def shapes(self, chunk: Chunk) -> Geometries:
        """Return each row's shape in WGS84, or None. A table's rows are points."""
        longitude, latitude = chunk.columns[LONGITUDE.name], chunk.columns[LATITUDE.name]
        placed = (np.abs(longitude) <= 180) & (np.abs(latitude) <= 90)
        points = np.where(placed, shapely.points(longitude, latitude), None)  # type: ignore[call-overload]
        if self._shapes is None or self._points_only:
            return np.asarray(points)
        drawn = self._shapes[chunk.cells[ROW].to_numpy() - 1]
        return np.where(shapely.get_num_coordinates(drawn) > 1, drawn, points)
