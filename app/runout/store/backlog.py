"""The requests that the index of sites has yet to take in."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, select, true, update
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.record import Record
from runout.store.schema import requests, result_parts, unindexed
from runout.store.store import record_of


class Progress(NamedTuple):
    """How far the index has come with an answer that is a table.

    It has done the parts before `part`, and `rows_done` of the run of parts that begins there.
    """

    part: int
    rows_before_part: int
    rows_done: int


async def newest(connection: AsyncConnection, task: str | None) -> str | None:
    """The id of the last request that waits, of one task or of any."""
    last: str | None = await connection.scalar(select(func.max(unindexed.c.request_id)).where(_of(task)))
    return last


async def oldest(connection: AsyncConnection, task: str | None, up_to: str, most: int) -> list[Record]:
    """Up to `most` single predictions that wait, or else one request of another kind, which may be large."""
    kind = select(requests.c.kind).where(requests.c.id == unindexed.c.request_id).scalar_subquery()
    waiting = select(unindexed.c.request_id, kind).where(_of(task), unindexed.c.request_id <= up_to)
    kinds = (await connection.execute(waiting.order_by(unindexed.c.request_id).limit(most))).all()
    singles = [request_id for request_id, kind in kinds if kind == "predict"]
    ids = [kinds[0].request_id] if kinds and kinds[0].request_id not in singles else singles
    query = select(requests).where(requests.c.id.in_(ids)).order_by(requests.c.id)
    return [record_of(row) for row in await connection.execute(query)]


async def progress(connection: AsyncConnection, request_id: str) -> Progress:
    """Where to go on with a request that waits."""
    query = select(*unindexed.c[Progress._fields]).where(unindexed.c.request_id == request_id)
    return Progress(*(await connection.execute(query)).one())


async def part(connection: AsyncConnection, request_id: str, position: int) -> bytes | None:
    """One of an answer's Parquet files, or None if it has no more."""
    own = result_parts.c.request_id == request_id
    parquet: bytes | None = await connection.scalar(
        select(result_parts.c.parquet).where(own, result_parts.c.position == position)
    )
    return parquet


async def advance(connection: AsyncConnection, request_id: str, progress: Progress) -> None:
    """Note where to go on with a table."""
    await connection.execute(
        update(unindexed).where(unindexed.c.request_id == request_id).values(progress._asdict())
    )


async def finish(connection: AsyncConnection, request_ids: Sequence[str]) -> None:
    """Note that these requests are wholly in the index."""
    await connection.execute(delete(unindexed).where(unindexed.c.request_id.in_(request_ids)))


def _of(task: str | None) -> ColumnElement[bool]:
    return unindexed.c.task == task if task else true()
