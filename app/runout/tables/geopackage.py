"""Writes an answer as a GeoPackage, with a layer for each kind of shape that its rows have."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import pyogrio
import shapely
from numpy.typing import NDArray

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID
from runout.tables.grid import ROW, cell, number
from runout.tables.options import LINE, OUTLINE, STOPS, Layout

Geometries = NDArray[np.object_]
Layer = tuple[pl.DataFrame, Geometries]

_GDAL_UTC = 100
# GDAL holds the GIL while it writes, so single predictions are answered only between two writes.
_ROWS_PER_WRITE = 4096


def geopackage_of(layout: Layout, keys: Mapping[int, str], frames: Iterable[pl.DataFrame]) -> bytes:
    """Return the answer's layers, with that of its own `geometry` first. `keys` names the user's columns."""
    frame = pl.concat(frames, how="diagonal_relaxed")
    inputs = {reading.position for reading in layout.readings.values()}
    own = (_typed(frame, position, position in inputs).alias(key) for position, key in keys.items())
    table = pl.DataFrame([*own, *frame.select(layout.results)])
    shapes = {"point": _points(frame, "")} | {
        name: shapely.from_wkb(frame[name].to_numpy())
        for name in (OUTLINE, LINE)
        if name in frame and frame[name].count()
    }
    order = sorted(shapes, key=lambda name: name != layout.geometry)
    layers = {f"{name}s": (table, shapes[name]) for name in order}
    if layout.along and LINE in shapes:
        layers |= _along_lines(layout, frame, shapes[LINE])
    return write_geopackage(layers)


def _typed(frame: pl.DataFrame, position: int, is_input: bool) -> pl.Series:
    """Return a user's column as numbers if every filled cell was read as one, and else as text."""
    text = frame[cell(position)]
    numbers = frame.get_column(number(position), default=None)
    if numbers is None or numbers.count() < text.count():
        return text
    # A measurement stays real whatever its digits, and a key such as OBJECTID stays whole.
    whole = text.cast(pl.Int64, strict=False)
    return whole if not is_input and whole.count() == text.count() else numbers


def _points(frame: pl.DataFrame, prefix: str) -> Geometries:
    longitude, latitude = (frame[prefix + f.name].cast(pl.Float64).to_numpy() for f in (LONGITUDE, LATITUDE))
    placed = (np.abs(longitude) <= 180) & (np.abs(latitude) <= 90)
    points = np.full(frame.height, None)
    points[placed] = shapely.points(longitude[placed], latitude[placed])
    return points


def _along_lines(layout: Layout, frame: pl.DataFrame, lines: Geometries) -> dict[str, Layer]:
    """Return a layer of each line's vertices with their values, and a layer of the places where it stops."""
    names = frame.select(ROW, SITE_ID, *layout.varied)
    vertices = names.hstack(frame.select(layout.along)).filter(frame[LINE].is_not_null())
    stops = pl.concat(names.with_columns(stop=pl.lit(kind)) for kind in STOPS)
    places = np.concatenate([_points(frame, prefix) for prefix in STOPS.values()])
    known = ~shapely.is_missing(places)
    return {
        "speeds": (vertices.explode(layout.along), shapely.points(shapely.get_coordinates(lines))),
        "stops": (stops.filter(known), places[known]),
    }


def write_geopackage(layers: Mapping[str, Layer]) -> bytes:
    """Return a GeoPackage with a layer for each table and its shapes in WGS84. Columns keep their types."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "layers.gpkg")
        for name, (table, geometries) in layers.items():
            kinds = np.unique(shapely.get_type_id(geometries), return_index=True)
            examples = [geometries[index] for kind, index in zip(*kinds, strict=True) if kind >= 0]
            # SQLite ignores case in names, and a user's own column may be called fid or geom.
            taken: set[str] = set()
            *columns, key, shape = (_unused(column, taken) for column in (*table.columns, "fid", "geom"))
            in_utc = [
                c for c, kind in zip(columns, table.dtypes, strict=True) if getattr(kind, "time_zone", None)
            ]
            for start in range(0, max(len(table), 1), _ROWS_PER_WRITE):
                part = table.slice(start, _ROWS_PER_WRITE)
                pyogrio.raw.write(
                    path,
                    shapely.to_wkb(geometries[start : start + len(part)]),
                    [_field(column) for column in part],
                    columns,
                    field_mask=[column.is_null().to_numpy() for column in part],
                    layer=name,
                    append=start > 0,
                    driver="GPKG",
                    geometry_type=examples[0].geom_type if len(examples) == 1 else "Unknown",
                    crs="EPSG:4326",
                    layer_options={"FID": key, "GEOMETRY_NAME": shape},
                    gdal_tz_offsets={column: np.full(len(part), _GDAL_UTC) for column in in_utc},
                )
        return path.read_bytes()


def _field(column: pl.Series) -> NDArray[Any]:
    """Return the column in a type that GDAL knows. With nulls left in, integers would turn into floats."""
    if column.dtype == pl.Boolean:
        return column.fill_null(False).to_numpy()
    if column.dtype.is_integer():
        return column.fill_null(0).cast(pl.Int64).to_numpy()
    if column.dtype == pl.Datetime:
        return column.dt.cast_time_unit("ms").to_numpy()
    return (
        column if column.dtype.is_float() or column.dtype == pl.Date else column.cast(pl.String)
    ).to_numpy()


def _unused(name: str, taken: set[str]) -> str:
    while name.lower() in taken:
        name += "_"
    taken.add(name.lower())
    return name
