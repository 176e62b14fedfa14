"""Times an uncertainty analysis against a batch of as many rows, for each pass of the model that it needs.

    python -m benchmarks.uncertainty [--samples 10000]

Both go through the whole application, in this process, and are recorded in a temporary SQLite file.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from starlette.testclient import TestClient

from runout.api.app import create_app
from runout.api.routes.uncertainty import example_ranges
from runout.hazards import all_tasks
from runout.settings import Settings

REPEATS = 3


def best_of(client, url, **request):
    """Return the least time of a few tries, and the last reply."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        reply = client.post(url, **request).raise_for_status()
        seconds.append(time.perf_counter() - start)
    return min(seconds), reply


def survey(ranges, rows):
    """Return a CSV of cases drawn from the same ranges."""
    random = np.random.default_rng(0)
    columns = {
        name: random.uniform(value["min"], value["max"], rows) if isinstance(value, dict) else value
        for name, value in ranges.items()
    }
    return pl.DataFrame(columns).write_csv(float_precision=6)


def compare(client, task, samples):
    ranges, model = example_ranges(task), client.get(f"/v1/tasks/{task.name}").json()["models"][:1]
    if not model:
        return
    options = {"model": model[0]["name"]}
    table = {"content": survey(ranges, samples), "headers": {"Content-Type": "text/csv"}}
    batch, _ = best_of(client, f"/v1/batch/{task.name}", params=options, **table)
    whole, reply = best_of(
        client, f"/v1/uncertainty/{task.name}", params=options | {"samples": samples}, json=ranges
    )
    passes = reply.json()["evaluations"] // samples
    print(
        f"{task.name:30} {batch * 1e3:9.0f} {whole * 1e3:12.0f} {passes:7} {whole / passes / batch:6.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=10_000)
    samples = parser.parse_args().samples
    print(f"{'':30} {'batch ms':>9} {'analysis ms':>12} {'passes':>7} {'ratio':>6}  (target: at most 2)")
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            database_url=f"sqlite:///{folder}/runout.db", models_dir=Path(folder) / "models", access_log=False
        )
        with TestClient(create_app(settings), base_url="http://localhost") as client:
            for task in all_tasks():
                compare(client, task, samples)


if __name__ == "__main__":
    main()
