"""The Postgres backend, for a server reached directly or through a pooler such as PgBouncer."""

import asyncio
import io
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from time import monotonic
from typing import Any

import asyncpg
from sqlalchemy import BigInteger, Table, case, cast, func, select
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from runout.core.errors import RunoutError
from runout.store.database import (
    STATEMENT_SECONDS,
    DuplicateError,
    Insert,
    Load,
    PostgresTarget,
    RejectedError,
)

_CONNECT_SECONDS = 5
_MAX_IDLE_WRITERS = 4
_MIGRATION_LOCK = int.from_bytes(b"runout")
_INDEX_LOCK = _MIGRATION_LOCK + 1
_INDEX_LOCK_SECONDS, _INDEX_LOCK_POLL_SECONDS = 60, 0.02
# The transaction in which the index's lock was taken, for the task that took it and those that it starts.
_taken_in: ContextVar[int | None] = ContextVar("taken_in", default=None)
# This overrides the server's default. A transaction must see what was committed while it waited for a lock,
# and inserts must not fail one another.
_ISOLATION = "READ COMMITTED"
# SQL_ASCII stores the bytes that it is sent, so it too keeps UTF-8 whole.
_ENCODINGS = ("UTF8", "SQL_ASCII")
# SQLSTATE classes: a bad value, a broken constraint, a value past a limit, and a trigger's objection.
_ROW_ERROR_CLASSES = ("22", "23", "54", "P0")
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


class Postgres:
    """A `Database` in Postgres.

    A pooler may give each transaction another session, so behind one nothing is kept in the session. That
    costs three more round trips for each commit, which a direct connection saves with prepared statements.
    """

    bulk_writers, bulk_seconds = 2, 0.2

    def __init__(self, target: PostgresTarget) -> None:
        self.location, self._target = target.location, target
        self._engine, self.reserved = (self._new_engine(STATEMENT_SECONDS, size) for size in (5, 2))
        self._idle: list[asyncpg.Connection] = []
        self._is_direct = False
        self._lock_transaction: int | None = None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        async with self._engine.begin() as connection:
            yield connection
            if lock := self._own_lock():
                _require_held(await connection.scalar(select(func.txid_status(cast(lock, BigInteger)))))

    async def insert(self, insert: Insert) -> None:
        try:
            async with self._writer(one_statement=True) as connection:
                await _execute(connection, insert)
        except asyncpg.DeadlockDetectedError as error:
            # Two workers hold the same idempotency keys in opposite order. Smaller groups will not.
            raise RejectedError from error

    async def insert_all(self, inserts: Iterable[Insert | Load]) -> None:
        async with self._writer(one_statement=False) as connection:
            for insert in inserts:
                await (
                    _load(connection, insert) if isinstance(insert, Load) else _execute(connection, insert)
                )
            if lock := self._own_lock():
                _require_held(await connection.fetchval("SELECT txid_status($1)", lock))

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[AsyncConnection]:
        # Waiting for the lock and migrating a large table may both take longer than a statement should.
        engine = self._new_engine(statement_seconds=None, pool_size=1)
        try:
            async with engine.begin() as connection:
                await self._inspect(connection)
                await connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                yield connection
        finally:
            await engine.dispose()

    @asynccontextmanager
    async def index_lock(self) -> AsyncIterator[None]:
        # A replica that freezes or is cut off loses the lock.
        idle_timeout = func.set_config("idle_in_transaction_session_timeout", f"{_INDEX_LOCK_SECONDS}s", True)
        attempt = select(
            case((func.pg_try_advisory_xact_lock(_INDEX_LOCK), func.txid_current())), idle_timeout
        )
        deadline = monotonic() + _INDEX_LOCK_SECONDS
        # Waiting inside a transaction would take one of a pooler's few sessions from predictions.
        while monotonic() < deadline:
            async with self._engine.begin() as connection:
                if lock := await connection.scalar(attempt):
                    self._lock_transaction, token = lock, _taken_in.set(lock)
                    try:
                        yield
                    finally:
                        self._lock_transaction = None
                        _taken_in.reset(token)
                    return
            await asyncio.sleep(_INDEX_LOCK_POLL_SECONDS)
        raise TimeoutError("Another process is holding the index of sites.")

    def _own_lock(self) -> int | None:
        """Return the transaction of the index's lock, if the current task is working under that lock."""
        return self._lock_transaction if _taken_in.get() == self._lock_transaction else None

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
        await self._engine.dispose()
        await self.reserved.dispose()

    async def _inspect(self, connection: AsyncConnection) -> None:
        """Refuse a database that cannot hold every caller's text, and note whether a pooler is in between."""
        facts = select(func.current_setting("server_encoding"), func.pg_backend_pid())
        encoding, process = (await connection.execute(facts)).one()
        if encoding not in _ENCODINGS:
            raise RunoutError(
                f"The database at {self.location} has the encoding {encoding}, which cannot hold all text. "
                "Make one with: createdb --encoding UTF8 --template template0 --locale C NAME. "
                "pg_dump and pg_restore will move any records into it."
            )
        # A pooler greets its clients with a process id of its own making.
        driver: Any = (await connection.get_raw_connection()).driver_connection
        self._is_direct = driver.get_server_pid() == process

    def _new_engine(self, statement_seconds: float | None, pool_size: int) -> AsyncEngine:
        return create_async_engine(
            "postgresql+asyncpg://",
            async_creator=partial(self._connect, statement_seconds),
            isolation_level=_ISOLATION,
            pool_size=pool_size,
            max_overflow=2 * pool_size,
            pool_pre_ping=True,
            hide_parameters=True,
        )

    async def _connect(self, statement_seconds: float | None) -> asyncpg.Connection:
        seconds = self._target.numbers.get("connect_timeout", 0)
        try:
            connection = await asyncpg.connect(
                self._target.dsn,
                timeout=seconds if seconds > 0 else _CONNECT_SECONDS,
                command_timeout=statement_seconds,
                statement_cache_size=100 if self._is_direct else 0,
            )
        except ssl.SSLCertVerificationError as error:
            if not self._target.replaces_channel_binding:
                raise
            raise ConnectionError(
                "Runout meets channel_binding=require by verifying the server's certificate, which failed: "
                f"{error.verify_message}. Name its authority's file in sslrootcert."
            ) from None
        _keep_alive(connection, self._target.numbers)
        return connection

    @asynccontextmanager
    async def _writer(self, *, one_statement: bool) -> AsyncIterator[asyncpg.Connection]:
        """Yield a connection for inserts, and commit its work when the context ends.

        After an error that no row caused, the connection is dropped, which also rolls back its work.
        asyncpg's own pool would wait for a stalled server to acknowledge the error.
        """
        self._idle = [connection for connection in self._idle if not connection.is_closed()]
        explicit = not (one_statement and self._is_direct)
        is_new, is_reusable = not self._idle, False
        connection = await self._connect(STATEMENT_SECONDS) if is_new else self._idle.pop()
        try:
            if is_new and self._is_direct:
                await connection.execute(f"SET default_transaction_isolation = '{_ISOLATION}'")
            if explicit:
                await connection.execute(f"BEGIN ISOLATION LEVEL {_ISOLATION}")
            yield connection
            if explicit:
                await connection.execute("COMMIT")
            is_reusable = True
        except (DuplicateError, RejectedError):
            if explicit:
                await connection.execute("ROLLBACK")
            is_reusable = True
            raise
        finally:
            if is_reusable and len(self._idle) < _MAX_IDLE_WRITERS:
                self._idle.append(connection)
            else:
                connection.terminate()


