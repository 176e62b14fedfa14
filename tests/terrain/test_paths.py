import math

import numpy as np
import pytest
import shapely
from pyproj import Geod

from runout.core.errors import InvalidInputError
from runout.tables.vectors import read_features
from runout.terrain.paths import trace_paths
from tests.support.terrain import box, drain, example, geojson, lonlat, open_book

GEOD = Geod(ellps="WGS84")
HILLSIDE = 900.0 - 5 * np.indices((100, 60))[0]


def point(column, row):
    return shapely.points(*lonlat(column, row))[0]


def trace(ground, *shapes, **options):
    return trace_paths(drain(ground), read_features(geojson(shapes)), **options)


def test_a_path_down_a_plane_has_its_slope_and_its_place():
    (path,) = trace(HILLSIDE, point(30, 9))
    assert (path.distance_m[-1], path.end) == (pytest.approx(900), "rim")
    np.testing.assert_allclose(path.elevation_m, 855 - 0.5 * path.distance_m)
    assert path.position_at(400) == pytest.approx(np.ravel(lonlat(30, 49)), abs=1e-6)
    assert np.isnan(path.position_at(901)).all()
    lengths = [GEOD.geometry_length(path.line(to_m)) for to_m in (0, 255, np.nan, 5000)]
    assert lengths == pytest.approx([0, 255, 900, 900], abs=1)


def test_a_valley_across_the_grid_is_not_lengthened_by_its_cells():
    rows, columns = np.indices((200, 120))
    along, across = (2 * rows + columns) / math.sqrt(5), (2 * columns - rows - 10) / math.sqrt(5)
    (path,) = trace(1500 - 3 * along + 4 * np.abs(across), point(10, 10), max_length_m=1500)
    assert path.end == "length"
    assert (path.elevation_m[0] - path.elevation_m[-1]) / path.distance_m[-1] == pytest.approx(0.3, rel=0.02)


def test_a_polygons_path_starts_at_its_upper_edge():
    (path,) = trace(HILLSIDE, box(20, 10, 41, 31))
    assert path.position_at(0) == pytest.approx(np.ravel(lonlat(30, 10)), abs=1e-6)


def test_a_path_ends_at_water_and_keeps_the_climb_out_of_a_hollow():
    (path,) = trace(np.maximum(HILLSIDE, 600), point(30, 9))
    assert (path.distance_m[-1], path.end) == (pytest.approx(510), "water")
    dammed = open_book()
    dammed[80:85, 25:76] += 12
    (path,) = trace(dammed, point(50, 30))
    assert np.diff(path.elevation_m).max() > 1 and path.distance_m[-1] == pytest.approx(1090, abs=10)


def test_a_release_with_no_path_is_a_row_error():
    line = shapely.LineString([point(5, 5), point(9, 9)])
    paths = trace(np.maximum(HILLSIDE, 600), point(30, 500), None, line, point(30, 80), point(30, 9))
    assert [path.code for path in paths[:4]] == ["off_terrain", "missing", "invalid", "no_path"]
    with pytest.raises(InvalidInputError, match="does not overlap"):
        trace(HILLSIDE, point(30, 500))


def test_the_examples_slides_reach_the_plain(drainage):
    paths = trace_paths(drainage, read_features(example("releases.geojson")))
    assert len(paths) == 3
    for path in paths:
        assert (np.diff(path.distance_m) > 0).all() and path.elevation_m[0] - path.elevation_m[-1] > 400
