"""Reads features from GeoJSON, GeoPackage, zipped shapefiles and KML.

GDAL picks a vector driver by a file's content, and several formats can name other files and URLs. So it only
ever sees a copy, alone in a private folder, without the parts that can refer elsewhere.
"""

import codecs
import re
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
import orjson
import polars as pl
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError

from runout.core.errors import refusal
from runout.core.fields import Array
from runout.tables.map_files import WGS84, File, Geometries, coordinate_system, refuse_references
from runout.tables.options import quoted

MAX_BYTES = 256 * 2**20

_SHAPEFILE_MAGIC = b"\0\0\x27\x0a"
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_KML_TAGS = """Document Folder Placemark name description Schema SimpleField ExtendedData SchemaData
    SimpleData Data value MultiGeometry Point LineString Polygon outerBoundaryIs innerBoundaryIs LinearRing
    coordinates"""
# The columns that GDAL adds to every KML layer, of what Google Earth draws.
_KML_DISPLAY = "timestamp begin end altitudeMode tessellate extrude visibility drawOrder icon"
_UNREADABLE = (
    *(DataSourceError, DataLayerError, ShapelyError, ProjError, pl.exceptions.PolarsError),
    *(BadZipFile, zlib.error, EOFError, sqlite3.Error, ElementTree.ParseError, ValueError, RuntimeError),
)

_Layer = tuple[pl.DataFrame, Geometries, CRS]
# Picks one of the names of a file's layers.
_Choose = Callable[[list[str]], str]


@dataclass(frozen=True)
class Features:
    """A row of attributes and a geometry, or None, for each feature, in the file's own coordinate system."""

    file: File
    attributes: pl.DataFrame
    geometries: Geometries
    crs: CRS

    def in_wgs84(self) -> Geometries:
        transformer = Transformer.from_crs(self.crs, WGS84, always_xy=True)
        return np.asarray(shapely.transform(self.geometries, transformer.transform, interleaved=False))

    def points(self) -> tuple[Array, Array]:
        """Each point's longitude and latitude, NaN where there is no geometry. Other shapes are refused."""
        other = np.flatnonzero(shapely.get_num_coordinates(self.geometries) > 1)
        if other.size:
            kind = self.geometries[other[0]].geom_type
            raise self.file.fault(f"must hold points, and its feature {other[0] + 1} is a {kind}.")
        longitude, latitude = shapely.bounds(self.in_wgs84())[:, :2].T
        return longitude, latitude


