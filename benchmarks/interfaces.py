"""Times every task through every interface, on small and large inputs, against one server on SQLite.

python -m benchmarks.interfaces [--rows 20000] [--task TASK] [--part tasks|sites|terrain|others]
"""

import argparse
import io
import json
import subprocess
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import polars as pl
import pyogrio.raw
import rasterio
import shapely

from benchmarks import servers, workloads
from benchmarks.report import print_table, seconds_to_ask
from runout import Client
from runout.api.routes.uncertainty import example_ranges
from runout.core.model import Model
from runout.core.task import Task
from runout.service.models import open_catalog
from runout.settings import Settings
from tests.support.server import RUNOUT
from tests.support.training import gullies, write_csv

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = 100
PARTS = ("tasks", "sites", "terrain", "others")
COLUMNS = (
    "One case",
    f"CSV of {SMALL}",
    "CSV",
    "CSV, bad rows",
    "Parquet",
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
    yield ask("batch", workloads.parquet(usual), "format=parquet")
    yield ask("batch", usual.write_json().encode(), "format=json")
    yield ask("batch", csv, "format=geojson&latitude=46&longitude=8")
    yield from (ask("batch", workbook.getvalue(), tries=1), ask("batch", csv, "format=xlsx", tries=1))
    yield ask("uncertainty", json.dumps(example_ranges(task)).encode())


def gis_file(rows: pl.DataFrame, path: Path) -> bytes:
    """Return located rows as a layer of points, in the format of the path's suffix."""
    points = shapely.to_wkb(shapely.points(rows.select("longitude", "latitude").to_numpy()))
    table = rows.drop("longitude", "latitude")
    fields = [column.to_numpy() for column in table]
    with warnings.catch_warnings(action="ignore"):  # A shapefile cuts its headers short.
        pyogrio.raw.write(path, points, fields, table.columns, geometry_type="Point", crs="EPSG:4326")
    return path.read_bytes()


def of_sites(url: str, task: Task, folder: Path, count: int) -> Iterator[tuple[str, float]]:
    """Yield the name and the milliseconds of each step in the life of `count` new sites of a warning task."""

    def ask(path: str, body: bytes | None = None, tries: int = 1) -> float:
        return milliseconds(partial(seconds_to_ask, url + path, body), tries)

    rows = workloads.table(task, count, located=True, seed=count).with_columns(
        pl.col("site_id") + f"-{count}"
    )
    batch, forecast, items = (
        f"/v1/batch/{task.name}",
        f"/v1/forecast/{task.name}",
        f"/ogc/collections/{task.name}/items",
    )
    yield "A survey as CSV", ask(batch, rows.write_csv().encode())
    yield "Until it is on the map", ask(f"{items}?limit=1")
    storm = rows.select("site_id", rain_intensity_15min_mm_h=10 + pl.int_range(count) % 30)
    yield "A forecast from a table", ask(forecast, storm.write_csv().encode())
    yield "Until that is on the map", ask(f"{items}?limit=1")
    yield "A layer, up to 10,000 features", ask(f"{items}?limit=10000", tries=2)
    yield "Those that warn, up to 1,000", ask(f"{items}?limit=1000&warn=yes", tries=2)
    yield "A filter that few sites pass", ask(f"{items}?limit=1000&status=refused", tries=2)
    yield "A bounding box", ask(f"{items}?limit=1000&bbox=8,46,8.5,46.5", tries=2)
    yield "The gauges", ask("/metrics")
    flows = rows.select("site_id", debris_flow=pl.int_range(count) % 2)
    yield "Observations", ask(f"/v1/observations/{task.name}", flows.write_csv().encode())
    yield "A page of them", ask(f"/v1/observations/{task.name}", tries=2)
    yield "Skill", ask(f"/v1/tasks/{task.name}/skill", tries=2)
    yield "A forecast for every site", ask(f"{forecast}?rain_intensity_15min_mm_h=24", b"")
    ask(f"{items}?limit=1")
    # A what-if is not mapped, so the index does not compete with these.
    trial = f"{batch}?scenario=trial"
    yield "A GeoPackage in", ask(trial, gis_file(rows, folder / f"{count}.gpkg"))
    uncut = "&columns=" + ",".join(f"{name}={name[:10]}" for name in rows.columns if len(name) > 10)
    yield "A shapefile in", ask(trial + uncut, gis_file(rows, folder / f"{count}.shp.zip"))
    yield "A GeoPackage out", ask(f"{trial}&format=gpkg", rows.write_csv().encode())
    ask(f"{items}?limit=1")


def sites(url: str, task: Task, folder: Path, rows: int) -> Iterator[tuple[str, float, float]]:
    """Yield each step's name and its milliseconds for a few sites and for many, after a round of imports."""
    _, few, many = (dict(of_sites(url, task, folder, count)) for count in (10, SMALL, rows))
    return ((name, few[name], many[name]) for name in few)


def terrain(url: str, folder: Path) -> Iterator[tuple[str, float, float]]:
    """Yield each use of a terrain model, and its milliseconds on the example and on nine copies joined."""
    example = EXAMPLES / "terrain-simulated"
    for name in ("dem.tif", "dnbr.tif"):
        with rasterio.open(example / name) as small:
            values, profile = small.read(1), small.profile
        values = np.pad(values, [(0, 2 * side) for side in values.shape], mode="symmetric")
        with rasterio.open(
            folder / name, "w", **profile | dict(zip(("height", "width"), values.shape, strict=True))
        ) as large:
            large.write(values, 1)
    storm = {"region": "southern_california", "soil_kf": 0.25, "rain_intensity_15min_mm_h": 24}
    with Client(url, timeout=600) as client:
        for name, task, options in (
            ("Basins above outlets", "risk-grade", lambda _: {"outlets": example / "outlets.geojson"}),
            ("Slide paths", "front-velocity", lambda _: {"releases": example / "releases.geojson"}),
            (
                "A burned channel network",
                "risk-grade-postfire",
                lambda at: {"dnbr": at / "dnbr.tif", **storm},
            ),
        ):
            run = partial(client.terrain_to_file, task, output=folder / "answer.gpkg")
            small, large = (partial(run, at / "dem.tif", **options(at)) for at in (example, folder))
            yield name, milliseconds(small), milliseconds(large, tries=1)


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
    parser.add_argument("--task", help="time only this task's row of the first table")
    parser.add_argument("--part", choices=PARTS, action="append", help="print only this table")
    options = parser.parse_args()
    parts = options.part or (PARTS[:1] if options.task else PARTS)
    with TemporaryDirectory() as scratch, servers.runout("Runout", "", Path(scratch)) as server:
        catalog = open_catalog(Settings(models_dir=Path(scratch) / "none"))
        answered = [
            (task, models.get(catalog.default_name(task)) or next(iter(models.values())))
            for task in catalog.tasks.values()
            if (models := catalog.models(task)) and options.task in (None, task.name)
        ]
        if "tasks" in parts:
            rows = (by_task(server.url, task, model, options.rows) for task, model in answered)
            print_table(
                "Milliseconds, by task and interface", ("Task", "Rows", *COLUMNS, "Uncertainty"), rows
            )
        if "sites" in parts:
            steps = sites(server.url, catalog.task("risk-grade-postfire"), Path(scratch), options.rows)
            header = ("", f"{SMALL} sites", f"{options.rows:,} sites")
            print_table("Milliseconds, for sites of `risk-grade-postfire`", header, steps)
        if "terrain" in parts:
            header = ("", "The example", "Nine times its size")
            print_table(
                "Milliseconds, from terrain to a GeoPackage", header, terrain(server.url, Path(scratch))
            )
        if "others" in parts:
            rest = others(server.url, catalog.task("debris-flow-volume"), Path(scratch), options.rows)
            print_table("Other interfaces, on `debris-flow-volume`", ("", "ms"), rest)


if __name__ == "__main__":
    main()
