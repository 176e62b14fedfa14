"""Carries the spread of mobility, turbulence and depth into bounds, without sampling.

A slide has two unknowns: its mobility (L/H, the inverse of its friction) and its drag. Speeds rise and
times fall with both. So a bound is the extreme on the circle whose radius is the level's normal deviate,
as in first-order reliability analysis. Arrays here have a row for each of nine scenarios: the median,
then four points on the circle's slow quarter and four on its fast one. They have a column for each
candidate of `Mobility`.
"""

import math
from dataclasses import dataclass

import numpy as np

from runout.core.fields import Array, Band, Columns, Indices, Mask
from runout.core.model import Level
from runout.hazards.velocity.fields import MATERIAL
from runout.hazards.velocity.physics import usual_flow_depth

# In m/s2: a middle value, then the ends of the values in common use, which are read as a 90% interval.
_DRY_TURBULENCE = (1000.0, 100.0, 2000.0)  # Of rock avalanches.
_WET_TURBULENCE = (450.0, 100.0, 800.0)  # Of debris flows.
TURBULENCE_M_S2 = {
    "rock": _DRY_TURBULENCE,
    "dry_debris": _DRY_TURBULENCE,
    "wet_debris": _WET_TURBULENCE,
    "debris_flow": _WET_TURBULENCE,
    "soil": _WET_TURBULENCE,
    None: _DRY_TURBULENCE,
}
# An assumption, as no depths were at hand: nine flows in ten lie within this factor of the rule of thumb.
DEPTH_FACTOR = 2.0
# The mean absolute error of ln(L/H) about a law that knows no material.
MEAN_MOBILITY_ERROR = 0.35
# An assumption too: between these slope angles a slide leaves the ground, whose drag then ceases to hold it.
AIRBORNE_DEG = (60.0, 75.0)
_LEAST_CONTACT = 1e-12

# The row of the median scenario.
MEDIAN = 0
_ANGLES = np.radians([[0.0], [30.0], [60.0], [90.0]])
_MOBILITY_SHARE = np.vstack([[0.0], -np.cos(_ANGLES), np.cos(_ANGLES)])
_DRAG_SHARE = np.vstack([[0.0], -np.sin(_ANGLES), np.sin(_ANGLES)])

_DEVIATE_90 = 1.6449
_USUAL, *_ENDS = np.array([TURBULENCE_M_S2[label] for label in (*MATERIAL.labels, None)]).T
_TURBULENCE_VARIANCE = (np.log(np.where(_DRAG_SHARE < 0, *_ENDS) / _USUAL) / _DEVIATE_90) ** 2
_DEPTH_SIGMA = math.log(DEPTH_FACTOR) / _DEVIATE_90


@dataclass(frozen=True, slots=True)
class Mobility:
    """What a law of runout says of a batch of slides, as arrays with an entry for each candidate.

    The first `size` candidates are the rows themselves, and give their medians. A row with no material has
    further candidates, one for each material that it could be. Those only widen its bounds.

    Attributes:
        rows: The row to which each candidate belongs.
        material: As `material_codes` numbers them.
        turbulence: The material's usual value.
        mean_error: The mean absolute error of the logarithm of `runout`.
        knows_slope: Whether the law read the slope angle, and so already allows for the slide's having moved.
        extrapolated: Whether the material is a candidate only beyond its measured volumes.
    """

    size: int
    rows: Indices
    material: Indices
    runout: Band
    turbulence: Array
    mean_error: Array
    knows_slope: Mask
    extrapolated: Mask

    @classmethod
    def of(cls, runout: Band, material: Indices) -> "Mobility":
        """Build one candidate for each row, for a law that reads neither the material nor the slope."""
        size, never = len(material), np.zeros(len(material), dtype=np.bool_)
        mean_error = np.full(size, MEAN_MOBILITY_ERROR)
        return cls(size, np.arange(size), material, runout, _USUAL[material], mean_error, never, never)

    def bounds(self, scenarios: Array) -> Band:
        """Return each row's median, bounded by the extremes over all its candidates' scenarios."""
        size, band = self.size, _extremes(scenarios)
        if len(self.rows) > size:
            _, low, high = band
            np.minimum.at(low[:size], self.rows[size:], low[size:].copy())
            np.maximum.at(high[:size], self.rows[size:], high[size:].copy())
        return _with_nulls(band[:, :size])

    def for_every_material(self, holds: Mask) -> Mask:
        """Mark the rows for which `holds` is true of every candidate, other than the extrapolated ones."""
        always = np.ones(self.size, dtype=np.bool_)
        always[self.rows[~(holds | self.extrapolated)]] = False
        return always


