import io
import sqlite3
import threading
import zipfile
from contextlib import closing
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pyogrio
import pytest
import shapely
from pyproj import CRS, Transformer

from runout.core.errors import InvalidInputError, TooLargeError
from runout.tables.geopackage import write_geopackage
from runout.tables.map_files import File
from runout.tables.vectors import read_features
from tests.support.terrain import geojson

POSITIONS = np.array([[8.0, 8.1], [46.5, 46.6]])
SWISS = shapely.points(*Transformer.from_crs(4326, 2056, always_xy=True).transform(*POSITIONS))
ROWS = [{"site_id": "007", "area": 2.5, "flows": 3}, {"site_id": "Bächli", "area": None, "flows": None}]
KML = """<?xml version="1.0" encoding="UTF-8"?><kml xmlns="http://www.opengis.net/kml/2.2"><Document>{}
<Folder><Placemark><name>007</name><ExtendedData><Data name="area"><value>2.5</value></Data></ExtendedData>
<Point><coordinates>8,46.5,900</coordinates></Point></Placemark></Folder>
<Folder><Placemark><name>Bächli</name>{}
<Point><coordinates>8.1,46.6</coordinates></Point></Placemark></Folder>
</Document></kml>"""


def write(path, crs="EPSG:2056", **options):
    columns = [np.array(["007", "Bächli"], object), np.array([2.5, np.nan]), np.array([3, 0])]
    masks = [None, None, np.array([False, True])]
    pyogrio.raw.write(
        path, shapely.to_wkb(SWISS), columns, list(ROWS[0]), masks, geometry_type="Point", crs=crs, **options
    )
    return path


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return File("survey.zip", content.getvalue())


@pytest.fixture
def parts(tmp_path):
    write(tmp_path / "survey.shp")
    return {path.name: path.read_bytes() for path in tmp_path.glob("survey.*")}


