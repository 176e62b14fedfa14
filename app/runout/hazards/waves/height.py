"""The task `wave-height`: from a slide as it meets the water to the wave, its run-up and overtopping."""

from runout.core.fields import Quantity
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend
from runout.hazards.waves.coherence import conclude_wave
from runout.hazards.waves.fields import (
    AMPLITUDE,
    DENSITY,
    DISTANCE,
    DISTANT_HEIGHT,
    FREEBOARD,
    HEIGHT,
    IMPACT_ANGLE,
    IMPACT_VELOCITY,
    OVERTOPPING,
    PERIOD,
    RUNUP,
    SETTING,
    SLIDE_TYPE,
    TESTED_BODIES,
    THICKNESS,
    VOLUME,
    WATER_BODY,
    WAVE_OUTPUTS,
    WIDTH,
)
from runout.hazards.waves.impact import (
    FROUDE,
    LATERAL_LOSS,
    LENGTH_SCALE,
    OFF_AXIS,
    REACH,
    RELATIVE_MASS,
    RELATIVE_THICKNESS,
    RELATIVE_WIDTH,
    SLIDE,
    TIME_SCALE,
    derive_impact,
)
from runout.hazards.waves.vaw import VAW

# Repeats of one flume test differ by about this much.
SCATTER = 0.12
_ANGLE = Feature(IMPACT_ANGLE.name, log=False)


def wave_target(output: Quantity, water_body: str, slide_type: str) -> Target:
    """Return the target for one measure of the wave, for one kind of slide in one kind of water."""
    features: tuple[Feature, ...] = SLIDE
    checked: tuple[Feature, ...] = (RELATIVE_WIDTH,)
    # Only the granular channel tests vary the angle. Elsewhere the length scale carries its trend.
    if (water_body, slide_type) == ("channel", "granular"):
        features += (_ANGLE,)
    else:
        checked += (_ANGLE,)
    if output is DISTANT_HEIGHT:
        features += (REACH,)
        if water_body == "basin":
            features, checked = (*features, LATERAL_LOSS), (*checked, OFF_AXIS)
    return Target(
        output.name,
        features,
        when={WATER_BODY.name: water_body, SLIDE_TYPE.name: slide_type},
        per=TIME_SCALE if output is PERIOD else LENGTH_SCALE,
        also_checked=checked,
        joint_range=water_body == "channel",
    )


def growth_with(*inputs: str) -> tuple[Trend, ...]:
    """Promise that more of these inputs never gives a smaller wave, beyond the tests' own scatter."""
    sizes = (HEIGHT, AMPLITUDE, DISTANT_HEIGHT)
    # Run-up grows faster than the crest, and so does any dip in it.
    slacks = {size.name: SCATTER for size in sizes} | {RUNUP.name: 1.5 * SCATTER}
    return tuple(Trend(name, output, slack=slack) for name in inputs for output, slack in slacks.items())


WAVE_HEIGHT = Task(
    name="wave-height",
    title="Impulse wave",
    summary="The wave that a slide raises in a lake or reservoir, its run-up, and whether it overtops a dam.",
    inputs=(IMPACT_VELOCITY, THICKNESS, WIDTH, VOLUME, DENSITY, IMPACT_ANGLE, *SETTING),
    outputs=WAVE_OUTPUTS,
    headline=("runup_m", "wave_height_at_distance_m", "wave_height_m"),
    verdict="overtops",
    revision=2,
    default_model="flume",
    derive=derive_impact,
    targets=tuple(
        wave_target(output, water_body, slide_type)
        for output in (HEIGHT, AMPLITUDE, PERIOD, DISTANT_HEIGHT)
        for water_body in TESTED_BODIES
        for slide_type in SLIDE_TYPE.labels
    ),
    conclude=conclude_wave,
    equations=(VAW,),
    # The manual's. The width counts in a basin, and the decay lies between a channel's and a basin's.
    exponents={
        FROUDE.name: 0.8,
        RELATIVE_THICKNESS.name: 0.4,
        RELATIVE_MASS.name: 0.2,
        RELATIVE_WIDTH.name: 0.6,
        REACH.name: -0.5,
    },
    trends=(
        *growth_with(IMPACT_VELOCITY.name, THICKNESS.name, VOLUME.name),
        Trend(DISTANCE.name, DISTANT_HEIGHT.name, falls=True, slack=SCATTER),
        Trend(FREEBOARD.name, OVERTOPPING.name, falls=True),
    ),
)
