"""Times tables through HTTP, including the commit of their records, against a server on SQLite.

    python -m benchmarks.tables [--rows 100000] [--repeats 5] [--only clean messy] [--million]

A messy file must take at most twice the time of a clean one. The gullies are simulated. CPU time and
peak memory are the server's, from /proc, so this runs on Linux.
"""

import argparse
import io
import os
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import xlsxwriter

from tests.support.server import Server

ROUTE = "/v1/batch/debris-flow-volume?setting=post_earthquake"


def gullies(rows):
    random = np.random.default_rng(0)
    area = np.exp(random.uniform(np.log(1), np.log(15), rows))
    return pl.DataFrame(
        {
            "site_id": [f"G{row}" for row in range(rows)],
            "basin_area_km2": area.round(2),
            "basin_relief_km": (area**0.2 * random.uniform(0.9, 1.2, rows)).round(3),
            "channel_length_km": (1.5 * area**0.55 * random.uniform(0.9, 1.1, rows)).round(3),
        }
    )


def messy(table):
    """Return a CSV as German Excel saves it, with a title, a row of other units, quotes and empty rows."""
    _, area, relief, length = map(pl.col, table.columns)

    def metres(kilometres):
        return (
            (kilometres * 1000).round().cast(pl.Int64).cast(pl.String).str.replace(r"(\d)(\d{3})$", "$1.$2")
        )

    cells = ['"' + pl.col("site_id") + '"', (area * 100).round(1).cast(pl.String).str.replace(r"\.", ",")]
    lines = table.select(pl.concat_str(*cells, metres(relief), metres(length), pl.lit(""), separator=";"))
    lines = lines.to_series().to_list()
    lines[::1000] = [f"{line}\r\n;;;;" for line in lines[::1000]]
    heading = ["Gully survey;;;;", "", "Site ID;Basin Area;Basin Relief;Main Channel Length;", ";ha;m;m;"]
    return "\r\n".join([*heading, *lines, ""]).encode("utf-8-sig")


def as_csv(table):
    return table.write_csv().encode()


def bad(table):
    """Return a CSV in which nine rows in ten are bad, in three ways."""
    kind, area = pl.int_range(pl.len()) % 10, pl.col("basin_area_km2").cast(pl.String)
    cell = pl.when(kind == 0).then(area).when(kind < 4).then("-" + area).when(kind < 7).then(area + " ha")
    return as_csv(table.with_columns(basin_area_km2=cell))


def as_xlsx(table):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([table.columns, *table.iter_rows()]):
            sheet.write_row(number, 0, row)
    return file.getvalue()


CASES = {
    "clean": (as_csv, "csv"),
    "messy": (messy, "csv"),
    "bad-rows": (bad, "csv"),
    "out-of-range": (lambda table: as_csv(table.with_columns(pl.col("basin_area_km2") * 512)), "csv"),
    "json-in": (lambda table: table.write_json().encode(), "csv"),
    "json-out": (as_csv, "json"),
    "geojson-out": (lambda table: as_csv(table.with_columns(latitude=31.8, longitude=104.4)), "geojson"),
    "xlsx-in": (as_xlsx, "csv"),
    "xlsx-out": (as_csv, "xlsx"),
}


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def post(server, body, format):
    started = time.perf_counter()
    with server.http.stream("POST", f"{ROUTE}&format={format}", content=body) as response:
        for _ in response.raise_for_status().iter_raw():
            pass
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--million", action="store_true", help="Also a clean file of a million rows.")
    arguments = parser.parse_args()
    runs = [(name, arguments.rows) for name in CASES if name == "clean" or name in arguments.only]
    runs += [("clean", 1_000_000)] * arguments.million
    with TemporaryDirectory() as folder:
        settings = {"database_url": f"sqlite:///{folder}/runout.db", "models_dir": f"{folder}/models"}
        with Server([], settings, Path(folder, "log")) as server:
            server.wait_until_ready()
            print(
                f"{'case':14}{'rows':>10}{'seconds':>9}{'rows/s':>11}{'x clean':>9}{'CPU s':>8}{'peak MB':>9}"
            )
            clean = None
            for name, rows in runs:
                make, format = CASES[name]
                # The first request of a kind pays for its imports.
                post(server, make(gullies(100)), format)
                body, repeats = make(gullies(rows)), 1 if "xlsx" in name else arguments.repeats
                before = cpu_seconds(server)
                seconds = statistics.median(post(server, body, format) for _ in range(repeats))
                cpu, clean = (cpu_seconds(server) - before) / repeats, clean or seconds
                print(
                    f"{name:14}{rows:10,}{seconds:9.3f}{rows / seconds:11,.0f}{seconds / clean:9.2f}"
                    f"{cpu:8.2f}{peak_megabytes(server):9.0f}"
                )


if __name__ == "__main__":
    main()
