"""Takes a withdrawn request out of the index, so that its sites fall back to what stood before.

Each site that rests on the request is merged again from its history, newest first and only as far back as
is needed.
"""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import count
from operator import attrgetter
from typing import Any

import polars as pl
from sqlalchemy import FromClause, Row, Select, delete, func, insert, select, true
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.sites.extract import layer_of
from runout.sites.index import NOWHERE
from runout.sites.merge import KEY, PLACE, as_sites, as_stored, merged, read_sites
from runout.sites.results import results_of_rows
from runout.store.blocks import delete_blocks, next_blocks, values_in
from runout.store.database import is_among, listed
from runout.store.history import FORECAST, follow_indexes
from runout.store.record import Record
from runout.store.schema import answers, data_of, extents, requests, site_results, sites, task_key
from runout.store.store import record_of

_ROWS_PER_STEP = 1000
# Each search of a site's history goes this many times as far back as the one before.
_WIDENING = 8
_POINTERS = ("request_id", "forecast_id", "placed_by", "refused_by", "retired_by")
_RECORDS = select(*requests.c["id", "kind", "task", "scenario", "status", "query"])


async def unindex_some(connection: AsyncConnection, record: Record) -> bool:
    """Take some of a withdrawn record's sites out of the index. Return False once none are left."""
    await follow_indexes(connection)
    if not (blocks := await next_blocks(connection, [record.id], 0, _ROWS_PER_STEP)):
        await _fit_extent(connection, record)
        return False
    site_ids, (task, scenario) = {site for block in blocks for site in block.site_ids}, layer_of(record)
    old = await read_sites(connection, site_ids, [task_key(task)], [scenario])
    # A forecast's `placed_by` has a prefix.
    old = old.filter(pl.any_horizontal(pl.col(_POINTERS).str.ends_with(record.id)))
    if old.height:
        rows = await asyncio.to_thread(_fallen_back, record, old, await _read_back(connection, record, old))
        own = is_among(connection, sites.c.site_id, old[SITE_ID].to_list())
        await connection.execute(delete(sites).where(*_on_layer(record), own))
        if rows:
            await connection.execute(insert(sites), rows)
    await delete_blocks(connection, blocks)
    return True


def _on_layer(record: Record) -> tuple[Any, ...]:
    task, scenario = layer_of(record)
    return sites.c.task_key == task_key(task), sites.c.scenario == scenario


async def _read_back(connection: AsyncConnection, record: Record, old: pl.DataFrame) -> pl.DataFrame:
    """Return enough of each site's other results, as rows of sites, to replace the record's."""

    async def read(query: Select[Any]) -> pl.DataFrame:
        if not (rows := (await connection.execute(query)).all()):
            return old.clear()
        own = is_among(connection, requests.c.id, {row.request_id for row in rows})
        records = {row.id: record_of(row) for row in await connection.execute(_RECORDS.where(own))}
        return await asyncio.to_thread(_sites_of, record, records, rows)

    def sites_with(frame: pl.DataFrame, column: str) -> set[str]:
        return set(frame.drop_nulls(column)[SITE_ID])

    pending, found = set(old[SITE_ID]), []
    standing = await read(
        _results_in(answers, record).where(is_among(connection, answers.c.site_id, pending))
    )
    lacks_result, lacks_place = set(pending), set(old.filter(placed_by=record.id)[SITE_ID])
    lacks_answer = sites_with(old, "request_id") - sites_with(standing, "request_id")
    for search in count(1):
        if not pending:
            break
        site_id, earlier = listed(connection, site_results.c.site_id, pending), site_results.alias()
        history = select(earlier.c.request_id).where(earlier.c.site_id == site_id).correlate_except(earlier)
        floor = (
            history.order_by(earlier.c.request_id.desc()).offset(_WIDENING**search).limit(1).scalar_subquery()
        )
        query = _results_in(site_results, record, with_forecasts=not pending.isdisjoint(lacks_result))
        recent = site_results.c.site_id == site_id, site_results.c.request_id >= func.coalesce(floor, "")
        found.append(some := await read(query.where(*recent)))
        lacks_result -= sites_with(some, "class_set")
        lacks_answer -= sites_with(some, "request_id")
        lacks_place -= sites_with(some.drop_nulls("request_id"), "placed_by")
        has_more = await connection.scalars(select(site_id).where(floor.is_not(None)))
        pending = set(has_more) & (lacks_result | lacks_answer | lacks_place)
    return pl.concat([*found, standing], how="diagonal")


def _results_in(source: FromClause, withdrawn: Record, *, with_forecasts: bool = True) -> Select[Any]:
    """Select the results of the task's requests that stand."""
    is_wanted = (requests.c.task == withdrawn.task) & requests.c.withdrawn_at.is_(None)
    is_wanted &= true() if with_forecasts else requests.c.kind != FORECAST
    # As a scalar, so that Postgres looks up each result's request, and not each request's results.
    of_request = select(is_wanted).where(requests.c.id == source.c.request_id).scalar_subquery()
    columns = source.c["request_id", "block", "row_number"]
    return select(*columns, data_of(source.c.block).label("data")).where(of_request)


def _sites_of(withdrawn: Record, records: Mapping[str, Record], rows: Sequence[Row[Any]]) -> pl.DataFrame:
    """Turn the selected results that are on the record's layer into rows of sites, oldest first."""
    # In the order of their blocks, each block is unpacked once.
    ordered = sorted(rows, key=attrgetter("block"))
    read = [(records[row.request_id], values_in(row.data, row.row_number), row.block) for row in ordered]
    return as_sites(results_of_rows(read).frame.filter(scenario=layer_of(withdrawn)[1]).sort("request_id"))


def _fallen_back(record: Record, old: pl.DataFrame, others: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the new rows of `sites`, given the old ones and a row for each of their other results."""
    # A later forecast only repeated the position that is being withdrawn.
    is_misplaced = pl.col(SITE_ID).is_in(old.filter(placed_by=record.id)[SITE_ID].implode())
    repeats = pl.when(is_misplaced & pl.col("request_id").is_null() & pl.col("placed_by").is_not_null())
    nowhere = zip(("placed_by", "longitude", "latitude"), ("", *NOWHERE), strict=True)
    others = others.with_columns(
        repeats.then(pl.lit(value)).otherwise(name).alias(name) for name, value in nowhere
    )
    # Any other position may be older than the search went, or its request may have been pruned.
    placed = old.filter(pl.col("longitude") < NOWHERE[0], ~pl.col("placed_by").str.ends_with(record.id))
    rows = merged(others, placed.join(others, SITE_ID, "semi").select(*KEY, *PLACE))
    # Forecasts of a site that has no real answer left rest on the withdrawn inputs alone.
    stands = (pl.col("scenario") != "") | pl.col("request_id").is_not_null() | pl.col("forecast_id").is_null()
    return as_stored(rows.filter(stands)).to_dicts()


async def _fit_extent(connection: AsyncConnection, record: Record) -> None:
    """Shrink the layer's extent to its sites, since wrong positions are a common reason to withdraw."""
    x, y = sites.c["longitude", "latitude"]
    sides = func.min(x), func.min(y), func.max(x), func.max(y)
    placed = select(*sides).where(*_on_layer(record), x.is_not(None), x < NOWHERE[0])
    box, (task, scenario) = (await connection.execute(placed)).one(), layer_of(record)
    await connection.execute(delete(extents).where(extents.c.task == task, extents.c.scenario == scenario))
    if box[0] is not None:
        await connection.execute(insert(extents).values((task, scenario, *box)))
