"""Gartner, Cannon and Santi's (2014) emergency assessment model of post-fire volume."""

import numpy as np

from runout.core.fields import Array, Band, Columns
from runout.core.learned.intervals import widening
from runout.core.model import Domain, Equation, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.hazards.debris_flow.fields import (
    BASIN_RELIEF,
    BURNED_AREA,
    FIRST_YEARS,
    RAIN_INTENSITY,
    REGION,
    flag_outside_southern_california,
    flow_outputs,
)

RESIDUAL_ERROR_LN = 1.04
# The equation gives nothing from an unburned basin, where real flows have occurred.
LEAST_BURNED_KM2 = 0.005
# The span of the USGS inventory's southern Californian flows, most of which it was fitted on.
_SURVEYED = RangeCheck(
    (
        Range(RAIN_INTENSITY.name, 5, 86),
        Range(BURNED_AREA.name, 0.01, 18.5),
        Range(BASIN_RELIEF.name, 0.098, 2.031),
    )
)


def emergency_volume(intensity_mm_h: Array, burned_km2: Array, relief_m: Array) -> Array:
    """Return the volume in m3, from the peak 15-minute intensity, the burned area and the relief."""
    burned = np.maximum(burned_km2, LEAST_BURNED_KM2)
    return np.asarray(
        np.exp(4.22 + 0.39 * intensity_mm_h**0.5 + 0.36 * np.log(burned) + 0.13 * relief_m**0.5)
    )


def gartner_volume(columns: Columns) -> Array:
    """Return `emergency_volume` for the task's input columns."""
    relief_m = 1e3 * columns[BASIN_RELIEF.name]
    return emergency_volume(columns[RAIN_INTENSITY.name], columns[BURNED_AREA.name], relief_m)


def _formula(query: Query) -> Outputs:
    from scipy.special import ndtri

    flag_outside_southern_california(query.columns, query.findings, "it is often ten times too high")
    burned = query.columns[BURNED_AREA.name]
    message = f"The equation gives next to nothing for so little burn, so {LEAST_BURNED_KM2} km2 was assumed."
    query.findings.flag_out_of_range(burned < LEAST_BURNED_KM2, BURNED_AREA.name, message)
    as_read = query.columns | {BURNED_AREA.name: np.maximum(burned, LEAST_BURNED_KM2)}
    distance = _SURVEYED.flag(as_read, query.findings)
    factor = np.exp(ndtri(0.5 + query.level / 2) * RESIDUAL_ERROR_LN * widening(distance))
    # Elsewhere the equation's bias is larger than its published error, so no bound is known.
    factor = np.where(REGION.rows(query.columns, "southern_california"), factor, np.nan)
    volume = gartner_volume(query.columns)
    return flow_outputs(Band(volume, volume / factor, volume * factor))


_NOTES = f"""
V is in m3, i15 is the peak 15-minute intensity in mm/h, Bmh the area burned at moderate or high severity in
km2, and R the relief in m. From Gartner, Cannon and Santi (2014). It does not read the basin's area or slope.

- It was fitted in southern California. Elsewhere it is often ten times too high, and `in_range` is false.
  The card of the default model scores it in each region.
- Its bounds are normal in ln V, with a residual error of {RESIDUAL_ERROR_LN}, a figure found in one source
  only. They hold in southern California alone, and are null elsewhere.
- {FIRST_YEARS}
- It gives zero for an unburned basin, so Bmh is raised to at least {LEAST_BURNED_KM2} km2 and such a row is
  out of range.
- Its ranges are those of the southern Californian flows in the USGS inventory (doi:10.5066/P13EZSWW).
"""

GARTNER = Equation(
    "gartner",
    "The USGS emergency assessment: ln V = 4.22 + 0.39 sqrt(i15) + 0.36 ln Bmh + 0.13 sqrt(R).",
    _NOTES,
    _formula,
    (Domain({REGION.name: "southern_california"}, _SURVEYED.ranges),),
)
