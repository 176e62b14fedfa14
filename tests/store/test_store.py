import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

import polars as pl
import pytest
from sqlalchemy import func, select, text

from runout.core.errors import NotFoundError, RunoutError, UnavailableError
from runout.service.keyring import Keyring
from runout.store import postgres, sqlite
from runout.store.database import DuplicateError, Load, RejectedError
from runout.store.record import Record
from runout.store.schema import extents, requests, result_parts
from runout.store.store import Store
from tests.support.records import column, with_store


def record(**fields):
    return Record(kind="predict", task="debris-flow-volume", **fields)


@pytest.fixture
def run(database_url):
    """Runs a coroutine function on a migrated store."""

    async def with_store(scenario, **options):
        store = Store(database_url, **options)
        try:
            await store.migrate()
            return await scenario(store)
        finally:
            await store.close()

    return lambda scenario, **options: asyncio.run(with_store(scenario, **options))


async def count(store):
    async with store.connect() as connection:
        return await connection.scalar(select(func.count()).select_from(requests))


def test_a_record_reads_back_whole_after_a_restart(run):
    written = record(
        site_id="北川 '); --", inputs='{"site_id": "\\u0000"}', duration_ms=1.25, key_name="office"
    )
    run(lambda store: store.add(written))
    assert run(lambda store: store.get(written.id)) == written


def test_parts_come_back_in_order(run):
    written = record(parts=[bytes([n]) * 1000 for n in range(12)])

    async def scenario(store):
        await store.add(written)
        return [part async for part in store.parts(written.id)]

    assert run(scenario) == written.parts


def test_concurrent_records_share_a_commit(run):
    async def scenario(store):
        commits, insert = [], store.database.insert
        store.database.insert = lambda rows: commits.append(rows) or insert(rows)
        await asyncio.gather(*(store.add(record()) for _ in range(200)))
        return len(commits), await count(store)

    assert run(scenario) == (1, 200)


def test_a_duplicate_does_not_fail_the_records_that_share_its_commit(run):
    async def scenario(store):
        records = [record(idempotency_key="once"), record(), record(idempotency_key="once"), record()]
        return await asyncio.gather(*map(store.add, records), return_exceptions=True), await count(store)

    outcomes, stored = run(scenario)
    assert [type(outcome) for outcome in outcomes] == [type(None), type(None), DuplicateError, type(None)]
    assert stored == 3


def test_a_batch_that_fails_half_way_leaves_nothing(run):
    def parts():
        yield b"first"
        raise OSError("No space left on device")

    async def scenario(store):
        failing = record(parts=parts())
        with pytest.raises(UnavailableError):
            await store.add(failing)
        with pytest.raises(NotFoundError):
            await store.get(failing.id)
        await store.add(replace(failing, parts=[b"whole"]))
        return [part async for part in store.parts(failing.id)]

    assert run(scenario) == [b"whole"]


def test_parts_that_went_ahead_come_first_and_go_if_their_request_is_a_repeat(run):
    async def scenario(store):
        first, repeat = (record(parts=[b"c"], parts_ahead=2, idempotency_key="once") for _ in range(2))
        for each in (first, repeat):
            await store.add_parts(each.id, 0, [b"a", b"b"])
        await store.add(first)
        with pytest.raises(DuplicateError):
            await store.add(repeat)
        return [part async for part in store.parts(first.id)], await column(store, result_parts.c.position)

    assert run(scenario) == ([b"a", b"b", b"c"], [0, 1, 2])


@pytest.mark.parametrize("left", [[], [b"b"]])
def test_an_answer_that_is_being_pruned_is_never_given_in_part(run, left):
    async def scenario(store):
        await store.add(pruned := record(parts=left, parts_ahead=1))
        return [part async for part in store.parts(pruned.id)]

    with pytest.raises(NotFoundError, match="pruned"):
        run(scenario)


def test_a_full_queue_refuses_at_once(run):
    async def scenario(store):
        outcomes = await asyncio.gather(*(store.add(record()) for _ in range(8)), return_exceptions=True)
        return sum(isinstance(outcome, UnavailableError) for outcome in outcomes), await count(store)

    assert run(scenario, max_queued_records=5) == (3, 5)


def test_a_database_from_a_newer_release_is_left_alone(run):
    async def make_newer(store):
        async with store.connect() as connection:
            await connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    run(make_newer)
    with pytest.raises(RunoutError, match="newer Runout"):
        run(count)


@pytest.mark.parametrize("bad", [{"site_id": "\ud800"}, {"rows": 2**70}, {"query": None}], ids=str)
def test_a_record_that_the_database_refuses_fails_alone(run, bad, caplog):
    records = [record(**bad if number == 13 else {}) for number in range(40)]

    async def scenario(store):
        outcomes = await asyncio.gather(*map(store.add, records), return_exceptions=True)
        return {n: type(outcome) for n, outcome in enumerate(outcomes) if outcome}, await count(store)

    assert run(scenario) == ({13: RejectedError}, 39)
    assert [entry.request_id for entry in caplog.records if entry.levelname == "ERROR"] == [records[13].id]


def test_a_runaway_query_is_stopped_and_the_next_one_runs(run, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"
    monkeypatch.setattr(sqlite, "STATEMENT_SECONDS", 1)
    monkeypatch.setattr(postgres, "STATEMENT_SECONDS", 1)

    async def scenario(store):
        with pytest.raises(UnavailableError):
            async with store.connect() as connection:
                await connection.execute(text(endless))
        return await count(store)

    assert run(scenario) == 0


def test_probes_keys_and_commits_go_on_while_readers_hold_every_connection(run):
    async def scenario(store):
        async with AsyncExitStack() as readers:
            for _ in range(15):
                await readers.enter_async_context(store.connect())
            await store.check()
            await Keyring(store).refresh()
            await store.add(written := record(idempotency_key="once"))
            return await store.with_idempotency_key("once") == written

    assert run(scenario)


def test_a_frame_is_stored_exactly_whether_or_not_it_may_conflict(database_url):
    names = ["", "\\.", 'a "b",\n\\.\n\r', "\\N", "é", *(f"task {n}" for n in range(600))]
    sides = {"west": 0.1 + 0.2, "south": pl.int_range(pl.len()) / 3, "east": -1e-300, "north": 1.0}
    frame = pl.DataFrame({"task": names}).with_columns(scenario=pl.lit(""), **sides)

    async def scenario(store):
        await store.insert_all([Load(extents, frame[:300])])
        with pytest.raises(DuplicateError):
            await store.insert_all([Load(extents, frame.reverse())])
        assert len(await column(store, extents.c.task)) == 300
        await store.insert_all([Load(extents, each, "ON CONFLICT DO NOTHING") for each in (frame[-1], frame)])
        async with store.connect() as connection:
            assert sorted(await connection.execute(extents.select())) == sorted(frame.rows())

    with_store(database_url, scenario)
