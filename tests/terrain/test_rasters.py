import io
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from affine import Affine
from matplotlib.image import imread
from pyproj import CRS

from runout.core.errors import InvalidInputError, TooLargeError
from runout.tables.map_files import File
from runout.terrain.basins import basins_at_outlets
from runout.terrain.burn import read_burn
from runout.terrain.drainage import Drainage
from runout.terrain.hillshade import hillshade
from runout.terrain.rasters import MAX_CELLS, read_dem
from tests.support.terrain import (
    EXAMPLE,
    NORTH,
    UTM,
    WEST,
    basins_at,
    box,
    drain,
    example,
    example_in,
    example_values,
    geojson,
    geotiff,
    lonlat,
    open_book,
)

FEET = 1 / 0.3048
STATE_PLANE = "EPSG:2229"
TEN_METRES = Affine(10, 0, WEST, 0, -10, NORTH)


@pytest.mark.parametrize(
    ("crs", "options"),
    [
        ("EPSG:4326", {}),
        ("EPSG:3857", {}),
        (STATE_PLANE, {"times": FEET, "unit": "US survey foot"}),
        (f"{STATE_PLANE}+6360", {"times": FEET}),
        (STATE_PLANE, {"unit": "metre"}),
        (UTM, {"times": FEET, "unit": "ft"}),
        (UTM, {"resolution": 3}),
    ],
)
def test_the_same_terrain_in_any_system_gives_the_same_basins(gullies, outlets, crs, options):
    dem = read_dem(example_in(crs, **options), max_cell_m=15)
    inputs = basins_at_outlets(Drainage(dem), *outlets, read_burn(dem, dnbr=example("dnbr.tif"))).inputs
    assert dem.grid.cell_m == pytest.approx(10, rel=0.02)
    for name, error in {"basin_area_km2": 0.05, "basin_relief_km": 0.03, "mean_slope_deg": 0.03}.items():
        np.testing.assert_allclose(inputs[name], gullies.inputs[name], rtol=error, err_msg=name)
    np.testing.assert_allclose(
        inputs["steep_burned_fraction"], gullies.inputs["steep_burned_fraction"], atol=0.04
    )


def test_feet_that_a_file_does_not_state_are_asked_for(drainage):
    for file in (example_in(STATE_PLANE, times=FEET), geotiff(example_values() * np.float32(FEET))):
        with pytest.raises(InvalidInputError, match=r'"dem\.tif" .*feet.*Set elevation_unit'):
            read_dem(file)
        summit = np.nanmax(read_dem(file, elevation_unit="ft").elevation)
        assert summit == pytest.approx(np.nanmax(drainage.dem.elevation), abs=2)


@pytest.mark.parametrize("mark", [-9999, -32768, -999, -99, -1, 0, -3.4e38, np.nan, np.inf])
def test_missing_data_need_not_be_declared(mark):
    ground = example_values()
    ground[:9] = mark
    assert np.isfinite(read_dem(geotiff(ground)).elevation).sum() == ground[9:].size


def test_zeros_outside_a_clip_are_missing_even_where_they_join_the_sea():
    ground = open_book() - 405
    ground[:60] = 0
    islands = np.tile([[0], [0], [1]], (4, 101))
    ground = np.vstack([ground.clip(0), islands])
    assert basins_at(drain(ground), 50, 100).errors[0].code == "basin_cut"


@pytest.mark.parametrize("share", [0.05, 0.6])
def test_zeros_that_resampling_blended_into_the_ground_do_not_pass_for_a_divide(share):
    ground = open_book()
    ground[:60] = 0
    ground[60] *= share
    assert basins_at(drain(ground), 50, 100).errors[0].code == "basin_cut"


