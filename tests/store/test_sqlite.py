import asyncio
import sqlite3
from contextlib import closing

import pytest

from runout.store import checkpoints, sqlite
from runout.store.record import Record
from runout.store.schema import requests
from tests.support.records import column, with_store


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_QUICK_SECONDS", 60)
    return tmp_path / "runout.db"


def add(store):
    return store.add(Record(kind="predict", task="debris-flow-volume", answer="x" * 3000))


def test_a_record_waits_for_another_writer_without_stopping_the_server(path):
    async def scenario(store):
        for _ in range(3):
            await add(store)
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            adding = asyncio.create_task(add(store))
            await asyncio.sleep(0.05)
            assert not adding.done()
            other.execute("COMMIT")
        await adding
        return await column(store, requests.c.id)

    assert len(with_store(f"sqlite:///{path}", scenario)) == 4


@pytest.mark.parametrize("callers", [1, 8])
def test_the_log_is_reused_though_commits_never_pause(path, monkeypatch, callers):
    def restarts():
        """From the log's header. Closing the database's own file here would drop SQLite's locks."""
        with path.with_name("runout.db-wal").open("rb") as log:
            return int.from_bytes(log.read(16)[12:])

    async def scenario(store):
        await add(store)
        first, added = restarts(), 1
        while restarts() < first + 3 and added < 20_000:
            await asyncio.gather(*(add(store) for _ in range(callers)))
            added += callers
        return restarts() - first, len(await column(store, requests.c.id)) - added

    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN", 0.01)
    assert with_store(f"sqlite:///{path}", scenario) == (3, 0)
