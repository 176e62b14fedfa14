"""Times Runout beside the model servers that a user would pick instead, each serving the same ONNX file.

python -m benchmarks.serving [--short] [--task TASK] [--seconds 2] [--rounds 3] [--rows N] [--venvs FOLDER]

`--short` takes about three minutes: MLServer is the only peer, and there is no million rows and no start-up.
"""

import argparse
import json
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TypeVar

import polars as pl

from benchmarks import servers, workloads, wrk
from benchmarks.report import Exchange, ask, print_table, seconds_to_ask
from benchmarks.servers import Contestant
from runout.core.catalog import Catalog
from runout.core.learned.manifest import GRAPH_FILE
from runout.core.learned.model import LearnedModel
from runout.core.learned.runtime import Runtime
from runout.service.models import open_catalog
from runout.settings import Settings
from runout.tables.options import MEDIA_TYPES
from tests.support.postgres import ThrowawayPostgres

TASKS = ("wave-height", "debris-flow-volume")
BATCH_ROWS = 100_000
PAUSE_SECONDS = 0.3

Key = TypeVar("Key")


def singles(
    model: LearnedModel,
    ours: list[Contestant],
    peers: list[Contestant],
    limits: list[Contestant],
    seconds: int,
    rounds: int,
) -> None:
    """Print the rate of single requests, as medians of rounds in which the servers take turns."""
    rows = workloads.table_in_range(model.task, model, 2000)
    features = workloads.features(model, rows)
    everyone = [*ours, *peers, *limits]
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


def in_turns(timers: dict[Key, Callable[[], Exchange]], rounds: int) -> dict[Key, Exchange]:
    """Return each timer's median. They take turns, after a round that pays for the first imports."""
    runs = defaultdict(list)
    for _ in range(1 + rounds):
        for key, timer in timers.items():
            runs[key].append(timer())
            # SQLite copies its log into the database after the reply, which would slow the next turn.
            time.sleep(PAUSE_SECONDS)
    return {key: Exchange(*map(median, zip(*each[1:], strict=True))) for key, each in runs.items()}


def batches(
    model: LearnedModel, ours: list[Contestant], peers: list[Contestant], count: int, rounds: int
) -> None:
    """Print the time that each server takes over a table, beside the first peer's on raw tensors."""
    rows = workloads.table_in_range(model.task, model, count, seed=1)
    features, csv = workloads.features(model, rows), rows.write_csv().encode()
    timers = {}
    for server in ours:
        url = f"{server.url}/v1/batch/{model.task.name}"
        timers[f"{server.name}, CSV"] = partial(ask, url, csv, "text/csv")
        timers[f"{server.name}, CSV, gzipped"] = partial(ask, url, csv, "text/csv", gzip=True)
        timers[f"{server.name}, Parquet"] = partial(
            ask, f"{url}?format=parquet", workloads.parquet(rows), MEDIA_TYPES["parquet"], gzip=True
        )
    for peer in (peer for peer in peers if "batching" not in peer.name):
        url = peer.url + peer.predict_path
        timers[f"{peer.name}, JSON tensor"] = partial(ask, url, json.dumps(peer.encode(features)).encode())
        if peer.name.startswith("MLflow"):
            timers[f"{peer.name}, CSV"] = partial(
                ask, url, pl.DataFrame(features).write_csv().encode(), "text/csv"
            )
    runtime = Runtime((model.folder / GRAPH_FILE).read_bytes())
    timers["Bare ONNX inference"] = lambda: Exchange(timeit.timeit(lambda: runtime(features), number=1), 0)
    results = in_turns(timers, rounds)
    tensors = results[f"{peers[0].name}, JSON tensor"].seconds
    print_table(
        f"`{model.task.name}`, {count:,} rows",
        ("", "ms", "rows/s", f"times {peers[0].name}", "bytes sent a row"),
        (
            (name, seconds * 1e3, count / seconds, tensors / seconds, size / count or None)
            for name, (seconds, size) in results.items()
        ),
    )


def slides(catalog: Catalog, ours: list[Contestant], count: int, rounds: int) -> None:
    """Print the time of `slide-to-wave` beside that of `wave-height`, for the same slides and water."""
    falling = workloads.table(catalog.task("slide-to-wave"), count)
    entering = workloads.table(catalog.task("wave-height"), count)
    entering = entering.with_columns(column for column in falling if column.name in entering)
    tables = {"slide-to-wave": falling.write_csv().encode(), "wave-height": entering.write_csv().encode()}
    timers = {
        (server.name, task): partial(ask, f"{server.url}/v1/batch/{task}", csv, "text/csv")
        for server in ours
        for task, csv in tables.items()
    }
    results = in_turns(timers, rounds)
    times = {server.name: [results[server.name, task].seconds * 1e3 for task in tables] for server in ours}
    print_table(
        f"The same slides and water, {count:,} rows of CSV",
        ("", *(f"`{task}`, ms" for task in tables), "ratio"),
        ((name, slide, wave, slide / wave) for name, (slide, wave) in times.items()),
    )


def located(model: LearnedModel, server: Contestant, count: int) -> None:
    """Print the bytes sent for a row that has a site's id and a position."""
    csv = workloads.table_in_range(model.task, model, count, located=True).write_csv().encode()
    url = f"{server.url}/v1/batch/{model.task.name}?format="
    print_table(
        f"`{model.task.name}`, bytes sent for a located row",
        ("", "plain", "to a caller that accepts gzip"),
        (
            (format, *(ask(url + format, csv, "text/csv", gzip=gzip).size / count for gzip in (False, True)))
            for format in ("csv", "json", "geojson", "parquet")
        ),
    )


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
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--rows", type=int, default=BATCH_ROWS, help="of each table")
    parser.add_argument("--task", choices=TASKS)
    parser.add_argument("--seconds", type=int, default=2, help="of each run of wrk")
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
            ]
            limits = []
            if not options.short:
                peers.append(servers.bentoml(graph, venvs, folder / "bentoml"))
                peers.append(servers.mlflow(graph, venvs, folder / "mlflow"))
                limits.append(servers.empty_route(folder / "empty"))
            with ExitStack() as running:
                for server in (*ours, *peers, *limits):
                    running.enter_context(server)
                singles(model, ours, peers, limits, options.seconds, options.rounds)
                batches(model, ours, peers, options.rows, options.rounds + 2)
                if not options.short:
                    million(model, ours, 3 * options.seconds, options.rounds)
                if task == "wave-height":
                    slides(catalog, ours, options.rows // 5, options.rounds)
                else:
                    # This comes last, since its sites are indexed in the background.
                    located(model, ours[0], options.rows // 10)
        if not options.short:
            start_up([*ours, peers[0]], options.rounds)


if __name__ == "__main__":
    main()
