"""Terrain files through `/v1/terrain`, with the answers read back as a GIS reads them."""

import base64
import hashlib
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pyogrio
import pytest
import shapely
import shapely.ops
from pyproj import Geod, Transformer

from runout.service import terrain as service
from runout.tables.map_files import File
from tests.support.terrain import (
    EXAMPLE,
    UTM,
    box,
    example,
    example_in,
    example_values,
    geojson,
    geotiff,
    lonlat,
    open_book,
    resampled,
)

RAIN = "rain_intensity_15min_mm_h"
VOLUME = "debris-flow-volume?setting=rainfall"
FIRE = f"risk-grade-postfire?region=southern_california&soil_kf=0.25&{RAIN}=24"
BURN = {"dnbr": example("dnbr.tif"), "perimeter": example("perimeter.geojson")}
OUTLETS, RELEASES = example("outlets.geojson"), example("releases.geojson")
MEASURES = ["basin_area_km2", "basin_relief_km", "channel_length_km"]
EARTH = Geod(ellps="WGS84")


@pytest.fixture(scope="module")
def post(client):
    def send(route, **files):
        files = {"dem": example("dem.tif")} | files
        form = {}
        for field, file in files.items():
            with file.open() as stream:
                form[field] = (file.name, stream.read())
        return client.post(f"/v1/terrain/{route}", files=form)

    return send


def table(response):
    assert response.status_code == 200, response.text
    return pl.read_csv(response.content, infer_schema_length=None)


def csv(frame):
    return File("gullies.csv", frame.write_csv().encode())


def layer(path, name=None):
    with pyogrio.open_arrow(path, layer=name) as (about, stream):
        frame = pl.DataFrame(stream)
    assert about["crs"] == "EPSG:4326"
    return frame, shapely.from_wkb(frame[frame.columns[-1]].to_list())


@pytest.fixture(scope="module")
def gullies(post):
    return table(post(VOLUME, outlets=OUTLETS))


def test_a_terrains_rows_score_as_they_would_in_a_batch(post, client):
    rows = table(post(FIRE, **BURN))
    inputs = rows.select(pl.nth(range(rows.columns.index("segment_length_m"))))
    again = table(client.post("/v1/batch/risk-grade-postfire", content=inputs.write_csv()))

    assert len(rows) > 50
    assert rows["site_id"].is_unique().all()
    assert rows["site_id"].equals(table(post(FIRE, **BURN))["site_id"])
    for name in ("debris_flow_probability", "volume_m3_high"):
        np.testing.assert_allclose(rows[name], again[name], rtol=1e-6)


@pytest.mark.parametrize(
    "route", [f"debris-flow-volume-postfire?region=southern_california&{RAIN}=24", "risk-grade?"]
)
def test_the_other_tasks_are_answered_from_outlets(post, route):
    rows = table(post(route, outlets=OUTLETS, **BURN))
    assert (len(rows), rows["error"].count()) == (6, 0)


def test_a_grade_from_terrain_alone_is_incomplete_and_asks_for_no_measure_of_the_basin(post, gullies):
    response = post("risk-grade?", outlets=csv(gullies.select("latitude", "longitude", surveyed=1990)))
    rows = table(response)
    assert set(rows["incomplete"]) == {"yes"}
    assert "max_daily_rain_mm" in rows["warnings"][0]
    assert "basin_area_km2" not in rows["warnings"][0] + response.headers["X-Notes"]


def test_the_record_keeps_each_files_hash_and_gives_the_shapes_again(post, client):
    response = post(f"{VOLUME}&format=geojson", outlets=OUTLETS)
    url = f"/v1/requests/{response.headers['X-Request-Id']}"
    record = client.get(url).json()

    assert record["kind"] == "terrain"
    assert {file["field"]: file["sha256"] for file in record["inputs"]["files"]} == {
        field: hashlib.sha256((EXAMPLE / name).read_bytes()).hexdigest()
        for field, name in (("dem", "dem.tif"), ("outlets", "outlets.geojson"))
    }
    assert client.get(f"{url}/result").content == response.content
    for geometry, kind in (("outline", "Polygon"), ("line", "LineString"), ("point", "Point")):
        features = client.get(f"{url}/result?geometry={geometry}").json()["features"]
        assert {feature["geometry"]["type"] for feature in features} == {kind}


