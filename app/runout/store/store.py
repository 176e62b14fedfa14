"""Opens and migrates the database, commits records to it and reads them back."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import fields
from importlib.resources import files
from itertools import chain
from operator import attrgetter
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, Row, delete, inspect, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.coalescing import Coalescer
from runout.core.errors import NotFoundError, RunoutError, UnavailableError
from runout.store.database import DuplicateError, Insert, Load, RejectedError
from runout.store.record import Record
from runout.store.schema import requests, result_parts
from runout.store.urls import database_at

_MIGRATIONS = files("runout_migrations")
# A migration's file is named after its revision, and revisions are numbered in order.
_REVISIONS = sorted(f.name[:4] for f in (_MIGRATIONS / "versions").iterdir() if f.name[:4].isdigit())

Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_row_of = attrgetter(*requests.columns.keys())
_FIELDS = {field.name for field in fields(Record)}
_RECORDS_PER_COMMIT = 500
_QUICK_SECONDS = 5


class Store:
    """The records in the database at a URL.

    Any failure of the database becomes an `UnavailableError`, and its cause goes to the log.
    """

    def __init__(self, url: str, max_queued_records: int = 10_000) -> None:
        self.database = database_at(url)
        self._max_queued = max_queued_records
        self._small_records = Coalescer(self._commit_together, _RECORDS_PER_COMMIT)
        self._index_lock = asyncio.Lock()

    async def migrate(self) -> None:
        """Create or upgrade the tables. Several processes may do so at once."""
        try:
            async with self.database.exclusive() as connection:
                await connection.run_sync(_upgrade)
        except RunoutError:
            raise
        except Exception as error:
            raise UnavailableError(
                f"Cannot open the database at {self.database.location}: {_cause(error)}"
            ) from None

    async def close(self) -> None:
        """Commit what is queued, and disconnect."""
        await self._small_records.drain()
        await self.database.close()

    async def add(self, record: Record) -> None:
        """Commit a record durably, or raise `DuplicateError` if its idempotency key is taken."""
        if record.parts is not None:
            await self._add_with_parts(record)
        elif len(self._small_records) >= self._max_queued:
            raise UnavailableError(f"{self._max_queued} requests are already waiting for the database.")
        else:
            await self._small_records.submit(record)

    async def _add_with_parts(self, record: Record) -> None:
        parts = _part_inserts(record.id, record.parts_ahead, record.parts or ())
        try:
            await self.insert_all(chain([Insert(requests, [_row_of(record)])], parts))
        except DuplicateError:
            await self.remove_parts(record.id)
            raise

    async def add_parts(self, request_id: str, first: int, parts: Iterable[bytes]) -> None:
        """Commit an answer's Parquet parts ahead of its record, numbering them from `first`."""
        await self.insert_all(_part_inserts(request_id, first, parts))

    async def remove_parts(self, request_id: str) -> None:
        """Delete an answer's parts in order, each in its own transaction since they may be large."""
        for position in await self._positions(request_id):
            async with self.connect() as connection:
                await connection.execute(delete(result_parts).where(*_is_part(request_id, position)))

    async def insert_all(self, inserts: Iterable[Insert | Load]) -> None:
        """Commit all of the inserts or none."""
        try:
            with _failures_as_unavailable():
                await self.database.insert_all(inserts)
        except RejectedError as fault:
            _log_rejection(fault)
            raise

    @asynccontextmanager
    async def index_lock(self) -> AsyncIterator[None]:
        """Hold the right to change the index of sites, against other tasks and other processes."""
        async with self._index_lock, AsyncExitStack() as held:
            with _failures_as_unavailable():
                await held.enter_async_context(self.database.index_lock())
            try:
                yield
            finally:
                with _failures_as_unavailable():
                    await held.aclose()

    async def get(self, request_id: str) -> Record:
        """Return a record without its parts, or raise `NotFoundError`."""
        # Postgres refuses to compare text that holds a NUL.
        if request_id.isprintable():
            async with self.connect() as connection:
                record = await _find(connection, requests.c.id == request_id)
            if record:
                return record
        raise NotFoundError("No request has that id.")

    async def with_idempotency_key(self, key: str | None) -> Record | None:
        """Return the record that has this idempotency key, if there is one."""
        return await self.quickly(lambda connection: _find(connection, requests.c.idempotency_key == key))

    async def parts(self, request_id: str) -> AsyncIterator[bytes]:
        """Yield a record's Parquet parts, holding one in memory at a time."""
        for position in range(max(await self._positions(request_id), default=0) + 1):
            async with self.connect() as connection:
                part = await connection.scalar(
                    select(result_parts.c.parquet).where(*_is_part(request_id, position))
                )
            if part is None:
                raise NotFoundError("That request has just been pruned.")
            yield part

    async def _positions(self, request_id: str) -> list[int]:
        query = select(result_parts.c.position).where(result_parts.c.request_id == request_id)
        async with self.connect() as connection:
            return sorted(await connection.scalars(query))

    async def check(self) -> None:
        """Raise `UnavailableError` unless the records can be read now."""
        await self.quickly(lambda connection: connection.execute(select(requests.c.id).limit(1)))

    async def quickly(self, query: Callable[[AsyncConnection], Awaitable[Result]]) -> Result:
        """Run a small query on connections that no long read can take, or else fail promptly."""
        with _failures_as_unavailable():
            async with asyncio.timeout(_QUICK_SECONDS), self.database.reserved.begin() as connection:
                return await query(connection)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[AsyncConnection]:
        """Open a transaction for queries, and commit it when the context ends."""
        with _failures_as_unavailable():
            async with self.database.transaction() as connection:
                yield connection

    async def _commit_together(self, records: list[Record]) -> list[Exception | None]:
        """Commit records in one statement. If one is at fault, halve the group until it stands alone."""
        try:
            with _failures_as_unavailable():
                await self.database.insert(Insert(requests, [_row_of(record) for record in records]))
        except (DuplicateError, RejectedError) as fault:
            if half := len(records) // 2:
                return await self._commit_together(records[:half]) + await self._commit_together(
                    records[half:]
                )
            _log_rejection(fault, records[0].id)
            return [fault]
        except UnavailableError as failure:
            return [UnavailableError(str(failure)) for _ in records]
        return [None] * len(records)