def test_scaled_integers_upturned_rows_and_ascii_grids_are_read():
    ground = open_book()
    header = f"ncols 101\nnrows 140\nxllcorner {WEST}\nyllcorner {NORTH - 1400}\ncellsize 10\n"
    for file in (
        geotiff((ground * 10).astype(np.int16), scale=0.1),
        geotiff(ground[::-1], transform=Affine(10, 0, WEST, 0, 10, NORTH - 1400)),
        File("dem.asc", (header + "\n".join(" ".join(map(str, row)) for row in ground)).encode()),
    ):
        inputs = basins_at(Drainage(read_dem(file, crs=CRS(UTM))), 50, 119).inputs
        assert (inputs["basin_area_km2"], inputs["basin_relief_km"]) == pytest.approx((0.61, 0.249), rel=0.03)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: geotiff(open_book(), crs=None), "has no coordinate system"),
        (lambda: geotiff(open_book(), crs="EPSG:4326"), "lies off the Earth"),
        (lambda: geotiff(open_book(), cell=30), "cells of 30 m, too coarse"),
        (lambda: geotiff(open_book(), cell=1e-4), "smaller than one cell"),
        (lambda: geotiff(open_book() * 100), "which no land has"),
        (lambda: geotiff(open_book(), unit="cm"), 'elevations in "cm"'),
        (lambda: geotiff(open_book() * np.nan), "every cell is missing"),
        (lambda: File("dem.tif", geotiff(open_book()).content[:9000]), "damaged or cut short"),
        (lambda: File("dem.tif", b""), "not a GeoTIFF"),
    ],
)
def test_a_bad_terrain_model_is_refused_with_its_name_and_the_cause(make, cause):
    with pytest.raises(InvalidInputError, match=f'^"dem.tif" .*{cause}'):
        read_dem(make(), max_cell_m=15)


@pytest.mark.parametrize("start", [b"", b"II*\0", b"ncols "])
def test_a_raster_cannot_name_another_file(start):
    vrt = f"""<VRTDataset rasterXSize="440" rasterYSize="340"><SRS>{UTM}</SRS>
    <GeoTransform>{WEST}, 10, 0, {NORTH}, 0, -10</GeoTransform><VRTRasterBand dataType="Float32" band="1">
    <SimpleSource><SourceFilename>{EXAMPLE / "dem.tif"}</SourceFilename></SimpleSource>
    </VRTRasterBand></VRTDataset>"""
    with pytest.raises(InvalidInputError, match=r"not a GeoTIFF|cannot be read"):
        read_dem(File("dem.tif", start + vrt.encode()))


def test_a_geotiffs_citation_cannot_name_a_grid_file(tmp_path):
    citation = f'ESRI PE String = PROJCS["x",EXTENSION["PROJ4","+proj=utm +nadgrids={tmp_path}/grid.tif"]]'
    (path := tmp_path / "dem.tif").write_bytes(geotiff(open_book()).content + citation.encode())
    for file in (File.of(path), File("dem.tif", path.read_bytes())):
        with pytest.raises(InvalidInputError, match="refers to another file"):
            read_dem(file)


def test_sidecar_files_are_not_read(tmp_path):
    (path := tmp_path / "dem.tif").write_bytes(geotiff(open_book(), crs=None).content)
    (tmp_path / "dem.tif.aux.xml").write_text(f"<PAMDataset><SRS>{UTM}</SRS></PAMDataset>")
    with rasterio.open(path) as plainly:
        assert plainly.crs == UTM
    with pytest.raises(InvalidInputError, match="no coordinate system"):
        read_dem(File.of(path))


