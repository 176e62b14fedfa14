"""A slide down a straight slope and out over the ground below, to the runout that a law gives it."""

import numpy as np

from runout.core.fields import Array, Band, Columns, Mask, some
from runout.core.findings import Findings
from runout.core.model import Outputs, Query
from runout.hazards.velocity.fields import MATERIAL
from runout.hazards.velocity.physics import (
    own_length,
    squared_speed_from_rest,
    time_from_rest,
    velocity_class,
)
from runout.hazards.velocity.spread import (
    AIRBORNE_DEG,
    MEDIAN,
    Mobility,
    airborne_drag,
    drag_scenarios,
    margin_scenarios,
    normal_deviate,
    shortened_foot,
)

# Loose debris stands at up to about this angle, so no steeper slope is gentle, whatever a law of runout says.
STEEPEST_REPOSE_DEG = 40.0
_INPUTS = ("slide_volume_m3", "drop_height_m", "slope_angle_deg", "distance_m")
_BLOCK = ("friction_coefficient", "turbulence_m_s2", "flow_depth_m")


def refuse_holding_friction(columns: Columns, findings: Findings) -> Columns:
    """Refuse a friction that would hold the slide in place, since every answer assumes that it fails."""
    gradient = np.tan(np.radians(columns["slope_angle_deg"]))
    findings.refuse(
        columns["friction_coefficient"] >= gradient,
        "contradictory",
        "friction_coefficient",
        "This friction holds the slide in place, but every answer assumes that the slope fails. "
        "Give one below the slope's gradient of {}, or leave it out.",
        gradient.round(3),
    )
    return {}


def descend(query: Query, mobility: Mobility) -> Outputs:
    """Return the outputs of `front-velocity`: speeds and times that agree with the runout of `mobility`.

    On the slope the slide is a Voellmy block, fastest at the foot. Such a block would stop far short of
    real deposits, so from there the slide slows evenly, to rest at its runout.
    """
    findings, bounds = query.findings, mobility.bounds
    columns = {name: query.columns[name][mobility.rows] for name in (*_INPUTS, *_BLOCK)}
    drop, angle = columns["drop_height_m"], np.radians(columns["slope_angle_deg"])
    sine, cosine = np.sin(angle), np.cos(angle)
    length = drop / sine
    foot = length * cosine

    deviate = normal_deviate(query.level)
    if deviate.ndim:
        deviate = deviate[mobility.rows]
    margin, margin_by_law = margin_scenarios(mobility, foot, deviate)
    slope_deg = query.columns["slope_angle_deg"]
    flag_gentle_slope(findings, "slope_angle_deg", slope_deg, mobility, margin[MEDIAN], margin_by_law)
    drag = drag_scenarios(columns, mobility.material, mobility.turbulence, deviate)
    drag = eased_on_cliffs(query, mobility, drag, slope_deg)
    drive = -sine * np.expm1(-margin)
    friction = columns["friction_coefficient"]
    if some(friction_given := ~np.isnan(friction)):
        drive = np.where(friction_given, sine - friction * cosine, drive)
        warn_of_no_spread(findings, (friction_given & drag_given(columns))[: mobility.size])
    if some(mobility.knows_slope):
        foot = foot * shortened_foot(mobility, margin)
        length = np.hypot(drop, foot)
        cosine = foot / length

    reach = foot * np.exp(margin)
    runout, peak = bounds(reach), bounds(np.sqrt(squared_speed_from_rest(drive, drag, length)))
    _flag_small_distances(query, runout.value)
    outputs: dict[str, Array | Band] = {
        "front_velocity_m_s": peak,
        "runout_m": runout,
        "velocity_class": velocity_class(peak.value),
    }
    distance = columns["distance_m"]
    if np.isnan(distance).all():
        return outputs

    on_slope = np.minimum(distance / cosine, length)
    past_foot = np.maximum(distance - foot, 0.0)
    slope_speed = np.sqrt(squared_speed_from_rest(drive, drag, on_slope))
    speed = slope_speed * np.sqrt(np.maximum(1 - past_foot / (foot * np.expm1(margin)), 0.0))
    time = time_from_rest(drive, drag, on_slope)
    time += np.where(past_foot > 0, 2 * past_foot / (slope_speed + speed), 0.0)
    time[distance > reach] = np.inf
    findings.warn(
        query.columns["distance_m"] > runout.value,
        "beyond_runout",
        "distance_m",
        "The median slide stops at {} m, short of this distance, but half of all slides go farther. "
        "Read runout_m_high, velocity_at_distance_m_s_high and arrival_time_s_low.",
        runout.value,
    )
    return outputs | {"velocity_at_distance_m_s": bounds(speed), "arrival_time_s": bounds(time)}


