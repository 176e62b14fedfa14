import asyncio
from datetime import UTC, datetime
from itertools import permutations, product
from random import Random
from time import time_ns

import polars as pl
import pytest
from sqlalchemy import select, update

from runout.core.errors import UnavailableError
from runout.sites import extract_table, indexer, results, writer
from runout.sites.indexer import Indexer
from runout.store.record import time_of
from runout.store.schema import request_of, requests, sites, unindexed
from runout.store.store import Store
from tests.support.records import column, in_histories, mapped, single, table, with_store
from tests.support.sites import ask, layer, listed, properties, shown, upload


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(writer, "_MOST_ROWS_PER_COMMIT", 2)
    monkeypatch.setattr(writer, "_SAMPLED_SITES", 1)
    monkeypatch.setattr(results, "_ROWS_PER_BLOCK", 3)
    monkeypatch.setattr(extract_table, "_ROWS_PER_BATCH", 4)
    monkeypatch.setattr(extract_table, "_CELLS_PER_CHUNK", 30)


def test_the_latest_is_the_last_received_in_whatever_order_commits_arrive(database_url):
    async def scenario(store):
        expected = {}
        for site, order in enumerate(permutations(range(3))):
            records = [single(3, str(site), 10), single(2, str(site), 20), single(1, str(site))]
            expected[str(site)] = (20, records[2].id)
            for index in order:
                await store.add(records[index])
                await Indexer(store).catch_up()
        assert await mapped(store) == expected

    with_store(database_url, scenario)


def test_an_uncertainty_run_is_in_a_sites_history_but_not_on_its_layer(database_url):
    async def scenario(store):
        records = [single(2, "A", 10), single(1, "A", 20, kind="uncertainty")]
        await asyncio.gather(*map(store.add, records))
        await Indexer(store).catch_up()
        assert await mapped(store) == {"A": (10, records[0].id)}
        assert await in_histories(store, "request_id") == [record.id for record in records]

    with_store(database_url, scenario)


def test_a_prediction_without_a_site_leaves_the_index_no_work(database_url):
    async def scenario(store):
        records = [single(2), single(1, "A")]
        await asyncio.gather(*map(store.add, records))
        assert await column(store, unindexed.c.request_id) == [records[1].id]

    with_store(database_url, scenario)


def test_indexing_that_keeps_being_cut_short_still_takes_each_row_once(database_url, small_steps):
    async def scenario(store):
        record = table(1, list("ABCDEFG"), [], list("HIJKA"))
        await store.add(record)
        insert_all, calls = store.insert_all, iter(range(100))

        async def failing_now_and_then(inserts):
            await insert_all(inserts)
            if next(calls) % 3 == 0:
                raise UnavailableError

        store.insert_all, failures = failing_now_and_then, 0
        while await column(store, unindexed.c.request_id):
            try:
                await Indexer(store).catch_up()
            except UnavailableError:
                failures += 1
        assert failures > 1
        assert await in_histories(store, "row_number") == list(range(1, 13))
        assert await mapped(store) == dict.fromkeys("ABCDEFGHIJK", (1, record.id))

    with_store(database_url, scenario)


@pytest.mark.parametrize("rows_per_commit", [2, 100])
def test_of_equal_rows_the_last_counts_in_whatever_order_a_table_is_indexed(
    database_url, small_steps, monkeypatch, rows_per_commit
):
    monkeypatch.setattr(writer, "_MOST_ROWS_PER_COMMIT", rows_per_commit)
    monkeypatch.setattr(extract_table, "_ROWS_PER_BATCH", 3 * rows_per_commit)
    random = Random(0)
    site_ids, longitudes = random.choices("ABCDEF", k=40), random.sample(range(-170, 170), 40)

    async def scenario(store):
        record = table(1, site_ids[:2], site_ids[2:25], site_ids[25:], longitudes=longitudes)
        await store.add(record)
        await Indexer(store).catch_up()
        assert await mapped(store) == {s: (x, record.id) for s, x in zip(site_ids, longitudes, strict=True)}
        assert await in_histories(store, "row_number") == list(range(1, 41))

    with_store(database_url, scenario)


