"""What follows from a wave, whichever model gave it: its arrival, its run-up, and the verdict on a dam.

The rules work on stacks: arrays with a column for each case, and rows for the best estimate, its lower bound
and its upper bound. If the request's level is not 90%, two more rows hold the 90% bounds. So the last two
rows are always those at 90%, on which the probability of overtopping rests.
"""

from typing import NamedTuple

import numpy as np

from runout.core.fields import Array, Band, Columns, Mask, some
from runout.core.findings import Findings
from runout.core.model import DEFAULT_LEVEL, Level, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.core.rounding import significant
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    ACCEPTED_PROBABILITY,
    AMPLITUDE,
    ARRIVAL,
    CELERITY,
    DENSITY,
    DEPTH,
    DIRECTION,
    DISTANCE,
    DISTANT_AMPLITUDE,
    DISTANT_HEIGHT,
    DISTANT_PERIOD,
    FREEBOARD,
    HEIGHT,
    IMPULSE,
    MANUAL_RUNUP,
    OVERTOPPING,
    OVERTOPS,
    PERIOD,
    RUNUP,
    SHORE_SLOPE,
    SOURCE_EXTENT,
    THICKNESS,
    WATER_BODY,
)
from runout.hazards.waves.impact import RELATIVE_THICKNESS
from runout.hazards.waves.manual import Wave

Stack = Array
# The rows of a stack: the best estimate, the bounds at the request's level, and the bounds at 90%.
BEST, AT_LEVEL, AT_90 = 0, slice(1, 3), slice(-2, None)
# Every lower bound, and every upper bound.
LOWS, HIGHS = slice(1, None, 2), slice(2, None, 2)

# Multiplies a pair of widths, to step down to a lower bound and up to an upper one.
SIDES = np.array([[-1.0], [1.0]])
# The run-up equation scatters by about 20% (Evers and Boes 2019, doi:10.3390/jmse7010008; the figure was not
# checked against the paper). Read as one standard deviation, this is its 90% half-width, as a logarithm.
_RUNUP_SCATTER = 1.645 * np.log(1.2)
# Twice the highest run-up ever observed, 524 m in Lituya Bay.
_HIGHEST_RUNUP_M = 1048.0
# In water depths: six times the thickest slide of any test.
_THICKEST_SLIDE = 10.0

_CREST = "relative_amplitude_at_shore"
_LIMITS = RangeCheck(
    (
        # Density acts through the slide's mass, which every model checks. This flags only a slide that is
        # lighter than any that was tested, or denser than rock.
        Range(DENSITY.name, 590, 3500),
        Range(SHORE_SLOPE.name, 10, 90),
        Range(_CREST, 0.007, 0.7),
    )
)


class Waves(NamedTuple):
    """A model's waves, in metres and seconds.

    Attributes:
        crest: The crest that meets the shore: the one at `distance_m`, or else the highest.
        tests: The number of independent tests behind each case's bounds.
    """

    height: Stack
    amplitude: Stack
    period: Stack
    distant_height: Stack
    crest: Stack
    distant_period: Array
    tests: Array


_TOO_NEAR = (
    "A distance of {} m is less than the water's depth, where the slide itself may strike. "
    "Check that it is in metres, not kilometres."
)


def is_default(level: Level) -> bool:
    """Whether every case asks for 90% bounds, so that a stack needs only three rows."""
    return isinstance(level, float) and level == DEFAULT_LEVEL


def logistic_width(level: Level) -> Array:
    """Return the half-width of a logistic error's interval, as a multiple of its half-width at 90%.

    The logistic distribution is close to the normal one, with the heavier tails that the tests' errors have.
    """
    return np.asarray(np.arctanh(level) / np.arctanh(DEFAULT_LEVEL))


def logistic_exceedance(widths: Array) -> Array:
    """Return the probability that a logistic error exceeds `widths` times its 90% half-width."""
    return 1 / (1 + 19.0**widths)