def test_several_storms_give_each_basin_a_row_for_each(post):
    rows = table(post(f"{FIRE}&{RAIN}=16&{RAIN}=40", outlets=OUTLETS, **BURN))
    alone = table(post(FIRE, outlets=OUTLETS, **BURN))

    assert rows[RAIN].to_list() == [24, 16, 40] * 6
    assert rows.filter(pl.col(RAIN) == 24).equals(alone)
    usual, mild, severe = rows["debris_flow_probability"].to_numpy().reshape(6, 3).T
    assert ((mild < usual) & (usual < severe)).all()


def test_the_record_shows_every_storm(post, client):
    response = post(f"{FIRE}&{RAIN}=40", outlets=OUTLETS, **BURN)
    options = client.get(f"/v1/requests/{response.headers['X-Request-Id']}").json()["options"]

    assert (options[RAIN], options["region"]) == (["24", "40"], "southern_california")


def test_outlets_are_read_as_any_survey(post, gullies):
    x, y = Transformer.from_crs(4326, UTM, always_xy=True).transform(
        *gullies["longitude", "latitude"].to_numpy().T
    )
    survey = pl.DataFrame(
        {
            "Gully": list("ABCDEF"),
            "easting": x,
            "northing": y - [0, 0, 0, 0, 0, 90_000],
            "Setting": ["rainfall"] * 4 + ["monsoon", "rainfall"],
            "Channel length (m)": [None, 400, None, None, None, None],
        }
    )
    rows = table(post(f"debris-flow-volume?crs={UTM}", outlets=csv(survey)))

    assert rows["Gully"].equals(survey["Gully"])
    assert rows["volume_m3"][0] == gullies["volume_m3"][0]
    assert rows["snap_distance_m"][0] == 0
    assert rows["channel_length_km"][:2].to_list() == [gullies["channel_length_km"][0], 0.4]
    assert "channel_length_km is as you gave it" in rows["warnings"][1]
    assert rows["error"][4].startswith('Row 6, column "Setting"')
    assert rows["error"][5] == 'Row 7: The outlet lies outside "dem.tif".'


def test_an_answer_sent_back_as_outlets_is_measured_afresh(post, gullies):
    rows = table(post(VOLUME, outlets=csv(gullies.with_columns(basin_area_km2=7.0))))
    assert rows.columns == gullies.columns
    assert rows["basin_area_km2"].equals(gullies["basin_area_km2"])


def test_outlets_come_as_a_geopackage_or_with_no_columns(post, gullies):
    package = File("a.gpkg", post(f"{VOLUME}&format=gpkg", outlets=OUTLETS).content)
    bare = geojson(list(shapely.points(gullies["longitude", "latitude"].to_numpy())))
    for route, outlets in ((f"{VOLUME}&layer=points", package), (VOLUME, bare)):
        rows = table(post(route, outlets=outlets))
        assert rows["volume_m3"].equals(gullies["volume_m3"])
        assert rows["site_id"].is_not_null().all()


def test_a_shapefile_of_releases_is_read_in_its_own_system(post, tmp_path):
    point = shapely.points([420_000 + 1505], [3_832_000 - 605])
    columns = [np.array([5000.0])], ["slide_volu"]
    pyogrio.raw.write(tmp_path / "a.shp", shapely.to_wkb(point), *columns, geometry_type="Point", crs=UTM)
    zipped = File.of(Path(shutil.make_archive(tmp_path.with_name("releases"), "zip", tmp_path)))
    same = geojson(list(shapely.points(*lonlat(150, 60))), properties=[{"slide_volume_m3": 5000}])
    rows = table(post("front-velocity?columns=slide_volume_m3(m3)=slide_volu", releases=zipped))
    assert rows["runout_m"][0] == table(post("front-velocity?", releases=same))["runout_m"][0] > 0


