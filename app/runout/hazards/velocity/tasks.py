"""The velocity tasks: real slopes here, and the laboratory chute beside them."""

from runout.core.fields import Number, Quantity
from runout.core.task import Task, Trend
from runout.hazards.velocity.chute import FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.fields import (
    FLOW_DEPTH,
    FRICTION,
    MATERIAL,
    PEAK_SPEED,
    SLOPE_ANGLE,
    TURBULENCE,
    VELOCITY_CLASS,
    VOLUME,
)
from runout.hazards.velocity.laws import SCHEIDEGGER, TARGETS, learned_mobility
from runout.hazards.velocity.profile import ALONG_PROFILE
from runout.hazards.velocity.slope import descend, refuse_holding_friction

FRONT_VELOCITY = Task(
    name="front-velocity",
    title="Landslide speed and runout",
    summary="How far and how fast a landslide or debris flow travels if it fails, and when it arrives.",
    inputs=(
        VOLUME,
        Number(
            "drop_height_m",
            "m",
            "Fall from the top of the release to the ground where the slide comes to rest.",
            example=800,
            maximum=10_000,
            aliases=("drop", "fall_height"),
        ),
        SLOPE_ANGLE,
        MATERIAL,
        Number(
            "distance_m",
            "m",
            "Horizontal distance from the top of the release to a place of interest.",
            example=1500,
            maximum=1e6,
            minimum_allowed=True,
            required=False,
        ),
        FRICTION,
        TURBULENCE,
        FLOW_DEPTH,
    ),
    outputs=(
        PEAK_SPEED,
        Quantity(
            "runout_m", "m", "Horizontal distance from the top of the release to the deposit's far end."
        ),
        Quantity(
            "velocity_at_distance_m_s", "m/s", "Speed at distance_m; 0 beyond the runout.", optional=True
        ),
        Quantity(
            "arrival_time_s",
            "s",
            "Time from release to distance_m; null beyond the runout.",
            optional=True,
            time_to="distance_m",
        ),
        VELOCITY_CLASS,
    ),
    headline=("front_velocity_m_s",),
    verdict="velocity_class",
    default_model="mobility",
    revision=2,
    derive=refuse_holding_friction,
    targets=TARGETS,
    conclude=lambda query, model: descend(query, learned_mobility(query, model)),
    equations=(SCHEIDEGGER,),
    profile=ALONG_PROFILE,
    trends=(
        Trend("slide_volume_m3", "runout_m"),
        Trend("slide_volume_m3", "front_velocity_m_s"),
        Trend("drop_height_m", "runout_m"),
        Trend("drop_height_m", "front_velocity_m_s"),
        Trend("slope_angle_deg", "front_velocity_m_s"),
    ),
)

TASKS = (FRONT_VELOCITY, FRONT_VELOCITY_CHUTE)
