"""Readers of the record, however slow and many, leave room for everyone else."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from threading import Event

import pytest

from runout.api.middleware import limits
from runout.store.keys import Access, create_key
from runout.store.store import Store
from tests.support.gully import BATCH, GULLY, PREDICT, survey
from tests.support.records import with_store
from tests.support.server import eventually


@pytest.fixture
def stuck_reads(monkeypatch):
    """Sends reads that each keep a database connection until the block ends. Yields their future replies."""

    @contextmanager
    def send(client, url, count, headers=None):
        connect, enter, arrived, holding, released = (
            Store.connect,
            limits.Admission.__call__,
            set(),
            [],
            Event(),
        )

        async def noting_arrival(self, scope, *arguments):
            if (b"x-stuck", b"1") in scope.get("headers", ()):
                arrived.add(asyncio.current_task())
            await enter(self, scope, *arguments)

        @asynccontextmanager
        async def slowly(store):
            async with connect(store) as connection:
                if asyncio.current_task() in arrived:
                    holding.append(connection)
                    while not released.is_set():  # noqa: ASYNC110
                        await asyncio.sleep(0.02)
                yield connection

        monkeypatch.setattr(limits.Admission, "__call__", noting_arrival)
        monkeypatch.setattr(Store, "connect", slowly)
        with ThreadPoolExecutor(count) as callers:
            try:
                headers = {"X-Stuck": "1", **(headers or {})}
                replies = [callers.submit(client.get, url, headers=headers) for _ in range(count)]
                eventually(lambda: len(arrived) == count and holding)
                yield replies
            finally:
                released.set()

    return send


def test_one_keys_slow_reads_hold_up_no_prediction_probe_or_other_reader(
    make_client, database_url, stuck_reads
):
    async def make_keys(store):
        async with store.connect() as connection:
            return [{"X-API-Key": await create_key(connection, access, access)} for access in Access]

    reader, writer = with_store(database_url, make_keys)
    client = make_client(database_url=database_url)
    with stuck_reads(client, "/v1/requests?what_if=true", 45, reader) as reads:
        assert client.get("/health/ready").status_code == 200
        assert client.post(PREDICT, json=GULLY, headers=writer).status_code == 200
        assert client.post(BATCH, content=survey(2), headers=writer).status_code == 200
        assert len(client.get("/v1/requests", headers=writer).json()) == 2
        assert client.get("/ogc/collections/debris-flow-volume/items", headers=reader).status_code == 200
    assert {read.result().status_code for read in reads} == {200}


def test_downloads_leave_places_for_batches(make_client, stuck_reads):
    client = make_client(max_heavy_jobs=1, max_waiting_jobs=3)
    answered = client.post(BATCH, content=survey(2)).headers["x-request-id"]
    with stuck_reads(client, f"/v1/requests/{answered}/result", 4) as downloads:
        assert client.post(BATCH, content=survey(2)).status_code == 200
    assert sorted(download.result().status_code for download in downloads) == [200, 200, 503, 503]


def test_a_read_that_waits_too_long_is_told_to_retry(make_client, stuck_reads, monkeypatch):
    client = make_client()
    monkeypatch.setattr(limits, "_READ_WAIT_SECONDS", 0.05)
    with stuck_reads(client, "/v1/requests", 2):
        refusal = client.get("/v1/requests")
        assert (refusal.status_code, "retry-after" in refusal.headers) == (503, True)
    assert client.get("/v1/requests").status_code == 200
