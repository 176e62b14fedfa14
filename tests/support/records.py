"""Records as the routes would make them, but of any age."""

import asyncio
import secrets
from datetime import UTC, datetime, timedelta
from itertools import islice, repeat

import orjson
import polars as pl

from runout.sites.classes import LATEST_BLOCK
from runout.store.record import Record, id_prefix
from runout.store.schema import answers, request_of, site_results, sites, task_key
from runout.store.store import Store
from runout.tables.options import Layout
from runout.tables.results import Parts
from tests.support.sites import TASK


def aged(days, **fields):
    prefix = id_prefix(datetime.now(UTC) - timedelta(days=days))
    return Record(id=f"{prefix}-7000-8000-{secrets.token_hex(6)}", task=TASK, **fields)


def single(days, site_id=None, longitude=None, kind="predict", **fields):
    inputs = {} if longitude is None else {"longitude": longitude, "latitude": 0}
    answer = {
        "outputs": {"volume_m3": 1.0},
        "in_range": True,
        "level": 0.9,
        "evidence": "measured",
        "warnings": [],
    }
    texts = {"inputs": orjson.dumps(inputs).decode(), "answer": orjson.dumps(answer).decode()}
    return aged(days, kind=kind, site_id=site_id, **texts, **fields)


def table(days, *site_ids_by_part, longitudes=None):
    parts, longitudes = Parts(), iter(longitudes or repeat(1))
    for site_ids in site_ids_by_part:
        frame = pl.DataFrame({"site_id": site_ids}, {"site_id": pl.String})
        longitude = pl.Series(islice(longitudes, len(site_ids)), dtype=pl.Float64)
        parts.keep(frame.with_columns(longitude=longitude, latitude=2.0, error=pl.lit(None, pl.String)))
    rows = sum(map(len, site_ids_by_part))
    return aged(days, kind="batch", rows=rows, answer=Layout(results=("error",)).to_json(), parts=parts)


def with_store(url, scenario, migrate=True):
    """The result of a coroutine function, run on a migrated store."""

    async def run():
        store = Store(url)
        try:
            if migrate:
                await store.migrate()
            return await scenario(store)
        finally:
            await store.close()

    return asyncio.run(run())


async def mapped(store, scenario=""):
    """Each site's longitude and latest request, as the index now has them."""
    async with store.connect() as connection:
        query = sites.select().with_only_columns(sites.c.site_id, sites.c.longitude, request_of(LATEST_BLOCK))
        rows = await connection.execute(
            query.where(sites.c.task_key == task_key(TASK), sites.c.scenario == scenario)
        )
    return {site: (longitude, request) for site, longitude, request in rows if longitude is not None}


async def column(store, of):
    async with store.connect() as connection:
        return (await connection.scalars(of.table.select().with_only_columns(of).order_by(of))).all()


async def in_histories(store, name):
    """One column of every site's results, in order."""
    return sorted([*await column(store, answers.c[name]), *await column(store, site_results.c[name])])


def with_shapes(days, site_ids, **shapes):
    """A record like that of a terrain run, with a list of shapely's geometries for each column of shapes."""
    record = table(days, site_ids)
    [frame], record.kind, record.parts = record.parts.frames(), "terrain", Parts()
    columns = (
        pl.Series(name, [each and each.wkb for each in own], pl.Binary) for name, own in shapes.items()
    )
    record.parts.keep(frame.with_columns(columns))
    return record
