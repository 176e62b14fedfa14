"""The equations of the VAW manual (Evers, Heller, Fuchs, Hager and Boes 2019).

Lengths are in water depths h, and periods in units of sqrt(h/g), unless a name gives a unit.
"""

from typing import NamedTuple

import numpy as np

from runout.core.fields import GRAVITY, Array, Mask

WATER_DENSITY = 1000.0
# In a channel, the crest's share of the wave's height.
CREST_SHARE = 4 / 5

# Above every crest in the tests, and over three times the manual's limit. Run-up grows only in proportion
# beyond it, where the exponential would soon overflow.
HIGHEST_CREST = 2.5

# The rates of decay of a basin's amplitudes, with a row for each field of `BasinAmplitudes`.
_RADIAL_DECAY = np.array([[0.4], [0.4], [0.1]])
_LATERAL_DECAY = np.array([[3.2], [3.6], [3.0]])


class Wave(NamedTuple):
    """One wave.

    In a basin, `height` and `period` are the first wave's, and `amplitude` is the larger crest.
    """

    height: Array
    amplitude: Array
    period: Array


class BasinAmplitudes(NamedTuple):
    """The three amplitudes that the manual follows across a basin. The trough's is a positive depth."""

    first_crest: Array
    first_trough: Array
    second_crest: Array

    @property
    def first_height(self) -> Array:
        """The height of the first wave, from its trough to its crest."""
        return self.first_crest + self.first_trough


def obliquity(impact_angle_deg: Array) -> Array:
    """Return C = cos(6/7 of the impact angle), the share of the slide's speed that drives the wave."""
    return np.cos(impact_angle_deg * (6 / 7 * np.pi / 180))


def impulse_product(froude: Array, thickness: Array, mass: Array, obliquity: Array) -> Array:
    """Return Heller and Hager's P, from the slide's Froude number, relative thickness and relative mass."""
    return froude * np.sqrt(thickness * obliquity * np.sqrt(mass))


def channel_extent(impulse: Array) -> Array:
    """Return x_M, the distance along a channel at which the wave is highest."""
    return 11 / 2 * np.sqrt(impulse)


def channel_maximum(impulse: Array) -> Wave:
    """Return the highest wave in a channel."""
    height = 5 / 9 * impulse**0.8
    return Wave(height, CREST_SHARE * height, 9 * np.sqrt(impulse))


def channel_wave(impulse: Array, distance: Array) -> Wave:
    """Return the wave in a channel at a distance beyond x_M."""
    height = 3 / 4 * (impulse / np.cbrt(distance)) ** 0.8
    return Wave(height, CREST_SHARE * height, 9 * impulse**0.25 * distance ** (5 / 16))


def basin_extent(impulse: Array, width: Array, obliquity: Array, direction_deg: Array) -> Array:
    """Return r_0, the radius of a basin's elliptical impact zone in a direction from the slide's axis."""
    ahead = 2.5 * (impulse * width * obliquity) ** 0.25
    aside = width / 2 + 1.5 * (impulse * obliquity) ** 0.25
    sideways = np.sin(np.radians(direction_deg)) ** 2
    return np.asarray(ahead * aside / np.sqrt(ahead**2 * sideways + aside**2 * (1 - sideways)))


def basin_source(impulse: Array, width: Array | float, obliquity: Array | float) -> BasinAmplitudes:
    """Return the amplitudes at the edge of a basin's impact zone, on the slide's axis."""
    root = np.sqrt(impulse * width * obliquity)
    return BasinAmplitudes(
        first_crest=0.2 * root * (width / obliquity) ** 0.25,
        first_trough=0.35 * root,
        second_crest=0.14 * np.sqrt(root),
    )


def lateral_loss(obliquity: Array, direction_deg: Array, rate: Array = _LATERAL_DECAY[0]) -> Array:
    """Return the logarithm of the factor by which an amplitude is smaller off the slide's axis.

    The default `rate` is the first crest's.
    """
    return np.asarray(np.log(np.cosh(rate / 90 * direction_deg)) * obliquity)


def basin_decayed(
    source: BasinAmplitudes, obliquity: Array, direction_deg: Array, travelled: Array
) -> BasinAmplitudes:
    """Return the amplitudes after they have travelled a distance r* beyond the impact zone."""
    amplitudes, root = np.array(source), np.sqrt(travelled)
    radial = _RADIAL_DECAY * amplitudes**-0.3 * root
    lateral = lateral_loss(obliquity, direction_deg, _LATERAL_DECAY) * np.exp(-0.15 * root)
    return BasinAmplitudes(*amplitudes * np.exp(-radial - lateral))


def basin_wave(amplitudes: BasinAmplitudes, travelled: Array | float) -> Wave:
    """Return the wave that these amplitudes make, at a distance r* beyond the impact zone."""
    height, crest = amplitudes.first_height, np.maximum(amplitudes.first_crest, amplitudes.second_crest)
    return Wave(height, crest, 10 * height**0.2 + travelled / 2)


def celerity_m_s(depth_m: Array, amplitude_m: Array, basin: Mask) -> Array:
    """Return the speed of the leading crest: a solitary wave's, and a little less in a basin."""
    return np.where(basin, 0.95, 1.0) * np.sqrt(GRAVITY * (depth_m + amplitude_m))


def runup(amplitude: Array, shore_slope_deg: Array) -> Array:
    """Return R, the height above still water to which a crest climbs the shore."""
    return 2 * amplitude * np.exp(0.4 * np.minimum(amplitude, HIGHEST_CREST)) * (90 / shore_slope_deg) ** 0.2


def amplitude_for_runup(height: Array, shore_slope_deg: Array) -> Array:
    """Return the crest whose run-up is `height`. This inverse of `runup` is Lambert's W function."""
    from scipy.special import wrightomega  # Imported here to keep SciPy out of start-up.

    product = np.maximum(0.2 * height * (shore_slope_deg / 90) ** 0.2, 1e-300)
    # W(x) is Wright's omega of ln x, which SciPy computes three times as fast as its complex `lambertw`.
    exponent = wrightomega(np.log(product))
    return np.asarray(np.maximum(exponent, product / np.exp(0.4 * HIGHEST_CREST)) / 0.4)


def impact_velocity_m_s(drop_m: Array, slope_deg: Array, friction_angle_deg: Array) -> Array:
    """Return the speed of a sliding block whose centre of mass has dropped by `drop_m`."""
    kept = 1 - np.tan(np.radians(friction_angle_deg)) / np.tan(np.radians(slope_deg))
    return np.sqrt(2 * GRAVITY * drop_m * kept)
