"""From a slide at rest to overtopping."""

import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.waves.slide import SLIDE_TO_WAVE
from tests.hazards.waves.cases import ordinary_slides, predict, random_slides, warned

EXAMPLE = SLIDE_TO_WAVE.example | {"water_body": "channel"}


def chain(client, model=None, **changes):
    return predict(client, EXAMPLE | changes, "slide-to-wave", model=model)


@pytest.mark.parametrize("model", ["flume", "vaw"])
def test_a_known_friction_gives_the_manuals_speed_and_that_speeds_wave(client, model):
    outputs = chain(client, model, drop_height_m=110, slope_angle_deg=35, bed_friction_angle_deg=20)[
        "outputs"
    ]
    speed = outputs["impact_velocity_m_s"]
    assert speed == pytest.approx(32.2, abs=0.05)
    shared = {
        name: value for name, value in EXAMPLE.items() if name not in ("drop_height_m", "slope_angle_deg")
    }
    direct = predict(client, shared | {"impact_velocity_m_s": speed, "impact_angle_deg": 35}, model=model)[
        "outputs"
    ]
    assert {name: outputs[name] for name in direct} == pytest.approx(direct, abs=1e-4)


def test_the_same_question_gets_the_same_answer(client):
    assert chain(client)["outputs"] == chain(client)["outputs"]


@pytest.mark.parametrize(
    "changes",
    [{}, {"slope_angle_deg": 32}, {"slope_angle_deg": 60}, {"water_body": "basin"}, {"slide_type": "block"}],
    ids=str,
)
def test_bounds_and_overtopping_match_a_fine_grid_of_frictions_and_errors(catalog, changes):
    model, inputs = catalog.model(SLIDE_TO_WAVE), EXAMPLE | changes
    shares, errors = (grid.ravel() for grid in np.meshgrid(*[(np.arange(100) + 0.5) / 100] * 2))
    columns = {
        name: np.repeat(value, len(shares)) for name, value in SLIDE_TO_WAVE.columns_of(inputs).items()
    }
    columns["bed_friction_angle_deg"] = 15 + shares * (min(35, inputs["slope_angle_deg"]) - 15)
    grid = score(SLIDE_TO_WAVE, model, columns, np.abs(2 * errors - 1)).outputs
    runups = np.where(errors < 0.5, grid["runup_m_low"], grid["runup_m_high"])

    [outputs] = score(
        SLIDE_TO_WAVE, model, SLIDE_TO_WAVE.columns_of(inputs | {"freeboard_m": np.quantile(runups, 0.8)})
    ).rows()
    assert outputs["overtopping_probability"] == pytest.approx(0.2, abs=0.02)
    assert np.mean(runups > outputs["runup_m_high"]) == pytest.approx(0.05, abs=0.02)
    assert np.mean(runups < outputs["runup_m_low"]) == pytest.approx(0.05, abs=0.02)


def test_an_unknown_friction_widens_the_manuals_bounds_too(client):
    unknown, known = (chain(client, "vaw", bed_friction_angle_deg=angle)["outputs"] for angle in (None, 25))
    assert unknown["runup_m"] == pytest.approx(known["runup_m"])
    assert unknown["runup_m_low"] < known["runup_m_low"] < known["runup_m_high"] < unknown["runup_m_high"]


def test_a_runup_above_the_slides_drop_is_flagged(client):
    answer = chain(client, drop_height_m=12, slide_thickness_m=60, slide_volume_m3=700_000)
    assert answer["outputs"]["runup_m"] > 12
    assert ("out_of_range", "drop_height_m") in warned(answer)


def test_a_gentle_slope_still_makes_a_wave_and_is_flagged(client):
    answer = chain(client, slope_angle_deg=10)
    assert answer["outputs"]["wave_height_m_low"] > 0
    assert ("out_of_range", "slope_angle_deg") in warned(answer)


def test_a_friction_that_holds_the_slide_is_refused(client):
    reply = client.post("/v1/predict/slide-to-wave", json=EXAMPLE | {"bed_friction_angle_deg": 40})
    assert reply.status_code == 422
    assert "bed_friction_angle_deg" in reply.json()["detail"]


@pytest.mark.parametrize("side", ["_low", "_high"])
def test_the_widened_bounds_still_describe_one_wave(catalog, side):
    random = np.random.default_rng(0)
    columns = random_slides(500, 3) | {
        "drop_height_m": 10 ** random.uniform(1.3, 3, 500),
        "slope_angle_deg": random.uniform(20, 80, 500),
    }
    outputs = score(SLIDE_TO_WAVE, catalog.model(SLIDE_TO_WAVE), columns).outputs
    height, amplitude, there, crest = (
        outputs[f"wave_{name}_m{side}"]
        for name in ("height", "amplitude", "height_at_distance", "amplitude_at_distance")
    )
    for smaller, larger in ((amplitude, height), (there, height), (crest, amplitude)):
        assert np.isfinite(smaller).mean() > 0.8
        assert not (smaller > larger).any()


def slides_at_rest(size):
    random = np.random.default_rng(0)
    return ordinary_slides(size, "channel") | {
        "water_body": random.integers(3, size=size).astype(float),
        "drop_height_m": 10 ** random.uniform(2, 3, size),
        "slope_angle_deg": random.uniform(25, 55, size),
    }


@pytest.mark.parametrize("name", ["flume", "vaw"])
def test_a_lower_level_clears_no_further_dam(catalog, name):
    model, columns = catalog.model(SLIDE_TO_WAVE, name), slides_at_rest(400)
    high = score(SLIDE_TO_WAVE, model, columns).outputs["runup_m_high"]
    columns["freeboard_m"] = np.nan_to_num(high, nan=1) * np.resize([0.99, 1.2], 400)
    usual, lower = (score(SLIDE_TO_WAVE, model, columns, level).outputs for level in (0.9, 0.5))
    assert (usual["overtops"] == 0).sum() > 20
    for output in ("overtops", "overtopping_probability"):
        np.testing.assert_allclose(lower[output], usual[output])


def test_the_probability_is_never_lowered_to_clear_a_dam(catalog):
    model, columns = catalog.model(SLIDE_TO_WAVE), slides_at_rest(400)
    high = score(SLIDE_TO_WAVE, model, columns).outputs["runup_m_high"]
    under, over = (
        score(SLIDE_TO_WAVE, model, columns | {"freeboard_m": np.nan_to_num(high, nan=1) * share}).outputs
        for share in (0.9999, 1.0001)
    )
    doubtful = under["overtopping_probability"] > 0.052
    assert doubtful.sum() > 20
    assert (over["overtops"][doubtful] == 1).all()


def test_a_slide_at_the_edge_of_refusal_has_a_probability_or_no_answer(catalog):
    case = EXAMPLE | {"slide_thickness_m": 40, "slide_volume_m3": 2e6, "slope_angle_deg": 30}
    columns = SLIDE_TO_WAVE.columns_of(*(case | {"drop_height_m": drop} for drop in range(300, 1500, 2)))
    scored = score(SLIDE_TO_WAVE, catalog.model(SLIDE_TO_WAVE), columns)
    refused = scored.findings.refused
    assert 0 < refused.mean() < 1
    assert np.isfinite(scored.outputs["overtopping_probability"][~refused]).all()
