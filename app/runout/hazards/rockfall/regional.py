"""Feature extraction for `rockfall-volume`: turns regional seismograms of a large fall into one row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.fields import Array, Choice
from runout.core.signals import Dropped, Event, Extraction, ExtractionRequest, Trace, Window

BAND_HZ = (1.0, 5.0)
LOW_BAND_HZ = (0.5, 1.0)
SLOWEST_HZ = 15.0
SHORTEST_S = 30.0
MOST_STATION_HOURS = 50
# A station's peak envelope over its background. Noise alone reaches 3 or 4 in a few minutes.
LEAST_PEAK_OVER_NOISE = 6.5
# Takes closer than this are one event with a gap in it.
SEPARATE_EVENTS_S = 60.0

CUT_SHORT = Choice(
    "signal_cut_short",
    ("no", "yes"),
    "Whether the signal runs to an end of the record. If so, the volume is only a lower limit.",
    example=None,
    required=False,
)

_WORKING_HZ = 20.0
_STEP_S = 0.5
_SMOOTHING_S = 5.0
_QUIET_QUANTILE = 0.15
_ONGOING_OVER_NOISE, _ONGOING_SHARE = 1.5, 0.05
# The smoothed envelope of noise alone passes 1.5 times its background now and then, but not this.
_SURELY_SIGNAL = 3.0
# The least share of an event's signal that the stations' traces must span, as a geometric mean.
_LEAST_SHARE_RECORDED = 0.8

_NO_DISTANCE = (
    "its distance is not known; give distance_km, in the request or the stations table, "
    "or the station's position with the event's latitude and longitude"
)
_SHORT_PERIOD = (
    "A short-period sensor under-reads slow motion, so the band below 1 Hz was not used. "
    "With a natural frequency above 1 Hz the volume is too small, unless the response was removed."
)


@dataclass(frozen=True)
class _Station:
    """One station's envelopes.

    `peak_over_noise` is the envelope over its background, and `prominence` is that ratio smoothed. `signal`
    and `low_signal` are the envelopes of the two bands, with the background removed.
    """

    trace: Trace
    time_s: Array
    peak_over_noise: Array
    prominence: Array
    signal: Array
    low_signal: Array

    @classmethod
    def of(cls, trace: Trace) -> "_Station":
        from scipy.signal import butter, detrend, hilbert, sosfiltfilt

        signal, stride = detrend(trace.velocity.astype(np.float64)), max(1, int(trace.rate_hz // _WORKING_HZ))
        filters = (butter(4, band, "band", fs=trace.rate_hz, output="sos") for band in (BAND_HZ, LOW_BAND_HZ))
        envelope, low = (np.abs(hilbert(sosfiltfilt(sections, signal)[::stride])) for sections in filters)
        time_s = trace.start_s + np.arange(len(envelope)) * stride / trace.rate_hz
        smooth = _smoothed(envelope, time_s, _SMOOTHING_S)
        noise = max(float(np.quantile(smooth, _QUIET_QUANTILE)), 1e-6 * float(smooth.max()))
        prominence = np.maximum(smooth / noise, 1e-3)
        return cls(
            trace, time_s, envelope / noise, prominence, *(_denoised(e, time_s) for e in (envelope, low))
        )

    def area(self, envelope: Array, window: Window) -> float:
        """Return the integral of an envelope over a window."""
        return float(envelope[self.within(window)].sum() * (self.time_s[1] - self.time_s[0]))

    def height(self, window: Window) -> float:
        """Return the greatest prominence in a window, or 0 if the trace has no samples there."""
        return float(self.prominence[self.within(window)].max(initial=0))

    def within(self, window: Window) -> slice:
        """Return the slice of the samples that lie in a window."""
        return slice(*np.searchsorted(self.time_s, [window.start_s, window.end_s]))


def extract(request: ExtractionRequest) -> Extraction:
    """Extract a row for the strongest event of each take, or for each window that was given."""
    takes = request.record.takes
    if sum(trace.end_s - trace.start_s for take in takes for trace in take) > MOST_STATION_HOURS * 3600:
        raise TooLargeError(
            f"The stations' records add up to over {MOST_STATION_HOURS} hours. Cut out the event."
        )
    for before, after in pairwise(takes):
        end_s, start_s = max(t.end_s for t in before), min(t.start_s for t in after)
        if start_s - end_s < SEPARATE_EVENTS_S and request.record.windows is None:
            message = (
                f"Every channel has a gap from {end_s:g} to {start_s:g} s, which may hide part of the event."
            )
            raise InvalidInputError(f"{message} Send a record without it, or give the event's window.")
    dropped = Dropped()
    stations = [[_Station.of(trace) for trace in take if _usable(trace, dropped)] for take in takes]
    if not any(stations):
        raise dropped.nothing_left()
    if request.record.windows is None:
        events = [_measure(take, _strongest(take), request) for take in stations if take]
    else:
        events = [_measure(stations[request.record.take_at(w)], w, request) for w in request.record.windows]
    return Extraction(events, dropped.notices())


def _usable(trace: Trace, dropped: Dropped) -> bool:
    if trace.rate_hz < SLOWEST_HZ:
        reason = f"a sampling rate of {trace.rate_hz:g} Hz is too slow, as {SLOWEST_HZ:g} Hz is needed"
    elif trace.end_s - trace.start_s < SHORTEST_S:
        reason = f"it is shorter than {SHORTEST_S:g} s, too short to hold an event and the quiet before it"
    else:
        return True
    dropped.add(trace.name, reason)
    return False


def _strongest(stations: Sequence[_Station]) -> Window:
    """Return the window around the stations' joint peak in which they stay above their background."""
    start_s, end_s = min(s.trace.start_s for s in stations), max(s.trace.end_s for s in stations)
    grid = np.arange(start_s, end_s, _STEP_S)
    summed, count = np.zeros((2, len(grid)))
    for station in stations:
        span = slice(*np.searchsorted(grid, [station.trace.start_s, station.trace.end_s]))
        summed[span] += np.interp(grid[span], station.time_s, np.log(station.prominence))
        count[span] += 1
    joint = np.exp(summed / np.maximum(count, 1))
    peak = int(joint.argmax())
    ongoing = np.union1d(np.flatnonzero(joint > max(_ONGOING_OVER_NOISE, _ONGOING_SHARE * joint[peak])), peak)
    spells = np.split(ongoing, np.flatnonzero(np.diff(ongoing) > _SMOOTHING_S / _STEP_S) + 1)
    spell = next(spell for spell in spells if spell[-1] >= peak)
    return Window(round(float(grid[spell[0]]), 3), round(min(float(grid[spell[-1]]) + _STEP_S, end_s), 3))


