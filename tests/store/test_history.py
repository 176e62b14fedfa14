from dataclasses import fields

import pytest

from runout.sites.indexer import Indexer
from runout.store import history
from runout.store.database import Insert
from runout.store.history import Selection, read_page
from runout.store.record import Period
from runout.store.schema import requests
from tests.support.records import single, with_store
from tests.support.sites import TASK

ANY = dict.fromkeys(field.name for field in fields(Selection)) | {"refused": False, "period": Period()}


async def steps(store, filters):
    """Count the instructions that SQLite runs for a page."""
    counted = []
    async with store.connect() as connection:
        driver = (await connection.get_raw_connection()).driver_connection
        await driver.set_progress_handler(lambda: counted.append(None), 1)
        await read_page(connection, Selection(**ANY | filters), None, 5, newest_first=True)
        await driver.set_progress_handler(None, 1)
    return len(counted)


@pytest.mark.parametrize("scenario", [None, "wet"])
def test_no_filter_takes_more_work_as_the_history_grows(tmp_path, monkeypatch, scenario):
    monkeypatch.setattr(history, "_WINDOWS", (10, 20))
    alone = [{"what_if": True}, {"what_if": False}, {"status": 500}, {"refused": True}, {"kind": "batch"}]
    alone += [{"model": "other"}, {"scenario": "dry"}]
    every = [each | more for each in alone for more in ({}, {"task": TASK}, {"site_id": "A"})]

    async def grow(store, count):
        records = [single(1, "A", model="surveys", scenario=scenario) for _ in range(count)]
        rows = [[getattr(record, name) for name in requests.columns.keys()] for record in records]  # noqa: SIM118
        await store.insert_all([Insert(requests, rows)])
        await Indexer(store).catch_up()
        return [await steps(store, filters) for filters in every]

    async def compare(store):
        for filters, small, large in zip(every, await grow(store, 50), await grow(store, 950), strict=True):
            assert large < 1.5 * small, filters

    with_store(f"sqlite:///{tmp_path}/runout.db", compare)
