"""The 57 features of one trace, in the paper's order. `features` computes them."""

from dataclasses import dataclass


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
