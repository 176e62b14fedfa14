"""Times Runout beside the model servers that a user would pick instead, each serving the same ONNX file.

python -m benchmarks.serving [--task TASK] [--seconds 3] [--rounds 3] [--venvs FOLDER]
"""

import argparse
import json
import timeit
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import servers, workloads, wrk
from benchmarks.report import print_table, seconds_to_ask
from benchmarks.servers import Contestant
from runout.core.learned.manifest import GRAPH_FILE
from runout.core.learned.model import LearnedModel
from runout.core.learned.runtime import Runtime
from runout.service.app import open_catalog
from runout.settings import Settings
from tests.support.postgres import ThrowawayPostgres

TASKS = ("wave-height", "debris-flow-volume")
BATCH_ROWS = 100_000


def singles(
    model: LearnedModel,
    ours: list[Contestant],
    peers: list[Contestant],
    limit: Contestant,
    seconds: int,
    rounds: int,
) -> None:
    """Print the rate of single requests, as medians of rounds in which the servers take turns."""
    rows = workloads.table_in_range(model.task, model, 2000)
    features = workloads.features(model, rows)
    everyone = [*ours, *peers, limit]
    load = {
        s.name: partial(wrk.load, s.url + s.predict_path, servers.single_bodies(s, rows, features))
        for s in everyone
    }
    runs = defaultdict(list)
    for name in load:
        load[name](32, 1)
    for _ in range(rounds):
        for connections in (32, 1):
            for name in load:
                runs[name, connections].append(load[name](connections, seconds))
    rates = {key: wrk.Rate(*map(median, zip(*results, strict=True))) for key, results in runs.items()}
    best = {count: max(rates[peer.name, count].per_second for peer in peers) for count in (32, 1)}
    print_table(
        f"`{model.task.name}`, single requests",
        (
            "",
            "32 connections, requests/s",
            "times the best peer",
            "p99, ms",
            "1 connection",
            "times the best peer",
        ),
        (
            (
                name,
                many.per_second,
                many.per_second / best[32],
                many.p99_ms,
                one.per_second,
                one.per_second / best[1],
            )
            for name in load
            for many, one in [(rates[name, 32], rates[name, 1])]
        ),
    )


def batches(model: LearnedModel, ours: list[Contestant], peers: list[Contestant], rounds: int) -> None:
    """Print the time that each server takes over a table of `BATCH_ROWS` rows."""
    rows = workloads.table_in_range(model.task, model, BATCH_ROWS, seed=1)
    located = workloads.table_in_range(model.task, model, BATCH_ROWS, seed=1, located=True)
    features = workloads.features(model, rows)
    timers = {}
    for server in ours:
        for label, table in (("CSV", rows), ("CSV with sites", located)):
            url = f"{server.url}/v1/batch/{model.task.name}"
            timers[f"{server.name}, {label}"] = partial(
                seconds_to_ask, url, table.write_csv().encode(), "text/csv"
            )
    for peer in (peer for peer in peers if "batching" not in peer.name):
        url = peer.url + peer.predict_path
        timers[f"{peer.name}, JSON tensor"] = partial(
            seconds_to_ask, url, json.dumps(peer.encode(features)).encode()
        )
        if peer.name.startswith("MLflow"):
            csv = pl.DataFrame(features).write_csv().encode()
            timers[f"{peer.name}, CSV"] = partial(seconds_to_ask, url, csv, "text/csv")
    runtime = Runtime((model.folder / GRAPH_FILE).read_bytes())
    timers["Bare ONNX inference"] = lambda: timeit.timeit(lambda: runtime(features), number=1)
    times = defaultdict(list)
    for _ in range(rounds):
        for name, timer in timers.items():
            times[name].append(timer())
            _let_sites_be_indexed(model, ours)
    print_table(
        f"`{model.task.name}`, {BATCH_ROWS:,} rows",
        ("", "ms", "rows/s"),
        ((name, median(each) * 1e3, BATCH_ROWS / median(each)) for name, each in times.items()),
    )


