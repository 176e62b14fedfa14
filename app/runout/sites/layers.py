"""Reads map layers as GeoJSON: for each task, the latest result of every site that has a position.

A task's sites are points. Those that have an outline or a line are also on a layer of those shapes, with the
same columns: the site's id, the task's outputs and `COMMON_PROPERTIES`. `_feature` fills them in.
"""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    and_,
    func,
    literal,
    or_,
    select,
    tuple_,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.errors import NotFoundError
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.sites.classes import (
    LATEST_BLOCK,
    STALE,
    STATUSES,
    Wanted,
    filter_condition,
    now_as_text,
    status_of,
    without_calm,
)
from runout.sites.index import NOWHERE, VALID_AT
from runout.sites.indexer import Indexer
from runout.store.blocks import in_period, values_in
from runout.store.history import Row, follow_indexes
from runout.store.record import Period, timestamp
from runout.store.schema import data_of, extents, request_of, site_shapes, sites, task_key

Document = dict[str, Any]
# A longitude and a site's id. Points are listed in this order, and shapes by the id alone.
SiteKey = tuple[float, str]

# The columns that every layer has after its task's outputs.
COMMON_PROPERTIES: dict[str, Document] = {
    # This is text and never null, so a GIS that infers its fields from a few features always finds it.
    "status": {
        "type": "string",
        "enum": STATUSES,
        "description": "`refused` if the site's newest request had a refused row, or else `stale` if its "
        "forecast has run out. Either way the result is outdated.",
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
    VALID_AT: {"type": "string", "format": "date-time", "description": "When a forecast's worst row is due."},
    STALE: {"type": "boolean", "description": "True once the last time of the site's forecast has passed."},
}


class MapLayer(NamedTuple):
    """A task's sites, as points or as one of their shapes. `scenario` is empty except for a what-if."""

    task: Task
    scenario: str = ""
    shape: str | None = None

    @property
    def name(self) -> str:
        """The id of its collection, such as debris-flow-volume or debris-flow-volume.outlines."""
        return _layer_name(self.task.name, self.shape)


class Box(NamedTuple):
    """A bounding box in degrees, edges included. It crosses the antimeridian if `west` exceeds `east`."""

    west: float
    south: float
    east: float
    north: float


_WORLD = Box(-180, -90, 180, 90)


class Filters(NamedTuple):
    """Which sites to list. `period` is that of a site's latest result or refusal."""

    box: Box | None = None
    period: Period = Period()
    wanted: Wanted | None = None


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
    indexer: Indexer, layer: MapLayer, filters: Filters, *, cursor: Cursor | None, offset: int, limit: int
) -> Features:
    """Return a page of the sites that pass the filters. A cursor overrides `offset`."""
    after, offset = (cursor.after, 0) if cursor else (None, offset)
    await indexer.catch_up(layer.task.name)
    now = now_as_text()
    async with indexer.store.connect() as connection:
        await follow_indexes(connection)
        wanted = (
            [await filter_condition(connection, layer.task, filters.wanted, now)] if filters.wanted else []
        )
        keys = _keys(layer, filters, after, wanted)
        rows = await _read_page(connection, layer, keys, offset, limit + 1)
        if cursor:
            matched = cursor.matched
        elif offset or len(rows) > limit:
            matched = await connection.scalar(keys.order_by(None).with_only_columns(func.count())) or 0
        else:
            matched = len(rows)
    page = rows[:limit]
    following = (
        Cursor((page[-1]["longitude"] or 0, page[-1][SITE_ID]), matched) if len(rows) > limit else None
    )
    features = await asyncio.to_thread(lambda: [_feature(layer.task, row, now) for row in page])
    return Features(features, matched, following)


