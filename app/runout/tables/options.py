"""What a caller can say about a table, and the limits that every table must keep."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import SITE_ID, Input

MAX_COLUMNS = 1_000
MAX_CELL_LENGTH = 32_767  # Excel's own. It limits a header, and a cell of an xlsx answer.
MAX_LINE_LENGTH = 1_000_000
MAX_VALUE_LENGTH = 100  # of a number or a label that is given for every row
LONGEST_QUOTE = 60
MAX_SHEET_ROWS = 1_048_576  # Excel's own
# In an answer, this follows the header of a user's column that has an output's name.
GIVEN = " (given)"

Format = Literal["csv", "json", "geojson", "xlsx"]
Decimal = Literal["point", "comma"]

MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv",
    "json": "application/json",
    "geojson": "application/geo+json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

# The API and the command line describe these options in the same words.
HELP = {
    "encoding": "The text's encoding, if it is not UTF-8: windows-1252, gbk, utf-16 and so on.",
    "sheet": "The workbook's sheet. Leave it out for the one that has the task's columns.",
    "columns": "Headers that are not recognised, as INPUT=HEADER, separated by commas.",
    "decimal": "The decimal mark, for a file whose numbers leave it in doubt.",
    "crs": "The projected system of the columns easting and northing, as in EPSG:2056, or that of a "
    "GeoJSON file which states none.",
}


@dataclass(frozen=True)
class Text:
    """A column that is read as it stands. Of several that match, the earliest alias is taken."""

    name: str
    _: KW_ONLY
    required: bool = True
    aliases: tuple[str, ...] = ()


Field = Input | Text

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


def parse_columns(text: str | None) -> dict[str, str]:
    """`a=Area, total,b=Relief` as a mapping. A comma splits only where another `name=` follows."""
    mapping: dict[str, str] = {}
    for pair in re.split(r",(?=[^,=]+=)", text) if text else ():
        name, equals, header = (part.strip() for part in pair.partition("="))
        if not equals or name in mapping:
            raise refusal("invalid", "columns", "Give each input once, as in basin_area_km2=Area,site_id=No.")
        mapping[name] = header
    return mapping


def refusal(code: str, name: str | None, message: str) -> InvalidInputError:
    """The error for one fault of the whole table."""
    return InvalidInputError.of(Notice(code, name, message))


def quoted(text: str) -> str:
    """A user's text for a message. It is cut short, because every row may repeat the message."""
    text = text.strip()
    return f'"{text}"' if len(text) <= LONGEST_QUOTE else f'"{text[:LONGEST_QUOTE]}..."'


def how_to_set(option: str, value: str) -> str:
    """An option as both the API and the command line spell it."""
    return f"?{option}={value} (--{option} on the command line)"
