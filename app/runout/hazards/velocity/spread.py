"""Carries the spread of mobility, turbulence and depth into bounds, without sampling.

A slide has two unknowns: its mobility (L/H, the inverse of its friction) and its drag. Speeds rise and
times fall with both. So a bound is the extreme on the circle whose radius is the level's normal deviate,
as in first-order reliability analysis. Arrays here have a row for each of nine scenarios: the median,
then four points on the circle's slow quarter and four on its fast one.
"""

import math

import numpy as np

from runout.core.arrays import Array, Band, Columns
from runout.core.calibration import Level
from runout.hazards.velocity.physics import usual_flow_depth

USUAL_TURBULENCE_M_S2 = 1000.0
# The values usual for rock avalanches, read as a 90% interval.
TURBULENCE_RANGE_M_S2 = (100.0, 2000.0)
# An assumption, as no depths were at hand: nine flows in ten lie within this factor of the rule of thumb.
DEPTH_FACTOR = 2.0
# The mean absolute error of ln(L/H) about the law of runout, rounded up.
MEAN_MOBILITY_ERROR = 0.35
# An assumption too: between these slope angles a slide leaves the ground, whose drag then ceases to hold it.
AIRBORNE_DEG = (60.0, 75.0)
_LEAST_CONTACT = 1e-12

_ANGLES = np.radians([[0.0], [30.0], [60.0], [90.0]])
_MOBILITY_SHARE = np.vstack([[0.0], -np.cos(_ANGLES), np.cos(_ANGLES)])
_DRAG_SHARE = np.vstack([[0.0], -np.sin(_ANGLES), np.sin(_ANGLES)])

_DEVIATE_90 = 1.6449
_TURBULENCE_SIGMA = (
    np.log(np.where(_DRAG_SHARE < 0, *TURBULENCE_RANGE_M_S2) / USUAL_TURBULENCE_M_S2) / _DEVIATE_90
)
_DEPTH_SIGMA = math.log(DEPTH_FACTOR) / _DEVIATE_90

# The normal distribution as a table, so that serving needs no scipy. Its end is past any float64 level.
_DEVIATES = np.linspace(0, 8.5, 851)
_TWO_TAILS = np.array([math.erfc(deviate / math.sqrt(2)) for deviate in _DEVIATES])
_RARITY = -np.log(_TWO_TAILS)
_SIGNED_DEVIATES = np.concatenate([-_DEVIATES[:0:-1], _DEVIATES])
_EXPONENTIAL_QUANTILES = np.concatenate([-np.log1p(-_TWO_TAILS[:0:-1] / 2), _RARITY + math.log(2)])


def normal_deviate(level: Level) -> Array:
    """How many standard deviations either way hold `level` of a normal distribution."""
    return np.asarray(np.interp(-np.log1p(-level), _RARITY, _DEVIATES))


def drag_scenarios(columns: Columns, deviate: Array) -> Array:
    """Turbulence times depth. One that the user gave is taken as known, and has no spread."""
    turbulence, depth = columns["turbulence_m_s2"], columns["flow_depth_m"]
    no_turbulence, no_depth = np.isnan(turbulence), np.isnan(depth)
    turbulence = np.where(no_turbulence, USUAL_TURBULENCE_M_S2, turbulence)
    depth = np.where(no_depth, usual_flow_depth(columns["slide_volume_m3"]), depth)
    sigma = np.sqrt(_TURBULENCE_SIGMA**2 * no_turbulence + _DEPTH_SIGMA**2 * no_depth)
    drag: Array = turbulence * depth * np.exp(_DRAG_SHARE * deviate * sigma)
    return drag


def airborne_drag(drag: Array, airborne: Array) -> Array:
    """The drag of a slide with this share of its way in the air. Slow scenarios keep to the ground."""
    return np.where(_DRAG_SHARE < 0, drag, drag / np.maximum((1 - airborne) ** 2, _LEAST_CONTACT))


def margin_scenarios(runout: Band, foot: Array, deviate: Array) -> tuple[Array, Array]:
    """ln(runout / distance to the slope's foot), given that the slide moves; and the law's own median of it.

    The same number is ln(tan slope / friction), so a slide moves only where it is positive. Where the
    law says otherwise, the slide is one that the law underrates. Errors have exponential tails, and what
    such an error has beyond a limit is exponential again, wherever the limit lies. That distribution is
    a floor under every quantile, which leaves the law untouched on slopes well above its travel angle.
    """
    by_law = np.log(runout.value / foot)
    margin = by_law + _MOBILITY_SHARE * np.log(runout.high / runout.value)
    margin[0] = by_law  # A model without bounds has NaN in every scenario so far.
    floor = np.interp(_MOBILITY_SHARE * deviate, _SIGNED_DEVIATES, _EXPONENTIAL_QUANTILES)
    return np.maximum(margin, MEAN_MOBILITY_ERROR * floor), by_law


def bounds(scenarios: Array) -> Band:
    """The median scenario and the extremes. What never happens goes in as infinite and comes out as null."""
    band = np.array([scenarios[0], scenarios.min(axis=0), scenarios.max(axis=0)])
    band[np.isinf(band)] = np.nan
    return Band(*band)
