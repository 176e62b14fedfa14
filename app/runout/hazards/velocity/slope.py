"""A slide down a straight slope and out over the ground below, to the runout that a law gives it."""

import numpy as np

from runout.core.arrays import Array, Band, Columns, Mask
from runout.core.findings import Findings
from runout.core.model import Outputs, Query
from runout.hazards.velocity.physics import squared_speed_from_rest, time_from_rest, velocity_class
from runout.hazards.velocity.spread import (
    AIRBORNE_DEG,
    airborne_drag,
    bounds,
    drag_scenarios,
    margin_scenarios,
    normal_deviate,
)


def refuse_holding_friction(columns: Columns, findings: Findings) -> Columns:
    """Every answer assumes that the slope fails, which a friction above its gradient contradicts."""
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


def descend(query: Query, runout: Band) -> Outputs:
    """Speeds and times that agree with a runout.

    On the slope the slide is a Voellmy block, fastest at the foot. Such a block would stop far short of
    real deposits, so from there the slide slows evenly, to rest at its runout.
    """
    columns, findings = query.columns, query.findings
    angle = np.radians(columns["slope_angle_deg"])
    sine, cosine = np.sin(angle), np.cos(angle)
    length = columns["drop_height_m"] / sine
    foot = length * cosine

    deviate = normal_deviate(query.level)
    margin, margin_by_law = margin_scenarios(runout, foot, deviate)
    flag_gentle_slope(findings, "slope_angle_deg", margin[0], margin_by_law)
    drag = eased_on_cliffs(query, drag_scenarios(columns, deviate), columns["slope_angle_deg"])
    drive = -sine * np.expm1(-margin)
    friction = columns["friction_coefficient"]
    if (friction_given := ~np.isnan(friction)).any():
        drive = np.where(friction_given, sine - friction * cosine, drive)
        warn_of_no_spread(findings, friction_given & drag_given(columns))

    reach = foot * np.exp(margin)
    findings.flag_out_of_range(
        reach[0] ** 3 < columns["slide_volume_m3"],
        "drop_height_m",
        "A runout of {} m is less than the slide's own size. So large a slide with so small a drop spreads "
        "farther than its law of runout says.",
        reach[0],
    )
    peak = bounds(np.sqrt(squared_speed_from_rest(drive, drag, length)))
    outputs: dict[str, Array | Band] = {
        "front_velocity_m_s": peak,
        "runout_m": bounds(reach),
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
    out_of_reach = distance > reach
    time[out_of_reach] = np.inf
    findings.warn(
        out_of_reach[0],
        "beyond_runout",
        "distance_m",
        "The median slide stops at {} m, short of this distance, but half of all slides go farther. "
        "Read runout_m_high, velocity_at_distance_m_s_high and arrival_time_s_low.",
        reach[0],
    )
    return outputs | {"velocity_at_distance_m_s": bounds(speed), "arrival_time_s": bounds(time)}


def eased_on_cliffs(query: Query, drag: Array, slope_deg: Array) -> Array:
    """Turbulent drag comes from the bed, and would hold a falling rock to a fraction of its real speed."""
    steep = (slope_deg > AIRBORNE_DEG[0]) & np.isnan(query.columns["turbulence_m_s2"])
    if not steep.any():
        return drag
    query.findings.warn(
        steep,
        "airborne",
        None,
        "On a slope this steep the slide is taken to leave the ground, in part or whole, so its speed nears "
        "that of a free fall. Give turbulence_m_s2 for a flow that keeps to its bed.",
    )
    return airborne_drag(drag, steep * np.interp(slope_deg, AIRBORNE_DEG, (0.0, 1.0)))


def drag_given(columns: Columns) -> Mask:
    """Which rows give both the turbulence and the depth."""
    return ~np.isnan(columns["turbulence_m_s2"] * columns["flow_depth_m"])


def flag_gentle_slope(findings: Findings, field: str | None, margin: Array, margin_by_law: Array) -> None:
    """Say where assuming motion has changed the median, and where the law alone would give none."""
    if not (conditioned := margin > margin_by_law).any():
        return
    findings.warn(
        conditioned,
        "gentle_slope",
        field,
        "The slope is near or below the travel angle of slides of this volume. The answer assumes that it "
        "fails all the same, with a friction low enough to move. It says nothing about stability.",
    )
    findings.flag_out_of_range(
        margin_by_law <= 0, field, "Most slides of this volume come to rest on ground as gentle as this."
    )


def warn_of_no_spread(findings: Findings, rows: Mask) -> None:
    """Bounds that meet must not be read as certainty."""
    findings.warn(
        rows,
        "no_spread",
        None,
        "Every parameter of the block was given, so the bounds of its peak speed have no width. "
        "They leave out the error of treating a flow as a block, which tends to be too slow.",
    )
