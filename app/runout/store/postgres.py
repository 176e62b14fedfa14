"""The record in Postgres."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import lru_cache, partial

import asyncpg
from sqlalchemy import Table, func, select
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from runout.store.database import DuplicateError, Insert

_CONNECT_SECONDS = 5
# A stalled server must end in a 503, not a hang. No single statement is anywhere near this long.
_STATEMENT_SECONDS = 15
_WRITERS = 4
_ADVISORY_LOCK = int.from_bytes(b"runout")
_TURN_LOCK = _ADVISORY_LOCK + 1


class Postgres:
    """Takes any URL that libpq does, with `sslmode` and the like."""

    bulk_writers = 2

    def __init__(self, url: str, location: str) -> None:
        self.location = location
        self._connect = partial(
            asyncpg.connect, url, timeout=_CONNECT_SECONDS, command_timeout=_STATEMENT_SECONDS
        )
        self.engine = create_async_engine(
            "postgresql+asyncpg://", async_creator=self._connect, pool_pre_ping=True, hide_parameters=True
        )
        self._idle: list[asyncpg.Connection] = []

    async def insert(self, insert: Insert) -> None:
        async with self._writer() as connection:
            await _execute(connection, insert)

    async def insert_all(self, inserts: Iterable[Insert]) -> None:
        async with self._writer() as connection:
            await connection.execute("BEGIN")
            for insert in inserts:
                await _execute(connection, insert)
            await connection.execute("COMMIT")

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[AsyncConnection]:
        # Waiting for the lock and migrating a large table may both take longer than a statement should.
        patient = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=partial(self._connect, command_timeout=None),
            hide_parameters=True,
        )
        try:
            async with patient.begin() as connection:
                await connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
                yield connection
        finally:
            await patient.dispose()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self.engine.begin() as connection:
            # A replica that freezes or is cut off loses its turn.
            patience = func.set_config("idle_in_transaction_session_timeout", "60s", True)
            await connection.execute(select(patience, func.pg_advisory_xact_lock(_TURN_LOCK)))
            yield

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
        await self.engine.dispose()

    @asynccontextmanager
    async def _writer(self) -> AsyncIterator[asyncpg.Connection]:
        """A connection that is dropped on any fault, which also rolls back whatever it had begun.

        asyncpg's pool would wait for a stalled server to acknowledge the fault.
        """
        self._idle = [connection for connection in self._idle if not connection.is_closed()]
        connection = self._idle.pop() if self._idle else await self._connect()
        try:
            yield connection
        except BaseException:
            connection.terminate()
            raise
        if len(self._idle) < _WRITERS:
            self._idle.append(connection)
        else:
            connection.terminate()


async def _execute(connection: asyncpg.Connection, insert: Insert) -> None:
    table, rows, on_conflict = insert
    columns = list(zip(*rows, strict=True))
    # asyncpg is slow over each element of an array, so a column that never varies is sent once.
    arrays = tuple(column.count(column[0]) < len(rows) for column in columns)
    values = [column if is_array else column[0] for column, is_array in zip(columns, arrays, strict=True)]
    try:
        await connection.execute(f"{_statement(table, arrays)} {on_conflict}", *values)
    except asyncpg.UniqueViolationError as error:
        raise DuplicateError from error


@lru_cache(maxsize=256)
def _statement(table: Table, arrays: tuple[bool, ...]) -> str:
    """Several rows come as an array a column, so that one prepared statement serves any number."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    types = (column.type.compile(dialect).partition(" COLLATE")[0] for column in table.columns)
    values = (
        f"unnest(${number}::{name}[])" if is_array else f"${number}::{name}"
        for number, (name, is_array) in enumerate(zip(types, arrays, strict=True), 1)
    )
    return f"INSERT INTO {table.name} ({names}) SELECT {', '.join(values)}"
