"""Answers a task along a surveyed profile."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from runout.core.arrays import Columns
from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.findings import Findings, notices_by_row
from runout.core.model import Model, Query
from runout.core.profile import DISTANCE, ELEVATION, Ground, Profile
from runout.core.scoring import finish, prepare
from runout.core.task import Value

# A point every metre for 20 km, which is finer and longer than a block's physics can use.
MAX_POINTS = 20_000


class ProfileAnswer(NamedTuple):
    """What is said of the whole profile, and each point with what is said there. A null number is NaN."""

    in_range: bool
    outputs: dict[str, Value]
    warnings: list[Notice]
    points: list[dict[str, Value]]


def check_point_count(count: int) -> None:
    """Refuse a survey that is too short to have a slope, or past the limit."""
    if count > MAX_POINTS:
        raise TooLargeError(f"A profile has at most {MAX_POINTS:,} points, and this has more. Thin it out.")
    if count < 2:
        raise InvalidInputError.of(Notice("missing", "points", "A profile needs at least two points."))


def answer_profile(
    profile: Profile, model: Model, inputs: Mapping[str, Value], points: Columns, level: float
) -> ProfileAnswer:
    """One bad point refuses the whole profile: every point after it depends on it."""
    check_point_count(len(points[DISTANCE.name]))
    point_findings, findings = Findings(len(points[DISTANCE.name])), Findings(1)
    points = prepare(profile.points, points, point_findings)
    ground = Ground(points[DISTANCE.name], points[ELEVATION.name])
    _raise_first_fault(point_findings)
    point_findings.refuse(
        np.diff(ground.distance, prepend=-np.inf) <= 0,
        "not_rising",
        DISTANCE.name,
        "{} is not beyond the point before. Distances must rise, in the direction of travel.",
        ground.distance,
    )
    _raise_first_fault(point_findings)

    columns = prepare(profile.whole, profile.whole.columns_of(inputs), findings)
    _raise_faults(findings)
    with np.errstate(all="ignore"):
        traced = profile.trace(Query(columns, level, findings, model.catalog), model, ground)
    whole = finish(profile.whole, model, columns, traced.whole, findings)
    _raise_faults(findings)
    along = finish(profile.points, model, points, traced.points, point_findings)
    _raise_first_fault(point_findings)

    rows = zip(ground.distance.tolist(), ground.elevation.tolist(), along.rows(), strict=True)
    return ProfileAnswer(
        in_range=bool(findings.in_range[0]),
        outputs=whole.rows()[0],
        warnings=notices_by_row(findings.warnings).get(0, []),
        points=[{DISTANCE.name: x, ELEVATION.name: z, **outputs} for x, z, outputs in rows],
    )


def _raise_faults(findings: Findings) -> None:
    if findings.errors:
        raise InvalidInputError.of(*notices_by_row(findings.errors)[0])


def _raise_first_fault(findings: Findings) -> None:
    if faults := notices_by_row(findings.errors):
        point = min(faults)
        error = InvalidInputError.of(*faults[point])
        raise InvalidInputError(f"Point {point + 1}, {error}", error.notices)
