"""Deletes old records, in transactions short enough for a live server to keep answering."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, delete, exists, false, func, or_, select, tuple_

from runout.store.history import follow_indexes
from runout.store.record import id_prefix
from runout.store.schema import (
    extents,
    observations,
    points_at,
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
_SITE_SOURCES = sites.c.request_id, sites.c.forecast_id, sites.c.refused_by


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
    # A site that is being forecast needs its stored inputs, even if it has no position.
    in_use = sites.c.latitude.is_not(None) | sites.c.forecast_id.is_not(None)
    on_map = (sites.c.scenario == "") & sites.c.retired_by.is_(None) & in_use
    # Of a request that is not in the index yet, nobody knows whether a map needs it.
    waiting = exists().where(unindexed.c.request_id == requests.c.id)
    # As a scalar, so that Postgres looks each request up and does not hash every site for each group.
    mapped = or_(
        *(
            select(by).where(points_at(by, requests.c.id), on_map).limit(1).scalar_subquery().is_not(None)
            for by in _SITE_SOURCES
        )
    )
    observed = or_(
        *(
            select(by).where(by == requests.c.id).limit(1).scalar_subquery().is_not(None)
            for by in observations.c["request_id", "answer_id"]
        )
    )
    query = select(*requests.c["id", "task", "rows"], waiting | observed | (mapped if keep_maps else false()))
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
        yield group
        last = group[-1].id


async def delete_requests(store: Store, ids: Sequence[str]) -> None:
    """Delete records, with their rows in the index of sites and their Parquet parts.

    The index goes first and the parts last, so an interruption leaves no record with half an answer.
    """
    for by in (*_SITE_SOURCES, site_shapes.c.request_id, site_results.c.request_id):
        while await _delete_some(store, by.table, points_at(by, ids)) == _ROWS_PER_COMMIT:
            pass
    await _delete_some(store, requests, requests.c.id.in_(ids))
    await _delete_parts(store, result_parts.c.request_id.in_(ids))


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
    async with store.index_lock():
        started = monotonic()
        async with store.connect() as connection:
            await follow_indexes(connection)
            deleted = (await connection.execute(delete(table).where(tuple_(*key).in_(some)))).rowcount
    # SQLite's writers do not queue, they try again. So leave the database free half the time.
    await asyncio.sleep(monotonic() - started)
    return deleted