def material_codes(columns: Columns) -> Indices:
    """Return each row's material as its index among the labels. A missing one follows the last label."""
    return np.fmin(columns[MATERIAL.name], len(MATERIAL.labels)).astype(np.intp)


def usual_turbulence(material: Indices) -> Array:
    """Return the middle value of each material's turbulence coefficient, in m/s2."""
    return np.asarray(_USUAL[material])


def normal_deviate(level: Level) -> Array:
    """Return how many standard deviations either way hold the share `level` of a normal distribution."""
    from scipy.special import ndtri  # Imported here to keep SciPy out of start-up.

    return np.asarray(-ndtri((1 - level) / 2))


def drag_scenarios(columns: Columns, material: Indices, usual: Array, deviate: Array) -> Array:
    """Return turbulence times depth in each scenario. A value that the user gave has no spread."""
    turbulence, depth = columns["turbulence_m_s2"], columns["flow_depth_m"]
    no_turbulence, no_depth = np.isnan(turbulence), np.isnan(depth)
    turbulence = np.where(no_turbulence, usual, turbulence)
    depth = np.where(no_depth, usual_flow_depth(columns["slide_volume_m3"]), depth)
    sigma = np.sqrt(_TURBULENCE_VARIANCE.take(material, axis=1) * no_turbulence + _DEPTH_SIGMA**2 * no_depth)
    drag: Array = turbulence * depth * np.exp(_DRAG_SHARE * deviate * sigma)
    return drag


def airborne_drag(drag: Array, airborne: Array) -> Array:
    """Return the drag of a slide that is in the air for a share of its way. Slow scenarios stay grounded."""
    return np.where(_DRAG_SHARE < 0, drag, drag / np.maximum((1 - airborne) ** 2, _LEAST_CONTACT))


def margin_scenarios(mobility: Mobility, foot: Array, deviate: Array) -> tuple[Array, Array]:
    """Return ln(runout / distance to the foot) in each scenario of a slide that moves, and the law's median.

    The same number is ln(tan slope / friction), so a slide moves only where it is positive. Where the
    law says otherwise, the slide is one that the law underrates. Errors have exponential tails, and what
    such an error has beyond a limit is exponential again, wherever the limit lies. That distribution is
    a floor under every quantile, which leaves the law untouched on slopes well above its travel angle.
    """
    from scipy.special import log_ndtr

    runout = mobility.runout
    by_law = np.log(runout.value / foot)
    margin = by_law + _MOBILITY_SHARE * np.log(runout.high / runout.value)
    margin[MEDIAN] = by_law  # A model without bounds has NaN in every scenario so far.
    floor = -log_ndtr(-_MOBILITY_SHARE * deviate)  # The unit exponential's quantile in each scenario.
    return np.maximum(margin, mobility.mean_error * floor), by_law


def shortened_foot(mobility: Mobility, margin: Array) -> Array:
    """Return the share of the slope's horizontal length in which each scenario comes down its whole drop.

    One soil slide in ten has a travel angle above the slope at its source, because the ground steepens below.
    So a law that read that slope keeps its lower bound, and its slow scenarios take a steeper path.
    """
    unfloored = margin[MEDIAN] + _MOBILITY_SHARE * np.log(mobility.runout.high / mobility.runout.value)
    return np.where(
        mobility.knows_slope & (_MOBILITY_SHARE < 0), np.exp(np.minimum(unfloored - margin, 0)), 1
    )


def bounds(scenarios: Array) -> Band:
    """Return the median scenario and the extremes. An infinite value, for what never happens, becomes NaN."""
    return _with_nulls(_extremes(scenarios))


def _extremes(scenarios: Array) -> Array:
    return np.array([scenarios[MEDIAN], scenarios.min(axis=0), scenarios.max(axis=0)])


def _with_nulls(band: Array) -> Band:
    band[np.isinf(band)] = np.nan
    return Band(*band)
