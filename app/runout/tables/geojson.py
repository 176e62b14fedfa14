"""Reads GeoJSON features as a grid. Their properties are its columns, and their geometries place its rows."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import IO, Any

import numpy as np
import polars as pl

from runout.core.errors import InvalidInputError
from runout.core.fields import Array
from runout.tables import json_rows
from runout.tables.grid import IS_POINT, ROW, Grid, X, Y
from runout.tables.json_rows import FLAT, Pairs, Scanner
from runout.tables.options import ReadOptions

# An outline that was traced from a fine grid has a hundred thousand vertices.
MAX_FEATURE_LENGTH = 8_000_000
_SHAPE = "Send an array of flat objects, or a GeoJSON FeatureCollection."
# As in EPSG:2056, urn:ogc:def:crs:EPSG::2056 and http://www.opengis.net/def/crs/OGC/1.3/CRS84.
_CRS_NAME = re.compile(r"(EPSG|ESRI|OGC)[:/](?:[\d.]*[:/])?(\w+)$", re.IGNORECASE)
_DIMENSIONS = {"Point": 0, "LineString": 1, "Polygon": 2}


def grid(file: IO[bytes], options: ReadOptions) -> Grid:
    """Read a feature collection, or a sequence of one or more features. The first feature is row 1."""
    places: list[tuple[float, float, bool]] = []
    systems: list[str] = []

    def rows(scanner: Scanner) -> Iterator[Pairs]:
        for count, feature in enumerate(_features(scanner, systems), 1):
            properties = feature.get("properties") or ()
            if feature.get("type") != "Feature" or not isinstance(properties, tuple):
                raise InvalidInputError(f"Row {count} is not a GeoJSON feature. {_SHAPE}")
            places.append(place(feature.get("geometry")))
            # A number there only counts the features, as in Runout's own answers.
            named = (("feature id", feature["id"]),) if isinstance(feature.get("id"), str) else ()
            if not FLAT.issuperset(map(type, map(itemgetter(1), properties))):
                properties = tuple((key, _flat(value)) for key, value in properties)
            yield properties + named

    table = json_rows.grid_of(file, options.encoding, rows, MAX_FEATURE_LENGTH)
    placed = pl.DataFrame(places, {X: pl.Float64, Y: pl.Float64, IS_POINT: pl.Boolean}, orient="row")
    if placed[X].is_nan().all():
        return table

    def blocks(skip: int, width: int) -> Iterator[pl.DataFrame]:
        return (block.hstack(placed[block[ROW] - 1]) for block in table.blocks(skip, width))

    return replace(table, blocks=blocks, has_geometry=True, crs=systems[0] if systems else None)


def _features(scanner: Scanner, systems: list[str]) -> Iterator[Mapping[str, Any]]:
    """Stream the features, and add any stated system to `systems`: it may come after them."""
    while scanner.skip("{"):
        members: dict[str, Any] = {}
        while not scanner.skip("}"):
            if members and not scanner.skip(","):
                raise InvalidInputError(f"The JSON breaks off. {_SHAPE}")
            key = scanner.value("The file")
            if not isinstance(key, str) or not scanner.skip(":"):
                raise InvalidInputError(f"The file is not valid JSON. {_SHAPE}")
            if key == "features":
                yield from map(dict, scanner.objects())
            # Other members are dropped, or a file could fill the memory with them.
            value = None if key == "features" else scanner.value("The file")
            members[key if key in ("type", "features", "properties", "geometry", "id", "crs") else ""] = value
        if members.get("crs") and not systems:
            systems.append(_system(members["crs"]))
        if members.get("type") == "Feature":
            yield members
        elif "features" not in members:
            raise InvalidInputError(f"The JSON is not an array, and has no features. {_SHAPE}")
    if not scanner.is_at_end():
        raise InvalidInputError(f"The JSON goes on after its features end. {_SHAPE}")


def _system(crs: Any) -> str:
    """Return the code in a `crs` member, as the 2008 specification and GDAL write it."""
    stated = dict(crs).get("properties") if isinstance(crs, tuple) else (("name", crs),)
    properties = dict(stated) if isinstance(stated, tuple) else {}
    name = _text(properties["code"]) if "code" in properties else _text(properties.get("name", crs))
    name = name.strip('"')[:100]
    return f"{code[1]}:{code[2]}" if (code := _CRS_NAME.search(name)) else name


def _flat(value: Any) -> Any:
    """Return a nested property as JSON text, and any other unchanged."""
    return _text(value) if isinstance(value, tuple | list) else value


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return "{" + ",".join(f"{_text(key)}:{_text(member)}" for key, member in value) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return value.decode() if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)


def place(geometry: Any) -> tuple[float, float, bool]:
    """Return x and y of a point on the geometry's largest part, and whether the geometry is that point.

    They are NaN where there is no geometry, and infinite where it is malformed.
    """
    try:
        parts = list(_parts(geometry))
        if len(parts) == 1 and parts[0][0] == 0:
            return float(parts[0][1][0]), float(parts[0][1][1]), True
        with np.errstate(all="raise", under="ignore"):
            measured = [(dimension, *_measure(dimension, coordinates)) for dimension, coordinates in parts]
    except (ValueError, TypeError, LookupError, ArithmeticError):
        return np.inf, np.inf, False
    x, y = max(measured, key=lambda part: part[:2])[2] if measured else (np.nan, np.nan)
    return x, y, False


def _parts(geometry: Any) -> Iterator[tuple[int, Any]]:
    """Yield the dimension and the coordinates of each point, line and polygon that is not empty."""
    members = dict(geometry or ())
    if members.get("type") == "GeometryCollection":
        for member in members["geometries"]:
            yield from _parts(member)
    elif members:
        kind, coordinates = str(members["type"]), members["coordinates"]
        dimension = _DIMENSIONS[kind.removeprefix("Multi")]
        parts = coordinates if kind.startswith("Multi") else [coordinates]
        yield from ((dimension, part) for part in parts if part)


def _measure(dimension: int, coordinates: Any) -> tuple[float, Array]:
    """Return a part's length or area, and a point on it."""
    paths = coordinates if dimension == 2 else [coordinates if dimension else [coordinates]]
    vertices = [_vertices(path) for path in paths]
    unwrapped = _across_antimeridian(vertices)
    size, point = _inside(unwrapped or vertices) if dimension == 2 else _midway((unwrapped or vertices)[0])
    return size, np.array([(point[0] + 180) % 360 - 180, point[1]]) if unwrapped else point


