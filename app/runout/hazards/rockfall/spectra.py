"""Filters and envelopes, worked out on a one-sided spectrum."""

import numpy as np

from runout.core.arrays import Array


def frequencies(size: int, rate_hz: float) -> Array:
    """Those of the one-sided spectrum of so many samples."""
    return np.arange(size // 2 + 1, dtype=np.float64) * (rate_hz / size)


def band_gain(frequency: Array, low_hz: float, high_hz: float) -> Array:
    """The gain of a fourth-order Butterworth band-pass. Applied to a spectrum, it shifts nothing in time."""
    detuning = (frequency**2 - low_hz * high_hz) / (np.maximum(frequency, 1e-9) * (high_hz - low_hz))
    return np.asarray((1 + detuning**8) ** -0.5)


def analytic(spectrum: np.ndarray, size: int) -> np.ndarray:
    """The signal plus i times its Hilbert transform, from its one-sided spectrum. Its size: the envelope."""
    weights = np.full(spectrum.shape[-1], 2.0)
    weights[0], weights[-1] = 1.0, 2.0 if size % 2 else 1.0
    return np.fft.ifft(spectrum * weights, size)
