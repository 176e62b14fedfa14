"""miniSEED 2. Its records are walked here first.

ObsPy reads a truncated file up to the cut without complaint, trusts each record's sample count, and gives up
on every channel if one is damaged.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from runout.core.errors import TooLargeError
from runout.seismic.channels import vertical_velocity
from runout.seismic.decoding import UndecodableError, channel_name, decode
from runout.seismic.segments import File, Intake, Segment

_HEADER_BYTES = 48
_SHORTEST_RECORD = 128
_MOST_RECORDS = 1_000_000
_MOST_BLOCKETTES = 16
# The start time, to 0.1 ms; the samples, their rate's factor and multiplier; where data and blockettes start.
_HEADER = {order: struct.Struct(f"{order}HHBBBxHHhh8xHH") for order in "<>"}
_BLOCKETTE = {order: struct.Struct(f"{order}HHBBB") for order in "<>"}
# The fewest bytes a sample takes in each encoding: integers, floats, Steim 1 and 2, then the old networks'.
_BYTES_PER_SAMPLE = {1: 2, 3: 4, 4: 4, 5: 8, 10: 1, 11: 4 / 7, 12: 3, 13: 2, 14: 2, 16: 2, 30: 2, 32: 2}


@dataclass
class _Channel:
    records: list[memoryview] = field(default_factory=list)
    samples: int = 0
    breaks: int = 0
    due: float = -1.0
    layout: tuple[int, ...] = ()
    damaged: bool = False


def is_miniseed(content: bytes, offset: int = 0) -> bool:
    """Whether a data record starts here: a sequence number, a quality letter and a blank."""
    head = content[offset : offset + 8]
    return (
        len(head) == 8 and not head[:6].strip(b"0123456789 \0") and head[6] in b"DRQM" and head[7] in b" \0"
    )


def read_miniseed(file: File, intake: Intake) -> Iterator[Segment]:
    """The vertical channels' segments."""
    channels = {_codes(key): channel for key, channel in _walk(file, intake).items()}
    names = {channel_name(*codes) or file.name: codes for codes in channels}
    wanted = vertical_velocity({name: codes[-1] for name, codes in names.items()}, intake.dropped)
    for name in wanted:
        intake.admit(name, channels[names[name]].samples, channels[names[name]].breaks)
    for name in wanted:
        channel = channels[names[name]]
        try:
            if channel.damaged:
                raise UndecodableError
            traces = decode(b"".join(channel.records), "MSEED")
            if sum(len(trace.data) for trace in traces) != channel.samples:
                raise UndecodableError
        except UndecodableError:
            intake.dropped.add(name, f'its samples in "{file.name}" are damaged')
            continue
        for trace in traces:
            stats = trace.stats
            yield Segment(
                name, stats.sampling_rate, stats.starttime.timestamp, trace.data, code=stats.channel
            )


def _walk(file: File, intake: Intake) -> dict[bytes, _Channel]:
    content, view, offset = file.content, memoryview(file.content), 0
    channels: dict[bytes, _Channel] = {}
    for _ in range(_MOST_RECORDS):
        if offset == len(content):
            return channels
        if len(content) - offset < _SHORTEST_RECORD:
            raise _truncated(file)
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
            raise _truncated(file)
        # Encoding 0 is a log's text.
        if samples and encoding:
            if (channel := channels.get(key := content[offset + 8 : offset + 20])) is None:
                # Three components and some housekeeping for each channel that may be used.
                if len(channels) >= 8 * intake.limits.channels:
                    raise TooLargeError(f"The record has more than {intake.limits.channels:,} channels.")
                # ObsPy loses libmseed's complaints about a channel whose name is not text.
                channel = channels[key] = _Channel(damaged=not key.isascii())
            room = length - data if data >= _HEADER_BYTES else 0
            channel.damaged |= samples * _BYTES_PER_SAMPLE.get(encoding, length) > room
            channel.records.append(view[offset : offset + length])
            channel.samples += samples
            start, interval = _seconds(*clock), 1 / (_ratio(factor) * _ratio(multiplier))
            layout = (encoding, factor, multiplier, content[offset + 6])
            channel.breaks += abs(start - channel.due) > interval / 2 + 1e-4 or layout != channel.layout
            channel.due, channel.layout = start + samples * interval, layout
        offset += length
    raise TooLargeError(f'"{file.name}" has more than {_MOST_RECORDS:,} records. Send it in smaller parts.')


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


def _codes(key: bytes) -> tuple[str, str, str, str]:
    text = key.decode("latin-1").replace("\0", " ")
    return text[10:], text[:5], text[5:7], text[7:10].strip()


def _seconds(year: int, day: int, hour: int, minute: int, second: int, ticks: int) -> float:
    """On a scale that only serves to see breaks. A new year counts as one."""
    return (((year * 366 + day) * 24 + hour) * 60 + minute) * 60 + second + ticks / 1e4


def _ratio(number: int) -> float:
    return number if number > 0 else -1 / number if number else 1.0


def _truncated(file: File) -> Exception:
    return file.fault(f"is truncated: it ends at byte {len(file.content):,}, inside a miniSEED record.")
