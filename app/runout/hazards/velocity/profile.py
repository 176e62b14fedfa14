"""`front-velocity` along a surveyed profile: the speed at each point, and where the slide stops."""

from dataclasses import replace

import numpy as np

from runout.core.arrays import Columns
from runout.core.fields import Quantity
from runout.core.findings import Findings
from runout.core.profile import DISTANCE, ELEVATION, Profile
from runout.core.task import Task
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
from runout.hazards.velocity.tracing import trace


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
            replace(VOLUME, required=False),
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
    trace=trace,
)
