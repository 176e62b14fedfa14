"""Builds the statements that write results to the index of sites.

Writing a result twice, or results out of order, changes nothing. The exception is a request that a wrong
clock dated in the future. It gives way to whichever request is written next, so that it cannot hold its sites
until its date comes.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Table

from runout.core.fields import Category
from runout.core.task import Task
from runout.hazards import all_tasks
from runout.store.database import Insert
from runout.store.history import FORECAST, RETIREMENT
from runout.store.record import start_of_future
from runout.store.schema import class_sets, extents, headings, site_results, site_shapes, sites, task_key

# A task and a scenario, which is empty except for a what-if.
Layer = tuple[str, str]
Row = tuple[Any, ...]
# Pairs of a name and a value.
Constants = tuple[tuple[str, Any], ...]

# A forecast for a whole day has the start of that day as its `valid_at`, and the end as its `valid_until`.
VALID_AT, VALID_UNTIL = "valid_at", "valid_until"
# The columns of a table that hold shapes, and the type of geometry that each one's layer has.
SHAPES = {"outline": "MultiPolygon", "line": "MultiLineString"}
# The index holds a time as text, which sorts as the time does.
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
# A forecast only repeats a site's position, so it places a site that nothing else has placed: on a what-if's
# layer, for example. Its `placed_by` is therefore prefixed, to sort before every request's id.
LOWEST_ID = "0"
_BY_FORECAST = "-"
# A site is usually placed by its answer. To save space, `placed_by` then holds this mark, and each of the
# columns in `PLACED_LIKE` is to be read from its counterpart.
BY_ANSWER = "="
PLACED_LIKE = {"placed_by": "request_id", "placed_by_severity": "severity", "placed_by_row": "row_number"}
# Where a site is kept if a forecast names it and it has no position. This is off the globe.
NOWHERE = 181.0, 0.0

_KEEP_FIRST = "ON CONFLICT DO NOTHING"
# Schema 0001 held refused rows without saying so. They are corrected as they are indexed again.
_MARK_REFUSED = (
    "ON CONFLICT (site_id, request_id, row_number) DO UPDATE "
    "SET heading_id = excluded.heading_id, said = excluded.said, refused = TRUE WHERE excluded.refused"
)


class SiteResult(NamedTuple):
    """The values that one row of an answer gives for a site.

    Attributes:
        row_number: The row of a table, from 1, or 0 for a JSON answer.
        names: The name of each of `values`.
        layer: The map layer, or None if the row must not change a map.
        position: Longitude and latitude. A refused row has none, since that may be what was wrong with it,
            unless it is a forecast's.
        severity: Of a site's rows in one request, the map shows the one with the highest. It is never
            negative, and None if the row was refused.
        kind: The kind of its request.
        constants: Further values, which all the rows of its table share. They are stored once.
        shapes: For each shape that the row has, its name, the four sides of its box and its GeoJSON.
    """

    request_id: str
    row_number: int
    site_id: str
    names: tuple[str, ...]
    values: Sequence[Any]
    layer: Layer | None
    position: tuple[float, float] | None
    severity: float | None
    kind: str
    constants: Constants = ()
    shapes: Sequence[Row] = ()


class Progress(NamedTuple):
    """How much of a table has been indexed.

    The parts before `part` are done, and hold `rows_before_part` rows. So are the first `rows_done` rows of
    the chunk that begins at `part`.
    """

    part: int
    rows_before_part: int
    rows_done: int


def inserts_for(results: Sequence[SiteResult]) -> list[Insert]:
    """Return the inserts that index these results, which must be in the order of their records' commits."""
    used_headings, result_rows, future = set(), [], start_of_future()
    by_layer: dict[Layer | None, list[SiteResult]] = defaultdict(list)
    for (names, constants, layer), group in groupby(results, attrgetter("names", "constants", "layer")):
        used_headings.add(heading := _heading(names, constants))
        alike = list(group)
        due = _due(names)
        result_rows += [
            (*r[:3], heading[0], orjson.dumps(r.values).decode(), r.severity is None, due(r.values))
            for r in alike
        ]
        by_layer[layer] += alike
    layers = [(layer, its_results) for layer, its_results in by_layer.items() if layer]
    merged = [merge_sites(*layer, future) for layer in layers]
    shapes = [
        (result.site_id, *layer, name, result.request_id, *shape)
        for layer, its_results in layers
        for result in its_results
        for name, *shape in result.shapes
    ]
    inserts = (
        Insert(headings, list(used_headings), _KEEP_FIRST),
        Insert(class_sets, sorted(row for each in merged for row in each.class_sets), _KEEP_FIRST),
        Insert(site_results, result_rows, _MARK_REFUSED),
        Insert(site_shapes, shapes, _KEEP_FIRST),
        Insert(sites, [row for each in merged for row in each.sites], _upsert_later(future)),
        Insert(extents, [row for layer in layers for row in _extent_rows(*layer)], _WIDEN_EXTENT),
    )
    return [insert for insert in inserts if insert.rows]


