import math

import numpy as np
import pytest
import shapely
from pyproj import Geod
from scipy import ndimage

from runout.core.errors import InvalidInputError
from runout.tables.map_files import WGS84
from runout.terrain.basins import basins_at_outlets, basins_of_network
from runout.terrain.burn import Burn, read_burn
from runout.terrain.drainage import Drainage
from runout.terrain.options import Network
from runout.terrain.rasters import read_dem
from tests.support.terrain import (
    basins_at,
    box,
    drain,
    example,
    example_values,
    geojson,
    geotiff,
    lonlat,
    open_book,
)

GEOD = Geod(ellps="WGS84")


def codes(basins):
    return {row: error.code for row, error in basins.errors.items()}


@pytest.fixture(scope="module")
def largest(drainage, gullies):
    """The example's largest gully: its position, its area, and its cells."""
    row = [gullies.inputs["basin_area_km2"].argmax()]
    position = gullies.longitude[row], gullies.latitude[row]
    (cell,) = drainage.dem.cells_at(drainage.grid.from_crs(np.column_stack(position), WGS84))
    within = (drainage.rank >= drainage.rank[cell]) & (
        drainage.rank < drainage.rank[cell] + drainage.size[cell]
    )
    return position, gullies.inputs["basin_area_km2"][row], within.reshape(drainage.grid.shape)[1:-1, 1:-1]


def test_a_straight_valley_gives_its_known_measures():
    drainage = drain(open_book())
    dnbr = np.where(np.arange(101) < 50, 600, 0) * np.ones((140, 1), np.int16)
    soil = geotiff(np.full((14, 11), 0.3, np.float32), cell=100)
    basins = basins_at(
        drainage, 50, 119, read_burn(drainage.dem, dnbr=geotiff(dnbr.astype("int16")), soil_kf=soil)
    )

    channel_km = (119 - 23) / 100
    assert {name: values[0] for name, values in basins.inputs.items()} == {
        "basin_area_km2": pytest.approx(61 * 100 / 1e4),
        "basin_relief_km": pytest.approx((300 * 0.5 + 990 * 0.1) / 1000),
        "channel_length_km": pytest.approx(0.3 + 0.99),
        "mean_slope_deg": pytest.approx(math.degrees(math.atan(math.hypot(0.5, 0.1))), abs=1),
        "drainage_density_km_km2": pytest.approx(channel_km / 0.61, rel=0.01),
        "channel_sinuosity": pytest.approx(129 / math.hypot(30, 99)),
        "mean_dnbr": pytest.approx(600 * 30 / 61),
        "burned_area_km2": pytest.approx(0.3),
        "steep_burned_fraction": pytest.approx(30 / 61),
        "soil_kf": pytest.approx(0.3),
    }
    assert not basins.errors and not basins.warnings


def test_a_crater_gives_the_area_and_slope_of_its_cone():
    rows, columns = np.indices((241, 241)) - 120
    radius = np.hypot(rows, columns)
    ground = 800 + 10 * 0.6 * (100 - np.abs(radius - 100))
    ground[120, 120:] = 800 - 0.1 * np.arange(121)
    inputs = basins_at(drain(ground), 220, 120).inputs
    assert inputs["basin_area_km2"] == pytest.approx(math.pi, rel=0.01)
    assert inputs["mean_slope_deg"] == pytest.approx(math.degrees(math.atan(0.6)), abs=1)


def test_burned_ground_under_23_degrees_is_not_steep():
    drainage = drain(open_book(side=0.42))
    severity = geotiff(np.full((140, 101), 3, np.uint8))
    inputs = basins_at(drainage, 50, 119, read_burn(drainage.dem, severity=severity)).inputs
    assert (inputs["burned_area_km2"], inputs["steep_burned_fraction"]) == (pytest.approx(0.61), 0)


def test_an_outlet_moves_to_its_channel_and_says_how_far():
    basins = basins_at(drain(open_book()), [50, 53, 65, 500, np.nan], [119] * 5)
    np.testing.assert_allclose(basins.extras["snap_distance_m"], [0, 30, np.nan, np.nan, np.nan], atol=0.01)
    np.testing.assert_allclose(basins.inputs["basin_area_km2"], [0.61, 0.61, np.nan, np.nan, np.nan])
    assert codes(basins) == {2: "no_channel", 3: "off_terrain", 4: "missing"}
    assert basins.ids[0] == basins.ids[1] and basins.ids[2] is None
    for shapes in (basins.outlines(), basins.lines()):
        assert shapely.is_missing(shapes).tolist() == [False, False, True, True, True]


