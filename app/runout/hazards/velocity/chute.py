"""`front-velocity-chute`: the speed of grains down a laboratory chute a few metres long."""

from dataclasses import replace

import numpy as np

from runout.core.arrays import Columns
from runout.core.fields import Number
from runout.core.findings import Findings
from runout.core.learned import LearnedModel
from runout.core.model import Outputs, Query
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend
from runout.hazards.velocity.fields import PEAK_SPEED, SLOPE_ANGLE, VOLUME

# About three times the longest simulated chute, and its largest volume scaled alike.
_LABORATORY_LIMITS = {"slope_length_m": (10, "m"), "slide_volume_m3": (5, "m3")}

# These four rise together, in equal steps, through every printed run: from the first value to the second.
_RUN_LINE = {
    "slope_length_m": (1.4, 3.0),
    "slide_volume_m3": (0.025, 0.125),
    "restitution": (0.3, 0.62),
    "rolling_friction": (0.1, 0.42),
}
_LINE_START, _LINE_END = np.array(list(_RUN_LINE.values())).T[:, :, None]
OFF_LINE = "departure_from_printed_runs"
BOX_MODEL = "slide-or-roll"

_INPUTS = (
    replace(SLOPE_ANGLE, meaning="Inclination of the chute.", example=28),
    Number("slope_length_m", "m", "Length of the chute, along its bed.", example=2.2, maximum=1e6),
    replace(VOLUME, example=0.075),
    Number(
        "restitution",
        "1",
        "Coefficient of restitution of the grains.",
        example=0.46,
        maximum=1,
        minimum_allowed=True,
    ),
    Number(
        "rolling_friction",
        "1",
        "Coefficient of rolling friction of the grains.",
        example=0.26,
        maximum=5,
        minimum_allowed=True,
    ),
    Number(
        "static_friction",
        "1",
        "Coefficient of static (sliding) friction of the grains.",
        example=0.31,
        maximum=5,
        minimum_allowed=True,
    ),
)

# The simulations scatter by a few tenths of a m/s at every speed, so errors are differences, not factors.
CHUTE_SPEED = Target(
    PEAK_SPEED.name,
    tuple(Feature(field.name, log=False) for field in _INPUTS),
    log=False,
    also_checked=(Feature(OFF_LINE, log=False),),
)


def _derive(columns: Columns, findings: Findings) -> Columns:
    for name, (limit, unit) in _LABORATORY_LIMITS.items():
        findings.refuse(
            columns[name] > limit,
            "wrong_task",
            name,
            f"{{}} {unit} is field-sized: this task is for laboratory chutes, up to {limit} {unit}. "
            "For a real slope, use front-velocity.",
            columns[name],
        )
    along_line = (np.array([columns[name] for name in _RUN_LINE]) - _LINE_START) / (_LINE_END - _LINE_START)
    # In whole twentieths of the line's length, so that a point of the line stays on it when typed rounded.
    return {OFF_LINE: np.floor(20 * np.ptp(along_line, axis=0)) / 20}


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    # Said before the range check, whose own words would only give the derived number.
    if any(span.name == OFF_LINE and span.high == 0 for span in model.domains[0].ranges):
        query.findings.flag_out_of_range(
            query.columns[OFF_LINE] > 0,
            OFF_LINE,
            f"{', '.join(_RUN_LINE)} rise together in every run that the model learned from, so it cannot "
            f"tell their effects apart. These values are off that line; the model {BOX_MODEL} covers them.",
        )
    return {PEAK_SPEED.name: model.estimate(query)[CHUTE_SPEED.name].band()}


FRONT_VELOCITY_CHUTE = Task(
    name="front-velocity-chute",
    title="Front velocity in a laboratory chute",
    summary="The speed of a granular front down a chute of a few metres. For real slopes: front-velocity.",
    inputs=_INPUTS,
    outputs=(replace(PEAK_SPEED, meaning="Speed of the grains' front."),),
    default_model="soft-block",
    derive=_derive,
    targets=(CHUTE_SPEED,),
    conclude=_conclude,
    trends=(
        Trend("slope_angle_deg", PEAK_SPEED.name),
        Trend("static_friction", PEAK_SPEED.name, falls=True),
        Trend("slope_length_m", PEAK_SPEED.name),
    ),
)
