"""Reads map layers: the latest result of each site that has a position."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, RowMapping, Text, bindparam, or_, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.cells import Box, runs_over
from runout.store.history import follow_indexes, heading_names
from runout.store.ids import Period
from runout.store.schema import extents, requests, site_results, sites
from runout.store.site_index import Layer

WORLD = Box(-180, -90, 180, 90)

# Not a join: where most requests have one row, Postgres would join by request alone, and then read a
# whole large table's rows for each of its sites.
_LATEST = select(site_results.c.said).where(
    *(column == sites.c[column.name] for column in site_results.primary_key)
)
_FEATURES = (
    select(
        *sites.c["site_id", "longitude", "latitude", "cell", "request_id"],
        *requests.c["model", "model_version"],
        _LATEST.label("said"),
        _LATEST.with_only_columns(heading_names()).label("names"),
    )
    .join_from(sites, requests, requests.c.id == sites.c.request_id)
    .where(sites.c.cell.is_not(None))
)
_ORDER = (sites.c.cell, sites.c.site_id)
_AFTER = (bindparam("after_cell", type_=BigInteger), bindparam("after_site", type_=Text))
_ALONG_A_RUN = (
    _FEATURES.where(tuple_(*_ORDER) > tuple_(*_AFTER), sites.c.cell <= bindparam("last_cell"))
    .order_by(*_ORDER)
    .limit(bindparam("most"))
)


async def read_sites(
    connection: AsyncConnection,
    layer: Layer,
    box: Box,
    period: Period,
    after: tuple[int, str] | None,
    limit: int,
) -> Sequence[RowMapping]:
    """The sites in a box, in the order of their cells. `after` is a cell and a site's id."""
    inside = or_(*(sites.c.longitude.between(side.west, side.east) for side in box.sides()))
    query = _ALONG_A_RUN.where(
        *_on(layer), inside, sites.c.latitude.between(box.south, box.north), *period.holds(sites.c.request_id)
    )
    await follow_indexes(connection)
    found: list[RowMapping] = []
    for first, last in runs_over(box):
        # No site's id is empty, so this comes before the run's first site.
        cell, site_id = max((first, ""), after or (first, ""))
        if cell <= last and len(found) < limit:
            run = {"after_cell": cell, "after_site": site_id, "last_cell": last, "most": limit - len(found)}
            found += (await connection.execute(query, run)).mappings()
    return found


async def read_site(connection: AsyncConnection, layer: Layer, site_id: str) -> RowMapping | None:
    """One site, if it is on the layer."""
    query = _FEATURES.where(*_on(layer), sites.c.site_id == site_id)
    return (await connection.execute(query)).mappings().first()


async def read_extents(connection: AsyncConnection, scenario: str) -> dict[str, Box]:
    """The box round each task's layer, for those that have had a site."""
    query = select(*extents.c["task", *Box._fields]).where(extents.c.scenario == scenario)
    return {task: Box(*sides) for task, *sides in await connection.execute(query)}


def _on(layer: Layer) -> tuple[ColumnElement[Any], ...]:
    task, scenario = layer
    return sites.c.task == task, sites.c.scenario == scenario
