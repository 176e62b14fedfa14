"""Records as the routes would make them, but of any age."""

import asyncio
import secrets
from datetime import UTC, datetime, timedelta
from itertools import islice, repeat

import orjson
import polars as pl

from runout.sites.layers import WORLD, read_sites
from runout.store.record import Period, Record, id_prefix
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
        rows = await read_sites(connection, (TASK, scenario), WORLD, Period(), None, 10**6)
    return {row["site_id"]: (row["longitude"], row["request_id"]) for row in rows}


async def column(store, of):
    async with store.connect() as connection:
        return (await connection.scalars(of.table.select().with_only_columns(of).order_by(of))).all()
