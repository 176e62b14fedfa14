"""Binary SAC: one channel a file."""

import math
import struct
from collections.abc import Iterator

from runout.core.signals import NOWHERE, Place
from runout.seismic.decoding import UndecodableError, channel_name, decode
from runout.seismic.segments import File, Intake, Segment, Station

_HEADER_BYTES = 632
_VERSION_AT, _SAMPLES_AT, _COMPUTE_DISTANCE_AT = 304, 316, 432
# Version 7 repeats 22 of the header's numbers after the samples, in double precision.
_FOOTER_BYTES = {6: 0, 7: 176}
_TIME_SERIES = 1
_NOT_VELOCITY = {6: "displacement", 8: "acceleration"}


def is_sac(content: bytes) -> bool:
    """Whether the header's version stands where it should."""
    return _byte_order(content) is not None


def read_sac(file: File, intake: Intake) -> Iterator[Segment]:
    """The file's one segment."""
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
    # Asked to compute the distance, ObsPy loops for ever on an absurd longitude.
    head = (
        file.content[:_COMPUTE_DISTANCE_AT]
        + bytes(4)
        + file.content[_COMPUTE_DISTANCE_AT + 4 : _HEADER_BYTES]
    )
    # The header alone names the channel, and the samples must be admitted before they are copied.
    try:
        stats = decode(head, "SAC", headonly=True, fsize=False)[0].stats
        name = channel_name(stats.network, stats.station, stats.location, stats.channel)
        name = name if stats.station.strip() else file.name
        intake.admit(name, samples)
        counts = decode(head + file.content[_HEADER_BYTES:size], "SAC")[0].data
    except UndecodableError:
        raise file.fault("is damaged: its SAC header cannot be read.") from None
    header = stats.sac
    if header.get("iftype", _TIME_SERIES) != _TIME_SERIES:
        raise file.fault("is a SAC file, but not of a time series.")
    latitude, longitude, elevation = (float(header.get(key, math.nan)) for key in ("stla", "stlo", "stel"))
    placed = abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude or longitude)
    quantity = _NOT_VELOCITY.get(header.get("idep"))
    station = Station(
        place=Place(z_m=elevation, latitude=latitude, longitude=longitude) if placed else NOWHERE,
        unusable=quantity and f"it records {quantity}, not velocity",
    )
    dated = "nzyear" in header
    yield Segment(name, stats.sampling_rate, stats.starttime.timestamp, counts, dated, station, stats.channel)


def _byte_order(content: bytes) -> str | None:
    if len(content) < _SAMPLES_AT + 4:
        return None
    return next(
        (o for o in "<>" if struct.unpack_from(f"{o}i", content, _VERSION_AT)[0] in _FOOTER_BYTES), None
    )
