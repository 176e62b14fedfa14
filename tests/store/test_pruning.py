from datetime import UTC, datetime

from runout.sites.indexer import Indexer
from runout.store.pruning import delete_requests, old_requests
from tests.support.records import in_histories, mapped, single, with_store


def test_a_kept_answer_stays_in_the_history_of_a_site_that_leaves_the_map(database_url):
    async def scenario(store):
        answer, refusal = single(3, "A", 10), single(2, "A", status=422)
        await store.add(answer)
        await store.add(refusal)
        await Indexer(store).catch_up()
        await delete_requests(store, [refusal.id])
        assert await mapped(store) == {}
        assert await in_histories(store, "request_id") == [answer.id]

    with_store(database_url, scenario)


def test_requests_of_one_millisecond_are_told_apart(database_url):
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
