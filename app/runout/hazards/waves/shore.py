"""What follows from a wave, whichever model gave it: its speed, its run-up, and overtopping."""

from collections.abc import Callable

import numpy as np

from runout.core.arrays import Array, Band, some
from runout.core.model import Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    CELERITY,
    DEPTH,
    DIRECTION,
    DISTANCE,
    FREEBOARD,
    IMPULSE,
    OVERTOPPING,
    OVERTOPS,
    RUNUP,
    SHORE_SLOPE,
    SOURCE_EXTENT,
    WATER_BODY,
)
from runout.hazards.waves.impact import OFF_AXIS

_CREST = "relative_amplitude_at_shore"
_RUNUP_LIMITS = RangeCheck((Range(SHORE_SLOPE.name, 10, 90), Range(_CREST, 0.007, 0.7)))


def overtops(runup: Band, freeboard_m: Array) -> Array:
    """The code of no, possibly or yes."""
    best, highest = np.heaviside(np.array([runup.value, runup.high]) - freeboard_m, 0.0)
    return np.asarray(np.fmax(2 * best, highest))


def travel_outputs(
    query: Query, amplitude_m: Array, crest: Band, exceedance: Callable[[Array], Array] | None = None
) -> Outputs:
    """`crest` is the one that meets the shore, and `exceedance` the probability that it passes a height."""
    columns, findings = query.columns, query.findings
    depth, slope, freeboard = columns[DEPTH.name], columns[SHORE_SLOPE.name], columns[FREEBOARD.name]
    basin, has_shore, has_dam = WATER_BODY.rows(columns, "basin"), ~np.isnan(slope), ~np.isnan(freeboard)
    outputs: dict[str, Array | Band] = {
        CELERITY.name: manual.celerity_m_s(depth, amplitude_m, basin),
        SOURCE_EXTENT.name: columns[SOURCE_EXTENT.name],
        IMPULSE.name: columns[IMPULSE.name],
    }
    if some(aside := columns[OFF_AXIS.name] > 0):
        message = f"{DIRECTION.name} counts only in a basin, and with {DISTANCE.name}."
        unused = aside & (~basin | np.isnan(columns[DISTANCE.name]))
        findings.warn(unused, "input_not_used", DIRECTION.name, message)
    message = f"Overtopping needs {SHORE_SLOPE.name} as well as {FREEBOARD.name}."
    findings.warn(has_dam & ~has_shore, "input_not_used", FREEBOARD.name, message)
    if not some(has_shore):
        return outputs

    _RUNUP_LIMITS.flag({SHORE_SLOPE.name: slope, _CREST: crest.value / depth}, findings, has_shore)
    runup = outputs[RUNUP.name] = crest.through(lambda crest_m: depth * manual.runup(crest_m / depth, slope))
    if some(has_dam):
        outputs[OVERTOPS.name] = overtops(runup, freeboard)
        if exceedance:
            outputs[OVERTOPPING.name] = exceedance(
                depth * manual.amplitude_for_runup(freeboard / depth, slope)
            )
    return outputs