def read_features(
    file: File,
    *,
    crs: CRS | None = None,
    layer: str | None = None,
    layer_option: str = "layer",
    encoding: str | None = None,
    max_bytes: int = MAX_BYTES,
) -> Features:
    """Read a vector file, whatever its name. A shapefile on this machine need not be zipped.

    Args:
        crs: The coordinate system, if the file states none.
        layer: Which to read, if a GeoPackage or a zip holds several.
        layer_option: The caller's name for `layer`, for messages.
        encoding: That of a shapefile's text, in place of the one that it states.
        max_bytes: A file that is larger, once unpacked, is refused before it is read.
    """
    with file.open() as stream:
        _refuse_size(file, stream.seek(0, 2), max_bytes)
        stream.seek(0)
        content = stream.read()
    choose = partial(_choose, file, layer, layer_option)
    start = content[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        with TemporaryDirectory() as name:
            folder = Path(name)
            if start.startswith(b"{"):
                found = _geojson(file, content, crs)
            elif start.startswith(b"<"):
                found = _kml(file, content, folder)
            elif content.startswith(b"SQLite format 3\0"):
                found = _geopackage(file, content, folder, crs, choose)
            elif content.startswith(b"PK"):
                parts = _unzipped(file, content, choose, max_bytes)
                is_kml = ".kml" in parts
                found = (
                    _kml(file, parts[".kml"], folder)
                    if is_kml
                    else _shapefile(file, parts, folder, crs, encoding)
                )
            elif content.startswith(_SHAPEFILE_MAGIC) and isinstance(path := file.content, Path):
                beside = {p.suffix.lower(): p for p in path.parent.iterdir() if p.stem == path.stem}
                paths = {suffix: beside[suffix] for suffix in _SHAPEFILE_PARTS if suffix in beside}
                _refuse_size(file, sum(part.stat().st_size for part in paths.values()), max_bytes)
                parts = {suffix: part.read_bytes() for suffix, part in paths.items()}
                found = _shapefile(file, parts, folder, crs, encoding)
            elif content.startswith(_SHAPEFILE_MAGIC):
                raise file.fault("is one part of a shapefile. Zip it together with its .shx, .dbf and .prj.")
            else:
                raise file.fault("is not GeoJSON, a GeoPackage, a zipped shapefile or KML.")
            attributes, geometries, stated = found
            if not len(geometries):
                raise file.fault("holds no features.")
            geometries = shapely.force_2d(geometries)
            geometries[shapely.is_empty(geometries)] = None
            features = Features(file, attributes, geometries, stated.to_2d())
            positions = shapely.get_coordinates(features.in_wgs84())
    except _UNREADABLE:
        raise file.fault("cannot be read: it is damaged or cut short.") from None
    if not (np.abs(positions) <= (360, 90)).all():
        raise file.fault(
            f"has positions that lie off the Earth in {stated.name}. Are its axes swapped, or is it in "
            "another coordinate system? Save it with its system, or give the code as crs."
        )
    return features


def _refuse_size(file: File, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise file.too_large(f"holds {size / 2**20:,.0f} MiB, and the limit is {max_bytes / 2**20:,.0f} MiB.")


def _choose(file: File, layer: str | None, option: str, names: list[str]) -> str:
    if not names:
        raise file.fault("holds no layer of features.")
    if len(names) == 1:
        return names[0]
    if layer in names:
        return layer
    raise file.fault(
        f"holds the layers {', '.join(names)}. Save the one that is meant alone, or name it as {option}."
    )


def _read(path: Path, layer: str | int = 0, **options: str) -> tuple[pl.DataFrame, Geometries, str | None]:
    with pyogrio.open_arrow(path, layer=layer, **options) as (about, stream):
        table = pl.DataFrame(stream)
    # Neither GDAL nor polars has checked that the text is UTF-8. This raises `ComputeError` if it is not.
    for text in table.select(pl.col(pl.String)):
        text.cast(pl.Binary).cast(pl.String)
    shapes = table.drop_in_place(table.columns[-1])
    return table, shapely.from_wkb(shapes.to_list(), on_invalid="fix"), about["crs"]


def _geojson(file: File, content: bytes, crs: CRS | None) -> _Layer:
    """GDAL is not used here, because it fetches a `crs` that is given as a link."""
    document = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
    try:
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        shapes = [f["geometry"] if f["type"] == "Feature" else f for f in features]
        rows = [({"id": f["id"]} if "id" in f else {}) | (f.get("properties") or {}) for f in features]
    except (KeyError, TypeError):
        raise file.fault("is JSON, but not GeoJSON.") from None
    geometries = shapely.from_geojson([shape and orjson.dumps(shape) for shape in shapes])
    if stated := document.get("crs"):
        code = re.search(r"\b(EPSG|ESRI|OGC)\W+(?:[\d.]+[:/]+)?(\d+|CRS84)\b", str(stated), re.IGNORECASE)
        if not code:
            raise file.fault("names its coordinate system by no EPSG code.")
        try:
            crs = CRS.from_authority(code[1].upper(), code[2])
        except ProjError:
            raise file.fault(f"names the coordinate system {code[1]}:{code[2]}, which is unknown.") from None
    elif crs is None or (np.abs(shapely.get_coordinates(geometries)) <= (180, 90)).all():
        crs = WGS84
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame({name: _column([row.get(name) for row in rows]) for name in names}), geometries, crs


def _column(values: list[Any]) -> pl.Series:
    """JSON values of one kind keep it, and a mix becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds in ({int}, {float}, {bool}):
        return pl.Series(values)
    return pl.Series(
        [v if v is None or type(v) is str else orjson.dumps(v).decode() for v in values], dtype=pl.String
    )


def _geopackage(file: File, content: bytes, folder: Path, crs: CRS | None, choose: _Choose) -> _Layer:
    path = folder / "layer.gpkg"
    path.write_bytes(content)
    # A virtual table can read another file, and a view can run for ever.
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            """PRAGMA writable_schema = ON;
            DELETE FROM sqlite_master WHERE sql NOT LIKE 'CREATE TABLE %' AND sql NOT LIKE 'CREATE INDEX %'
                AND sql NOT LIKE 'CREATE UNIQUE INDEX %'"""
        )
    with closing(sqlite3.connect(path)) as database:
        for row in database.execute("SELECT * FROM gpkg_spatial_ref_sys"):
            refuse_references(file, str(row))
        tables = (
            "SELECT name FROM sqlite_master JOIN gpkg_geometry_columns ON name = table_name ORDER BY name"
        )
        names = [name for (name,) in database.execute(tables)]
    table, geometries, stated = _read(path, choose(names), IMMUTABLE="YES")
    if stated and re.fullmatch(r"\w+:\w+", stated):
        stated = CRS.from_authority(*stated.split(":")).to_wkt()
    return table, geometries, coordinate_system(file, stated, crs)


def _unzipped(file: File, content: bytes, choose: _Choose, max_bytes: int) -> dict[str, bytes]:
    """Return the parts of one layer by their extension. No other member is unpacked."""
    with ZipFile(BytesIO(content)) as archive:
        members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
        members = {path: member for path, member in members.items() if not path.name.startswith("._")}
        layers = [path for path in members if path.suffix.lower() in (".shp", ".kml")]
        names = [path.stem for path in layers]
        main = layers[names.index(choose(names))]
        suffixes = _SHAPEFILE_PARTS if main.suffix.lower() == ".shp" else (".kml",)
        wanted = {
            path.suffix.lower(): member
            for path, member in members.items()
            if (path.parent, path.stem) == (main.parent, main.stem) and path.suffix.lower() in suffixes
        }
        _refuse_size(file, sum(member.file_size for member in wanted.values()), max_bytes)
        if any(member.flag_bits & 1 for member in wanted.values()):
            raise file.fault("is locked with a password.")
        # A read of a stated length stays within it, even if a member understates its size.
        return {suffix: archive.open(member).read(member.file_size) for suffix, member in wanted.items()}


def _shapefile(
    file: File, parts: dict[str, bytes], folder: Path, crs: CRS | None, encoding: str | None
) -> _Layer:
    if missing := [suffix for suffix in (".shp", ".shx", ".dbf") if suffix not in parts]:
        raise file.fault(f"lacks the shapefile's {' and '.join(missing)}.")
    if not parts[".shp"].startswith(_SHAPEFILE_MAGIC):
        raise file.fault("holds a .shp that is not a shapefile.")
    # GDAL would give the lost features no geometry, and say nothing.
    if len(parts[".shp"]) < 2 * int.from_bytes(parts[".shp"][24:28]):
        raise file.fault("holds a .shp that is cut short.")
    stated = coordinate_system(file, parts.pop(".prj", b"").decode("utf-8-sig", "replace").strip(), crs)
    if encoding:
        parts[".cpg"] = _code_page(encoding).encode()
    for suffix, content in parts.items():
        (folder / f"layer{suffix}").write_bytes(content)
    with suppress(UnicodeDecodeError, pl.exceptions.ComputeError):
        return *_read(folder / "layer.shp")[:2], stated
    raise file.fault("has text in an unknown encoding. Save it as UTF-8 with its .cpg, or give its encoding.")


def _code_page(encoding: str) -> str:
    """Return GDAL's name for an encoding."""
    try:
        return codecs.lookup(encoding).name.upper().replace("ISO8859", "ISO-8859").removesuffix("-SIG")
    except (LookupError, ValueError):
        raise refusal("invalid", "encoding", f"{quoted(encoding)} is not a known encoding.") from None


def _kml(file: File, content: bytes, folder: Path) -> _Layer:
    """Only placemarks and their data are kept: links, styles and overlays can all name a URL."""
    root = ElementTree.fromstring(content)
    if root.tag.rpartition("}")[2] != "kml":
        raise file.fault("is XML, but not KML.")
    tags = _KML_TAGS.split()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if child.tag.rpartition("}")[2] in tags]
        element.attrib = {
            key: value
            for key, value in element.attrib.items()
            if key in ("name", "id", "type") or (key == "schemaUrl" and value.startswith("#"))
        }
    # GDAL makes a layer of each folder, and a survey's folders are one table.
    document = ElementTree.Element("Document")
    document.extend([*root.iter("Schema"), *root.iter("Placemark")])
    if document.find("Placemark") is None:
        raise file.fault("holds no placemarks. Links to other files are not followed.")
    root[:], root.attrib, root.text = [document], {"xmlns": "http://www.opengis.net/kml/2.2"}, None
    ElementTree.ElementTree(root).write(path := folder / "layer.kml", "utf-8", xml_declaration=True)
    table, geometries, _ = _read(path)
    unused = [name for name in ("id", "Name", "description") if name in table and table[name].is_null().all()]
    return table.drop(*_KML_DISPLAY.split(), *unused, strict=False), geometries, WGS84
