"""`front-velocity` along a surveyed profile: the speed at each point, and where the slide stops.

The slide follows the model's law of runout or, if the user gives a friction, moves as a plain block.
"""

from dataclasses import replace

import numpy as np

from runout.core.errors import InvalidInputError, refusal
from runout.core.fields import Array, Band, Columns, Indices, Quantity
from runout.core.findings import Findings
from runout.core.model import Model, Query
from runout.core.task import DISTANCE, ELEVATION, Ground, Profile, Task, Traced
from runout.hazards.velocity.fields import (
    FLOW_DEPTH,
    FRICTION,
    MATERIAL,
    PEAK_SPEED,
    RELEASE,
    RHEOLOGY,
    TURBULENCE,
    VELOCITY_CLASS,
    VOLUME,
)
from runout.hazards.velocity.laws import mobility_by
from runout.hazards.velocity.physics import (
    Motion,
    Track,
    own_length,
    slide_as_block,
    slide_to_travel_line,
    velocity_class,
)
from runout.hazards.velocity.slope import drag_given, eased_on_cliffs, flag_gentle_slope, warn_of_no_spread
from runout.hazards.velocity.spread import (
    MEDIAN,
    bounds,
    drag_scenarios,
    margin_scenarios,
    material_codes,
    normal_deviate,
    usual_turbulence,
)

# Large enough to leave no trace in float64, so that one formula serves both rheologies.
_NO_DRAG = 1e30
# A survey in kilometres that is read as metres is a few metres long, and may be a sheer wall from end to end.
_SHORTEST_SURVEY_M = 10.0
_STEEPEST_SURVEY = 10.0


def trace(query: Query, model: Model, ground: Ground) -> Traced:
    """Return the speed and arrival time at each surveyed point, the peak speed, and where the slide stops."""
    columns = query.columns
    release = _release(columns, ground)
    track = Track.below(release, ground)
    _flag_implausible_survey(query, ground)
    by_law = np.isnan(columns[FRICTION.name]).all()
    motion = _by_law(query, model, track) if by_law else _by_friction(query, track)

    runout = bounds(motion.stop[:, None])
    query.findings.warn(
        np.array([np.isinf(motion.stop).any()]),
        "leaves_profile",
        None,
        "The slide may still be moving at the last point, and could be faster beyond it. A null stopping "
        "distance or bound lies past the end of the survey: extend it.",
    )
    peak = bounds(motion.speed.max(axis=1, keepdims=True))
    whole: dict[str, Array | Band] = {
        PEAK_SPEED.name: peak,
        "stop_distance_m": runout.through(lambda distance: distance + release),
        "runout_m": runout,
        "drop_height_m": np.maximum(np.interp(runout.value, track.distance, track.fall), 0.0),
        VELOCITY_CLASS.name: velocity_class(peak.value),
    }
    nodes = np.searchsorted(track.distance, ground.distance - release)
    above_release = ground.distance < release
    along = {"velocity_at_distance_m_s": motion.speed, "arrival_time_s": motion.times(track)}
    return Traced(
        whole, {name: bounds(np.where(above_release, np.nan, at[:, nodes])) for name, at in along.items()}
    )


def _release(columns: Columns, ground: Ground) -> float:
    first, last = ground.distance[[0, -1]]
    release = float(np.nan_to_num(columns[RELEASE.name][0], nan=first))
    if not first <= release < last:
        message = f"{release:.12g} is not on the survey: it must be from {first:.12g} to below {last:.12g} m."
        raise refusal("contradictory", RELEASE.name, message)
    return release


def _flag_implausible_survey(query: Query, ground: Ground) -> None:
    length = np.ptp(ground.distance, keepdims=True)
    least = np.fmax(own_length(query.columns[VOLUME.name]), _SHORTEST_SURVEY_M)
    query.findings.flag_out_of_range(
        (length < least) | (np.ptp(ground.elevation) > _STEEPEST_SURVEY * length),
        DISTANCE.name,
        "The whole survey is {} m long, too short for this slide or for its own fall. "
        "Check that its distances are in metres, not kilometres.",
        length,
    )


def _drag(columns: Columns, material: Indices, usual_turbulence: Array, deviate: Array) -> Array:
    coulomb = RHEOLOGY.rows(columns, "coulomb")
    return np.where(coulomb, _NO_DRAG, drag_scenarios(columns, material, usual_turbulence, deviate))


