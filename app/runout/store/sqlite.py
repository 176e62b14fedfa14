"""The SQLite backend, and the checkpoints that keep its write-ahead log small."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain
from math import inf
from pathlib import Path
from time import monotonic, perf_counter
from typing import Any

from filelock import AsyncFileLock
from sqlalchemy import URL, Connection, Table, event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from runout.store.database import STATEMENT_SECONDS, DuplicateError, Insert, Load, RejectedError

_log = logging.getLogger(__name__)
# Workers take turns to write, and one may be committing a large batch.
_BUSY_SECONDS = 60
_PRAGMAS = ("PRAGMA synchronous = FULL", "PRAGMA foreign_keys = ON")
_WRITER_PRAGMAS = (
    # Otherwise a large commit writes its pages early, and each statement copies them to a temporary file too.
    "PRAGMA cache_size = -16000",
    "PRAGMA temp_store = MEMORY",
    # `Checkpoints` does this instead.
    "PRAGMA wal_autocheckpoint = 0",
)
_MAX_PARAMETERS = 32_766
# Statements of one size are compiled once.
_ROWS_PER_LOAD = 250
# After a commit quicker than this, the next one runs on the event loop.
_QUICK_COMMIT_SECONDS = 0.002
# Steps of SQLite's virtual machine between two checks of the clock, each of which needs the GIL.
_STEPS_PER_CLOCK_CHECK = 200_000

# A longer delay leaves more to copy at once, which holds up commits for longer.
_CHECKPOINT_DELAY_SECONDS = 0.2
# A log past this size is emptied as soon as no reader needs it. Under ordinary load it stays below.
MAX_LOG_BYTES = 32 * 2**20
# How long commits may pause for the short reads of other workers to end.
_PAUSE_SECONDS = 0.1

# The text that SQLAlchemy writes and reads for a time. Every time is in UTC.
sqlite3.register_adapter(datetime, lambda time: time.isoformat(" ", "microseconds")[:26])


class Sqlite:
    """A `Database` in a SQLite file.

    It writes from one thread, so that the event loop does not wait for the disk. Predictions are committed on
    the loop itself while their commits are quick, because handing them over would cost more.
    """

    bulk_writers, bulk_seconds = 1, 0.03

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path
        self._engine, self._migration_engine, self.reserved = (_engine_for(path) for _ in range(3))
        event.listen(self._engine.sync_engine, "connect", _stop_at_deadline)
        event.listen(self._engine.sync_engine, "before_cursor_execute", _set_deadline)
        self._thread = ThreadPoolExecutor(1, "sqlite-writer")
        self._thread_connection: sqlite3.Connection | None = None
        self._loop_connection: sqlite3.Connection | None = None
        self._is_quick = False
        self._checkpoints = Checkpoints(path, self._thread)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        async with self._checkpoints.reading(), self._engine.begin() as connection:
            yield connection

    async def insert(self, insert: Insert) -> None:
        if not (self._is_quick and self._commit_on_loop(insert)):
            await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, insert)
        self._checkpoints.schedule()

    async def insert_all(self, inserts: Iterable[Insert | Load]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._execute_all, inserts)
        self._checkpoints.schedule()

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[AsyncConnection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{self._path}.lock"), self._migration_engine.begin() as connection:
            # The database is private to its owner; SQLite gives its side files the same mode.
            if self._path.stat().st_size == 0:
                self._path.chmod(0o600)
            await connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # The driver would run schema changes outside a transaction.
            await connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @asynccontextmanager
    async def index_lock(self) -> AsyncIterator[None]:
        async with AsyncFileLock(f"{self._path}.turn", timeout=_BUSY_SECONDS, poll_interval=0.005):
            yield

    async def close(self) -> None:
        await self._checkpoints.close()
        if self._loop_connection:
            self._loop_connection.close()
        for engine in (self._engine, self._migration_engine, self.reserved):
            await engine.dispose()
        if self._thread_connection:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._thread_connection.close)
        self._thread.shutdown()

    def _writer(self) -> sqlite3.Connection:
        if self._thread_connection is None:
            self._thread_connection = self._open_to_write(_BUSY_SECONDS)
        return self._thread_connection

    def _open_to_write(self, busy_seconds: float) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, busy_seconds, isolation_level=None)
        _configure(connection)
        for pragma in _WRITER_PRAGMAS:
            connection.execute(pragma)
        return connection

    def _commit(self, insert: Insert, connection: sqlite3.Connection | None = None) -> None:
        started = perf_counter()
        _execute(connection or self._writer(), *_statement_of(insert))
        self._is_quick = perf_counter() - started < _QUICK_COMMIT_SECONDS

    def _commit_on_loop(self, insert: Insert) -> bool:
        """Commit without leaving the event loop. Return False if another writer holds the database."""
        try:
            if self._loop_connection is None:
                self._loop_connection = self._open_to_write(busy_seconds=0)
            self._commit(insert, self._loop_connection)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return False
            raise
        return True

    def _execute_all(self, inserts: Iterable[Insert | Load]) -> None:
        with self._writer() as connection:
            connection.execute("BEGIN IMMEDIATE")
            for insert in inserts:
                for statement in _loads(insert) if isinstance(insert, Load) else _inserts(insert):
                    _execute(connection, *statement)


class Checkpoints:
    """Copies the write-ahead log into the database's file shortly after commits, in the background.

    A commit is durable once it is in the log. By default SQLite has some commit do the copying too, and every
    request behind that one waits. `writer` is the thread that commits.
    """

    def __init__(self, path: Path, writer: Executor) -> None:
        self._path, self._writer = path, writer
        self._timer: asyncio.TimerHandle | None = None
        self._copying: asyncio.Task[None] | None = None
        self._pages_copied = 0
        self._readers = 0
        self._may_read, self._no_readers = asyncio.Event(), asyncio.Event()
        self._may_read.set()
        self._no_readers.set()

    def schedule(self) -> None:
        """Schedule a checkpoint, unless one is already due."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_CHECKPOINT_DELAY_SECONDS, self._begin)

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Count a reader, who first waits if an oversized log is being emptied.

        Readers that always overlap would otherwise keep the log growing for ever.
        """
        await self._may_read.wait()
        self._readers += 1
        self._no_readers.clear()
        try:
            yield
        finally:
            self._readers -= 1
            if not self._readers:
                self._no_readers.set()

    async def close(self) -> None:
        """Stop making checkpoints. SQLite copies the rest as its last connection closes."""
        if self._timer:
            self._timer.cancel()
        if self._copying:
            await self._copying
        if self._timer:
            self._timer.cancel()

    def _begin(self) -> None:
        self._timer = None
        if self._copying and not self._copying.done():
            self.schedule()
        else:
            self._copying = asyncio.create_task(self._copy())

    async def _copy(self) -> None:
        try:
            if self._is_oversized():
                self._may_read.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._no_readers.wait(), STATEMENT_SECONDS)
            await self._copy_all("FULL" if self._may_read.is_set() else "TRUNCATE")
        except sqlite3.Error as error:
            _log.error("The database's log could not be copied into its file: %s", error)
        else:
            # A reader in another process may hold the log until long after the last commit.
            if self._is_oversized():
                self.schedule()
        finally:
            self._may_read.set()

    async def _copy_all(self, mode: str) -> None:
        loop, before = asyncio.get_running_loop(), self._pages_copied
        # The second pass takes what was committed during the first.
        for _ in range(2):
            self._pages_copied = await loop.run_in_executor(None, self._checkpoint, "PASSIVE", 0)
        # If nothing more could be copied, a long reader is in the way, and a pause would not outlast it.
        pause = _PAUSE_SECONDS if mode == "TRUNCATE" and self._pages_copied > max(before, 0) else 0
        # The log is reused only once all of it is copied, so commits pause for the little that is left.
        await loop.run_in_executor(self._writer, self._checkpoint, mode, pause)

    def _checkpoint(self, mode: str, wait_seconds: float) -> int:
        """Make a checkpoint, and return how many of the log's pages are now in the file."""
        with closing(sqlite3.connect(self._path, timeout=wait_seconds)) as connection:
            _, _, copied = connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
        return int(copied)

    def _is_oversized(self) -> bool:
        try:
            return Path(f"{self._path}-wal").stat().st_size > MAX_LOG_BYTES
        except FileNotFoundError:
            return False


