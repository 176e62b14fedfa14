"""From terrain files to a GeoPackage of measured basins, against the routing alone of pysheds.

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

import numpy as np
import polars as pl
import rasterio
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling

from benchmarks.report import print_table
from runout.tables.geopackage import write_geopackage
from runout.tables.map_files import File
from runout.terrain.basins import basins_of_network
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import CELL_M, read_dem

PEER = Path(__file__).parent / "peers" / "pysheds_routing.py"
SHARES = {"warm-up": 0.01, "tenth": 0.1, "whole": 1.0}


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


def map_basins(folder: Path) -> None:
    dem = read_dem(File.of(folder / "dem.tif"))
    basins = basins_of_network(Drainage(dem), read_burn(dem, dnbr=File.of(folder / "dnbr.tif")))
    table = pl.DataFrame({"site_id": basins.ids, **basins.inputs, **basins.extras})
    layers = {"segments": (table, basins.lines()), "basins": (table, basins.outlines())}
    (folder / "basins.gpkg").write_bytes(write_geopackage(layers))
    # The peak that `getrusage` gives starts from the parent's.
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(dem.elevation[1:-1, 1:-1].size, len(basins), int(peak_kb) // 1000)


def run(*command: object) -> tuple[str, float]:
    """A process's output and its CPU seconds."""
    one_thread = os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=one_thread
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return output, usage.ru_utime + usage.ru_stime


def time_size(folder: Path, peer: Path | None) -> tuple[object, ...]:
    output, seconds = run(sys.executable, "-m", "benchmarks.terrain", folder, "--once")
    routing = peer and float(run(peer, PEER, folder.with_name("warm-up") / "dem.tif", folder / "dem.tif")[0])
    file_mb = (folder / "basins.gpkg").stat().st_size / 1e6
    return *output.split(), file_mb, seconds, routing, routing and seconds / routing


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
        "A channel network with its basins' measures, lines and outlines",
        ("Cells", "Segments", "Peak memory (MB)", "File (MB)", "CPU (s)", "pysheds routing (s)", "Ratio"),
        (time_size(scratch / name, peer) for name in ("tenth", "whole")),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dem", type=Path)
    parser.add_argument("--venvs", type=Path, help="keep the environment of pysheds here")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        map_basins(options.dem)
    else:
        with TemporaryDirectory() as scratch:
            peer = None if options.no_peer else install_pysheds((options.venvs or Path(scratch)).absolute())
            compare(options.dem, Path(scratch), peer)