@pytest.fixture
def bait():
    """The URL of a server of the test's own, which must never be asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/bait"
        server.shutdown()
    assert not asked


def assert_is_survey(features):
    assert features.attributes.to_dicts() == ROWS
    np.testing.assert_allclose(features.points(), POSITIONS, atol=1e-6)


@pytest.mark.parametrize("name", ["survey.gpkg", "survey.geojson", "survey.shp"])
def test_each_format_gives_the_same_survey(tmp_path, name):
    assert_is_survey(read_features(File.of(write(tmp_path / name))))


@pytest.mark.parametrize("name", ["survey.gpkg", "survey.shp"])
@pytest.mark.parametrize(
    "crs", ["EPSG:3857", "EPSG:2229", "EPSG:4269", "+proj=tmerc +lon_0=-118 +datum=WGS84"]
)
def test_positions_are_read_in_any_stated_system(tmp_path, name, crs):
    point = shapely.Point(Transformer.from_crs(4326, crs, always_xy=True).transform(-118.2, 34.3))
    pyogrio.raw.write(
        tmp_path / name, shapely.to_wkb([point]), [], [], geometry_type="Point", crs=CRS(crs).to_wkt()
    )
    features = read_features(File.of(tmp_path / name))
    np.testing.assert_allclose(features.points(), [[-118.2], [34.3]], atol=2e-5)


def test_a_shapefile_is_read_from_a_folder_in_a_zip_made_on_a_mac(parts):
    members = {f"../gis/{name.upper()}": part for name, part in parts.items()}
    assert_is_survey(read_features(zipped(members | {"__MACOSX/gis/._SURVEY.SHP": b"junk"})))


def test_a_shapefile_in_a_code_page_keeps_its_letters(tmp_path):
    assert_is_survey(read_features(File.of(write(tmp_path / "survey.shp", encoding="cp1252"))))


def test_kml_and_kmz_give_the_placemarks_of_every_folder():
    kml = KML.format("", "").encode()
    for file in (File("survey.kml", kml), zipped({"doc.kml": kml})):
        features = read_features(file)
        assert features.attributes.to_dict(as_series=False) == {
            "Name": ["007", "Bächli"],
            "area": ["2.5", None],
        }
        np.testing.assert_allclose(features.points(), POSITIONS)


def test_kml_from_a_gis_keeps_its_columns(tmp_path):
    features = read_features(File.of(write(tmp_path / "survey.kml", driver="LIBKML")))
    assert features.attributes["site_id", "area"].rows() == [("007", 2.5), ("Bächli", None)]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("name", ["survey.gpkg", "survey.geojson", "survey.shp"])
def test_a_file_with_no_coordinate_system_needs_one_given(tmp_path, name):
    file = File.of(write(tmp_path / name, crs=None))
    with pytest.raises(InvalidInputError, match=f'"{name}" .*coordinate system.* as crs'):
        read_features(file)
    assert_is_survey(read_features(file, crs=CRS(2056)))


def test_one_of_several_layers_must_be_named(tmp_path):
    file = File.of(write(write(tmp_path / "survey.gpkg", layer="old"), layer="new"))
    with pytest.raises(InvalidInputError, match="holds the layers new, old"):
        read_features(file)
    assert_is_survey(read_features(file, layer="new"))


def test_mixed_properties_and_missing_geometries_are_kept():
    features = read_features(
        geojson([shapely.Point(8, 46), None], properties=[{"a": 1, "b": 1}, {"a": "x", "b": 1.5}])
    )
    assert features.attributes.rows() == [("1", 1.0), ("x", 1.5)]
    np.testing.assert_array_equal(features.points(), [[8, np.nan], [46, np.nan]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not GeoJSON"),
        (b'{"type": "FeatureCollection", "features": []}', "no features"),
        (b'{"type": "FeatureCollection", "features": [3]}', "not GeoJSON"),
        (b'{"type": "FeatureCollection", "feat', "damaged"),
        (b'{"type": "Point", "coordinates": [34, -118]}', "axes swapped"),
        (b'{"type": "LineString", "coordinates": [[8, 46], [9, 46]]}', "must hold points"),
        (b"SQLite format 3\0 and no more", "damaged"),
        (b"PK\3\4", "damaged"),
        (b"\0\0\x27\x0a", "Zip it together"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(content, cause):
    with pytest.raises(InvalidInputError, match=f'^"survey" .*{cause}'):
        read_features(File("survey", content)).points()


def test_a_shapefile_that_is_cut_short_or_lacks_a_part_is_refused(parts):
    with pytest.raises(InvalidInputError, match="cut short"):
        read_features(zipped(parts | {"survey.shp": parts["survey.shp"][:-20]}))
    del parts["survey.dbf"]
    with pytest.raises(InvalidInputError, match=r"lacks the shapefile's \.dbf"):
        read_features(zipped(parts))


def test_a_zip_that_unpacks_past_the_limit_is_refused(parts):
    with pytest.raises(TooLargeError, match="limit is 1 MiB"):
        read_features(zipped(parts | {"survey.dbf": bytes(2**21)}), max_bytes=2**20)


def test_a_file_cannot_name_another_source(parts, bait, tmp_path):
    for source in (write(tmp_path / "other.gpkg"), f"/vsicurl/{bait}"):
        vrt = f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{source}</SrcDataSource>'
        vrt = f"{vrt}</OGRVRTLayer></OGRVRTDataSource>".encode()
        for file in (
            File("survey.vrt", vrt),
            File("survey.kml", b"<kml><!--" + vrt + b"--></kml>"),
            zipped({"survey.vrt": vrt}),
            zipped({"survey.kml": vrt}),
            zipped(parts | {"survey.shp": vrt}),
            zipped(parts | {"survey.shp": b"\0\0\x27\x0a" + vrt}),
            geojson(SWISS, crs={"type": "link", "properties": {"href": bait, "type": "proj4"}}),
            zipped(parts | {"survey.prj": bait}),
        ):
            with pytest.raises(InvalidInputError):
                read_features(file)


def test_links_in_kml_are_not_followed(bait):
    link = f"<NetworkLink><Link><href>{bait}</href></Link></NetworkLink>"
    assert (
        len(
            read_features(
                File("survey.kml", KML.format(link, f"<styleUrl>{bait}#s</styleUrl>").encode())
            ).attributes
        )
        == 2
    )


def test_a_coordinate_system_cannot_name_a_grid_file(parts, tmp_path):
    extension = f',EXTENSION["PROJ4","+proj=somerc +nadgrids={tmp_path}/grid.tif"]]'
    definition = parts["survey.prj"].decode()[:-1] + extension
    with closing(sqlite3.connect(path := write(tmp_path / "survey.gpkg"))) as database, database:
        database.execute("UPDATE gpkg_spatial_ref_sys SET definition = ? WHERE srs_id = 2056", [definition])
    for file in (File.of(path), zipped(parts | {"survey.prj": definition})):
        with pytest.raises(InvalidInputError, match="refers to another file"):
            read_features(file)


def test_only_the_plain_tables_of_a_geopackage_are_read(tmp_path):
    with closing(sqlite3.connect(path := write(tmp_path / "survey.gpkg"))) as database:
        database.executescript(
            f"""DROP TABLE survey; PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'survey', 'survey', 0,
                'CREATE VIRTUAL TABLE survey USING VirtualOGR(''{write(tmp_path / "other.gpkg")}'')')"""
        )
    with pytest.raises(InvalidInputError, match="no layer of features"):
        read_features(File.of(path))


def test_gdal_reads_a_written_geopackage_with_the_right_types(tmp_path):
    values = {
        "site_id": "007",
        "fid": 5,
        "FID": 2.5,
        "in_range": True,
        "geom": "=1+1",
        "day": date(2026, 1, 2),
    }
    values["at"] = datetime(2026, 1, 2, 3, tzinfo=UTC)
    table = pl.DataFrame({name: [value, None] for name, value in values.items()})
    table = table.with_columns(grade=pl.lit("low", pl.Enum(["low"])), error=None)
    polygons = np.array([shapely.box(8, 46, 9, 47), None])
    layers = {"basins": (table, polygons), "outlets": (table, shapely.centroid(polygons))}
    (path := tmp_path / "out.gpkg").write_bytes(write_geopackage(layers))

    assert pyogrio.list_layers(path).tolist() == [["basins", "Polygon"], ["outlets", "Point"]]
    about = pyogrio.read_info(path, layer="basins")
    assert about["crs"] == "EPSG:4326"
    kinds = ["String", "Integer64", "Real", "Integer", "String", "Date", "DateTime", "String", "String"]
    assert about["ogr_types"] == [f"OFT{kind}" for kind in kinds]
    features = read_features(File.of(path), layer="basins")
    assert features.attributes.rows() == table.rows()
    assert features.geometries.tolist() == polygons.tolist()
