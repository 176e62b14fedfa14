"""Positions as people write them, and as GeoJSON draws them."""

import json

import numpy as np
import pytest

from runout.core.errors import InvalidInputError
from runout.core.fields import LATITUDE, LONGITUDE, Number
from runout.tables.options import SITE, ReadOptions
from runout.tables.reader import read_table
from tests.support.tables import HEADER, post

AREA = Number("area_km2", "km2", "", example=None, maximum=100)
SWISS = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::2056"}}


def read(text, **options):
    return read_table(text.encode(), [SITE, AREA, LATITUDE, LONGITUDE], ReadOptions(**options))


def latitude(header, cell, **options):
    chunk = read(f"area_km2\t{header}\n1\t{cell}", **options)
    chunk.raise_errors()
    return chunk.columns["latitude"][0]


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "33°24'36\"S",
            "33° 24\u2032 36\u2033 S",
            "S33°24.6'",
            "33 24 36 s",
            "-33:24:36",
            "33.41S",
            "33,41° S",
        ),
        *("33d24m36sS", "33-24-36S", "南纬33度24分36秒", "33\u00ba24\u201936\u2019\u2019 South", "-33.41°"),
    ],
)
def test_degrees_minutes_seconds_and_a_hemisphere_are_read(cell):
    assert latitude("Lat", cell) == -33.41


def test_the_sign_of_less_than_a_degree_is_kept():
    assert latitude("Lat", "-0°30'") == -0.5


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        *(
            (header, 33.4)
            for header in ("Latitude (N)", "GPS Lat", "Lat_WGS84", "Latitude (°N)", "Lat (N/S)", "纬度")
        ),
        *(
            (header, -33.4)
            for header in ("Lat_S", "Latitude (deg S)", "South latitude", "南纬", "Lat (south)")
        ),
    ],
)
def test_a_header_may_hold_the_hemisphere(header, expected):
    assert latitude(header, "33.4") == latitude(header, "33°24'") == expected
    assert latitude(header, "33.4S") == -33.4


@pytest.mark.parametrize(
    ("header", "cell"), [("Latitude_DMS", "33°N"), ("Latitude_NS", "N"), ("GPS Lat", "1")]
)
def test_a_plain_latitude_comes_before_another_spelling_of_it(header, cell):
    assert latitude(f"{header}\tLat", f"{cell}\t33.4") == 33.4


@pytest.mark.parametrize("name", ["latitude", "latitude(deg)"])
def test_a_mapped_header_keeps_its_hemisphere(name):
    assert latitude("Outlet_S", "33.4", columns={name: "Outlet_S"}) == -33.4


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        *(("Lat", cell) for cell in ("33°61'", "33.5°10'", "33.4E", "-33.4S", "N33.4S", "95°N", "33°1'60\"")),
        ("Lat_S", "-33.4"),
        ("Lat_S", "33.4N"),
        ("Lat (E)", "33.4"),
        ("Lat (DMS)", "33.2436"),
        ("Lat\tN/S", "33.4\tS"),
        ("Lat_deg\tLat_min", "33\t24"),
    ],
)
def test_a_position_in_doubt_is_refused(header, cell):
    with pytest.raises(InvalidInputError, match=r'column "Lat'):
        latitude(header, cell)


