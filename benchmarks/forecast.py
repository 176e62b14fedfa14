"""Compares a forecast for stored sites with a batch of the same full rows.

    .venv/bin/python -m benchmarks.forecast [--sites 100000] [--rounds 5] [--postgres]

The basins are simulated. The figures are the server's CPU time, read from /proc, so this needs Linux; a
Postgres server's own time shows only in the time on the clock. The index is brought up to date between
requests, so that none pays for the one before it.
"""

import argparse
import os
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import print_table, seconds_to_ask
from tests.support.postgres import ThrowawayPostgres
from tests.support.server import Server

TASK = "risk-grade-postfire"
RAIN = "rain_intensity_15min_mm_h"


def basins(count):
    random = np.random.default_rng(0)
    limits = {
        "longitude": (-120, -117),
        "latitude": (34, 36),
        RAIN: (5, 60),
        "steep_burned_fraction": (0.1, 0.9),
        "mean_dnbr": (150, 700),
        "soil_kf": (0.1, 0.4),
    }
    return pl.DataFrame(
        {"site_id": [f"basin-{n}" for n in random.permutation(count)], "region": "southern_california"}
        | {name: random.uniform(*ends, count).round(5) for name, ends in limits.items()}
    )


def cpu_seconds(server):
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cost(server, path, table):
    """Return a request's CPU time and its time on the clock, and then wait for the index."""
    before = cpu_seconds(server)
    seconds = seconds_to_ask(server.url + path, table, "text/csv")
    spent = cpu_seconds(server) - before
    server.http.get(f"/ogc/collections/{TASK}/items?limit=1", timeout=None).raise_for_status()
    return spent, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sites", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    full = basins(options.sites)
    requests = {
        "Batch": (f"/v1/batch/{TASK}?scenario=same-rows", full.write_csv().encode()),
        "Forecast, a table": (f"/v1/forecast/{TASK}", full.select("site_id", RAIN).write_csv().encode()),
        "Forecast, no body": (f"/v1/forecast/{TASK}?{RAIN}=24", b""),
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{folder}/runout.db"
        if options.postgres:
            url = stack.enter_context(ThrowawayPostgres()).new_database()
        settings = {"database_url": url, "models_dir": folder / "models"}
        server = stack.enter_context(Server((), settings, folder / "server.log")).wait_until_ready()
        cost(server, f"/v1/batch/{TASK}", requests["Batch"][1])
        rounds = [[cost(server, *request) for request in requests.values()] for _ in range(options.rounds)]
    medians = [[*map(statistics.median, zip(*costs, strict=True))] for costs in zip(*rounds, strict=True)]
    print_table(
        f"{options.sites:,} stored sites, median of {options.rounds}",
        ("Request", "CPU (s)", "Times the batch", "Clock (s)", "Times the batch"),
        (
            (name, cpu, cpu / medians[0][0], clock, clock / medians[0][1])
            for name, (cpu, clock) in zip(requests, medians, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
