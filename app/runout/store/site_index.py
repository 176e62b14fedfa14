"""Writes the index of sites. Writing a result twice, or results out of order, changes nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Table

from runout.store.cells import cells_at
from runout.store.database import Insert
from runout.store.schema import extents, headings, site_results, sites

# A task and a scenario, which is empty except for a what-if.
Layer = tuple[str, str]


class SiteResult(NamedTuple):
    """What one row of an answer says of a site. `layer` is None if the row must not change a map."""

    request_id: str
    row_number: int
    site_id: str
    names: tuple[str, ...]
    values: Sequence[Any]
    layer: Layer | None
    position: tuple[float, float] | None


def inserts_for(results: Sequence[SiteResult]) -> list[Insert]:
    """The statements that index these results."""
    used, said = set(), []
    mapped: dict[Layer | None, list[SiteResult]] = defaultdict(list)
    for (names, layer), group in groupby(results, attrgetter("names", "layer")):
        used.add(heading := _heading(names))
        alike = list(group)
        said += [(*result[:3], heading[0], orjson.dumps(result.values).decode()) for result in alike]
        mapped[layer] += alike
    layers = [(layer, shown) for layer, shown in mapped.items() if layer]
    inserts = (
        Insert(headings, list(used), "ON CONFLICT DO NOTHING"),
        Insert(site_results, said, "ON CONFLICT DO NOTHING"),
        Insert(sites, [row for layer in layers for row in _site_rows(*layer)], _KEEP_THE_LATER),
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


def _site_rows(layer: Layer, results: list[SiteResult]) -> list[tuple[Any, ...]]:
    """One row a site: Postgres will not update a row twice in one statement.

    They are in the order of their sites, so that two commits at once cannot deadlock.
    """
    results = sorted(results, key=attrgetter("site_id", "request_id", "row_number"))
    latest = {result.site_id: result[:2] for result in results}
    placed = {result.site_id: result[:2] + result.position for result in results if result.position}
    cells = cells_at([place[2] for place in placed.values()], [place[3] for place in placed.values()])
    cell_of, nowhere = dict(zip(placed, cells.tolist(), strict=True)), (None,) * 4
    return [
        (site, *layer, *last, *placed.get(site, nowhere), cell_of.get(site)) for site, last in latest.items()
    ]


def _extent_rows(layer: Layer, results: list[SiteResult]) -> list[tuple[Any, ...]]:
    if not (positions := [result.position for result in results if result.position]):
        return []
    x, y = zip(*positions, strict=True)
    return [(*layer, min(x), min(y), max(x), max(y))]


def _replace_if(table: Table, conditions: dict[tuple[str, ...], str]) -> str:
    """An upsert that takes each group of columns from the new row only if the group's condition holds."""
    changes = (
        f"{name} = CASE WHEN {condition} THEN excluded.{name} ELSE {table.name}.{name} END"
        for names, condition in conditions.items()
        for name in names
    )
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(changes)}"


_KEEP_THE_LATER = _replace_if(
    sites,
    {
        ("request_id", "row_number"): (
            "(excluded.request_id, excluded.row_number) > (sites.request_id, sites.row_number)"
        ),
        ("placed_by", "placed_by_row", "longitude", "latitude", "cell"): (
            "sites.placed_by IS NULL "
            "OR (excluded.placed_by, excluded.placed_by_row) > (sites.placed_by, sites.placed_by_row)"
        ),
    },
)
_WIDEN = _replace_if(
    extents,
    {(side,): f"excluded.{side} < extents.{side}" for side in ("west", "south")}
    | {(side,): f"excluded.{side} > extents.{side}" for side in ("east", "north")},
)
