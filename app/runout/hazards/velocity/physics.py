"""The sliding block of Voellmy, Scheidegger's law of runout, and the classes of Cruden and Varnes.

`drag` is the turbulence coefficient times the flow depth (xi h, in m2/s2): the block knows only their
product. `drive` is sin p - mu cos p, the share of gravity that friction leaves on a slope p.
"""

import numpy as np

from runout.core.arrays import Array
from runout.core.constants import GRAVITY

VELOCITY_CLASSES = (
    "extremely_slow",
    "very_slow",
    "slow",
    "moderate",
    "rapid",
    "very_rapid",
    "extremely_rapid",
)
_YEAR_S = 365.25 * 86400
_CLASS_LIMITS_M_S = np.array([0.016 / _YEAR_S, 1.6 / _YEAR_S, 13 / (_YEAR_S / 12), 1.8 / 3600, 3 / 60, 5])

SCHEIDEGGER_EXPONENT = 0.15666


def velocity_class(speed: Array) -> Array:
    """The class of Cruden and Varnes (1996), as a code."""
    return np.searchsorted(_CLASS_LIMITS_M_S, speed, side="right").astype(np.float64)


def scheidegger_friction(volume: Array) -> Array:
    """H/L, the drop over the runout, by Scheidegger (1973)."""
    return 10 ** (0.62419 - SCHEIDEGGER_EXPONENT * np.log10(volume))


def own_length(volume: Array) -> Array:
    """The size of a slide: the side of a cube that holds it."""
    return np.cbrt(volume)


def usual_flow_depth(volume: Array) -> Array:
    """A rule of thumb: a twentieth of the slide's own length."""
    return 0.05 * own_length(volume)


def drag_decay(drag: Array, length: Array) -> Array:
    """The e-foldings by which drag shrinks a block's squared speed along `length` of slope."""
    return 2 * GRAVITY * length / drag


def squared_speed_from_rest(drive: Array, drag: Array, length: Array) -> Array:
    """The exact integral of dv/dt = g (drive - v^2 / drag) along a straight slope.

    It is negative where friction wins. A block that enters at v0 adds v0^2 exp(-drag_decay).
    """
    return -drag * drive * np.expm1(-drag_decay(drag, length))


def time_from_rest(drive: Array, drag: Array, length: Array) -> Array:
    """How long that block takes over `length`, in a form that holds at its terminal speed too."""
    decay = drag_decay(drag, length)
    stretch = decay / 2 + np.log1p(np.sqrt(-np.expm1(-decay)))
    return np.sqrt(drag / drive) / GRAVITY * stretch