def _by_law(query: Query, model: Model, track: Track) -> Motion:
    # A bump or a scarp shorter than the slide itself can neither hold it nor set it off.
    size = float(own_length(query.columns[VOLUME.name])[0])
    foot = track.steepest_descent(size)
    gradient = track.fall[foot] / track.distance[foot]
    if gradient <= 0:
        raise InvalidInputError(
            f"The ground does not fall below the release, beyond the slide's own length "
            f"({size:.0f} m). Survey from the top down, or set {RELEASE.name}."
        )
    drop, slope_deg = track.fall.max(keepdims=True), np.degrees(np.arctan([gradient]))
    slope = {"drop_height_m": drop, "slope_angle_deg": slope_deg}
    mobility = mobility_by(model, replace(query, columns=query.columns | slope))
    deviate = normal_deviate(query.level)
    margin, margin_by_law = margin_scenarios(mobility, drop / gradient, deviate)
    flag_gentle_slope(query.findings, None, slope_deg, mobility, margin[MEDIAN], margin_by_law)
    # Every candidate's scenarios run along the one track, with the median first.
    friction = (gradient * np.exp(-margin)).reshape(-1, 1)

    in_the_way = (track.fall < friction[MEDIAN] * track.distance) & (track.distance >= size)
    query.findings.warn(
        in_the_way[:foot].any(keepdims=True),
        "gentle_start",
        RELEASE.name,
        "The ground just below the release is too gentle to move on. The slide is assumed to cross it, "
        "to the steeper ground beyond. Check that the release is where you mean it to be.",
    )
    drag = _drag(query.columns, mobility.material, mobility.turbulence, deviate)
    drag = eased_on_cliffs(query, mobility, drag, slope_deg).reshape(-1, 1)
    return slide_to_travel_line(track, friction, drag, foot)


def _by_friction(query: Query, track: Track) -> Motion:
    columns = query.columns
    friction, material = columns[FRICTION.name], material_codes(columns)
    if track.drive(friction)[0] <= 0:
        message = (
            f"This friction holds the block at the release, where the ground's gradient is "
            f"{track.fall[1] / track.distance[1]:.3g}. Give a lower one, leave it out, "
            f"or move {RELEASE.name}."
        )
        raise refusal("contradictory", FRICTION.name, message)
    query.findings.warn(
        np.array([True]),
        "block_runout",
        FRICTION.name,
        "With a friction given, this is a plain sliding block, and no model of runout takes part. Real "
        "slides often run much farther than a block: leave the friction out for the runout of real events.",
    )
    warn_of_no_spread(query.findings, RHEOLOGY.rows(columns, "coulomb") | drag_given(columns))
    drag = _drag(columns, material, usual_turbulence(material), normal_deviate(query.level))
    return slide_as_block(track, friction, drag)


def _refuse_contradictions(columns: Columns, findings: Findings) -> Columns:
    coulomb = RHEOLOGY.rows(columns, "coulomb")
    given = {field: ~np.isnan(columns[field.name]) for field in (VOLUME, FRICTION, TURBULENCE, FLOW_DEPTH)}
    findings.refuse(
        ~given[VOLUME] & ~(given[FRICTION] & (given[FLOW_DEPTH] | coulomb)),
        "missing",
        VOLUME.name,
        f"A value is required, unless {FRICTION.name} is given with {FLOW_DEPTH.name} or rheology coulomb.",
    )
    for field in (TURBULENCE, FLOW_DEPTH):
        message = "A coulomb block has no drag. Leave this out, or use rheology voellmy."
        findings.refuse(coulomb & given[field], "contradictory", field.name, message)
    return {}


ALONG_PROFILE = Profile(
    whole=Task(
        name="front-velocity-profile",
        title="Landslide speed along a surveyed profile",
        summary="Speed and arrival time at each point of a survey, and where the slide stops.",
        inputs=(
            replace(
                VOLUME, required=False, meaning="Volume of the slide. Needed unless a friction is given."
            ),
            MATERIAL,
            RELEASE,
            replace(FRICTION, meaning="Basal friction. If given, the slide is a plain block to its stop."),
            TURBULENCE,
            FLOW_DEPTH,
            RHEOLOGY,
        ),
        outputs=(
            PEAK_SPEED,
            Quantity(
                "stop_distance_m", "m", "Where on the survey it stops; null past its end.", optional=True
            ),
            Quantity("runout_m", "m", "Horizontal distance from the release to the stop.", optional=True),
            Quantity(
                "drop_height_m", "m", "Fall from the release to the stop.", interval=False, optional=True
            ),
            VELOCITY_CLASS,
        ),
        headline=("stop_distance_m", PEAK_SPEED.name),
        verdict=VELOCITY_CLASS.name,
        default_model=None,
        derive=_refuse_contradictions,
    ),
    points=Task(
        name="front-velocity-point",
        title="A point of the survey",
        summary="Points above the release have no speed and no time.",
        inputs=(DISTANCE, ELEVATION),
        outputs=(
            Quantity("velocity_at_distance_m_s", "m/s", "Speed here; 0 beyond the stop.", optional=True),
            Quantity("arrival_time_s", "s", "Time from release; null beyond the stop.", optional=True),
        ),
        default_model=None,
    ),
    example=((0, 1900), (400, 1560), (900, 1240), (1500, 1090), (2200, 1040), (3500, 1020), (6000, 1000)),
    stop="stop_distance_m",
    trace=trace,
)
