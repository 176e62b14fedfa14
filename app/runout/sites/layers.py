"""Reads map layers as GeoJSON: for each task, the latest result of every site that has a position.

A layer's columns are listed by `property_names`: the site's id, the task's outputs and
`COMMON_PROPERTIES`. `_feature` fills them in.
"""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, RowMapping, Select, and_, func, literal, or_, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.errors import NotFoundError
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.sites.index import Layer, named_values
from runout.sites.indexer import Indexer
from runout.store.history import HEADING_NAMES, follow_indexes
from runout.store.record import Period, timestamp
from runout.store.schema import extents, requests, site_results, sites

Document = dict[str, Any]
# A longitude and a site's id. Sites are listed in this order.
SiteKey = tuple[float, str]


_ORDER = (sites.c.longitude, sites.c.site_id)
# A seismogram that is measured without a model is neither in range nor out of it.
_STATUS_BY_RANGE = {True: "in_range", False: "out_of_range", None: "unscored"}
# The columns that every layer has after its task's outputs.
COMMON_PROPERTIES: dict[str, Document] = {
    # This is text and never null, so a GIS that infers its fields from a few features always finds it.
    "status": {
        "type": "string",
        "enum": (*_STATUS_BY_RANGE.values(), "refused"),
        "description": "`refused` if the site's newest request had a refused row: the result may be stale.",
    },
    "in_range": {"type": "boolean", "description": "False if the model has no evidence for such inputs."},
    "warnings": {"type": "string"},
    "level": {"type": "number", "description": "The probability that the truth lies between the bounds."},
    "evidence": {"type": "string", "description": "What stands behind the model."},
    "model": {"type": "string"},
    "model_version": {"type": "string"},
    "received_at": {"type": "string", "format": "date-time", "description": "When the result was asked for."},
    "request_id": {"type": "string", "description": "The record's id, for /v1/requests/{id}."},
    "error": {"type": "string", "description": "Why the site's newest row was refused."},
    "refused_at": {"type": "string", "format": "date-time", "description": "When that row was sent."},
    "refused_request_id": {"type": "string", "description": "The id of that row's record."},
}


class Box(NamedTuple):
    """A bounding box in degrees, edges included. It crosses the antimeridian if `west` exceeds `east`."""

    west: float
    south: float
    east: float
    north: float


WORLD = Box(-180, -90, 180, 90)


class Cursor(NamedTuple):
    """Where a page begins. It carries the first page's count of sites, so that they are counted once."""

    after: SiteKey
    matched: int


class Features(NamedTuple):
    """A page of sites, the number of sites on all pages, and the next page's cursor if there is one."""

    features: list[Document]
    matched: int
    next: Cursor | None


@cache
def property_names(task: Task) -> tuple[str, ...]:
    """Return the columns of a task's layer, in order."""
    return SITE_ID, *task.output_columns, *COMMON_PROPERTIES


async def list_features(
    indexer: Indexer,
    task: Task,
    scenario: str | None,
    *,
    box: Box,
    period: Period,
    cursor: Cursor | None,
    offset: int,
    limit: int,
) -> Features:
    """Return a page of the sites in a box whose latest result or refusal falls in a period.

    A cursor overrides `offset`.
    """
    layer = task.name, scenario or ""
    after, offset = (cursor.after, 0) if cursor else (None, offset)
    await indexer.catch_up(task.name)
    async with indexer.store.connect() as connection:
        rows = await read_sites(connection, layer, box, period, after, limit + 1, offset)
        if cursor:
            matched = cursor.matched
        elif offset or len(rows) > limit:
            matched = await _count_sites(connection, layer, box, period)
        else:
            matched = len(rows)
    page = rows[:limit]
    following = Cursor((page[-1]["longitude"], page[-1][SITE_ID]), matched) if len(rows) > limit else None
    return Features(
        await asyncio.to_thread(lambda: [_feature(task, row) for row in page]), matched, following
    )


async def get_feature(indexer: Indexer, task: Task, scenario: str | None, site_id: str) -> Document:
    """Return one site as a GeoJSON feature, or raise `NotFoundError` if it is not on the layer."""
    await indexer.catch_up(task.name)
    async with indexer.store.connect() as connection:
        # Postgres refuses to compare text that holds a NUL.
        row = (
            None
            if "\0" in site_id
            else await _read_site(connection, (task.name, scenario or ""), site_id.strip())
        )
    if row is None:
        raise NotFoundError(f"No site with that id has both a result of {task.name} and a position.")
    return _feature(task, row)


async def list_extents(indexer: Indexer, task: Task | None, scenario: str | None) -> dict[str, Box]:
    """Return the bounding box of each layer that has had a site, by the name of its task.

    With `task`, only that task's box is sure to be up to date.
    """
    await indexer.catch_up(task.name if task else None)
    async with indexer.store.connect() as connection:
        return await _read_extents(connection, scenario or "")


