import csv
import re
from pathlib import Path

import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.risk.fields import GRADES, NAMES, PROBABILITIES
from runout.hazards.risk.grade import GRADE_TASK
from runout.hazards.risk.index import BUNDLED_INDEX, SurveyError, indicator_matrix
from runout.hazards.risk.training.index import index_grades, on_class_limits, simulate_gullies
from runout.learn.comparison import TrainingPlan
from runout.learn.dataset import Dataset
from runout.learn.train import train

EXAMPLES = Path(__file__).parents[3] / "examples"
TABLE = {
    "max_outflow_m3": (16, [1e4, 5e4, 10e4, 50e4, 100e4]),
    "events_per_century": (16, [5, 10, 20, 50, 100]),
    "basin_area_km2": (8, [0.5, 2, 5, 10, 30]),
    "channel_length_km": (6, [0.5, 1, 2, 5, 10]),
    "basin_relief_km": (5, [0.2, 0.5, 0.7, 1, 1.5]),
    "drainage_density_km_km2": (7, [2, 5, 10, 15, 20]),
    "channel_sinuosity": (1, [1.1, 1.2, 1.3, 1.4, 1.5]),
    "sediment_supply_ratio": (4, [0.1, 0.2, 0.3, 0.4, 0.6]),
    "max_daily_rain_mm": (3, [50, 75, 100, 125, 150]),
    "population_per_km2": (2, [20, 50, 100, 150, 200]),
}
HARMLESS = {name: limits[0] * 0.95 for name, (_, limits) in TABLE.items()}


@pytest.fixture
def grade(client):
    def post(gully, model="index"):
        return client.post("/v1/predict/risk-grade", params={"model": model}, json=gully).json()

    return post


@pytest.mark.parametrize("name", TABLE)
def test_an_indicator_adds_a_fifth_of_its_weight_at_each_limit_and_not_before(name, catalog):
    weight, limits = TABLE[name]
    rows = [HARMLESS | {name: limit * nearly} for limit in limits for nearly in (0.9999, 1)]
    scored = score(GRADE_TASK, catalog.model(GRADE_TASK), GRADE_TASK.columns_of(*rows))
    classes = np.array([0, 1, 1, 2, 2, 3, 3, 4, 4, 5])
    np.testing.assert_allclose(scored.outputs["risk_score"], weight / 68 * classes / 5, rtol=1e-6)
    assert [row["leading_factor"] for row in scored.rows()] == [None] + [name] * 9


@pytest.mark.parametrize(
    ("step", "expected"), [(1, "low"), (2, "medium"), (3, "high"), (4, "extreme"), (5, "extreme")]
)
def test_a_score_on_a_break_takes_the_higher_grade(step, expected, grade):
    outputs = grade({name: limits[step - 1] for name, (_, limits) in TABLE.items()})["outputs"]
    assert (outputs["risk_score"], outputs["risk_grade"]) == (step / 5, expected)


def test_a_value_left_just_short_of_a_limit_by_a_change_of_unit_is_on_it(grade):
    on_it = grade(HARMLESS | {"basin_relief_km": 0.7})["outputs"]["risk_score"]
    assert grade(HARMLESS | {"basin_relief_km": 0.6999999999999998})["outputs"]["risk_score"] == on_it


@pytest.mark.parametrize("model", ["index", "dbn"])
def test_a_quiet_empty_gully_is_slight(model, grade):
    zeros = dict.fromkeys(
        ["max_outflow_m3", "events_per_century", "sediment_supply_ratio", "population_per_km2"], 0
    )
    outputs = grade(HARMLESS | zeros, model)["outputs"]
    assert outputs["risk_grade"] == "slight"
    assert outputs["probability_slight"] > 0.99


@pytest.mark.parametrize("model", ["index", "dbn"])
def test_probabilities_sum_to_one_and_the_score_lies_in_its_grade_on_every_call(model, catalog):
    gullies = simulate_gullies(2000, seed=3)
    first, second = (score(GRADE_TASK, catalog.model(GRADE_TASK, model), gullies) for _ in range(2))
    np.testing.assert_array_equal(first.matrix, second.matrix)
    np.testing.assert_allclose(sum(first.outputs[name] for name in PROBABILITIES), 1)
    np.testing.assert_array_equal(
        BUNDLED_INDEX.grade(first.outputs["risk_score"]), first.outputs["risk_grade"]
    )


def test_the_probabilities_are_those_of_resurveying_with_the_stated_errors():
    values = indicator_matrix(simulate_gullies(200, seed=4))
    spread = np.log([[BUNDLED_INDEX.indicators[name].survey_error] for name in NAMES]) / np.log(19)
    factors = np.exp(spread * np.random.default_rng(0).logistic(size=(len(NAMES), 4000)))
    sampled = [
        np.bincount(
            index_grades(dict(zip(NAMES, gully[:, None] * factors, strict=True))).astype(int), minlength=5
        )
        for gully in values.T
    ]
    worst = np.abs(SurveyError(BUNDLED_INDEX).probabilities(values).T - np.array(sampled) / 4000).max(axis=1)
    assert worst.mean() < 0.012
    assert worst.max() < 0.2


@pytest.mark.parametrize("model", ["index", "dbn"])
@pytest.mark.parametrize("name", NAMES)
def test_raising_an_indicator_never_lowers_the_grade(model, name, catalog):
    gullies, answering = simulate_gullies(2000, seed=5), catalog.model(GRADE_TASK, model)
    raised = gullies | {name: (gullies[name] * 1.3).clip(*GRADE_TASK.fields[name].bounds)}
    before, after = (score(GRADE_TASK, answering, rows).outputs["risk_grade"] for rows in (gullies, raised))
    assert (after >= before).all()
    assert (after > before).any()


