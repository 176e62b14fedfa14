from datetime import UTC, datetime

from runout.sites.indexer import Indexer
from runout.store.pruning import delete_requests, old_requests
from tests.support.records import in_histories, mapped, single, with_store


def test_requests_whose_ids_begin_alike_are_told_apart(database_url):
    async def scenario(store):
        old, new = single(2, "A", 10), single(2, "A", 20)
        old.id, new.id = (old.id[:-1] + last for last in "01")
        await store.add(old)
        await store.add(new)
        await Indexer(store).catch_up()
        [group] = [group async for group in old_requests(store, datetime.now(UTC), keep_maps=True)]
        assert [each.kept for each in group] == [False, True]
        await delete_requests(store, [old.id])
        assert await mapped(store) == {"A": (20, new.id)}
        assert await in_histories(store, "request_id") == [new.id]

    with_store(database_url, scenario)
