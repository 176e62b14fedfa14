import asyncio
import io

import polars as pl
from sqlalchemy import select

from runout.store.schema import requests
from runout.store.store import Store


def assert_all_recorded(database_url, answered):
    """Every answer is in the record, and every batch there has all of its rows."""

    async def audit():
        store = Store(database_url)
        try:
            async with store.connect() as connection:
                query = select(requests.c.id, requests.c.kind, requests.c.rows).where(
                    requests.c.status == 200
                )
                recorded = (await connection.execute(query)).all()
            assert answered
            assert answered.items() <= {(request_id, rows) for request_id, _, rows in recorded}
            for request_id, kind, rows in recorded:
                if kind == "batch":
                    parts = [pl.read_parquet(io.BytesIO(part)) async for part in store.parts(request_id)]
                    assert sum(map(len, parts)) == rows
        finally:
            await store.close()

    asyncio.run(audit())