def _let_sites_be_indexed(model: LearnedModel, ours: list[Contestant]) -> None:
    """Wait for the index by reading a map layer, so that no server's background work slows another's turn."""
    for server in ours:
        seconds_to_ask(f"{server.url}/ogc/collections/{model.task.name}/items?limit=1")


def million(model: LearnedModel, ours: list[Contestant], seconds: int, rounds: int) -> None:
    """Print the time and peak memory of a million-row table, and the rate of single requests meanwhile."""
    small, large = (
        workloads.table_in_range(model.task, model, n, seed=2).write_csv().encode()
        for n in (BATCH_ROWS, 10 * BATCH_ROWS)
    )

    def meanwhile(server: Contestant, upload: Callable[[bytes], float]) -> wrk.Rate:
        with ThreadPoolExecutor(1) as thread:
            load = thread.submit(
                wrk.load, server.url + server.predict_path, server.folder / "bodies.jsonl", 32, seconds
            )
            while not load.done():
                upload(large)
        return load.result()

    def measure(server: Contestant) -> tuple:
        upload = partial(seconds_to_ask, f"{server.url}/v1/batch/{model.task.name}", content_type="text/csv")
        pairs = [(upload(small), upload(large)) for _ in range(rounds)]
        short, long = map(median, zip(*pairs, strict=True))
        rates, p99s = zip(*(meanwhile(server, upload) for _ in range(rounds)), strict=True)
        return (
            server.name,
            long,
            long / short,
            server.megabytes("VmHWM"),
            median(rates),
            median(p99s),
            max(p99s),
        )

    header = ("", "seconds", "times 100,000 rows", "peak MB", "single requests/s meanwhile", "their p99, ms")
    print_table(f"`{model.task.name}`, a million rows", (*header, "in the worst round"), map(measure, ours))


def start_up(contestants: list[Contestant], rounds: int) -> None:
    """Print each server's time until ready, and its memory. These are restarts, with bytecode compiled."""
    runs = defaultdict(list)
    for _ in range(rounds):
        for server in contestants:
            with server:
                runs[server.name].append((server.seconds_to_ready, server.megabytes()))
    rows = ((name, *map(median, zip(*each, strict=True))) for name, each in runs.items())
    print_table("Start-up", ("", "seconds until ready", "resident MB"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS)
    parser.add_argument("--seconds", type=int, default=3, help="of each run of wrk")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--venvs", type=Path, help="keep the peers' environments here")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, ThrowawayPostgres() as postgres:
        catalog = open_catalog(Settings(models_dir=Path(scratch) / "none"))
        venvs = (options.venvs or Path(scratch)).absolute()
        for task in [options.task] if options.task else TASKS:
            model, folder = catalog.model(catalog.task(task)), Path(scratch) / task
            graph = model.folder / GRAPH_FILE
            ours = [
                servers.runout("Runout on SQLite", task, folder / "sqlite"),
                servers.runout("Runout on Postgres", task, folder / "postgres", postgres.new_database()),
            ]
            peers = [
                servers.mlserver(graph, venvs, folder / "mlserver", batching=False),
                servers.mlserver(graph, venvs, folder / "mlserver-batching", batching=True),
                servers.bentoml(graph, venvs, folder / "bentoml"),
                servers.mlflow(graph, venvs, folder / "mlflow"),
            ]
            limit = servers.empty_route(folder / "empty")
            with ExitStack() as running:
                for server in (*ours, *peers, limit):
                    running.enter_context(server)
                singles(model, ours, peers, limit, options.seconds, options.rounds)
                batches(model, ours, peers, options.rounds)
                million(model, ours, 2 * options.seconds, options.rounds)
        start_up([*ours, peers[0]], options.rounds)


if __name__ == "__main__":
    main()
