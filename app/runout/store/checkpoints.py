"""Copies SQLite's write-ahead log into its file while commits go on, and keeps the log small.

A commit is durable once it is in the log. SQLite would have some commit do the copying too, and every request
behind that one would wait.
"""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from runout.store.database import STATEMENT_SECONDS

_log = logging.getLogger(__name__)
# Copying more at once keeps the disk from the commits for longer.
_SECONDS_BETWEEN = 0.2
# A log past this size is emptied as soon as no reader needs it. Under ordinary load it stays below.
MAX_LOG_BYTES = 32 * 2**20
# How long commits may pause for the short reads of other workers to end.
_PAUSE_SECONDS = 0.1


class Checkpoints:
    """Makes a checkpoint shortly after each commit. `writer` is the thread that commits."""

    def __init__(self, path: Path, writer: Executor) -> None:
        self._path, self._writer = path, writer
        self._timer: asyncio.TimerHandle | None = None
        self._copying: asyncio.Task[None] | None = None
        self._pages_copied = 0
        self._readers = 0
        self._may_read, self._no_readers = asyncio.Event(), asyncio.Event()
        self._may_read.set()
        self._no_readers.set()

    def soon(self) -> None:
        """Note that something was committed."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN, self._begin)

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
        """Stop. SQLite copies the rest as its last connection closes."""
        if self._timer:
            self._timer.cancel()
        if self._copying:
            await self._copying
        if self._timer:
            self._timer.cancel()

    def _begin(self) -> None:
        self._timer = None
        if self._copying and not self._copying.done():
            self.soon()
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
                self.soon()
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
        """Returns how many of the log's pages are now in the file. The rest is left for the next time."""
        with closing(sqlite3.connect(self._path, timeout=wait_seconds)) as connection:
            _, _, copied = connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
        return int(copied)

    def _is_oversized(self) -> bool:
        try:
            return Path(f"{self._path}-wal").stat().st_size > MAX_LOG_BYTES
        except FileNotFoundError:
            return False
