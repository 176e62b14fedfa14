"""A server's copy of the API keys in force, and the making of its first key."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic

from runout.core.coalescing import Coalescer
from runout.core.errors import UnavailableError
from runout.settings import data_folder
from runout.store.keys import Access, Key, create_key, hash_of, list_keys
from runout.store.store import Store

_log = logging.getLogger(__name__)

# No request is judged by keys older than this. `runout keys` waits as long, so its change is in force
# on every worker and replica by the time it returns.
FRESH_SECONDS = 1.0
FIRST_KEY = "first"
# Well inside the 10 s that Prometheus waits for a scrape.
_PATIENCE_SECONDS = 2
_RETRY_SECONDS = 10


class Keyring:
    """A copy of the keys, so that a request costs no query."""

    def __init__(self, store: Store) -> None:
        self.any_exist = True
        self._store = store
        self._in_force: dict[str, Key] = {}
        self._fresh_until = 0.0
        # An item is True if a request waits for the keys, and False if it comes from the background.
        self._reading: Coalescer[bool, bool] = Coalescer(self._read, most=1_000_000)

    async def refresh(self) -> None:
        """Read the keys again if the copy is stale. Raises `UnavailableError` if they cannot be read."""
        if monotonic() > self._fresh_until:
            await self._reading.submit(True)

    async def refresh_if_possible(self) -> None:
        """Like `refresh`, but keep the last copy if the database is down or slow."""
        with suppress(UnavailableError, TimeoutError):
            await asyncio.wait_for(self.refresh(), _PATIENCE_SECONDS)

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Keep the copy recent while no request comes, so that it is right when the database goes down."""

        async def follow() -> None:
            while True:
                await asyncio.sleep(FRESH_SECONDS)
                try:
                    await self._reading.submit(False)
                except UnavailableError:
                    await asyncio.sleep(_RETRY_SECONDS)

        await self._reading.submit(False)
        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()
            await self._reading.drain()

    def find(self, secret: bytes) -> Key | None:
        """Return the key in force that has this secret, if there is one."""
        return self._in_force.get(hash_of(secret))

    async def _read(self, waiting: list[bool]) -> list[bool]:
        if (started := monotonic()) > self._fresh_until:
            keys = await self._store.quickly(list_keys)
            self.any_exist = bool(keys)
            self._in_force = {key.sha256: key for key in keys if key.revoked_at is None}
            if any(waiting):
                self._fresh_until = started + FRESH_SECONDS
        return waiting


async def ensure_a_key(store: Store) -> None:
    """If no key was ever made, make one, and write it to a new file that only its owner can read."""
    async with store.database.exclusive() as connection:
        if await list_keys(connection):
            return
        secret = await create_key(connection, FIRST_KEY, Access.READ_WRITE)
        # Written before the commit: a key that nobody can read would lock everyone out.
        path = _write_private(secret)
    _log.warning("This server needs an API key. One was made, and written to %s", path)


def _write_private(secret: str) -> str:
    data_folder().mkdir(parents=True, exist_ok=True)
    descriptor, path = tempfile.mkstemp(prefix="api-key-", suffix=".txt", dir=data_folder())
    with os.fdopen(descriptor, "w") as file:
        file.write(f"{secret}\n")
    return path
