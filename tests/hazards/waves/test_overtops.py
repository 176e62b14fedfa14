"""A dam is cleared only where the evidence carries it, whichever model answers."""

import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.slide import SLIDE_TO_WAVE
from tests.hazards.waves.cases import ordinary_slides, outputs_of, predict, slide, warned

TASKS = pytest.mark.parametrize("task", [WAVE_HEIGHT, SLIDE_TO_WAVE], ids=lambda task: task.name)
MODELS = pytest.mark.parametrize("model", ["flume", "vaw"])
BODIES = pytest.mark.parametrize("body", ["channel", "basin", "lake"])
NO, POSSIBLY, YES = range(3)

# The learned wave is far lower than the manual's here.
SLOW_SLIDE = slide(30, 780_000, 23, 172, 1700, 45, 74, distance_m=900, shore_slope_deg=27, freeboard_m=33)
LITUYA = slide(110, 30.6e6, 92, 823, 1610, 45, 122, distance_m=1350, shore_slope_deg=45)


def sampled(client, inputs):
    reply = client.post("/v1/uncertainty/wave-height", params={"output": "runup_m"}, json=inputs)
    assert reply.status_code == 200, reply.text
    return reply.json()


@TASKS
@MODELS
@pytest.mark.parametrize("body", ["channel", "lake"])
def test_a_dam_is_not_cleared_while_the_upper_bound_passes_its_freeboard(client, task, model, body):
    def ask(**inputs):
        return predict(client, task.example | {"water_body": body} | inputs, task.name, model=model)[
            "outputs"
        ]

    best, high = ask()["runup_m"], ask()["runup_m_high"]
    # Over an unknown friction, the probability can stay above 0.05 a little beyond the bound.
    clear = 1.05 if task.name == "slide-to-wave" else 1.01
    freeboards = (0.99 * best, 1.01 * best, 0.99 * high, clear * high)
    assert [ask(freeboard_m=each)["overtops"] for each in freeboards] == ["yes", "possibly", "possibly", "no"]


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_dam_that_the_manual_overtops_is_not_cleared_at_any_level(client, level):
    answer = predict(client, SLOW_SLIDE, level=level)
    outputs = answer["outputs"]
    assert answer["in_range"]
    assert outputs["manual_runup_m"] == pytest.approx(41.7, abs=0.05)
    assert outputs["overtops"] == "possibly"
    assert outputs["overtopping_probability"] > 0.05


@MODELS
@BODIES
@pytest.mark.parametrize("freeboard", [500, 5000])
def test_lituya_bay_is_never_cleared(client, model, body, freeboard):
    at_rest = {name: value for name, value in LITUYA.items() if not name.startswith("impact")}
    at_rest |= {"drop_height_m": 610, "slope_angle_deg": 45, "water_body": body, "freeboard_m": freeboard}
    answer = predict(client, at_rest, "slide-to-wave", model=model)
    assert not answer["in_range"]
    assert answer["outputs"]["overtops"] == "possibly"
    assert answer["outputs"]["overtopping_probability"] >= 0.05


@TASKS
@MODELS
@BODIES
@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_over_ordinary_cases_each_verdict_agrees_with_its_evidence(catalog, task, model, body, level):
    columns = ordinary_slides(1000, body)
    columns["slope_angle_deg"] = columns["impact_angle_deg"]
    columns["drop_height_m"] = columns["impact_velocity_m_s"] ** 2 / 9.81
    scored = score(task, catalog.model(task, model), columns, level)
    outputs, freeboard = scored.outputs, columns["freeboard_m"]
    verdict, probability = outputs["overtops"], outputs["overtopping_probability"]
    assert set(verdict) == {NO, POSSIBLY, YES}
    supported = scored.findings.in_range & (outputs["manual_runup_m"] < freeboard)
    assert (supported & (outputs["runup_m_high"] < freeboard) & (probability < 0.05))[verdict == NO].all()
    np.testing.assert_array_equal(verdict == YES, outputs["runup_m"] > freeboard)
    assert probability[verdict == YES].min() >= 0.5 >= probability[verdict == POSSIBLY].max()
    assert probability.min() >= 0.01
    if level <= 0.9:
        assert probability[verdict == POSSIBLY].min() >= 0.05


