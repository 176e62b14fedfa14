"""Takes a withdrawn request out of the index, so that its sites fall back to what stood before.

Each site that rests on the request is merged again from its history, newest first and only as far back as
is needed.
"""

import asyncio
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, FromClause, Select, delete, func, insert, select, true
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.sites.extract import layer_of
from runout.sites.index import NOWHERE
from runout.sites.merge import KEY, PLACE, as_sites, as_stored, frame_of, merged, read_sites
from runout.sites.pending import read_standing, with_warnings
from runout.sites.results import read_results
from runout.store.blocks import delete_blocks, next_blocks
from runout.store.database import is_among, listed
from runout.store.history import FORECAST, follow_indexes
from runout.store.record import Record
from runout.store.schema import answers, extents, requests, site_results, sites, task_key

_ROWS_PER_STEP = 1000
# Each search of a site's history goes this many times as far back as the one before.
_WIDENING = 8
_POINTERS = ("request_id", "forecast_id", "placed_by", "refused_by", "retired_by")
_KEPT_AT = pl.Schema({"request_id": pl.String, "block": pl.Int64, "row_number": pl.Int64})


async def unindex_some(connection: AsyncConnection, record: Record) -> bool:
    """Take some of a withdrawn record's sites out of the index. Return False once none are left."""
    await follow_indexes(connection)
    if not (blocks := await next_blocks(connection, [record.id], 0, _ROWS_PER_STEP)):
        await _fit_extent(connection, record)
        return False
    site_ids, (task, scenario) = {site for block in blocks for site in block.site_ids}, layer_of(record)
    old = await read_sites(connection, site_ids, [task_key(task)], [scenario])
    # A forecast's `placed_by` has a prefix.
    rests_on_it = pl.any_horizontal(pl.col(_POINTERS).str.ends_with(record.id))
    # A forecast that a site does not show may still have lifted a warning there, or hold one.
    old = old.filter(rests_on_it | (pl.col("forecast_id").is_not_null() & (record.kind == FORECAST)))
    if old.height:
        rows = await asyncio.to_thread(_fallen_back, record, old, await _read_back(connection, record, old))
        rows = with_warnings(rows, await read_standing(connection, (task, scenario), rows))
        own = is_among(connection, sites.c.site_id, old[SITE_ID].to_list())
        await connection.execute(delete(sites).where(*_on_layer(record), own))
        if rows.height:
            await connection.execute(insert(sites), as_stored(rows).to_dicts())
    await delete_blocks(connection, blocks)
    return True


def _on_layer(record: Record) -> tuple[Any, ...]:
    task, scenario = layer_of(record)
    return sites.c.task_key == task_key(task), sites.c.scenario == scenario


async def _read_back(connection: AsyncConnection, record: Record, old: pl.DataFrame) -> pl.DataFrame:
    """Return enough of each site's other results, as rows of sites, to replace the record's.

    A site needs a scored result. It also needs an answer or a position, if the record gave it the one that it
    has. Its history is searched ever further back, until it has those or there is no more.
    """
    searching = set(old[SITE_ID])
    own = is_among(connection, answers.c.site_id, searching)
    present = await _read_as_sites(connection, record, _results_in(answers, record).where(own), old)
    lacks_result, lacks_place = set(searching), set(old.filter(placed_by=record.id)[SITE_ID])
    lacks_answer = _sites_with(old, "request_id") - _sites_with(present, "request_id")
    found, depth = [], _WIDENING
    while searching:
        site_id = listed(connection, site_results.c.site_id, searching)
        oldest = _request_at_depth(site_id, depth)
        # Forecasts are most of a long history, and give neither an answer nor a position.
        query = _results_in(site_results, record, with_forecasts=not searching.isdisjoint(lacks_result))
        recent = site_results.c.site_id == site_id, site_results.c.request_id >= func.coalesce(oldest, "")
        found.append(some := await _read_as_sites(connection, record, query.where(*recent), old))
        lacks_result -= _sites_with(some, "class_set")
        lacks_answer -= _sites_with(some, "request_id")
        lacks_place -= _sites_with(some, "request_id", "placed_by")
        has_more = await connection.scalars(select(site_id).where(oldest.is_not(None)))
        searching = set(has_more) & (lacks_result | lacks_answer | lacks_place)
        depth *= _WIDENING
    return pl.concat([*found, present], how="diagonal")


def _sites_with(rows: pl.DataFrame, *columns: str) -> set[str]:
    return set(rows.drop_nulls(columns)[SITE_ID])


def _request_at_depth(site_id: ColumnElement[str], depth: int) -> ColumnElement[str]:
    """Return the request that is this many results back in a site's history, or null if that is shorter."""
    earlier = site_results.alias()
    history = select(earlier.c.request_id).where(earlier.c.site_id == site_id).correlate_except(earlier)
    return history.order_by(earlier.c.request_id.desc()).offset(depth).limit(1).scalar_subquery()


def _results_in(source: FromClause, withdrawn: Record, *, with_forecasts: bool = True) -> Select[Any]:
    """Select where the results of the task's requests are kept, leaving out those that are withdrawn."""
    is_wanted = (requests.c.task == withdrawn.task) & requests.c.withdrawn_at.is_(None)
    is_wanted &= true() if with_forecasts else requests.c.kind != FORECAST
    # As a scalar, so that Postgres looks up each result's request, and not each request's results.
    of_request = select(is_wanted).where(requests.c.id == source.c.request_id).scalar_subquery()
    return select(*source.c[tuple(_KEPT_AT)]).where(of_request)


async def _read_as_sites(
    connection: AsyncConnection, withdrawn: Record, query: Select[Any], like: pl.DataFrame
) -> pl.DataFrame:
    """Return the selected results that are on the record's layer as rows of sites, oldest first."""
    wanted = frame_of((await connection.execute(query)).all(), _KEPT_AT)
    if not (parts := [some async for some in read_results(connection, wanted)]):
        return like.clear()
    results = pl.concat(parts).filter(scenario=layer_of(withdrawn)[1]).sort("request_id")
    # On the main map a forecast only repeats another request's position, which may have been withdrawn since.
    is_repeated = (pl.col("kind") == FORECAST) & (pl.col("scenario") == "")
    return as_sites(results.with_columns(pl.when(~is_repeated).then(pl.col("longitude", "latitude"))))


def _fallen_back(record: Record, old: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Return the sites' new rows, given the old ones and a row for each of their other results."""
    # Any other position may be older than the search went, or its request may have been pruned.
    placed = old.filter(pl.col("longitude") < NOWHERE[0], ~pl.col("placed_by").str.ends_with(record.id))
    rows = merged(others, placed.join(others, SITE_ID, "semi").select(*KEY, *PLACE))
    # Forecasts of a site that has no real answer left rest on the withdrawn inputs alone.
    stands = (pl.col("scenario") != "") | pl.col("request_id").is_not_null() | pl.col("forecast_id").is_null()
    return rows.filter(stands)


async def _fit_extent(connection: AsyncConnection, record: Record) -> None:
    """Shrink the layer's extent to its sites, since wrong positions are a common reason to withdraw."""
    x, y = sites.c["longitude", "latitude"]
    sides = func.min(x), func.min(y), func.max(x), func.max(y)
    placed = select(*sides).where(*_on_layer(record), x.is_not(None), x < NOWHERE[0])
    box, (task, scenario) = (await connection.execute(placed)).one(), layer_of(record)
    await connection.execute(delete(extents).where(extents.c.task == task, extents.c.scenario == scenario))
    if box[0] is not None:
        await connection.execute(insert(extents).values((task, scenario, *box)))
