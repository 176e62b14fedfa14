import numpy as np
import polars as pl
import pytest

from runout.core.errors import InvalidInputError
from runout.hazards.velocity.fields import MATERIAL

SPEED, AT_DISTANCE, ARRIVAL = "front_velocity_m_s", "velocity_at_distance_m_s", "arrival_time_s"
SIDES = ("", "_low", "_high")
FOOT = 800 / np.tan(np.radians(35))
PLAIN = [0, FOOT, 9000], [800, 0, 0]


def column(answer, name):
    return np.array([point[name] for point in answer.points])


def codes(answer):
    return {warning.code for warning in answer.warnings}


@pytest.mark.parametrize(
    ("block", "peak", "stop"),
    [({"rheology": "coulomb"}, 102.8, 4615), ({"turbulence_m_s2": 2000, "flow_depth_m": 1.5}, 26.1, 3300)],
)
def test_the_iseesnow_benchmark_is_met_within_two_percent(along, shared, block, peak, stop):
    survey = pl.read_csv(shared / "data/velocity/iseesnow_profile.csv")
    answer = along(survey["x_m"], survey["z_m"], release_distance_m=1195, friction_coefficient=0.4, **block)
    assert answer.outputs[SPEED] == pytest.approx(peak, rel=0.02)
    assert answer.outputs["stop_distance_m"] == pytest.approx(stop, rel=0.02)
    assert codes(answer) == {"block_runout", "no_spread"}


def test_a_coulomb_block_follows_the_energy_line(along):
    answer = along([0, 300, 700, 2000], [400, 0, 0, 0], friction_coefficient=0.5, rheology="coulomb")
    np.testing.assert_allclose(column(answer, AT_DISTANCE), np.sqrt(2 * 9.81 * np.array([0, 250, 50, 0])))
    assert column(answer, ARRIVAL)[1] == pytest.approx(np.sqrt(2 * 500 / (9.81 * 0.5)))
    assert (answer.outputs["stop_distance_m"], answer.outputs["drop_height_m"]) == pytest.approx((800, 400))


def test_a_voellmy_block_stops_where_its_equation_says(along):
    answer = along(
        [0, 3000, 9000], [4000, 0, 0], friction_coefficient=0.5, turbulence_m_s2=500, flow_depth_m=2
    )
    assert answer.outputs[SPEED] == pytest.approx(np.sqrt(1000 * 0.5))
    assert answer.outputs["runout_m"] == pytest.approx(3000 + 1000 / (2 * 9.81) * np.log(2))


@pytest.mark.parametrize(
    ("model", "material"), [("mobility", "rock"), ("mobility", None), ("scheidegger", "rock")]
)
@pytest.mark.parametrize("angle", [10, 35])
def test_a_straight_slope_above_a_plain_gives_the_single_answer(along, sweep, model, material, angle):
    foot = 800 / np.tan(np.radians(angle))
    distance = foot * np.array([0, 0.4, 1, 1.1, 1.6, 30])
    elevation = np.maximum(800 * (1 - distance / foot), 0)
    answer = along(distance, elevation, model, slide_volume_m3=5e6, material=material)
    single = sweep(model, material=material, slope_angle_deg=angle, distance_m=distance)
    for side in SIDES:
        for name in (SPEED, "runout_m"):
            assert answer.outputs[name + side] == pytest.approx(single[name + side][0])
        for name in (AT_DISTANCE, ARRIVAL):
            np.testing.assert_allclose(column(answer, name + side), single[name + side], rtol=1e-3)
    assert answer.in_range == (angle == 35)


def test_a_rough_survey_gives_nearly_what_the_smooth_ground_gives(along):
    distance = np.arange(0, 9000, 5.0)
    elevation = np.interp(distance, *PLAIN) + np.random.default_rng(0).normal(0, 1, len(distance))
    elevation[1] = elevation[0] + 2
    rough, smooth = along(distance, elevation, slide_volume_m3=5e6), along(*PLAIN, slide_volume_m3=5e6)
    for name in (SPEED, "runout_m"):
        assert rough.outputs[name] == pytest.approx(smooth.outputs[name], rel=0.03)


def test_the_slide_moves_at_every_point_short_of_its_stop_on_any_ground(along):
    random = np.random.default_rng(0)
    for _ in range(25):
        distance = np.cumsum(random.uniform(20, 500, 25))
        elevation = 3000 - np.cumsum(random.normal(np.linspace(120, -20, 25), 100))
        answer = along(distance, elevation, slide_volume_m3=10 ** random.uniform(4, 9))
        for reach, time in zip(SIDES, ("", "_high", "_low"), strict=True):
            passed = ~(distance > answer.outputs[f"stop_distance_m{reach}"])
            assert ((column(answer, AT_DISTANCE + reach) > 0) == passed)[1:].all()
            assert (np.isfinite(column(answer, ARRIVAL + time)) == passed).all()
            assert (np.diff(column(answer, ARRIVAL + time)[passed]) > 0).all()


