from hypothesis import given
from hypothesis import strategies as st

from runout.store.cells import Box, cells_at, runs_over

longitudes, latitudes = st.floats(-180, 180), st.floats(-90, 90)


@given(
    st.tuples(longitudes, longitudes, longitudes),
    st.tuples(latitudes, latitudes, latitudes),
    st.integers(0, 2),
)
def test_a_position_in_a_box_is_in_exactly_one_of_its_runs(xs, ys, turn):
    # Turning the three longitudes round the globe puts the antimeridian inside the box.
    west, longitude, east = (sorted(xs) * 2)[turn : turn + 3]
    south, latitude, north = sorted(ys)
    if turn and west == east:
        longitude = west
    cell = cells_at(longitude, latitude)
    assert sum(first <= cell <= last for first, last in runs_over(Box(west, south, east, north))) == 1


def test_a_small_box_is_covered_closely_even_where_the_hemispheres_meet():
    box = Box(-0.1, -0.1, 0.1, 0.1)
    covered = sum(last - first + 1 for first, last in runs_over(box)) / 2**62 * 360 * 180
    assert 1 <= covered / 0.2**2 < 4
