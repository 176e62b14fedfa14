"""Assembles the segments of any number of files into one seismogram in m/s."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runout.core.errors import InvalidInputError, Notice, TooLargeError, refusal
from runout.core.signals import CLOCK_DRIFT, Dropped, Seismogram, Trace
from runout.seismic.channels import flaw, is_short_period, vertical_velocity
from runout.seismic.segments import UNSET_CLOCK_S, Segment
from runout.seismic.stations import COUNTS, VELOCITY, VOLTS, Station, Stations

# A day's file, with room for its overlap.
LONGEST_TAKE_S = 100_000.0
RATES_HZ = (0.1, 100_000.0)
# About the strongest shaking ever recorded.
FASTEST_GROUND_M_S = 5.0
# Squares and fourth powers of samples in this span stay finite and above zero.
_PEAKS_M_S = (1e-20, 1e12)
# Beyond this many seconds, double precision no longer tells samples apart.
_LATEST_S = 1e11
# No digitiser takes a larger swing.
_MOST_VOLTS = 100.0
_YEAR_S = 366 * 86_400
_DATE_IN_DOUBT = (
    "The record's date or time zone is not possible, or can be read in two ways, so the events have "
    "no start_time."
)
_NO_UNITS = (
    "its units are not known; give sensitivity, in counts per m/s (1 if the record is in m/s), "
    "or a stations table or StationXML that lists it"
)


def assemble(
    segments: list[Segment], stations: Stations, sensitivity: float | None, dropped: Dropped
) -> Seismogram:
    """Join, check and scale each channel. `segments` is emptied, to free counts once they are scaled."""
    sound = [s for s in vertical_velocity(segments, stations, dropped) if _has_usable_timing(s, dropped)]
    segments.clear()
    if not sound:
        raise dropped.nothing_left()
    sound = _on_one_clock(sound, dropped)
    origin, clocks = min(segment.start for segment in sound), {segment.clock for segment in sound}
    groups = _overlapping(sound)
    del sound
    takes = [
        take for group in groups if (take := list(_traces(group, origin, stations, sensitivity, dropped)))
    ]
    if not takes:
        raise dropped.nothing_left()
    warnings = [*dropped.notices(), *_warnings(takes)]
    # A clock that was never set is no news to its owner.
    if "doubtful" in clocks and abs(origin) > UNSET_CLOCK_S:
        warnings.append(Notice("date_in_doubt", None, _DATE_IN_DOUBT))
    return Seismogram(takes, origin if clocks == {"utc"} else None, warnings)


def _on_one_clock(segments: list[Segment], dropped: Dropped) -> list[Segment]:
    """Keep the segments that can be lined up. One with a doubtful date must lie near a dated one."""
    clocks = {segment.clock for segment in segments}
    if "utc" not in clocks:
        return segments
    if "none" in clocks:
        raise InvalidInputError("Some files have a date and some have none, so they cannot be lined up.")
    dated = next(segment.start for segment in segments if segment.clock == "utc")
    kept = []
    for segment in segments:
        if segment.clock == "utc" or abs(segment.start - dated) < _YEAR_S:
            kept.append(segment)
        else:
            dropped.add(segment.name, "its date cannot be read, so it cannot be lined up with the others")
    return kept


def _has_usable_timing(segment: Segment, dropped: Dropped) -> bool:
    if not len(segment.counts):
        dropped.add(segment.name, "it has no samples")
    elif not RATES_HZ[0] <= segment.rate_hz <= RATES_HZ[1]:
        span = f"{RATES_HZ[0]:g} to {RATES_HZ[1]:g} Hz"
        dropped.add(segment.name, f"its sampling rate of {segment.rate_hz:g} Hz is outside {span}")
    elif not abs(segment.start) < _LATEST_S:
        dropped.add(segment.name, "its start time is not possible")
    else:
        return True
    return False


def _with_whole_rate(segment: Segment) -> Segment:
    """Round a rate that is nearly whole. Single precision turns 100 Hz into 99.99999; clocks drift."""
    whole = float(round(segment.rate_hz))
    # A drift is ignored only while it moves the last sample by less than half an interval.
    tolerance = max(2e-5, min(CLOCK_DRIFT, 0.5 / len(segment.counts)))
    return (
        replace(segment, rate_hz=whole)
        if math.isclose(whole, segment.rate_hz, rel_tol=tolerance)
        else segment
    )


def _overlapping(segments: list[Segment]) -> list[dict[str, list[Segment]]]:
    """Group the segments into takes, each by channel. A take ends where no channel has samples."""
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
    """Yield a take's usable channels in m/s, and add the others to `dropped` with the reason."""
    gains = set()
    for name in list(group):
        segment = _joined(group.pop(name))
        if isinstance(segment, str):
            dropped.add(name, segment)
            continue
        segment = _with_whole_rate(segment)
        own, listed = segment.station, segment.listed_in(stations)
        if reason := listed.unusable or own.unusable or flaw(segment.counts, segment.rate_hz):
            dropped.add(name, reason)
        elif isinstance(counts_per_m_s := _sensitivity(segment, listed, sensitivity), str):
            dropped.add(name, counts_per_m_s)
        elif not _PEAKS_M_S[0] < _span(segment) / abs(counts_per_m_s) < _PEAKS_M_S[1]:
            dropped.add(
                name, "its amplitude is far beyond any ground motion; check the file and its sensitivity"
            )
        else:
            gains |= {segment.gain} if sensitivity and not listed.sensitivity else set()
            if len(gains - {None}) > 1:
                message = (
                    "The channels were recorded at different gains. Give each its own in a stations table."
                )
                raise refusal("invalid", "sensitivity", message)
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
                segment.geophone or is_short_period(segment.codes.channel),
            )


