"""The rockfall paper's 57 features of a trace, computed for every station at once.

`MEASURES` names them in the paper's order. Every array here has time or frequency as its last axis. Spectra
are scaled by the sampling interval, so that they do not depend on the rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from runout.core.fields import Array, Mask


@dataclass(frozen=True)
class Measure:
    """A feature of one trace. Unless it is `signed`, it is above zero."""

    name: str
    unit: str
    meaning: str
    signed: bool = False


_BANDS = range(1, 6)

MEASURES = (
    # 1-23: the waveform
    Measure("duration", "s", "length of the window"),
    Measure("envelope_max_over_mean", "1", "envelope's peak over its mean"),
    Measure("envelope_max_over_median", "1", "envelope's peak over its median"),
    Measure("rise_over_fall", "1", "time before the envelope's peak over the time after it"),
    Measure("signal_kurtosis", "1", "kurtosis of the signal (3 for a Gaussian)"),
    Measure("envelope_kurtosis", "1", "kurtosis of the envelope"),
    Measure("signal_skewness", "1", "skewness of the signal", signed=True),
    Measure("envelope_skewness", "1", "skewness of the envelope", signed=True),
    Measure("autocorrelation_peaks", "1", "number of peaks that reach 0.4 of the smoothed autocorrelation"),
    Measure("autocorrelation_early", "s", "integral of the autocorrelation's size over the first third"),
    Measure("autocorrelation_late", "s", "integral of the autocorrelation's size over the rest"),
    Measure("autocorrelation_early_over_late", "1", "ratio of the early to the late autocorrelation"),
    *(
        Measure(f"band{n}_log_energy", "1", f"log10 of the envelope's integral (m) in band {n}", signed=True)
        for n in _BANDS
    ),
    *(Measure(f"band{n}_kurtosis", "1", f"kurtosis of the signal in band {n}") for n in _BANDS),
    Measure("decay_misfit", "m/s", "RMS of the envelope less a straight decay from its peak"),
    # 24-40: the spectrum
    Measure("spectrum_average", "m", "mean of the amplitude spectrum"),
    Measure("spectrum_max", "m", "peak of the amplitude spectrum"),
    Measure("peak_frequency", "Hz", "frequency of the spectrum's peak"),
    Measure("spectrum_median", "1", "median of the spectrum over its peak"),
    Measure("spectrum_variance", "1", "variance of the spectrum over its peak"),
    Measure("central_frequency", "Hz", "centroid of the amplitude spectrum"),
    Measure("lower_frequency", "Hz", "centroid of the spectrum below its centroid"),
    Measure("upper_frequency", "Hz", "centroid of the spectrum above its centroid"),
    Measure("spectrum_peaks", "1", "number of the spectrum's peaks that reach 0.75 of the highest"),
    Measure("spectrum_peak_height", "1", "mean height of those peaks over the highest"),
    *(
        Measure(f"spectrum_quarter{n}", "m/s", f"integral of the spectrum over quarter {n} up to Nyquist")
        for n in range(1, 5)
    ),
    Measure("power_centroid", "Hz", "centroid of the power spectrum"),
    Measure("power_gyration", "Hz", "gyration radius of the power spectrum"),
    Measure("power_width", "Hz", "width of the power spectrum about its centroid"),
    # 41-57: the spectrogram, through each frame's maximum, mean and median over frequency
    Measure("frame_max_kurtosis", "1", "kurtosis of the spectrogram frames' maxima"),
    Measure("frame_median_kurtosis", "1", "kurtosis of the frames' medians"),
    Measure("frame_max_over_mean", "1", "average ratio of a frame's maximum to its mean"),
    Measure("frame_max_over_median", "1", "average ratio of a frame's maximum to its median"),
    Measure("frame_max_peaks", "1", "number of peaks in the frames' maxima"),
    Measure("frame_mean_peaks", "1", "number of peaks in the frames' means"),
    Measure("frame_median_peaks", "1", "number of peaks in the frames' medians"),
    Measure("frame_max_over_mean_peaks", "1", "peaks in the frames' maxima over those in their means"),
    Measure("frame_max_over_median_peaks", "1", "peaks in the frames' maxima over those in their medians"),
    Measure("frame_centroid_peaks", "1", "number of peaks in the frames' central frequency"),
    Measure("frame_frequency_peaks", "1", "number of peaks in the frames' peak frequency"),
    Measure("frame_centroid_over_frequency_peaks", "1", "ratio of those two numbers of peaks"),
    Measure("frame_max_less_mean", "m", "average excess of a frame's maximum over its mean"),
    Measure("frame_max_less_median", "m", "average excess of a frame's maximum over its median"),
    Measure("frame_lower_gap", "Hz", "average gap from a frame's lower to its central frequency"),
    Measure("frame_upper_gap", "Hz", "average gap from a frame's central to its upper frequency"),
    Measure("frame_bandwidth", "Hz", "average gap from a frame's lower to its upper frequency"),
)

_UNIT_SUFFIXES = {"1": "", "s": "_s", "m": "_m", "m/s": "_m_s", "Hz": "_hz"}
MEANS = tuple(f"{m.name}_mean{_UNIT_SUFFIXES[m.unit]}" for m in MEASURES)
DEVIATIONS = tuple(f"{m.name}_sd{_UNIT_SUFFIXES[m.unit]}" for m in MEASURES)
# The paper's feature k is the k-th of these.
FEATURE_NAMES = MEANS + DEVIATIONS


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


def frequencies(size: int, rate_hz: float) -> Array:
    """Return the frequencies in Hz of the one-sided spectrum of `size` samples."""
    return np.arange(size // 2 + 1, dtype=np.float64) * (rate_hz / size)


def band_gain(frequency: Array, low_hz: float, high_hz: float) -> Array:
    """Return the gain of a fourth-order Butterworth band-pass. Applied to a spectrum, it has zero phase."""
    detuning = (frequency**2 - low_hz * high_hz) / (np.maximum(frequency, 1e-9) * (high_hz - low_hz))
    return np.asarray((1 + detuning**8) ** -0.5)


def analytic(spectrum: np.ndarray, size: int) -> np.ndarray:
    """Return the analytic signal of `size` samples from a one-sided spectrum. Its modulus is the envelope."""
    weights = np.full(spectrum.shape[-1], 2.0)
    weights[0], weights[-1] = 1.0, 2.0 if size % 2 else 1.0
    return np.fft.ifft(spectrum * weights, size)


def bands_for(rate_hz: float) -> list[list[float]]:
    """Return the paper's five bands in Hz, scaled down if needed to fit under the Nyquist frequency."""
    scale = min(1.0, rate_hz / _PAPER_BANDS_NEED_HZ)
    return [[low * scale, high * scale] for low, high in PAPER_BANDS_HZ]