def _due(names: tuple[str, ...]) -> Callable[[Sequence[Any]], str | None]:
    """Return a function that gives the time that a row is for. A whole day is written `start/end`."""
    if VALID_AT not in names:
        return lambda values: None
    if VALID_UNTIL not in names:
        return itemgetter(names.index(VALID_AT))
    start, end = names.index(VALID_AT), names.index(VALID_UNTIL)
    return lambda values: values[start] and f"{values[start]}/{values[end]}"


def declared_task(name: str) -> Task | None:
    """Return the task of this name, or None if this release has no such task."""
    return next((task for task in all_tasks() if task.name == name), None)


def class_outputs(task: Task | None) -> dict[str, tuple[str, ...]]:
    """Return the labels of each of a task's class outputs, by its name."""
    return {each.name: each.labels for each in (task.outputs if task else ()) if isinstance(each, Category)}


def named_values(names: str | None, said: str | None) -> dict[str, Any]:
    """Return a stored result's values by name, given the JSON of `headings.names` and `site_results.said`."""
    if not (names and said):
        return {}
    varying, constants = _read_heading(names)
    return dict(zip(varying, orjson.loads(said), strict=True), **constants)


@lru_cache(maxsize=256)
def _read_heading(text: str) -> tuple[list[str], dict[str, Any]]:
    names = orjson.loads(text)
    return (names[:-1], names[-1]) if names and isinstance(names[-1], dict) else (names, {})


@lru_cache(maxsize=256)
def _heading(names: tuple[str, ...], constants: Constants) -> tuple[int, str]:
    """Return the row of `headings` for these names and constants."""
    text = orjson.dumps((*names, dict(constants)) if constants else names).decode()
    return _hash(text), text


def _hash(text: str) -> int:
    """Return an id for a text, on which all processes agree."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


@lru_cache(maxsize=4096)
def _class_set(task: str, names: tuple[str, ...], values: tuple[Any, ...]) -> Row:
    """Return the row of `class_sets` for these classes."""
    text = orjson.dumps(dict(zip(names, values, strict=True))).decode()
    return _hash(task + text), task, text


@lru_cache(maxsize=256)
def _class_columns(task: str, names: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Return the names and the positions of the values that a layer can be filtered by."""
    classes = tuple(name for name in (*class_outputs(declared_task(task)), "in_range") if name in names)
    return classes, tuple(map(names.index, classes))


class Merged(NamedTuple):
    """Rows of `sites`, and the rows of `class_sets` that they refer to."""

    sites: list[Row]
    class_sets: set[Row]


