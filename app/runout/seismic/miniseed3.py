"""miniSEED 3, through EarthScope's pymseed. ObsPy does not read it."""

from collections.abc import Iterator
from contextlib import suppress

from runout.seismic.decoding import UndecodableError
from runout.seismic.miniseed_channels import (
    MOST_RECORDS,
    TEXT_ENCODING,
    Channel,
    Codes,
    Stretch,
    new_channel,
    too_many_records,
    vertical_segments,
)
from runout.seismic.segments import File, Intake, Segment


def is_miniseed3(content: bytes) -> bool:
    """Whether it starts with the format's mark and version."""
    return content.startswith(b"MS\x03")


def read_miniseed3(file: File, intake: Intake) -> Iterator[Segment]:
    """The vertical channels' segments."""
    channels = {_codes(source): channel for source, channel in _walk(file, intake).items()}
    return vertical_segments(file, channels, _unpack, intake)


def _walk(file: File, intake: Intake) -> dict[str, Channel]:
    """Checksums are left to the unpacking, where a bad one costs only its channel."""
    from pymseed import MS3Record, PymseedError

    view, offset = memoryview(file.content), 0
    channels: dict[str, Channel] = {}
    with suppress(PymseedError, UnicodeDecodeError):
        for count, record in enumerate(MS3Record.from_buffer(file.content, validate_crc=False)):
            if count == MOST_RECORDS:
                raise too_many_records(file)
            source, samples, rate_hz, end = (
                record.sourceid,
                record.samplecnt,
                record.samprate,
                offset + record.reclen,
            )
            if samples and record.encoding != TEXT_ENCODING:
                if (channel := channels.get(source)) is None:
                    channel = channels[source] = new_channel(len(channels), intake)
                channel.add(view[offset:end], samples, record.encoding, record.datalength)
                interval = 1 / rate_hz if rate_hz else 0.0
                channel.follow(record.starttime_seconds, interval, samples, (record.encoding, rate_hz))
            offset = end
        if offset == len(view):
            return channels
    raise file.fault(f"is truncated or damaged: no whole miniSEED record starts at byte {offset:,}.")


def _unpack(records: bytes) -> list[Stretch]:
    from pymseed import MS3TraceList, PymseedError

    try:
        traces = MS3TraceList.from_buffer(records, unpack_data=True)
    except PymseedError as error:
        raise UndecodableError from error
    return [
        Stretch(s.samprate, s.starttime_seconds, s.np_datasamples.copy()) for trace in traces for s in trace
    ]


def _codes(source: str) -> Codes:
    """A source need not be named as the FDSN does. Its whole name then stands for the station."""
    from pymseed import sourceid2nslc

    try:
        return sourceid2nslc(source)
    except ValueError:
        return "", source, "", ""