async def get_feature(indexer: Indexer, layer: MapLayer, site_id: str) -> Document:
    """Return one site as a GeoJSON feature, or raise `NotFoundError` if it is not on the layer."""
    await indexer.catch_up(layer.task.name)
    rows: Sequence[Row] = []
    # Postgres refuses to compare text that holds a NUL.
    if "\0" not in site_id:
        own = (site_shapes if layer.shape else sites).c.site_id == site_id.strip()
        keys = _members(layer, [] if layer.shape else [_IS_MARKED]).where(own)
        async with indexer.store.connect() as connection:
            rows = await _read_page(connection, layer, keys, 0, 1)
    if not rows:
        place = f"a stored {layer.shape}" if layer.shape else "a position"
        raise NotFoundError(f"No site with that id has both a result of {layer.task.name} and {place}.")
    return _feature(layer.task, rows[0], now_as_text())


async def list_extents(indexer: Indexer, layer: MapLayer | None, scenario: str) -> dict[str, Box]:
    """Return the bounding box of each layer that has had a site, by the layer's name.

    With `layer`, only that one's box is sure to be there and up to date.
    """
    await indexer.catch_up(layer.task.name if layer else None)
    of_points = select(*extents.c["task", *Box._fields]).where(extents.c.scenario == scenario)
    key, (west, south, east, north) = site_shapes.c["task", "shape"], site_shapes.c[Box._fields]
    of_shapes = select(*key, func.min(west), func.min(south), func.max(east), func.max(north)).group_by(*key)
    of_shapes = of_shapes.where(site_shapes.c.scenario == scenario)
    async with indexer.store.connect() as connection:
        boxes = {task: Box(*sides) for task, *sides in await connection.execute(of_points)}
        if layer is None or layer.shape:
            found = await connection.execute(of_shapes)
            boxes |= {_layer_name(task, shape): Box(*sides) for task, shape, *sides in found}
    return boxes


def _layer_name(task: str, shape: str | None) -> str:
    return f"{task}.{shape}s" if shape else task


def _feature(task: Task, row: Row, now: str) -> Document:
    """Build a GeoJSON feature from a row of `_read_page`. A property that has no value is null."""
    stale, refused_by = (row["valid_until"] or now) < now, row["refused_by"]
    values = {**values_in(row["data"], row["row_number"]), **row, STALE: stale}
    values["received_at"] = row["request_id"] and timestamp(row["request_id"])
    values["status"] = status_of(values.get("in_range"), stale=stale, refused=bool(refused_by))
    if stale:
        values = without_calm(task, values)
    if refused_by:
        values |= {
            "error": values_in(row["refusal_data"], row["refused_row"]).get("error"),
            "refused_at": timestamp(refused_by),
            "refused_request_id": refused_by,
        }
    geometry: object = None
    if "geojson" in values:
        geometry = orjson.Fragment(row["geojson"])
    elif row["longitude"] != NOWHERE[0]:
        geometry = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
    return {
        "type": "Feature",
        "id": row[SITE_ID],
        "geometry": geometry,
        "properties": {name: values.get(name) for name in property_names(task)},
    }


_VALUES = (
    *sites.c["site_id", "longitude", "latitude", "valid_until", "refused_row"],
    func.coalesce(sites.c.forecast_row, sites.c.row_number).label("row_number"),
    request_of(LATEST_BLOCK).label("request_id"),
    data_of(LATEST_BLOCK).label("data"),
    request_of(sites.c.refused_block).label("refused_by"),
    data_of(sites.c.refused_block).label("refusal_data"),
)
# A site that has no position is a feature only once a forecast names it, so that a filter lists the sites
# that the gauges count. Adding 0, here and below, keeps the planner from making two searches of an OR, and
# sorting what they find.
_IS_MARKED = sites.c.longitude.is_not(None) & or_(
    sites.c.longitude + 0 < NOWHERE[0], sites.c.refused_block + 0 > 0, sites.c.forecast_block + 0 > 0
)


def _on_layer(layer: MapLayer, table: FromClause) -> tuple[ColumnElement[bool], ...]:
    name = layer.task.name
    of_task = sites.c.task_key == task_key(name) if table is sites else table.c.task == name
    return of_task, table.c.scenario == layer.scenario


