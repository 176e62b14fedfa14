"""Measures what site ids and positions cost an upload, and what indexing them costs other requests.

    .venv/bin/python -m benchmarks.sites [--sites 1000000] [--sqlite] [--again]

The large upload's sites are all new, and come in no order of id or place, which is the index's worst case.
Processor time includes that of Postgres. It is read from /proc, as memory is, so this needs Linux.
"""

import argparse
import asyncio
import os
import random
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from sqlalchemy import text

from runout.store.store import Store
from tests.support.gully import BATCH, CSV, GULLY, PREDICT, survey
from tests.support.postgres import ThrowawayPostgres
from tests.support.server import Server
from tests.support.sites import ITEMS


def located(table, prefix="site"):
    header, *lines = table.decode().splitlines()
    rows = (
        f"{prefix}-{n},{random.uniform(95, 110):.6f},{random.uniform(25, 35):.6f},{line}\n"
        for n, line in zip(random.sample(range(len(lines)), len(lines)), lines, strict=True)
    )
    return f"site_id,longitude,latitude,{header}\n{''.join(rows)}".encode()


def seconds(send, path, **request):
    started = time.perf_counter()
    send(path, timeout=None, **request).raise_for_status()
    return time.perf_counter() - started


async def bytes_on_disk(url):
    store = Store(url)
    on_sqlite = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    query = on_sqlite if url.startswith("sqlite") else "SELECT pg_database_size(current_database())"
    async with store.connect() as connection:
        size = await connection.scalar(text(query))
    await store.close()
    return size


async def unindexed(url, work):
    """Do some work while the indexer waits, so that none of the indexer's time counts as that work's."""
    store = Store(url)
    async with store.index_lock():
        result = await asyncio.to_thread(work)
    await store.close()
    return result


def cpu_seconds(parents):
    """The processor time that these processes and their children have used."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if {int(stat.parent.name), int(fields[1])} & parents:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1e3


def index_a_large_upload(server, url, processes, sites, again):
    def cost(send, path, **request):
        before = cpu_seconds(processes)
        return seconds(send, path, **request), cpu_seconds(processes) - before

    # The first table loads libraries.
    seconds(server.http.post, BATCH, content=located(survey(10), "first"), headers=CSV)
    seconds(server.http.get, ITEMS)
    empty = asyncio.run(bytes_on_disk(url))
    table = located(survey(sites))
    upload = asyncio.run(unindexed(url, lambda: cost(server.http.post, BATCH, content=table, headers=CSV)))
    answering = peak_megabytes(server)
    index = cost(server.http.get, f"{ITEMS}?limit=1")
    print(
        f"{sites:,} new sites: {(asyncio.run(bytes_on_disk(url)) - empty) / sites:.0f} bytes stored for each"
    )
    for clock, answered, mapped in zip(("Elapsed", "Processor"), upload, index, strict=True):
        print(
            f"{clock} time: answered in {answered:.2f} s, on the map {mapped:.1f} s later "
            f"({mapped / answered:.1f} times)"
        )
    print(f"Peak memory: {answering:.0f} MB to answer, {peak_megabytes(server):.0f} MB to index")
    if again:
        asyncio.run(unindexed(url, lambda: seconds(server.http.post, BATCH, content=table, headers=CSV)))
        print(f"The same sites again: on the map in {seconds(server.http.get, f'{ITEMS}?limit=1'):.1f} s")


def predict_while_indexing(server):
    seconds(server.http.post, BATCH, content=located(survey(100_000), "more"), headers=CSV)
    waits = []
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(seconds, server.http.get, f"{ITEMS}?limit=1")
        while not reading.done():
            waits.append(seconds(server.http.post, PREDICT, json=GULLY) * 1e3)
            time.sleep(0.02)
        reading.result()
    median, p99, longest = np.percentile(waits, [50, 99, 100])
    print(
        "A prediction while 100,000 more are indexed: "
        f"median {median:.1f} ms, p99 {p99:.0f} ms, longest {longest:.0f} ms"
    )


def compare_uploads(server):
    tables = (survey(100_000), located(survey(100_000)))
    rounds = [[seconds(server.http.post, BATCH, content=t, headers=CSV) for t in tables] for _ in range(7)]
    plain, sited = map(statistics.median, zip(*rounds, strict=True))
    print(f"100,000 rows: {plain:.3f} s, and {sited:.3f} s with sites ({sited / plain:.2f} times)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sites", type=int, default=1_000_000)
    parser.add_argument("--sqlite", action="store_true")
    parser.add_argument("--again", action="store_true", help="also send the same sites a second time")
    options = parser.parse_args()
    random.seed(0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, processes = f"sqlite:///{folder}/runout.db", set()
        if not options.sqlite:
            postgres = stack.enter_context(ThrowawayPostgres())
            url = postgres.new_database()
            processes.add(int(next(postgres.folder.rglob("postmaster.pid")).read_text().split()[0]))
        settings = {"database_url": url, "models_dir": folder / "models"}
        server = stack.enter_context(Server((), settings, folder / "server.log")).wait_until_ready()
        index_a_large_upload(server, url, {server.process.pid, *processes}, options.sites, options.again)
        predict_while_indexing(server)
        compare_uploads(server)


if __name__ == "__main__":
    main()