def test_a_crs_for_the_terrain_leaves_the_outlets_in_degrees(post, gullies):
    for outlets in (OUTLETS, csv(gullies["site_id", "latitude", "longitude"])):
        rows = table(post(f"{VOLUME}&crs={UTM}", dem=geotiff(example_values(), crs=None), outlets=outlets))
        assert rows[MEASURES].equals(gullies[MEASURES])


@pytest.mark.parametrize(
    ("crs", "options"),
    [("EPSG:4326", {}), ("EPSG:3857", {}), ("EPSG:2229", {"times": 1 / 0.3048, "unit": "ft"})],
)
def test_the_same_terrain_in_degrees_feet_or_web_mercator_gives_the_same_basins(post, gullies, crs, options):
    rows = table(post(VOLUME, dem=example_in(crs, **options), outlets=OUTLETS))
    np.testing.assert_allclose(rows[MEASURES[:2]], gullies[MEASURES[:2]], rtol=0.05)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "cubic"])
def test_a_coarse_terrain_resampled_to_10_m_is_out_of_range_where_slopes_count(post, method):
    dem = resampled(example_in("EPSG:4326", resolution=1 / 3600), method)
    fire, volume = (post(f"{at}&elevation_unit=m", dem=dem, **BURN) for at in (FIRE, VOLUME))
    scored = table(fire).filter(pl.col("error").is_null())
    assert not scored["in_range"].any() and scored["warnings"].str.contains("coarser cells").all()
    assert "coarser cells" not in volume.text and table(volume)["in_range"].any()


def test_a_fine_terrain_is_not_taken_for_a_coarse_one(post):
    in_degrees = example_in("EPSG:4326", resolution=1 / 10_800)
    for dem in (example("dem.tif"), geotiff(example_values().round()), in_degrees, resampled(in_degrees)):
        response = post(FIRE, dem=dem, **BURN)
        assert "coarser cells" not in response.text and table(response)["in_range"].any()


@pytest.mark.parametrize("header", ["AREA", "Shape_Area", "LENGTH"])
def test_a_layer_s_own_fields_are_not_offered_for_what_the_terrain_measures(post, gullies, header):
    response = post(VOLUME, outlets=csv(gullies.select("latitude", "longitude", **{header: 1.5})))
    assert table(response)[MEASURES].equals(gullies[MEASURES])
    assert "No column gives" not in response.text + response.headers["X-Notes"]


def test_a_straight_valley_gives_its_known_area_and_slope(post):
    route = f"debris-flow-volume-postfire?region=southern_california&{RAIN}=24&burned_area_km2=0.1"
    outlet = geojson(list(shapely.points(*lonlat(50, 119))))
    [row] = table(post(route, dem=geotiff(open_book().astype(np.float32)), outlets=outlet)).to_dicts()
    assert row["basin_area_km2"] == pytest.approx(0.61, rel=0.02)
    assert row["mean_slope_deg"] == pytest.approx(np.degrees(np.arctan(np.hypot(0.5, 0.1))), rel=0.03)


def test_a_basin_cut_by_missing_data_is_a_row_error(post, gullies):
    ground = example_values().astype(np.float32)
    ground[150:190, 200:240] = np.nan
    rows = table(post(VOLUME, dem=geotiff(ground), outlets=OUTLETS))
    cut = rows["error"].is_not_null()
    assert 0 < cut.sum() < 6
    assert rows.filter(cut)["error"].str.contains("missing data").all()
    assert rows.filter(cut)["volume_m3"].is_null().all()