def test_outlets_with_no_channel_at_all_are_row_errors():
    basins = basins_at(drain(open_book()), 50, 119, min_area_km2=50)
    assert codes(basins) == {0: "no_channel"}
    assert basins.outlines().tolist() == basins.lines().tolist() == [None]


def test_outlets_elsewhere_are_refused_by_name(drainage):
    with pytest.raises(InvalidInputError, match=r'"gullies\.csv" does not overlap "dem\.tif"'):
        basins_at_outlets(drainage, np.array([8.0]), np.array([46.0]), name="gullies.csv")


def test_an_outlet_just_above_a_junction_keeps_its_branch(drainage):
    network = basins_of_network(drainage)
    again = basins_at_outlets(drainage, network.longitude, network.latitude)
    assert again.ids == network.ids
    np.testing.assert_array_equal(again.inputs["basin_area_km2"], network.inputs["basin_area_km2"])


def test_an_outlet_between_a_gully_and_its_river_is_warned_of_the_river():
    ground = open_book()
    ground[:, 51:81] += (0.6 * np.abs(np.arange(140) - 100).clip(0, 8)[:, None] - 4.8) * np.arange(30).clip(
        0, 6
    )
    basins = basins_at(drain(ground), [54, 60], [102, 102], min_area_km2=0.005)
    assert {notice.code: rows.tolist() for notice, rows in basins.warnings.items()} == {"near_junction": [0]}


@pytest.mark.parametrize("margin", [0, 1, 3])
def test_terrain_clipped_along_its_divides_is_whole(largest, margin):
    position, area, within = largest
    kept = ndimage.maximum_filter(within, 2 * margin + 1)
    basins = basins_at_outlets(drain(np.where(kept, example_values(), np.nan)), *position)
    assert basins.inputs["basin_area_km2"] == pytest.approx(area, rel=0.02)


@pytest.mark.parametrize("damage", ["edge", "slant", "circle", "hole", "clip and edge", "zeros", "-9999"])
def test_a_basin_that_goes_on_beyond_the_terrain_is_a_row_error(largest, damage):
    position, _, within = largest
    ground = example_values()
    rows, columns = np.indices(ground.shape)
    lost = {
        "slant": rows < 0.6 * columns - 20,
        "circle": np.hypot(rows - 230, columns - 220) > 140,
        "hole": np.hypot(rows - 150, columns - 200) < 6,
        "clip and edge": ~within | (rows < 110),
    }.get(damage, rows < 110)
    ground[lost] = {"zeros": 0, "-9999": -9999}.get(damage, np.nan)
    basins = basins_at_outlets(drain(ground), *position)
    assert codes(basins) == {0: "basin_cut"}
    assert np.isnan(list(basins.inputs.values())).all()


def test_a_cut_spares_the_basins_that_it_does_not_reach(gullies, outlets):
    ground = example_values()
    ground[:110] = np.nan
    areas, whole = (
        basins_at_outlets(drain(ground), *outlets).inputs["basin_area_km2"],
        gullies.inputs["basin_area_km2"],
    )
    np.testing.assert_allclose(areas, np.where(whole < 1, whole, np.nan))


def test_a_lake_holds_no_channel_but_passes_its_water_on():
    ground = open_book(side=0.2)
    dry = basins_at(drain(ground), 50, 119).inputs["basin_area_km2"]
    ground[:100, 20:81] = np.maximum(ground[:100, 20:81], 450)
    drainage = drain(ground)
    lake = shapely.Polygon(np.column_stack(lonlat([50, 59, 41], [76, 97, 97])))
    assert not shapely.intersects(basins_of_network(drainage).lines(), lake).any()
    assert basins_at(drainage, 50, 119).inputs["basin_area_km2"] == pytest.approx(dry, rel=0.02)


def test_a_river_below_a_lake_that_the_edge_cuts_is_a_row_error():
    ground = open_book(side=0.2)
    ground[:100, 20:81] = np.maximum(ground[:100, 20:81], 450)
    ground[:85] = np.nan
    assert codes(basins_at(drain(ground), 50, 130)) == {0: "basin_cut"}


def test_steps_of_whole_metres_on_a_plain_are_not_water():
    assert not drain(np.round(500 - 0.1 * np.indices((97, 100))[0])).water.any()


def test_terrain_that_is_all_water_is_refused():
    with pytest.raises(InvalidInputError, match="no channel on land"):
        basins_of_network(drain(np.full((50, 50), 3.0)))


