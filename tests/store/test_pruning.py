from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from runout.sites.indexer import Indexer
from runout.store.pruning import delete_requests, old_requests
from runout.store.schema import points_at, site_results, site_shapes, sites
from tests.support.records import column, mapped, single, with_store


def test_requests_whose_ids_end_alike_are_told_apart(database_url):
    async def scenario(store):
        old, new = single(2, "A", 10), single(1, "A", 20)
        new.id = new.id[:24] + old.id[24:]
        await store.add(old)
        await store.add(new)
        await Indexer(store).catch_up()
        [group] = [group async for group in old_requests(store, datetime.now(UTC), keep_maps=True)]
        assert [each.kept for each in group] == [False, True]
        await delete_requests(store, [old.id])
        assert await mapped(store) == {"A": (20, new.id)}
        assert await column(store, site_results.c.request_id) == [new.id]

    with_store(database_url, scenario)


@pytest.mark.parametrize("count", [1, 3])
def test_a_requests_rows_are_found_without_reading_those_of_others(tmp_path, count):
    async def scenario(store):
        ids = [single(1).id for _ in range(count)]
        pointers = sites.c["request_id", "forecast_id", "refused_by"]
        async with store.connect() as connection:
            for by in (*pointers, site_results.c.request_id, site_shapes.c.request_id):
                query = select(by).where(points_at(by, ids))
                sql = query.compile(connection.engine, compile_kwargs={"literal_binds": True})
                [step] = await connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}")
                assert step.detail.startswith("SEARCH")

    with_store(f"sqlite:///{tmp_path}/runout.db", scenario)
