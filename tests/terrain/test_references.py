"""Real terrain, against what the USGS and its pfdf measured on it."""

import numpy as np
import polars as pl
import pytest
import shapely
from pyproj import Transformer
from scipy import ndimage

from runout.core.errors import InvalidInputError
from runout.hazards.risk import staley
from runout.tables.map_files import File
from runout.terrain.basins import basins_at_outlets, basins_of_network
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage
from runout.terrain.rasters import read_dem


@pytest.fixture(scope="module")
def data(shared):
    return lambda name: File.of(shared / "data" / "terrain" / name)


@pytest.fixture(scope="module")
def big_sur(data):
    return Drainage(read_dem(data("big_sur_10m.tif")))


def test_big_sur_basins_match_pfdf(big_sur, data):
    pfdf = pl.read_csv(data("big_sur_pfdf.csv").content)
    positions = Transformer.from_crs(26910, 4326, always_xy=True).transform(
        *pfdf["easting", "northing"].to_numpy().T
    )
    burn = read_burn(big_sur.dem, dnbr=data("big_sur_dnbr_simulated.tif"))
    found = basins_at_outlets(big_sur, *positions, burn).inputs
    probability = staley.likelihood(
        24, staley.susceptibility(found["steep_burned_fraction"], found["mean_dnbr"], 0.25)
    )

    area = np.isclose(found["basin_area_km2"], pfdf["basin_area_km2"], rtol=0.05, atol=0)
    assert np.mean(area & np.isclose(probability, pfdf["m1_probability_24"], rtol=0, atol=0.03)) >= 0.95
    assert np.isclose(1000 * found["basin_relief_km"], pfdf["relief_m"], rtol=0.03).mean() >= 0.95
    assert np.isclose(found["burned_area_km2"], pfdf["burned_area_km2"], rtol=0.02).mean() >= 0.95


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


def test_station_fire_basins_match_the_usgs(shared, data):
    table = pl.read_csv(shared / "data" / "debris_flow" / "postfire_usgs.csv", infer_schema_length=None)
    usgs = table.filter(pl.col("Area_km2") > 0.3, FireName="Station").unique(
        "WatershedID", maintain_order=True
    )
    drainage = Drainage(read_dem(data("big_tujunga_30m.tif")))
    basins = basins_at_outlets(drainage, *usgs["DepositLongitude", "DepositLatitude"].to_numpy().T)
    held = [row for row in range(len(usgs)) if row not in basins.errors]

    assert len(held) == 7
    assert {error.code for error in basins.errors.values()} == {"off_terrain"}
    np.testing.assert_allclose(basins.inputs["basin_area_km2"][held], usgs["Area_km2"][held], rtol=0.15)
    np.testing.assert_allclose(
        1000 * basins.inputs["basin_relief_km"][held], usgs["Relief_m"][held], rtol=0.05
    )


@pytest.mark.parametrize("layer", ["dnbr", "perimeter"])
def test_another_fires_layers_are_refused(big_sur, data, layer):
    name = {"dnbr": "san_gabriel_dnbr.tif", "perimeter": "san_gabriel_perimeter.geojson"}[layer]
    with pytest.raises(InvalidInputError, match=f'"{name}" does not overlap "big_sur_10m.tif"'):
        read_burn(big_sur.dem, **{layer: data(name)})
