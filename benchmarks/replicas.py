"""Measures how replicas on one Postgres scale through nginx, and the database's own ceiling.

python -m benchmarks.replicas
"""

import asyncio
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks import servers, workloads, wrk
from benchmarks.report import print_table
from runout.hazards.debris_flow.tasks import VOLUME_TASK
from runout.service.app import open_store
from runout.settings import Settings
from runout.store.keys import Access, create_key
from runout.store.record import new_id
from tests.support.nginx import nginx_before
from tests.support.postgres import ThrowawayPostgres

SECONDS = 5
CALLERS = 64


async def make_key(url: str) -> str:
    async with open_store(Settings(database_url=url)) as store, store.connect() as connection:
        return await create_key(connection, "benchmark", Access.READ_WRITE)


def through_nginx(url: str, key: str, count: int, folder: Path) -> tuple[wrk.Rate, str]:
    """Return the rate of `count` replicas behind nginx, and the id of one of their records."""
    with ExitStack() as running:
        replicas = [servers.runout("Runout", VOLUME_TASK.name, folder / str(n), url) for n in range(count)]
        for replica in replicas:
            replica.environment["RUNOUT_MAX_REQUESTS_PER_SECOND"] = "1e6"
            running.enter_context(replica)
        front = running.enter_context(nginx_before([replica.port for replica in replicas], folder))
        route = front + replicas[0].predict_path
        bodies = servers.single_bodies(replicas[0], workloads.table(VOLUME_TASK, 2000), None)
        one = httpx.post(route, json=VOLUME_TASK.example, headers={"X-API-Key": key}).json()["id"]
        return wrk.load(route, bodies, CALLERS, SECONDS, key), one


def commits_a_second(url: str, request_id: str) -> float:
    """Return how many copies of a record one process commits a second, with no HTTP and no model."""

    async def run() -> float:
        async with open_store(Settings(database_url=url)) as store:
            record, deadline = await store.get(request_id), time.monotonic() + SECONDS

            async def caller() -> int:
                count = 0
                while time.monotonic() < deadline:
                    # Columns that are alike in a whole commit are sent once, and real ones are not.
                    own = new_id()
                    texts = {"inputs": record.inputs + own, "answer": record.answer + own}
                    await store.add(replace(record, id=own, duration_ms=time.monotonic(), **texts))
                    count += 1
                return count

            return sum(await asyncio.gather(*(caller() for _ in range(CALLERS // 2)))) / SECONDS

    return asyncio.run(run())


def main() -> None:
    with TemporaryDirectory() as scratch, ThrowawayPostgres() as postgres:
        url, rows = postgres.new_database(), []
        key = asyncio.run(make_key(url))
        for count in (1, 2, 4):
            rate, request_id = through_nginx(url, key, count, Path(scratch))
            with ProcessPoolExecutor(count) as writers:
                ceiling = sum(writers.map(commits_a_second, [url] * count, [request_id] * count))
            rows.append((count, *rate, ceiling))
    print_table(
        "Replicas", ("Replicas", "Requests/s through nginx", "p99, ms", "Records/s, commits alone"), rows
    )


if __name__ == "__main__":
    main()