def _across_antimeridian(paths: list[Array]) -> list[Array] | None:
    """Return the paths with continuous longitudes if an edge jumps by over 180 degrees, and else None.

    RFC 7946 asks for such a shape to be cut in two, but many programs leave it whole. The file may state its
    system last, so degrees are told from projected coordinates by their size.
    """
    x, y = np.concatenate(paths).T
    if np.abs(x).max() > 360 or np.abs(y).max() > 90 or not (np.abs(np.diff(x)) > 180).any():
        return None
    vertices = np.column_stack([np.unwrap(x, period=360), y])
    return np.split(vertices, np.cumsum([len(path) for path in paths[:-1]], dtype=np.intp))


def _midway(line: Array) -> tuple[float, Array]:
    """Return a line's length, and the point halfway along it."""
    along = np.cumulative_sum(np.hypot(*np.diff(line, axis=0).T), include_initial=True)
    return along[-1], np.array([np.interp(along[-1] / 2, along, axis) for axis in line.T])


def _vertices(positions: Any) -> Array:
    return np.array([(float(x), float(y)) for x, y, *_ in positions]).reshape(-1, 2)


def _inside(rings: list[Array]) -> tuple[float, Array]:
    """Return a polygon's area, and the middle of its widest chord at the height of its centroid.

    The centroid itself can lie outside a bent basin.
    """
    origin = rings[0][0]
    x0, y0 = (np.concatenate(rings) - origin).T
    x1, y1 = (np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]) - origin).T
    cross = (x0 * y1 - x1 * y0)[: len(rings[0])]
    if not cross.sum():
        return 0.0, origin
    y = (cross * (y0 + y1)[: len(cross)]).sum() / (3 * cross.sum())
    cut = (y0 > y) != (y1 > y)
    chords = np.sort(x0[cut] + (y - y0[cut]) * (x1 - x0)[cut] / (y1 - y0)[cut]).reshape(-1, 2)
    if not len(chords):
        return 0.0, origin
    return abs(cross.sum()) / 2, origin + np.array([chords[np.diff(chords).argmax()].mean(), y])
