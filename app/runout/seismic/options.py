"""The options that come with a seismogram: its sensitivity and rate, a window to measure, and a position.

The API and the command line take the same ones, and the tables of stations and windows share their names.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from runout.core.errors import refusal
from runout.core.fields import LATITUDE, LONGITUDE, Number
from runout.core.signals import FeatureExtractor, Place, Window


def _coordinate(name: str, meaning: str, *aliases: str) -> Number:
    return Number(
        name, "m", meaning, example=None, minimum=-1e8, maximum=1e8, required=False, aliases=aliases
    )


def _time(name: str, meaning: str) -> Number:
    return Number(name, "s", meaning, example=None, minimum_allowed=True, maximum=1e10)


PLACE_FIELDS = (
    _coordinate("x_m", "Easting of the source, on the stations' grid.", "easting"),
    _coordinate("y_m", "Northing of the source, on the stations' grid.", "northing"),
    _coordinate("z_m", "Elevation of the source.", "elevation", "altitude"),
    LATITUDE,
    LONGITUDE,
)
START = _time("start_s", "Start of a window to measure, from the record's start. Leave it out to pick them.")
END = _time("end_s", "End of that window.")


SENSITIVITY = Number(
    "sensitivity",
    "1",
    "Counts per m/s, or 1 if the record is in m/s. A channel's own, in the stations table, comes first.",
    example=None,
    maximum=1e18,
    required=False,
)
RATE = Number(
    "sampling_rate_hz", "Hz", "For a CSV record with no times.", example=None, maximum=1e5, required=False
)
STATIONS_HELP = "StationXML, or a table of each station's sensitivity, and its position or distance."
WINDOWS_HELP = (
    "A table of start_s and end_s, and of each event's position if known. Leave it out to pick them."
)


def place_of(values: Mapping[str, float | None]) -> Place:
    """Return the place that these named values give. Half a position is refused."""
    known = {
        field.name: value
        for field in PLACE_FIELDS
        if (value := values.get(field.name)) is not None and not math.isnan(value)
    }
    for pair in (("x_m", "y_m"), (LATITUDE.name, LONGITUDE.name)):
        if len(absent := [name for name in pair if name not in known]) == 1:
            raise refusal("missing", absent[0], f"A position needs {' and '.join(pair)}.")
    return Place(**known)


def window_of(values: Mapping[str, float | None]) -> Window:
    """Return the window that these named values give. It must have a start, and a later end."""
    start_s, end_s = values.get(START.name), values.get(END.name)
    if start_s is None or end_s is None:
        absent = START if start_s is None else END
        raise refusal("missing", absent.name, "A window needs start_s and end_s.")
    if end_s <= start_s:
        message = f"The window that starts at {start_s:g} s must end after that, not at {end_s:g} s."
        raise refusal("impossible", END.name, message)
    return Window(start_s, end_s, place_of(values))


def seconds_since_1970(text: str) -> float:
    """Parse a time in ISO 8601, which is in UTC unless it names a zone, or raise ValueError."""
    time = datetime.fromisoformat(text.strip())
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def options_of(extractor: FeatureExtractor) -> dict[str, Number]:
    """Return by name the options that every seismogram takes, and the feature extractor's own."""
    fields = (SENSITIVITY, *extractor.options, RATE, START, END, *PLACE_FIELDS)
    return {field.name: replace(field, required=False) for field in fields}


def checked_options(extractor: FeatureExtractor, given: Mapping[str, float]) -> Mapping[str, float]:
    """Return the given options unchanged, or refuse one that is unknown or impossible."""
    fields = options_of(extractor)
    for name, value in given.items():
        if (field := fields.get(name)) is None:
            raise refusal("unknown", name, f"A record takes only: {', '.join(fields)}.")
        if not field.bounds[0] <= value <= field.bounds[1]:
            message = f"{value:g} is not possible: it must be {field.limits}."
            raise refusal("impossible", name, message)
    return given
