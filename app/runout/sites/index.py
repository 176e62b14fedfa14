"""Writes the index of sites. Writing a result twice, or results out of order, changes nothing.

The exception is a request that is dated in the future, by a clock that was wrong. It gives way to whichever
request is written next, so that it cannot hold its sites until its date comes.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Table

from runout.store.database import Insert
from runout.store.record import start_of_future
from runout.store.schema import extents, headings, site_results, sites

# A task and a scenario, which is empty except for a what-if.
Layer = tuple[str, str]


class SiteResult(NamedTuple):
    """What one row of an answer says of a site.

    Attributes:
        layer: None if the row must not change a map.
        position: Longitude and latitude. A refused row has none, since that may be what was wrong with it.
        severity: Of a site's rows in one request, the map shows the one with the highest. It is never
            negative, and None if the row was refused.
    """

    request_id: str
    row_number: int
    site_id: str
    names: tuple[str, ...]
    values: Sequence[Any]
    layer: Layer | None
    position: tuple[float, float] | None
    severity: float | None


class Progress(NamedTuple):
    """How far the index has come with an answer that is a table.

    It has done the parts before `part`, and `rows_done` of the run of parts that begins there.
    """

    part: int
    rows_before_part: int
    rows_done: int


def inserts_for(results: Sequence[SiteResult]) -> list[Insert]:
    """The statements that index these results, whose requests come in the order of their commits."""
    used, said, future = set(), [], start_of_future()
    mapped: dict[Layer | None, list[SiteResult]] = defaultdict(list)
    for (names, layer), group in groupby(results, attrgetter("names", "layer")):
        used.add(heading := _heading(names))
        alike = list(group)
        said += [(*r[:3], heading[0], orjson.dumps(r.values).decode(), r.severity is None) for r in alike]
        mapped[layer] += alike
    layers = [(layer, shown) for layer, shown in mapped.items() if layer]
    inserts = (
        Insert(headings, list(used), "ON CONFLICT DO NOTHING"),
        Insert(site_results, said, _NOTE_REFUSALS),
        Insert(sites, [row for layer in layers for row in _site_rows(*layer, future)], _keep_later(future)),
        Insert(extents, [row for layer in layers for row in _extent_rows(*layer)], _WIDEN),
    )
    return [insert for insert in inserts if insert.rows]


def said_in(names: str | None, said: str | None) -> dict[str, Any]:
    """A stored result's values by name."""
    return dict(zip(_names(names), orjson.loads(said), strict=True)) if names and said else {}


@lru_cache(maxsize=256)
def _names(text: str) -> tuple[str, ...]:
    return tuple(orjson.loads(text))


@lru_cache(maxsize=256)
def _heading(names: tuple[str, ...]) -> tuple[int, str]:
    text = orjson.dumps(names)
    return int.from_bytes(hashlib.sha256(text).digest()[:8], signed=True), text.decode()


def _site_rows(layer: Layer, results: list[SiteResult], future: str) -> list[tuple[Any, ...]]:
    """One row a site, since Postgres will not update a row twice in one statement.

    The results are merged by the rule that `_keep_later` gives the database. The rows are in the order of
    their sites, so that two commits at once cannot deadlock.
    """
    shown: dict[str, tuple[Any, ...]] = {}
    placed: dict[str, tuple[Any, ...]] = {}
    newest: dict[str, tuple[Any, ...]] = {}

    def offer(held: dict[str, tuple[Any, ...]], site: str, new: tuple[Any, ...]) -> None:
        old = held.get(site)
        if old is None or new > old or (old[0] > future and old[0] != new[0]):
            held[site] = new

    for request_id, row, site, _, _, _, position, severity in results:
        offer(newest, site, (request_id, row if severity is None else -1))
        if severity is not None:
            offer(shown, site, (request_id, severity, row))
            if position:
                offer(placed, site, (request_id, severity, row, *position))
    none = (None,) * 5
    return [
        (
            site,
            *layer,
            *shown.get(site, none[:3]),
            *placed.get(site, none),
            *(last if last[1] >= 0 else none[:2]),
        )
        for site, last in sorted(newest.items())
    ]


def _extent_rows(layer: Layer, results: list[SiteResult]) -> list[tuple[Any, ...]]:
    if not (positions := [result.position for result in results if result.position]):
        return []
    x, y = zip(*positions, strict=True)
    return [(*layer, min(x), min(y), max(x), max(y))]


@lru_cache(maxsize=1)
def _keep_later(future: str) -> str:
    """A site's result, its position and its refusal each come from the latest request that decides them."""

    def is_later(request: str, *within: str) -> str:
        key = ", ".join((request, *within))
        new, old = request.format("excluded"), request.format("sites")
        return (
            f"{old} IS NULL OR ({key.format('excluded')}) > ({key.format('sites')}) "
            f"OR ({old} > '{future}' AND {old} <> {new})"
        )

    result, place = (
        ("request_id", "severity", "row_number"),
        ("placed_by", "placed_by_severity", "placed_by_row"),
    )
    return _replace_if(
        sites,
        {
            result: is_later(*(f"{{0}}.{name}" for name in result)),
            (*place, "longitude", "latitude"): is_later(*(f"{{0}}.{name}" for name in place)),
            # A later request with no refused row clears the refusal.
            ("refused_by", "refused_row"): is_later(
                "coalesce({0}.refused_by, {0}.request_id)", "coalesce({0}.refused_row, -1)"
            ),
        },
    )


def _replace_if(table: Table, conditions: dict[tuple[str, ...], str]) -> str:
    """An upsert that takes each group of columns from the new row only if the group's condition holds."""
    changes = (
        f"{name} = CASE WHEN {condition} THEN excluded.{name} ELSE {table.name}.{name} END"
        for names, condition in conditions.items()
        for name in names
    )
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(changes)}"


# Schema 0001 held refused rows without saying so. They are corrected as they are indexed again.
_NOTE_REFUSALS = (
    "ON CONFLICT (site_id, request_id, row_number) DO UPDATE "
    "SET heading_id = excluded.heading_id, said = excluded.said, refused = TRUE WHERE excluded.refused"
)
_WIDEN = _replace_if(
    extents,
    {(side,): f"excluded.{side} < extents.{side}" for side in ("west", "south")}
    | {(side,): f"excluded.{side} > extents.{side}" for side in ("east", "north")},
)
