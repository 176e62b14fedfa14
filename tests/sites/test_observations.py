"""Observations in a database over time: through an upgrade and through pruning."""

import asyncio
from datetime import UTC, datetime, timedelta

from runout.service.history import prune
from runout.sites import observations
from runout.sites.indexer import Indexer
from runout.sites.pairing import Observation
from runout.store import schema
from runout.store.record import OBSERVATIONS
from tests.support.outcomes import observe, skill, stored
from tests.support.records import aged, column, single, with_store
from tests.support.released import restore
from tests.support.sites import TASK, listed


def test_answers_of_the_first_release_are_paired_with_and_scored(make_client, database_url):
    restore(database_url)
    api = make_client(database_url=database_url)
    latest = [
        next(row for row in listed(api, site_id=site, what_if=False, task=TASK) if not row["error"])
        for site in ("007", "009")
    ]
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%d}"
    rows = observe(
        api, [{"site_id": row["site_id"], "volume_m3": 5e4} for row in latest], observed_at=tomorrow
    )
    assert [(row["answer_id"], row["predicted_volume_m3"]) for row in rows] == [
        (row["id"], row["volume_m3"]) for row in latest
    ]
    assert sum(row["observations"] for row in skill(api)) == 2


def test_pruning_keeps_observations_and_their_answers(make_client, database_url, catalog):
    unobserved, answer, later = (single(days, "A", model="m", model_version="1") for days in (60, 50, 35))
    fallback, wrong = (single(days, "B", model="m", model_version="1") for days in (60, 50))
    upload, crashed = aged(40, kind=OBSERVATIONS), aged(40, kind=OBSERVATIONS)

    async def fill(store):
        await asyncio.gather(*map(store.add, (unobserved, answer, later, fallback, wrong, upload)))
        for request in (upload, crashed):
            sent = [
                Observation(
                    id=request.id + site,
                    request_id=request.id,
                    row_number=row,
                    site_id=site,
                    observed_at=request.received_at,
                    precision="instant",
                    reported={"volume_m3": 2.0},
                )
                for row, site in enumerate("AB", 1)
            ]
            await observations.add(Indexer(store), catalog.task(TASK), sent)

    async def prune_all(store):
        await prune(store, datetime.now(UTC), keep_maps=False, delete=True)
        return await column(store, schema.requests.c.id), await column(
            store, schema.observations.c.request_id
        )

    with_store(database_url, fill)
    api = make_client(database_url=database_url)
    api.delete(f"/v1/requests/{wrong.id}").raise_for_status()
    requests, uploads = with_store(database_url, prune_all)
    assert {answer.id, fallback.id, upload.id} <= set(requests)
    assert not {unobserved.id, later.id} & set(requests)
    assert uploads == [upload.id] * 2
    assert [row["answer_id"] for row in stored(api)] == [answer.id, fallback.id]