def test_a_channel_that_could_not_be_scored_is_marked_on_the_map(post, client):
    ground = example_values().astype(np.float32)
    ground[150:190, 200:240] = np.nan
    cut = table(post(f"{VOLUME}&scenario=cut", dem=geotiff(ground))).drop_nulls("error")
    for name in ("debris-flow-volume", "debris-flow-volume.lines"):
        shown = client.get(f"/ogc/collections/{name}/items?scenario=cut&status=refused").json()["features"]
        assert {feature["id"] for feature in shown} == set(cut["site_id"]) != set()
        assert all(each["geometry"] and "missing data" in each["properties"]["error"] for each in shown)


def test_a_forecast_repeats_the_doubts_of_its_sites_terrain(post, client):
    dem = resampled(example_in("EPSG:4326", resolution=1 / 3600))
    site = table(post(FIRE, dem=dem, **BURN)).drop_nulls("warn")["site_id"][0]
    rows = table(client.post("/v1/forecast/risk-grade-postfire", params={"site_id": site, RAIN: 30}))
    assert "coarser cells" in rows["warnings"][0] and not rows["in_range"][0]


@pytest.mark.parametrize(
    ("route", "files", "cause"),
    [
        (
            VOLUME,
            {"dem": geotiff(example_values(), "bare.tif", crs=None)},
            '"bare.tif" has no coordinate system',
        ),
        (FIRE, {"dem": geotiff(example_values(), "srtm.tif", cell=30), **BURN}, '"srtm.tif" has cells of 30'),
        (
            FIRE,
            {"dnbr": geotiff(example_values("dnbr.tif"), "far.tif", crs="EPSG:32612")},
            '"far.tif" does not overlap',
        ),
        (
            FIRE,
            {"dnbr": geotiff(example_values("dnbr.tif") / 1000, "raw.tif")},
            '"raw.tif" holds dNBR on the scale',
        ),
        (FIRE, {}, "mean_dnbr: Give the file dnbr"),
        (FIRE, {"outlets": OUTLETS}, "mean_dnbr: Give the file dnbr"),
        ("debris-flow-volume?", {}, "setting: Give a value"),
        (f"{FIRE}&{RAIN}=16,20", BURN, "Repeat the input for each value"),
        (f"{VOLUME}&snap_m=5&snap_m=6", {}, "snap_m"),
        (f"{VOLUME}&min_gradient=nan", {}, "min_gradient"),
        (
            VOLUME,
            {"outlets": geojson([box(10, 10, 20, 20)], "basins.json")},
            'In "basins.json": No row is placed',
        ),
        (VOLUME, {"releases": RELEASES}, "releases: The form takes only"),
        ("front-velocity?", {}, "releases: Give a file"),
    ],
)
def test_bad_input_is_refused_with_its_file_and_its_cause(post, route, files, cause):
    response = post(route, **files)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("format", ["gpkg", "geojson"])
def test_gdal_reads_the_answer_with_its_types(post, tmp_path, format):
    (path := tmp_path / f"map.{format}").write_bytes(
        post(f"{FIRE}&{RAIN}=40&format={format}", **BURN).content
    )
    frame, lines = layer(path, 0)

    kinds = {"site_id": pl.String, "warn": pl.String, "in_range": pl.Boolean, "terminal": pl.Boolean}
    kinds |= dict.fromkeys((RAIN, "basin_area_km2", "debris_flow_probability", "volume_m3"), pl.Float64)
    assert {name: frame.schema[name] for name in kinds} == kinds
    np.testing.assert_allclose(list(map(EARTH.geometry_length, lines)), frame["segment_length_m"], rtol=0.1)
    if format == "gpkg":
        layers = [["lines", "LineString"], ["points", "Point"], ["outlines", "Polygon"]]
        assert pyogrio.list_layers(path).tolist() == layers
        areas = [EARTH.geometry_area_perimeter(outline)[0] / 1e6 for outline in layer(path, "outlines")[1]]
        np.testing.assert_allclose(areas, frame["basin_area_km2"], rtol=0.1)


