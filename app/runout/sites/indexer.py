"""The requests that the index of sites has yet to take in.

Keeps the index of sites level with the record.

A commit only notes that its request waits. The index takes it in afterwards, in short transactions: in the
background, and at once for whoever is about to read it. So an answer never waits for the index, and a reader
never misses an answer, whichever process gave it and whatever became of that process.

A request that cannot be indexed is logged and set aside, so that the others go on. It is tried again at each
start and every hour.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import ColumnElement, delete, exists, func, select, true, update
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.errors import UnavailableError
from runout.sites.extract import results_of_answers
from runout.sites.index import Progress, SiteResult, inserts_for
from runout.store.history import follow_indexes, newest_id
from runout.store.record import Record, time_of
from runout.store.schema import requests, result_parts, unindexed
from runout.store.store import Store, record_of

if TYPE_CHECKING:
    from runout.sites.extract_table import Run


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


Result = TypeVar("Result")

_log = logging.getLogger(__name__)

# A prediction may have to wait for one commit, and a reader for one step.
_ROWS_PER_COMMIT = 1000
_ROWS_PER_STEP = 10_000
_LOOK_EVERY_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_RETRY_SET_ASIDE_SECONDS = 3600.0
# While requests keep coming, the background takes a twentieth of the time. Otherwise it pauses only
# long enough for another process to get a turn.
_QUIET_AFTER = timedelta(seconds=2)
_REST_WHEN_BUSY, _REST_WHEN_QUIET = 19.0, 0.1


class Indexer:
    """Any number may work on one database. They take turns, so that none repeats another's work."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # By task, since a reader takes turns with the background: a request's id and its unfinished run.
        self._runs: dict[str, tuple[str, Run]] = {}
        self._next_retry = monotonic()

    async def catch_up(self, task: str | None = None) -> None:
        """Return once the index holds all that was answered before this call, for one task or for all."""
        async with self.store.connect() as connection:
            last = await newest(connection, task)
        while last and await self._step(task, last):
            pass

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Work ahead of readers meanwhile."""
        stopping = asyncio.Event()

        async def work() -> None:
            rest = _LOOK_EVERY_SECONDS
            while not await _within(rest, stopping):
                rest = await self._work_a_little()

        working = asyncio.create_task(work())
        try:
            yield
        finally:
            stopping.set()
            await working

    async def _work_a_little(self) -> float:
        """The seconds to rest afterwards."""
        started = monotonic()
        try:
            if started >= self._next_retry:
                async with self.store.connect() as connection:
                    await retry_set_aside(connection)
                self._next_retry = started + _RETRY_SET_ASIDE_SECONDS
            async with self.store.connect() as connection:
                last = await newest(connection, None)
                latest = await newest_id(connection) if last else None
            if not (last and await self._step(None, last)):
                self._runs.clear()
                return _LOOK_EVERY_SECONDS
        except UnavailableError:
            return _RETRY_SECONDS
        except Exception:
            _log.exception("The index of sites failed.")
            return _RETRY_SECONDS
        busy = latest and datetime.now(UTC) - time_of(latest) < _QUIET_AFTER
        return min((monotonic() - started) * (_REST_WHEN_BUSY if busy else _REST_WHEN_QUIET), _RETRY_SECONDS)

    async def _step(self, task: str | None, last: int) -> bool:
        """False if nothing was left."""
        async with self.store.turn():
            async with self.store.connect() as connection:
                await follow_indexes(connection)
                records = await oldest(connection, task, last, _ROWS_PER_COMMIT)
            if records:
                await self._index_or_set_aside(records)
        return bool(records)

    async def _index_or_set_aside(self, records: list[Record]) -> None:
        """Halve a group that fails until the request at fault stands alone. An outage sets none aside."""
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
                await set_aside(connection, records[0].id)

    async def _index(self, records: list[Record]) -> None:
        """Index single answers, or the next rows of a table. Progress is noted last, so it can be redone."""
        first = records[0]
        async with self.store.connect() as connection:
            done = await progress(connection, first.id)
        if run := await self._run_at(first, done):
            results, done = await _in_thread(run.results, done.rows_done, _ROWS_PER_STEP)
            await self._write(results)
            if done != run.end:
                self._runs[first.task] = first.id, run
        elif not done.part:
            await self._write(await _in_thread(results_of_answers, records))
        async with self.store.connect() as connection:
            if run:
                await advance(connection, first.id, done)
            else:
                await finish(connection, [record.id for record in records])

    async def _run_at(self, record: Record, done: Progress) -> "Run | None":
        """None if the answer has no more parts."""
        request_id, run = self._runs.pop(record.task, (None, None))
        if run and (request_id, run.start.part) == (record.id, done.part):
            return run
        run = None
        while not (run and run.is_full):
            async with self.store.connect() as connection:
                parquet = await part(connection, record.id, (run.end if run else done).part)
            if parquet is None:
                break
            run = run or await _in_thread(_new_run, record, done)
            await _in_thread(run.add, parquet)
        return run

    async def _write(self, results: list[SiteResult]) -> None:
        starts = iter(range(0, len(results), _ROWS_PER_COMMIT))

        async def commit_in_turn() -> None:
            for start in starts:
                inserts = await asyncio.to_thread(inserts_for, results[start : start + _ROWS_PER_COMMIT])
                await self.store.insert_all(inserts)

        lanes = (commit_in_turn() for _ in range(self.store.database.bulk_writers))
        for failure in filter(None, await asyncio.gather(*lanes, return_exceptions=True)):
            raise failure


def _new_run(record: Record, start: Progress) -> "Run":
    from runout.sites.extract_table import Run

    return Run(record, start)


async def _in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    def guarded() -> Result:
        try:
            return work(*arguments)
        except BaseException as error:
            # A panic in polars is no `Exception`, and would end the background task.
            raise RuntimeError("The stored answer could not be read.") from error

    return await asyncio.to_thread(guarded)


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
