"""Simulated records, written as the files that seismographs write."""

import io
import struct
from functools import cache

import numpy as np
import obspy
import pymseed
from obspy.io.sac import SACTrace

from runout.hazards.rockfall.training.simulated import Site
from runout.seismic.segments import File

SITE = Site()
SENSITIVITY = 1e9
START = obspy.UTCDateTime("2026-06-01T10:00:00")
SEG2_DATE = ("ACQUISITION_DATE 01/Jun/2026", "ACQUISITION_TIME 10:00:00")


@cache
def launch(seed=7):
    """The impacts and traces of a block that no model was trained on."""
    return SITE.launch(np.random.default_rng(seed))


def counts_of(traces):
    return {trace.name: np.rint(trace.velocity * SENSITIVITY).astype(np.int32) for trace in traces}


def noise(size=3000, seed=0):
    return np.random.default_rng(seed).normal(0, 300, size).astype(np.int32)


def stream(channels, rate_hz=1000.0, start=START, code="DPZ"):
    """`channels` maps a station, or a station and a channel code, to its samples."""
    traces = []
    for name, samples in channels.items():
        station, channel = name if isinstance(name, tuple) else (name, code)
        header = {"network": "XX", "station": station, "channel": channel, "starttime": start}
        traces.append(obspy.Trace(np.asarray(samples), header | {"sampling_rate": rate_hz}))
    return obspy.Stream(traces)


def written(traces, format, name, **options):
    buffer = io.BytesIO()
    traces.write(buffer, format=format, **options)
    return File(name, buffer.getvalue())


def miniseed(channels, name="record.mseed", **header):
    return written(stream(channels, **header), "MSEED", name, reclen=512)


def miniseed3(channels, name="record.mseed3", **header):
    traces = pymseed.MS3TraceList()
    for trace in stream(channels, **header):
        source, stats = pymseed.nslc2sourceid(*trace.id.split(".")), trace.stats
        traces.add_data(source, trace.data, "i", stats.sampling_rate, starttime=stats.starttime.ns)
    return File(name, b"".join(traces.generate(max_record_length=512, format_version=3)))


def sac(channels, fields=None, **header):
    """`fields` are set in each file's SAC header."""
    files = []
    for trace in stream(channels, **header):
        content, buffer = SACTrace.from_obspy_trace(trace), io.BytesIO()
        for field, value in (fields or {}).items():
            setattr(content, field, value)
        content.write(buffer)
        files.append(File(f"{trace.id}.sac", buffer.getvalue()))
    return files


def seg2(channels, name="shot.dat", rate_hz=1000.0, gains=None, date=SEG2_DATE, keywords=None):
    """`date` holds the file's keywords, and `keywords` one more for each trace."""

    def text(*lines):
        return b"".join(struct.pack("<H", len(line) + 3) + line.encode() + b"\0" for line in lines) + b"\0\0"

    count = len(channels)
    notes = text(*date)
    starts, body = [], b""
    for number, samples in enumerate(channels.values()):
        gain = gains[number] if gains else 1
        header = text(
            f"CHANNEL_NUMBER {number + 1}",
            f"SAMPLE_INTERVAL {1 / rate_hz}",
            f"DESCALING_FACTOR {gain}",
            *([keywords[number]] if keywords else []),
        )
        starts.append(32 + 4 * count + len(notes) + len(body))
        body += struct.pack("<HHLLB19x", 0x4422, 32 + len(header), 4 * len(samples), len(samples), 2)
        body += header + np.asarray(samples, "<i4").tobytes()
    head = struct.pack("<HHHHB2sB2s18x", 0x3A55, 1, 4 * count, count, 1, b"\0\0", 1, b"\n\0")
    return File(name, head + struct.pack(f"<{count}L", *starts) + notes + body)


def real(shared, pattern):
    """The measured records that match a pattern."""
    return [
        File(path.name, path.read_bytes()) for path in sorted((shared / "data" / "seismic").glob(pattern))
    ]
