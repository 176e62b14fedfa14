"""The numbers that a user can give with a record. The API and the command line take the same ones."""

from collections.abc import Mapping
from dataclasses import replace

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import Number
from runout.core.signals import Listener
from runout.seismic.places import END, PLACE_FIELDS, START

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


def options_of(listener: Listener) -> dict[str, Number]:
    """Those that every record takes, and the listener's own."""
    fields = (SENSITIVITY, *listener.options, RATE, START, END, *PLACE_FIELDS)
    return {field.name: replace(field, required=False) for field in fields}


def checked_options(listener: Listener, given: Mapping[str, float]) -> Mapping[str, float]:
    """The same values, once each is known and possible."""
    fields = options_of(listener)
    for name, value in given.items():
        if (field := fields.get(name)) is None:
            raise InvalidInputError.of(Notice("unknown", name, f"A record takes only: {', '.join(fields)}."))
        if not field.bounds[0] <= value <= field.bounds[1]:
            message = f"{value:g} is not possible: it must be {field.limits}."
            raise InvalidInputError.of(Notice("impossible", name, message))
    return given
