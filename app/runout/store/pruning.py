"""Deletes old records, in transactions short enough for a live server to keep answering."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, delete, exists, false, func, insert, or_, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.blocks import Block, delete_blocks, first_id, next_blocks
from runout.store.database import is_among
from runout.store.history import follow_indexes
from runout.store.record import id_prefix
from runout.store.schema import (
    extents,
    observations,
    request_of,
    requests,
    result_parts,
    site_results,
    site_shapes,
    sites,
    task_key,
    unindexed,
)
from runout.store.store import Store

_ROWS_PER_COMMIT = 1000
# Younger parts may belong to a request that is still being answered.
_LONGEST_REQUEST = timedelta(days=1)
_SITE_SOURCES = sites.c["block", "forecast_block", "refused_block"]
# A site that is being forecast needs its stored inputs, even if it has no position.
_IN_USE = sites.c.latitude.is_not(None) | sites.c.forecast_block.is_not(None)
_ON_MAP = (sites.c.scenario == "") & sites.c.retired_by.is_(None) & _IN_USE


class OldRequest(NamedTuple):
    """A request from before the cut-off.

    It is `kept` if a map needs it, if it is not indexed yet, or if it holds an observation or its answer.
    """

    id: str
    task: str
    rows: int
    kept: bool


async def old_requests(store: Store, before: datetime, *, keep_maps: bool) -> AsyncIterator[list[OldRequest]]:
    """Yield the requests received before a time, oldest first, a group at a time.

    Without `keep_maps`, a map needs only its sites that have a result since that time.
    """
    staying = _ON_MAP if keep_maps else _ON_MAP & _has_result_since(before)
    # Of a request that is not in the index yet, nobody knows whether a map needs it.
    waiting = exists().where(unindexed.c.request_id == requests.c.id)
    # As scalars, so that Postgres looks each request up and does not hash every observation for each group.
    observed = or_(
        *(
            select(by).where(by == requests.c.id).limit(1).scalar_subquery().is_not(None)
            for by in observations.c["request_id", "answer_id"]
        )
    )
    query = select(*requests.c["id", "task", "rows"], waiting | observed)
    query = query.where(requests.c.id < id_prefix(before)).order_by(requests.c.id).limit(_ROWS_PER_COMMIT)
    last = ""
    while True:
        async with store.connect() as connection:
            await follow_indexes(connection)
            group = [
                OldRequest._make(row) for row in await connection.execute(query.where(requests.c.id > last))
            ]
        if not group:
            return
        mapped = await _on_maps(store, {old.id for old in group if not old.kept}, staying)
        yield [old._replace(kept=old.kept or old.id in mapped) for old in group]
        last = group[-1].id


def _has_result_since(time: datetime) -> ColumnElement[bool]:
    return or_(*(func.coalesce(source, 0) >= first_id(id_prefix(time)) for source in _SITE_SOURCES))


async def _on_maps(store: Store, ids: set[str], staying: ColumnElement[bool]) -> set[str]:
    """Return those of these requests that a staying site needs. Each is searched only until one is found."""
    mapped, after = set[str](), 0
    while pending := ids - mapped:
        async with store.connect() as connection:
            await follow_indexes(connection)
            if not (blocks := await next_blocks(connection, pending, after, _ROWS_PER_COMMIT)):
                break
            mapped |= await _needed(connection, blocks, staying)
        after = blocks[-1].id
    return mapped


async def _needed(
    connection: AsyncConnection, blocks: Sequence[Block], staying: ColumnElement[bool]
) -> set[str]:
    """Return the requests that give these blocks' staying sites a result, a position or a shape."""
    site_ids = {site for block in blocks for site in block.site_ids}
    query = select(*sites.c["site_id", "task_key", "placed_by"], *_SITE_SOURCES)
    found = (
        await connection.execute(query.where(is_among(connection, sites.c.site_id, site_ids), staying))
    ).all()
    sources = {row._mapping[source] for row in found for source in _SITE_SOURCES}
    needed = {block.request_id for block in blocks if block.id in sources}
    # A site falls back to this position if a later one is withdrawn. A forecast's id has a prefix here.
    needed |= {row.placed_by.removeprefix("-") for row in found if row.placed_by}
    shape, keys = site_shapes.c, {(row.site_id, row.task_key) for row in found}
    latest = select(shape.site_id, shape.task, func.max(shape.request_id))
    # As an expression, so that the search is by site and not through all of the maps' shapes.
    latest = latest.where(is_among(connection, shape.site_id, site_ids), shape.scenario + "" == "")
    shapes = await connection.execute(latest.group_by(*shape["site_id", "task", "shape"]))
    return needed | {request for site, task, request in shapes if (site, task_key(task)) in keys}


