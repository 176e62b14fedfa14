"""The paper's 57 features, for every station at once. `glossary` names them.

Every array here has time or frequency as its last axis. Spectra are scaled by the sampling interval, so
that they do not depend on the rate.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from runout.core.arrays import Array, Mask
from runout.hazards.rockfall.glossary import MEASURES
from runout.hazards.rockfall.spectra import analytic, band_gain, frequencies

Bands = Sequence[Sequence[float]]

PAPER_BANDS_HZ = ((5.0, 10.0), (10.0, 30.0), (30.0, 50.0), (50.0, 100.0), (100.0, 199.0))
FEWEST_SAMPLES = 16

_PAPER_BANDS_NEED_HZ = 400.0
_FRAMES = 20
_SHORTEST_FRAME = 8
# Guards every ratio and logarithm. No ground motion is this small, nor is its fourth power.
_TINY = 1e-100
# A noiseless signal has no median to speak of, so a median counts as at least this much of the peak.
_DYNAMIC_RANGE = 1e-9
_SAMPLES_AT_ONCE = 500_000
_LEAST = np.array([[-np.inf if measure.signed else _TINY] for measure in MEASURES])


def bands_for(rate_hz: float) -> list[list[float]]:
    """The paper's five bands, scaled down to fit under the Nyquist frequency of a slower record."""
    scale = min(1.0, rate_hz / _PAPER_BANDS_NEED_HZ)
    return [[low * scale, high * scale] for low, high in PAPER_BANDS_HZ]


