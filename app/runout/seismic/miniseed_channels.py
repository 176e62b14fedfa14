"""What both versions of miniSEED share: records are sorted into channels, counted, and only then decoded."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from runout.core.errors import InvalidInputError, TooLargeError
from runout.seismic.channels import vertical_velocity
from runout.seismic.decoding import UndecodableError, channel_name
from runout.seismic.segments import File, Intake, Segment

MOST_RECORDS = 1_000_000
# A log's text.
TEXT_ENCODING = 0
# The fewest bytes a sample takes in each encoding: integers, floats, Steim 1 and 2, then the old networks'.
_BYTES_PER_SAMPLE = {1: 2, 3: 4, 4: 4, 5: 8, 10: 1, 11: 4 / 7, 12: 3, 13: 2, 14: 2, 16: 2, 30: 2, 32: 2}

# Network, station, location and channel.
Codes = tuple[str, str, str, str]


class Stretch(NamedTuple):
    """Samples without a gap. `start` is in seconds since 1970."""

    rate_hz: float
    start: float
    counts: NDArray[Any]


@dataclass
class Channel:
    """A channel's records, with what their headers promise."""

    damaged: bool = False
    records: list[memoryview] = field(default_factory=list)
    samples: int = 0
    breaks: int = 0
    _due: float = -1.0
    _layout: Hashable = None

    def add(self, record: memoryview, samples: int, encoding: int, room: int) -> None:
        """Take a record that has `room` bytes for its samples."""
        self.damaged |= samples * _BYTES_PER_SAMPLE.get(encoding, len(record)) > room
        self.records.append(record)
        self.samples += samples

    def follow(self, start: float, interval: float, samples: int, layout: Hashable) -> None:
        """Count a break unless a record starts where the last one ended, and is laid out like it."""
        self.breaks += not abs(start - self._due) <= interval / 2 + 1e-4 or layout != self._layout
        self._due, self._layout = start + samples * interval, layout


def new_channel(known: int, intake: Intake, damaged: bool = False) -> Channel:
    """One more than the `known` channels of a file."""
    # Three components and some housekeeping for each channel that may be used.
    if known >= 8 * intake.limits.channels:
        raise TooLargeError(f"The record has more than {intake.limits.channels:,} channels.")
    return Channel(damaged)


def vertical_segments(
    file: File, channels: Mapping[Codes, Channel], unpack: Callable[[bytes], list[Stretch]], intake: Intake
) -> Iterator[Segment]:
    """Each channel is unpacked by itself, so that a damaged one costs no other."""
    names = {channel_name(*codes) or file.name: codes for codes in channels}
    wanted = vertical_velocity({name: codes[-1] for name, codes in names.items()}, intake.dropped)
    for name in wanted:
        intake.admit(name, channels[names[name]].samples, channels[names[name]].breaks)
    for name in wanted:
        try:
            stretches = _unpacked(channels[names[name]], unpack)
        except UndecodableError:
            intake.dropped.add(name, f'its samples in "{file.name}" are damaged')
        else:
            yield from (Segment(name, *stretch, code=names[name][-1]) for stretch in stretches)


def truncated(file: File) -> InvalidInputError:
    """The error for a file that ends too soon."""
    return file.fault(f"is truncated: it ends at byte {len(file.content):,}, inside a miniSEED record.")


def too_many_records(file: File) -> TooLargeError:
    """The error for a file that would take too long to walk."""
    return TooLargeError(f'"{file.name}" has more than {MOST_RECORDS:,} records. Send it in smaller parts.')


def _unpacked(channel: Channel, unpack: Callable[[bytes], list[Stretch]]) -> list[Stretch]:
    if channel.damaged:
        raise UndecodableError
    stretches = unpack(b"".join(channel.records))
    if sum(len(stretch.counts) for stretch in stretches) != channel.samples:
        raise UndecodableError
    return stretches