def test_the_far_side_of_a_valley_stops_the_slide_sooner(along):
    valley = along([0, FOOT, FOOT + 200, FOOT + 1500], [800, 0, 0, 900], slide_volume_m3=5e6).outputs
    plain = along(*PLAIN, slide_volume_m3=5e6).outputs
    assert FOOT + 200 < valley["runout_m"] < plain["runout_m"]
    assert valley["drop_height_m"] / valley["runout_m"] == pytest.approx(800 / plain["runout_m"])


def test_a_survey_that_ends_too_soon_has_no_stop_and_says_so(along):
    answer = along([0, FOOT, FOOT + 100], [800, 0, 0], slide_volume_m3=5e6)
    assert np.isnan(answer.outputs["stop_distance_m"])
    assert answer.points[-1][AT_DISTANCE] > 0
    assert codes(answer) == {"leaves_profile"}


def test_ground_above_the_release_takes_no_part(along):
    longer = along([0, 500, 500 + FOOT, 9500], [1000, 800, 0, 0], slide_volume_m3=5e6, release_distance_m=500)
    plain = along(*PLAIN, slide_volume_m3=5e6).outputs
    assert longer.outputs["stop_distance_m"] == pytest.approx(500 + plain["runout_m"])
    np.testing.assert_array_equal(column(longer, ARRIVAL)[:2], [np.nan, 0])


def test_a_flat_crest_does_not_make_the_slope_below_look_safe(along):
    answer = along([0, 400, 400 + FOOT, 9000], [800, 800, 0, 0], slide_volume_m3=5e6)
    assert answer.outputs["runout_m"] > 400 + FOOT
    assert "gentle_start" in codes(answer)


@pytest.mark.parametrize(
    ("ground", "inputs", "words"),
    [
        (PLAIN, {}, "slide_volume_m3: A value is required"),
        (PLAIN, {"friction_coefficient": 0.3}, "slide_volume_m3: A value is required"),
        (PLAIN, {"friction_coefficient": 0.8, "rheology": "coulomb"}, "holds the block at the release"),
        (PLAIN, {"slide_volume_m3": 1e6, "rheology": "coulomb", "flow_depth_m": 2}, "has no drag"),
        (PLAIN, {"slide_volume_m3": 1e6, "release_distance_m": 9000}, "is not on the survey"),
        (([0, 500, 900], [0, 10, 400]), {"slide_volume_m3": 1e6}, "Survey from the top down"),
    ],
)
def test_a_question_that_the_ground_contradicts_is_refused(along, ground, inputs, words):
    with pytest.raises(InvalidInputError, match=words):
        along(*ground, **inputs)


def test_a_surveyed_cliff_gives_the_single_answers_free_fall(along, ask):
    foot = 500 / np.tan(np.radians(80))
    answer = along(np.array([0, foot, 5000]), np.array([500.0, 0, 0]), slide_volume_m3=1000, material="rock")
    single = ask(slide_volume_m3=1000, drop_height_m=500, slope_angle_deg=80)
    assert answer.outputs[SPEED] == pytest.approx(single[SPEED])
    assert answer.outputs[SPEED] > 85


@pytest.mark.parametrize("material", MATERIAL.labels)
def test_each_material_runs_as_far_and_as_fast_along_a_survey_as_in_a_single_request(along, ask, material):
    answer = along([0, 100, 2000], [100, 0, 0], slide_volume_m3=5000, material=material)
    single = ask(slide_volume_m3=5000, drop_height_m=100, slope_angle_deg=45, material=material)
    for name in (SPEED, f"{SPEED}_high", "runout_m", "runout_m_high"):
        assert answer.outputs[name] == pytest.approx(single[name])
    assert answer.in_range
    assert not answer.warnings


def test_a_block_of_wet_material_has_more_drag(along):
    rock, flow = (
        along(*PLAIN, slide_volume_m3=1e5, friction_coefficient=0.3, material=material).outputs[SPEED]
        for material in ("rock", "debris_flow")
    )
    assert flow / rock == pytest.approx((450 / 1000) ** 0.5, rel=0.01)


@pytest.mark.parametrize("elevation", [[1500, 900, 880], [1.5, 0.9, 0.88]])
@pytest.mark.parametrize(
    "inputs",
    [{"slide_volume_m3": 2e6}, {"slide_volume_m3": 50}, {"friction_coefficient": 0.3, "rheology": "coulomb"}],
)
def test_a_survey_typed_in_kilometres_is_out_of_range(along, elevation, inputs):
    answer = along([0, 0.8, 5], elevation, **inputs)
    assert not answer.in_range
    assert any("not kilometres" in warning.message for warning in answer.warnings)


def test_a_long_survey_with_only_its_distances_in_kilometres_is_out_of_range(along):
    assert not along([0, 2, 15], [1500, 900, 880], slide_volume_m3=2000).in_range
