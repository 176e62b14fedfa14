"""Writes a simulated range front with a simulated fire: terrain, dNBR, perimeter, outlets and releases.

    python examples/simulate_terrain.py FOLDER

The range is raised while streams cut into it and its hillsides creep, so its valleys branch as real ones do.
Its coordinates lie in southern California, where the post-fire models were fitted, but it is no real place.
"""

import json
import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from numba import njit
from pyproj import CRS
from scipy.ndimage import gaussian_filter, laplace, map_coordinates

from runout.tables.map_files import WGS84, File
from runout.terrain import kernels
from runout.terrain.basins import basins_at_outlets, basins_of_network
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import read_dem

ROWS, COLUMNS, CELL_M = 340, 440, 10.0
FRONT_ROW = 265
UTM = CRS.from_epsg(32611)
TRANSFORM = Affine(CELL_M, 0, 420_000, 0, -CELL_M, 3_832_000)
STEEPEST = 0.9


def noise(random: np.random.Generator, cells: float) -> np.ndarray:
    """Smooth noise with a standard deviation of 1, and bumps about so many cells wide."""
    field = gaussian_filter(random.standard_normal((ROWS, COLUMNS)), cells)
    return (field - field.mean()) / field.std()


@njit
def erode(ground, receivers, order, power, width):
    """One implicit step of the stream power law, from the outlets up. Oversteep hillsides fail."""
    for cell in order:
        below = receivers[cell]
        if below != cell:
            run_m = CELL_M if abs(below - cell) in (1, width) else CELL_M * 2**0.5
            pull = power[cell] / run_m
            cut = (ground[cell] + pull * ground[below]) / (1 + pull)
            ground[cell] = min(cut, ground[below] + STEEPEST * run_m)


def simulate_ground(random: np.random.Generator) -> np.ndarray:
    rows = np.arange(ROWS)[:, None]
    behind_front = FRONT_ROW + 9 * noise(random, 30) - rows
    uplift = 0.10 + 0.9 / (1 + np.exp(-behind_front / 7))
    softness = np.exp(0.15 * noise(random, 14) + 0.1 * noise(random, 3))
    ground = np.minimum(0.5 * (ROWS - rows), 2.0 * rows) + 16 * noise(random, 16) + 7 * noise(random, 4)
    # Water leaves by the plain in the south, and by lower ground on the other three sides.
    exits = np.zeros((ROWS, COLUMNS), bool)
    exits[[0, -1]] = exits[:, [0, -1]] = True
    exit_cells = np.flatnonzero(np.pad(exits, 1))
    for step in range(80):
        ground += 22 * uplift
        ground[exits] = (min(step / 30, 1) * (0.2 * (ROWS - rows) + 1.3 * behind_front.clip(0)))[exits]
        padded = np.pad(ground, 1, constant_values=np.nan)
        # Rough ground keeps the streams from following the grid's eight directions.
        rough = np.round((padded + random.normal(0, 1.2, padded.shape) * np.pad(uplift, 1)) * 1024) / 1024
        receivers = kernels.route(rough.astype(np.float32), exit_cells)
        order, _, size = kernels.sort_into_basins(receivers)
        erode(padded.ravel(), receivers, order, 10 * size**0.33 * np.pad(softness, 1).ravel(), COLUMNS + 2)
        ground = padded[1:-1, 1:-1] + 0.12 * laplace(padded[1:-1, 1:-1], mode="nearest")
    bends = [4 * noise(random, 22) + 1.2 * noise(random, 7) for _ in range(2)]
    return 900 + map_coordinates(
        gaussian_filter(ground, 0.8), np.indices(ground.shape) + bends, mode="mirror"
    )


def write_raster(path: Path, values: np.ndarray, unit: str = "") -> None:
    size = {"height": ROWS, "width": COLUMNS, "count": 1, "dtype": values.dtype}
    packing = {"compress": "deflate", "predictor": 2, "blockysize": ROWS}
    with rasterio.open(path, "w", crs=UTM, transform=TRANSFORM, **size, **packing) as raster:
        raster.write(values, 1)
        raster.units = [unit]
        raster.update_tags(evidence="simulated")