def manual_crest(highest: Wave, distant: Wave) -> Array:
    """Return the manual's crest at the shore: the one at `distance_m`, or the highest if none is given."""
    return np.where(np.isnan(distant.amplitude), highest.amplitude, distant.amplitude)


def refuse_beyond_any_trend(columns: Columns, findings: Findings, highest: Wave) -> None:
    """Refuse a slide that is too large for its water. It pushes the water aside, which no test did."""
    message = (
        f"The slide is more than {_THICKEST_SLIDE:g} times as thick as the water is deep, so it buries the "
        "water. No wave equation covers that: check both lengths, or use a numerical model."
    )
    findings.refuse(columns[RELATIVE_THICKNESS.name] > _THICKEST_SLIDE, "no_answer", THICKNESS.name, message)
    message = (
        f"The slide is too large for this depth: the manual's crest would stand over {manual.HIGHEST_CREST} "
        "water depths high, above that of any test. Check the inputs, or use a numerical model."
    )
    too_high = highest.amplitude > manual.HIGHEST_CREST * columns[DEPTH.name]
    findings.refuse(too_high, "no_answer", DEPTH.name, message)


def runup_widths(runups: Stack, manual_runup: Array) -> Array:
    """Return how far the run-up's 90% bounds lie below and above it, as logarithms.

    The wave's error and the run-up equation's scatter are independent, so their squares add. The bounds also
    reach the manual's run-up: no test measured run-up, so none shows that the manual's is wrong.
    """
    own = np.sqrt(np.log(runups[AT_90] / runups[BEST]) ** 2 + _RUNUP_SCATTER**2)
    return np.asarray(np.maximum(own, SIDES * np.log(manual_runup / runups[BEST])))


def runup_band(runups: Stack, widths: Array, level: Level) -> Band:
    """Return the run-up with its bounds at a level. Above 90% they hold the run-up of the crest's bounds."""
    if is_default(level):
        low, high = runups[BEST] * np.exp(SIDES * widths)
        return Band(runups[BEST], low, high)
    of_crest = np.where(level > DEFAULT_LEVEL, SIDES * np.log(runups[AT_LEVEL] / runups[BEST]), 0.0)
    low, high = runups[BEST] * np.exp(SIDES * np.maximum(widths * logistic_width(level), of_crest))
    return Band(runups[BEST], low, high)


def overtopping_probability(runup_m: Array, widths: Array, freeboard_m: Array, tests: Array) -> Array:
    """Return the probability that the run-up passes the freeboard, from the same errors as its bounds.

    A new case errs by more than all of n tests once in n + 1, and upwards half as often, so nothing rarer
    can be claimed. That floor is kept between 1% and 4%: a model of fewer tests has wider bounds instead.
    """
    below, above = widths
    margin = np.log(freeboard_m / runup_m)
    probability = logistic_exceedance(margin / np.where(margin < 0, below, above))
    rarest = np.minimum(np.maximum(0.5 / (tests + 1), 0.01), 0.04)
    return np.asarray(np.minimum(np.maximum(probability, rarest), 1 - rarest))


def verdict(query: Query, runup: Band, manual_runup: Array, probability: Array) -> dict[str, Array]:
    """Return `overtops` and its probability. Call it once every range has been checked.

    `no` needs a case in range, with the upper bound and the manual's run-up under the freeboard, and a
    probability under 5%. Where the range or the manual forbids `no`, the probability is at least 5%.
    """
    freeboard = query.columns[FREEBOARD.name]
    # The verdict follows the numbers as the answer gives them.
    best, high, manual_runup, probability = significant(
        np.array([runup.value, runup.high, manual_runup, probability])
    )
    supported = query.findings.in_range & (manual_runup < freeboard)
    probability = np.maximum(probability, ACCEPTED_PROBABILITY * ~supported)
    cleared = (probability < ACCEPTED_PROBABILITY) & (high < freeboard)
    passes = np.heaviside(best - freeboard, 0.0)
    return {OVERTOPPING.name: probability, OVERTOPS.name: np.maximum(2 * passes, ~cleared)}