@pytest.mark.parametrize("levels", [3, 1000])
def test_every_cell_of_pitted_ground_drains_out(levels):
    random = np.random.default_rng(levels)
    ground = 2000 + random.integers(levels, size=(80, 80)) * 3.7 / levels
    ground[random.random(ground.shape) < 0.02] = np.nan
    drainage = drain(ground)
    exits = np.flatnonzero(drainage.receivers == np.arange(drainage.receivers.size))
    assert drainage.size[exits].sum() == np.isfinite(ground).sum()
    assert (drainage.rim_cells(exits) > 0).all()
    assert shapely.is_valid(drainage.outlines(drainage.order[::7].astype(np.intp))).all()


def test_the_network_keeps_to_its_options(drainage, burn):
    basins = basins_of_network(drainage, burn, Network(min_area_km2=0.05, max_area_km2=1, max_length_m=150))
    area = basins.inputs["basin_area_km2"]
    assert area.min() >= 0.05 and area.max() <= 1 and basins.extras["segment_length_m"].max() <= 150
    assert "drain over 1 km2 and were not scored" in basins.notes[0]
    with pytest.raises(InvalidInputError, match="none drains"):
        basins_of_network(drainage, burn, Network(min_burned_area_km2=7))


def test_a_large_gully_is_left_out_as_a_river_only_after_a_fire():
    drainage = drain(open_book(side=2, along=0.4), cell=50)
    burn = Burn(severity=np.full(drainage.grid.shape, 4, np.float32))
    unburned, burned = basins_of_network(drainage), basins_of_network(drainage, burn)
    assert np.nanmax(unburned.inputs["basin_area_km2"]) > 15 and not unburned.notes
    assert np.nanmax(burned.inputs["basin_area_km2"]) <= 8 and "over 8 km2" in burned.notes[0]


def test_segments_cover_each_channel_once(drainage):
    basins = basins_of_network(drainage)
    terminal = (basins.extras["terminal"] == 1) & ~np.isnan(basins.inputs["basin_area_km2"])
    row = np.flatnonzero(terminal)[0]
    within = shapely.contains_xy(basins.outlines()[row].buffer(5e-5), basins.longitude, basins.latitude)
    channels_km = basins.inputs["drainage_density_km_km2"][row] * basins.inputs["basin_area_km2"][row]
    assert basins.extras["segment_length_m"][within].sum() == pytest.approx(1000 * channels_km)


@pytest.mark.parametrize(("along", "goes_on"), [(0.15, True), (0.1, False)])
def test_a_flow_is_followed_out_of_the_perimeter_only_down_a_steep_channel(along, goes_on):
    drainage = drain(open_book(along=along))
    burn = read_burn(drainage.dem, perimeter=geojson([box(20, 20, 81, 60)]))
    assert (basins_of_network(drainage, burn).latitude.min() < lonlat(50, 130)[1]) == goes_on


def test_ids_are_the_same_on_every_run_and_for_every_fire(drainage, burn):
    everywhere = basins_of_network(drainage).ids
    assert len(set(everywhere)) == len(everywhere)
    assert basins_of_network(Drainage(read_dem(example("dem.tif")))).ids == everywhere
    assert set(basins_of_network(drainage, burn).ids) < set(everywhere)


def test_outlines_and_lines_are_true_to_the_measures(drainage, burn, gullies):
    basins = basins_of_network(drainage, burn)
    outlines = basins.outlines()
    areas_km2 = [GEOD.geometry_area_perimeter(outline)[0] / 1e6 for outline in outlines]
    np.testing.assert_allclose(areas_km2, basins.inputs["basin_area_km2"], rtol=0.06)
    assert shapely.is_valid(outlines).all() and shapely.get_num_coordinates(outlines).max() < 200
    np.testing.assert_allclose(
        list(map(GEOD.geometry_length, basins.lines())), basins.extras["segment_length_m"], rtol=0.08
    )
    np.testing.assert_allclose(
        list(map(GEOD.geometry_length, gullies.lines())),
        1000 * gullies.inputs["channel_length_km"],
        rtol=0.05,
    )
    terminal = basins.extras["terminal"] == 1
    assert (~shapely.is_missing(basins.outlines(terminal)) == terminal).all()


def test_each_stage_is_reported(drainage):
    stages = []
    basins_of_network(Drainage(drainage.dem, stages.append)).outlines()
    assert stages == ["Routing water", "Finding channels", "Measuring basins", "Outlining basins"]
