"""From the segments of any number of files to one seismogram in m/s."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.signals import Dropped, Seismogram, Trace
from runout.seismic.channels import flaw, is_short_period, vertical_velocity
from runout.seismic.segments import Segment, Station
from runout.seismic.stations import Stations

# A day's file, with room for its overlap.
LONGEST_TAKE_S = 100_000.0
RATES_HZ = (0.1, 100_000.0)
# About the strongest shaking ever recorded.
FASTEST_GROUND_M_S = 5.0
# Squares and fourth powers of samples in this span stay finite and above zero.
_PEAKS_M_S = (1e-20, 1e12)
# From the year 1900 to 2200.
_CLOCK = (-2.3e9, 7.3e9)
_NO_UNITS = (
    "its units are not known; give sensitivity, in counts per m/s (1 if the record is in m/s), "
    "or a stations table or StationXML that lists it"
)


def assemble(
    segments: list[Segment], stations: Stations, sensitivity: float | None, dropped: Dropped
) -> Seismogram:
    """Join, check and scale each channel. `segments` is emptied, to free counts once they are scaled."""
    wanted = set(vertical_velocity({segment.name: segment.code for segment in segments}, dropped))
    sound = [_rounded(s) for s in segments if s.name in wanted and _has_a_clock(s, dropped)]
    segments.clear()
    if not sound:
        raise dropped.nothing_left()
    if len({segment.dated for segment in sound}) > 1:
        raise InvalidInputError("Some files have a date and some have none, so they cannot be lined up.")
    origin, dated = min(segment.start for segment in sound), sound[0].dated
    groups = _overlapping(sound)
    del sound
    takes = [
        take for group in groups if (take := list(_traces(group, origin, stations, sensitivity, dropped)))
    ]
    if not takes:
        raise dropped.nothing_left()
    return Seismogram(takes, origin if dated else None, [*dropped.notices(), *_doubts(takes)])


def _has_a_clock(segment: Segment, dropped: Dropped) -> bool:
    if not len(segment.counts):
        dropped.add(segment.name, "it has no samples")
    elif not RATES_HZ[0] <= segment.rate_hz <= RATES_HZ[1]:
        span = f"{RATES_HZ[0]:g} to {RATES_HZ[1]:g} Hz"
        dropped.add(segment.name, f"its sampling rate of {segment.rate_hz:g} Hz is outside {span}")
    elif not _CLOCK[0] < segment.start < _CLOCK[1]:
        dropped.add(segment.name, "its start time is not possible")
    else:
        return True
    return False


def _rounded(segment: Segment) -> Segment:
    """Formats that keep the interval in single precision turn 100 Hz into 99.99999."""
    whole = float(round(segment.rate_hz))
    return replace(segment, rate_hz=whole) if math.isclose(whole, segment.rate_hz, rel_tol=2e-5) else segment


def _overlapping(segments: list[Segment]) -> list[dict[str, list[Segment]]]:
    """Each take's segments by channel, in order of time. A take ends where no channel has samples."""
    groups: list[dict[str, list[Segment]]] = []
    start = end = -math.inf
    for segment in sorted(segments, key=lambda segment: segment.start):
        if segment.start > end + 0.5 / segment.rate_hz:
            groups.append({})
            start = segment.start
        groups[-1].setdefault(segment.name, []).append(segment)
        end = max(end, segment.end)
        if end - start > LONGEST_TAKE_S:
            raise TooLargeError(f"The record runs for over {LONGEST_TAKE_S:,.0f} s. Send a day at a time.")
    return groups


def _traces(
    group: dict[str, list[Segment]],
    origin: float,
    stations: Stations,
    sensitivity: float | None,
    dropped: Dropped,
) -> Iterator[Trace]:
    gains = set()
    for name in list(group):
        segment = _joined(group.pop(name))
        if isinstance(segment, str):
            dropped.add(name, segment)
            continue
        own, listed = segment.station, stations.find(name, segment.start) or Station()
        counts_per_m_s = own.sensitivity or listed.sensitivity or sensitivity
        if reason := listed.unusable or own.unusable or flaw(segment.counts, segment.rate_hz):
            dropped.add(name, reason)
        elif counts_per_m_s is None:
            dropped.add(name, _NO_UNITS)
        elif not _PEAKS_M_S[0] < _span(segment) / abs(counts_per_m_s) < _PEAKS_M_S[1]:
            dropped.add(
                name, "its amplitude is far beyond any ground motion; check the file and its sensitivity"
            )
        else:
            gains |= set() if listed.sensitivity else {segment.gain}
            if len(gains - {None}) > 1:
                message = (
                    "The channels were recorded at different gains. Give each its own in a stations table."
                )
                raise InvalidInputError.of(Notice("invalid", "sensitivity", message))
            # In double precision, since an offset may be far larger than the signal on it.
            velocity = segment.counts.astype(np.float64)
            velocity -= velocity.mean()
            velocity /= counts_per_m_s
            yield Trace(
                name,
                segment.rate_hz,
                round(segment.start - origin, 6),
                velocity.astype(np.float32),
                listed.place if listed.place.known else own.place,
                listed.distance_m or own.distance_m or math.nan,
                is_short_period(segment.code),
            )


def _span(segment: Segment) -> float:
    return float(segment.counts.max()) - float(segment.counts.min())


def _joined(parts: list[Segment]) -> Segment | str:
    """One channel's segments end to end, or why they are not. Samples that were sent twice count once."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if any(part.rate_hz != first.rate_hz or part.gain != first.gain for part in parts):
        return "its sampling rate or gain changes"
    places = [round((part.start - first.start) * first.rate_hz) for part in parts]
    ends = np.maximum.accumulate(
        [place + len(part.counts) for place, part in zip(places, parts, strict=True)]
    )
    if np.any(places[1:] > ends[:-1]):
        return "it has a gap"
    counts = np.empty(ends[-1], np.result_type(*{part.counts.dtype for part in parts}))
    for place, filled, part in zip(places, [0, *ends], parts, strict=False):
        again = min(filled - place, len(part.counts))
        if not np.array_equal(counts[place : place + again], part.counts[:again]):
            return "it is given twice for the same time, with different samples"
        counts[place : place + len(part.counts)] = part.counts
    return replace(first, counts=counts)


def _doubts(takes: Sequence[Sequence[Trace]]) -> Iterator[Notice]:
    if len(takes) > 1:
        message = f"The record is in {len(takes)} parts, with no samples between them. No window spans two."
        yield Notice("record_has_gaps", None, message)
    peak = max(float(trace.velocity.max()) for take in takes for trace in take)
    if peak > FASTEST_GROUND_M_S:
        message = (
            f"The ground would have moved at {peak:.3g} m/s. The record is likely in counts, not in m/s."
        )
        yield Notice("implausible_amplitude", "sensitivity", message)
