"""miniSEED 2. Its records are walked here first.

ObsPy reads a truncated file up to the cut without complaint, trusts each record's sample count, and gives up
on every channel if one is damaged.
"""

import struct
from collections.abc import Iterator

from runout.seismic.decoding import decode
from runout.seismic.miniseed_channels import (
    MOST_RECORDS,
    TEXT_ENCODING,
    Channel,
    Codes,
    Stretch,
    new_channel,
    too_many_records,
    truncated,
    vertical_segments,
)
from runout.seismic.segments import File, Intake, Segment

_HEADER_BYTES = 48
_SHORTEST_RECORD = 128
_MOST_BLOCKETTES = 16
# The start time, to 0.1 ms; the samples, their rate's factor and multiplier; where data and blockettes start.
_HEADER = {order: struct.Struct(f"{order}HHBBBxHHhh8xHH") for order in "<>"}
_BLOCKETTE = {order: struct.Struct(f"{order}HHBBB") for order in "<>"}


def is_miniseed(content: bytes, offset: int = 0) -> bool:
    """Whether a data record starts here: a sequence number, a quality letter and a blank."""
    head = content[offset : offset + 8]
    return (
        len(head) == 8 and not head[:6].strip(b"0123456789 \0") and head[6] in b"DRQM" and head[7] in b" \0"
    )


def read_miniseed(file: File, intake: Intake) -> Iterator[Segment]:
    """The vertical channels' segments."""
    channels = {_codes(key): channel for key, channel in _walk(file, intake).items()}
    return vertical_segments(file, channels, _unpack, intake)


def _unpack(records: bytes) -> list[Stretch]:
    return [
        Stretch(t.stats.sampling_rate, t.stats.starttime.timestamp, t.data) for t in decode(records, "MSEED")
    ]


def _walk(file: File, intake: Intake) -> dict[bytes, Channel]:
    content, view, offset = file.content, memoryview(file.content), 0
    channels: dict[bytes, Channel] = {}
    for _ in range(MOST_RECORDS):
        if offset == len(content):
            return channels
        if len(content) - offset < _SHORTEST_RECORD:
            raise truncated(file)
        if not is_miniseed(content, offset):
            # Recorders pad a file with blank records.
            if content[offset + 6 : offset + _SHORTEST_RECORD].strip(b" \0"):
                raise file.fault(f"is damaged: no miniSEED record starts at byte {offset:,}.")
            offset += _SHORTEST_RECORD
            continue
        year, day = struct.unpack_from(">HH", content, offset + 20)
        order = ">" if 1900 <= year <= 2100 and 1 <= day <= 366 else "<"
        *clock, samples, factor, multiplier, data, blockette = _HEADER[order].unpack_from(
            content, offset + 20
        )
        encoding, length = _layout(file, offset, order, blockette)
        if offset + length > len(content):
            raise truncated(file)
        if samples and encoding != TEXT_ENCODING:
            if (channel := channels.get(key := content[offset + 8 : offset + 20])) is None:
                # ObsPy loses libmseed's complaints about a channel whose name is not text.
                channel = channels[key] = new_channel(len(channels), intake, damaged=not key.isascii())
            room = length - data if data >= _HEADER_BYTES else 0
            channel.add(view[offset : offset + length], samples, encoding, room)
            layout = (encoding, factor, multiplier, content[offset + 6])
            channel.follow(_seconds(*clock), 1 / (_ratio(factor) * _ratio(multiplier)), samples, layout)
        offset += length
    raise too_many_records(file)


def _layout(file: File, offset: int, order: str, blockette: int) -> tuple[int, int]:
    """A record's encoding and length, from its blockette 1000."""
    for _ in range(_MOST_BLOCKETTES):
        if not _HEADER_BYTES <= blockette <= len(file.content) - offset - 8:
            break
        kind, following, encoding, _, exponent = _BLOCKETTE[order].unpack_from(
            file.content, offset + blockette
        )
        if kind == 1000 and 7 <= exponent <= 20:
            return encoding, 2**exponent
        blockette = following
    raise file.fault(f"is damaged: the miniSEED record at byte {offset:,} does not state its length.")


def _codes(key: bytes) -> Codes:
    text = key.decode("latin-1").replace("\0", " ")
    return text[10:], text[:5], text[5:7], text[7:10].strip()


def _seconds(year: int, day: int, hour: int, minute: int, second: int, ticks: int) -> float:
    """On a scale that only serves to see breaks. A new year counts as one."""
    return (((year * 366 + day) * 24 + hour) * 60 + minute) * 60 + second + ticks / 1e4


def _ratio(number: int) -> float:
    return number if number > 0 else -1 / number if number else 1.0
