"""Batches the work of concurrent callers, without a timer to wait for."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Coalescer(Generic[Item, Result]):
    """Passes to `work` the items that arrived while it was busy, up to `most`. A lone item goes at once.

    `work` gives a result or an exception for each item, so one item's failure does not affect the others.
    """

    def __init__(
        self, work: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]], most: int
    ) -> None:
        self._work, self._most = work, most
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._runner: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """Queue an item. It is worked on even if its caller stops waiting."""
        # Asking for the running loop is a system call.
        loop = self._runner.get_loop() if self._runner else asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._runner is None:
            self._runner = loop.create_task(self._run())
        return future

    async def drain(self) -> None:
        """Wait until nothing is queued."""
        if self._runner:
            await self._runner

    async def _gather(self) -> None:
        """Let the batch grow while more callers keep arriving. Each needs two turns of the event loop."""
        seen = 1
        while seen < len(self._waiting) < self._most:
            seen = len(self._waiting)
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    async def _run(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
                try:
                    results = await self._work([item for item, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, future), result in zip(batch, results, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
        finally:
            self._runner = None
