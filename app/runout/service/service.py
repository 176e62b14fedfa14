"""The parts of a running server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runout.service.catalog import open_catalog
from runout.service.indexer import Indexer
from runout.service.jobs import HeavyJobs
from runout.service.keyring import Keyring, ensure_a_key
from runout.service.singles import shared_inference
from runout.settings import Settings
from runout.store.store import Store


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
