import pytest

from runout.tables.vectors import read_features
from runout.terrain.basins import basins_at_outlets
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import read_dem
from tests.support.terrain import example


@pytest.fixture(scope="session")
def drainage():
    return Drainage(read_dem(example("dem.tif")))


@pytest.fixture(scope="session")
def burn(drainage):
    return read_burn(drainage.dem, dnbr=example("dnbr.tif"), perimeter=example("perimeter.geojson"))


@pytest.fixture(scope="session")
def outlets():
    return read_features(example("outlets.geojson")).points()


@pytest.fixture(scope="session")
def gullies(drainage, outlets, burn):
    return basins_at_outlets(drainage, *outlets, burn)