def _statement_of(insert: Insert) -> tuple[str, list[Any]]:
    # One statement for all rows: `executemany` would win the GIL back from the event loop for each.
    table, rows, on_conflict = insert
    return _statement(table, len(rows)) + on_conflict, [*chain.from_iterable(rows)]


def _inserts(insert: Insert) -> Iterator[tuple[str, list[Any]]]:
    step = _MAX_PARAMETERS // len(insert.table.columns)
    for start in range(0, len(insert.rows), step):
        yield _statement_of(insert._replace(rows=insert.rows[start : start + step]))


def _loads(load: Load) -> Iterator[tuple[str, list[Any]]]:
    """Yield statements that take a value for each constant column, and then the others row by row."""
    constant, varying = load.columns()
    names = ", ".join(f'"{name}"' for name in (*constant, *varying))
    # A failure rolls back the whole transaction, so no statement need copy the pages that it changes.
    head = f"INSERT OR FAIL INTO {load.table.name} ({names}) SELECT {'?, ' * len(constant)}* FROM"
    values, width = [*chain.from_iterable(zip(*varying.values(), strict=True))], len(varying)
    for start in range(0, len(values), _ROWS_PER_LOAD * width):
        some = values[start : start + _ROWS_PER_LOAD * width]
        # Without a WHERE, SQLite would take the ON of an ON CONFLICT for a join's.
        source = f"({_values(len(some) // width, width)}) WHERE TRUE"
        yield f"{head} {source} {load.on_conflict}", [*constant.values(), *some]


def _execute(connection: sqlite3.Connection, statement: str, values: list[Any]) -> None:
    try:
        connection.execute(statement, values)
    except sqlite3.IntegrityError as error:
        if error.sqlite_errorname in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
            raise DuplicateError from error
        raise RejectedError from error
    except (sqlite3.DataError, UnicodeError, OverflowError) as error:
        raise RejectedError from error


def _engine_for(path: Path) -> AsyncEngine:
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        connect_args={"timeout": _BUSY_SECONDS},
        hide_parameters=True,
    )
    event.listen(engine.sync_engine, "connect", lambda connection, _: _configure(connection))
    return engine


def _stop_at_deadline(connection: Any, pooled: Any) -> None:
    """Have SQLite interrupt a statement that runs past the deadline in its connection's `info`."""
    info = pooled.info

    def is_late() -> bool:
        return bool(monotonic() > info.get("deadline", inf))

    connection.run_async(lambda driver: driver.set_progress_handler(is_late, _STEPS_PER_CLOCK_CHECK))


def _set_deadline(connection: Connection, *_: object) -> None:
    connection.info["deadline"] = monotonic() + STATEMENT_SECONDS


def _configure(connection: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(pragma)


@lru_cache(maxsize=256)
def _statement(table: Table, rows: int) -> str:
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    return f"INSERT INTO {table.name} ({names}) {_values(rows, len(table.columns))} "


def _values(rows: int, width: int) -> str:
    return "VALUES " + ", ".join([f"({', '.join('?' * width)})"] * rows)
