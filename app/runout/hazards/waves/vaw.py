"""The model `vaw`: the manual's equations as printed, with bounds from their errors on laboratory tests."""

from typing import NamedTuple

import numpy as np

from runout.core.fields import Array, Columns, Mask, some
from runout.core.learned.intervals import widening
from runout.core.model import Domain, Equation, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    DEPTH,
    IMPACT_ANGLE,
    IMPULSE,
    SLIDE_TYPE,
    SOURCE_EXTENT,
    WATER_BODY,
)
from runout.hazards.waves.impact import (
    FROUDE,
    OBLIQUITY,
    OFF_AXIS,
    REACH,
    RELATIVE_DISTANCE,
    RELATIVE_MASS,
    RELATIVE_THICKNESS,
    RELATIVE_WIDTH,
    TIME_SCALE,
    derive_impact,
)
from runout.hazards.waves.lake import answer_with_lakes
from runout.hazards.waves.manual import Wave
from runout.hazards.waves.shore import (
    SIDES,
    Waves,
    is_default,
    logistic_width,
    manual_crest,
    refuse_beyond_any_trend,
    wave_outputs,
)

_ANGLES = Range(IMPACT_ANGLE.name, 30, 90, log=False)
LIMITS = {
    "channel": (
        Range(FROUDE.name, 0.86, 6.83),
        Range(RELATIVE_THICKNESS.name, 0.09, 1.64),
        Range(RELATIVE_MASS.name, 0.11, 10.02),
        Range(RELATIVE_WIDTH.name, 0.74, 3.33),
        Range(IMPULSE.name, 0.17, 8.13),
        _ANGLES,
        Range(RELATIVE_DISTANCE.name, 2.7, 59.2),
    ),
    "basin": (
        Range(FROUDE.name, 0.4, 3.4),
        Range(RELATIVE_THICKNESS.name, 0.15, 0.6),
        Range(RELATIVE_MASS.name, 0.25, 1),
        Range(RELATIVE_WIDTH.name, 0.83, 5),
        Range(IMPULSE.name, 0.13, 2.08),
        _ANGLES,
        Range(RELATIVE_DISTANCE.name, 1, 16),
    ),
}
_CHECKS = {body: RangeCheck(ranges) for body, ranges in LIMITS.items()}
_DOMAINS = tuple(Domain({WATER_BODY.name: body}, ranges) for body, ranges in LIMITS.items())


class LabErrors(NamedTuple):
    """How far the tests lay below and above the manual, as logarithms. One in twenty lay beyond each."""

    height: tuple[float, float]
    amplitude: tuple[float, float]
    period: tuple[float, float]
    distant_height: tuple[float, float]


# A basin's tests measured only heights at a distance, whose errors stand for its other lengths.
LAB_ERRORS = {
    ("channel", "granular"): LabErrors((0.43, 0.29), (0.57, 0.22), (0.80, 0.51), (0.40, 0.40)),
    ("channel", "block"): LabErrors((0.28, 0.65), (0.51, 0.59), (0.30, 0.73), (0.37, 0.72)),
    ("basin", "granular"): LabErrors((1.02, 0.54), (1.02, 0.54), (np.nan, np.nan), (1.02, 0.54)),
    ("basin", "block"): LabErrors((0.82, 1.05), (0.82, 1.05), (np.nan, np.nan), (0.82, 1.05)),
}
# The fewest independent tests behind any of each row's errors.
_TESTS = np.array([37.0, 28.0, 15.0, 44.0])
# By side, measure and kind of case. The kinds follow the order of the choices' labels.
_ERRORS = np.array(list(LAB_ERRORS.values())).T


def manual_waves(columns: Columns) -> tuple[Wave, Wave]:
    """Return the highest wave and the wave at `distance_m` (NaN if none is given), in metres and seconds."""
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