def impact_features(velocity: Array, rate_hz: float, bands: Bands) -> Array:
    """The 57 means over stations, then the 57 standard deviations, from a row a station."""
    step = max(1, _SAMPLES_AT_ONCE // velocity.shape[1])
    parts = [trace_features(velocity[i : i + step], rate_hz, bands) for i in range(0, len(velocity), step)]
    features = np.concatenate(parts, axis=1)
    # Shifted, so that a feature on which all stations agree has a deviation of exactly 0.
    return np.concatenate([features.mean(axis=1), (features - features[:, :1]).std(axis=1)])


def trace_features(velocity: Array, rate_hz: float, bands: Bands) -> Array:
    """A row a feature and a column a station."""
    signal = velocity - velocity.mean(axis=-1, keepdims=True)
    size = signal.shape[-1]
    spectrum, frequency = np.fft.rfft(signal), frequencies(size, rate_hz)
    gains = np.array([np.ones_like(frequency), *(band_gain(frequency, *band) for band in bands)])
    whole, *banded = (analytic(spectrum * gain, size) for gain in gains)
    envelope = np.abs(whole)
    features = [
        *_shape(signal, envelope, rate_hz),
        *_autocorrelation(signal, rate_hz),
        *(np.log10(np.abs(band).sum(axis=-1) / rate_hz + _TINY) for band in banded),
        *(_kurtosis(band.real) for band in banded),
        _decay_misfit(envelope),
        *_spectrum(np.abs(spectrum) / rate_hz, frequency, rate_hz / size),
        *_spectrogram(signal, rate_hz),
    ]
    return np.asarray(np.maximum(features, _LEAST))


def _shape(signal: Array, envelope: Array, rate_hz: float) -> list[Array]:
    size = signal.shape[-1]
    peak, rise = envelope.max(axis=-1), envelope.argmax(axis=-1) + 0.5
    return [
        np.full(len(signal), size / rate_hz),
        _over(peak, envelope.mean(axis=-1)),
        _peak_over(peak, np.median(envelope, axis=-1)),
        rise / (size - rise),
        _kurtosis(signal),
        _kurtosis(envelope),
        _skewness(signal),
        _skewness(envelope),
    ]


def _autocorrelation(signal: Array, rate_hz: float) -> list[Array]:
    size = signal.shape[-1]
    padded = np.fft.rfft(signal, 2 * size)
    lagged = np.fft.irfft(padded.real**2 + padded.imag**2)[:, :size]
    strength = np.abs(_over(lagged, lagged[:, :1]))
    early, late = (part.sum(axis=-1) / rate_hz for part in np.split(strength, [size // 3], axis=-1))
    # A centred Gaussian, a fortieth of the window wide, over both signs of the lag. A plain moving mean
    # would leave a ripple, and each of its crests would count.
    even = 2 * np.fft.rfft(strength, 2 * size).real - strength[:, :1]
    smooth = np.fft.irfft(even * np.exp(-0.5 * (np.pi * np.arange(size + 1) / 40) ** 2))[:, :size]
    return [_peaks(smooth, 0.4).sum(axis=-1), early, late, _peak_over(early, late)]


def _decay_misfit(envelope: Array) -> Array:
    size = envelope.shape[-1]
    remaining, at_peak = size - np.arange(size), size - envelope.argmax(axis=-1, keepdims=True)
    misfit = (envelope - envelope.max(axis=-1, keepdims=True) * remaining / at_peak) * (remaining <= at_peak)
    return np.asarray(np.sqrt((misfit * misfit).sum(axis=-1) / at_peak[:, 0]))


def _spectrum(amplitude: Array, frequency: Array, step_hz: float) -> list[Array]:
    highest = amplitude.max(axis=-1)
    relative = _over(amplitude, highest[:, None])
    lower, central, upper = _centroids(amplitude, frequency)
    peaks = _peaks(amplitude, 0.75)
    count = peaks.sum(axis=-1)
    power = relative * relative
    centroid, squared = _centroid(power, frequency), _centroid(power, frequency**2)
    return [
        amplitude.mean(axis=-1),
        highest,
        frequency[amplitude.argmax(axis=-1)],
        np.median(relative, axis=-1),
        relative.var(axis=-1),
        central,
        lower,
        upper,
        count,
        (relative * peaks).sum(axis=-1) / count,
        *(quarter.sum(axis=-1) * step_hz for quarter in np.array_split(amplitude, 4, axis=-1)),
        centroid,
        np.sqrt(squared),
        np.sqrt(np.maximum(squared - centroid**2, 0.0)),
    ]


def _spectrogram(signal: Array, rate_hz: float) -> list[Array]:
    size = signal.shape[-1]
    # Frames overlap by half, and are as long as lets twenty of them span the window.
    length = max(_SHORTEST_FRAME, 2 * size // (_FRAMES + 1))
    starts = np.linspace(0, size - length, _FRAMES).round().astype(np.intp)
    frames = sliding_window_view(signal, length, axis=-1)[:, starts] * np.hanning(length + 2)[1:-1]
    amplitude, frequency = np.abs(np.fft.rfft(frames)) / rate_hz, frequencies(length, rate_hz)
    highest, mean, median = amplitude.max(axis=-1), amplitude.mean(axis=-1), np.median(amplitude, axis=-1)
    lower, central, upper = _centroids(amplitude, frequency)
    series = np.array([highest, mean, median, central, frequency[amplitude.argmax(axis=-1)]])
    of_highest, of_mean, of_median, of_central, of_frequency = _peaks(series, 0.75).sum(axis=-1)
    gaps = np.array([highest - mean, highest - median, central - lower, upper - central, upper - lower])
    return [
        _kurtosis(highest),
        _kurtosis(median),
        _over(highest, mean).mean(axis=-1),
        _peak_over(highest, median).mean(axis=-1),
        of_highest,
        of_mean,
        of_median,
        of_highest / of_mean,
        of_highest / of_median,
        of_central,
        of_frequency,
        of_central / of_frequency,
        *gaps.mean(axis=-1),
    ]


def _centroids(amplitude: Array, frequency: Array) -> tuple[Array, Array, Array]:
    """The centroid of the part below a spectrum's centroid, that centroid, and that of the part above."""
    central = _centroid(amplitude, frequency)
    # The bin that holds the centroid is shared, so that a pure tone lies in both parts.
    below = np.clip((central[..., None] - frequency) / frequency[1] + 0.5, 0.0, 1.0)
    return _centroid(amplitude * below, frequency), central, _centroid(amplitude * (1 - below), frequency)


def _centroid(weights: Array, values: Array) -> Array:
    return _over(weights @ values, weights.sum(axis=-1))


def _peaks(series: Array, height: float) -> Mask:
    """Local maxima that reach a share of the highest. An end may be one, and a plateau counts once."""
    peaks: Mask = series >= height * series.max(axis=-1, keepdims=True)
    rises = series[..., 1:] > series[..., :-1]
    peaks[..., 1:] &= rises
    peaks[..., :-1] &= ~rises
    return peaks


def _kurtosis(series: Array) -> Array:
    squared = np.square(series - series.mean(axis=-1, keepdims=True))
    return _over((squared * squared).mean(axis=-1), squared.mean(axis=-1) ** 2)


def _skewness(series: Array) -> Array:
    centred = series - series.mean(axis=-1, keepdims=True)
    squared = centred * centred
    return _over((squared * centred).mean(axis=-1), squared.mean(axis=-1) ** 1.5)


def _over(numerator: Array, denominator: Array) -> Array:
    return numerator / np.maximum(denominator, _TINY)


def _peak_over(peak: Array, typical: Array) -> Array:
    return _over(peak, np.maximum(typical, _DYNAMIC_RANGE * peak))
