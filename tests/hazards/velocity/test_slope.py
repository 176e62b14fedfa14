import numpy as np
import pytest
from scipy.stats import norm

SPEED, RUNOUT = "front_velocity_m_s", "runout_m"
AT_DISTANCE, ARRIVAL = "velocity_at_distance_m_s", "arrival_time_s"
both_models = pytest.mark.parametrize("model", ["mobility", "scheidegger"])


def test_scheidegger_gives_his_published_ratio(ask):
    # log10(H/L) = 0.62419 - 0.15666 * 8 = -0.62909
    answer = ask(model="scheidegger", slide_volume_m3=1e8, drop_height_m=1000, slope_angle_deg=40)
    assert answer[RUNOUT] == pytest.approx(1000 * 10**0.62909)


def test_a_small_slide_into_a_lake_is_far_slower_than_the_wave_manuals_block(ask):
    """Why slide-to-wave does not use this speed: the manual's sliding block gives 32 m/s."""
    case = {"slide_volume_m3": 5e4, "drop_height_m": 110, "slope_angle_deg": 35}
    # 0.55 is the H/L of a line through the catalogue's events alone.
    assert ask(**case, friction_coefficient=0.55)[SPEED] == pytest.approx(14, abs=0.5)
    assert ask(**case)[f"{SPEED}_high"] < 32


def test_the_runout_on_a_steep_slope_is_the_learned_law_untouched(ask):
    steep, cliff = ask(slope_angle_deg=45), ask(slope_angle_deg=90)
    for key in (RUNOUT, "runout_m_low", "runout_m_high"):
        assert steep[key] == pytest.approx(cliff[key])
    assert not steep["warnings"]


@both_models
@pytest.mark.parametrize("angle", [8, 35, 90])
@pytest.mark.parametrize(("reach", "time"), [("", ""), ("_low", "_high"), ("_high", "_low")])
def test_the_slide_comes_to_rest_exactly_at_its_runout(ask, model, angle, reach, time):
    runout = ask(model=model, slope_angle_deg=angle)[RUNOUT + reach]
    before = ask(model=model, slope_angle_deg=angle, distance_m=runout * 0.99999)
    beyond = ask(model=model, slope_angle_deg=angle, distance_m=runout * 1.00001)
    assert 0 < before[AT_DISTANCE + reach] < 0.05 * before[SPEED]
    assert before[ARRIVAL + time] > 0
    assert beyond[AT_DISTANCE + reach] == 0
    assert np.isnan(beyond[ARRIVAL + time])


def test_a_place_beyond_the_median_runout_is_not_called_safe(ask):
    answer = ask(distance_m=ask()[RUNOUT] * 1.2)
    assert "beyond_runout" in answer["warnings"]
    assert answer[f"{AT_DISTANCE}_high"] > 0
    assert answer[f"{ARRIVAL}_low"] > 0


def test_arrival_time_is_the_integral_of_the_speeds_on_the_way(ask, sweep):
    distance = np.linspace(0, 1, 4001) ** 2 * ask()[RUNOUT] * 0.95
    outputs, foot = sweep(distance_m=distance), 800 / np.tan(np.radians(35))
    path = np.minimum(distance, foot) / np.cos(np.radians(35)) + np.maximum(distance - foot, 0)
    speed = outputs[AT_DISTANCE]
    integral = np.cumsum(2 * np.diff(path) / (speed[1:] + speed[:-1]))
    np.testing.assert_allclose(outputs[ARRIVAL][1:], integral, rtol=1e-4)
    assert speed.max() == pytest.approx(outputs[SPEED][0], rel=1e-3)


def test_without_a_distance_only_its_own_outputs_are_null(sweep):
    outputs = sweep(distance_m=[np.nan, 500])
    for name, values in outputs.items():
        assert np.isnan(values).tolist() == [name.startswith((AT_DISTANCE, ARRIVAL)), False], name


@both_models
def test_no_slope_is_too_gentle_to_be_given_a_speed(sweep, model):
    angle = np.linspace(0.5, 60, 2000)
    outputs = sweep(model=model, level=0.999, slope_angle_deg=angle)
    assert (outputs[f"{SPEED}_low"] > 0).all()
    assert (outputs["runout_m_low"] > 800 / np.tan(np.radians(angle))).all()
    growth = np.diff(np.log(outputs[SPEED]))
    assert ((growth > 0) & (growth < 0.03)).all(), "the speed rises with the slope, and never jumps"


def test_a_slope_below_the_travel_angle_is_flagged(ask):
    answer = ask(slope_angle_deg=12)
    assert "gentle_slope" in answer["warnings"]
    assert not answer["in_range"]