def _require_held(status: str | None) -> None:
    """Stop a commit, given the status of the transaction of its lock, if that lock has been lost.

    Its rows were merged from earlier reads, and would overwrite what the next holder wrote. If the lock is
    lost after this check, the next holder's writes wait for these rows, and so come last.
    """
    if status != "in progress":
        raise TimeoutError("This process has lost its lock on the index of sites.")


def _keep_alive(connection: asyncpg.Connection, numbers: Mapping[str, int]) -> None:
    """Apply libpq's TCP options, for which asyncpg has no arguments. As in libpq, 0 means the default."""
    tcp_socket = connection._transport.get_extra_info("socket")
    if tcp_socket.family not in (socket.AF_INET, socket.AF_INET6):
        return
    tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, numbers.get("keepalives", 1) != 0)
    for name, option in _TCP_OPTIONS.items():
        if numbers.get(name, 0) > 0 and hasattr(socket, option):
            tcp_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), numbers[name])


async def _execute(connection: asyncpg.Connection, insert: Insert) -> None:
    table, rows, on_conflict = insert
    columns = list(zip(*rows, strict=True))
    # asyncpg is slow over each element of an array, so a column that never varies is sent once.
    arrays = tuple(column.count(column[0]) < len(rows) for column in columns)
    values = [column if is_array else column[0] for column, is_array in zip(columns, arrays, strict=True)]
    await _checked(connection.execute(f"{_statement(table, arrays)} {on_conflict}", *values))


async def _load(connection: asyncpg.Connection, load: Load) -> None:
    """Write a frame with COPY, which is the quickest way but cannot resolve conflicts."""
    table, frame, on_conflict = load
    if on_conflict:
        constant, varying = await asyncio.to_thread(load.columns)
        names, values = table.columns.keys(), constant | varying
        statement = f"{_statement(table, tuple(name in varying for name in names))} {on_conflict}"
        await _checked(connection.execute(statement, *(values[name] for name in names)))
    else:
        text = io.BytesIO()
        await asyncio.to_thread(frame.write_csv, text, include_header=False)
        source = text.getbuffer()
        await _checked(
            connection.copy_to_table(table.name, source=source, columns=frame.columns, format="csv")
        )


async def _checked(statement: Awaitable[object]) -> None:
    try:
        await statement
    except asyncpg.UniqueViolationError as error:
        raise DuplicateError from error
    except asyncpg.PostgresError as error:
        if str(error.sqlstate).startswith(_ROW_ERROR_CLASSES):
            raise RejectedError from error
        raise


@lru_cache(maxsize=256)
def _statement(table: Table, arrays: tuple[bool, ...]) -> str:
    """Return an INSERT that takes an array for each varying column, so it serves any number of rows."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    types = (column.type.compile(dialect).partition(" COLLATE")[0] for column in table.columns)
    values = (
        f"unnest(${number}::{name}[])" if is_array else f"${number}::{name}"
        for number, (name, is_array) in enumerate(zip(types, arrays, strict=True), 1)
    )
    return f"INSERT INTO {table.name} ({names}) SELECT {', '.join(values)}"
