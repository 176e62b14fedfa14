"""The programs that GIS users have, against a real server."""

from urllib.parse import quote

import numpy as np
import pyogrio
import pytest
import shapely
from owslib.ogcapi.features import Features

from runout.core.fields import Quantity
from tests.support.records import with_shapes, with_store
from tests.support.sites import ITEMS, TASK, ask, layer, upload

SITES = [(f"{n:04}", 104 + n % 50 / 100, 31 + n // 50 / 100, 1 + n / 100) for n in range(2500)]
BOX = (104.095, 31.095, 104.345, 31.295)
IN_BOX = {name for name, x, y, _ in SITES if BOX[0] <= x <= BOX[2] and BOX[1] <= y <= BOX[3]}


def read(address, **options):
    """A layer's columns, as GDAL gives them."""
    meta, _, points, columns = pyogrio.raw.read(f"OAPIF:{address}", layer=TASK, **options)
    return dict(zip(meta["fields"], columns, strict=True), points=points, crs=meta["crs"])


@pytest.fixture(scope="module")
def address(server):
    upload(server.http, SITES)
    return f"{server.url}/ogc"


def test_gdal_reads_a_whole_layer_with_the_right_types(server, address, catalog):
    assert set(pyogrio.list_layers(f"OAPIF:{address}")[:, 0]) == set(catalog.tasks)
    columns, features = read(address), layer(server.http)
    assert sorted(columns["site_id"]) == [site[0] for site in SITES]
    assert columns["crs"] in ("EPSG:4326", "OGC:CRS84")
    for name in ("volume_m3", "volume_m3_high", "size_class", "in_range"):
        assert columns[name].tolist() == [features[site]["properties"][name] for site in columns["site_id"]]
    assert (columns["volume_m3"].dtype, columns["in_range"].dtype) == (np.float64, np.bool_)
    assert columns["received_at"].dtype.kind == "M"
    # Well-known binary: a byte order and a type, then the coordinates.
    places = {
        site: tuple(np.frombuffer(point[5:]))
        for site, point in zip(columns["site_id"], columns["points"], strict=True)
    }
    assert places == {name: (x, y) for name, x, y, _ in SITES}


def test_gdal_knows_the_types_of_fields_that_no_feature_has_filled(address, catalog):
    for task in catalog.tasks.values():
        info = pyogrio.read_info(f"OAPIF:{address}", layer=task.name)
        types = dict(zip(info["fields"], info["dtypes"], strict=True))
        for output in task.outputs:
            expected = "float64" if isinstance(output, Quantity) else "object"
            assert {types.get(name) for name in output.columns} == {expected}, output.name


def test_gdal_reads_a_box(address):
    assert len(IN_BOX) == 500
    assert sorted(read(address, bbox=BOX)["site_id"]) == sorted(IN_BOX)


def test_gdal_reads_a_what_if_under_its_name(server, address):
    upload(server.http, SITES[:1200], "&scenario=wet year")
    assert len(read(f"{address}?scenario=wet%20year")["site_id"]) == 1200


def test_owslib_lists_and_queries(address, catalog):
    service = Features(address)
    assert (
        "http://www.opengis.net/spec/ogcapi-features-1/1.0/conf/core" in service.conformance()["conformsTo"]
    )
    assert "/collections/{collectionId}/items" in service.api()["paths"]
    assert service.feature_collections() == list(catalog.tasks)
    assert service.collection(TASK)["extent"]["spatial"]["bbox"] == [[104, 31, 104.49, 31.49]]
    found = service.collection_items(TASK, bbox=list(BOX), limit=600, datetime_="2020-01-01T00:00:00Z/..")
    assert {feature["id"] for feature in found["features"]} == IN_BOX
    assert service.collection_item(TASK, "0007")["geometry"]["coordinates"] == [104.07, 31]


def test_an_id_that_looks_encoded_is_decoded_once(server):
    ask(server.http, "?scenario=ids", site_id="a%2Fb/c", longitude=8, latitude=47)
    assert server.http.get(f"{ITEMS}/{quote('a%2Fb/c', safe='')}?scenario=ids").json()["id"] == "a%2Fb/c"


def test_gdal_filters_by_class(server, address):
    sites = {name: feature["properties"] for name, feature in layer(server.http).items()}
    expected = {name for name, site in sites.items() if site["size_class"] == "medium" and site["in_range"]}
    assert 0 < len(expected) < len(sites)
    assert set(read(address, where="size_class = 'medium' AND in_range = 1")["site_id"]) == expected


def test_gdal_reads_outlines_and_lines_with_their_types(serve, tmp_path):
    server, outlines = serve(), [shapely.box(0, 0, 1, 1), shapely.box(2, 2, 3, 3) | shapely.box(4, 4, 5, 5)]
    record = with_shapes(1, ["A", "B"], outline=outlines, line=[shapely.LineString([(0, 0), (1, 1)]), None])
    with_store(f"sqlite:///{tmp_path}/runout.db", lambda store: store.add(record))
    for name, kind, count in (("outlines", "MultiPolygon", 2), ("lines", "MultiLineString", 1)):
        meta, _, shapes, _ = pyogrio.raw.read(f"OAPIF:{server.url}/ogc", layer=f"{TASK}.{name}")
        assert (meta["geometry_type"], len(shapes)) == (kind, count)
        assert dict(zip(meta["fields"], meta["dtypes"], strict=True))["volume_m3"] == "float64"