def _sensitivity(segment: Segment, listed: Station, given: float | None) -> float | str:
    """Return the size of 1 m/s in the samples' own unit, or the reason why it is not known."""
    if segment.station.sensitivity:
        return segment.station.sensitivity
    if listed.sensitivity and listed.unit == VOLTS:
        return _from_volts(segment, listed.sensitivity, listed.from_stationxml)
    if listed.sensitivity and listed.unit == COUNTS:
        if segment.unit == VOLTS:
            return "it is in volts, but its sensitivity is in counts; give it in V per m/s"
        if not (listed.from_stationxml and abs(listed.sensitivity) > 1 and _is_corrected(segment)):
            return listed.sensitivity
        # StationXML may have been sent only for the positions.
        return given or (
            "its samples are not counts, as its sensitivity expects; if its response was removed, "
            "give sensitivity: 1 for m/s, or 1e9 for nm/s"
        )
    if (plain := listed.sensitivity or given) is None:
        return segment.scaled_sensitivity or _NO_UNITS
    if segment.unit == VOLTS and segment.volts != 1:
        return (
            "it is in millivolts or the like, and its sensitivity could be per volt; "
            'give it in a stations table, under a header such as "sensitivity (V per m/s)"'
        )
    return plain


def _from_volts(segment: Segment, volts_per_m_s: float, from_stationxml: bool) -> float | str:
    if segment.volts:
        return volts_per_m_s / segment.volts
    # StationXML describes the samples as they were recorded, and counts are whole numbers.
    if from_stationxml and segment.unit is None and not _is_whole(segment) and _span(segment) < _MOST_VOLTS:
        return volts_per_m_s
    return (
        "its response ends in volts, not counts, and the record does not say that it is in volts; give the "
        'counts per m/s of sensor and digitiser together, or head a column of volts as in "G1 (V)"'
    )


def _is_corrected(segment: Segment) -> bool:
    """Return whether samples are already velocity: they span under one count, or the header says so."""
    return _span(segment) < 1 or (segment.unit == VELOCITY and not _is_whole(segment))


def _is_whole(segment: Segment) -> bool:
    return not (segment.counts[:10_000] % 1).any()


def _span(segment: Segment) -> float:
    return float(segment.counts.max()) - float(segment.counts.min())


def _joined(parts: list[Segment]) -> Segment | str:
    """Join one channel's segments, or return why they cannot be. Samples that were sent twice count once."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if not all(math.isclose(part.rate_hz, first.rate_hz, rel_tol=CLOCK_DRIFT) for part in parts):
        return "its sampling rate changes"
    if len({(part.gain, part.unit, part.volts, part.station.sensitivity) for part in parts}) > 1:
        return "its gain or unit changes"
    # Each part is placed from the one that reaches farthest before it, so that drift does not add up.
    places, latest, latest_place = [], first, 0
    for part in parts:
        places.append(latest_place + round((part.start - latest.start) * latest.rate_hz))
        if part.end > latest.end:
            latest, latest_place = part, places[-1]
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
    # Times that were rounded in the file must not pass for a drift.
    shift = (latest.end - first.start) * first.rate_hz - len(counts)
    rate_hz = first.rate_hz if abs(shift) < 0.5 else len(counts) / (latest.end - first.start)
    return replace(first, rate_hz=rate_hz, counts=counts)


def _warnings(takes: Sequence[Sequence[Trace]]) -> Iterator[Notice]:
    if len(takes) > 1:
        message = f"The record is in {len(takes)} parts, with no samples between them. No window spans two."
        yield Notice("record_has_gaps", None, message)
    peak = max(float(trace.velocity.max()) for take in takes for trace in take)
    if peak > FASTEST_GROUND_M_S:
        message = (
            f"The ground would have moved at {peak:.3g} m/s. The record is likely in counts, not in m/s."
        )
        yield Notice("implausible_amplitude", "sensitivity", message)
