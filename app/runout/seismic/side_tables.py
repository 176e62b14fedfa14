"""Reads the files that come with a seismogram: its stations, as a table or StationXML, and its windows."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import polars as pl

from runout.core.errors import InvalidInputError, TooLargeError, refusal
from runout.core.fields import LATITUDE, LONGITUDE, Number
from runout.core.signals import Place, Window, shortened
from runout.seismic.options import END, PLACE_FIELDS, START, place_of, seconds_since_1970, window_of
from runout.seismic.segments import File
from runout.seismic.stations import (
    COUNTS,
    LONGEST_CODE,
    VOLTS,
    Codes,
    Entry,
    Station,
    Stations,
    Unit,
    is_counts,
    metres_per_second,
    sensitivity_unit,
    stations_fault,
    volts,
)
from runout.tables.cells import Convention, marks_shown
from runout.tables.options import Field, ReadOptions, Text
from runout.tables.reader import read_table
from runout.tables.rows import Chunk

MOST_ROWS = 10_000
MOST_XML_BYTES = 16 * 2**20
_LONGEST_FAULT = 2_000
# As headers spell a sensitivity's unit with no brackets around it.
_WITH_UNITS = tuple(
    f"sensitivity {output} {per} {velocity}"
    for output in ("counts", "V", "mV", "volts")
    for per in ("per", "")
    for velocity in ("m/s", "cm/s", "mm/s", "in/s")
)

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
    Text("sensitivity", required=False, aliases=("counts per m/s", "V per m/s", *_WITH_UNITS)),
    Text(
        "sensitivity_unit", required=False, aliases=("sensitivity units", "sensitivity input", "input units")
    ),
    Number(
        "dip_deg",
        "deg",
        "Angle from the horizontal: -90 is up.",
        example=None,
        minimum=-90,
        minimum_allowed=True,
        maximum=90,
        required=False,
    ),
    Number("distance_km", "km", "Distance to the source.", example=None, maximum=20_000, required=False),
    *PLACE_FIELDS,
    *(replace(field, name=name, aliases=()) for name, field in _OF_THE_STATION.items()),
)


def read_stations(file: File, encoding: str | None = None) -> Stations:
    """Read StationXML, or a table with one row for each station or channel."""
    if file.content[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return _read_stationxml(file.content)
    table = _table(file, "stations", _STATION_FIELDS, encoding)
    rows, entries = list(_rows(table)), []
    header = table.readings["sensitivity"].header if "sensitivity" in table.readings else ""
    typed = pl.Series([row.get("sensitivity") for row in rows], dtype=pl.String)
    for row, text, number in zip(rows, typed, Convention(marks_shown([typed])).parse(typed), strict=True):
        codes = _codes(row)
        # A sensor that is wired in reverse has a negative one.
        if text and text.strip() and not 0 < abs(number or 0) < 1e18:
            fault = f'"{shortened(text)}" is not a number of counts per m/s'
            raise stations_fault(f"The sensitivity of {codes}: {fault}.")
        row |= {field.name: row[name] for name, field in _OF_THE_STATION.items() if name in row}
        distance_m = row["distance_km"] * 1000 if "distance_km" in row else None
        station = Station(None, place_of(row), distance_m, dip_deg=row.get("dip_deg"))
        entries.append(Entry(codes, _with_sensitivity(station, number, header, row) if number else station))
    return Stations(entries)


def read_windows(file: File, encoding: str | None = None) -> list[Window]:
    """Read a table of `start_s`, `end_s` and, where known, each event's position."""
    return [window_of(row) for row in _rows(_table(file, "windows", (START, END, *PLACE_FIELDS), encoding))]


def _codes(row: dict[str, Any]) -> Codes:
    """Return a row's codes. An empty cell suits any, `--` is no location, and dotted names are split."""
    network, station, location, channel = (
        row.get(field.name, "").strip().upper() or None for field in _CODES
    )
    named = Codes.in_name(station) if station else Codes()
    if channel and "." in channel:
        named, channel = Codes.in_name(channel), None
    location = named.location if location is None else location.strip("-")
    codes = Codes(network or named.network, named.station, location, channel or named.channel)
    if not any(codes):
        raise stations_fault("Each row must name its station or channel, in a column of that name.")
    return codes


def _with_sensitivity(station: Station, number: float, header: str, row: dict[str, Any]) -> Station:
    """Add a sensitivity, in the header's unit or the row's. An accelerometer costs only its row."""
    unit, factor = _header_unit(header)
    if stated := row.get("sensitivity_unit", "").strip():
        if (own := sensitivity_unit(stated)) is None:
            return replace(station, unusable=f'its sensitivity is in "{shortened(stated)}", not per m/s')
        if (unit, factor) not in ((None, 1.0), own, (unit, own[1]) if own[0] is None else own):
            raise stations_fault(f'"{shortened(stated)}" contradicts the header "{shortened(header)}".')
        unit, factor = own[0] or unit, own[1]
    return replace(station, sensitivity=number * factor, unit=unit)


