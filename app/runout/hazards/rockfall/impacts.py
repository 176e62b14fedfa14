"""Feature extraction for `rockfall`: turns a geophone array's seismogram into one row for each impact."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from pydantic import BaseModel, JsonValue

from runout.core.errors import Notice, TooLargeError
from runout.core.fields import Array
from runout.core.signals import (
    CLOCK_DRIFT,
    Dropped,
    Event,
    Extraction,
    ExtractionRequest,
    Seismogram,
    Trace,
    Window,
)
from runout.hazards.rockfall import attenuation, picker
from runout.hazards.rockfall.features import FEATURE_NAMES, FEWEST_SAMPLES, bands_for, impact_features

RATE = "sampling_rate_hz"
SLOWEST_HZ = 50.0
# The paper's rate. An impact on soil has nothing to say above half of it.
FASTEST_HZ = 1000.0
MOST_IMPACTS = 10_000
LONGEST_WINDOW_S = 300.0
# Of background amplitude, against the array's median. The paper dropped two geophones for such noise.
ODD_NOISE_FACTOR = 30.0


class FeatureSettings(BaseModel):
    """The settings with which features are computed. A model keeps those of its training among its facts."""

    sampling_rate_hz: float
    bands_hz: list[list[float]]
    channels: int | None = None

    @classmethod
    def at(cls, rate_hz: float, channels: int | None = None) -> "FeatureSettings":
        """Return the settings for seismograms of this sampling rate."""
        return cls(sampling_rate_hz=rate_hz, bands_hz=bands_for(rate_hz), channels=channels)

    @classmethod
    def suiting(cls, seismogram: Seismogram) -> "FeatureSettings":
        """Return the settings for the rate that most of a seismogram's channels reach."""
        rates = sorted(trace.rate_hz for take in seismogram.takes for trace in take)
        rate_hz = rates[(len(rates) - 1) // 2]
        if math.isclose(rate_hz, round(rate_hz), rel_tol=CLOCK_DRIFT):
            rate_hz = float(round(rate_hz))
        return cls.at(min(max(rate_hz, SLOWEST_HZ), FASTEST_HZ))

    def facts(self) -> dict[str, JsonValue]:
        """Return the settings as the facts of a manifest."""
        return self.model_dump()


def extract(request: ExtractionRequest) -> Extraction:
    """Pick the impacts, unless their windows are given, and measure each."""
    settings = (
        FeatureSettings.model_validate(request.facts)
        if RATE in request.facts
        else FeatureSettings.suiting(request.record)
    )
    takes, warnings = usable_takes(request.record, settings.sampling_rate_hz)
    windows = request.record.windows
    if windows is None:
        windows = [window for take in takes for window in picker.pick(take)]
    if len(windows) > MOST_IMPACTS:
        raise TooLargeError(f"The record has over {MOST_IMPACTS:,} impacts. Send it in shorter parts.")
    usable = Seismogram(takes)
    return Extraction(
        [measure(takes[usable.take_at(window)], window, settings, request) for window in windows], warnings
    )


def usable_takes(seismogram: Seismogram, rate_hz: float) -> tuple[list[list[Trace]], list[Notice]]:
    """Resample the takes to one rate, and drop the channels that are too slow, too short or oddly noisy."""
    dropped, takes = Dropped(), []
    for take in seismogram.takes:
        traces = []
        for trace in take:
            if trace.rate_hz < rate_hz * (1 - CLOCK_DRIFT):
                reason = f"a sampling rate of {trace.rate_hz:g} Hz is too slow, as {rate_hz:g} Hz is needed"
                dropped.add(trace.name, reason)
            elif trace.end_s - trace.start_s < picker.SHORTEST_S:
                dropped.add(trace.name, f"it is shorter than an impact ({picker.SHORTEST_S:g} s)")
            else:
                traces.append(_resampled(trace, rate_hz))
        if traces:
            takes.append(_without_odd_noise(traces, dropped))
    if not takes:
        raise dropped.nothing_left()
    return takes, dropped.notices()


def measure(
    take: Sequence[Trace], window: Window, settings: FeatureSettings, request: ExtractionRequest
) -> Event:
    """Compute the features of one window, and its attenuation fit if the distances are known."""
    rate_hz = settings.sampling_rate_hz
    if not FEWEST_SAMPLES / rate_hz <= window.end_s - window.start_s <= LONGEST_WINDOW_S:
        span = f"{FEWEST_SAMPLES / rate_hz:g} to {LONGEST_WINDOW_S:g} s"
        return Event(window, error=Notice("bad_window", "end_s", f"A window must last from {span}."))
    cuts = [(trace, cut) for trace in take if (cut := _cut(trace, window)) is not None]
    if not cuts:
        message = "No channel has a signal throughout this window: it meets a gap or the record's end."
        return Event(window, error=Notice("bad_window", "start_s", message))
    size = min(len(cut) for _, cut in cuts)
    velocity: Array = np.array([cut[:size] for _, cut in cuts], dtype=np.float64)
    features = impact_features(velocity, rate_hz, settings.bands_hz)
    source = window.place if window.place.known else request.source
    distance_m = np.array([trace.distance_to(source) for trace, _ in cuts])
    fit = attenuation.fit_source(
        velocity,
        rate_hz,
        distance_m,
        request.given.get(attenuation.DENSITY.name, attenuation.MARL_DENSITY_KG_M3),
        request.given.get(attenuation.WAVE_SPEED.name, attenuation.MARL_WAVE_SPEED_M_S),
    )
    warnings = attenuation.fit_warnings(fit, asked=source.known and any(trace.place.known for trace in take))
    if len(cuts) < len(take):
        message = f"{len(take) - len(cuts)} of {len(take)} channels have no signal throughout this window."
        warnings.append(Notice("channel_dropped", None, message))
    if settings.channels and len(cuts) != settings.channels:
        message = f"The model was trained on {settings.channels} channels, and this impact has {len(cuts)}."
        warnings.append(Notice("other_array", None, message))
    values = dict(zip(FEATURE_NAMES, features.tolist(), strict=True)) | {RATE: rate_hz} | fit
    return Event(window, [trace.name for trace, _ in cuts], values, warnings)


def _cut(trace: Trace, window: Window) -> np.ndarray | None:
    first = round((window.start_s - trace.start_s) * trace.rate_hz)
    last = first + round((window.end_s - window.start_s) * trace.rate_hz)
    # Clocks differ by fractions of a sample, and picks fall on frames: neither should cost a channel.
    slack = 1 + round(picker.FRAME_S * trace.rate_hz)
    if first < -slack or last > len(trace.velocity) + slack:
        return None
    cut = trace.velocity[max(first, 0) : last]
    return cut if len(cut) >= FEWEST_SAMPLES and cut.min() < cut.max() else None


def _resampled(trace: Trace, rate_hz: float) -> Trace:
    if trace.rate_hz == rate_hz:
        return trace
    from scipy.signal import resample_poly

    ratio = Fraction(rate_hz / trace.rate_hz).limit_denominator(50_000)
    velocity = resample_poly(trace.velocity, ratio.numerator, ratio.denominator, padtype="edge")
    return replace(trace, rate_hz=rate_hz, velocity=velocity.astype(np.float32, copy=False))


def _without_odd_noise(traces: list[Trace], dropped: Dropped) -> list[Trace]:
    if len(traces) < 3:
        return traces
    noise = np.array([_noise(trace) for trace in traces])
    typical = float(np.median(noise))
    # A seismogram with next to no noise (a synthetic one) has no background to compare.
    if typical < 1e-5 * np.median([trace.velocity.max() for trace in traces]):
        return traces
    kept = []
    for trace, level in zip(traces, noise / typical, strict=True):
        if 1 / ODD_NOISE_FACTOR <= level <= ODD_NOISE_FACTOR:
            kept.append(trace)
        else:
            side = "louder" if level > 1 else "quieter"
            reason = f"its background is over {ODD_NOISE_FACTOR:g} times {side} than the other channels'"
            dropped.add(trace.name, f"{reason}; check its sensitivity and its connection")
    return kept or traces


def _noise(trace: Trace) -> float:
    """Return the peak-to-peak amplitude in the quietest twentieth of the trace."""
    length = round(picker.SHORTEST_S / 3 * trace.rate_hz)
    frames = trace.velocity[: len(trace.velocity) // length * length].reshape(-1, length)
    return float(np.quantile(np.ptp(frames, axis=1), 0.05))
