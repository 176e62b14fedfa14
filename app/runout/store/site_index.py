"""Writes the index of sites. Writing a result twice, or results out of order, changes nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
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
    """The statements that index these results, which come oldest first."""
    used = {_heading(names) for names in {result.names for result in results}}
    said = [
        (*result[:3], _heading(result.names)[0], orjson.dumps(result.values).decode()) for result in results
    ]
    mapped = [(result.layer, result) for result in results if result.layer]
    inserts = (
        Insert(headings, list(used), "ON CONFLICT DO NOTHING"),
        Insert(site_results, said, "ON CONFLICT DO NOTHING"),
        Insert(sites, _site_rows(mapped), _KEEP_THE_LATER),
        Insert(extents, _extent_rows(mapped), _WIDEN),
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


def _site_rows(mapped: list[tuple[Layer, SiteResult]]) -> list[tuple[Any, ...]]:
    """One row a site: Postgres will not update a row twice in one statement."""
    latest = {(*layer, result.site_id): result[:2] for layer, result in mapped}
    placed = {
        (*layer, result.site_id): result[:2] + result.position for layer, result in mapped if result.position
    }
    cells = cells_at([place[2] for place in placed.values()], [place[3] for place in placed.values()])
    places = {
        site: (*place, cell) for (site, place), cell in zip(placed.items(), cells.tolist(), strict=True)
    }
    nowhere = (None,) * 5
    return [(*site, *result, *places.get(site, nowhere)) for site, result in latest.items()]


def _extent_rows(mapped: list[tuple[Layer, SiteResult]]) -> list[tuple[Any, ...]]:
    positions = defaultdict(list)
    for layer, result in mapped:
        if result.position:
            positions[layer].append(result.position)
    axes = {layer: list(zip(*found, strict=True)) for layer, found in positions.items()}
    return [(*layer, min(x), min(y), max(x), max(y)) for layer, (x, y) in axes.items()]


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
