"""Reads binary SAC, which holds one channel in each file."""

import calendar
import io
import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from runout.core.signals import NOWHERE, Place
from runout.seismic.segments import (
    Clock,
    File,
    Intake,
    Segment,
    UndecodableError,
    calling_obspy,
    channel_name,
)
from runout.seismic.stations import VELOCITY, VOLTS, Codes, Station, Unit

_HEADER_BYTES = 632
_VERSION_AT, _SAMPLES_AT = 304, 316
# Version 7 repeats 22 of the header's numbers after the samples, in double precision.
_FOOTER_BYTES = {6: 0, 7: 176}
_TIME_SERIES = 1
# The values of the header `idep`.
_NOT_VELOCITY = {6: "displacement", 8: "acceleration"}
_UNITS: dict[int, Unit] = {7: VELOCITY, 50: VOLTS}


def is_sac(content: bytes) -> bool:
    """Return whether a known version of SAC's header stands where it should."""
    return _byte_order(content) is not None


def read_sac(file: File, intake: Intake) -> Iterator[Segment]:
    """Yield the file's one segment."""
    order = _byte_order(file.content)
    version, samples = struct.unpack_from(f"{order}i8xi", file.content, _VERSION_AT)
    size = _HEADER_BYTES + 4 * samples
    if len(file.content) < max(size, _HEADER_BYTES):
        raise file.fault(
            f"is truncated: it has {len(file.content):,} bytes, and its header promises {size:,}."
        )
    if samples <= 0:
        raise file.fault("is empty: it is a SAC header with no samples.")
    if len(file.content) not in (size, size + _FOOTER_BYTES[version]):
        raise file.fault(f"is damaged or unevenly sampled: it holds more than its {samples:,} SAC samples.")
    # The header alone names the channel, and the samples must be admitted before they are copied.
    header, _ = _decoded(file, file.content[:_HEADER_BYTES])
    if header.get("iftype", _TIME_SERIES) != _TIME_SERIES:
        raise file.fault("is a SAC file, but not of a time series.")
    name, codes = _names(file, header)
    intake.admit(name, samples)
    _, counts = _decoded(file, file.content[:size])
    interval, (start, clock) = float(header.get("delta", 0)), _start(header)
    unit = _UNITS.get(header.get("idep", 0))
    rate_hz = 1 / interval if interval else 0.0
    yield Segment(
        name, codes, rate_hz, start, counts, clock, _station(header), unit, 1.0 if unit == VOLTS else None
    )


def _decoded(file: File, content: bytes) -> tuple[Mapping[str, Any], Any]:
    """Return the header's fields that are set, and the samples if `content` has any.

    ObsPy's higher readers guess a century, round the interval, and loop for ever on an absurd longitude.
    """
    try:
        with calling_obspy():
            from obspy.io.sac import arrayio

            *arrays, counts = arrayio.read_sac(io.BytesIO(content), headonly=len(content) == _HEADER_BYTES)
            return arrayio.header_arrays_to_dict(*arrays, encoding="latin-1"), counts
    except UndecodableError:
        raise file.fault("is damaged: its SAC header cannot be read.") from None


def _names(file: File, header: Mapping[str, Any]) -> tuple[str, Codes]:
    """Return the channel's name and codes. A channel with no station goes by the file's name."""
    texts = (header.get(key, "").partition("\0")[0].strip() for key in ("knetwk", "kstnm", "khole", "kcmpnm"))
    parts = ["" if text == "-12345" else text for text in texts]
    if (codes := Codes.of(*parts)).station:
        return channel_name(*parts), codes
    named = Codes.in_name(file.name)
    return file.name, named._replace(channel=codes.channel or named.channel)


def _station(header: Mapping[str, Any]) -> Station:
    latitude, longitude, elevation, from_up_deg = (
        float(header.get(key, math.nan)) for key in ("stla", "stlo", "stel", "cmpinc")
    )
    placed = abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude or longitude)
    quantity = _NOT_VELOCITY.get(header.get("idep", 0))
    return Station(
        place=Place(z_m=elevation, latitude=latitude, longitude=longitude) if placed else NOWHERE,
        unusable=quantity and f"it records {quantity}, not velocity",
        # Some programs write SEED's dip here, which is -90 for up and no possible incidence.
        dip_deg=from_up_deg - 90 if 0 <= from_up_deg <= 180 else None,
    )


def _start(header: Mapping[str, Any]) -> tuple[float, Clock]:
    """Return the first sample's time. A two-digit year, or an impossible day or time, makes it doubtful."""
    offset_s = float(header.get("b", 0))
    if "nzyear" not in header:
        return offset_s, "none"
    keys = ("nzyear", "nzjday", "nzhour", "nzmin", "nzsec")
    year, day, hour, minute, second = (int(header.get(key, -1)) for key in keys)
    thousandths = int(header.get("nzmsec", 0))
    in_year_s = ((max(day - 1, 0) * 24 + hour) * 60 + minute) * 60 + second + thousandths / 1000 + offset_s
    if not 1900 <= year <= 2100:
        return in_year_s, "doubtful"
    possible = 1 <= day <= 365 + calendar.isleap(year) and 0 <= hour < 24 and 0 <= minute < 60
    possible = possible and 0 <= second <= 60 and 0 <= thousandths <= 1000
    return calendar.timegm((year, 1, 1, 0, 0, 0)) + in_year_s, "utc" if possible else "doubtful"


def _byte_order(content: bytes) -> str | None:
    if len(content) < _SAMPLES_AT + 4:
        return None
    return next(
        (o for o in "<>" if struct.unpack_from(f"{o}i", content, _VERSION_AT)[0] in _FOOTER_BYTES), None
    )
