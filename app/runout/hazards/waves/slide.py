"""The task `slide-to-wave`: a slide still at rest above a lake, answered by the models of `wave-height`."""

from dataclasses import replace
from functools import partial

import numpy as np

from runout.core.fields import Array, Band, Columns, Indices, Mask, Number, Quantity, some
from runout.core.findings import Findings
from runout.core.model import DEFAULT_LEVEL, Outputs, Query
from runout.core.task import Delegation, Task, Trend
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    ACCEPTED_PROBABILITY,
    AMPLITUDE,
    DENSITY,
    DISTANT_AMPLITUDE,
    DISTANT_HEIGHT,
    FREEBOARD,
    HEIGHT,
    IMPACT_ANGLE,
    IMPACT_VELOCITY,
    MANUAL_RUNUP,
    OVERTOPPING,
    RUNUP,
    SETTING,
    SLOPE_ANGLE,
    THICKNESS,
    VOLUME,
    WATER_BODY,
    WAVE_OUTPUTS,
    WIDTH,
)
from runout.hazards.waves.height import WAVE_HEIGHT, growth_with
from runout.hazards.waves.lake import answer_with_lakes
from runout.hazards.waves.shore import SIDES, is_default, verdict
from runout.hazards.waves.vaw import VAW

DROP = Number(
    "drop_height_m",
    "m",
    "Height of the slide's centre of mass above the water.",
    example=150,
    # A free fall from here stays below the greatest impact speed that wave-height takes.
    maximum=4500,
    aliases=("drop", "fall_height"),
)
BED_FRICTION = Number(
    "bed_friction_angle_deg",
    "deg",
    "Friction angle of the bed, in motion. If left out, it is spread over 15 to 35, below the slope.",
    example=None,
    maximum=90,
    minimum_allowed=True,
    required=False,
)
SPEED = Quantity(IMPACT_VELOCITY.name, IMPACT_VELOCITY.unit, IMPACT_VELOCITY.meaning)
# This is the task for checking a reservoir, so its example is a lake.
_SETTING = tuple(replace(WATER_BODY, example="lake") if field is WATER_BODY else field for field in SETTING)

_USUAL_FRICTION_DEG = 15.0, 35.0
# A slope that fails is steeper than its friction, so on a gentle one the spread starts at this share of it.
_GENTLE_SHARE = 0.75
_LEAST, _MOST = "least_friction_deg", "most_friction_deg"
_AT_MOST = (AMPLITUDE, HEIGHT), (DISTANT_HEIGHT, HEIGHT), (DISTANT_AMPLITUDE, AMPLITUDE)
# Each row is asked at up to four more speeds. Blocks keep those arrays no longer than a table's chunk.
_ROWS_PER_BLOCK = 4096
# The mean over the spread is taken at its median, its 90% bounds and its quartiles. These weights make that
# exact for any polynomial up to the fifth degree.
_SHARES = np.array([0.5, 0.95, 0.05, 0.75, 0.25])
_WEIGHTS = np.linalg.solve(np.vander(_SHARES, increasing=True).T, 1 / np.arange(1, len(_SHARES) + 1))
_QUARTILES = _SHARES[3:, None]


def _derive(columns: Columns, findings: Findings) -> Columns:
    slope, friction = columns[SLOPE_ANGLE.name], columns[BED_FRICTION.name]
    message = (
        "This friction holds the slide in place, but every answer assumes that the slope fails. "
        "Give one below the slope's {} degrees, or leave it out."
    )
    findings.refuse(friction >= slope, "contradictory", BED_FRICTION.name, message, slope)
    unknown, (least, most) = np.isnan(friction), _USUAL_FRICTION_DEG
    message = "A slope of {} degrees hardly moves under the usual friction, so a lower one was assumed."
    findings.flag_out_of_range(unknown & (_GENTLE_SHARE * slope < least), SLOPE_ANGLE.name, message, slope)
    return {
        _LEAST: np.where(unknown, np.minimum(least, _GENTLE_SHARE * slope), friction),
        _MOST: np.where(unknown, np.minimum(most, slope), friction),
    }