def test_a_geopackage_written_in_pieces_has_every_row(post, tmp_path, monkeypatch):
    monkeypatch.setattr("runout.tables.geopackage._ROWS_PER_WRITE", 4)
    (path := tmp_path / "map.gpkg").write_bytes(post(f"{VOLUME}&format=gpkg", outlets=OUTLETS).content)
    rows, points = layer(path, "points")
    assert rows["site_id"].to_list() == [f"simulated-gully-{number}" for number in range(1, 7)]
    np.testing.assert_array_equal(shapely.get_x(points), rows["longitude"])


def test_the_shapes_reach_the_map_layers(post, client, tmp_path):
    post(f"{VOLUME}&scenario=shapes", outlets=OUTLETS)
    for name, kind in (("", "Point"), (".outlines", "MultiPolygon"), (".lines", "MultiLineString")):
        items = client.get(f"/ogc/collections/debris-flow-volume{name}/items?scenario=shapes")
        (path := tmp_path / "items.geojson").write_bytes(items.content)
        rows, shapes = layer(path)
        assert [shape.geom_type for shape in shapes] == [kind] * 6
        assert (rows.schema["volume_m3"], rows.schema["in_range"]) == (pl.Float64, pl.Boolean)


def test_a_slides_line_carries_its_speeds_and_stops(post):
    features = post("front-velocity?format=geojson", releases=RELEASES).json()["features"]
    assert len(features) == 3
    for feature in features:
        row, line = feature["properties"], shapely.geometry.shape(feature["geometry"])
        assert len(row["velocity_at_distance_m_s_high"]) == len(row["distance_m"]) == len(line.coords)
        assert max(row["velocity_at_distance_m_s"]) == pytest.approx(row["front_velocity_m_s"], rel=0.05)
        for prefix, distance in (("stop", row["runout_m"]), ("farthest_stop", row["runout_m_high"])):
            if distance is None:
                assert row[f"{prefix}_latitude"] is None
                assert "Its path leaves the terrain model" in row["warnings"]
            else:
                stop = shapely.Point(row[f"{prefix}_longitude"], row[f"{prefix}_latitude"])
                travelled = shapely.ops.substring(line, 0, line.project(stop))
                assert EARTH.geometry_length(travelled) == pytest.approx(distance, rel=0.01)
    assert any(feature["properties"]["runout_m_high"] for feature in features)


def test_a_geopackage_of_slides_has_their_speeds_and_stops_and_spares_a_bad_row(post, tmp_path):
    points = [*shapely.points(*lonlat([150, 150], [60, 70])), shapely.Point(0, 0)]
    releases = geojson(
        points, properties=[{"Volume (m3)": volume, "OBJECTID": 7} for volume in (5000, -1, 5000)]
    )
    route = "front-velocity?format=gpkg&material=rock&material=soil"
    (path := tmp_path / "slides.gpkg").write_bytes(post(route, releases=releases).content)
    rows, lines = layer(path, "lines")
    speeds, _ = layer(path, "speeds")

    assert rows["material"].to_list() == ["rock", "soil"] * 3
    assert rows["error"].is_null().to_list() == [True] * 2 + [False] * 4
    assert rows.schema["Volume (m3)"] == speeds.schema["velocity_at_distance_m_s"] == pl.Float64
    assert rows.schema["OBJECTID"] == pl.Int64
    assert len(speeds) == shapely.get_num_coordinates(lines).sum()
    assert len(layer(path, "stops")[0]) == rows["runout_m"].count() + rows["runout_m_high"].count() > 0


