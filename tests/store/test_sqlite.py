import asyncio
import sqlite3
from contextlib import closing

import pytest

from runout.store import sqlite
from runout.store.record import Record
from runout.store.schema import requests
from tests.support.records import column, with_store


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_QUICK_SECONDS", 60)
    return tmp_path / "runout.db"


def add(store):
    return store.add(Record(kind="predict", task="debris-flow-volume", answer="x" * 3000))


def test_a_lone_record_waits_for_another_writer_without_stopping_the_server(path):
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


def test_lone_records_do_not_grow_the_log_for_ever(path):
    async def scenario(store):
        for _ in range(1000):
            await add(store)
        return path.with_name("runout.db-wal").stat().st_size

    assert with_store(f"sqlite:///{path}", scenario) < 8 * 2**20
