"""The parts of a running Runout: its catalog, its store, and its threads for heavy jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from runout.core.catalog import Catalog
from runout.hazards import BUNDLED_MODELS, all_tasks
from runout.service.keyring import Keyring, ensure_a_key
from runout.service.models import ModelWatcher
from runout.service.predict import shared_inference
from runout.settings import Settings
from runout.sites.indexer import Indexer
from runout.store.store import Store

Result = TypeVar("Result")

_LARGEST_REUSED_BYTES = 30 * 2**20


def watch_models(settings: Settings, copies: Path | None = None) -> ModelWatcher:
    """Load the same models as `open_catalog`, for a server, which follows changes to the user's own."""
    return ModelWatcher(Catalog(all_tasks(), [BUNDLED_MODELS]), settings, copies)


class HeavyJobs:
    """Runs up to `running` jobs at once, off the event loop. `api.middleware.limits` bounds how many wait."""

    def __init__(self, running: int) -> None:
        self._threads = ThreadPoolExecutor(running, "heavy-job")
        # glibc hands freed memory back to the kernel, and a table's next chunk then faults it in again, page
        # by page. It keeps up to twice the largest block that it has seen freed: see mallopt(3).
        np.empty(_LARGEST_REUSED_BYTES, np.uint8)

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
    """Open and migrate the database, for a command that needs no models."""
    store = Store(settings.database_url.get_secret_value())
    try:
        await store.migrate()
        if make_first_key and settings.needs_key:
            await ensure_a_key(store)
        yield store
    finally:
        await store.close()


class Service:
    """Holds what a server's requests share. Making one loads every model; `running` opens the database."""

    def __init__(self, settings: Settings, model_copies: Path | None = None) -> None:
        self.settings = settings
        self.models = watch_models(settings, model_copies)
        self.store = Store(settings.database_url.get_secret_value(), settings.max_queued_records)
        self.keyring = Keyring(self.store)
        self.indexer = Indexer(self.store)
        self.singles = shared_inference()
        self.jobs = HeavyJobs(settings.max_heavy_jobs)

    @property
    def catalog(self) -> Catalog:
        """The models being served now. Read it for each request, since a change of models replaces it."""
        return self.models.catalog

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Migrate the database on the way in, and commit what is queued on the way out."""
        try:
            await self.store.migrate()
            async with (
                self.keyring.in_background(),
                self.indexer.in_background(),
                self.models.in_background(),
            ):
                yield
        finally:
            await self.jobs.close()
            await self.store.close()
