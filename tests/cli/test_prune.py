import asyncio
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from runout.cli import app
from runout.store import pruning
from runout.store.schema import extents, requests, result_blocks, result_parts
from tests.support.records import column, in_histories, mapped, single, table, with_store
from tests.support.sites import TASK


@pytest.fixture
def records(database_url, monkeypatch):
    monkeypatch.setenv("RUNOUT_DATABASE_URL", database_url)
    monkeypatch.setattr(pruning, "_ROWS_PER_COMMIT", 2)
    made = SimpleNamespace(
        outdated_table=table(50, list("AAA"), list("AB")),
        plain=single(40),
        unplaced=single(39, "C"),
        what_if=single(38, "A", 5, scenario="wet"),
        latest_of_b=single(31, "B", 7),
        recent=single(29, "A", 1),
    )
    with_store(database_url, lambda store: asyncio.gather(*map(store.add, vars(made).values())))
    return made


def prune(*arguments):
    result = CliRunner().invoke(app, ["prune", *arguments])
    return result.exit_code, " ".join(result.output.split())


def test_nothing_is_deleted_unasked(database_url, records):
    code, output = prune("--older-than", "30d")
    assert code == 0
    assert f"{TASK} 4 8 1" in output
    assert "Nothing was deleted" in output
    assert len(with_store(database_url, lambda store: column(store, requests.c.id))) == 6


def test_old_requests_go_and_the_map_stays_as_it_was(database_url, records):
    assert f"{TASK} 4 8 1" in prune("--older-than", "30d", "--yes")[1]

    async def check(store):
        left = [records.latest_of_b.id, records.recent.id]
        for holder in (requests.c.id, result_blocks.c.request_id):
            assert await column(store, holder) == left
        assert await in_histories(store, "request_id") == left
        assert await column(store, result_parts.c.request_id) == []
        assert await column(store, extents.c.scenario) == [""]
        assert await mapped(store) == {"A": (1, records.recent.id), "B": (7, records.latest_of_b.id)}

    with_store(database_url, check)


def test_old_sites_leave_the_map_only_on_request(database_url, records):
    assert f"{TASK} 5 9 0" in prune("--older-than", "30d", "--yes", "--maps-too")[1]
    assert with_store(database_url, mapped) == {"A": (1, records.recent.id)}
    assert "There are none" in prune("--older-than", "30d", "--maps-too")[1]


@pytest.mark.parametrize("age", ["30", "6m", "-1d", "1.5y", "99999y"])
def test_an_unclear_age_is_refused(age):
    code, output = prune("--older-than", age, "--yes")
    assert code == 2
    assert "90d" in output


def test_parts_that_a_crash_left_behind_go_once_no_request_can_still_claim_them(database_url, records):
    crashed, in_flight = single(2), single(0)
    for stray in (crashed, in_flight):
        with_store(database_url, lambda store, stray=stray: store.add_parts(stray.id, 0, [b"rows"]))
    prune("--older-than", "365d", "--yes")
    left = with_store(database_url, lambda store: column(store, result_parts.c.request_id))
    assert set(left) == {records.outdated_table.id, in_flight.id}