@pytest.mark.parametrize("model", ["index", "dbn"])
def test_a_basin_above_50_km2_is_out_of_range(model, grade):
    assert grade(GRADE_TASK.example | {"basin_area_km2": 50}, model)["in_range"]
    answer = grade(GRADE_TASK.example | {"basin_area_km2": 51}, model)
    assert not answer["in_range"]
    assert "basin_area_km2" in [warning["field"] for warning in answer["warnings"]]


def test_an_outflow_that_looks_like_the_papers_unit_is_queried(grade):
    (warning,) = grade(GRADE_TASK.example | {"max_outflow_m3": 12})["warnings"]
    assert "10^4 m3" in warning["message"]


def test_the_beichuan_surveys_densest_drainage_is_valid(grade):
    answer = grade(GRADE_TASK.example | {"drainage_density_km_km2": 29.86})
    assert answer["in_range"]
    assert not answer["warnings"]


def test_the_example_survey_is_valid_and_spans_the_grades(catalog):
    with (EXAMPLES / "risk-survey-simulated.csv").open() as file:
        rows = [{name: float(row[name]) for name in NAMES} for row in csv.DictReader(file)]
    scored = score(GRADE_TASK, catalog.model(GRADE_TASK), GRADE_TASK.columns_of(*rows))
    assert scored.findings.in_range.all()
    assert {row["risk_grade"] for row in scored.rows()} == set(GRADES)


def unrelated_gullies(count):
    """Unlike the training gullies: independent indicators, many exactly on a limit."""
    random, gullies = np.random.default_rng(6), {}
    for name, (_, limits) in TABLE.items():
        anywhere = np.exp(random.uniform(np.log(limits[0] / 3), np.log(limits[-1] * 3), count))
        values = np.where(random.random(count) < 0.2, random.choice(limits, count), anywhere)
        gullies[name] = values.clip(*GRADE_TASK.fields[name].bounds)
    return gullies


@pytest.mark.parametrize(
    "gullies",
    [simulate_gullies(20_000, 99), unrelated_gullies(20_000), on_class_limits(simulate_gullies(20_000, 99))],
    ids=["alike", "unlike", "all on limits"],
)
def test_dbn_gives_the_indexs_grade_97_times_in_100_and_is_never_two_off(gullies, catalog):
    grades = score(GRADE_TASK, catalog.model(GRADE_TASK, "dbn"), gullies).outputs["risk_grade"]
    off = np.abs(grades - index_grades(gullies))
    assert np.mean(off == 0) >= 0.97
    assert off.max() <= 1


def test_dbns_card_calls_it_simulated_and_says_what_pretraining_gained(catalog):
    card = catalog.model(GRADE_TASK, "dbn").card
    assert "`simulated`" in card
    assert "What pre-training" in card
    assert "| not pre-trained |" in card


def test_training_on_the_indexs_own_grades_scores_the_index_as_always_right(catalog):
    gullies, index = on_class_limits(simulate_gullies(60, 3)), catalog.model(GRADE_TASK, "index")
    served = score(GRADE_TASK, index, gullies).outputs
    likeliest = np.argmax([served[name] for name in PROBABILITIES], axis=0)
    assert (likeliest != served["risk_grade"]).any()
    data = Dataset.of(GRADE_TASK, gullies, {"risk_grade": served["risk_grade"]}, np.arange(60), "row")
    [head] = train(
        data, TrainingPlan(name="ours", source="", methods=["linear"], rivals=[index])
    ).trained.heads
    assert head.head.validation.comparisons[0].scores["index (expert index)"]["accuracy"] == 1


PRINTED = {
    "Maximum outflow of a debris flow C1 (104 m3)": 12,
    "Frequency of debris flow C2 (Next/A hundred years)": 15,
    "Drainage area C3 (km2)": 2.5,
    "Main trench bed length C4 (km)": 2.06,
    "Maximum relative height difference in basin C5 (km)": 1.6,
    "Watershed cut density C6 (km/km2)": 8.2,
    "Bending coefficient of main trench bed C7": 1.25,
    "Sediment recharge length ratio C8": 0.48,
    "Maximum daily rainfall C9 (mm)": 110,
    "Population density in the basin C10 (Number of people /km2)": 60,
}


@pytest.mark.parametrize(
    "headers",
    [
        ",".join(PRINTED),
        re.sub(r" C\d+", "", ",".join(PRINTED)).replace("104", "10^4"),
        ",".join(PRINTED).replace("Watershed cut density C6 (km/km2)", "Drainage Density (km\u22121)"),
    ],
    ids=["as printed", "without symbols", "Beichuan's drainage density"],
)
def test_a_table_with_the_papers_headers_and_units_is_graded_as_the_example(headers, client, grade):
    table = f"{headers}\n{','.join(map(str, PRINTED.values()))}\n"
    reply = client.post("/v1/batch/risk-grade?format=json", files={"file": ("survey.csv", table.encode())})
    assert reply.status_code == 200, reply.text
    expected = grade(GRADE_TASK.example)["outputs"]
    assert {name: reply.json()[0][name] for name in expected} == pytest.approx(expected)


def test_a_grade_that_its_probabilities_do_not_favour_says_so(grade):
    answer = grade({name: limits[3] for name, (_, limits) in TABLE.items()})
    assert answer["outputs"]["risk_grade"] == "extreme"
    assert answer["outputs"]["probability_high"] > 0.5
    assert [warning["code"] for warning in answer["warnings"]] == ["borderline_grade"]
    assert not grade(GRADE_TASK.example)["warnings"]
