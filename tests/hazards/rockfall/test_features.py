import io

import numpy as np
import obspy
import pytest
from scipy.signal import hilbert

from runout.hazards.rockfall.features import (
    FEATURE_NAMES,
    MEASURES,
    PAPER_BANDS_HZ,
    bands_for,
    impact_features,
    trace_features,
)
from tests.support.seismic import real

RATE = 1000.0
TIME = np.arange(2000) / RATE


def features(signal, rate=RATE):
    values = trace_features(np.atleast_2d(signal), rate, bands_for(rate))[:, 0]
    return dict(zip((measure.name for measure in MEASURES), values, strict=True))


def tone(frequency, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * frequency * TIME)


def expect(found, tolerance, **expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=tolerance, abs=1e-9)


def test_there_are_57_features_with_114_names():
    assert (len(MEASURES), len(set(FEATURE_NAMES))) == (57, 114)


def test_a_tone_has_the_features_of_a_sine():
    found = features(tone(20, 3))
    expect(found, 1e-6, duration=2, envelope_max_over_mean=1, envelope_max_over_median=1, signal_kurtosis=1.5)
    expect(found, 1e-6, signal_skewness=0, spectrum_max=3, spectrum_average=3 / 1001, spectrum_peaks=1)
    expect(found, 1e-6, peak_frequency=20, central_frequency=20, lower_frequency=20, upper_frequency=20)
    expect(found, 1e-6, power_centroid=20, power_gyration=20, spectrum_quarter1=1.5, spectrum_quarter3=0)
    # The autocorrelation's size is |cos| times a straight decay.
    expect(found, 0.01, autocorrelation_early=10 / 9 / np.pi, autocorrelation_late=8 / 9 / np.pi)
    expect(found, 0.01, autocorrelation_early_over_late=1.25, autocorrelation_peaks=1)


@pytest.mark.parametrize("band", range(5))
def test_a_tone_counts_in_its_own_band(band):
    found = features(tone(round(np.sqrt(np.prod(PAPER_BANDS_HZ[band]))), 5))
    energies = np.array([found[f"band{number}_log_energy"] for number in range(1, 6)])
    assert energies[band] == pytest.approx(np.log10(5 * 2), abs=1e-3)
    assert (np.delete(energies, band) < energies[band] - 0.7).all()
    assert found[f"band{band + 1}_kurtosis"] == pytest.approx(1.5)


def test_two_tones_have_the_moments_of_two_lines():
    found = features(tone(100) + tone(300, 0.8))
    power = np.average([100, 300], weights=[1, 0.64])
    gyration = np.sqrt(np.average([100**2, 300**2], weights=[1, 0.64]))
    expect(found, 1e-6, central_frequency=340 / 1.8, lower_frequency=100, upper_frequency=300)
    expect(
        found,
        1e-6,
        power_centroid=power,
        power_gyration=gyration,
        power_width=np.sqrt(gyration**2 - power**2),
    )
    expect(found, 1e-6, spectrum_peaks=2, spectrum_peak_height=0.9, spectrum_quarter3=0.4)
    expect(found, 0.02, frame_bandwidth=200, frame_lower_gap=340 / 1.8 - 100, frame_upper_gap=300 - 340 / 1.8)


def test_a_gaussian_burst_has_its_envelope_and_its_width():
    width = 0.1
    found = features(np.exp(-0.5 * ((TIME - 0.5) / width) ** 2) * tone(30))
    expect(found, 0.005, rise_over_fall=1 / 3, envelope_max_over_mean=2 / (width * np.sqrt(2 * np.pi)))
    expect(found, 0.005, peak_frequency=30, power_width=1 / (2 * np.sqrt(2) * np.pi * width))
    expect(
        found,
        0.005,
        signal_kurtosis=1.5 * 2 / (width * np.sqrt(2 * np.pi)),
        spectrum_max=width * np.sqrt(np.pi / 2),
    )
    expect(found, 0, frame_max_peaks=1, frame_mean_peaks=1, frame_max_over_mean_peaks=1)


def test_a_straight_decay_has_no_misfit_and_a_faster_one_has():
    straight = np.interp(TIME, [0, 0.5, 2], [0, 1, 0])
    assert features(straight * tone(200))["decay_misfit"] < 0.002
    # The RMS of x - x^2 between 0 and 1.
    assert features(straight**2 * tone(200))["decay_misfit"] == pytest.approx(30**-0.5, rel=0.01)


def test_two_equal_bursts_count_twice():
    bursts = sum(np.exp(-0.5 * ((TIME - centre) / 0.08) ** 2) for centre in (0.5, 1.5)) * tone(50)
    expect(features(bursts), 0, frame_max_peaks=2, frame_mean_peaks=2, autocorrelation_peaks=2)


def test_white_noise_is_gaussian_with_a_rayleigh_envelope():
    found = features(np.random.default_rng(0).standard_normal(200_000))
    expect(found, 0.04, signal_kurtosis=3, envelope_kurtosis=3.245, envelope_skewness=0.631, band5_kurtosis=3)
    expect(found, 0.01, central_frequency=250, lower_frequency=125, upper_frequency=375, frame_bandwidth=250)
    expect(found, 0.01, power_gyration=500 / np.sqrt(3), power_width=500 / np.sqrt(12))


@pytest.mark.parametrize("size", [500, 501])
def test_the_envelope_is_scipys(size):
    signal = np.random.default_rng(1).standard_normal(size)
    envelope = np.abs(hilbert(signal - signal.mean()))
    assert features(signal)["envelope_max_over_mean"] == pytest.approx(envelope.max() / envelope.mean())


def test_an_impact_has_the_mean_and_deviation_of_its_stations_features():
    traces = np.random.default_rng(2).standard_normal((5, 700)) * np.arange(1, 6)[:, None]
    alone = np.array([list(features(trace).values()) for trace in traces])
    together = impact_features(traces, RATE, PAPER_BANDS_HZ)
    np.testing.assert_allclose(together, np.concatenate([alone.mean(axis=0), alone.std(axis=0)]), atol=1e-9)


@pytest.mark.parametrize("signal", [np.zeros(16), np.eye(50)[20], np.arange(33.0), (-1.0) ** np.arange(64)])
@pytest.mark.parametrize("scale", [1e-20, 1e12])
def test_features_are_finite_on_degenerate_signals(signal, scale):
    assert np.isfinite(list(features(signal * scale).values())).all()


@pytest.mark.parametrize(
    ("pattern", "format", "count"),
    [
        ("esec/*/*", "MSEED", 265),
        ("dolomieu*/*", "MSEED", 10),
        ("luhu*/*", "SAC", 4),
        ("hammer*/*", "SEG2", 96),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_features_are_finite_on_every_real_trace(shared, pattern, format, count):
    traces = [
        trace for file in real(shared, pattern) for trace in obspy.read(io.BytesIO(file.content), format)
    ]
    assert len(traces) == count
    for trace in traces:
        assert np.isfinite(list(features(trace.data.astype(float), trace.stats.sampling_rate).values())).all()
