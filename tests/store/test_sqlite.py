import asyncio
import sqlite3
from contextlib import closing

import pytest

from runout.store import sqlite
from runout.store.record import Record
from runout.store.schema import requests
from tests.support.records import column, with_store
from tests.support.server import eventually


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_QUICK_COMMIT_SECONDS", 60)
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
        """Read the count from the log's header.

        Closing the database's own file here would drop SQLite's locks.
        """
        with path.with_name("runout.db-wal").open("rb") as log:
            return int.from_bytes(log.read(16)[12:])

    async def scenario(store):
        await add(store)
        first, added = restarts(), 1
        while restarts() < first + 3 and added < 20_000:
            await asyncio.gather(*(add(store) for _ in range(callers)))
            added += callers
        return restarts() - first, len(await column(store, requests.c.id)) - added

    monkeypatch.setattr(sqlite, "_CHECKPOINT_DELAY_SECONDS", 0.01)
    assert with_store(f"sqlite:///{path}", scenario) == (3, 0)


def log_bytes(path):
    return path.with_name("runout.db-wal").stat().st_size


def add_a_mebibyte(store):
    return store.add(Record(kind="predict", task="debris-flow-volume", answer="x" * 2**20))


def test_the_log_shrinks_below_32_mib_after_a_long_reader_with_no_further_commit(path):
    async def scenario(store):
        with closing(sqlite3.connect(path, isolation_level=None)) as backup:
            backup.execute("BEGIN")
            backup.execute("SELECT count(*) FROM requests").fetchall()
            for _ in range(40):
                await add_a_mebibyte(store)
            await asyncio.sleep(0.5)
            assert len(await column(store, requests.c.id)) == 40
            assert log_bytes(path) > 40 * 2**20
        await asyncio.to_thread(eventually, lambda: log_bytes(path) <= 32 * 2**20)
        return len(await column(store, requests.c.id))

    assert with_store(f"sqlite:///{path}", scenario) == 40


def test_readers_that_always_overlap_do_not_keep_the_log_growing(path, monkeypatch):
    async def read_without_pause(store, start):
        await asyncio.sleep(start)
        while True:
            async with store.connect() as connection:
                await connection.exec_driver_sql("BEGIN")
                await connection.exec_driver_sql("SELECT count(*) FROM requests")
                await asyncio.sleep(0.45)

    async def scenario(store):
        readers = [asyncio.create_task(read_without_pause(store, start)) for start in (0, 0.15, 0.3)]
        largest = 0
        while largest <= log_bytes(path) < 20 * 2**20:
            largest = log_bytes(path)
            await add(store)
            await asyncio.sleep(0.005)
        shrank = log_bytes(path) < largest
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
        return shrank

    monkeypatch.setattr(sqlite, "MAX_LOG_BYTES", 2**19)
    assert with_store(f"sqlite:///{path}", scenario)
