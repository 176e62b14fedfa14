"""Heavy work: kept off the event loop, and to a few jobs at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from runout.core.errors import UnavailableError

Result = TypeVar("Result")


class HeavyJobs:
    """Runs `running` jobs at once, lets `waiting` more queue, and refuses the rest."""

    def __init__(self, running: int, waiting: int) -> None:
        self._threads = ThreadPoolExecutor(running, "heavy-job")
        self._capacity = running + waiting
        self._admitted = 0

    async def run(self, job: Callable[[], Result]) -> Result:
        """The job's result, from another thread."""
        if self._admitted >= self._capacity:
            raise UnavailableError(f"{self._capacity} large jobs are already running or waiting.")
        self._admitted += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, job)
        finally:
            self._admitted -= 1

    def close(self) -> None:
        """Wait for the jobs that have begun."""
        self._threads.shutdown(cancel_futures=True)
