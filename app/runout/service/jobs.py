"""Heavy work: kept off the event loop, and to a few jobs at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class HeavyJobs:
    """Runs `running` jobs at once. The others wait, and `api.admission` bounds how many."""

    def __init__(self, running: int) -> None:
        self._threads = ThreadPoolExecutor(running, "heavy-job")

    async def run(self, job: Callable[[], Result]) -> Result:
        """The job's result, from another thread."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, job)

    def close(self) -> None:
        """Wait for the jobs that have begun."""
        self._threads.shutdown(cancel_futures=True)