def impact_features(velocity: Array, rate_hz: float, bands: Bands) -> Array:
    """Return the 57 means over stations, then the 57 standard deviations. Each row is a station's trace."""
    step = max(1, _SAMPLES_AT_ONCE // velocity.shape[1])
    parts = [trace_features(velocity[i : i + step], rate_hz, bands) for i in range(0, len(velocity), step)]
    features = np.concatenate(parts, axis=1)
    # Shifted, so that a feature on which all stations agree has a deviation of exactly 0.
    return np.concatenate([features.mean(axis=1), (features - features[:, :1]).std(axis=1)])


def trace_features(velocity: Array, rate_hz: float, bands: Bands) -> Array:
    """Return the features of some traces, with a row for each feature and a column for each station."""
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
        _ratio(peak, envelope.mean(axis=-1)),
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
    strength = np.abs(_ratio(lagged, lagged[:, :1]))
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
    relative = _ratio(amplitude, highest[:, None])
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
        _ratio(highest, mean).mean(axis=-1),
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
    """Return the centroid of the part below a spectrum's centroid, that centroid, and that of the rest."""
    central = _centroid(amplitude, frequency)
    # The bin that holds the centroid is shared, so that a pure tone lies in both parts.
    below = np.clip((central[..., None] - frequency) / frequency[1] + 0.5, 0.0, 1.0)
    return _centroid(amplitude * below, frequency), central, _centroid(amplitude * (1 - below), frequency)


def _centroid(weights: Array, values: Array) -> Array:
    return _ratio(weights @ values, weights.sum(axis=-1))


def _peaks(series: Array, height: float) -> Mask:
    """Mark the local maxima that reach a share of the highest. An end may be one; a plateau counts once."""
    peaks: Mask = series >= height * series.max(axis=-1, keepdims=True)
    rises = series[..., 1:] > series[..., :-1]
    peaks[..., 1:] &= rises
    peaks[..., :-1] &= ~rises
    return peaks


def _kurtosis(series: Array) -> Array:
    squared = np.square(series - series.mean(axis=-1, keepdims=True))
    return _ratio((squared * squared).mean(axis=-1), squared.mean(axis=-1) ** 2)


def _skewness(series: Array) -> Array:
    centred = series - series.mean(axis=-1, keepdims=True)
    squared = centred * centred
    return _ratio((squared * centred).mean(axis=-1), squared.mean(axis=-1) ** 1.5)


def _ratio(numerator: Array, denominator: Array) -> Array:
    return numerator / np.maximum(denominator, _TINY)


def _peak_over(peak: Array, typical: Array) -> Array:
    return _ratio(peak, np.maximum(typical, _DYNAMIC_RANGE * peak))
