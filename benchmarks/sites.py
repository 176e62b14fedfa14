"""Measures what site ids and positions cost an upload, and what indexing them costs other requests.

    .venv/bin/python -m benchmarks.sites [--rows 1000000] [--sqlite]

The large upload's sites are all new, and come in no order of id or place, which is the index's worst case.
Memory is read from /proc, so this needs Linux.
"""

import argparse
import asyncio
import random
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from sqlalchemy import text

from runout.store.store import Store
from tests.support.gully import BATCH, CSV, GULLY, PREDICT, survey
from tests.support.postgres import ThrowawayPostgres
from tests.support.server import Server
from tests.support.sites import ITEMS


def located(table):
    header, *lines = table.decode().splitlines()
    rows = (
        f"site-{n},{random.uniform(95, 110):.6f},{random.uniform(25, 35):.6f},{line}\n"
        for n, line in zip(random.sample(range(len(lines)), len(lines)), lines, strict=True)
    )
    return f"site_id,longitude,latitude,{header}\n{''.join(rows)}".encode()


def seconds(send, path, **request):
    started = time.perf_counter()
    send(path, timeout=None, **request).raise_for_status()
    return time.perf_counter() - started


async def megabytes_on_disk(url):
    store = Store(url)
    on_sqlite = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    query = on_sqlite if url.startswith("sqlite") else "SELECT pg_database_size(current_database())"
    async with store.connect() as connection:
        size = await connection.scalar(text(query))
    await store.close()
    return size / 1e6


def index_a_large_upload(server, url, rows):
    answered = seconds(server.http.post, BATCH, content=located(survey(rows)), headers=CSV)
    waits = []
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(seconds, server.http.get, f"{ITEMS}?limit=1")
        while not reading.done():
            waits.append(seconds(server.http.post, PREDICT, json=GULLY) * 1e3)
            time.sleep(0.02)
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    print(
        f"{rows:,} rows with sites: answered in {answered:.2f} s, on the map {reading.result():.1f} s later"
    )
    median, p99, longest = np.percentile(waits, [50, 99, 100])
    print(f"A prediction meanwhile: median {median:.1f} ms, p99 {p99:.0f} ms, longest {longest:.0f} ms")
    print(f"Peak memory {int(peak[1]) / 1e3:.0f} MB, database {asyncio.run(megabytes_on_disk(url)):.0f} MB")


def compare_uploads(server):
    tables = (survey(100_000), located(survey(100_000)))
    rounds = [[seconds(server.http.post, BATCH, content=t, headers=CSV) for t in tables] for _ in range(7)]
    plain, sited = map(statistics.median, zip(*rounds, strict=True))
    print(f"100,000 rows: {plain:.3f} s, and {sited:.3f} s with sites ({sited / plain:.2f} times)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--sqlite", action="store_true")
    options = parser.parse_args()
    random.seed(0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{folder}/runout.db"
        if not options.sqlite:
            url = stack.enter_context(ThrowawayPostgres()).new_database()
        settings = {"database_url": url, "models_dir": folder / "models"}
        server = stack.enter_context(Server((), settings, folder / "server.log")).wait_until_ready()
        index_a_large_upload(server, url, options.rows)
        compare_uploads(server)


if __name__ == "__main__":
    main()
