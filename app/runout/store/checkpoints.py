"""Copies SQLite's log into its file, while commits go on.

A commit is durable once it is in the log. SQLite would have some commit do the copying too, and every request
behind that one would wait.
"""

import asyncio
import logging
import sqlite3
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path

_log = logging.getLogger(__name__)
# Copying more at once keeps the disk from the commits for longer.
_SECONDS_BETWEEN = 0.2


class Checkpoints:
    """`writer` is the thread that commits."""

    def __init__(self, path: Path, writer: Executor) -> None:
        self._path, self._writer = path, writer
        self._timer: asyncio.TimerHandle | None = None
        self._copying: asyncio.Task[None] | None = None

    def soon(self) -> None:
        """Something was committed."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN, self._begin)

    async def close(self) -> None:
        """SQLite copies the rest as its last connection closes."""
        if self._timer:
            self._timer.cancel()
        if self._copying:
            await self._copying

    def _begin(self) -> None:
        self._timer = None
        if self._copying and not self._copying.done():
            self.soon()
        else:
            self._copying = asyncio.create_task(self._copy())

    async def _copy(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            # The second pass takes what was committed during the first.
            for _ in range(2):
                await loop.run_in_executor(None, self._checkpoint, "PASSIVE")
            # The log is reused only once all of it is copied, so commits pause for the little that is left.
            await loop.run_in_executor(self._writer, self._checkpoint, "FULL")
        except sqlite3.Error as error:
            _log.error("The database's log could not be copied into its file: %s", error)

    def _checkpoint(self, mode: str) -> None:
        """It waits for no lock: what a reader or another worker holds back is left for the next time."""
        with closing(sqlite3.connect(self._path, timeout=0)) as connection:
            connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
