"""Tells what kind of file a table is, and chooses its reader.

Only the content is asked, because names and media types are often wrong. To read a further kind, add it to
`_READERS`. Any other kind that is recognised is refused by its name.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO
from zipfile import BadZipFile, ZipFile

from runout.core.errors import InvalidInputError, needing_extra, refusal
from runout.tables import delimited, geojson, json_rows
from runout.tables.grid import Grid
from runout.tables.options import ReadOptions

# A kind is its name in a message.
TEXT, WORKBOOK, JSON, GEOJSON = "text", "an xlsx workbook", "a JSON array", "GeoJSON"
ZIP, PARQUET = "a zip archive", "a Parquet file"
GEOPACKAGE, KML, KMZ = "a GeoPackage", "KML", "KMZ"
SHAPEFILE, ZIPPED_SHAPEFILE = "one part of a shapefile", "a zipped shapefile"
# A shapefile cuts the name of a field to this many characters.
_SHAPEFILE_NAME_LENGTH = 10

# In a GeoJSON text sequence (RFC 8142), the separator 0x1E stands before each feature.
_TEXT_START = rb"(\xef\xbb\xbf)?[\s\x1e]*"
# The first that matches the file's start decides.
_SIGNATURES = {
    ZIP: rb"PK(\x03\x04|\x05\x06)",
    "an old .xls workbook, or has a password": rb"\xd0\xcf\x11\xe0",
    GEOPACKAGE: rb"SQLite format 3\x00.{52}GP",
    "an SQLite database": rb"SQLite format 3\x00",
    "a TIFF or GeoTIFF raster": rb"II[*+]\x00|MM\x00[*+]",
    "an ASCII grid, which is a raster": _TEXT_START + rb"(?i:ncols\s+\d+\s+nrows)",
    SHAPEFILE: rb"\x00\x00\x27\x0a",
    "a dBASE table, as in a shapefile": rb"\x03.[\x01-\x0c][\x01-\x1f]...\x00",
    PARQUET: rb"PAR1[\x00-\x1f]",
    "an Arrow or Feather file": rb"ARROW1\x00",
    "a FlatGeobuf file": rb"fgb\x03",
    "a NetCDF or HDF5 file": rb"CDF[\x01\x02\x05]|\x89HDF",
    "a LAS point cloud": rb"LASF.{20}\x01",
    "a seismic record": rb"[0-9]{6}[DRQM][ \x00].{12}\x07|MS\x03|\x55\x3a[\x00\x01][\x00\x01]",
    "a PDF document": rb"%PDF-",
    "a PNG image": rb"\x89PNG",
    "a JPEG image": rb"\xff\xd8\xff",
    "a gzip archive": rb"\x1f\x8b",
    "a 7z, RAR, xz, bzip2 or zstd archive": rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd",
    "a tar archive": rb".{257}ustar[\x00 ]",
    KML: _TEXT_START + rb"(<[?!].*)?<kml\b",
    "GPX": _TEXT_START + rb"(<[?!].*)?<gpx\b",
    "a web page": _TEXT_START + rb"(?i:<!doctype html|<html\b)",
    "XML": _TEXT_START + rb"<\?xml",
    "Esri JSON": _TEXT_START + rb'\{.*"geometryType"\s*:\s*"esri',
    # A CSV file's title or first header may open with a bracket too.
    GEOJSON: _TEXT_START + rb'\{\s*["}]',
    JSON: _TEXT_START + rb"(\[\s*([\[\]{]|$)|\[[^\n]*\]\s*\Z)",
}
# By the name of a file in the archive.
_ARCHIVES = {
    "an .xlsb workbook": r"xl.workbook\.bin",
    "a Word document": r"word.document\.xml",
    "a PowerPoint presentation": r"ppt.presentation\.xml",
    WORKBOOK: r"\[content_types\]\.xml|xl.workbook\.xml",
    "an OpenDocument file, such as .ods": r"content\.xml",
    ZIPPED_SHAPEFILE: r".*\.shp",
    KMZ: r".*\.kml",
}


def _workbook(file: IO[bytes], options: ReadOptions) -> Iterable[Grid]:
    # openpyxl is slow to load, and only workbooks need it.
    from runout.tables.xlsx import reader

    return reader.grids(file, options.sheet)


def _parquet(file: IO[bytes], options: ReadOptions) -> Iterable[Grid]:
    from runout.tables import parquet

    return [parquet.grid(file, options)]


def _layer(kind: str, file: IO[bytes], options: ReadOptions) -> Iterable[Grid]:
    with needing_extra("terrain", f"The file is {kind}. Reading it"):
        from runout.tables import layer

    is_shapefile = kind in (SHAPEFILE, ZIPPED_SHAPEFILE)
    return [layer.grid(file, options, _SHAPEFILE_NAME_LENGTH if is_shapefile else None)]


_READERS: dict[str, Callable[[IO[bytes], ReadOptions], Iterable[Grid]]] = {
    TEXT: lambda file, options: delimited.grids(file, options.encoding),
    WORKBOOK: _workbook,
    PARQUET: _parquet,
    JSON: lambda file, options: [json_rows.grid(file, options.encoding)],
    GEOJSON: lambda file, options: [geojson.grid(file, options)],
    **{kind: partial(_layer, kind) for kind in (GEOPACKAGE, SHAPEFILE, ZIPPED_SHAPEFILE, KML, KMZ)},
}


def grids(file: IO[bytes], options: ReadOptions) -> Iterable[Grid]:
    """Return the grids that could hold the file's table. Refuse a kind of file that is not read."""
    kind = kind_of(file)
    if kind not in _READERS:
        remedy = "Unpack it, and send the table" if kind.endswith("archive") else "Send a table"
        raise InvalidInputError(f"The file is {kind}. {remedy} as CSV, xlsx, JSON, Parquet or a GIS layer.")
    if options.sheet and kind not in (WORKBOOK, GEOPACKAGE, ZIPPED_SHAPEFILE):
        raise refusal("invalid", "sheet", "The file is not a workbook, so it has no sheets.")
    return _READERS[kind](file, options)


def kind_of(file: IO[bytes]) -> str:
    """Return the kind of file, as a message names it. Whatever is not recognised is taken for text."""
    file.seek(0)
    start = file.read(1024)
    kind = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)), TEXT)
    if kind != ZIP:
        return kind
    try:
        with ZipFile(file) as archive:
            names = "\n".join(archive.namelist())
    except (BadZipFile, ValueError, NotImplementedError):
        raise InvalidInputError(
            "The file is a damaged zip archive or xlsx workbook. Save it again."
        ) from None
    return next((kind for kind, name in _ARCHIVES.items() if re.search(f"(?im)^({name})$", names)), ZIP)