def merge_sites(layer: Layer, results: Iterable[SiteResult], future: str) -> Merged:
    """Merge results into one row for each site, since Postgres cannot update a row twice in a statement.

    The results are merged by the rule that `_upsert_later` gives the database. The rows are in the order of
    their sites, so that two commits at once cannot deadlock.
    """
    # Each of these holds a tuple for each site, which begins with the keys that rank it.
    real, shown, horizon, placed, newest, retired = (dict[str, Row]() for _ in range(6))
    used = set()

    def keep_later(held: dict[str, Row], site: str, new: Row) -> None:
        old = held.get(site)
        if old is None or new > old or (old[0] > future and old[0] != new[0]):
            held[site] = new

    for request_id, row, site, names, values, _, position, severity, kind, _, _ in results:
        if kind == RETIREMENT:
            keep_later(retired, site, (request_id,))
            continue
        keep_later(newest, site, (request_id, row if severity is None else -1))
        if severity is not None:
            classes, columns = _class_columns(layer[0], names)
            used.add(class_set := _class_set(layer[0], classes, tuple([values[at] for at in columns])))
            keep_later(shown, site, (request_id, severity, row, class_set[0]))
        if kind != FORECAST:
            if severity is not None:
                keep_later(real, site, (request_id, severity, row))
            if position:
                keep_later(placed, site, (request_id, severity, row, *position))
            continue
        if position:
            keep_later(placed, site, (_BY_FORECAST + request_id, 0.0, row, *position))
        else:
            keep_later(placed, site, ("", 0.0, row, *NOWHERE))
        last_time = VALID_UNTIL if VALID_UNTIL in names else VALID_AT
        if severity is not None and last_time in names and (time := values[names.index(last_time)]):
            keep_later(horizon, site, (request_id, time))

    rows, none, layer_key = [], (None,) * 5, (task_key(layer[0]), layer[1])
    for site in sorted(newest.keys() | retired.keys()):
        answer, latest, last = real.get(site, none[:3]), shown.get(site, none), newest.get(site, ("", -1))
        until, retirement = horizon.get(site, none), retired.get(site, ("",))[0]
        place = placed.get(site, none)
        rows.append(
            (
                site,
                *layer_key,
                *answer,
                *((BY_ANSWER, None, None) if place[0] and place[:3] == answer else place[:3]),
                *place[3:],
                *(last if last[1] >= 0 else none[:2]),
                *(none if latest[0] == answer[0] else latest)[:3],
                latest[3],
                until[1] if until[0] == latest[0] else None,
                retirement if retirement > (latest[0] or "") else None,
            )
        )
    return Merged(rows, used)


def _extent_rows(layer: Layer, results: list[SiteResult]) -> list[Row]:
    if not (positions := [result.position for result in results if result.position]):
        return []
    x, y = zip(*positions, strict=True)
    return [(*layer, min(x), min(y), max(x), max(y))]


@lru_cache(maxsize=1)
def _upsert_later(future: str) -> str:
    """Return the clause that keeps each site's latest answer, forecast, position, refusal and retirement."""

    def is_later(*key: str) -> str:
        new, old = ([part.replace("@", f"{row}.") for part in key] for row in ("excluded", "sites"))
        return (
            f"{old[0]} IS NULL OR ({', '.join(new)}) >= ({', '.join(old)}) "
            f"OR ({old[0]} > '{future}' AND {old[0]} <> {new[0]})"
        )

    def first_of(*names: str, default: str = "NULL") -> str:
        return f"coalesce({', '.join(f'@{name}' for name in names)}, {default})"

    # In these expressions, `@` stands for the old row or the new.
    placement = {
        name: f"CASE WHEN @placed_by = '{BY_ANSWER}' THEN @{like} ELSE @{name} END"
        for name, like in PLACED_LIKE.items()
    }
    # A later result clears a forecast, a refusal and a retirement, since its own columns for them are null.
    latest = "forecast_id", "request_id"
    conditions = {
        ("request_id", "severity", "row_number"): is_later("@request_id", "@severity", "@row_number"),
        (*placement, "longitude", "latitude"): is_later(*placement.values()),
        ("refused_by", "refused_row"): is_later(
            first_of("refused_by", *latest), first_of("refused_row", default="-1")
        ),
        ("forecast_id", "forecast_severity", "forecast_row", "class_set"): is_later(
            first_of(*latest),
            first_of("forecast_severity", "severity"),
            first_of("forecast_row", "row_number"),
        ),
        ("valid_until",): is_later(first_of(*latest), first_of("valid_until", default="''")),
        ("retired_by",): is_later(first_of("retired_by", *latest)),
    }
    return _replace_if(sites, conditions, placement)


def _replace_if(table: Table, conditions: dict[tuple[str, ...], str], values: Mapping[str, str]) -> str:
    """Return an ON CONFLICT clause that replaces each group of columns only if its condition holds.

    `values` has an expression for each column that is not simply copied, with `@` for the row.
    """
    changes = []
    for names, condition in conditions.items():
        for name in names:
            new, old = (
                values.get(name, f"@{name}").replace("@", f"{row}.") for row in ("excluded", table.name)
            )
            changes.append(f"{name} = CASE WHEN {condition} THEN {new} ELSE {old} END")
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(changes)}"


# An extent only ever grows.
_WIDEN_EXTENT = _replace_if(
    extents,
    {(side,): f"excluded.{side} < extents.{side}" for side in ("west", "south")}
    | {(side,): f"excluded.{side} > extents.{side}" for side in ("east", "north")},
    {},
)