def record_of(row: Row[*tuple[object, ...]]) -> Record:
    """Convert a row of `requests` to a record."""
    return Record(**{name: value for name, value in row._mapping.items() if name in _FIELDS})


def _upgrade(connection: Connection) -> None:
    """Run the migrations that are due. The caller holds the lock: concurrent upgrades crash."""
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current == _REVISIONS[-1]:
        return
    if current and current not in _REVISIONS:
        raise RunoutError(
            f"The database has schema {current}, from a newer Runout or another program. "
            "Upgrade Runout, or name another database in RUNOUT_DATABASE_URL."
        )
    # Importing Alembic would be a sixth of an ordinary start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


async def _find(connection: AsyncConnection, condition: ColumnElement[bool]) -> Record | None:
    row = (await connection.execute(select(requests).where(condition))).one_or_none()
    return None if row is None else record_of(row)


def _part_inserts(request_id: str, first: int, parts: Iterable[bytes]) -> Iterator[Insert]:
    for position, parquet in enumerate(parts, first):
        yield Insert(result_parts, [(request_id, position, parquet)])


def _is_part(request_id: str, position: int) -> tuple[ColumnElement[bool], ...]:
    return result_parts.c.request_id == request_id, result_parts.c.position == position


@contextmanager
def _failures_as_unavailable() -> Iterator[None]:
    try:
        yield
    except (RunoutError, DuplicateError):
        raise
    except Exception as error:
        _log.error("The database failed: %s", _cause(error))
        raise UnavailableError("The database is not available, and nothing is answered without it.") from None


def _log_rejection(fault: Exception, request_id: str | None = None) -> None:
    if isinstance(fault, RejectedError) and fault.__cause__:
        # Later lines quote the row.
        cause = _cause(fault.__cause__).partition("\n")[0]
        _log.error("The database refused a row: %s", cause, extra={"request_id": request_id})


def _cause(error: BaseException) -> str:
    """Return the driver's own message, without the statement that SQLAlchemy adds."""
    cause = getattr(error, "orig", None) or error
    return str(cause) or type(cause).__name__
