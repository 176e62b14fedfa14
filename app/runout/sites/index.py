"""Builds the statements that write results to the index of sites.

Writing a result twice, or results out of order, changes nothing. The exception is a request that a wrong
clock dated in the future. It gives way to whichever request is written next, so that it cannot hold its sites
until its date comes.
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
    for (names, layer), group in groupby(results, attrgetter("names", "layer")):
        used_headings.add(heading := _heading(names))
        alike = list(group)
        result_rows += [
            (*r[:3], heading[0], orjson.dumps(r.values).decode(), r.severity is None) for r in alike
        ]
        by_layer[layer] += alike
    layers = [(layer, its_results) for layer, its_results in by_layer.items() if layer]
    inserts = (
        Insert(headings, list(used_headings), "ON CONFLICT DO NOTHING"),
        Insert(site_results, result_rows, _MARK_REFUSED),
        Insert(sites, [row for layer in layers for row in _site_rows(*layer, future)], _upsert_later(future)),
        Insert(extents, [row for layer in layers for row in _extent_rows(*layer)], _WIDEN_EXTENT),
    )
    return [insert for insert in inserts if insert.rows]


def named_values(names: str | None, said: str | None) -> dict[str, Any]:
    """Return a stored result's values by name, given the JSON of `headings.names` and `site_results.said`."""
    return dict(zip(_names(names), orjson.loads(said), strict=True)) if names and said else {}


@lru_cache(maxsize=256)
def _names(text: str) -> tuple[str, ...]:
    return tuple(orjson.loads(text))


@lru_cache(maxsize=256)
def _heading(names: tuple[str, ...]) -> tuple[int, str]:
    """Return the row of `headings` for these names. Its id is a hash, so all processes agree on it."""
    text = orjson.dumps(names)
    return int.from_bytes(hashlib.sha256(text).digest()[:8], signed=True), text.decode()


def _site_rows(layer: Layer, results: list[SiteResult], future: str) -> list[tuple[Any, ...]]:
    """Merge results into one row for each site, since Postgres cannot update a row twice in a statement.

    The results are merged by the rule that `_upsert_later` gives the database. The rows are in the order of
    their sites, so that two commits at once cannot deadlock.
    """
    # For each site: the result that the map shows, the result that gives its position, and its newest
    # request with the number of its last refused row, or -1. Each tuple begins with the keys that rank it.
    shown: dict[str, tuple[Any, ...]] = {}
    placed: dict[str, tuple[Any, ...]] = {}
    newest: dict[str, tuple[Any, ...]] = {}

    def keep_later(held: dict[str, tuple[Any, ...]], site: str, new: tuple[Any, ...]) -> None:
        old = held.get(site)
        if old is None or new > old or (old[0] > future and old[0] != new[0]):
            held[site] = new

    for request_id, row, site, _, _, _, position, severity in results:
        keep_later(newest, site, (request_id, row if severity is None else -1))
        if severity is not None:
            keep_later(shown, site, (request_id, severity, row))
            if position:
                keep_later(placed, site, (request_id, severity, row, *position))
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
def _upsert_later(future: str) -> str:
    """Return the clause that keeps each site's latest result, latest position and latest refusal."""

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
    """Return an ON CONFLICT clause that replaces each group of columns only if its condition holds."""
    changes = (
        f"{name} = CASE WHEN {condition} THEN excluded.{name} ELSE {table.name}.{name} END"
        for names, condition in conditions.items()
        for name in names
    )
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(changes)}"


# An extent only ever grows.
_WIDEN_EXTENT = _replace_if(
    extents,
    {(side,): f"excluded.{side} < extents.{side}" for side in ("west", "south")}
    | {(side,): f"excluded.{side} > extents.{side}" for side in ("east", "north")},
)
