"""Reads miniSEED 2 and 3, through EarthScope's pymseed. In this module, a record is a miniSEED record.

The headers are read first, so that samples are counted before any is decoded. Each record is then decoded by
itself, so that a damaged one costs only its own channel.
"""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from runout.core.errors import TooLargeError
from runout.core.signals import CLOCK_DRIFT, shortened
from runout.seismic.channels import reason_against
from runout.seismic.segments import File, Intake, Segment, UndecodableError, channel_name
from runout.seismic.stations import Codes

if TYPE_CHECKING:
    from pymseed import MS3Record

MOST_RECORDS = 1_000_000

# Version 2 starts with a sequence number and a quality letter, and version 3 with its name.
_DATA_RECORD = re.compile(rb"[0-9 \0]{6}[DRQM][ \0]|MS\x03")
# Recorders pad a file with records that hold at most a sequence number.
_BLANK_RECORDS = re.compile(rb"(?:[0-9 \0]{6}[ \0]{122})*+")
_VOLUME_HEADER = re.compile(rb"[0-9]{6}[VAST][ *][0-9]{3}")
_LOG_ENCODING = 0
# Steim 2, the densest encoding, packs seven samples into four bytes.
_MOST_SAMPLES_A_BYTE = 7 / 4


@dataclass(slots=True)
class _Stretch:
    """Records that follow each other without a gap. `due` is when the next would start."""

    rate_hz: float
    start: float
    due: float
    samples: int = 0
    records: list[memoryview] = field(default_factory=list)

    @property
    def true_rate_hz(self) -> float:
        """The stated rate, unless the records' own times drift from it by a good part of a sample."""
        span_s = self.due - self.start
        drifted = span_s > 0 and abs(span_s * self.rate_hz - self.samples) > 0.25
        return self.samples / span_s if drifted else self.rate_hz


@dataclass
class _Channel:
    name: str
    codes: Codes
    stretches: list[_Stretch] = field(default_factory=list)
    damaged: bool = False

    def add(self, record: "MS3Record", content: memoryview) -> None:
        """Put a record at the end of the last stretch if it follows on, and else start a new one."""
        rate_hz, start, samples = record.samprate, record.starttime_seconds, record.samplecnt
        if samples > _MOST_SAMPLES_A_BYTE * len(content):
            self.damaged = True
            return
        last = self.stretches[-1] if self.stretches else None
        if (
            last is None
            or abs(start - last.due) > 0.5 / rate_hz + 1e-4
            or not math.isclose(rate_hz, last.rate_hz, rel_tol=CLOCK_DRIFT)
        ):
            self.stretches.append(last := _Stretch(rate_hz, start, start))
        last.records.append(content)
        last.samples += samples
        last.due = start + samples / rate_hz


def is_miniseed(content: bytes) -> bool:
    """Return whether the first record that is not blank is one of SEED's."""
    start = _after_blanks(content, 0)
    return bool(_DATA_RECORD.match(content, start) or _VOLUME_HEADER.match(content, start))


def read_miniseed(file: File, intake: Intake) -> Iterator[Segment]:
    """Yield a segment for each stretch of each channel. An unusable channel's has no samples."""
    wanted = []
    for channel in _channels(file, intake):
        if channel.damaged:
            intake.dropped.add(channel.name, _damage(file))
        elif not channel.stretches:
            intake.dropped.add(channel.name, "it holds only a log, and no samples of motion", quietly=True)
        elif reason_against(outline := _outline(channel), intake.stations):
            yield outline
        else:
            intake.admit(channel.name, sum(s.samples for s in channel.stretches), len(channel.stretches))
            wanted.append(channel)
    for channel in wanted:
        try:
            yield from [
                Segment(channel.name, channel.codes, s.true_rate_hz, s.start, _samples(s))
                for s in channel.stretches
            ]
        except UndecodableError:
            intake.dropped.add(channel.name, _damage(file))


def _outline(channel: _Channel) -> Segment:
    first = channel.stretches[0]
    return Segment(channel.name, channel.codes, first.rate_hz, first.start, np.empty(0))


def _damage(file: File) -> str:
    return f'its samples in "{shortened(file.name)}" are damaged'


