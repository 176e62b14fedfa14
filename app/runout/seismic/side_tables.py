"""The small tables that come with a record: its stations, and the windows to measure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import LATITUDE, LONGITUDE, Number
from runout.core.signals import Window
from runout.seismic.places import END, PLACE_FIELDS, START, place_of, window_of
from runout.seismic.segments import File, Station, metres_per_second
from runout.seismic.stations import Entry, Stations, codes_of, stations_fault
from runout.seismic.stationxml import read_stationxml
from runout.tables.chunk import Chunk
from runout.tables.numbers import Convention, marks_shown
from runout.tables.options import Field, ReadOptions, Text
from runout.tables.reader import read_table

MOST_ROWS = 10_000
_PER_VELOCITY = re.compile(r"(?<![^\W_])[cmun\u00b5\u03bc]?m[/_]s", re.IGNORECASE)
# Millivolts, inches and accelerations.
_OTHER_UNITS = re.compile(r"\bmv\b|\bin(ch)?/s|\bips\b|/s(\^|\*\*)?[2²]|(/|per )g\b", re.IGNORECASE)

_CODES = (
    Text("network", required=False, aliases=("net",)),
    Text(
        "station",
        required=False,
        aliases=("seed id", "station id", "sta", "geophone", "sensor", "id", "name"),
    ),
    Text("location", required=False, aliases=("loc",)),
    Text("channel", required=False, aliases=("channel number", "cha", "trace")),
)
# As a table heads them that also has the event's position.
_OF_THE_STATION = {"station_lat": LATITUDE, "station_lon": LONGITUDE}
_STATION_FIELDS: tuple[Field, ...] = (
    *_CODES,
    # Read as text, because headers spell "counts per m/s" in ways that no parser of units follows.
    Text("sensitivity", required=False, aliases=("counts per m/s", "sensitivity counts per m/s")),
    Number("distance_km", "km", "Distance to the source.", example=None, maximum=20_000, required=False),
    *PLACE_FIELDS,
    *(replace(field, name=name, aliases=()) for name, field in _OF_THE_STATION.items()),
)


def read_stations(file: File, encoding: str | None = None) -> Stations:
    """From StationXML, or from a table with a row a station or a channel."""
    if file.content[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return read_stationxml(file.content)
    table = _table(file, "stations", _STATION_FIELDS, encoding)
    rows, entries = list(_rows(table)), []
    per_m_s = _unit_size(table.readings["sensitivity"].header) if "sensitivity" in table.readings else 1.0
    typed = pl.Series([row.get("sensitivity") for row in rows], dtype=pl.String)
    for row, text, sensitivity in zip(
        rows, typed, Convention(marks_shown([typed])).parse(typed), strict=True
    ):
        if not (codes := codes_of(*(names := [row[field.name] for field in _CODES if field.name in row]))):
            raise stations_fault("Each row must name its station or channel, in a column of that name.")
        # A sensor that is wired in reverse has a negative one.
        if text and text.strip() and not 0 < abs(sensitivity or 0) < 1e18:
            fault = f'"{text[:40]}" is not a number of counts per m/s'
            raise stations_fault(f"The sensitivity of {'.'.join(names)[:100]}: {fault}.")
        row |= {field.name: row[name] for name, field in _OF_THE_STATION.items() if name in row}
        distance_m = row["distance_km"] * 1000 if "distance_km" in row else None
        entries.append(
            Entry(codes, Station(sensitivity and sensitivity / per_m_s, place_of(row), distance_m))
        )
    return Stations(entries)


def read_windows(file: File, encoding: str | None = None) -> list[Window]:
    """From a table of `start_s`, `end_s` and, where known, each event's position."""
    return [window_of(row) for row in _rows(_table(file, "windows", (START, END, *PLACE_FIELDS), encoding))]


def _unit_size(header: str) -> float:
    """In m/s, the velocity that a header such as `sensitivity (counts per mm/s)` counts by."""
    if _OTHER_UNITS.search(header):
        raise stations_fault(f'The column "{header}" must be in counts per m/s, or per mm/s and the like.')
    return (metres_per_second(unit[0]) if (unit := _PER_VELOCITY.search(header)) else None) or 1.0


def _table(file: File, role: str, fields: Sequence[Field], encoding: str | None) -> Chunk:
    """A fault in any row refuses the table, and names its `role`."""
    try:
        table = read_table(file.content, fields, ReadOptions(encoding=encoding, max_rows=MOST_ROWS))
        table.raise_errors()
    except InvalidInputError as error:
        raise InvalidInputError.of(Notice("invalid", role, str(error))) from None
    return table


def _rows(table: Chunk) -> Iterator[dict[str, Any]]:
    """Each row's filled cells by field."""
    columns = {name: pl.Series(values, nan_to_null=True).to_list() for name, values in table.columns.items()}
    columns |= {name: texts.to_list() for name, texts in table.texts.items()}
    for row in range(len(table)):
        cells = ((name, values[row]) for name, values in columns.items())
        yield {name: cell for name, cell in cells if cell is not None}
