"""The task `slide-to-wave`: a slide still at rest above a lake, answered by the models of `wave-height`."""

from dataclasses import replace

import numpy as np

from runout.core.arrays import Array, Band, Columns, Indices
from runout.core.asking import ask
from runout.core.fields import Number, Quantity
from runout.core.findings import Findings
from runout.core.model import Outputs, Query
from runout.core.task import Loan, Task, Trend
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    AMPLITUDE,
    DENSITY,
    DISTANT_AMPLITUDE,
    DISTANT_HEIGHT,
    FREEBOARD,
    HEIGHT,
    IMPACT_ANGLE,
    IMPACT_VELOCITY,
    OVERTOPPING,
    OVERTOPS,
    RUNUP,
    SETTING,
    SLOPE_ANGLE,
    THICKNESS,
    VOLUME,
    WAVE_OUTPUTS,
    WIDTH,
)
from runout.hazards.waves.height import WAVE_HEIGHT, growth_with
from runout.hazards.waves.shore import overtops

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

_USUAL_FRICTION_DEG = 15.0, 35.0
# A slope that fails is steeper than its friction, so on a gentle one the spread starts at this share of it.
_GENTLE_SHARE = 0.75
_LEAST, _MOST = "least_friction_deg", "most_friction_deg"
_AT_MOST = (AMPLITUDE, HEIGHT), (DISTANT_HEIGHT, HEIGHT), (DISTANT_AMPLITUDE, AMPLITUDE)
# Gauss and Legendre's rule on 0 to 1, for the mean over the spread.
_NODES, _WEIGHTS = (np.array(np.polynomial.legendre.leggauss(6)) + np.array([[1], [0]])) / 2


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
    """The impact speed that the share `faster` of the friction's spread passes."""
    friction = columns[_LEAST] + faster * (columns[_MOST] - columns[_LEAST])
    return manual.impact_velocity_m_s(columns[DROP.name], columns[SLOPE_ANGLE.name], friction)


def _through_wave_model(query: Query, model: str) -> Outputs:
    columns = query.columns | {IMPACT_ANGLE.name: query.columns[SLOPE_ANGLE.name]}
    tail = (1 - query.level) / 2
    speed = Band(_speed(columns, 0.5), _speed(columns, 1 - tail), _speed(columns, tail))
    outputs = dict(ask(query, WAVE_HEIGHT.name, columns | {SPEED.name: speed.value}, model=model))
    rows = np.flatnonzero((columns[_LEAST] < columns[_MOST]) & ~query.findings.refused)
    if len(rows):
        ends = _at_speeds(query, model, columns, np.array([speed.low, speed.high]), rows)
        for name, band in outputs.items():
            if isinstance(band, Band):
                _widen(band, ends[name], rows)
        for part, whole in _AT_MOST:
            _cap(outputs[part.name], outputs[whole.name])
        if isinstance(runup := outputs[RUNUP.name], Band):
            outputs[OVERTOPS.name] = overtops(runup, columns[FREEBOARD.name])
    if len(rows) and len(rows := rows[~np.isnan(columns[FREEBOARD.name][rows])]):
        spread = _at_speeds(query, model, columns, _speed(columns, _NODES[:, None]), rows)
        np.asarray(outputs[OVERTOPPING.name])[rows] = np.minimum(_WEIGHTS @ spread[OVERTOPPING.name], 1.0)
    return outputs | {SPEED.name: speed}


def _at_speeds(query: Query, model: str, columns: Columns, speeds: Array, rows: Indices) -> Columns:
    """The best estimates for some rows, with a row of each for each row of `speeds`. Warnings are dropped."""
    repeated = np.tile(rows, len(speeds))
    inputs = {name: columns[name][repeated] for name in WAVE_HEIGHT.fields if name in columns}
    inputs[SPEED.name] = speeds[:, rows].ravel()
    aside = replace(query, level=0.5, findings=Findings(len(repeated)))
    return {
        name: (output.value if isinstance(output, Band) else output).reshape(len(speeds), -1)
        for name, output in ask(aside, WAVE_HEIGHT.name, inputs, model=model).items()
    }


def _widen(band: Band, ends: Array, rows: Indices) -> None:
    """Add the friction's spread to the model's error. They are independent factors, so their squares add."""
    value = band.value[rows]
    by_friction = np.log(ends / value)
    band.low[rows] = value * np.exp(-np.hypot(np.log(band.low[rows] / value), by_friction[0]))
    band.high[rows] = value * np.exp(np.hypot(np.log(band.high[rows] / value), by_friction[1]))


def _cap(part: Array | Band, whole: Array | Band) -> None:
    """Bounds that were widened apart must still describe one wave."""
    if isinstance(part, Band) and isinstance(whole, Band):
        np.minimum(part.low, whole.low, out=part.low)
        np.minimum(part.high, whole.high, out=part.high)


_NOTES = """
- The slide is taken to fail, and to slide as a block: V = sqrt(2 g dz (1 - tan(friction) / tan(slope))),
  from the VAW manual. It meets the water at the slope's angle. No measured speed checks this step.
- With no `bed_friction_angle_deg`, the friction is spread evenly over 15 to 35 degrees, below the slope.
  The values are those of its median. The bounds add that spread to the wave model's error, and the
  probability of overtopping is the mean over it. A model with no intervals gives neither.
- Thickness and width are those at the water, where a granular slide is thinner than at rest.
"""

SLIDE_TO_WAVE = Task(
    name="slide-to-wave",
    title="From a slide at rest to its wave",
    summary="If this slope fails into the lake: its speed at the water, the wave, run-up and overtopping.",
    inputs=(DROP, SLOPE_ANGLE, BED_FRICTION, THICKNESS, WIDTH, VOLUME, DENSITY, *SETTING),
    outputs=(SPEED, *WAVE_OUTPUTS),
    headline=("runup_m", "wave_height_at_distance_m", "wave_height_m"),
    verdict="overtops",
    default_model=WAVE_HEIGHT.default_model,
    derive=_derive,
    loan=Loan(WAVE_HEIGHT.name, _through_wave_model, _NOTES),
    trends=(Trend(DROP.name, SPEED.name), *growth_with(DROP.name, VOLUME.name)),
)
