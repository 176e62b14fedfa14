"""The USGS likelihood model M1 (Staley et al. 2016), and the hazard class that is defined with it."""

import numpy as np

from runout.core.fields import Array
from runout.core.rounding import class_limits

_INTERCEPT = 3.63
_QUARTER_HOUR = 0.25
_LIKELIHOOD_BREAKS = class_limits([0.25, 0.5, 0.75], "lower")
_VOLUME_BREAKS_M3 = class_limits([1e3, 1e4, 1e5], "lower")
_HAZARD_BREAKS = np.array([3, 6])


def susceptibility(steep_burned_fraction: Array, mean_dnbr: Array, soil_kf: Array) -> Array:
    """Return M1's log odds per mm of rain.

    It is never negative, or rain would make a greening basin safer.
    """
    return np.asarray(
        np.maximum(0.41 * steep_burned_fraction + 0.67 * mean_dnbr / 1000 + 0.70 * soil_kf, 0.0)
    )


def likelihood(intensity_mm_h: Array, susceptibility: Array) -> Array:
    """Return the probability of a debris flow. M1 reads the depth of rain in the peak 15 minutes."""
    return np.asarray(1 / (1 + np.exp(_INTERCEPT - _QUARTER_HOUR * intensity_mm_h * susceptibility)))


def even_odds_intensity(susceptibility: Array) -> Array:
    """Return the intensity in mm/h at which the likelihood is 0.5."""
    return _INTERCEPT / (_QUARTER_HOUR * susceptibility)


def hazard_class(likelihood: Array, volume_m3: Array) -> Array:
    """Return the class of Cannon et al. 2010: 0 is low, 1 moderate and 2 high.

    A likelihood or a volume on a break takes the lower score.
    """
    total = 2 + _LIKELIHOOD_BREAKS.searchsorted(likelihood) + _VOLUME_BREAKS_M3.searchsorted(volume_m3)
    return np.where(np.isnan(volume_m3), np.nan, _HAZARD_BREAKS.searchsorted(total))
