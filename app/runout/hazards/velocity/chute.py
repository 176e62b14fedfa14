"""`front-velocity-chute`: the speed of grains down a laboratory chute a few metres long."""

from dataclasses import replace

import numpy as np

from runout.core.fields import GRAVITY, Array, Band, Columns, Number
from runout.core.findings import Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Outputs, Query
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend
from runout.hazards.velocity.fields import PEAK_SPEED, SLOPE_ANGLE, VOLUME

# About three times the longest simulated chute, and its largest volume scaled alike.
_LABORATORY_LIMITS = {"slope_length_m": (10, "m"), "slide_volume_m3": (5, "m3")}

# The span of each input in the paper's runs.
BOX = {
    "slope_angle_deg": (8, 48),
    "slope_length_m": (1.4, 3.0),
    "slide_volume_m3": (0.025, 0.125),
    "restitution": (0.3, 0.62),
    "rolling_friction": (0.1, 0.42),
    "static_friction": (0.15, 0.47),
}
# Through the printed runs, the four inputs after the angle cross their spans together, in equal steps.
# The last, static friction, rises with them or stands above them.
_RUN_LINE = list(BOX)[1:]
_LINE_START, _LINE_END = np.array([BOX[name] for name in _RUN_LINE]).T[:, :, None]
_LINE_STEPS = 4
# A fact of a model that the printed runs calibrate: how many times wider its bounds are away from them.
OFF_LINE_WIDENING = "off_line_widening"
# A fact of a model whose rig is known: the bed's area under the heap, which turns a volume into a height.
SOURCE_AREA = "source_area_m2"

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
# Runs often move several inputs together, so a query must also resemble them in all six at once.
CHUTE_SPEED = Target(
    PEAK_SPEED.name, tuple(Feature(field.name, log=False) for field in _INPUTS), log=False, joint_range=True
)


def _refuse_field_sizes(columns: Columns, findings: Findings) -> Columns:
    for name, (limit, unit) in _LABORATORY_LIMITS.items():
        findings.refuse(
            columns[name] > limit,
            "wrong_task",
            name,
            f"{{}} {unit} is field-sized: this task is for laboratory chutes, up to {limit} {unit}. "
            "For a real slope, use front-velocity.",
            columns[name],
        )
    return {}


def _departure(columns: Columns) -> Array:
    """Return how far each row is from the line of the printed runs: 0 on it, and 1 from a whole step away."""
    along = (np.array([columns[name] for name in _RUN_LINE]) - _LINE_START) / (_LINE_END - _LINE_START)
    steps: Array = _LINE_STEPS * (along[:-1].max(axis=0) - along.min(axis=0))
    return np.minimum(steps, 1.0)


def _within_gravity(speed: Band, query: Query, source_area_m2: float) -> Band:
    """Limit an out-of-range speed to that of a free fall from the top of the heap.

    The heap can push its front faster than that, so the upper bound stops only at the speed of the tip
    of a frictionless dam break (Ritter's solution), whose energy head is twice the heap's height.
    """
    columns = query.columns
    drop = columns["slope_length_m"] * np.sin(np.radians(columns["slope_angle_deg"]))
    height = columns["slide_volume_m3"] / source_area_m2
    energy_heads = np.array([drop + height, drop + 2 * height])
    free_fall, tip = np.where(query.findings.in_range, np.inf, np.sqrt(2 * GRAVITY * energy_heads))
    excess = np.maximum(speed.value - free_fall, 0.0)
    return Band(speed.value - excess, np.maximum(speed.low - excess, 0.0), np.minimum(speed.high, tip))


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    speed = model.estimate(query)[CHUTE_SPEED.name].band()
    if isinstance(widest := model.manifest.facts.get(OFF_LINE_WIDENING), float):
        reach = (speed.high - speed.value) * (1 + (widest - 1) * _departure(query.columns))
        speed = Band(speed.value, np.maximum(speed.value - reach, 0.0), speed.value + reach)
    if isinstance(area := model.manifest.facts.get(SOURCE_AREA), float):
        speed = _within_gravity(speed, query, area)
    return {PEAK_SPEED.name: speed}


FRONT_VELOCITY_CHUTE = Task(
    name="front-velocity-chute",
    title="Front velocity in a laboratory chute",
    summary="The speed of a granular front down a chute of a few metres. It suits no real slope.",
    inputs=_INPUTS,
    outputs=(replace(PEAK_SPEED, meaning="Greatest speed of the grains' front on its way to the foot."),),
    headline=("front_velocity_m_s",),
    laboratory=True,
    default_model="slide-or-roll",
    derive=_refuse_field_sizes,
    targets=(CHUTE_SPEED,),
    conclude=_conclude,
    trends=(
        Trend("slope_angle_deg", PEAK_SPEED.name),
        Trend("static_friction", PEAK_SPEED.name, falls=True),
        Trend("rolling_friction", PEAK_SPEED.name, falls=True),
        Trend("slope_length_m", PEAK_SPEED.name),
    ),
)
