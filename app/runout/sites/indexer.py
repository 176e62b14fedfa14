"""Keeps the index of sites up to date with the records.

A commit only adds its record to a backlog, the table `unindexed`. The record is indexed afterwards, in short
transactions: in the background, or at once if someone is about to read the index. So an answer never waits
for the index, and a reader never misses an answer, whichever process gave it and whatever became of that
process.

A record that cannot be indexed is logged and set aside, so that the others go on. It is tried again at each
start and every hour.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from importlib import import_module
from itertools import takewhile
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import ColumnElement, delete, exists, func, insert, select, true, update
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.errors import UnavailableError
from runout.sites.index import Progress
from runout.store.history import follow_indexes, newest_id
from runout.store.record import Record, time_of
from runout.store.schema import requests, result_parts, unindexed
from runout.store.store import Store, record_of

if TYPE_CHECKING:
    from runout.sites.extract_table import Chunk
    from runout.sites.writer import Writer

Result = TypeVar("Result")

_log = logging.getLogger(__name__)

_RECORDS_PER_STEP = 1000
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_RETRY_SET_ASIDE_SECONDS = 3600.0
# While requests keep coming, the background takes a twentieth of the time. Otherwise it pauses only
# long enough for another process to take the lock. A rest is a multiple of the step's own duration.
_QUIET_AFTER = timedelta(seconds=2)
_REST_WHEN_BUSY, _REST_WHEN_QUIET = 19.0, 0.1


class Indexer:
    """Works through the backlog. Any number may share a database: a lock stops them repeating work."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # A record's id and its unfinished chunk. They are kept by task, since a reader may interrupt the
        # background to index another task's table.
        self._chunks: dict[str, tuple[str, Chunk]] = {}
        self._next_retry = monotonic()

    async def catch_up(self, task: str | None = None) -> None:
        """Return once the index holds all that was answered before this call, for one task or for all."""
        async with self.store.connect() as connection:
            last = await _last_arrival(connection, task)
        while last and await self._step(task, last):
            pass

    async def withdraw(self, request_id: str, key_name: str | None) -> Record:
        """Mark a request as withdrawn, and return its record. Doing so again changes nothing.

        The same commit returns it to the backlog, from where its results are taken out of the index.
        """
        await self.store.get(request_id)
        own = requests.c.id == request_id
        mark = update(requests).where(own, requests.c.withdrawn_at.is_(None))
        indexed = select(*requests.c["id", "task"]).where(own, requests.c.may_have_sites)
        # Without the lock, a step that is indexing this request would then clear it from the backlog.
        async with self.store.index_lock(), self.store.connect() as connection:
            marked = await connection.execute(
                mark.values(withdrawn_at=datetime.now(UTC), withdrawn_by=key_name)
            )
            if marked.rowcount:
                await _remove_from_backlog(connection, [request_id])
                await connection.execute(insert(unindexed).from_select(["request_id", "task"], indexed))
        return await self.store.get(request_id)

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Index in a background task while the context is open, so that readers seldom have to wait."""
        stopping = asyncio.Event()

        async def work() -> None:
            rest = _POLL_SECONDS
            while not await _is_set_within(rest, stopping):
                rest = await self._background_step()

        working = asyncio.create_task(work())
        try:
            yield
        finally:
            stopping.set()
            await working

    async def _background_step(self) -> float:
        """Take one step, and return how many seconds to rest before the next."""
        started = monotonic()
        try:
            if started >= self._next_retry:
                async with self.store.connect() as connection:
                    await retry_set_aside(connection)
                self._next_retry = started + _RETRY_SET_ASIDE_SECONDS
            async with self.store.connect() as connection:
                last = await _last_arrival(connection, None)
                latest = await newest_id(connection) if last else None
            if not (last and await self._step(None, last)):
                self._chunks.clear()
                return _POLL_SECONDS
        except UnavailableError:
            return _RETRY_SECONDS
        except Exception:
            _log.exception("The index of sites failed.")
            return _RETRY_SECONDS
        busy = latest and datetime.now(UTC) - time_of(latest) < _QUIET_AFTER
        return min((monotonic() - started) * (_REST_WHEN_BUSY if busy else _REST_WHEN_QUIET), _RETRY_SECONDS)

    async def _step(self, task: str | None, last: int) -> bool:
        """Index the next records that arrived no later than `last`. Return False if there were none."""
        async with self.store.index_lock():
            async with self.store.connect() as connection:
                await follow_indexes(connection)
                records = await _next_records(connection, task, last, _RECORDS_PER_STEP)
            if records:
                await self._index_or_set_aside(records)
        return bool(records)

    async def _index_or_set_aside(self, records: list[Record]) -> None:
        """Index records, halving a group that fails to find the one at fault. An outage sets none aside."""
        try:
            await self._index(records)
        except UnavailableError:
            raise
        except Exception:
            if half := len(records) // 2:
                await self._index_or_set_aside(records[:half])
                await self._index_or_set_aside(records[half:])
                return
            _log.exception(
                "This request could not be indexed. Maps and site histories lack some or all of its rows.",
                extra={"request_id": records[0].id},
            )
            async with self.store.connect() as connection:
                await _set_aside(connection, records[0].id)

    async def _index(self, records: list[Record]) -> None:
        """Index JSON answers, or a table's next rows. Progress is saved last, so a step can be redone."""
        # The first import of polars would hold up the event loop.
        await asyncio.to_thread(import_module, "runout.sites.extract_table")
        from runout.sites.results import batch_of_answers
        from runout.sites.withdrawal import unindex_some

        first = records[0]
        if first.withdrawn_at:
            async with self.store.connect() as connection:
                if not await unindex_some(connection, first):
                    await _remove_from_backlog(connection, [first.id])
            return
        async with self.store.connect() as connection:
            done = await _read_progress(connection, first.id)
        if chunk := await self._chunk_at(first, done):
            done = await self._write_next_batch(first, chunk, done)
        elif not done.part and (batch := await _in_thread(batch_of_answers, records)):
            await self._writer.write(batch)
        async with self.store.connect() as connection:
            if chunk:
                await _save_progress(connection, first.id, done)
            else:
                await _remove_from_backlog(connection, [record.id for record in records])

    @cached_property
    def _writer(self) -> "Writer":
        from runout.sites.writer import Writer

        return Writer(self.store)

    async def _write_next_batch(self, record: Record, chunk: "Chunk", done: Progress) -> Progress:
        """Write one batch of a chunk while the next is prepared, and return the progress."""
        batch, done = await _in_thread(chunk.batch, done.rows_done)
        work: list[Awaitable[object]] = [self._writer.write(batch)] if batch else []
        if done != chunk.end:
            self._chunks[record.task] = record.id, chunk
            work.append(_in_thread(chunk.batch, done.rows_done))
        for outcome in await asyncio.gather(*work, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        return done

    async def _chunk_at(self, record: Record, done: Progress) -> "Chunk | None":
        """Return the chunk of the record's table that begins at `done`, or None if no parts are left."""
        request_id, chunk = self._chunks.pop(record.task, (None, None))
        if chunk and (request_id, chunk.start.part) == (record.id, done.part):
            return chunk
        chunk = None
        while not (chunk and chunk.is_full):
            async with self.store.connect() as connection:
                parquet = await _read_part(connection, record.id, (chunk.end if chunk else done).part)
            if parquet is None:
                break
            chunk = chunk or await _in_thread(_new_chunk, record, done)
            await _in_thread(chunk.add, parquet)
        return chunk


def _new_chunk(record: Record, start: Progress) -> "Chunk":
    from runout.sites.extract_table import Chunk

    return Chunk(record, start)


async def _in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    def guarded() -> Result:
        try:
            return work(*arguments)
        except BaseException as error:
            # A panic in polars is no `Exception`, and would end the background task.
            raise RuntimeError("The stored answer could not be read.") from error

    return await asyncio.to_thread(guarded)


async def _is_set_within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


# The backlog's queries follow.


async def _last_arrival(connection: AsyncConnection, task: str | None) -> int | None:
    """Return the `arrival` of the last record in the backlog, for one task or for any."""
    last: int | None = await connection.scalar(select(func.max(unindexed.c.arrival)).where(*_waiting(task)))
    return last


async def _next_records(
    connection: AsyncConnection, task: str | None, up_to: int, limit: int
) -> list[Record]:
    """Return the next records of the backlog, in the order of their commits.

    They are up to `limit` single predictions, or else one record that is withdrawn or may be large.
    """
    is_small = (requests.c.kind == "predict") & requests.c.withdrawn_at.is_(None)
    of_request = select(is_small).where(requests.c.id == unindexed.c.request_id).scalar_subquery()
    waiting = select(unindexed.c.request_id, of_request.label("is_small"))
    waiting = waiting.where(*_waiting(task), unindexed.c.arrival <= up_to)
    rows = (await connection.execute(waiting.order_by(unindexed.c.arrival).limit(limit))).all()
    ids = [row.request_id for row in [*takewhile(lambda row: row.is_small, rows)] or rows[:1]]
    found = await connection.execute(select(requests).where(requests.c.id.in_(ids)))
    records = {row.id: record_of(row) for row in found}
    return [records[request_id] for request_id in ids]


async def _read_progress(connection: AsyncConnection, request_id: str) -> Progress:
    """Return how much of a record in the backlog has been indexed."""
    query = select(*unindexed.c[Progress._fields]).where(unindexed.c.request_id == request_id)
    return Progress(*(await connection.execute(query)).one())


async def _read_part(connection: AsyncConnection, request_id: str, position: int) -> bytes | None:
    """Return one of an answer's Parquet files, or None if it has no more."""
    own = result_parts.c.request_id == request_id
    parquet: bytes | None = await connection.scalar(
        select(result_parts.c.parquet).where(own, result_parts.c.position == position)
    )
    return parquet


async def _save_progress(connection: AsyncConnection, request_id: str, progress: Progress) -> None:
    await connection.execute(
        update(unindexed).where(unindexed.c.request_id == request_id).values(progress._asdict())
    )


async def _remove_from_backlog(connection: AsyncConnection, request_ids: Sequence[str]) -> None:
    await connection.execute(delete(unindexed).where(unindexed.c.request_id.in_(request_ids)))


async def _set_aside(connection: AsyncConnection, request_id: str) -> None:
    """Skip a record that cannot be indexed, until `retry_set_aside` is called."""
    await connection.execute(
        update(unindexed).where(unindexed.c.request_id == request_id).values(set_aside=True)
    )


async def retry_set_aside(connection: AsyncConnection) -> None:
    """Return the records that were set aside to the backlog."""
    # Looking first takes no write lock, and there is seldom any.
    if await connection.scalar(select(exists().where(unindexed.c.set_aside))):
        await connection.execute(update(unindexed).where(unindexed.c.set_aside).values(set_aside=False))


def _waiting(task: str | None) -> tuple[ColumnElement[bool], ...]:
    return ~unindexed.c.set_aside, unindexed.c.task == task if task else true()
