from datetime import UTC, datetime, timedelta
from time import time_ns

import pytest
import shapely

from runout.service.history import prune
from runout.sites.indexer import Indexer
from runout.store.pruning import delete_requests, old_requests
from tests.support.records import in_histories, mapped, single, table, with_shapes, with_store
from tests.support.sites import TASK, ask, forecast, layer, listed, shown, upload


@pytest.fixture
def api(make_client, database_url):
    return make_client(database_url=database_url)


def add(url, *records):
    for record in records:
        with_store(url, lambda store, record=record: store.add(record))


def prune_month(url, keep_maps):
    before = datetime.now(UTC) - timedelta(days=30)
    with_store(url, lambda store: prune(store, before, keep_maps=keep_maps, delete=True))


@pytest.mark.parametrize("keep_maps", [True, False])
def test_a_site_that_was_scored_again_keeps_its_latest_shapes(api, database_url, keep_maps):
    box, line = shapely.box(0, 0, 1, 1), shapely.LineString([(1, 2), (3, 4)])
    superseded = with_shapes(60, ["A"], outline=[box], line=[line])
    lined, outlined = with_shapes(50, ["A"], line=[line]), with_shapes(40, ["A"], outline=[box])
    retired, again = with_shapes(39, ["B"], outline=[box]), table(1, ["A"])
    add(database_url, superseded, lined, outlined, retired, again)
    api.delete("/v1/sites/B").raise_for_status()
    prune_month(database_url, keep_maps)
    for shapes in ("outlines", "lines"):
        assert set(layer(api, f"/ogc/collections/{TASK}.{shapes}/items")) == {"A"}
    assert [row["id"] for row in listed(api)][1:] == [again.id, outlined.id, lined.id]


@pytest.mark.parametrize("keep_maps", [True, False])
def test_a_wrong_position_can_be_withdrawn_after_pruning(api, database_url, keep_maps):
    latest = single(1, "A")
    add(database_url, single(40, "A", 7), latest)
    prune_month(database_url, keep_maps)
    api.delete(f"/v1/requests/{ask(api, site_id='A', longitude=50, latitude=50)}").raise_for_status()
    assert shown(api) == {"A": (7, 0, latest.id)}


def test_only_sites_with_no_recent_result_leave_the_map(api, database_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("runout.store.record.time_ns", lambda: time_ns() - 40 * 86400 * 10**9)
        survey = upload(api, [(site, 8, 47, 1) for site in ("forecast", "refused", "idle")])
        ask(api, site_id="alone", longitude=1, latitude=1)
    recent = [forecast(api, [("forecast", 3, 50)]), ask(api, site_id="refused", basin_area_km2=-1)]
    before = layer(api)
    prune_month(database_url, keep_maps=False)
    assert layer(api) == {site: before[site] for site in ("forecast", "refused")}
    assert {row["id"] for row in listed(api)} == {survey, *recent}
    assert [row["id"] for row in listed(api, site_id="idle")] == [survey]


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