def _measure(stations: Sequence[_Station], window: Window, request: ExtractionRequest) -> Event:
    """Measure one event, as geometric means over the stations.

    For those, a power law gives the geometric mean of the stations' own answers.
    """
    source = window.place if window.place.known else request.source
    dropped, used, distances_km = Dropped(), [], []
    for station in stations:
        distance_km = station.trace.distance_to(source) / 1000
        if math.isnan(distance_km):
            distance_km = request.given.get("distance_km", math.nan)
        if not distance_km > 0:
            dropped.add(station.trace.name, _NO_DISTANCE)
        elif station.peak_over_noise[station.within(window)].max(initial=0) < LEAST_PEAK_OVER_NOISE:
            dropped.add(station.trace.name, "no event stands out from its background between 1 and 5 Hz")
        else:
            used.append(station)
            distances_km.append(distance_km)
    if not used:
        return Event(window, error=dropped.nothing_left().notices[0])
    picked = request.record.windows is None
    values = {
        "envelope_area_m": _geometric_mean([s.area(s.signal, window) for s in used]),
        "distance_km": _geometric_mean(distances_km),
        "duration_s": window.end_s - window.start_s,
        CUT_SHORT.name: CUT_SHORT.code("yes" if _is_cut_short(used, window, picked) else "no"),
    }
    warnings = dropped.notices()
    if any(station.trace.short_period for station in used):
        warnings.append(Notice("short_period_sensor", None, _SHORT_PERIOD))
    else:
        values["low_envelope_area_m"] = _geometric_mean([s.area(s.low_signal, window) for s in used])
    return Event(window, [station.trace.name for station in used], values, warnings)


def _is_cut_short(stations: Sequence[_Station], window: Window, picked: bool) -> bool:
    """Whether part of an event may lie outside the seismogram, or outside too many stations' traces."""
    start_s, end_s = min(s.trace.start_s for s in stations), max(s.trace.end_s for s in stations)
    # An event is only known to be over after a lull as long as the smoothing.
    at_start, at_end = window.start_s - start_s < 2 * _STEP_S, end_s - window.end_s < _SMOOTHING_S
    if picked and (at_start or at_end):
        return True
    # A slide may pause and go on, so shaking at the seismogram's end counts even after a short lull.
    near_end = at_end or (picked and end_s - window.end_s < SEPARATE_EVENTS_S)
    if at_start and _is_shaking(stations, Window(start_s, start_s + 2 * _STEP_S), window):
        return True
    if near_end and _is_shaking(stations, Window(end_s - _SMOOTHING_S, end_s), window):
        return True
    return _share_recorded(stations, window) < _LEAST_SHARE_RECORDED


def _is_shaking(stations: Sequence[_Station], span: Window, event: Window) -> bool:
    """Whether the stations stand out from their background during a span, by enough to count in an event."""
    heights = np.array([[s.height(span), s.height(event)] for s in stations if s.height(span)])
    now, peak = np.exp(np.log(heights).mean(axis=0))
    return bool(now > max(_SURELY_SIGNAL, _ONGOING_SHARE * peak))


def _share_recorded(stations: Sequence[_Station], window: Window) -> float:
    """Return the share of an event that the stations recorded, judged by the one that recorded longest."""
    spans = [Window(max(s.trace.start_s, window.start_s), min(s.trace.end_s, window.end_s)) for s in stations]
    longest = stations[int(np.argmax([span.end_s - span.start_s for span in spans]))]
    whole = longest.area(longest.signal, window)
    return _geometric_mean([max(longest.area(longest.signal, span) / whole, 1e-3) for span in spans])


def _denoised(envelope: Array, time_s: Array) -> Array:
    """Subtract the background's power from an envelope. Below 1 Hz it is often the larger part."""
    power = envelope**2
    quiet = np.quantile(_smoothed(power, time_s, 2 * _SMOOTHING_S), _QUIET_QUANTILE)
    return np.asarray(np.sqrt(np.maximum(power - quiet, 0.01 * power)))


def _smoothed(values: Array, time_s: Array, span_s: float) -> Array:
    from scipy.ndimage import uniform_filter1d

    return np.asarray(uniform_filter1d(values, round(span_s / (time_s[1] - time_s[0]))))


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.log(values).mean()))
