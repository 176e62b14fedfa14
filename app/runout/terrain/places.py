"""Reads the user's outlets or releases, from a table or a GIS file, as a survey with a shape for each row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO, cast

import numpy as np
import orjson
import shapely
from pyproj import CRS

from runout.core.errors import InvalidInputError
from runout.core.fields import LATITUDE, LONGITUDE
from runout.tables import sources
from runout.tables.grid import ROW, cell
from runout.tables.map_files import File, Geometries
from runout.tables.options import Field, ReadOptions
from runout.tables.reader import Table
from runout.tables.rows import Chunk
from runout.tables.vectors import read_features

_TABLES = (sources.TEXT, sources.WORKBOOK, sources.JSON, sources.PARQUET)
_OF_SEVERAL_LAYERS = (sources.GEOPACKAGE, sources.ZIPPED_SHAPEFILE)


class Places:
    """A file of places. The table reader reads its columns, with its usual headers, units and errors.

    With `points_only`, a row whose shape is a line or a polygon is placed only by columns of its own. The
    middle of a gully or a basin is not its outlet.
    """

    def __init__(
        self, file: File, options: ReadOptions, crs: CRS | None, layer: str | None, *, points_only: bool
    ) -> None:
        self.file, self._options, self._points_only = file, options, points_only
        self._drawn: Geometries | None = None
        with file.open() as stream:
            kind = sources.kind_of(cast("IO[bytes]", stream))
        if kind in _TABLES:
            return
        layer = layer or options.sheet
        features = read_features(file, crs=crs, layer=layer, encoding=options.encoding)
        self._drawn = features.in_wgs84()
        # The crs may be meant for the rasters alone.
        code = options.crs if features.crs == crs else None
        self._options = replace(options, crs=code, sheet=layer if kind in _OF_SEVERAL_LAYERS else None)
        if not features.attributes.width:
            # A table needs a column, and shapes that were only drawn have none.
            drawn = [
                {
                    "type": "Feature",
                    "properties": {"feature": n},
                    "geometry": shape and orjson.Fragment(shape),
                }
                for n, shape in enumerate(shapely.to_geojson(self._drawn), 1)
            ]
            self.file = File(file.name, orjson.dumps({"type": "FeatureCollection", "features": drawn}))
            self._options = ReadOptions(max_rows=options.max_rows)

    def read(self, fields: Sequence[Field], fixed: dict[str, str]) -> tuple[Table, Chunk]:
        """Return the table and its rows, with these values in each. Refuse a file that places no row."""
        options = replace(self._options, fixed=fixed)
        try:
            with self.file.open() as opened:
                stream = cast("IO[bytes]", opened)
                # In a table too, the crs may be meant for the rasters, so latitude and longitude come first.
                table = Table(stream, fields, replace(options, crs=None) if self._drawn is None else options)
                if options.crs and self._drawn is None and LATITUDE.name not in table.readings:
                    table = Table(stream, fields, options)
                chunk = table.whole()
            self._unplace_shapes(chunk)
            if np.isnan(chunk.columns[LATITUDE.name]).all():
                chunk.raise_errors()
                raise InvalidInputError(
                    f"No row is placed. Give {'points' if self._points_only else 'points or polygons'}, "
                    "or the columns latitude and longitude, or easting and northing with crs."
                )
        except InvalidInputError as error:
            raise InvalidInputError(f'In "{self.file.name}": {error}', error.notices) from None
        return table, chunk

    def _unplace_shapes(self, chunk: Chunk) -> None:
        """Give every row a position, which is NaN where it has none or must not take that of its shape."""
        unplaced = np.zeros(len(chunk), bool)
        if self._points_only and self._drawn is not None:
            unplaced = shapely.get_num_coordinates(self._drawn[chunk.cells[ROW].to_numpy() - 1]) > 1
            if own := chunk.readings.get(LATITUDE.name):
                unplaced &= chunk.cells[cell(own.position)].is_null().to_numpy()
        for name in (LATITUDE.name, LONGITUDE.name):
            chunk.columns[name] = np.where(unplaced, np.nan, chunk.columns.get(name, np.nan))

    def shapes(self, chunk: Chunk) -> Geometries:
        """Return each row's shape in WGS84, or None. A table's rows are points."""
        longitude, latitude = chunk.columns[LONGITUDE.name], chunk.columns[LATITUDE.name]
        placed = (np.abs(longitude) <= 180) & (np.abs(latitude) <= 90)
        shapes = np.full(len(chunk), None)
        shapes[placed] = shapely.points(longitude[placed], latitude[placed])
        if self._drawn is None or self._points_only:
            return shapes
        drawn = self._drawn[chunk.cells[ROW].to_numpy() - 1]
        return np.where(shapely.get_num_coordinates(drawn) > 1, drawn, shapes)
