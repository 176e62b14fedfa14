"""`runout terrain`, from files to a GeoPackage of scored basins, against the routing alone of pysheds.

    python -m benchmarks.terrain DEM [--venvs FOLDER] [--no-peer]

The terrain is resampled to 10 m and half of it is given a simulated burn. A tenth of it is timed too. Each
run is a fresh process, whose time includes start-up and the files, but not numba's first compiling.
pysheds is under the GPL and needs numpy 1, so it gets an environment of its own.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pyogrio
import rasterio
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling

from benchmarks.report import print_table
from runout.cli.common import SOME_ROWS_FAILED
from runout.terrain.rasters import CELL_M

PEER = Path(__file__).parent / "peers" / "pysheds_routing.py"
SHARES = {"warm-up": 0.01, "tenth": 0.1, "whole": 1.0}
INPUTS = ("region=southern_california", "soil_kf=0.25", "rain_intensity_15min_mm_h=24")
# The command prints its own peak memory, since the peak that `wait4` gives starts from the parent's.
COMMAND = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
from runout.cli import app
app()
"""


def write_files(source: Path, folder: Path, share: float) -> None:
    """This share of a terrain model in metres, from its top left corner, with a burn in its middle."""
    folder.mkdir()
    with rasterio.open(source) as coarse:
        scale = coarse.res[0] / CELL_M
        height, width = (round(side * scale * share**0.5) for side in coarse.shape)
        transform = coarse.transform @ Affine.scale(1 / scale)
        grid = {
            "crs": coarse.crs,
            "transform": transform,
            "height": height,
            "width": width,
            "dtype": "float32",
        }
        with WarpedVRT(coarse, resampling=Resampling.bilinear, nodata=-9999, **grid) as fine:
            elevation = fine.read(1)
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    dnbr = (np.hypot(x, y) < 0.84) * (400 + 250 * np.sin(23 * x) * np.cos(17 * y))
    for name, values in (("dem", elevation), ("dnbr", dnbr)):
        with rasterio.open(
            folder / f"{name}.tif", "w", count=1, nodata=-9999, compress="deflate", **grid
        ) as out:
            out.write(values, 1)


def run(*command: object) -> tuple[str, float]:
    """A process's output and its CPU seconds."""
    one_thread = os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=one_thread
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, SOME_ROWS_FAILED):
        raise RuntimeError(f"{command} failed")
    return output, usage.ru_utime + usage.ru_stime


def time_size(folder: Path, peer: Path | None) -> tuple[object, ...]:
    """Run the command on one size of terrain, and then pysheds."""
    answer = folder / "basins.gpkg"
    command = (
        "terrain",
        "risk-grade-postfire",
        folder / "dem.tif",
        "--dnbr",
        folder / "dnbr.tif",
        "-o",
        answer,
    )
    started = perf_counter()
    peak_kb, seconds = run(sys.executable, "-c", COMMAND, *command, *(f"--set={given}" for given in INPUTS))
    elapsed = perf_counter() - started
    routing = peer and float(run(peer, PEER, folder.with_name("warm-up") / "dem.tif", folder / "dem.tif")[0])
    with rasterio.open(folder / "dem.tif") as dem:
        size = dem.width * dem.height, pyogrio.read_info(answer, layer="lines")["features"]
    memory = int(peak_kb) // 1000, answer.stat().st_size / 1e6
    return *size, *memory, elapsed, seconds, routing, routing and seconds / routing


def install_pysheds(venvs: Path) -> Path:
    uv, python = Path(sys.executable).with_name("uv"), venvs / "pysheds" / "bin" / "python"
    if not python.exists():
        run(uv, "venv", "--quiet", "--python", sys.executable, venvs / "pysheds")
        run(uv, "pip", "install", "--quiet", "--python", python, "pysheds==0.4", "numpy<2")
    return python


def compare(source: Path, scratch: Path, peer: Path | None) -> None:
    for name, share in SHARES.items():
        write_files(source, scratch / name, share)
    time_size(scratch / "warm-up", None)
    print_table(
        "runout terrain: a scored channel network, with its lines and outlines",
        (
            "Cells",
            "Segments",
            "Peak memory (MB)",
            "File (MB)",
            "Elapsed (s)",
            "CPU (s)",
            "pysheds routing (s)",
            "Ratio",
        ),
        (time_size(scratch / name, peer) for name in ("tenth", "whole")),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dem", type=Path)
    parser.add_argument("--venvs", type=Path, help="keep the environment of pysheds here")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        peer = None if options.no_peer else install_pysheds((options.venvs or Path(scratch)).absolute())
        compare(options.dem, Path(scratch), peer)
