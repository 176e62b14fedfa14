"""Reads seismic files as a seismogram, and reduces its traces to previews that are small enough to draw.

A file's format is told by its first bytes, never by its name.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from runout.core.errors import TooLargeError, refusal, rounded
from runout.core.signals import Seismogram, Trace
from runout.seismic.assembly import assemble
from runout.seismic.formats.json_traces import is_json, read_json
from runout.seismic.formats.miniseed import is_miniseed, read_miniseed
from runout.seismic.formats.sac import is_sac, read_sac
from runout.seismic.formats.seg2 import is_seg2, read_seg2
from runout.seismic.segments import REQUEST_LIMITS, File, Intake, Limits, Segment
from runout.seismic.stations import Stations

_BINARY = ((is_miniseed, read_miniseed), (is_seg2, read_seg2), (is_sac, read_sac))
_FORMATS = "miniSEED, SAC, SEG-2, CSV or JSON traces"
# The text formats wrap one channel's samples over several columns, so they must not pass for CSV.
_OTHERS = {
    rb"\x1f\x8b": "a gzip archive",
    rb"PK\x03\x04": "a zip archive or a workbook",
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"\x89HDF": "HDF5",
    rb"<": "XML or HTML",
    rb"\s*TIMESERIES .*SLIST": "in the text format SLIST",
    rb"\s*TIMESERIES .*TSPAIR": "in the text format TSPAIR",
    rb"(?s:.*)(?m:^WID[12] )": "in the text format GSE",
    rb"(?s:.*)(?m:^DELTA: .*\s+LENGTH: )": "in Seismic Handler's text format",
    rb"Origin Time (?s:.*)Scale Factor": "in the text format of K-NET",
    rb"(?s:.*)NPTS *=.*DT *=": "in the text format of PEER",
    rb"(?=(?s:.*)-12345\.0)(?: *\S+(?: +\S+){4} *\r?\n){8}": "alphanumeric SAC",
}

_MOST_SPANS = 250_000


@dataclass(frozen=True)
class Preview:
    """The least and the greatest ground velocity in equal spans of a trace, so that no peak is lost."""

    channel: str
    start_s: float
    end_s: float
    sampling_rate_hz: float
    min_m_s: list[float]
    max_m_s: list[float]


def is_binary_record(start: bytes) -> bool:
    """Return whether a file that starts so is miniSEED, SEG-2 or SAC. A kilobyte is enough."""
    return any(recognises(start) for recognises, _ in _BINARY)


def read_seismogram(
    files: Iterable[File],
    stations: Stations | None = None,
    sensitivity: float | None = None,
    *,
    rate_hz: float | None = None,
    encoding: str | None = None,
    limits: Limits = REQUEST_LIMITS,
) -> Seismogram:
    """Read the files' vertical channels as ground velocity in m/s.

    `sensitivity`, in counts per m/s, and `rate_hz` apply where neither a file nor `stations` states them.
    """
    intake, segments, count = Intake(limits, stations or Stations(), rate_hz, encoding), list[Segment](), 0
    for count, file in enumerate(files, 1):
        if count > limits.files:
            raise TooLargeError(f"A record may come in at most {limits.files:,} files.")
        segments += _segments(file, intake)
    if not count:
        raise refusal("missing", "file", f"Send a record: {_FORMATS}.")
    seismogram = assemble(segments, intake.stations, sensitivity, intake.dropped)
    return replace(seismogram, windows=intake.windows or None)


def _segments(file: File, intake: Intake) -> Iterable[Segment]:
    if not file.content:
        raise file.fault("is empty.")
    for recognises, read in (*_BINARY, (is_json, read_json)):
        if recognises(file.content):
            return read(file, intake)
    for mark, kind in _OTHERS.items():
        if re.match(mark, file.content[:1024].removeprefix(b"\xef\xbb\xbf")):
            raise file.fault(f"is {kind}. Send {_FORMATS}.")
    if b"\0" in file.content[:1024] and not intake.encoding:
        raise file.fault(f"is not {_FORMATS}, or is truncated inside its header.")
    from runout.seismic.formats.text import read_text

    return read_text(file, intake)


def previews(seismogram: Seismogram, spans: int) -> list[Preview]:
    """Reduce each trace to at most `spans` spans, or to fewer if there are very many traces."""
    traces = [trace for take in seismogram.takes for trace in take]
    return [_preview(trace, min(spans, len(trace.velocity), _MOST_SPANS // len(traces))) for trace in traces]


def _preview(trace: Trace, spans: int) -> Preview:
    starts = np.arange(spans) * len(trace.velocity) // spans
    least, greatest = (
        [rounded(value, 3) for value in extreme.reduceat(trace.velocity, starts).tolist()]
        for extreme in (np.minimum, np.maximum)
    )
    return Preview(trace.name, trace.start_s, round(trace.end_s, 6), trace.rate_hz, least, greatest)