def _channels(file: File, intake: Intake) -> list[_Channel]:
    channels: dict[bytes, _Channel] = {}
    stretches = 0
    for count, (record, content) in enumerate(_records(file)):
        if count == MOST_RECORDS:
            raise TooLargeError(
                f'"{file.name}" has more than {MOST_RECORDS:,} records. Send it in smaller parts.'
            )
        # pymseed joins version 2's codes with underscores, which a code may itself hold.
        is_old = record.formatversion == 2
        source = bytes(content[8:20] if is_old else content[40 : 40 + content[33]])
        if (channel := channels.get(source)) is None:
            codes = _old_codes(source) if is_old else _new_codes(source)
            channel = channels[source] = _Channel(channel_name(*codes) or file.name, Codes.of(*codes))
            intake.count_channel(channel.name)
        if record.samplecnt > 0 and record.encoding != _LOG_ENCODING and 0 < record.samprate < math.inf:
            before = len(channel.stretches)
            channel.add(record, content)
            # Horizontal channels are never admitted, so their gaps need a limit of their own.
            stretches += len(channel.stretches) - before
            if stretches > 8 * intake.limits.segments:
                raise TooLargeError(f'"{file.name}" has too many gaps. Send it in smaller parts.')
    return list(channels.values())


def _records(file: File) -> Iterator[tuple["MS3Record", memoryview]]:
    """Yield each record's header and bytes. Checksums wait for decoding, where they cost only a channel."""
    from pymseed import MS3Record, PymseedError

    view, offset = memoryview(file.content), 0
    while (offset := _after_blanks(file.content, offset)) < len(view):
        first = offset
        with suppress(PymseedError):
            for record in MS3Record.from_buffer(view[offset:], validate_crc=False):
                start, offset = offset, offset + record.reclen
                yield record, view[start:offset]
        if offset == first:
            mended = _with_a_possible_time(file, offset)
            offset += mended.reclen
            yield mended, memoryview(mended.record)


def _after_blanks(content: bytes, offset: int) -> int:
    blanks = _BLANK_RECORDS.match(content, offset)
    return blanks.end() if blanks else offset


def _with_a_possible_time(file: File, offset: int) -> "MS3Record":
    """Mend a record that pymseed refused only for its start time, or else refuse the file."""
    from pymseed import MS3Record, PymseedError

    if _VOLUME_HEADER.match(file.content, offset):
        raise file.fault("is full SEED, not miniSEED. Extract its records, as with ObsPy or rdseed.")
    if not _DATA_RECORD.match(file.content, offset) and len(file.content) - offset >= 8:
        raise file.fault(f"is damaged: no miniSEED record starts at byte {offset:,}.")
    content = bytearray(file.content[offset : offset + 8192])
    if len(content) >= 128 and not content.startswith(b"MS"):
        # The offset of the first blockette is small, so it shows the byte order.
        order = "<" if content[46] else ">"
        # Some recorders round the fraction of a second up to a whole one.
        ticks = min(struct.unpack_from(f"{order}H", content, 28)[0], 9999)
        struct.pack_into(f"{order}H", content, 28, ticks)
        # The first day of 1970 counts as no date.
        for date in (bytes(content[20:24]), struct.pack(f"{order}HH", 1970, 1)):
            content[20:24] = date
            with suppress(PymseedError):
                return MS3Record.parse(bytes(content))
    raise file.fault(f"is truncated or damaged: no whole miniSEED record starts at byte {offset:,}.")


def _samples(stretch: _Stretch) -> NDArray[Any]:
    from pymseed import MS3Record, PymseedError, get_error_messages

    parts = []
    try:
        for record in MS3Record.from_buffer(b"".join(stretch.records), unpack_data=True):
            # A failed check of Steim's last sample is only logged.
            if any("integrity check" in message for message in get_error_messages()):
                raise UndecodableError
            parts.append(record.np_datasamples.copy())
    except PymseedError as error:
        raise UndecodableError from error
    if sum(map(len, parts)) != stretch.samples:
        raise UndecodableError
    return np.concatenate(parts)


def _old_codes(source: bytes) -> tuple[str, str, str, str]:
    text = source.decode("latin-1").replace("\0", " ")
    return text[10:], text[:5], text[5:7], text[7:10]


def _new_codes(source: bytes) -> tuple[str, str, str, str]:
    """Split version 3's source id. One that is not in the FDSN's form is taken for a station's name."""
    from pymseed import sourceid2nslc

    text = source.decode("ascii", "replace")
    try:
        return sourceid2nslc(text)
    except ValueError:
        return "", text, "", ""