def test_a_known_site_among_many_new_ones_keeps_its_history(api, monkeypatch):
    monkeypatch.setattr(writer, "_SAMPLED_SITES", 2)
    monkeypatch.setattr(writer, "_MOST_ROWS_PER_COMMIT", 4)
    first = ask(api, site_id="s17", longitude=8, latitude=47)
    layer(api)
    second = upload(api, [(f"s{n}", *((None, None) if n == 17 else (n, 5)), 1) for n in range(10, 30)])
    assert shown(api) == {f"s{n}": (n, 5, second) for n in range(10, 30)} | {"s17": (8, 47, second)}
    assert [row["id"] for row in listed(api, site_id="s17")] == [second, first]


def test_every_site_has_its_own_rows_values_whichever_block_holds_them(api, monkeypatch):
    monkeypatch.setattr(results, "_ROWS_PER_STRIP", 64)
    monkeypatch.setattr(extract_table, "_ROWS_PER_BATCH", 150)
    random = Random(0)
    rows = [
        (f"s{n}", random.uniform(0, 9), random.uniform(0, 9), random.uniform(0.01, 9)) for n in range(400)
    ]
    answer = api.get(f"/v1/requests/{upload(api, rows)}/result?format=json").json()
    names = ("volume_m3", "volume_m3_high", "size_class", "in_range", "warnings", "model_version")
    assert {site: [each[name] for name in names] for site, each in properties(api).items()} == {
        row["site_id"]: [row[name] for name in names] for row in answer
    }
    assert [row["basin_area_km2"] for row in listed(api, site_id="s333")] == [rows[333][3]]


def test_readers_on_several_workers_each_see_all_of_a_table(database_url, small_steps):
    async def read(store):
        await Indexer(store).catch_up()
        return len(await mapped(store))

    async def scenario(store):
        await store.add(table(1, [str(number) for number in range(30)]))
        other = Store(database_url)
        assert await asyncio.gather(read(store), read(other), read(store), read(other)) == [30] * 4
        await other.close()

    with_store(database_url, scenario)


def test_the_index_catches_up_with_no_reader(database_url, monkeypatch):
    monkeypatch.setattr(indexer, "_POLL_SECONDS", 0.01)

    async def scenario(store):
        async with Indexer(store).in_background(), asyncio.timeout(30):
            await store.add(table(1, ["A", "B"]))
            while not (sites := await mapped(store)):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        assert set(sites) == {"A", "B"}

    with_store(database_url, scenario)


def test_another_replica_shows_all_that_a_killed_one_had_answered(serve, make_client, database_url):
    server = serve(database_url=database_url)
    batch = upload(server.http, [(f"s{n}", n / 100, 5, 1) for n in range(1500)])
    last = ask(server.http, site_id="s7")
    server.kill()
    other = make_client(database_url=database_url)
    assert shown(other) == {f"s{n}": (n / 100, 5, last if n == 7 else batch) for n in range(1500)}
    assert [row["id"] for row in listed(other, site_id="s7")] == [last, batch]


def test_the_worst_row_counts_in_whatever_order_a_table_is_indexed(make_client, database_url, small_steps):
    api, random = make_client(database_url=database_url), Random(0)
    areas = random.sample(range(10, 100), 30)
    rows = [(random.choice("ABCDE"), random.randint(-170, 170), 5, area / 10) for area in areas]
    request = upload(api, rows)
    largest = {site: (x, y, request) for site, x, y, _ in sorted(rows, key=lambda row: row[3])}
    assert shown(api) == largest


