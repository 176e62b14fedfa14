"""Answers a task along a surveyed profile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from runout.core.arrays import Array, Columns
from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.findings import Findings, notices_by_row
from runout.core.model import Model, Query
from runout.core.profile import DISTANCE, ELEVATION, Ground, Profile
from runout.core.scoring import finish, prepare
from runout.core.task import Value
from runout.tables.options import ReadOptions

# A point every metre for 20 km, which is finer and longer than a block's physics can use.
MAX_POINTS = 20_000
POINTS_LIMIT = f"A profile has at most {MAX_POINTS:,} points."


@dataclass(frozen=True)
class Survey:
    """A question as it was read: one row of `inputs`, and a row for each of the `points`.

    `raise_errors` raises what `findings` holds against the points, numbered as their source numbers them.
    """

    inputs: Columns
    points: Columns
    findings: Findings
    raise_errors: Callable[[], None]
    notes: Sequence[Notice] = ()

    @classmethod
    def of(
        cls, profile: Profile, inputs: Mapping[str, Value], points: Sequence[Mapping[str, Value]]
    ) -> "Survey":
        """From values that already have the right types."""
        _check_count(len(points))
        findings = Findings(len(points))

        def raise_errors() -> None:
            if faults := notices_by_row(findings.errors):
                error = InvalidInputError.of(*faults[min(faults)])
                raise InvalidInputError(f"Point {min(faults) + 1}, {error}", error.notices)

        return cls(
            profile.whole.columns_of(inputs), profile.points.columns_of(*points), findings, raise_errors
        )

    @classmethod
    def read(cls, profile: Profile, file: IO[bytes], options: ReadOptions) -> "Survey":
        """From a table of points. Other inputs are in `options.fixed`, or in columns of one value."""
        from runout.tables.reader import Table

        table = Table(file, [*profile.points.inputs, *profile.whole.inputs], options)
        chunk = table.whole()
        _check_count(len(chunk))
        chunk.raise_errors()
        inputs = {
            field.name: _only_value(field.name, chunk.columns[field.name])
            for field in profile.whole.inputs
            if field.name in chunk.columns
        }
        replaced = [next(finding.notices()) for finding in chunk.findings.warnings if len(finding.rows)]
        return cls(inputs, chunk.columns, chunk.findings, chunk.raise_errors, [*table.notes, *replaced])


class ProfileAnswer(NamedTuple):
    """What is said of the whole profile, and each point with what is said there. A null number is NaN."""

    in_range: bool
    outputs: dict[str, Value]
    warnings: list[Notice]
    points: list[dict[str, Value]]


def answer_profile(profile: Profile, model: Model, survey: Survey, level: float) -> ProfileAnswer:
    """One bad point refuses the whole profile: every point after it depends on it."""
    points = prepare(profile.points, survey.points, survey.findings)
    survey.raise_errors()
    ground = Ground(points[DISTANCE.name], points[ELEVATION.name])
    survey.findings.refuse(
        np.diff(ground.distance, prepend=-np.inf) <= 0,
        "not_rising",
        DISTANCE.name,
        "{} is not beyond the point before. Distances must rise, in the direction of travel.",
        ground.distance,
    )
    survey.raise_errors()

    findings = Findings(1)
    columns = prepare(profile.whole, survey.inputs, findings)
    _raise_errors(findings)
    with np.errstate(all="ignore"):
        traced = profile.trace(Query(columns, level, findings, model.catalog), model, ground)
    whole = finish(profile.whole, model, columns, traced.whole, findings)
    _raise_errors(findings)
    along = finish(profile.points, model, points, traced.points, survey.findings)
    survey.raise_errors()

    rows = zip(ground.distance.tolist(), ground.elevation.tolist(), along.rows(), strict=True)
    return ProfileAnswer(
        in_range=bool(findings.in_range[0]),
        outputs=whole.rows()[0],
        warnings=[*survey.notes, *notices_by_row(findings.warnings).get(0, [])],
        points=[{DISTANCE.name: x, ELEVATION.name: z, **outputs} for x, z, outputs in rows],
    )


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise TooLargeError(f"{POINTS_LIMIT} This one has {points:,}: thin it out.")
    if points < 2:
        raise InvalidInputError.of(Notice("missing", "points", "A profile needs at least two points."))


def _only_value(name: str, column: Array) -> Array:
    values = np.unique(column[~np.isnan(column)])
    if len(values) > 1:
        message = "It holds for the whole profile, but its column has several values. Give one."
        raise InvalidInputError.of(Notice("contradictory", name, message))
    return values if len(values) else column[:1]


def _raise_errors(findings: Findings) -> None:
    if findings.errors:
        raise InvalidInputError.of(*notices_by_row(findings.errors)[0])