def _feature(task: Task, row: RowMapping) -> Document:
    """Build a GeoJSON feature from a row of `_FEATURES`. A property that has no value is null."""
    values = {**named_values(row["names"], row["said"]), **row, "received_at": timestamp(row["request_id"])}
    values["status"] = _STATUS_BY_RANGE[values.get("in_range")]
    if refused_by := row["refused_by"]:
        values |= {
            "status": "refused",
            "error": named_values(row["refusal_names"], row["refusal_said"]).get("error"),
            "refused_at": timestamp(refused_by),
            "refused_request_id": refused_by,
        }
    return {
        "type": "Feature",
        "id": row[SITE_ID],
        "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
        "properties": {name: values.get(name) for name in property_names(task)},
    }


def _stored_row(request_id: ColumnElement[Any], row_number: ColumnElement[Any]) -> Select[Any]:
    """Select the stored values of one of a site's rows.

    It is a subquery because, where most requests have one row, Postgres would join by request alone, and
    then read a whole large table's rows for each of its sites.
    """
    return select(site_results.c.said).where(
        site_results.c.site_id == sites.c.site_id,
        site_results.c.request_id == request_id,
        site_results.c.row_number == row_number,
    )


_RESULT = _stored_row(sites.c.request_id, sites.c.row_number)
_REFUSAL = _stored_row(sites.c.refused_by, sites.c.refused_row)
_FEATURES = select(
    *sites.c["site_id", "longitude", "latitude", "request_id", "refused_by"],
    *requests.c["model", "model_version"],
    _RESULT.label("said"),
    _RESULT.with_only_columns(HEADING_NAMES).label("names"),
    _REFUSAL.label("refusal_said"),
    _REFUSAL.with_only_columns(HEADING_NAMES).label("refusal_names"),
).join_from(sites, requests, requests.c.id == sites.c.request_id)


async def read_sites(
    connection: AsyncConnection,
    layer: Layer,
    box: Box,
    period: Period,
    after: SiteKey | None,
    limit: int,
    offset: int = 0,
) -> Sequence[RowMapping]:
    """Return the sites in a box from west to east, starting after the key `after` and skipping `offset`."""
    await follow_indexes(connection)
    if offset:
        # The skipped sites are counted off in the index, without reading their results.
        keys = select(*_ORDER).where(*_matching(layer, box, period, after)).order_by(*_ORDER)
        if (skipped := (await connection.execute(keys.offset(offset - 1).limit(1))).first()) is None:
            return []
        after = skipped.longitude, skipped.site_id
    query = _FEATURES.where(*_matching(layer, box, period, after)).order_by(*_ORDER).limit(limit)
    return (await connection.execute(query)).mappings().all()


async def _count_sites(connection: AsyncConnection, layer: Layer, box: Box, period: Period) -> int:
    """Count the sites that `read_sites` finds over all its pages."""
    return await connection.scalar(select(func.count()).where(*_matching(layer, box, period, None))) or 0


async def _read_site(connection: AsyncConnection, layer: Layer, site_id: str) -> RowMapping | None:
    query = _FEATURES.where(*_on_layer(layer), sites.c.site_id == site_id, sites.c.latitude.is_not(None))
    return (await connection.execute(query)).mappings().first()


async def _read_extents(connection: AsyncConnection, scenario: str) -> dict[str, Box]:
    query = select(*extents.c["task", *Box._fields]).where(extents.c.scenario == scenario)
    return {task: Box(*sides) for task, *sides in await connection.execute(query)}


def _matching(layer: Layer, box: Box, period: Period, after: SiteKey | None) -> list[ColumnElement[bool]]:
    """Return the conditions that a site is on the layer, in the box and the period, and after a key."""
    longitude, crosses = sites.c.longitude, box.west > box.east
    # SQLite seeks to only one lower bound, so the box's edge and `after` are merged. No site's id is empty.
    first = (-180.0 if crosses else float(box.west), "")
    conditions = [
        *_on_layer(layer),
        longitude.is_not(None),
        tuple_(*_ORDER) > tuple_(*map(literal, max(first, after or first))),
        # Adding 0 keeps the planner from making two searches of this, and sorting what they find.
        or_(longitude + 0 <= box.east, longitude + 0 >= box.west) if crosses else longitude <= box.east,
        sites.c.latitude.between(box.south, box.north),
    ]
    if any(period):
        conditions.append(or_(*(and_(*period.holds(by + "")) for by in sites.c["request_id", "refused_by"])))
    return conditions


def _on_layer(layer: Layer) -> tuple[ColumnElement[bool], ...]:
    task, scenario = layer
    return sites.c.task == task, sites.c.scenario == scenario
