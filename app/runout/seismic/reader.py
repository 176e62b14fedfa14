"""Reads seismic files. A format is told by its first bytes, never by a name."""

from collections.abc import Iterable, Sequence

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.signals import Seismogram
from runout.seismic.assembly import assemble
from runout.seismic.miniseed import is_miniseed, read_miniseed
from runout.seismic.sac import is_sac, read_sac
from runout.seismic.seg2 import is_seg2, read_seg2
from runout.seismic.segments import REQUEST_LIMITS, File, Intake, Limits, Segment
from runout.seismic.stations import Stations

_BINARY_FORMATS = ((is_miniseed, read_miniseed), (is_seg2, read_seg2), (is_sac, read_sac))
_FORMATS = "miniSEED 2, SAC, SEG-2 or CSV"
_OTHERS = {
    b"MS\x03": "miniSEED 3",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"<": "XML or HTML",
}


def read_seismogram(
    files: Sequence[File],
    stations: Stations | None = None,
    sensitivity: float | None = None,
    rate_hz: float | None = None,
    limits: Limits = REQUEST_LIMITS,
) -> Seismogram:
    """The files' vertical channels in m/s. `sensitivity` and `rate_hz` serve where nothing states them."""
    if not files:
        raise InvalidInputError.of(Notice("missing", "file", f"Send a record: {_FORMATS}."))
    if len(files) > limits.files:
        raise TooLargeError(f"A record may come in at most {limits.files:,} files.")
    intake = Intake(limits)
    segments = [segment for file in files for segment in _segments(file, intake, rate_hz)]
    return assemble(segments, stations or Stations(), sensitivity, intake.dropped)


def _segments(file: File, intake: Intake, rate_hz: float | None) -> Iterable[Segment]:
    if not file.content:
        raise file.fault("is empty.")
    for recognises, read in _BINARY_FORMATS:
        if recognises(file.content):
            return read(file, intake)
    for mark, kind in _OTHERS.items():
        if file.content.startswith(mark):
            raise file.fault(f"is {kind}. Send {_FORMATS}.")
    raise file.fault(f"is not {_FORMATS}.")
