"""`python -m runout.terrain` compiles the terrain's loops into numba's cache, so that no first run waits."""

import numpy as np
from affine import Affine
from rasterio.io import MemoryFile

from runout.tables.map_files import File
from runout.terrain.basins import basins_at_outlets, basins_of_network
from runout.terrain.burn import Burn
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import read_dem


def compile_loops() -> None:
    """Measure the basins of a small valley, which calls each compiled loop with the types of a real run."""
    rows, columns = np.indices((80, 61))
    ground = (500 - 5 * np.abs(np.abs(columns - 30) - 20) - np.abs(rows - 10)).astype(np.float32)
    place = {"crs": "EPSG:32611", "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", height=80, width=61, count=1, dtype="float32", **place) as raster:
            raster.write(ground, 1)
        drainage = Drainage(read_dem(File("valley.tif", memory.read())))
    moderate = np.full_like(drainage.dem.elevation, 3)
    burn = Burn(dnbr=100 * moderate, severity=moderate)
    network = basins_of_network(drainage, burn)
    network.outlines()
    basins_at_outlets(drainage, network.longitude, network.latitude, burn)


if __name__ == "__main__":
    compile_loops()
