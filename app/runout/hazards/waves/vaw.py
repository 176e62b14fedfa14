"""The model `vaw`: the manual's equations as printed."""

import numpy as np

from runout.core.arrays import Array, Band, Columns, some
from runout.core.model import Domain, Equation, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    AMPLITUDE,
    DEPTH,
    DISTANT_AMPLITUDE,
    DISTANT_HEIGHT,
    DISTANT_PERIOD,
    HEIGHT,
    IMPACT_ANGLE,
    IMPULSE,
    PERIOD,
    SLIDE_TYPE,
    SOURCE_EXTENT,
    WATER_BODY,
)
from runout.hazards.waves.impact import (
    FROUDE,
    OBLIQUITY,
    OFF_AXIS,
    REACH,
    RELATIVE_DENSITY,
    RELATIVE_DISTANCE,
    RELATIVE_MASS,
    RELATIVE_THICKNESS,
    RELATIVE_WIDTH,
    TIME_SCALE,
)
from runout.hazards.waves.manual import Wave
from runout.hazards.waves.shore import travel_outputs

_IN_BOTH = (Range(RELATIVE_DENSITY.name, 0.59, 1.72), Range(IMPACT_ANGLE.name, 30, 90, log=False))
LIMITS = {
    "channel": (
        Range(FROUDE.name, 0.86, 6.83),
        Range(RELATIVE_THICKNESS.name, 0.09, 1.64),
        Range(RELATIVE_MASS.name, 0.11, 10.02),
        Range(RELATIVE_WIDTH.name, 0.74, 3.33),
        Range(IMPULSE.name, 0.17, 8.13),
        *_IN_BOTH,
        Range(RELATIVE_DISTANCE.name, 2.7, 59.2),
    ),
    "basin": (
        Range(FROUDE.name, 0.4, 3.4),
        Range(RELATIVE_THICKNESS.name, 0.15, 0.6),
        Range(RELATIVE_MASS.name, 0.25, 1),
        Range(RELATIVE_WIDTH.name, 0.83, 5),
        Range(IMPULSE.name, 0.13, 2.08),
        *_IN_BOTH,
        Range(RELATIVE_DISTANCE.name, 1, 16),
    ),
}
_CHECKS = {body: RangeCheck(ranges) for body, ranges in LIMITS.items()}


def manual_waves(columns: Columns) -> tuple[Wave, Wave]:
    """The highest wave and the wave at `distance_m` (NaN where none is given), in metres and seconds."""
    basin = WATER_BODY.rows(columns, "basin")
    if not (in_basin := some(basin)):
        waves = _in_channel(columns)
    elif in_basin == len(basin):
        waves = _in_basin(columns)
    else:
        waves = np.where(basin, _in_basin(columns), _in_channel(columns))
    depth = columns[DEPTH.name]
    highest, distant = waves * np.array([depth, depth, columns[TIME_SCALE]])
    np.copyto(distant, highest, where=columns[RELATIVE_DISTANCE.name] * depth <= columns[SOURCE_EXTENT.name])
    return Wave(*highest), Wave(*distant)


def _in_channel(columns: Columns) -> Array:
    impulse, distance = columns[IMPULSE.name], columns[RELATIVE_DISTANCE.name]
    return np.array([manual.channel_maximum(impulse), manual.channel_wave(impulse, distance)])


def _in_basin(columns: Columns) -> Array:
    source = manual.basin_source(columns[IMPULSE.name], columns[RELATIVE_WIDTH.name], columns[OBLIQUITY])
    extent = columns[SOURCE_EXTENT.name] / columns[DEPTH.name]
    travelled = np.maximum(columns[RELATIVE_DISTANCE.name] - extent, 0.0)
    decayed = manual.basin_decayed(source, columns[OBLIQUITY], columns[OFF_AXIS.name], travelled)
    return np.array([manual.basin_wave(source, 0.0), manual.basin_wave(decayed, travelled)])


def _formula(query: Query) -> Outputs:
    columns, findings = query.columns, query.findings
    # Inside the source zone no equation reads the distance.
    distance = np.where(columns[REACH.name] > 1, columns[RELATIVE_DISTANCE.name], np.nan)
    for body, check in _CHECKS.items():
        if some(rows := WATER_BODY.rows(columns, body)):
            check.flag(columns | {RELATIVE_DISTANCE.name: distance}, findings, rows)
    findings.flag_out_of_range(
        SLIDE_TYPE.rows(columns, "block"),
        SLIDE_TYPE.name,
        "The manual was fitted to granular slides, and runs low for blocks.",
    )
    highest, distant = manual_waves(columns)
    unknown = np.full_like(distance, np.nan)
    crest = np.where(np.isnan(distant.amplitude), highest.amplitude, distant.amplitude)
    return {
        HEIGHT.name: highest.height,
        AMPLITUDE.name: highest.amplitude,
        PERIOD.name: highest.period,
        DISTANT_HEIGHT.name: distant.height,
        DISTANT_AMPLITUDE.name: distant.amplitude,
        DISTANT_PERIOD.name: distant.period,
        **travel_outputs(query, highest.amplitude, Band(crest, unknown, unknown)),
    }


_NOTES = """
From Evers, Heller, Fuchs, Hager and Boes 2019, doi:10.3929/ethz-b-000413216.

- The equations were cross-checked between independent implementations and against recorded outputs of the
  manual's spreadsheet, not against the manual itself. No spreadsheet value checks the run-up equation.
- They were fitted to granular slides and run low for blocks, which is the unsafe side, so a block is out of
  range. The card of `flume` scores them on flume tests.
- They are served as printed. The source zone and the zone beyond do not join exactly, and for an impulse
  product below 0.31 the height at a distance can pass the maximum by up to 9%.
- One exception: for a crest above 2.5 water depths, far beyond its limit of 0.7, run-up grows in proportion
  and no longer exponentially.
- In a basin the height is the first crest plus the first trough, and run-up takes the larger of two crests.
- Nothing here calibrates an interval: the bounds and `overtopping_probability` are null. `overtops` says
  whether the run-up passes the freeboard.
"""

VAW = Equation(
    "vaw",
    "The equations of the VAW manual, which dam engineers use.",
    _NOTES,
    _formula,
    tuple(Domain({WATER_BODY.name: body}, ranges) for body, ranges in LIMITS.items()),
)