def test_a_small_file_that_declares_a_huge_grid_is_refused_under_a_memory_cap(tmp_path):
    size = {
        "height": 40_000,
        "width": 40_000,
        "count": 1,
        "dtype": "float32",
        "tiled": True,
        "sparse_ok": True,
    }
    rasterio.open(path := tmp_path / "huge.tif", "w", crs=UTM, transform=TEN_METRES, **size).close()
    script = f"""
import resource, pathlib
from runout.terrain.rasters import File, read_dem
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
read_dem(File("huge.tif", pathlib.Path({str(path)!r}).read_bytes()))
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert 'TooLargeError: "huge.tif" has 40,000 by 40,000 cells' in error
    assert MAX_CELLS >= 50_000_000


def test_the_limit_holds_for_burn_layers_and_for_the_resampled_grid(drainage):
    with pytest.raises(TooLargeError, match=r'"dnbr\.tif" has 440 by 340'):
        read_burn(drainage.dem, dnbr=example("dnbr.tif"), max_cells=1000)
    diagonal = geotiff(np.ones((2, 400)), transform=TEN_METRES @ Affine.rotation(45))
    with pytest.raises(TooLargeError, match="would have"):
        read_dem(diagonal, max_cells=1000)


@pytest.mark.parametrize(
    ("layer", "change", "cause"),
    [
        ("dnbr", lambda v: v / 1000, "scale of -1 to 1"),
        ("dnbr", lambda v: np.where(v < 100, -999, v / 1000), "scale of -1 to 1"),
        ("dnbr", lambda v: np.where(v < 100, 255, v / 1000), "scale of -1 to 1"),
        ("dnbr", lambda v: v / 10, "times 100"),
        ("dnbr", lambda v: ((v + 275) / 5).clip(0, 255), "BARC256"),
        ("dnbr", lambda v: -v, "sign were reversed"),
        ("dnbr", lambda v: v * 0, "is 0 all over"),
        ("dnbr", lambda v: v * 10, "beyond 2000"),
        ("dnbr", lambda v: ((v + 275) // 5).clip(0, 255).astype(np.uint8), "BARC256"),
        ("dnbr", lambda v: np.digitize(v, [-9e9, 125, 250, 500]).astype(np.uint8), "Give it as severity"),
        ("severity", lambda v: v, "Severity is coded 1"),
        ("severity", lambda v: np.digitize(v, [125, 250, 500]).astype(np.uint8), "counted from 0"),
        ("soil_kf", lambda v: v, "from 0 to 1"),
    ],
)
def test_a_layer_in_another_scale_is_refused(drainage, layer, change, cause):
    with pytest.raises(InvalidInputError, match=f'^"layer.tif" .*{cause}'):
        read_burn(drainage.dem, **{layer: geotiff(change(example_values("dnbr.tif")), "layer.tif")})


def test_dnbr_in_a_stated_scale_and_its_classes_give_the_same_burn(drainage):
    dnbr = example_values("dnbr.tif")
    expected = read_burn(drainage.dem, dnbr=example("dnbr.tif")).severity
    classes = geotiff(np.digitize(dnbr, [-9e9, 125, 250, 500]).astype(np.uint8))
    np.testing.assert_array_equal(read_burn(drainage.dem, severity=classes).severity, expected)
    scaled = read_burn(drainage.dem, dnbr=geotiff(dnbr / 1000), dnbr_scale=1000)
    np.testing.assert_array_equal(scaled.severity, expected)


def test_a_dnbr_scale_given_upside_down_is_refused(drainage):
    with pytest.raises(InvalidInputError, match=r"Set dnbr_scale to 1\.$"):
        read_burn(drainage.dem, dnbr=example("dnbr.tif"), dnbr_scale=0.001)


@pytest.mark.parametrize(("layer", "value", "mark"), [("dnbr", 600, -999), ("soil_kf", 0.3, 0)])
def test_a_layers_undeclared_gap_does_not_lower_the_basins_mean(layer, value, mark):
    drainage, values = drain(open_book()), np.full((140, 101), value, np.float32)
    values[:40] = mark
    basins = basins_at(drainage, 50, 119, read_burn(drainage.dem, **{layer: geotiff(values)}))
    assert basins.errors[0].code == "layer_incomplete"


def test_ground_without_dnbr_is_unburned_only_outside_a_perimeter():
    drainage = drain(open_book())
    north = geotiff(np.full((70, 101), 600, np.int16))
    unknown = basins_at(drainage, 50, 119, read_burn(drainage.dem, dnbr=north))
    assert unknown.errors[0].message.startswith("50% of the basin has no dNBR.")
    burn = read_burn(drainage.dem, dnbr=north, perimeter=geojson([box(0, 0, 101, 70)]))
    inputs = basins_at(drainage, 50, 119, burn).inputs
    assert (inputs["mean_dnbr"], inputs["burned_area_km2"]) == pytest.approx((300, 0.305))


def test_soil_comes_as_polygons_too():
    drainage = drain(open_book())
    soil = geojson([box(0, 0, 101, 70), box(0, 70, 101, 140)], properties=[{"KFFACT": 0.2}, {"KFFACT": 0.4}])
    assert basins_at(drainage, 50, 119, read_burn(drainage.dem, soil_kf=soil)).inputs[
        "soil_kf"
    ] == pytest.approx(0.3)


def test_a_hillshade_is_lit_from_the_west_and_lies_on_its_terrain():
    shade = hillshade(read_dem(geotiff(open_book())), max_pixels=100)
    image = imread(io.BytesIO(shade.png))
    assert image.shape[0] == 100 and image[0, 0, 3] == 0 and image[50, 36, 3] == 1
    assert image[50, 46, 0] > 1.5 * image[50, 26, 0]
    longitude, latitude = lonlat([0, 100, 0, 100], [0, 0, 139, 139])
    assert shade.bounds == pytest.approx(
        (longitude.min(), latitude.min(), longitude.max(), latitude.max()), abs=3e-4
    )
