"""Times reads of the history and the map at ten thousand records and at a million, through real servers.

    .venv/bin/python -m benchmarks.history [--records 1000000] [--sqlite]

Every record is a copy of a real prediction's, at a site with a position. A site has two results, and the
mapped area grows with the sites, so each query returns about as many rows at both sizes. The two servers
are asked in turn, and no ANALYZE or VACUUM is run for them. A million records take about 2 GB of disk.
"""

import argparse
import asyncio
import math
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import orjson

from runout.sites.indexer import Indexer
from runout.store.record import new_id
from runout.store.store import Store
from tests.support.gully import GULLY, PREDICT
from tests.support.postgres import ThrowawayPostgres
from tests.support.server import Server
from tests.support.sites import ITEMS, TASK

SMALL = 10_000
WATCHED_SITES, RESULTS_EACH, RARE = 20, 100, 100
SITES_PER_SQUARE_DEGREE = 2500


def side_of(count):
    """Return the side, in degrees, of the square that holds the sites of so many records."""
    sites = (count - WATCHED_SITES * RESULTS_EACH) / 2
    return math.sqrt(sites / SITES_PER_SQUARE_DEGREE)


def copies(original, count):
    """Yield copies of a record, with the watched sites, the refusals and the rare model spread evenly."""
    side, watch_every, rare_every = side_of(count), count // (WATCHED_SITES * RESULTS_EACH), count // RARE
    for number in range(count):
        site = f"site-{number % (count // 2)}"
        if number % watch_every == 0:
            site = f"watched-{number // watch_every % WATCHED_SITES}"
        place = {"longitude": 95 + side * random.random(), "latitude": 25 + side * random.random()}
        inputs = orjson.dumps(GULLY | place | {"site_id": site}).decode()
        record = replace(original, id=new_id(), site_id=site, inputs=inputs)
        if number % rare_every == 1:
            record.status, record.answer = 422, '{"detail": "Refused."}'
        elif number % rare_every == 2:
            record.model = "rare"
        yield record


async def fill(url, original_id, count):
    """Add and index `count` records, and return the id of the middle one."""
    store = Store(url)
    ids, adding = [], []
    for record in copies(await store.get(original_id), count):
        ids.append(record.id)
        adding.append(store.add(record))
        if len(adding) == 5000 or len(ids) == count:
            await asyncio.gather(*adding)
            adding = []
    await Indexer(store).catch_up()
    await store.close()
    return ids[count // 2]


def queries(count, middle):
    def box():
        west, south = (start + (side_of(count) - 0.2) * random.random() for start in (95, 25))
        return f"{west},{south},{west + 0.2},{south + 0.2}"

    return {
        "A page of history": "/v1/requests",
        "... from the middle, of one task": f"/v1/requests?task={TASK}&cursor={middle}_0",
        "... of refusals": f"/v1/requests?task={TASK}&status=422",
        "... of a rare model": f"/v1/requests?task={TASK}&model=rare",
        "... of a task never asked": "/v1/requests?task=risk-grade",
        "A site's history": f"/v1/requests?task={TASK}&site_id=watched-{random.randrange(WATCHED_SITES)}",
        "A bbox": f"{ITEMS}?bbox={box()}",
        "... that holds every site": f"{ITEMS}?bbox=90,20,120,50&limit=100",
    }


def timed(server, path):
    """Return the milliseconds that a query takes, and the number of rows that it gives."""
    started = time.perf_counter()
    response = server.http.get(path).raise_for_status()
    milliseconds = (time.perf_counter() - started) * 1e3
    document = response.json()
    return milliseconds, len(document) if isinstance(document, list) else document["numberReturned"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--sqlite", action="store_true")
    options = parser.parse_args()
    random.seed(0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = None if options.sqlite else stack.enter_context(ThrowawayPostgres())
        servers, samples = [], {}
        for count in (SMALL, options.records):
            url = postgres.new_database() if postgres else f"sqlite:///{folder}/{len(servers)}.db"
            settings = {"database_url": url, "models_dir": folder / "models"}
            server = stack.enter_context(Server((), settings, folder / f"{count}.log")).wait_until_ready()
            original_id = server.http.post(PREDICT, json=GULLY).json()["id"]
            servers.append((server, count, asyncio.run(fill(url, original_id, count))))
        for _ in range(options.rounds):
            for size, (server, count, middle) in enumerate(servers):
                for name, path in queries(count, middle).items():
                    samples.setdefault(name, ([], []))[size].append(timed(server, path))

    print(f"{'Median ms (rows)':34}{SMALL:>14,}{options.records:>14,}{'Ratio':>8}")
    for name, sizes in samples.items():
        small, large = ([statistics.median(column) for column in zip(*size, strict=True)] for size in sizes)
        cells = "".join(f"{ms:8.1f} ({rows:3.0f})" for ms, rows in (small, large))
        print(f"{name:34}{cells}{large[0] / small[0]:8.2f}")


if __name__ == "__main__":
    main()
