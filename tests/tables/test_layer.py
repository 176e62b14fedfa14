"""Surveys as GIS layers, all written by GDAL."""

import io
import re
import sys
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

from runout.hazards.risk.grade import GRADE_TASK
from runout.learn.table import read_training_table
from runout.tables.options import ReadOptions
from tests.support.tables import post, refusal

NAMES = ["北川沟", "魏家沟"]
SURVEY = {
    "site_id": NAMES,
    "basin_area_km2": [2.5, 0.7],
    "basin_relief_km": [1.6, 0.9],
    "channel_length_km": [2, 1],
}
PLACES = np.array([[104.45, 31.83], [104.5, 31.9]])
CUT_NAMES = "basin_area_km2=basin_area,basin_relief_km=basin_reli,channel_length_km=channel_le"
LOCAL_GRID = "+proj=tmerc +lat_0=31 +lon_0=104.2 +x_0=1000 +datum=WGS84 +units=ft"


def save(path, columns=SURVEY, crs="EPSG:4326", radius=0, **options):
    places = np.resize(PLACES, (len(next(iter(columns.values()))), 2))
    shapes = shapely.points(*Transformer.from_crs(4326, crs, always_xy=True).transform(*places.T))
    shapes = shapely.buffer(shapes, radius) if radius else shapes
    fields = [np.array(values, object if isinstance(values[0], str) else None) for values in columns.values()]
    kind = shapes[0].geom_type
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), fields, list(columns), geometry_type=kind, crs=crs, **options
    )
    return path


def zipped(path, without=""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for part in path.parent.glob(f"{path.stem}.*"):
            if part.suffix != without:
                archive.write(part, f"gis/{part.name}")
    return file.getvalue()


def shapefile(folder, without="", **options):
    with pytest.warns(RuntimeWarning, match="laundered"):
        return zipped(save(folder / "basins.shp", **options), without)


def check(client, reply):
    assert reply.status_code == 200, reply.text
    rows = [dict(zip(SURVEY, values, strict=True)) for values in zip(*SURVEY.values(), strict=True)]
    plain = client.post("/v1/batch/debris-flow-volume?setting=post_earthquake&format=json", json=rows).json()
    found = [(row["site_id"], row["volume_m3"]) for row in reply.json()]
    assert found == [(row["site_id"], row["volume_m3"]) for row in plain]
    np.testing.assert_allclose(
        [[row["longitude"], row["latitude"]] for row in reply.json()], PLACES, atol=1e-6
    )


@pytest.mark.parametrize(
    ("crs", "radius"), [("EPSG:4326", 0), ("EPSG:32648", 300), ("EPSG:4544", 0), (LOCAL_GRID, 900)]
)
def test_a_layer_in_any_system_is_answered_as_its_table_and_placed(client, tmp_path, crs, radius):
    check(client, post(client, save(tmp_path / "a.gpkg", crs=crs, radius=radius).read_bytes()))
    check(client, post(client, shapefile(tmp_path, crs=crs, radius=radius), columns=CUT_NAMES))


@pytest.mark.parametrize("driver", ["KML", "LIBKML"])
def test_kml_and_kmz_are_read(client, tmp_path, driver):
    path = save(tmp_path / "doc.kml", driver=driver)
    check(client, post(client, path.read_bytes()))
    check(client, post(client, zipped(path)))


def test_names_that_a_shapefile_cut_are_never_guessed_and_one_option_mends_them_all(client, tmp_path):
    body = shapefile(tmp_path, columns={name: [value] for name, value in GRADE_TASK.example.items()})
    detail = refusal(client.post("/v1/batch/risk-grade", content=body))
    assert 'The name "events_per" was cut short' in detail
    [row] = client.post(
        f"/v1/batch/risk-grade?format=json&{re.search(r'columns=[^ ]+', detail)[0]}", content=body
    ).json()
    expected = client.post("/v1/predict/risk-grade", json=GRADE_TASK.example).json()["outputs"]
    assert {name: row[name] for name in expected} == expected


def test_a_shapefiles_encoding_is_the_one_that_it_or_the_caller_states(client, tmp_path):
    check(client, post(client, shapefile(tmp_path, encoding="GBK"), columns=CUT_NAMES))
    unstated = zipped(tmp_path / "basins.shp", without=".cpg")
    assert "give its encoding" in refusal(post(client, unstated, columns=CUT_NAMES))
    check(client, post(client, unstated, columns=CUT_NAMES, encoding="gbk"))


def test_a_layer_with_no_system_needs_one_and_a_stated_one_is_not_overruled(client, tmp_path):
    body = shapefile(tmp_path, without=".prj", crs="EPSG:32648")
    assert "The file has no coordinate system" in refusal(post(client, body, columns=CUT_NAMES))
    check(client, post(client, body, columns=CUT_NAMES, crs="EPSG:32648"))
    stated = save(tmp_path / "a.gpkg", crs="EPSG:32648").read_bytes()
    assert "states that it is in" in refusal(post(client, stated, crs="EPSG:32647"))


def test_sheet_chooses_among_layers(client, tmp_path):
    save(tmp_path / "a.gpkg", {"road": ["G5"]}, layer="roads")
    body = save(tmp_path / "a.gpkg", layer="basins").read_bytes()
    assert "basins, roads. Save the one that is meant alone, or name it as sheet" in refusal(
        post(client, body)
    )
    check(client, post(client, body, sheet="basins"))


def test_an_answer_as_a_geopackage_can_be_sent_again(client, tmp_path):
    check(client, post(client, post(client, save(tmp_path / "a.gpkg").read_bytes(), format="gpkg").content))


def test_an_upload_cannot_lead_to_another_file(client, tmp_path):
    other = save(tmp_path / "other.kml", driver="KML")
    link = f"<kml><Document><NetworkLink><Link><href>{other}</href></Link></NetworkLink></Document></kml>"
    assert "Links to other files are not followed" in refusal(post(client, link))
    virtual = (
        f"<OGRVRTDataSource><OGRVRTLayer name='other'><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>"
    )
    for suffix in (".shp", ".shx", ".dbf"):
        (tmp_path / f"fake{suffix}").write_text(f"{virtual}</OGRVRTDataSource>")
    assert "not a shapefile" in refusal(post(client, zipped(tmp_path / "fake.shp")))
    shapefile(tmp_path)
    with (tmp_path / "basins.shp").open("rb") as part:
        assert "Zip it together" in refusal(
            client.post("/v1/batch/risk-grade", files={"file": (part.name, part)})
        )


def test_training_reads_a_shapefile_that_is_not_zipped(tmp_path):
    columns = {f"c{at}": [value, value] for at, value in enumerate(GRADE_TASK.example.values())}
    path = save(tmp_path / "graded.shp", columns | {"risk_grade": ["low", "high"]})
    options = ReadOptions(columns=dict(zip(GRADE_TASK.example, columns, strict=True)))
    dataset = read_training_table(GRADE_TASK, path, options).dataset
    assert dataset.measured["risk_grade"].tolist() == [1, 3]
    assert dataset.columns["basin_area_km2"].tolist() == [2.5, 2.5]


def test_without_the_extra_the_refusal_says_what_to_install(client, tmp_path, monkeypatch):
    body = save(tmp_path / "a.gpkg").read_bytes()
    monkeypatch.setitem(sys.modules, "shapely", None)
    monkeypatch.delitem(sys.modules, "runout.tables.layer", raising=False)
    monkeypatch.delattr("runout.tables.layer", raising=False)
    assert "runout[terrain]" in post(client, body).json()["detail"]