def _members(layer: MapLayer, conditions: Sequence[ColumnElement[bool]]) -> Select[Any]:
    """Select the keys of the layer's points or latest shapes, whose sites meet some conditions."""
    chosen = (*_on_layer(layer, sites), sites.c.retired_by.is_(None), *conditions)
    if not layer.shape:
        return select(*sites.c["longitude", "site_id"]).where(*chosen)
    # These are subqueries, because Postgres joins a layer that it has not yet counted in quadratic time.
    other, site_id = site_shapes.alias(), site_shapes.c.site_id
    site = select(sites.c.site_id).where(sites.c.site_id == site_id, *chosen)
    latest = select(func.max(other.c.request_id)).where(
        *_on_layer(layer, other), other.c.shape == layer.shape, other.c.site_id == site_id
    )
    return select(site_id).where(
        *_on_layer(layer, site_shapes),
        site_shapes.c.shape == layer.shape,
        site_shapes.c.request_id == latest.scalar_subquery(),
        site.scalar_subquery().is_not(None),
    )


def _keys(
    layer: MapLayer, filters: Filters, after: SiteKey | None, wanted: Sequence[ColumnElement[bool]]
) -> Select[Any]:
    """Select, in order, the keys of the wanted sites that are in the box and the period, and follow a key."""
    conditions = list(wanted)
    if any(filters.period):
        conditions.append(
            or_(*(in_period(by, filters.period) for by in (LATEST_BLOCK, sites.c.refused_block)))
        )
    within = _shapes_within(filters.box, after) if layer.shape else _points_within(filters, after)
    keys = _members(layer, conditions).where(*within)
    return keys.order_by(*keys.selected_columns)


def _points_within(filters: Filters, after: SiteKey | None) -> list[ColumnElement[bool]]:
    box, longitude = filters.box or _WORLD, sites.c.longitude
    crosses = box.west > box.east
    in_box: ColumnElement[bool]
    if filters.wanted and not filters.box:
        in_box = _IS_MARKED
    elif crosses:
        in_box = (longitude <= _WORLD.east) & or_(longitude + 0 <= box.east, longitude + 0 >= box.west)
    else:
        in_box = longitude <= box.east
    # SQLite seeks to only one lower bound, so the box's edge and `after` are merged. No site's id is empty.
    first = (-180.0 if crosses else float(box.west), "")
    return [
        longitude.is_not(None),
        tuple_(longitude, sites.c.site_id) > tuple_(*map(literal, max(first, after or first))),
        in_box,
        sites.c.latitude.between(box.south, box.north),
    ]


def _shapes_within(box: Box | None, after: SiteKey | None) -> list[ColumnElement[bool]]:
    """Return the conditions that a shape's own bounding box meets this one, and that it follows a key."""
    shape, conditions = site_shapes.c, [site_shapes.c.site_id > (after[1] if after else "")]
    if box:
        across = (or_ if box.west > box.east else and_)(shape.east >= box.west, shape.west <= box.east)
        conditions += [across, shape.north >= box.south, shape.south <= box.north]
    return conditions


async def _read_page(
    connection: AsyncConnection, layer: MapLayer, keys: Select[Any], offset: int, limit: int
) -> Sequence[Row]:
    """Return the values of up to `limit` of the sites that `keys` selects, after the first `offset`."""
    if offset:
        # The skipped sites are counted off in the index, without reading their results.
        if (skipped := (await connection.execute(keys.offset(offset - 1).limit(1))).first()) is None:
            return []
        keys = keys.where(tuple_(*keys.selected_columns) > tuple_(*map(literal, skipped)))
    if not layer.shape:
        return (await connection.execute(keys.with_only_columns(*_VALUES).limit(limit))).mappings().all()
    page = await connection.execute(keys.add_columns(site_shapes.c.geojson).limit(limit))
    shapes: dict[str, str] = dict(page.all())
    query = select(*_VALUES).where(*_on_layer(layer, sites), sites.c.site_id.in_(shapes))
    found = await connection.execute(query.order_by(sites.c.site_id))
    return [{**row, "geojson": shapes[row[SITE_ID]]} for row in found.mappings()]
