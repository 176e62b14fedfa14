import asyncio
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from runout.api import gauges
from runout.core.errors import UnavailableError
from tests.api.routes.test_forecast import BATCH, EXAMPLE, FORECAST, RAIN, TASK
from tests.support.server import eventually


def scrape(client):
    """The task's gauges, by their name and their other labels."""
    text = client.get("/metrics").raise_for_status().text
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()) if value != TASK)): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if family.type == "gauge"
        and not sample.name.endswith("_created")
        and sample.labels.get("task", TASK) == TASK
    }


@pytest.fixture
def counts(monkeypatch):
    """Lets a test hold up or fail the count of sites, and lists each one that begins."""

    class Counts(list):
        may_end, failure = threading.Event(), None

    async def count(*arguments):
        made.append(None)
        await asyncio.to_thread(made.may_end.wait, 60)
        if made.failure:
            raise made.failure
        return await real(*arguments)

    made, real = Counts(), gauges.site_counts
    made.may_end.set()
    monkeypatch.setattr(gauges, "site_counts", count)
    monkeypatch.setattr(gauges, "_QUICK_SECONDS", 60)
    return made


def test_every_replica_counts_sites_by_class_and_a_stale_one_is_not_calm(make_client, database_url, counts):
    first, second = make_client(database_url=database_url), make_client(database_url=database_url)
    assert scrape(second)["runout_sites", "yes", "warn"] == 0
    assert ("runout_newest_result_age_seconds",) not in scrape(second)
    first.post(BATCH, json=[EXAMPLE | {"site_id": name, RAIN: 2} for name in "abcd"]).raise_for_status()
    changes = [{"site_id": "a", RAIN: 80}, {"site_id": "b", RAIN: 2, "valid_at": "2020-01-01"}]
    first.post(FORECAST, json=[*changes, {"site_id": "c", RAIN: -1}]).raise_for_status()
    first.post(f"{FORECAST}?scenario=storm&{RAIN}=80").raise_for_status()
    for seen in map(scrape, (second, first)):
        assert [seen["runout_sites", label, "warn"] for label in ("yes", "no", "stale", "refused")] == [1] * 4
        assert seen["runout_sites_by_status", "stale"] == seen["runout_sites_up",] == 1
        assert 0 <= seen["runout_newest_result_age_seconds",] < 600


def test_an_outage_leaves_the_gauges_out_and_the_other_metrics_in(client, counts):
    eventually(lambda: scrape(client) and counts)
    counts.failure = UnavailableError("The database is down.")
    seen = scrape(client)
    assert {name for name, *_ in seen} == {"runout_sites_up", "runout_model_info", "runout_broken_models"}
    assert seen["runout_sites_up",] == 0
    counts.failure = None
    assert scrape(client)["runout_sites_up",] == 1


def test_a_slow_count_holds_up_no_scrape_and_is_reused_but_not_for_ever(make_client, counts, monkeypatch):
    client = make_client()
    for name, value in {"_WAIT_SECONDS": 0, "_QUICK_SECONDS": 0, "_REUSE_MULTIPLE": 1e6}.items():
        monkeypatch.setattr(gauges, name, value)
    counts.may_end.clear()
    assert [scrape(client)["runout_sites_up",] for _ in range(3)] == [0, 0, 0]
    counts.may_end.set()
    eventually(lambda: scrape(client)["runout_sites_up",])
    assert scrape(client)["runout_sites_up",] == len(counts) == 1
    monkeypatch.setattr(gauges, "_MAX_AGE_SECONDS", 0)
    assert scrape(client)["runout_sites_up",] == 0