@BODIES
def test_most_ordinary_cases_are_in_range_and_dense_rock_is_judged_by_its_mass(catalog, body):
    model, columns = catalog.model(WAVE_HEIGHT), ordinary_slides(1000, body)
    mass = columns["slide_volume_m3"] * columns["slide_density_kg_m3"]
    bulked, intact = (
        score(
            WAVE_HEIGHT,
            model,
            columns | {"slide_density_kg_m3": np.full(1000, density), "slide_volume_m3": mass / density},
        )
        for density in (1600.0, 2900.0)
    )
    assert intact.findings.in_range.mean() > 0.6
    np.testing.assert_array_equal(intact.findings.in_range, bulked.findings.in_range)
    np.testing.assert_allclose(intact.matrix, bulked.matrix, rtol=1e-5)


@pytest.mark.parametrize("density", [300, 7800])
def test_a_slide_lighter_than_any_tested_or_denser_than_rock_is_flagged(client, density):
    answer = predict(client, WAVE_HEIGHT.example | {"slide_density_kg_m3": density})
    assert warned(answer) == {("out_of_range", "slide_density_kg_m3")}


@BODIES
def test_the_manuals_runup_is_that_of_vaw_and_lies_within_the_bounds(catalog, body):
    columns = ordinary_slides(1000, body)
    own, published = (outputs_of(catalog.model(WAVE_HEIGHT, name), columns) for name in ("flume", "vaw"))
    np.testing.assert_allclose(own["manual_runup_m"], published["manual_runup_m"])
    assert (own["runup_m_low"] < own["manual_runup_m"] * (1 + 1e-9)).all()
    assert (own["runup_m_high"] > own["manual_runup_m"] * (1 - 1e-9)).all()


@pytest.mark.parametrize(
    ("inputs", "cleared"),
    [(SLOW_SLIDE, False), (LITUYA | {"freeboard_m": 2000}, False), (SLOW_SLIDE | {"freeboard_m": 90}, True)],
    ids=["under the manual's run-up", "out of range", "far above both"],
)
def test_sampling_clears_a_dam_only_where_a_prediction_does(client, inputs, cleared):
    assert sampled(client, inputs)["classes"]["overtops"]["no"] == pytest.approx(float(cleared), abs=0.005)


@pytest.mark.parametrize("freeboard", [6, 10, 14, 20, 26])
def test_sampling_a_lake_gives_the_predictions_own_median_and_probability(client, freeboard):
    inputs = WAVE_HEIGHT.example | {"water_body": "lake", "freeboard_m": freeboard}
    single, answer = predict(client, inputs)["outputs"], sampled(client, inputs)
    assert answer["outputs"]["runup_m"]["median"] == pytest.approx(single["runup_m"], rel=0.005)
    assert answer["classes"]["overtops"]["yes"] == pytest.approx(single["overtopping_probability"], abs=0.005)


@MODELS
@BODIES
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"slide_volume_m3": 5e7, "impact_velocity_m_s": 80, "water_depth_m": 5}, "too large for this depth"),
        ({"slide_thickness_m": 500, "impact_velocity_m_s": 0.5}, "buries the water"),
        (slide(200, 5e9, 500, 2000, 1700, 45, 700) | {"distance_m": 1000}, "highest ever observed"),
    ],
)
def test_a_case_that_no_trend_covers_is_refused(client, model, body, changes, cause):
    inputs = WAVE_HEIGHT.example | changes | {"water_body": body}
    reply = client.post("/v1/predict/wave-height", params={"model": model}, json=inputs)
    assert reply.status_code == 422
    assert cause in reply.text