def test_rows_are_ranked_by_verdict_and_then_by_headline(catalog):
    task = catalog.task("wave-height")
    mild, *_, worst = next(output.labels for output in task.outputs if output.name == task.verdict)
    rising = [(None, None, None), (mild, None, 90.0), (mild, 1.0, 2.0), (None, 1.001, 1.0), (worst, 0.0, 0.0)]
    rows = pl.DataFrame(rising, [task.verdict, task.headline[0], task.headline[-1]], orient="row")
    for stored in (rows, rows.drop(task.verdict).head(4)):
        ranks = stored.select(results.severity_of(task, stored)).to_series().to_list()
        assert ranks == sorted(set(ranks))


def test_a_refusal_marks_its_site_only_if_it_is_the_newest_in_whatever_order_commits_arrive(database_url):
    async def scenario(store):
        expected = {}
        for site, (refused, order) in enumerate(product(range(3), permutations(range(3)))):
            records = [single(3 - n, str(site), 10, status=422 if n == refused else 200) for n in range(3)]
            expected[str(site)] = records[2].id if refused == 2 else None
            for index in order:
                await store.add(records[index])
                await Indexer(store).catch_up()
        async with store.connect() as connection:
            assert (
                dict(
                    (
                        await connection.execute(select(sites.c.site_id, request_of(sites.c.refused_block)))
                    ).all()
                )
                == expected
            )

    with_store(database_url, scenario)


@pytest.mark.parametrize("read_each_time", [True, False])
def test_a_request_from_a_fast_clock_does_not_freeze_its_site(make_client, database_url, read_each_time):
    api = make_client(database_url=database_url)

    def send(site, *, years_fast=0, area=2.5):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("runout.store.record.time_ns", lambda: time_ns() + years_fast * 365 * 86400 * 10**9)
            request = ask(api, site_id=site, longitude=8, latitude=47, basin_area_km2=area)
            if read_each_time:
                layer(api)
        return request

    send("answered since"), send("not since"), send("refused while fast")
    send("answered since", years_fast=1), send("refused since", years_fast=1)
    fast = send("not since", years_fast=1)
    send("refused while fast", years_fast=1, area=-1)
    expected = {
        "not since": (fast, "in_range"),
        "answered since": (send("answered since"), "in_range"),
        "refused while fast": (send("refused while fast"), "in_range"),
    }
    refusal = send("refused since", area=-1)
    properties = {site: feature["properties"] for site, feature in layer(api).items()}
    assert properties.pop("refused since")["refused_request_id"] == refusal
    assert {site: (each["request_id"], each["status"]) for site, each in properties.items()} == expected
    assert time_of(refusal) <= datetime.now(UTC)


def test_a_request_that_cannot_be_indexed_is_set_aside_and_the_others_go_on(database_url, caplog):
    async def scenario(store):
        garbled, corrupt = single(5, "garbled", 1), table(4, ["corrupt"])
        garbled.answer, corrupt.parts = "{", [b"not Parquet"]
        for record in (single(6, "A", 1), garbled, single(5, "B", 1), corrupt, table(3, ["C"])):
            await store.add(record)
        await Indexer(store).catch_up()
        assert set(await mapped(store)) == {"A", "B", "C"}
        assert {entry.request_id for entry in caplog.records} == {garbled.id, corrupt.id}

        async with store.connect() as connection:
            await connection.execute(
                update(requests).where(requests.c.id == garbled.id).values(answer=single(0).answer)
            )
            await indexer.retry_set_aside(connection)
        await Indexer(store).catch_up()
        assert set(await mapped(store)) == {"A", "B", "C", "garbled"}

    with_store(database_url, scenario)


def test_a_row_that_the_database_refuses_does_not_stop_the_index(postgres):
    async def scenario(store):
        async with store.connect() as connection:
            await connection.exec_driver_sql("ALTER TABLE sites ADD CHECK (site_id <> 'bad')")
        await asyncio.gather(*(store.add(single(1, site, 1)) for site in ("A", "bad", "B")))
        await Indexer(store).catch_up()
        assert set(await mapped(store)) == {"A", "B"}

    with_store(postgres.new_database(), scenario)