def feature(kind, coordinates, **properties):
    geometry = kind and {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": {"area_km2": 1, **properties}}


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


def places(chunk):
    return np.column_stack([chunk.columns["longitude"], chunk.columns["latitude"]]).round(3).tolist()


def square(x, size):
    return [[x, x], [x + size, x], [x + size, x + size], [x, x + size], [x, x]]


@pytest.mark.parametrize(
    ("kind", "coordinates", "expected"),
    [
        ("Point", [7, 46, 2100], [7, 46]),
        ("MultiPoint", [[7, 46], [8, 47]], [7, 46]),
        ("LineString", [[0, 0], [1, 0], [1, 3]], [1, 1]),
        ("MultiLineString", [[[9, 9], [9, 8]], [[0, 0], [4, 0]]], [2, 0]),
        ("Polygon", [square(0, 2)], [1, 1]),
        ("Polygon", [square(0, 10), square(1, 5)], [8, 5]),
        ("Polygon", [[[0, 0], [9, 0], [9, 9], [7, 9], [7, 1], [1, 1], [1, 9], [0, 9], [0, 0]]], [8, 3.773]),
        ("MultiPolygon", [[square(0, 1)], [square(10, 4)]], [12, 12]),
    ],
)
def test_a_feature_is_placed_on_its_geometry(kind, coordinates, expected):
    assert places(read(collection(feature(kind, coordinates)))) == [expected]


def box(west, east, south=-18, north=-16):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


@pytest.mark.parametrize(
    ("kind", "coordinates", "expected"),
    [
        ("Polygon", [box(179, -178)], [-179.5, -17]),
        ("Polygon", [box(-179, 178)], [179.5, -17]),
        ("Polygon", [box(178, -178), box(-179, 178.5, -17.5, -16.5)], [-178.5, -17]),
        ("MultiPolygon", [[box(179.5, -179.5)], [box(170, 172)]], [171, -17]),
        ("MultiPolygon", [[box(179, 180)], [box(-180, -178)]], [-179, -17]),
        ("LineString", [[179, -17], [-178, -17]], [-179.5, -17]),
    ],
)
def test_a_shape_that_crosses_the_antimeridian_is_placed_on_it(kind, coordinates, expected):
    assert places(read(collection(feature(kind, coordinates)))) == [expected]


def test_a_long_edge_in_metres_crosses_no_antimeridian():
    bern = feature("Polygon", [box(2_599_000, 2_601_000, 1_199_000, 1_201_000)])
    assert places(read(collection(bern, crs=SWISS))) == [[7.439, 46.951]]


def test_a_stated_system_is_honoured_wherever_it_stands_and_is_never_guessed():
    bern = feature("Point", [2_600_000, 1_200_000])
    assert places(read(collection(bern, crs=SWISS))) == [[7.439, 46.951]]
    assert places(read(collection(bern), crs="EPSG:2056")) == [[7.439, 46.951]]
    assert "?crs=" in read(collection(bern)).errors()[0]
    with pytest.raises(InvalidInputError, match="states that it is in CH1903"):
        read(collection(bern, crs=SWISS), crs="EPSG:32632")
    crs84 = {"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}
    assert places(read(collection(feature("Point", [104, 31]), crs=crs84))) == [[104, 31]]


def test_a_bad_geometry_costs_only_its_row_and_none_costs_nothing():
    shapes = [("Point", [1, 2]), (None, None), ("Point", ["a", 2]), ("Polygon", [[1, 2]]), ("Circle", [1])]
    chunk = read(collection(*(feature(*shape) for shape in shapes)))
    assert chunk.findings.refused.tolist() == [False, False, True, True, True]


def test_a_features_own_position_comes_first_and_a_moved_point_is_warned_of():
    outlet = {"lat": 0.5, "lon": 0.25}
    chunk = read(collection(feature("Polygon", [square(0, 2)], **outlet), feature("Point", [1, 1], **outlet)))
    assert places(chunk) == [[0.25, 0.5]] * 2
    assert [warning.rows.tolist() for warning in chunk.findings.warnings] == [[1]]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_geojson_text_sequence_is_read(indent):
    points = (json.dumps(feature("Point", place), indent=indent) for place in ([7, 46], [8, 47]))
    assert places(read("".join(f"\x1e{point}\n" for point in points))) == [[7, 46], [8, 47]]


def test_lone_features_nested_properties_and_long_outlines_are_read():
    turn = np.linspace(0, 2 * np.pi, 40_000)
    ring = np.column_stack([7 + np.cos(turn), 46 + np.sin(turn)]).tolist()
    lines = [feature("Polygon", [ring], tags={"a": [1, None]}), feature("Point", [1, 2]) | {"id": "G-06"}]
    chunk = read("\n".join(map(json.dumps, lines)))
    assert places(chunk) == [[7, 46], [1, 2]]
    assert (chunk.cells["cell:1"][0], chunk.texts["site_id"][1]) == ('{"a":[1,null]}', "G-06")


@pytest.mark.parametrize(
    ("columns", "cells", "crs"),
    [
        ("Lat_S,Long_W", "33.4,70.5", None),
        ("latitude,longitude", "31°49'N,104.46", None),
        ("easting,northing", "2600000,1200000", "EPSG:2056"),
        ("remark", "none", None),
    ],
)
def test_a_geojson_answer_can_be_posted_again(client, columns, cells, crs):
    first = post(client, f"{HEADER},{columns}\nA,2,1,2,{cells}", format="geojson", crs=crs)
    for again in {crs, None}:
        [before], [after] = (
            answer.json()["features"]
            for answer in (first, post(client, first.content, format="geojson", crs=again))
        )
        assert (after["geometry"], after["properties"]) == (before["geometry"], before["properties"])
