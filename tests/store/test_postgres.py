"""The lock on the index of sites, which a replica can lose."""

import asyncio
from contextlib import nullcontext

import pytest

from runout.core.errors import UnavailableError
from runout.store.database import Insert
from runout.store.schema import extents
from runout.store.store import Store
from tests.support.records import column, single, with_store


@pytest.fixture(params=["direct", "pooled"])
def url(request, postgres):
    direct = postgres.new_database()
    with postgres.behind_pgbouncer(direct) if request.param == "pooled" else nullcontext(direct) as url:
        yield url


async def insert(store, task):
    await store.insert_all([Insert(extents, [(task, "", 0, 0, 1, 1)])])


async def execute(store, task):
    async with store.connect() as connection:
        await connection.execute(extents.insert().values((task, "", 0, 0, 1, 1)))


@pytest.mark.parametrize("write", [insert, execute])
def test_a_replica_that_lost_the_lock_commits_nothing_more_to_the_index(url, monkeypatch, write):
    async def scenario(store):
        lost, answer = asyncio.Event(), single(0)

        async def bystander():
            await lost.wait()
            await store.add(answer)
            await write(store, "bystander")

        async def freeze():
            with monkeypatch.context() as patch:
                patch.setattr("runout.store.postgres._INDEX_LOCK_SECONDS", 0.2)
                async with store.index_lock():
                    patch.undo()
                    async with other.index_lock():
                        await write(other, "next holder")
                    lost.set()
                    await unrelated
                    # The index's writer commits from tasks of its own.
                    await asyncio.create_task(write(store, "stale"))

        unrelated, other = asyncio.create_task(bystander()), Store(url)
        with pytest.raises(UnavailableError):
            await freeze()
        await other.close()
        async with store.index_lock():
            await write(store, "retaken")
        assert await column(store, extents.c.task) == ["bystander", "next holder", "retaken"]
        assert await store.get(answer.id) == answer

    with_store(url, scenario)


def test_a_task_that_began_under_the_lock_may_outlive_it(url):
    async def scenario(store):
        released = asyncio.Event()

        async def later():
            await released.wait()
            await insert(store, "inserted")
            await execute(store, "executed")

        async with store.index_lock():
            task = asyncio.create_task(later())
        released.set()
        await task
        assert await column(store, extents.c.task) == ["executed", "inserted"]

    with_store(url, scenario)
