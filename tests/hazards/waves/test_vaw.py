"""The manual's equations give the recorded outputs of its spreadsheet."""

import numpy as np
import pytest

from runout.hazards.waves import manual
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.training.lab import read_gauges, read_maxima
from runout.hazards.waves.vaw import LAB_ERRORS, VAW
from tests.hazards.waves.cases import outputs_of, predict, scaled, slide, warned

ROCK = slide(20, 50_000, 10, 80, 1900, 45, 40)
DEEP = slide(58, 220_000, 12, 100, 1700, 40, 80, water_body="basin")
ICE = slide(32, 600_000, 40, 120, 500, 35, 100, water_body="basin")

ANSWERS = [
    (
        ROCK | {"distance_m": 300},
        {
            "impulse_product": 0.4143053,
            "wave_height_m": 10.98105,
            "wave_amplitude_m": 8.78484,
            "source_extent_m": 141.60641,
            "wave_period_s": 11.69764,
            "wave_height_at_distance_m": 8.66220,
            "wave_period_at_distance_s": 27.36685,
            "wave_speed_m_s": (9.81 * 48.78484) ** 0.5,
        },
    ),
    (
        ROCK | {"water_body": "basin", "distance_m": 300, "direction_deg": 20},
        {
            "source_extent_m": 89.15833,
            "wave_height_m": 8.14331 + 11.26834,
            "wave_amplitude_m": 8.14331,
            "wave_height_at_distance_m": 1.62761 + 2.50410,
            "wave_amplitude_at_distance_m": 2.91967,
            "wave_period_at_distance_s": 18.14542,
            "wave_speed_m_s": 0.95 * (9.81 * 48.14331) ** 0.5,
        },
    ),
    (
        DEEP,
        {"impulse_product": 0.6372646, "wave_height_m": 14.39590 + 22.71568, "wave_amplitude_m": 14.39590},
    ),
    (ICE, {"impulse_product": 0.4252025, "wave_height_m": 14.42436 + 23.26601, "wave_amplitude_m": 14.42436}),
]


@pytest.mark.parametrize(("inputs", "expected"), ANSWERS)
def test_answers_match_the_spreadsheet(client, inputs, expected):
    outputs = predict(client, inputs, model="vaw")["outputs"]
    assert {name: outputs[name] for name in expected} == pytest.approx(expected, rel=3e-6)


@pytest.mark.parametrize(
    ("inputs", "impulse", "distance", "direction", "expected", "within"),
    [
        (ROCK, 0.4143053, 0, 0, (8.14331, 11.26834, 5.02405), 1e-5),
        (ROCK, 0.4143053, 300, 20, (1.62761, 2.50410, 2.91967), 1e-5),
        (DEEP, 0.6372646, 0, 0, (14.39590, 22.71568, 10.08793), 1e-5),
        (ICE, 0.4252025, 0, 0, (14.42436, 23.26601, 11.41445), 1e-5),
        (ICE, 0.4252025, 730, 0, (2.8, 5.6, 7.4), 0.05),
        (ICE, 0.4252025, 1100, 80, (0.5, 0.9, 2.2), 0.05),
    ],
)
def test_both_crests_and_the_trough_of_a_basin_match(
    client, inputs, impulse, distance, direction, expected, within
):
    depth = inputs["water_depth_m"]
    numbers = (
        np.array([impulse]),
        inputs["slide_width_m"] / depth,
        manual.obliquity(inputs["impact_angle_deg"]),
    )
    travelled = np.maximum(distance / depth - manual.basin_extent(*numbers, direction), 0)
    amplitudes = manual.basin_decayed(manual.basin_source(*numbers), numbers[2], direction, travelled)
    assert depth * np.ravel(amplitudes) == pytest.approx(expected, abs=within)

    place = {"water_body": "basin", "distance_m": distance, "direction_deg": direction}
    outputs = predict(client, inputs | place, model="vaw")["outputs"]
    assert outputs["wave_height_at_distance_m"] == pytest.approx(sum(expected[:2]), abs=2 * within)
    assert outputs["wave_amplitude_at_distance_m"] == pytest.approx(max(expected[::2]), abs=within)


def test_lituya_bay_is_near_its_scale_model_and_its_trimline(client):
    answer = predict(client, scaled(3.18, 0.75, 6.6, depth=122, shore_slope_deg=45), model="vaw")
    assert answer["outputs"]["wave_amplitude_m"] == pytest.approx(161, abs=0.5)
    assert 524 < answer["outputs"]["runup_m"] < 1.25 * 524
    assert warned(answer) == {("out_of_range", "relative_amplitude_at_shore")}


def test_a_block_is_out_of_range(client):
    answer = predict(client, ROCK | {"slide_type": "block"}, model="vaw")
    assert not answer["in_range"]
    assert warned(answer) == {("out_of_range", "slide_type")}


def test_runup_in_a_basin_takes_the_larger_crest(client):
    place = {"water_body": "basin", "distance_m": 300, "direction_deg": -20, "shore_slope_deg": 30}
    outputs = predict(client, ROCK | place, model="vaw")["outputs"]
    assert outputs["runup_m"] == pytest.approx(2 * 2.91967 * np.exp(0.4 * 2.91967 / 40) * 3**0.2, rel=1e-5)
    assert outputs["manual_runup_m"] == outputs["runup_m"]


@pytest.mark.parametrize(("body", "kind"), LAB_ERRORS)
def test_the_bounds_are_the_manuals_errors_on_the_laboratory_tests(shared, body, kind):
    maxima, gauges = read_maxima(shared / "data"), read_gauges(shared / "data")
    gauges = gauges.where((gauges.columns["distance_over_source_extent"] > 1) | (body == "basin"))
    names = ("wave_height_m", "wave_amplitude_m", "wave_period_s", "wave_height_at_distance_m")
    for name, stated in list(zip(names, LAB_ERRORS[body, kind], strict=True))[3 if body == "basin" else 0 :]:
        tests = gauges if name == names[-1] else maxima
        chosen = WAVE_HEIGHT.chose({"water_body": body, "slide_type": kind}, tests.columns)
        tests = tests.where(chosen & ~np.isnan(tests.measured[name]))
        outputs, measured = outputs_of(VAW, tests.columns), tests.measured[name]
        below, above = np.quantile(np.log(measured / outputs[name]), [0.05, 0.95], method="weibull")
        assert (-below, above) == pytest.approx(stated, abs=0.005), name
        held = (outputs[f"{name}_low"] <= measured) & (measured <= outputs[f"{name}_high"])
        assert 0.88 <= held.mean() <= 0.98, name


def test_an_input_that_cannot_be_used_is_named(client):
    answer = predict(client, scaled(2, 0.3, 1, freeboard_m=5, direction_deg=30), model="vaw")
    assert warned(answer) == {("input_not_used", "freeboard_m"), ("input_not_used", "direction_deg")}
    assert answer["outputs"]["runup_m"] is answer["outputs"]["overtops"] is None


def test_the_crest_for_a_runup_inverts_the_runup():
    crests, slope = np.geomspace(1e-6, 50, 200), np.array(27.0)
    np.testing.assert_allclose(
        manual.amplitude_for_runup(manual.runup(crests, slope), slope), crests, rtol=1e-9
    )


def test_runup_below_the_manuals_slopes_errs_on_the_safe_side(shared):
    amplitude, measured, _ = np.loadtxt(shared / "data" / "waves" / "runup_synolakis.txt").T
    ratio = manual.runup(amplitude, np.degrees(np.arctan(1 / 19.85))) / measured
    assert np.median(ratio) > 1
    assert ratio.min() > 0.8