def _speed(columns: Columns, faster: Array | float) -> Array:
    """Return the impact speed that is exceeded over the share `faster` of the friction's spread."""
    friction = columns[_LEAST] + faster * (columns[_MOST] - columns[_LEAST])
    return manual.impact_velocity_m_s(columns[DROP.name], columns[SLOPE_ANGLE.name], friction)


def _through_wave_model(query: Query, model: str) -> Outputs:
    assert query.catalog is not None
    domains = query.catalog.domains_of(WAVE_HEIGHT.name, model)
    by_model, by_manual = partial(_by_model, model), partial(_by_model, VAW.name)
    outputs = answer_with_lakes(query, by_model, by_manual, domains, _derive)
    runup, columns = outputs.get(RUNUP.name), query.columns
    spread_at_dam = (columns[_LEAST] < columns[_MOST]) & ~np.isnan(columns[FREEBOARD.name])
    if is_default(query.level) or not isinstance(runup, Band) or not some(spread_at_dam):
        return outputs
    # The probability rests on the 90% bounds at any level, so that a lower level clears no further dam.
    aside = Findings(len(spread_at_dam))
    aside.refused = query.findings.refused.copy()
    usual = _through_wave_model(replace(query, level=DEFAULT_LEVEL, findings=aside), model)
    _refuse_unbounded(query.findings, aside.refused & ~query.findings.refused)
    probability = np.asarray(usual.get(OVERTOPPING.name, np.full(len(spread_at_dam), np.nan)))
    return {**outputs, **verdict(query, runup, np.asarray(outputs[MANUAL_RUNUP.name]), probability)}


def _by_model(model: str, query: Query) -> Outputs:
    """Answer cases in a channel or a basin. Only at the 90% level does the probability span the friction."""
    columns = query.columns | {IMPACT_ANGLE.name: query.columns[SLOPE_ANGLE.name]}
    tail = (1 - query.level) / 2
    speed = Band(_speed(columns, 0.5), _speed(columns, 1 - tail), _speed(columns, tail))
    outputs = dict(query.ask(WAVE_HEIGHT.name, columns | {SPEED.name: speed.value}, model=model))
    outputs[SPEED.name] = speed
    if not isinstance(runup := outputs.get(RUNUP.name), Band):
        return outputs
    probability, freeboard = np.asarray(outputs[OVERTOPPING.name]), columns[FREEBOARD.name]
    if len(rows := np.flatnonzero((columns[_LEAST] < columns[_MOST]) & ~query.findings.refused)):
        any_dam = some(~np.isnan(freeboard[rows]))
        quartiles = _speed(columns, _QUARTILES) if any_dam and is_default(query.level) else ()
        speeds = np.array([speed.low, speed.high, *quartiles])
        spread = _at_speeds(query, model, columns, speeds, rows)
        unbounded = np.zeros_like(query.findings.refused)
        unbounded[rows] = np.isnan(spread[HEIGHT.name][1])
        _refuse_unbounded(query.findings, unbounded)
        for name, band in outputs.items():
            if isinstance(band, Band) and band is not speed:
                _widen(band, spread[name][:2], rows)
        for part, whole in _AT_MOST:
            _cap(outputs[part.name], outputs[whole.name])
        if len(quartiles):
            # A speed at which the wave is too large for any trend is taken to overtop.
            chances = np.where(np.isnan(spread[HEIGHT.name]), 1.0, spread[OVERTOPPING.name])
            probability[rows] = _WEIGHTS @ np.vstack([probability[rows], chances])
            probability[rows] = _agreeing_with_bounds(probability, runup, freeboard)[rows]
    message = "The run-up of {} m passes the slide's drop, which none of 40 recorded events did."
    query.findings.flag_out_of_range(runup.value > columns[DROP.name], DROP.name, message, runup.value)
    return outputs | verdict(query, runup, np.asarray(outputs[MANUAL_RUNUP.name]), probability)


def _refuse_unbounded(findings: Findings, rows: Mask) -> None:
    """Refuse rows that have no upper bound, because the wave model refused their lowest likely friction."""
    message = "At the lowest likely friction, the wave is larger than any equation covers. Give the friction."
    findings.refuse(rows, "no_answer", BED_FRICTION.name, message)


