"""Takes a withdrawn request out of the index, so that its sites fall back to what stood before.

Each site that rests on the request is merged again from its history, newest first and only as far back as
is needed.
"""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Any

import polars as pl
from sqlalchemy import FromClause, Row, Select, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.sites.extract import layer_of
from runout.sites.index import NOWHERE
from runout.sites.merge import KEY, PLACE, as_sites, as_stored, merged, read_sites
from runout.sites.results import results_of_rows
from runout.store.blocks import delete_blocks, next_blocks, values_in
from runout.store.history import FORECAST, follow_indexes
from runout.store.record import Record
from runout.store.schema import answers, data_of, extents, requests, site_results, sites, task_key

_ROWS_PER_STEP = 1000
# Each search of a site's history goes this many times as far back as the one before.
_WIDENING = 8
_POINTERS = ("request_id", "forecast_id", "placed_by", "refused_by", "retired_by")
_OF_RECORD = ("id", "kind", "task", "scenario", "status", "query")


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
        await connection.execute(delete(sites).where(*_on_layer(record), sites.c.site_id.in_(old[SITE_ID])))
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
        rows = (await connection.execute(query.where(requests.c.task == record.task))).all()
        return await asyncio.to_thread(_sites_of, record, rows) if rows else old.clear()

    def sites_with(frame: pl.DataFrame, column: str) -> set[str]:
        return set(frame.drop_nulls(column)[SITE_ID])

    standing = await read(_results_in(answers).where(answers.c.site_id.in_(old[SITE_ID])))
    lacks_result, found = set(old[SITE_ID]), []
    lacks_answer = sites_with(old, "request_id") - sites_with(standing, "request_id")
    lacks_place = set(old.filter(placed_by=record.id)[SITE_ID])
    pending, earlier = set(lacks_result), site_results.alias()
    for search in count(1):
        if not pending:
            break
        history = select(earlier.c.request_id).where(earlier.c.site_id == sites.c.site_id)
        oldest = history.order_by(earlier.c.request_id.desc()).offset(_WIDENING**search).limit(1)
        floor, chosen = oldest.scalar_subquery(), (*_on_layer(record), sites.c.site_id.in_(pending))
        query = _results_in(site_results).join(sites, site_results.c.site_id == sites.c.site_id)
        query = query.where(*chosen, site_results.c.request_id >= func.coalesce(floor, ""))
        if pending.isdisjoint(lacks_result):
            query = query.where(requests.c.kind != FORECAST)
        found.append(some := await read(query))
        lacks_result -= sites_with(some, "class_set")
        lacks_answer -= sites_with(some, "request_id")
        lacks_place -= sites_with(some.drop_nulls("request_id"), "placed_by")
        has_more = await connection.scalars(select(sites.c.site_id).where(*chosen, floor.is_not(None)))
        pending = set(has_more) & (lacks_result | lacks_answer | lacks_place)
    return pl.concat([*found, standing], how="diagonal")


def _results_in(source: FromClause) -> Select[Any]:
    """Select the results of requests that stand."""
    return (
        select(
            *requests.c[_OF_RECORD], *source.c["block", "row_number"], data_of(source.c.block).label("data")
        )
        .join_from(source, requests, requests.c.id == source.c.request_id)
        .where(requests.c.withdrawn_at.is_(None))
    )


def _sites_of(withdrawn: Record, rows: Sequence[Row[*tuple[Any, ...]]]) -> pl.DataFrame:
    """Turn the selected results that are on the record's layer into rows of sites, oldest first."""
    summaries = {row[: len(_OF_RECORD)] for row in rows}
    records = {each[0]: Record(**dict(zip(_OF_RECORD, each, strict=True))) for each in summaries}
    results = results_of_rows([(records[r.id], values_in(r.data, r.row_number), r.block) for r in rows]).frame
    return as_sites(results.filter(scenario=layer_of(withdrawn)[1]).sort("request_id"))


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
