"""Describes a table without loading polars: its limits, the options that read it, and its answer's layout.

A record stores its `Layout` as JSON, so give a default to any field that you add to `Layout`, `Dialect` or
`Reading`.
"""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

import orjson
from pydantic import TypeAdapter

from runout.core.errors import Notice, refusal
from runout.core.fields import SITE_ID, Input, Number

MAX_COLUMNS = 1_000
MAX_CELL_LENGTH = 32_767  # Excel's own. It limits a header, and a cell of an xlsx answer.
MAX_LINE_LENGTH = 1_000_000
MAX_VALUE_LENGTH = 100  # of a number or a label that is given for every row
LONGEST_QUOTE = 60
MAX_SHEET_ROWS = 1_048_576  # Excel's own
# In an answer, this follows the header of a user's column that has an output's name.
GIVEN = " (given)"
# The stored columns of shapes, as WKB in WGS84.
OUTLINE, LINE = "outline", "line"
# What stands before latitude and longitude in the columns that place a slide's stops.
STOPS = {"likely": "stop_", "farthest": "farthest_stop_"}

Format = Literal["csv", "json", "geojson", "gpkg", "parquet", "xlsx"]
Shape = Literal["point", "outline", "line"]
Decimal = Literal["point", "comma"]

MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv",
    "json": "application/json",
    "geojson": "application/geo+json",
    "gpkg": "application/geopackage+sqlite3",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

# The API and the command line describe these options in the same words.
HELP = {
    "encoding": "The text's encoding, if it is not UTF-8: windows-1252, gbk, utf-16 and so on.",
    "sheet": "The workbook's sheet, or the layer of a GeoPackage or a zip. Leave it out for the only layer, "
    "or the sheet that has the task's columns.",
    "columns": "Headers that are not recognised, as INPUT=HEADER, separated by commas.",
    "decimal": "The decimal mark, for a file whose numbers leave it in doubt.",
    "crs": "The projected system of the columns easting and northing, as in EPSG:2056, or that of a "
    "GIS layer which states none.",
    "geometry": "What a GeoJSON feature shows, and a GeoPackage's first layer. Terrain's answers have "
    "outlines and lines. A row that lacks the shape shows its point.",
}

_VERSION_KEY = "table_version"


@dataclass(frozen=True)
class Text:
    """A field that is read as text. Where several columns match, the earliest alias is taken."""

    name: str
    _: KW_ONLY
    required: bool = True
    aliases: tuple[str, ...] = ()


Field = Input | Text


def is_expected(field: Field) -> bool:
    """Return whether a field may be left out, at the cost of an incomplete answer."""
    return isinstance(field, Number) and field.expected


SITE = Text(
    SITE_ID,
    required=False,
    aliases=("site", "site name", "sample id", "samples", "sample", "gully id", "gully", "id", "name"),
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. `HELP` describes most of these.

    Attributes:
        columns: Headers by the field that they hold. A key may name the column's unit, as a header would.
            An empty header means that no column holds the field.
        fixed: Values for every row, by field: numbers in the field's unit, or labels.
        max_rows: None for no limit.
    """

    encoding: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    decimal: Decimal | None = None
    crs: str | None = None
    fixed: Mapping[str, float | str] = field(default_factory=dict)
    max_rows: int | None = None


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a CSV file is written."""

    separator: str = ","
    decimal: Decimal = "point"
    byte_order_mark: bool = False


@dataclass(frozen=True)
class Reading:
    """The column that a field was read from. Its numbers were in `unit`, and were multiplied by `factor`."""

    position: int
    header: str
    unit: str | None = None
    factor: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The columns of an answer. It names no task or model, so it opens whatever becomes of them.

    Attributes:
        headers: The user's columns that the answer repeats, by their position in the upload.
        results: The frame's columns that follow them.
        format: The one that was first asked for.
        readings: Where each input came from, by name.
        fixed: The inputs that were given once for every row.
        notes: Remarks on the whole file, such as a converted unit or a column that was not used.
        geometry: The shape that stands for a row in GeoJSON.
        varied: The inputs that were given several values, each of which has a row.
        along: The frame's columns of lists, which hold a value for each vertex of the row's line.
    """

    table_version: int = 1
    headers: dict[int, str] = field(default_factory=dict)
    results: tuple[str, ...]
    format: Format = "csv"
    dialect: Dialect = Dialect()
    sheet: str | None = None
    readings: dict[str, Reading] = field(default_factory=dict)
    fixed: dict[str, float | str] = field(default_factory=dict)
    notes: tuple[Notice, ...] = ()
    evidence: str | None = None
    level: float | None = None
    geometry: Shape = "point"
    varied: tuple[str, ...] = ()
    along: tuple[str, ...] = ()

    @property
    def header_length(self) -> int:
        """The number of characters in the user's headers, which JSON repeats in every row."""
        return sum(map(len, self.headers.values()))

    def to_json(self) -> str:
        """Return the JSON that a record stores as its `answer`."""
        return orjson.dumps(self, option=orjson.OPT_NON_STR_KEYS).decode()

    @staticmethod
    def from_json(answer: str) -> "Layout | None":
        """Return the layout in a record's `answer`, or None if that answer is not a table."""
        document = orjson.loads(answer)
        is_table = isinstance(document, dict) and _VERSION_KEY in document
        return _ADAPTER.validate_python(document) if is_table else None


_ADAPTER = TypeAdapter(Layout)


def parse_columns(text: str | None) -> dict[str, str]:
    """Parse `a=Area, total,b=Relief` as a mapping. A comma splits only where `name=` follows."""
    mapping: dict[str, str] = {}
    for pair in re.split(r",(?=[^,=]+=)", text) if text else ():
        name, equals, header = (part.strip() for part in pair.partition("="))
        if not equals or name in mapping:
            raise refusal("invalid", "columns", "Give each input once, as in basin_area_km2=Area,site_id=No.")
        mapping[name] = header
    return mapping


def quoted(text: str) -> str:
    """Quote a user's text for a message. It is cut short, because every row may repeat the message."""
    text = text.strip()
    return f'"{text}"' if len(text) <= LONGEST_QUOTE else f'"{text[:LONGEST_QUOTE]}..."'


def how_to_set(option: str, value: str) -> str:
    """Return an option as both the API and the command line spell it, for use in a message."""
    return f"?{option}={value} (--{option} on the command line)"