def _agreeing_with_bounds(probability: Array, runup: Band, freeboard_m: Array) -> Array:
    """Keep the probability on the side of each verdict where the 90% bounds put the freeboard.

    The two approximate the friction's spread in different ways, and can differ by about 0.02. The probability
    is never lowered to clear a dam.
    """
    passed, within = runup.value > freeboard_m, runup.high >= freeboard_m
    least = np.where(passed, 0.5, np.where(within, ACCEPTED_PROBABILITY, 0.0))
    return np.minimum(np.maximum(probability, least), np.where(passed, 1.0, 0.5))


def _at_speeds(query: Query, model: str, columns: Columns, speeds: Array, rows: Indices) -> Columns:
    """Return the best estimates for `rows`, with a row for each row of `speeds`. Warnings are dropped."""
    found: Columns = {}
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        repeated = np.tile(rows[block], len(speeds))
        inputs = {name: columns[name][repeated] for name in WAVE_HEIGHT.fields if name in columns}
        inputs[SPEED.name] = speeds[:, rows[block]].ravel()
        aside = Query(inputs, DEFAULT_LEVEL, Findings(len(repeated)), query.catalog)
        for name, output in aside.ask(WAVE_HEIGHT.name, inputs, model=model).items():
            if isinstance(output, Band) or name == OVERTOPPING.name:
                best = output.value if isinstance(output, Band) else output
                if name not in found:
                    found[name] = np.empty((len(speeds), len(rows)))
                found[name][:, block] = best.reshape(len(speeds), -1)
    return found


def _widen(band: Band, ends: Array, rows: Indices) -> None:
    """Add the friction's spread to the model's error. They are independent factors, so their squares add."""
    value = band.value[rows]
    by_model, by_friction = np.log(np.array([band.low[rows], band.high[rows]]) / value), np.log(ends / value)
    band.low[rows], band.high[rows] = value * np.exp(SIDES * np.sqrt(by_model**2 + by_friction**2))


def _cap(part: Array | Band, whole: Array | Band) -> None:
    """Cap the bounds of `part` by those of `whole`, in place, so that they still describe one wave."""
    if isinstance(part, Band) and isinstance(whole, Band):
        np.minimum(part.low, whole.low, out=part.low)
        # The manual's own height at a distance can pass its maximum, and a bound never crosses its value.
        np.minimum(part.high, np.maximum(whole.high, part.value), out=part.high)


_NOTES = """
- The slide is taken to fail, and to slide as a block: V = sqrt(2 g dz (1 - tan(friction) / tan(slope))),
  from the VAW manual. It meets the water at the slope's angle. No measured speed checks this step.
- With no `bed_friction_angle_deg`, the friction is spread evenly over 15 to 35 degrees, below the slope.
  The values are those of its median. The bounds add that spread to the wave model's error, and the
  probability of overtopping is the mean over it. A model with no intervals gives neither.
  `manual_runup_m` is for the median friction.
- A run-up above the slide's drop is out of range: none of 40 events in the catalogue of Dohmen, Braun and
  Fernandez-Steeger 2025 (doi:10.1594/PANGAEA.979839) had one.
- Thickness and width are those at the water, where a granular slide is thinner than at rest.
"""

SLIDE_TO_WAVE = Task(
    name="slide-to-wave",
    title="From a slide at rest to its wave",
    summary="If this slope fails into the lake: its speed at the water, the wave, run-up and overtopping.",
    inputs=(DROP, SLOPE_ANGLE, BED_FRICTION, THICKNESS, WIDTH, VOLUME, DENSITY, *_SETTING),
    outputs=(SPEED, *WAVE_OUTPUTS),
    headline=("runup_m", "wave_height_at_distance_m", "wave_height_m"),
    verdict="overtops",
    revision=3,
    default_model=WAVE_HEIGHT.default_model,
    derive=_derive,
    delegation=Delegation(WAVE_HEIGHT.name, _through_wave_model, _NOTES),
    trends=(Trend(DROP.name, SPEED.name), *growth_with(DROP.name, VOLUME.name)),
)
