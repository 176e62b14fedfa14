"""The inputs and outputs that the velocity tasks share."""

from dataclasses import replace

from runout.core.fields import Category, Choice, Number, Quantity
from runout.core.task import DISTANCE
from runout.hazards.velocity.physics import VELOCITY_CLASSES, velocity_class

VOLUME = Number(
    "slide_volume_m3", "m3", "Volume of the slide.", example=5e6, maximum=1e13, aliases=("volume",)
)
MATERIAL = Choice(
    "material",
    ("rock", "dry_debris", "wet_debris", "debris_flow", "soil"),
    "What moves: rock or ice, a dry or wet debris avalanche, a debris flow (or any slide that may liquefy), "
    "or a shallow soil slide. Left out, the bounds span every material that fits the volume.",
    example="rock",
    required=False,
)
SLOPE_ANGLE = Number(
    "slope_angle_deg",
    "deg",
    "Mean inclination of the slope, from the release to its foot. For soil, the slope at the source.",
    example=35,
    maximum=90,
    aliases=("slope",),
)
FRICTION = Number(
    "friction_coefficient",
    "1",
    "Basal friction on the slope: it sets the speed, but not the runout. Left out, it is drop over runout.",
    example=None,
    maximum=5,
    minimum_allowed=True,
    required=False,
)
TURBULENCE = Number(
    "turbulence_m_s2",
    "m/s2",
    "Turbulence coefficient of the Voellmy block. Left out, it spans the material's usual values.",
    example=None,
    maximum=1e12,
    required=False,
)
FLOW_DEPTH = Number(
    "flow_depth_m",
    "m",
    "Depth of the moving mass. Left out, it is a twentieth of the volume's cube root, within a factor of 2.",
    example=None,
    maximum=2000,
    required=False,
)
RELEASE = replace(
    DISTANCE,
    name="release_distance_m",
    meaning="Where on the survey the top of the release lies. Left out, it is the first point.",
    example=None,
    required=False,
    aliases=(),
)
RHEOLOGY = Choice(
    "rheology",
    ("voellmy", "coulomb"),
    "Friction and turbulent drag (voellmy, if left out), or friction alone (coulomb).",
    example=None,
    required=False,
)

PEAK_SPEED = Quantity("front_velocity_m_s", "m/s", "Peak speed of the slide's front.")
VELOCITY_CLASS = Category(
    "velocity_class",
    VELOCITY_CLASSES,
    "Class of the peak speed (Cruden and Varnes).",
    classify=lambda outputs: velocity_class(outputs[PEAK_SPEED.name]),
    sentences=tuple(
        f"The slide is {name.replace('_', ' ')} (Cruden and Varnes), at about {{{PEAK_SPEED.name}}}."
        for name in VELOCITY_CLASSES
    ),
)