def wave_outputs(query: Query, waves: Waves, manual_crest_m: Array) -> Outputs:
    """Return the outputs of `wave-height`, for cases in a channel or a basin."""
    columns = query.columns
    depth, slope, distance = columns[DEPTH.name], columns[SHORE_SLOPE.name], columns[DISTANCE.name]
    basin, no_shore = WATER_BODY.rows(columns, "basin"), np.isnan(slope)
    _warn_of_unused_inputs(query, basin, no_shore)
    query.findings.flag_out_of_range((distance > 0) & (distance < depth), DISTANCE.name, _TOO_NEAR, distance)
    crest = waves.crest / depth
    at_shore = np.where(no_shore, np.nan, crest[BEST])
    checked = {DENSITY.name: columns[DENSITY.name], SHORE_SLOPE.name: slope, _CREST: at_shore}
    _LIMITS.flag(checked, query.findings)

    speed = manual.celerity_m_s(depth, waves.amplitude[BEST], basin)
    outputs: dict[str, Array | Band] = {
        HEIGHT.name: Band.of(waves.height),
        AMPLITUDE.name: Band.of(waves.amplitude),
        PERIOD.name: Band.of(waves.period),
        CELERITY.name: speed,
        SOURCE_EXTENT.name: columns[SOURCE_EXTENT.name],
        IMPULSE.name: columns[IMPULSE.name],
        # A crest slows as it fades, so its speed at the source errs on the early side.
        ARRIVAL.name: distance / speed,
        DISTANT_HEIGHT.name: Band.of(waves.distant_height),
        DISTANT_AMPLITUDE.name: Band.of(waves.crest),
        DISTANT_PERIOD.name: waves.distant_period,
    }
    if some(unplaced := np.isnan(distance)):
        outputs[DISTANT_HEIGHT.name] = Band.of(np.where(unplaced, np.nan, waves.distant_height))
        outputs[DISTANT_AMPLITUDE.name] = Band.of(np.where(unplaced, np.nan, waves.crest))
        outputs[DISTANT_PERIOD.name] = np.where(unplaced, np.nan, waves.distant_period)
    if some(no_shore) == len(no_shore):
        return outputs

    every = depth * manual.runup(np.concatenate([crest, [manual_crest_m / depth]]), slope)
    runups, manual_runup = every[:-1], every[-1]
    message = "The run-up would be over twice the highest ever observed. No equation can be trusted there."
    query.findings.refuse(runups[BEST] > _HIGHEST_RUNUP_M, "no_answer", None, message)
    widths = runup_widths(runups, manual_runup)
    runup = outputs[RUNUP.name] = runup_band(runups, widths, query.level)
    outputs[MANUAL_RUNUP.name] = manual_runup
    probability = overtopping_probability(runup.value, widths, columns[FREEBOARD.name], waves.tests)
    return outputs | verdict(query, runup, manual_runup, probability)


def _warn_of_unused_inputs(query: Query, basin: Mask, no_shore: Mask) -> None:
    columns, findings = query.columns, query.findings
    if some(aside := np.abs(columns[DIRECTION.name]) > 0):
        message = f"{DIRECTION.name} counts only in a basin or a lake, and with {DISTANCE.name}."
        unused = aside & (~basin | np.isnan(columns[DISTANCE.name]))
        findings.warn(unused, "input_not_used", DIRECTION.name, message)
    if some(no_shore):
        message = f"Overtopping needs {SHORE_SLOPE.name} as well as {FREEBOARD.name}."
        unused = no_shore & ~np.isnan(columns[FREEBOARD.name])
        findings.warn(unused, "input_not_used", FREEBOARD.name, message)
