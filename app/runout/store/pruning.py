"""Deletes old records, in transactions short enough for a live server to keep answering."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, delete, exists, false, func, insert, or_, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.blocks import Block, delete_blocks, next_blocks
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
    """Yield the requests received before a time, oldest first, a group at a time."""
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
        mapped = await _on_maps(store, {old.id for old in group if keep_maps and not old.kept})
        yield [old._replace(kept=old.kept or old.id in mapped) for old in group]
        last = group[-1].id


async def _on_maps(store: Store, ids: set[str]) -> set[str]:
    """Return those of these requests that a map needs. Each is searched only until a site is found."""
    mapped, after = set[str](), 0
    while pending := ids - mapped:
        async with store.connect() as connection:
            await follow_indexes(connection)
            if not (blocks := await next_blocks(connection, pending, after, _ROWS_PER_COMMIT)):
                break
            found = await connection.execute(
                select(*_SITE_SOURCES).where(_of_blocks(connection, blocks), _ON_MAP)
            )
        needed = {block for sources in found for block in sources}
        mapped |= {block.request_id for block in blocks if block.id in needed}
        after = blocks[-1].id
    return mapped


def _of_blocks(connection: AsyncConnection, blocks: Sequence[Block]) -> ColumnElement[bool]:
    """Return the condition that a row of `sites` rests on one of these blocks."""
    site_ids, ids = {site for block in blocks for site in block.site_ids}, [block.id for block in blocks]
    rests = or_(*(is_among(connection, source, ids) for source in _SITE_SOURCES))
    return is_among(connection, sites.c.site_id, site_ids) & rests


async def delete_requests(store: Store, ids: Sequence[str]) -> None:
    """Delete records, with their rows in the index of sites and their Parquet parts.

    The index goes first and the parts last, so an interruption leaves no record with half an answer.
    """
    after = 0
    while True:
        async with _short_transaction(store) as connection:
            if not (blocks := await next_blocks(connection, ids, after, _ROWS_PER_COMMIT)):
                break
            await _delete_sites(connection, _of_blocks(connection, blocks))
            await delete_blocks(connection, blocks)
        after = blocks[-1].id
    await _delete_some(store, requests, requests.c.id.in_(ids))
    await _delete_parts(store, result_parts.c.request_id.in_(ids))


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
