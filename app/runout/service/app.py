"""The catalog of this installation.

Heavy work: kept off the event loop, and to a few jobs at a time.

The parts of a running server.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from runout.core.catalog import Catalog
from runout.hazards import all_tasks
from runout.service.keyring import Keyring, ensure_a_key
from runout.service.predict import shared_inference
from runout.settings import Settings
from runout.sites.indexer import Indexer
from runout.store.store import Store

BUNDLED_MODELS = Path(str(files("runout_models")))


def open_catalog(settings: Settings) -> Catalog:
    """Every task, with the bundled models and the user's own."""
    return Catalog(all_tasks(), [BUNDLED_MODELS, settings.models_dir], settings.default_models)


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


@asynccontextmanager
async def open_store(settings: Settings, *, make_first_key: bool = False) -> AsyncIterator[Store]:
    """The migrated database, for a command that needs no models."""
    store = Store(settings.database_url.get_secret_value())
    try:
        await store.migrate()
        if make_first_key and settings.needs_key:
            await ensure_a_key(store)
        yield store
    finally:
        await store.close()


class Service:
    """Making one loads every model. The database is first touched in `running`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalog = open_catalog(settings)
        self.store = Store(settings.database_url.get_secret_value(), settings.max_queued_records)
        self.keyring = Keyring(self.store)
        self.indexer = Indexer(self.store)
        self.singles = shared_inference()
        self.jobs = HeavyJobs(settings.max_heavy_jobs)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Migrate the database on the way in, and commit what is queued on the way out."""
        try:
            await self.store.migrate()
            async with self.keyring.in_background(), self.indexer.in_background():
                yield
        finally:
            await self.jobs.close()
            await self.store.close()
