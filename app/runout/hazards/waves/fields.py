"""The inputs and outputs that the wave tasks share."""

from functools import partial

import numpy as np

from runout.core.fields import DIMENSIONLESS, Array, Category, Choice, Columns, Number, Quantity

IMPACT_VELOCITY = Number(
    "impact_velocity_m_s",
    "m/s",
    "Speed of the slide as it meets the water.",
    example=35,
    maximum=300,
    aliases=("slide velocity", "impact speed"),
)
THICKNESS = Number(
    "slide_thickness_m",
    "m",
    "Greatest thickness of the slide as it meets the water.",
    example=12,
    maximum=3000,
)
WIDTH = Number(
    "slide_width_m",
    "m",
    "Width of the slide. In a channel, the channel's width if the slide is narrower.",
    example=80,
    maximum=100_000,
)
VOLUME = Number(
    "slide_volume_m3",
    "m3",
    "Bulk volume of the slide, pores included. Or its intact volume, with the intact rock's density.",
    example=60_000,
    maximum=1e13,
)
IMMERSED_VOLUME = Number(
    "immersed_volume_m3",
    "m3",
    "Only the part of the slide that is under water as the wave forms, not the whole slide.",
    example=0.0005,
    maximum=VOLUME.maximum,
)
DENSITY = Number(
    "slide_density_kg_m3",
    "kg/m3",
    "Bulk density of the slide, pores included.",
    example=1700,
    # Fresh snow is heavier, so a smaller number is in t/m3.
    minimum=20,
    maximum=10_000,
    aliases=("bulk density",),
)
IMPACT_ANGLE = Number(
    "impact_angle_deg",
    "deg",
    "Angle of the slide's path to the horizontal at the water.",
    example=45,
    maximum=90,
)
DEPTH = Number(
    "water_depth_m",
    "m",
    "Still-water depth where the slide enters.",
    example=40,
    maximum=11_000,
    aliases=("still water depth",),
)
SLOPE_ANGLE = Number(
    "slope_angle_deg", "deg", "Angle of the slope down to the water.", example=40, maximum=90
)
SLIDE_TYPE = Choice(
    "slide_type",
    ("granular", "block"),
    "granular: debris or broken rock. block: a mass that enters in one piece.",
    example="granular",
)
TESTED_BODIES = ("channel", "basin")
WATER_BODY = Choice(
    "water_body",
    # Trained models read these labels by position, so a new one goes last.
    (*TESTED_BODIES, "lake"),
    "lake: a real lake or reservoir, with bounds that span the other two. "
    "channel: the wave cannot spread sideways. basin: it spreads freely in arcs.",
    example="channel",
)
DIRECTION = Number(
    "direction_deg",
    "deg",
    "In a basin or a lake, the angle from the slide's axis to the place of interest. "
    "If left out, 0: the worst case.",
    example=None,
    minimum=-90,
    maximum=90,
    minimum_allowed=True,
    required=False,
)
DISTANCE = Number(
    "distance_m",
    "m",
    "Distance from the impact to the place of interest. If left out, run-up is that of the highest wave.",
    example=600,
    maximum=1e6,
    minimum_allowed=True,
    required=False,
)
SHORE_SLOPE = Number(
    "shore_slope_deg",
    "deg",
    "Slope of the shore or the dam's face at that place; 90 for a wall. Run-up needs it.",
    example=35,
    maximum=90,
    required=False,
)
FREEBOARD = Number(
    "freeboard_m",
    "m",
    "Height of the dam's crest above still water. Overtopping needs it, and the shore's slope.",
    example=22,
    maximum=5000,
    minimum_allowed=True,
    required=False,
)
# Where the wave goes, and what it meets there.
SETTING = (DEPTH, SLIDE_TYPE, WATER_BODY, DIRECTION, DISTANCE, SHORE_SLOPE, FREEBOARD)

# A wave is refused because it is too large for any trend, so a refused sample ranks above all the others.
_size = partial(Quantity, worst=np.inf)

HEIGHT = _size("wave_height_m", "m", "Greatest height from trough to crest; in a basin, at the source.")
AMPLITUDE = _size("wave_amplitude_m", "m", "Greatest height of a crest above still water.")
PERIOD = Quantity("wave_period_s", "s", "Period of the highest wave.")
DISTANT_HEIGHT = _size(
    "wave_height_at_distance_m", "m", "Height of the first wave at distance_m.", optional=True
)
DISTANT_AMPLITUDE = _size(
    "wave_amplitude_at_distance_m",
    "m",
    "The crest that runs up at distance_m. In a basin it may be the second, above the first wave's height.",
    optional=True,
)
DISTANT_PERIOD = Quantity(
    "wave_period_at_distance_s", "s", "Period of the first wave at distance_m.", interval=False, optional=True
)
CELERITY = Quantity("wave_speed_m_s", "m/s", "Speed of the highest crest.", interval=False)
SOURCE_EXTENT = Quantity(
    "source_extent_m",
    "m",
    "How far the source zone reaches towards the place of interest. Inside it, the highest wave applies.",
    interval=False,
)
IMPULSE = Quantity("impulse_product", DIMENSIONLESS, "Heller and Hager's parameter P.", interval=False)
RUNUP = _size("runup_m", "m", "How high above still water the wave climbs the shore.", optional=True)
MANUAL_RUNUP = _size(
    "manual_runup_m",
    "m",
    "The run-up by the VAW manual, against which authorities check a dam. In a lake, the larger of a "
    "channel's and a basin's.",
    interval=False,
    optional=True,
)
ARRIVAL = Quantity(
    "wave_arrival_s",
    "s",
    "Time from the impact until the first crest reaches distance_m, at wave_speed_m_s. It errs early.",
    interval=False,
    optional=True,
)
OVERTOPPING = Quantity(
    "overtopping_probability",
    DIMENSIONLESS,
    "Probability that the run-up passes the freeboard. It is never below what the tests can show, 0.01 to "
    "0.04, nor below 0.05 out of range. Null from a model that has no intervals.",
    interval=False,
    optional=True,
    worst=1.0,
    is_probability=True,
)
# A dam is cleared only below this probability: the tail above a 90% interval.
ACCEPTED_PROBABILITY = 0.05


def _sampled_verdict(case: Columns) -> Array:
    """A sampled run-up that stays under the freeboard is a `no` only if its case's prediction is one too."""
    cleared = case[OVERTOPPING.name] < ACCEPTED_PROBABILITY
    return np.asarray(np.maximum(2 * np.heaviside(case[RUNUP.name] - case[FREEBOARD.name], 0.0), ~cleared))


OVERTOPS = Category(
    "overtops",
    ("no", "possibly", "yes"),
    "Yes if the best estimate of the run-up passes the freeboard. No only in range, with the upper bound and "
    "manual_runup_m under the freeboard, and a probability under 0.05. Otherwise possibly.",
    optional=True,
    classify=_sampled_verdict,
    sentences=(
        "The wave does not overtop a freeboard of {freeboard_m}.",
        "The wave may overtop a freeboard of {freeboard_m}.",
        "The wave overtops a freeboard of {freeboard_m}.",
    ),
)
WAVE_OUTPUTS = (
    HEIGHT,
    AMPLITUDE,
    PERIOD,
    DISTANT_HEIGHT,
    DISTANT_AMPLITUDE,
    DISTANT_PERIOD,
    RUNUP,
    MANUAL_RUNUP,
    OVERTOPPING,
    OVERTOPS,
    ARRIVAL,
    CELERITY,
    SOURCE_EXTENT,
    IMPULSE,
)