def _of_blocks(connection: AsyncConnection, blocks: Sequence[Block]) -> ColumnElement[bool]:
    """Return the condition that a row of `sites` rests on one of these blocks."""
    site_ids, ids = {site for block in blocks for site in block.site_ids}, [block.id for block in blocks]
    rests = or_(*(is_among(connection, source, ids) for source in _SITE_SOURCES))
    return is_among(connection, sites.c.site_id, site_ids) & rests


async def delete_requests(store: Store, ids: Sequence[str]) -> None:
    """Delete records, with their rows in the index of sites and their Parquet parts.

    The index goes first and the parts last, so an interruption leaves no record with half an answer.
    """

    async def unindex(connection: AsyncConnection, blocks: Sequence[Block]) -> None:
        await _delete_sites(connection, _of_blocks(connection, blocks))
        await delete_blocks(connection, blocks)

    await _change_by_blocks(store, ids, unindex)
    await _delete_some(store, requests, requests.c.id.in_(ids))
    await _delete_parts(store, result_parts.c.request_id.in_(ids))


async def unmap_old_sites(store: Store, ids: Sequence[str], before: datetime) -> None:
    """Take these kept requests' sites off the maps, except those that have a result since a time."""
    is_old = _ON_MAP & ~_has_result_since(before)

    async def unmap(connection: AsyncConnection, blocks: Sequence[Block]) -> None:
        await _delete_sites(connection, _of_blocks(connection, blocks) & is_old)

    await _change_by_blocks(store, ids, unmap)


async def _change_by_blocks(
    store: Store, ids: Sequence[str], change: Callable[[AsyncConnection, Sequence[Block]], Awaitable[None]]
) -> None:
    """Pass these requests' blocks to `change`, a few in each transaction."""
    after = 0
    while True:
        async with _short_transaction(store) as connection:
            if not (blocks := await next_blocks(connection, ids, after, _ROWS_PER_COMMIT)):
                return
            await change(connection, blocks)
        after = blocks[-1].id


async def _delete_sites(connection: AsyncConnection, condition: ColumnElement[bool]) -> None:
    """Take sites off their layers. Their answers stay in their histories, as those may be kept."""
    own = {name: sites.c[name] for name in ("site_id", "row_number", "block")}
    answer = {**own, "request_id": request_of(sites.c.block)}
    is_listed = exists().where(*(column == answer[column.name] for column in site_results.primary_key))
    unlisted = select(*answer.values(), false()).where(condition, sites.c.block.is_not(None), ~is_listed)
    await connection.execute(insert(site_results).from_select([*answer, "refused"], unlisted))
    await connection.execute(delete(sites).where(condition))


async def delete_stray_parts(store: Store) -> None:
    """Delete the Parquet parts and the rows of observations that a crash left without a record."""
    settled = id_prefix(datetime.now(UTC) - _LONGEST_REQUEST)
    await _delete_parts(store, result_parts.c.request_id < settled)
    unrecorded = ~exists().where(requests.c.id == observations.c.request_id)
    while await _delete_some(store, observations, (observations.c.request_id < settled) & unrecorded):
        pass


async def _delete_parts(store: Store, condition: ColumnElement[bool]) -> None:
    """Delete the matching parts that have no record, in order, and singly since they may be large."""
    stray = ~exists().where(requests.c.id == result_parts.c.request_id)
    key = result_parts.primary_key.columns
    async with store.connect() as connection:
        parts = (await connection.execute(select(*key).where(condition, stray).order_by(*key))).all()
    for part in parts:
        await _delete_some(store, result_parts, tuple_(*key) == tuple(part))


async def forget_empty_layers(store: Store) -> None:
    """Delete the extent of each map layer that has no sites left."""
    placed = (sites.c.scenario == extents.c.scenario) & sites.c.longitude.is_not(None)
    async with store.index_lock(), store.connect() as connection:
        for task in set(await connection.scalars(select(extents.c.task))):
            first = select(func.min(sites.c.longitude)).where(sites.c.task_key == task_key(task), placed)
            is_empty = first.scalar_subquery().is_(None)
            await connection.execute(delete(extents).where(extents.c.task == task, is_empty))


async def _delete_some(store: Store, table: Table, condition: ColumnElement[bool]) -> int:
    """Delete up to `_ROWS_PER_COMMIT` matching rows in one transaction, and return how many."""
    key = table.primary_key.columns
    some = select(*key).where(condition).limit(_ROWS_PER_COMMIT)
    async with _short_transaction(store) as connection:
        return (await connection.execute(delete(table).where(tuple_(*key).in_(some)))).rowcount


@asynccontextmanager
async def _short_transaction(store: Store) -> AsyncIterator[AsyncConnection]:
    """Open a transaction under the index's lock, and afterwards rest for as long as it took."""
    async with store.index_lock():
        started = monotonic()
        async with store.connect() as connection:
            await follow_indexes(connection)
            yield connection
    # SQLite's writers do not queue, they try again. So leave the database free half the time.
    await asyncio.sleep(monotonic() - started)