def write_features(path: Path, features: list[tuple[shapely.Geometry, dict]]) -> None:
    rows = [
        {"type": "Feature", "properties": properties, "geometry": shapely.geometry.mapping(shape)}
        for shape, properties in features
    ]
    lines = ",\n".join(map(json.dumps, rows))
    path.write_text(f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n')


def write_terrain(folder: Path) -> None:
    random = np.random.default_rng(2026)
    folder.mkdir(parents=True, exist_ok=True)
    write_raster(folder / "dem.tif", (np.round(simulate_ground(random) * 16) / 16).astype(np.float32), "m")
    drainage = Drainage(read_dem(File.of(folder / "dem.tif")))
    grid = drainage.grid

    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    radius = 1 + sum(0.2 / k * np.sin(k * turn + random.uniform(0, 2 * np.pi)) for k in range(2, 20))
    fire = shapely.Polygon(
        np.column_stack([220 + 135 * radius * np.cos(turn), 175 + 90 * radius * np.sin(turn)])
    )
    heat = gaussian_filter(grid.covered_by(np.array([fire]))[1:-1, 1:-1] * 1.0, 3)
    dnbr = heat * (430 + 190 * noise(random, 28) + 70 * noise(random, 4)).clip(20)
    write_raster(folder / "dnbr.tif", np.round(dnbr).astype(np.int16))
    write_features(
        folder / "perimeter.geojson", [(shapely.transform(fire, grid.to_wgs84), {"fire": "simulated"})]
    )

    # A gully's mouth is the lowest segment of a whole basin above the front. A survey just misses it.
    basins = basins_of_network(drainage)
    points = grid.from_crs(np.column_stack([basins.longitude, basins.latitude]), WGS84)
    outlines, mouths = basins.outlines(), []
    for row in np.argsort(-np.nan_to_num(basins.inputs["basin_area_km2"])):
        mouth = shapely.Point(basins.longitude[row], basins.latitude[row])
        at_front = FRONT_ROW - 30 < points[row, 1] < FRONT_ROW + 10
        if at_front and len(mouths) < 6 and not any(outlines[other].intersects(mouth) for other in mouths):
            mouths.append(row)
    mouths.sort(key=lambda row: basins.longitude[row])
    upstream = [shapely.line_interpolate_point(line, 0.6, normalized=True) for line in basins.lines()[mouths]]
    surveyed = (shapely.get_coordinates(upstream) + random.normal(0, 5e-5, (len(mouths), 2))).round(6)
    write_features(
        folder / "outlets.geojson",
        [(shapely.Point(at), {"site_id": f"simulated-gully-{n}"}) for n, at in enumerate(surveyed, 1)],
    )

    # Slides start a little below the top of the three largest gullies.
    largest = sorted(mouths, key=lambda row: -basins.inputs["basin_area_km2"][row])[:3]
    gullies = basins_at_outlets(drainage, basins.longitude[largest], basins.latitude[largest])
    tops = grid.from_crs(
        shapely.get_coordinates(shapely.line_interpolate_point(gullies.lines(), 0.001)), WGS84
    )
    shapes = [
        shapely.Point(tops[0]),
        shapely.Point(tops[1]).buffer(7, 3),
        shapely.Point(tops[2]).buffer(4, 3),
    ]
    write_features(
        folder / "releases.geojson",
        [
            (
                shapely.transform(shape, grid.to_wgs84),
                {"site_id": f"simulated-slide-{n}", "slide_volume_m3": volume},
            )
            for n, (shape, volume) in enumerate(zip(shapes, (20_000, 300_000, 50_000), strict=True), 1)
        ],
    )


if __name__ == "__main__":
    write_terrain(Path(sys.argv[1]))
