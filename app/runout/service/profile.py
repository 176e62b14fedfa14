"""Answers a task along a surveyed profile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from runout.core.errors import InvalidInputError, Notice, TooLargeError, refusal
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH, Array, Columns
from runout.core.findings import Findings, notices_by_row
from runout.core.model import Model, Query
from runout.core.scoring import finish, prepare
from runout.core.task import DISTANCE, ELEVATION, Ground, Profile, Value
from runout.tables.options import SITE, ReadOptions

if TYPE_CHECKING:
    from runout.tables.rows import Chunk

# A point every metre for 20 km, which is finer and longer than a block's physics can use.
MAX_POINTS = 20_000
POINTS_LIMIT = f"A profile has at most {MAX_POINTS:,} points."
_CURVE_POINTS = 150


class Site(NamedTuple):
    """The site of a table of points. `position` holds its latitude and longitude, or is empty."""

    site_id: str | None
    position: dict[str, float]


@dataclass(frozen=True)
class Survey:
    """A profile request as it was read: one row of `inputs`, and a row for each of the `points`.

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
        """Make a survey from values that already have the right types."""
        _check_count(len(points))
        return cls.of_columns(profile.whole.columns_of(inputs), profile.points.columns_of(*points))

    @classmethod
    def of_columns(cls, inputs: Columns, points: Columns) -> "Survey":
        """Make a survey from columns, whose points are numbered from 1."""
        findings = Findings(len(points[DISTANCE.name]))

        def raise_errors() -> None:
            if faults := notices_by_row(findings.errors):
                error = InvalidInputError.of(*faults[min(faults)])
                raise InvalidInputError(f"Point {min(faults) + 1}, {error}", error.notices)

        return cls(inputs, points, findings, raise_errors)

    @classmethod
    def read(
        cls, profile: Profile, file: IO[bytes], options: ReadOptions, note_site: Callable[[Site], None]
    ) -> "Survey":
        """Read a table of points. Other inputs come from `options.fixed`, or from columns of one value.

        `note_site` is told the site before any point is refused, so that the refusal is recorded under it.
        """
        from runout.tables.reader import Table

        table = Table(file, [SITE, *profile.points.inputs, *profile.whole.fields.values()], options)
        chunk = table.whole()
        site_id, site_notes = _site_id(chunk)
        note_site(Site(site_id, _position(chunk.columns)))
        _check_count(len(chunk))
        chunk.raise_errors()
        inputs = {
            field.name: _only_value(field.name, chunk.columns[field.name])
            for field in profile.whole.inputs
            if field.name in chunk.columns
        }
        replaced = [next(finding.notices()) for finding in chunk.findings.warnings if len(finding.rows)]
        notes = [*table.notes, *site_notes, *replaced]
        return cls(inputs, chunk.columns, chunk.findings, chunk.raise_errors, notes)


class ProfileAnswer(NamedTuple):
    """The outputs for the whole profile, and each point with its own outputs. A null number is NaN."""

    in_range: bool
    outputs: dict[str, Value]
    warnings: list[Notice]
    points: list[dict[str, Value]]


def answer_profile(profile: Profile, model: Model, survey: Survey, level: float) -> ProfileAnswer:
    """Answer a survey. One bad point refuses the whole profile, since every later point depends on it."""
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


def curve_of(
    profile: Profile, model: Model, survey: Survey, level: float, answer: ProfileAnswer
) -> list[dict[str, Value]]:
    """Answer at points close enough to be joined by straight lines, on the ground of an answered survey.

    They include the surveyed points, the stop and its bounds, and are densest where the slide moves.
    """
    surveyed, elevation = survey.points[DISTANCE.name], survey.points[ELEVATION.name]
    first, last = surveyed[[0, -1]]
    stops = np.array([answer.outputs[profile.stop + end] for end in ("", "_low", "_high")], dtype=float)
    stops = stops[np.isfinite(stops)]
    spans = (np.linspace(first, end, _CURVE_POINTS) for end in (last, *stops))
    distance = np.unique(np.concatenate([surveyed, *spans]))
    points = {DISTANCE.name: distance, ELEVATION.name: np.interp(distance, surveyed, elevation)}
    dense = Survey(survey.inputs, points, Findings(len(distance)), lambda: None)
    return answer_profile(profile, model, dense, level).points


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise TooLargeError(f"{POINTS_LIMIT} This one has {points:,}: thin it out.")
    if points < 2:
        raise refusal("missing", "points", "A profile needs at least two points.")


def _site_id(chunk: "Chunk") -> tuple[str | None, list[Notice]]:
    """Return the id in the first row, if the column holds no other. A column of several names the points."""
    if SITE_ID not in chunk.texts:
        return None, []
    cells = chunk.texts[SITE_ID].str.strip_chars().replace("", None)
    names = cells.drop_nulls().unique()
    if len(names) == 1 and cells[0]:
        is_fit = len(cells[0]) <= SITE_ID_MAX_LENGTH and "\0" not in cells[0]
        return cells[0] if is_fit else None, []
    message = "The column of ids names points, not one site. To name the site, add ?site_id=NAME."
    return None, [Notice("column_not_used", SITE_ID, message)] if len(names) else []


def _position(columns: Columns) -> dict[str, float]:
    """Return the position of the first point that has one. A survey may give that of every point."""
    names = LATITUDE.name, LONGITUDE.name
    if not all(name in columns for name in names):
        return {}
    placed = np.flatnonzero(np.isfinite(columns[names[0]]) & np.isfinite(columns[names[1]]))
    return {name: float(columns[name][placed[0]]) for name in names} if len(placed) else {}


def _only_value(name: str, column: Array) -> Array:
    values = np.unique(column[~np.isnan(column)])
    if len(values) > 1:
        message = "It holds for the whole profile, but its column has several values. Give one."
        raise refusal("contradictory", name, message)
    return values if len(values) else column[:1]


def _raise_errors(findings: Findings) -> None:
    if findings.errors:
        raise InvalidInputError.of(*notices_by_row(findings.errors)[0])
