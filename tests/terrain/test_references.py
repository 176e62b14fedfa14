"""Real terrain. `tests/api/routes/test_terrain.py` compares its basins with the USGS's."""

import numpy as np
import pytest
import shapely
from scipy import ndimage

from runout.core.errors import InvalidInputError
from runout.tables.map_files import File
from runout.terrain.basins import basins_of_network
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import read_dem


@pytest.fixture(scope="module")
def data(shared):
    return lambda name: File.of(shared / "data" / "terrain" / name)


@pytest.fixture(scope="module")
def big_sur(data):
    return Drainage(read_dem(data("big_sur_10m.tif")))


def test_big_sur_has_no_channel_on_its_sea_and_refuses_the_basins_that_its_buffer_cuts(big_sur):
    basins, grid = basins_of_network(big_sur), big_sur.grid
    points = grid.from_crs(np.column_stack([basins.longitude, basins.latitude]), "EPSG:4326")
    cells = big_sur.dem.cells_at(points)
    pools, _ = ndimage.label(big_sur.dem.elevation == 0)
    sea = pools.ravel() == np.bincount(pools[pools > 0]).argmax()
    assert not sea[
        big_sur.dem.cells_at(grid.from_crs(shapely.get_coordinates(basins.lines()), "EPSG:4326"))
    ].any()
    reaches_rim = big_sur.rim_cells(cells) > 0
    refused = np.isin(np.arange(len(basins)), list(basins.errors))
    assert refused[reaches_rim].mean() > 0.95
    assert not refused[~reaches_rim].any()
    assert shapely.is_valid(basins.outlines()).all()


@pytest.mark.parametrize("layer", ["dnbr", "perimeter"])
def test_another_fires_layers_are_refused(big_sur, data, layer):
    name = {"dnbr": "san_gabriel_dnbr.tif", "perimeter": "san_gabriel_perimeter.geojson"}[layer]
    with pytest.raises(InvalidInputError, match=f'"{name}" does not overlap "big_sur_10m.tif"'):
        read_burn(big_sur.dem, **{layer: data(name)})