def test_a_friction_that_holds_the_slide_is_refused_by_name(ask):
    [error] = ask(friction_coefficient=0.8)["errors"]
    assert error.field == "friction_coefficient"
    assert "0.7" in error.message


def test_each_parameter_that_is_given_takes_its_spread_out_of_the_bounds(ask):
    given, widths = {}, []
    for more in ({}, {"flow_depth_m": 8.5}, {"turbulence_m_s2": 1000}, {"friction_coefficient": 0.3}):
        given |= more
        answer = ask(**given)
        widths.append(answer[f"{SPEED}_high"] - answer[f"{SPEED}_low"])
    assert widths[0] > widths[1] > widths[2] > widths[3] == 0
    assert answer["warnings"] == {"no_spread"}
    assert answer[RUNOUT] == ask()[RUNOUT]


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize(("volume", "angle"), [(1e6, 55), (1e8, 35), (1e7, 12)])
def test_bounds_hold_the_share_of_sampled_slides_that_they_claim(ask, level, volume, angle):
    """Samples Scheidegger's log-normal runout and the stated spreads of turbulence and depth."""
    mobility, turbulence, depth = np.random.default_rng(0).standard_normal((3, 100_000))
    slope = np.radians(angle)
    by_law = np.log(np.tan(slope) / 10 ** (0.62419 - 0.15666 * np.log10(volume) - 0.226 * mobility))
    friction = np.tan(slope) / np.exp(np.maximum(by_law, -0.35 * norm.logsf(mobility)))
    drag = 1000 * np.where(turbulence < 0, 10, 2) ** (turbulence / 1.645)
    drag *= 0.05 * np.cbrt(volume) * 2 ** (depth / 1.645)
    terminal = drag * (np.sin(slope) - friction * np.cos(slope))
    speed = np.sqrt(terminal * (1 - np.exp(-2 * 9.81 * 800 / np.sin(slope) / drag)))

    answer = ask(model="scheidegger", level=level, slide_volume_m3=volume, slope_angle_deg=angle)
    assert np.mean(speed > answer[f"{SPEED}_high"]) <= (1 - level) / 2 + 0.005
    inside = (answer[f"{SPEED}_low"] <= speed) & (speed <= answer[f"{SPEED}_high"])
    assert inside.mean() == pytest.approx(level, abs=0.05)


@both_models
def test_bounds_are_finite_and_nested_at_every_level(sweep, model):
    levels = np.concatenate([[1e-12], np.linspace(0.01, 0.99, 50), [1 - 1e-6, 1 - 1e-12]])
    outputs = sweep(model=model, level=levels, drop_height_m=np.full(len(levels), 800))
    for name in (SPEED, RUNOUT):
        assert (np.diff(outputs[f"{name}_high"]) > 0).all()
        assert (np.diff(outputs[f"{name}_low"]) < 0).all()
        assert outputs[f"{name}_low"][-1] > 0
        assert outputs[f"{name}_high"][0] == pytest.approx(outputs[name][0])


def test_a_rock_that_falls_from_a_cliff_nears_the_speed_of_a_free_fall(ask):
    fall = {"slide_volume_m3": 2000, "drop_height_m": 500, "slope_angle_deg": 85, "distance_m": 100}
    answer, free_fall = ask(**fall), (2 * 9.81 * 500) ** 0.5
    assert 0.9 * free_fall < answer[SPEED] < answer[f"{SPEED}_high"] < free_fall
    assert answer["warnings"] == {"airborne"}
    assert ask(**fall, turbulence_m_s2=1000)[SPEED] < 0.25 * free_fall


def test_speed_rises_without_a_step_as_a_slope_becomes_a_cliff(sweep):
    angles = np.linspace(58, 90, 641)
    outputs = sweep(slide_volume_m3=1e5, drop_height_m=500, slope_angle_deg=angles)
    for side in ("", "_low", "_high"):
        steps = np.diff(np.log(outputs[SPEED + side]))
        assert 0 < steps.min() < steps.max() < 0.02


def test_a_distance_typed_in_kilometres_is_out_of_range(ask):
    assert not ask(distance_m=1.2)["in_range"]
    assert ask(distance_m=1200)["in_range"]
    assert ask(distance_m=0)["in_range"]


def test_a_runout_shorter_than_the_slide_itself_is_out_of_range(ask):
    assert not ask(slide_volume_m3=1e10, drop_height_m=40)["in_range"]
    assert ask(slide_volume_m3=2.7e8, drop_height_m=400, slope_angle_deg=22)["in_range"]
