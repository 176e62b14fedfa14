"""Heavy work: kept off the event loop, and to a few jobs at a time."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

Result = TypeVar("Result")


class HeavyJobs:
    """Runs `running` jobs at once. The others wait, and `api.admission` bounds how many."""

    def __init__(self, running: int) -> None:
        self._threads = ThreadPoolExecutor(running, "heavy-job")

    async def run(self, job: Callable[[], Result]) -> Result:
        """Run a job in another thread. It keeps the request's context, which owns its temporary files."""
        self._loop = asyncio.get_running_loop()
        return await self._loop.run_in_executor(self._threads, copy_context().run, job)

    def on_loop(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        """From inside a job, begin work that belongs to the event loop."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def close(self) -> None:
        """Wait for the jobs that have begun. They may need the loop to finish."""
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
