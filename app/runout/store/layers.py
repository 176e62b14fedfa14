"""Reads map layers: the latest result of each site that has a position."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, RowMapping, Select, and_, func, literal, or_, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.history import follow_indexes, heading_names
from runout.store.ids import Period
from runout.store.schema import extents, requests, site_results, sites
from runout.store.site_index import Layer

# A longitude and a site's id. Sites are listed in this order.
SiteKey = tuple[float, str]


class Box(NamedTuple):
    """In degrees, edges included. If `west` is greater than `east`, it crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float


WORLD = Box(-180, -90, 180, 90)


def _stored_row(request_id: ColumnElement[Any], row_number: ColumnElement[Any]) -> Select[Any]:
    """The values of one of a site's rows.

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
    _RESULT.with_only_columns(heading_names()).label("names"),
    _REFUSAL.label("refusal_said"),
    _REFUSAL.with_only_columns(heading_names()).label("refusal_names"),
).join_from(sites, requests, requests.c.id == sites.c.request_id)
_ORDER = (sites.c.longitude, sites.c.site_id)


async def read_sites(
    connection: AsyncConnection,
    layer: Layer,
    box: Box,
    period: Period,
    after: SiteKey | None,
    limit: int,
    offset: int = 0,
) -> Sequence[RowMapping]:
    """The sites in a box, from west to east, that come `offset` or more places after the key `after`."""
    await follow_indexes(connection)
    if offset:
        # The skipped sites are counted off in the index, without reading their results.
        keys = select(*_ORDER).where(*_matching(layer, box, period, after)).order_by(*_ORDER)
        if (skipped := (await connection.execute(keys.offset(offset - 1).limit(1))).first()) is None:
            return []
        after = skipped.longitude, skipped.site_id
    query = _FEATURES.where(*_matching(layer, box, period, after)).order_by(*_ORDER).limit(limit)
    return (await connection.execute(query)).mappings().all()


async def count_sites(connection: AsyncConnection, layer: Layer, box: Box, period: Period) -> int:
    """How many sites `read_sites` finds over all its pages."""
    return await connection.scalar(select(func.count()).where(*_matching(layer, box, period, None))) or 0


async def read_site(connection: AsyncConnection, layer: Layer, site_id: str) -> RowMapping | None:
    """One site, if it is on the layer."""
    query = _FEATURES.where(*_on(layer), sites.c.site_id == site_id, sites.c.latitude.is_not(None))
    return (await connection.execute(query)).mappings().first()


async def read_extents(connection: AsyncConnection, scenario: str) -> dict[str, Box]:
    """The box round each task's layer, for those that have had a site."""
    query = select(*extents.c["task", *Box._fields]).where(extents.c.scenario == scenario)
    return {task: Box(*sides) for task, *sides in await connection.execute(query)}


def _matching(layer: Layer, box: Box, period: Period, after: SiteKey | None) -> list[ColumnElement[bool]]:
    longitude, crosses = sites.c.longitude, box.west > box.east
    # There is one lower bound, since SQLite seeks to only one. No site's id is empty.
    first = (-180.0 if crosses else float(box.west), "")
    conditions = [
        *_on(layer),
        longitude.is_not(None),
        tuple_(*_ORDER) > tuple_(*map(literal, max(first, after or first))),
        # Adding 0 keeps the planner from making two searches of this, and sorting what they find.
        or_(longitude + 0 <= box.east, longitude + 0 >= box.west) if crosses else longitude <= box.east,
        sites.c.latitude.between(box.south, box.north),
    ]
    if any(period):
        conditions.append(or_(*(and_(*period.holds(by + "")) for by in sites.c["request_id", "refused_by"])))
    return conditions


def _on(layer: Layer) -> tuple[ColumnElement[bool], ...]:
    task, scenario = layer
    return sites.c.task == task, sites.c.scenario == scenario