def _header_unit(header: str) -> tuple[Unit | None, float]:
    stated = re.sub(r"(?i)^\W*sensitivity[\s_,:]*(in (?!/))?", "", header[:200]).strip()
    if not stated.strip("()[]- ") or is_counts(stated.strip("()[]")):
        return None, 1.0
    if (unit := sensitivity_unit(stated)) is None:
        raise stations_fault(
            f'The column "{shortened(header)}" must be in counts per m/s, V per m/s, mV per mm/s or the like.'
        )
    return unit


def _table(file: File, role: str, fields: Sequence[Field], encoding: str | None) -> Chunk:
    """Read a table, and refuse it under the name `role` if any row has an error."""
    try:
        table = read_table(file.content, fields, ReadOptions(encoding=encoding, max_rows=MOST_ROWS))
        table.raise_errors()
    except InvalidInputError as error:
        raise refusal("invalid", role, str(error)[:_LONGEST_FAULT]) from None
    return table


def _rows(table: Chunk) -> Iterator[dict[str, Any]]:
    """Yield each row's filled cells by field."""
    columns = {name: pl.Series(values, nan_to_null=True).to_list() for name, values in table.columns.items()}
    # A workbook's cells may all share one long text.
    columns |= {name: texts.str.head(LONGEST_CODE).to_list() for name, texts in table.texts.items()}
    for row in range(len(table)):
        cells = ((name, values[row]) for name, values in columns.items())
        yield {name: cell for name, cell in cells if cell is not None}


def _read_stationxml(content: bytes) -> Stations:
    """Read the overall sensitivity, position and dip of every epoch of every channel.

    ObsPy reads StationXML too, but it refuses a whole file for one odd date or missing element.
    """
    if len(content) > MOST_XML_BYTES:
        raise TooLargeError(
            f"StationXML may have at most {MOST_XML_BYTES:,} bytes. Ask for it at channel level."
        )
    try:
        parser = XMLParser(target=_WithoutEntities())
        parser.feed(content)
        entries = list(_entries(parser.close()))
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        raise stations_fault(f"It is not valid StationXML: {str(error)[:200]}.") from None
    if not entries:
        raise stations_fault("The XML lists no channel. StationXML is needed at channel or response level.")
    return Stations(entries)


class _WithoutEntities(TreeBuilder):
    def doctype(self, name: str, public: str, system: str) -> None:
        # Entities can only be declared in a DOCTYPE, and parsing stops at its first word.
        raise stations_fault("The XML has a DOCTYPE, which StationXML never needs. Remove it.")


def _entries(root: Element) -> Iterator[Entry]:
    for network in root.iterfind("{*}Network"):
        for station in network.iterfind("{*}Station"):
            for channel in station.iterfind("{*}Channel[@code]"):
                codes = Codes.of(
                    network.get("code", ""),
                    station.get("code", ""),
                    channel.get("locationCode", ""),
                    channel.get("code", ""),
                )
                start, end = channel.get("startDate", ""), channel.get("endDate", "")
                yield Entry(codes, _station(channel), _time(start, -math.inf), _time(end, math.inf))


def _station(channel: Element) -> Station:
    def text(path: str) -> str:
        return channel.findtext("{*}" + path.replace("/", "/{*}"), "").strip()

    overall = "Response/InstrumentSensitivity"
    latitude, longitude, elevation, dip, value = (
        float(text(path) or math.nan)
        for path in ("Latitude", "Longitude", "Elevation", "Dip", f"{overall}/Value")
    )
    if abs(latitude) > 90 or abs(longitude) > 360 or math.isinf(elevation):
        raise ValueError(f"a channel lies at latitude {latitude:g}, longitude {longitude:g}")
    station = Station(
        place=Place(z_m=elevation, latitude=latitude, longitude=longitude),
        dip_deg=None if math.isnan(dip) else dip,
        from_stationxml=True,
    )
    if not math.isfinite(value) or not value:
        return station
    per, output = text(f"{overall}/InputUnits/Name"), text(f"{overall}/OutputUnits/Name")
    if (per_m_s := metres_per_second(per)) is None:
        reason = f'its sensitivity in the StationXML is per "{shortened(per)}", not per m/s'
    elif not output or is_counts(output):
        return replace(station, sensitivity=value / per_m_s, unit=COUNTS)
    elif size := volts(output):
        return replace(station, sensitivity=value * size / per_m_s, unit=VOLTS)
    elif metres_per_second(output):
        return replace(station, sensitivity=value / per_m_s)
    else:
        reason = f'its response in the StationXML ends in "{shortened(output)}", not in counts'
    return replace(station, unusable=reason)


def _time(text: str, unstated: float) -> float:
    """Parse an epoch's limit. An odd time, such as 24:00:00, gives its day, and an odd day `unstated`."""
    for part in (text, text.strip()[:10]):
        try:
            return seconds_since_1970(part)
        except ValueError:
            continue
    return unstated
