"""`POST /v1/uncertainty/{task}`."""

import pytest

from runout.hazards import all_tasks
from runout.hazards.waves.height import WAVE_HEIGHT

EXAMPLE = WAVE_HEIGHT.example
RANGES = EXAMPLE | {"impact_velocity_m_s": {"min": 25, "max": 45}}


def ask(client, body, task="wave-height", route="uncertainty", **options):
    reply = client.post(f"/v1/{route}/{task}", params=options, json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.mark.parametrize("task", all_tasks(), ids=lambda task: task.name)
def test_the_documented_example_works_for_every_model(client, catalog, task):
    operation = client.get("/openapi.json").json()["paths"][f"/v1/uncertainty/{task.name}"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    ranged = {name for name, value in example.items() if isinstance(value, dict)}
    assert ranged
    for model in catalog.models(task):
        answer = ask(client, example, task.name, model=model, samples=64)
        assert set(answer["outputs"]) | set(answer["classes"]) == {output.name for output in task.outputs}
        assert {index["factor"] for index in answer["sobol"]} == ranged | {"model_error"}
        for probabilities in filter(None, answer["classes"].values()):
            assert sum(probabilities.values()) == pytest.approx(1, abs=1e-3)


def test_with_no_range_it_gives_the_predictions_own_bounds_and_odds(client):
    single = ask(client, EXAMPLE, route="predict")["outputs"]
    answer = ask(client, EXAMPLE, output="runup_m", threshold=EXAMPLE["freeboard_m"])
    runup = answer["outputs"]["runup_m"]
    expected = [single[f"runup_m{side}"] for side in ("_low", "", "_high")]
    assert [runup["low"], runup["median"], runup["high"]] == pytest.approx(expected, rel=0.005)
    odds = answer["exceedance_probability"], answer["classes"]["overtops"]["yes"]
    assert odds == pytest.approx([single["overtopping_probability"]] * 2, abs=0.005)


def test_a_threshold_for_no_named_output_meets_the_headline(client, catalog):
    example = catalog.task("slide-to-wave").example
    runup = ask(client, example, "slide-to-wave", "predict")["outputs"]["runup_m"]
    unnamed = ask(client, example, "slide-to-wave", samples=256, threshold=runup)
    named = ask(client, example, "slide-to-wave", samples=256, threshold=runup, output="runup_m")
    assert unnamed["output"] == "runup_m"
    assert 0.2 < unnamed["exceedance_probability"] == named["exceedance_probability"] < 0.8
    assert "output_assumed" in {warning["code"] for warning in unnamed["warnings"]}


@pytest.mark.parametrize(
    ("task", "changes", "threshold"),
    [
        pytest.param("front-velocity", {}, 1500, id="a runout, where the headline is a speed"),
        pytest.param("wave-height", {"shore_slope_deg": None, "freeboard_m": None}, 8, id="no run-up"),
        pytest.param("risk-grade-postfire", {}, 50, id="a percentage or a rain intensity"),
    ],
)
def test_a_threshold_whose_output_is_in_doubt_is_refused(client, catalog, task, changes, threshold):
    body = catalog.task(task).example | changes
    reply = client.post(f"/v1/uncertainty/{task}", params={"samples": 64, "threshold": threshold}, json=body)
    assert reply.status_code == 422
    assert "Say which output the threshold is for" in reply.json()["detail"]


def test_a_slide_that_stops_short_counts_as_later_than_any_time(client, catalog):
    example = catalog.task("front-velocity").example
    median_runout = ask(client, example, "front-velocity", samples=1024)["outputs"]["runout_m"]["median"]
    body = example | {"distance_m": median_runout}
    answer = ask(client, body, "front-velocity", samples=1024, output="arrival_time_s", threshold=1e6)
    assert answer["reach_probability"] == pytest.approx(0.5, abs=0.02)
    assert answer["exceedance_probability"] == pytest.approx(1 - answer["reach_probability"])
    assert ask(client, example | {"distance_m": 9e4}, "front-velocity")["reach_probability"] == 0
    assert ask(client, example | {"distance_m": None}, "front-velocity")["reach_probability"] is None


def test_a_size_class_moves_with_the_sampled_volume(client, catalog):
    answer = ask(client, catalog.task("debris-flow-volume").example, "debris-flow-volume", threshold=1e5)
    sizes = answer["classes"]["size_class"]
    assert 0 < sizes["large"] + sizes["giant"] == pytest.approx(answer["exceedance_probability"])
    assert sum(probability > 0 for probability in sizes.values()) > 1


def test_a_grades_odds_are_the_models_own(client, catalog):
    example = catalog.task("risk-grade").example
    single = ask(client, example, "risk-grade", "predict")["outputs"]
    grades = ask(client, example, "risk-grade", samples=64)["classes"]["risk_grade"]
    assert grades == pytest.approx({grade: single[f"probability_{grade}"] for grade in grades})


def test_a_choice_may_be_uncertain_too(client):
    answer = ask(
        client, EXAMPLE | {"water_body": {"channel": 1, "basin": 1}}, output="runup_m", sensitivity="log"
    )
    shares = {index["factor"]: index["total"] for index in answer["sobol"]}
    assert shares["water_body"] > 0.3
    assert answer["one_at_a_time"][0]["values"] == ["channel", "basin"]


def test_a_seed_fixes_the_answer(client):
    first, again, other = (ask(client, RANGES, samples=128, seed=seed)["outputs"] for seed in (5, 5, 6))
    assert first == again != other


def test_the_answer_is_recorded_and_can_be_fetched_again(client):
    answer = ask(client, RANGES | {"site_id": "007"}, samples=64, scenario="fast")
    record = client.get(f"/v1/requests/{answer['id']}").json()
    assert (record["kind"], record["model"], record["scenario"]) == ("uncertainty", "flume", "fast")
    assert record["inputs"] == RANGES | {"site_id": "007"}
    assert client.get(f"/v1/requests/{answer['id']}/result").json() == answer


def test_a_normal_that_reaches_below_zero_is_cut_with_a_warning(client):
    body = EXAMPLE | {"slide_thickness_m": {"distribution": "normal", "mean": 10, "sd": 10}}
    assert "16% of slide_thickness_m is impossible" in str(ask(client, body, samples=64)["warnings"])


@pytest.mark.parametrize(
    ("changes", "options", "said"),
    [
        (
            {"water_depth_m": {"min": 50, "max": 40}},
            {},
            "water_depth_m: An object is not allowed. Its min, 50,",
        ),
        ({"water_depth_m": {"min": -5, "max": 40}}, {}, "water_depth_m.min: -5 is not possible"),
        ({"water_depth_m": {"min": "5", "max": 40}}, {}, 'water_depth_m.min: "5" is not a number'),
        ({"water_depth_m": {"mean": 40, "sd": 4}}, {}, '"uniform", give min, max; it has mean, sd'),
        ({"water_depth_m": {"low": 5, "max": 40}}, {}, "water_depth_m.low: No such name"),
        ({"water_depth_m": {"distribution": "normal", "mean": 4, "sd": 1, "min": 90}}, {}, "Almost none"),
        ({"water_depth_m": [30, 50]}, {}, 'Write a range as {"min"'),
        ({"water_depth_m": True}, {}, "water_depth_m: true is not a number"),
        ({"water_depth_m": None}, {}, "water_depth_m: null is not a number"),
        ({"water_depth_m": -1}, {}, "water_depth_m: -1 is not possible"),
        ({"slide_type": {"granular": 0}}, {}, "slide_type: Give a weight above 0"),
        ({"slide_type": {"mud": 1}}, {}, "slide_type.mud"),
        ({"shore_slope_deg": None}, {"output": "runup_m"}, '"runup_m" is null for these inputs'),
        ({}, {"output": "height"}, "Name one of: wave_height_m"),
        ({}, {"samples": 100_001}, "samples: "),
    ],
)
def test_a_fault_is_named(client, changes, options, said):
    reply = client.post(
        "/v1/uncertainty/wave-height", params={"samples": 64} | options, json=EXAMPLE | changes
    )
    assert reply.status_code == 422
    assert said in reply.json()["detail"]


def test_too_large_a_design_is_refused_with_a_size_that_fits(client):
    numbers = {name: {"min": 0.9 * x, "max": x} for name, x in EXAMPLE.items() if not isinstance(x, str)}
    reply = client.post("/v1/uncertainty/wave-height", params={"samples": 100_000}, json=EXAMPLE | numbers)
    assert reply.status_code == 413
    assert "samples=76923" in reply.json()["detail"]
