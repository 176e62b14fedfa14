"""SEG-2, which engineering seismographs write. Channels have no name, so each goes by its number."""

import math
import struct
from collections.abc import Iterator
from itertools import pairwise

from runout.seismic.decoding import UndecodableError, decode
from runout.seismic.segments import File, Intake, Segment

_BYTE_ORDERS = {b"\x55\x3a\x01\x00": "<", b"\x3a\x55\x00\x01": ">"}
_DESCRIPTOR_BYTES = 32
_TRACE_MARK = 0x4422
_BYTES_PER_SAMPLE = {1: 2, 2: 4, 3: 2.5, 4: 4, 5: 8}
# ObsPy parses the file's free text in Python, and copies it to every trace.
_MOST_TEXT_BYTES = 16_384
# The format is made for geophones, whose SEED band code this is.
_GEOPHONE = "DPZ"


def is_seg2(content: bytes) -> bool:
    """Whether it starts with the mark of revision 1."""
    return content[:4] in _BYTE_ORDERS


def read_seg2(file: File, intake: Intake) -> Iterator[Segment]:
    """A segment a channel."""
    for number, samples in enumerate(_sample_counts(file), 1):
        intake.admit(str(number), samples)
    try:
        traces = decode(file.content, "SEG2")
        delays = [float(trace.stats.seg2.get("DELAY", 0)) for trace in traces]
    except (UndecodableError, ValueError):
        raise file.fault("is damaged: its SEG-2 headers cannot be read.") from None
    names = [str(trace.stats.seg2.get("CHANNEL_NUMBER", "")) for trace in traces]
    if len(set(names)) < len(names) or not all(name.isdecimal() and len(name) < 9 for name in names):
        names = [str(number) for number in range(1, len(traces) + 1)]
    for name, trace, delay in zip(names, traces, delays, strict=True):
        stats, trigger = trace.stats, trace.stats.starttime.timestamp
        yield Segment(
            name,
            stats.sampling_rate,
            trigger + delay,
            trace.data,
            trigger != 0,
            code=_GEOPHONE,
            gain=stats.calib,
        )


def _sample_counts(file: File) -> list[int]:
    """Each trace's length, once it is clear that the traces lie apart and inside the file."""
    content, order = file.content, _BYTE_ORDERS[file.content[:4]]
    truncated = file.fault(
        f"is truncated: it ends at byte {len(content):,}, before its last SEG-2 trace does."
    )
    try:
        room, count = struct.unpack_from(f"{order}HH", content, 4)
        starts = struct.unpack_from(f"{order}{count}L", content, _DESCRIPTOR_BYTES)
        traces = [struct.unpack_from(f"{order}HH4xLB", content, start) for start in starts]
    except struct.error:
        raise truncated from None
    if not count:
        raise file.fault("is empty: it is a SEG-2 file with no traces.")
    damaged = file.fault("is damaged: its SEG-2 traces are not where or what its header says.")
    if not 0 <= starts[0] - _DESCRIPTOR_BYTES - room <= _MOST_TEXT_BYTES:
        raise damaged
    spans = []
    for start, (mark, header, samples, kind) in zip(starts, traces, strict=True):
        if (
            mark != _TRACE_MARK
            or kind not in _BYTES_PER_SAMPLE
            or not _DESCRIPTOR_BYTES <= header <= _MOST_TEXT_BYTES
        ):
            raise damaged
        spans.append((start, start + header + math.ceil(samples * _BYTES_PER_SAMPLE[kind])))
    if any(end > start for (_, end), (start, _) in pairwise(sorted(spans))):
        raise damaged
    if max(spans)[1] > len(content):
        raise truncated
    return [samples for _, _, samples, _ in traces]
