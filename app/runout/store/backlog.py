"""The requests that the index of sites has yet to take in."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, select, true, update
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


async def newest(connection: AsyncConnection, task: str | None) -> int | None:
    """The `arrival` of the last request that waits, of one task or of any."""
    last: int | None = await connection.scalar(select(func.max(unindexed.c.arrival)).where(*_waiting(task)))
    return last


async def oldest(connection: AsyncConnection, task: str | None, up_to: int, most: int) -> list[Record]:
    """The next requests in the order of their commits.

    They are up to `most` single predictions, or else one request of another kind, which may be large.
    """
    kind = select(requests.c.kind).where(requests.c.id == unindexed.c.request_id).scalar_subquery()
    waiting = select(unindexed.c.request_id, kind.label("kind"))
    waiting = waiting.where(*_waiting(task), unindexed.c.arrival <= up_to)
    rows = (await connection.execute(waiting.order_by(unindexed.c.arrival).limit(most))).all()
    ids = [row.request_id for row in [*takewhile(lambda row: row.kind == "predict", rows)] or rows[:1]]
    found = await connection.execute(select(requests).where(requests.c.id.in_(ids)))
    records = {row.id: record_of(row) for row in found}
    return [records[request_id] for request_id in ids]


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


async def set_aside(connection: AsyncConnection, request_id: str) -> None:
    """Pass over a request that cannot be indexed, until `retry_set_aside`."""
    await connection.execute(
        update(unindexed).where(unindexed.c.request_id == request_id).values(set_aside=True)
    )


async def retry_set_aside(connection: AsyncConnection) -> None:
    """Let the requests that were set aside wait again."""
    # Looking first takes no write lock, and there is seldom any.
    if await connection.scalar(select(exists().where(unindexed.c.set_aside))):
        await connection.execute(update(unindexed).where(unindexed.c.set_aside).values(set_aside=False))


def _waiting(task: str | None) -> tuple[ColumnElement[bool], ...]:
    return ~unindexed.c.set_aside, unindexed.c.task == task if task else true()
