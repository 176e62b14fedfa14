"""The blocks in which the index of sites keeps the values of its results.

A stored table's Parquet parts are too large to open for one row, and a database row for each result would be
several times the size. So a block holds a few rows of one request, as a compressed JSON object. Each of its
members is an array with a value for each row, or else the one value that they all have.

A block's id begins with its request's millisecond, so a period of time is a range of ids.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from isal import isal_zlib
from sqlalchemy import ColumnElement, bindparam, delete, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.store.database import is_among, listed
from runout.store.record import Period, id_prefix, time_of
from runout.store.schema import result_blocks, site_results, site_shapes

# The member that holds each row's number in its table, which is 0 for a JSON answer.
ROW = "row"

_IDS_PER_MILLISECOND = 2**21
# Later times, from the year 2109 on, count as this one.
_LAST_MILLISECOND = 2**42 - 2


class Block(NamedTuple):
    """A block's id, its request's id, and the site of each of its rows."""

    id: int
    request_id: str
    site_ids: list[str]


def compressed(json: bytes) -> bytes:
    """Return a block's JSON as it is stored."""
    return isal_zlib.compress(json, 1)


def values_in(data: bytes | None, row_number: int | None) -> dict[str, Any]:
    """Return the values of one of a block's rows by name, or none if there is no block."""
    if data is None:
        return {}
    shared, columns = _members(data)
    at = columns[ROW].index(row_number) if columns else 0
    return shared | {name: column[at] for name, column in columns.items()}


@lru_cache(maxsize=256)
def _members(data: bytes) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Return a block's shared values, and its arrays."""
    members = orjson.loads(isal_zlib.decompress(data))
    columns = {name: members.pop(name) for name, value in [*members.items()] if type(value) is list}
    return members, columns


def first_id(request_id: str) -> int:
    """Return the lowest id that a request's blocks can have. A prefix of the request's id will do."""
    millisecond = int(request_id.replace("-", "")[:12].ljust(12, "0"), 16)
    return min(millisecond, _LAST_MILLISECOND) * _IDS_PER_MILLISECOND


def time_of_block(block: int) -> datetime:
    """Return the time at which a block's request was received."""
    digits = f"{block // _IDS_PER_MILLISECOND:012x}"
    return time_of(f"{digits[:8]}-{digits[8:]}")


def in_period(block: ColumnElement[int], period: Period) -> ColumnElement[bool]:
    """Return the condition that a block's request was received in a period."""
    first = first_id(id_prefix(period.first) if period.first else "0")
    last = first_id(id_prefix(period.last) if period.last else "f")
    return block.between(first, last + _IDS_PER_MILLISECOND - 1)


async def new_ids(connection: AsyncConnection, request_ids: Sequence[str]) -> list[int]:
    """Return a free id for each new block, given its request's id. The caller holds the index's lock."""
    own, firsts = result_blocks.c.id, {request_id: first_id(request_id) for request_id in set(request_ids)}
    starts = listed(connection, own, set(firsts.values()))
    last = select(func.max(own)).where(own.between(starts, starts + (_IDS_PER_MILLISECOND - 1)))
    taken = dict(
        (await connection.execute(select(starts, func.coalesce(last.scalar_subquery(), starts)))).all()
    )
    ids = []
    for first in map(firsts.__getitem__, request_ids):
        taken[first] += 1
        ids.append(taken[first])
    return ids


async def next_blocks(
    connection: AsyncConnection, request_ids: Collection[str], after: int, rows: int
) -> list[Block]:
    """Return these requests' next blocks after an id, as many as hold about that many rows."""
    own, size = result_blocks.c["id", "rows"]
    end = first_id(max(request_ids)) + _IDS_PER_MILLISECOND
    some = (
        select(own, size)
        .where(own > max(after, first_id(min(request_ids))), own < end)
        .where(is_among(connection, result_blocks.c.request_id, request_ids))
        .order_by(own)
        .limit(rows)
        .subquery()
    )
    counted = select(
        some.c.id, (func.sum(some.c.rows).over(order_by=some.c.id) - some.c.rows).label("before")
    ).subquery()
    chosen = own.in_(select(counted.c.id).where(counted.c.before < rows))
    found = await connection.execute(select(*result_blocks.c["id", "request_id", "data"]).where(chosen))
    return sorted(Block(row.id, row.request_id, _site_ids(row.data)) for row in found)


def _site_ids(data: bytes) -> list[str]:
    shared, columns = _members(data)
    return columns[SITE_ID] if columns else [shared[SITE_ID]]


async def delete_blocks(connection: AsyncConnection, blocks: Sequence[Block]) -> None:
    """Delete blocks, with the history and the shapes that their requests gave their sites."""
    keys = sorted({(site_id, block.request_id) for block in blocks for site_id in block.site_ids})
    for table in (site_results, site_shapes):
        own = table.c.site_id == bindparam("site"), table.c.request_id == bindparam("request")
        await connection.execute(delete(table).where(*own), [{"site": s, "request": r} for s, r in keys])
    await connection.execute(
        delete(result_blocks).where(result_blocks.c.id.in_([each.id for each in blocks]))
    )