def test_a_preview_has_a_hillshade_under_its_rows(post):
    answer = post(f"{VOLUME}&preview=200", outlets=OUTLETS).json()
    outlines = [shapely.geometry.shape(feature["geometry"]) for feature in answer["rows"]["features"]]
    assert base64.b64decode(answer["hillshade"]["image"].partition(",")[2]).startswith(b"\x89PNG")
    assert shapely.contains(shapely.box(*answer["hillshade"]["bounds"]), outlines).tolist() == [True] * 6
    assert "longest flow path" in answer["warnings"][0]["message"]


def test_a_run_shows_its_stage_while_predictions_flow_and_another_terrain_waits(post, client, monkeypatch):
    reached, go_on, find = threading.Event(), threading.Event(), service.basins_of_network

    def held(*arguments):
        reached.set()
        assert go_on.wait(60)
        return find(*arguments)

    monkeypatch.setattr(service, "basins_of_network", held)
    with ThreadPoolExecutor(2) as threads:
        try:
            runs = [threads.submit(post, VOLUME)]
            assert reached.wait(60)
            runs.append(threads.submit(post, VOLUME))
            while len(stages := client.get("/v1/terrain/progress").json()) < 2:
                assert not runs[1].done()
            wave = (EXAMPLE.parent / "wave-height.json").read_bytes()
            assert client.post("/v1/predict/wave-height", content=wave).status_code == 200
        finally:
            go_on.set()
    assert [run["stage"] for run in stages] == ["Routing water", "Waiting for another terrain"]
    assert [run["request_id"] for run in stages] == [run.result().headers["X-Request-Id"] for run in runs]
    assert client.get("/v1/terrain/progress").json() == []


def test_without_the_extra_the_route_says_what_to_install(post, monkeypatch):
    monkeypatch.delitem(sys.modules, "runout.service.terrain")
    monkeypatch.setitem(sys.modules, "shapely", None)
    response = post(VOLUME)
    assert response.status_code == 501
    assert "runout[terrain]" in response.json()["detail"]


def test_big_sur_matches_pfdf(post, shared):
    folder = shared / "data" / "terrain"
    pfdf = pl.read_csv(folder / "big_sur_pfdf.csv")
    files = {
        "dem": File.of(folder / "big_sur_10m.tif"),
        "dnbr": File.of(folder / "big_sur_dnbr_simulated.tif"),
    }
    outlets = csv(pfdf["site_id", "easting", "northing"])
    rows = table(post(f"{FIRE}&model=staley&crs=EPSG:26910", outlets=outlets, **files))

    area = np.isclose(rows["basin_area_km2"], pfdf["basin_area_km2"], rtol=0.05, atol=0)
    probability = np.isclose(rows["debris_flow_probability"], pfdf["m1_probability_24"], rtol=0, atol=0.03)
    assert np.mean(area & probability) >= 0.95
    assert np.isclose(1000 * rows["basin_relief_km"], pfdf["relief_m"], rtol=0.03).mean() >= 0.95
    assert np.isclose(rows["burned_area_km2"], pfdf["burned_area_km2"], rtol=0.02).mean() >= 0.95


def test_the_station_fires_basins_match_the_usgs(post, shared):
    usgs = pl.read_csv(shared / "data" / "debris_flow" / "postfire_usgs.csv", infer_schema_length=None)
    usgs = usgs.filter(pl.col("Area_km2") > 0.3, FireName="Station").unique(
        "WatershedID", maintain_order=True
    )
    outlets = csv(usgs.select(longitude="DepositLongitude", latitude="DepositLatitude"))
    rows = table(
        post(VOLUME, dem=File.of(shared / "data" / "terrain" / "big_tujunga_30m.tif"), outlets=outlets)
    )
    held = rows["error"].is_null()

    assert held.sum() == 7
    assert rows["error"].drop_nulls().str.contains("lies outside").all()
    np.testing.assert_allclose(rows["basin_area_km2"].filter(held), usgs["Area_km2"].filter(held), rtol=0.15)
    np.testing.assert_allclose(
        1000 * rows["basin_relief_km"].filter(held), usgs["Relief_m"].filter(held), rtol=0.05
    )
