"""Times every task through every interface, on small and large inputs, against one server on SQLite.

python -m benchmarks.interfaces [--rows 20000] [--task TASK]
"""

import argparse
import io
import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import polars as pl

from benchmarks import servers, workloads
from benchmarks.report import print_table, seconds_to_ask
from runout import Client
from runout.api.routes.uncertainty import example_ranges
from runout.core.model import Model
from runout.core.task import Task
from runout.service.app import open_catalog
from runout.settings import Settings
from tests.support.server import RUNOUT
from tests.support.training import gullies, write_csv

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = 100
COLUMNS = (
    "One case",
    f"CSV of {SMALL}",
    "CSV",
    "CSV, bad rows",
    "JSON array",
    "GeoJSON",
    "xlsx in",
    "xlsx out",
)


def milliseconds(work: Callable[[], object], tries: int = 2) -> float:
    """Return the least time of a few tries, since the first also pays for imports."""
    return min(repeat(work, number=1, repeat=tries)) * 1e3


def by_task(url: str, task: Task, model: Model, rows: int) -> Iterator[object]:
    """Yield the cells of a task's row: its name, its number of rows, and each interface's milliseconds."""

    def ask(route: str, body: bytes, query: str = "", tries: int = 2) -> float:
        address = f"{url}/v1/{route}/{task.name}?model={model.name}&{query}"
        return milliseconds(partial(seconds_to_ask, address, body), tries)

    # A wide task gets fewer rows, so that each table has about as many cells.
    rows = rows // max(1, len(task.inputs) // 12)
    usual = workloads.table(task, rows, spread=1.2 if len(task.inputs) < 100 else 1.02, seed=3)
    # A third of these rows cannot be read, and most others are out of range or impossible.
    first = next(name for name, dtype in usual.schema.items() if dtype.is_float())
    spoilt = pl.when(pl.int_range(pl.len()) % 3 == 1).then(pl.lit("#DIV/0!")).otherwise(first).alias(first)
    bad = pl.concat([usual.head(1), workloads.table(task, rows - 1, spread=20, seed=4)]).with_columns(spoilt)
    workbook = io.BytesIO()
    usual.write_excel(workbook)
    csv = usual.write_csv().encode()
    yield from (f"`{task.name}`", f"{rows:,}", ask("predict", json.dumps(task.example).encode(), tries=20))
    yield ask("batch", usual.head(SMALL).write_csv().encode(), tries=5)
    yield from (ask("batch", csv), ask("batch", bad.write_csv().encode()))
    yield ask("batch", usual.write_json().encode(), "format=json")
    yield ask("batch", csv, "format=geojson&latitude=46&longitude=8")
    yield from (ask("batch", workbook.getvalue(), tries=1), ask("batch", csv, "format=xlsx", tries=1))
    yield ask("uncertainty", json.dumps(example_ranges(task)).encode())


def others(url: str, task: Task, folder: Path, rows: int) -> Iterator[tuple[str, float]]:
    """Yield the name and the milliseconds of each interface that is timed on one task only."""

    def command(*arguments: object) -> float:
        settings = {"RUNOUT_MODELS_DIR": str(folder / "models")}
        run = partial(subprocess.run, [RUNOUT, *arguments], env=settings, capture_output=True, check=True)
        return milliseconds(run, tries=1)

    survey, seismogram = folder / "survey.csv", EXAMPLES / "rockfall-simulated" / "simulated-block-1.mseed"
    workloads.table(task, 10 * rows).write_csv(survey)
    with Client(url) as client:
        yield "Client, one case", milliseconds(lambda: client.predict(task.name, task.example), 20)
        frame = workloads.table(task, rows)
        yield f"Client, a frame of {rows:,} rows", milliseconds(lambda: client.batch_frame(task.name, frame))
    yield "A page of history", milliseconds(partial(seconds_to_ask, f"{url}/v1/requests?task={task.name}"), 5)
    waveforms = f"{url}/v1/waveforms/rockfall?model=simulated-soil&sensitivity=2e7"
    yield (
        "The example seismogram",
        milliseconds(partial(seconds_to_ask, waveforms, seismogram.read_bytes(), "application/octet-stream")),
    )
    yield "`runout --help`", command("--help")
    answer, beichuan = folder / "answer.csv", EXAMPLES / "beichuan-survey.csv"
    yield (
        "`runout predict`, 72 rows",
        command("predict", task.name, beichuan, "--set", "setting=post_earthquake", "-o", answer),
    )
    yield (
        f"`runout predict`, {10 * rows:,} rows",
        command("predict", task.name, survey, "-o", folder / "large.csv"),
    )
    for count in (60, 600):
        table = write_csv(folder / "measured.csv", gullies(count))
        yield (
            f"`runout train`, {count} rows",
            command("train", task.name, table, "--name", "mine", "--group", "valley"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--task")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, servers.runout("Runout", "", Path(scratch)) as server:
        catalog = open_catalog(Settings(models_dir=Path(scratch) / "none"))
        answered = [
            (task, models.get(catalog.default_name(task)) or next(iter(models.values())))
            for task in catalog.tasks.values()
            if (models := catalog.models(task)) and options.task in (None, task.name)
        ]
        rows = (by_task(server.url, task, model, options.rows) for task, model in answered)
        print_table("Milliseconds, by task and interface", ("Task", "Rows", *COLUMNS, "Uncertainty"), rows)
        if not options.task:
            rest = others(server.url, catalog.task("debris-flow-volume"), Path(scratch), options.rows)
            print_table("Other interfaces, on `debris-flow-volume`", ("", "ms"), rest)


if __name__ == "__main__":
    main()