def _flag_small_distances(query: Query, runout: Array) -> None:
    """Flag distances that are small beside the slide's own size, since it is treated as a point."""
    size, distance = own_length(query.columns["slide_volume_m3"]), query.columns["distance_m"]
    query.findings.flag_out_of_range(
        runout < size,
        "drop_height_m",
        "A runout of {} m is less than the slide's own size. So large a slide with so small a drop spreads "
        "farther than its law of runout says.",
        runout,
    )
    query.findings.flag_out_of_range(
        (distance > 0) & (distance < size / 2),
        "distance_m",
        "A distance of {} m lies inside the slide's own source. Check that it is in metres, not kilometres.",
        distance,
    )


def eased_on_cliffs(query: Query, mobility: Mobility, drag: Array, slope_deg: Array) -> Array:
    """Return `drag`, adjusted on slopes so steep that the slide leaves the ground, and warn of those.

    Turbulent drag comes from the bed, and would hold a falling rock to a fraction of its real speed.
    """
    steep = (slope_deg > AIRBORNE_DEG[0]) & np.isnan(query.columns["turbulence_m_s2"])
    if not some(steep):
        return drag
    query.findings.warn(
        steep,
        "airborne",
        None,
        "On a slope this steep the slide is taken to leave the ground, in part or whole, so its speed nears "
        "that of a free fall. Give turbulence_m_s2 for a flow that keeps to its bed.",
    )
    return airborne_drag(drag, (steep * np.interp(slope_deg, AIRBORNE_DEG, (0.0, 1.0)))[mobility.rows])


def drag_given(columns: Columns) -> Mask:
    """Mark the rows that give both the turbulence and the depth."""
    return ~np.isnan(columns["turbulence_m_s2"] * columns["flow_depth_m"])


def flag_gentle_slope(
    findings: Findings, field: str | None, slope_deg: Array, mobility: Mobility, margin: Array, by_law: Array
) -> None:
    """Warn where assuming motion has changed the median, and flag where the law alone would give none.

    With the material left out, either must hold for every material. The warning does not wait for a debris
    flow's to hold, since the median is never a flow's.
    """
    if not some(conditioned := margin > by_law):
        return
    gentle = slope_deg < STEEPEST_REPOSE_DEG
    supposed_flow = mobility.material == MATERIAL.code("debris_flow")
    supposed_flow[: mobility.size] = False
    findings.warn(
        gentle & mobility.for_every_material(conditioned | supposed_flow),
        "gentle_slope",
        field,
        "The slope is near or below the travel angle of such slides. The answer assumes that it "
        "fails all the same, with a friction low enough to move. It says nothing about stability.",
    )
    findings.flag_out_of_range(
        gentle & mobility.for_every_material(by_law <= 0),
        field,
        "Most such slides come to rest on ground as gentle as this.",
    )


def warn_of_no_spread(findings: Findings, rows: Mask) -> None:
    """Warn that the bounds of these rows have no width, so that they are not read as certainty."""
    findings.warn(
        rows,
        "no_spread",
        None,
        "Every parameter of the block was given, so the bounds of its peak speed have no width. "
        "They leave out the error of treating a flow as a block, which tends to be too slow.",
    )