def by_manual(query: Query) -> Outputs:
    """Return the manual's outputs, for cases in a channel or a basin."""
    columns = query.columns
    highest, distant = manual_waves(columns)
    refuse_beyond_any_trend(columns, query.findings, highest)
    beyond = columns[REACH.name] > 1
    kind = (len(SLIDE_TYPE.labels) * columns[WATER_BODY.name] + columns[SLIDE_TYPE.name]).astype(np.intp)
    # The bounds stop widening one range's width outside, or they would outgrow a wave that is vanishing.
    errors = (
        SIDES[:, None] * _ERRORS.take(kind, axis=2) * widening(np.minimum(_flag_limits(query, beyond), 1.0))
    )
    at_level = () if is_default(query.level) else (errors * logistic_width(query.level),)
    factors = np.exp(np.concatenate([np.zeros_like(errors[:1]), *at_level, errors]))
    of_height, of_amplitude, of_period, of_distant = factors.swapaxes(0, 1)
    crest = manual_crest(highest, distant)
    waves = Waves(
        height=highest.height * of_height,
        amplitude=highest.amplitude * of_amplitude,
        period=highest.period * of_period,
        distant_height=distant.height * np.where(beyond, of_distant, of_height),
        crest=crest * np.where(beyond, of_distant, of_amplitude),
        distant_period=distant.period,
        tests=_TESTS[kind],
    )
    return wave_outputs(query, waves, crest)


def _flag_limits(query: Query, beyond: Mask) -> Array:
    """Flag the cases outside the manual's limits, and return how far outside, in widths of the range."""
    columns, findings = query.columns, query.findings
    # Inside the source zone no equation reads the distance.
    checked = columns | {RELATIVE_DISTANCE.name: np.where(beyond, columns[RELATIVE_DISTANCE.name], np.nan)}
    outside = np.zeros(len(beyond))
    for body, check in _CHECKS.items():
        if some(rows := WATER_BODY.rows(columns, body)):
            outside += check.flag(checked, findings, rows)
    findings.flag_out_of_range(
        SLIDE_TYPE.rows(columns, "block"),
        SLIDE_TYPE.name,
        "The manual was fitted to granular slides, and runs low for blocks.",
    )
    return outside


def _formula(query: Query) -> Outputs:
    return answer_with_lakes(query, by_manual, by_manual, _DOMAINS, derive_impact)


_NOTES = """
From Evers, Heller, Fuchs, Hager and Boes 2019, doi:10.3929/ethz-b-000413216.

- The equations were cross-checked between independent implementations and against recorded outputs of the
  manual's spreadsheet, not against the manual itself. No spreadsheet value checks the run-up equation.
- They were fitted to granular slides and run low for blocks, which is the unsafe side, so a block is out of
  range. The card of `flume` scores them on flume tests.
- They are served as printed. The source zone and the zone beyond do not join exactly, and for an impulse
  product below 0.31 the height at a distance can pass the maximum by up to 9%.
- A slide whose crest would stand over 2.5 water depths high is refused. An upper bound's run-up grows only in
  proportion beyond that crest.
- The manual limits the bulk density to 1,720 kg/m3. Density acts only through the slide's mass, so intact
  rock is judged by its mass.
- In a basin the height is the first crest plus the first trough, and run-up takes the larger of two crests.
- The bounds are not the manual's. They are its errors on the tests behind `flume`, for each kind of slide and
  of water: one test in twenty lies beyond each 90% bound, and other levels follow a logistic distribution.
  The manual was fitted to the granular channel tests, so those errors are not held out. A basin's source and
  every crest at a distance borrow the errors of the height at a distance, and a basin's period has none.
- The bounds of the run-up add that equation's own scatter, taken as 20%. `overtops` follows the same rule as
  for every other model.
"""

VAW = Equation(
    "vaw",
    "The equations of the VAW manual, which dam engineers use.",
    _NOTES,
    _formula,
    _DOMAINS,
)
