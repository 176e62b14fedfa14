import copy
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from runout.core.model import Evidence
from runout.core.scoring import score
from runout.hazards.debris_flow.fields import REGION
from runout.hazards.debris_flow.tasks import BURNED_BASIN
from runout.hazards.risk import staley
from runout.hazards.risk.fields import staley_likelihood
from runout.hazards.risk.postfire import OCCURRENCE
from runout.hazards.risk.postfire import POSTFIRE_RISK_TASK as TASK
from runout.hazards.risk.training.postfire import fit_occurrence, read_storms
from runout.learn.bundle import Trained
from runout.learn.comparison import TrainingPlan
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head
from runout.learn.train import train
from runout.learn.validation import ValidationProtocol

RAIN = "rain_intensity_15min_mm_h"
BASIN = [field.name for field in BURNED_BASIN]
NO_BASIN = {name: value for name, value in TASK.example.items() if name not in BASIN}
MODELS = ["western-us", "staley"]


@pytest.fixture
def ask(client):
    def post(storm, model="western-us"):
        return client.post(f"/v1/predict/{TASK.name}", params={"model": model}, json=storm).json()

    return post


def simulated_storms(count, regions=3):
    random = np.random.default_rng(0)
    return {
        "region": (np.arange(count) % regions).astype(float),
        RAIN: np.exp(random.uniform(1, 4.5, count)),
        "steep_burned_fraction": random.uniform(0, 1, count),
        "mean_dnbr": random.uniform(50, 900, count),
        "soil_kf": random.uniform(0.05, 0.4, count),
    }


@pytest.mark.parametrize(
    ("steep", "dnbr", "kf", "probability", "depth_mm"),
    [(0.2, 300, 0.4, 0.2013304, 6.447602), (0.25, 500, 0.9, 0.6547535, 3.400468)],
)
def test_staley_gives_its_reference_values(steep, dnbr, kf, probability, depth_mm, ask):
    burn = {"steep_burned_fraction": steep, "mean_dnbr": dnbr, "soil_kf": kf, RAIN: 16}
    outputs = ask(NO_BASIN | burn, "staley")["outputs"]
    assert outputs["debris_flow_probability"] == pytest.approx(probability, rel=1e-6)
    assert outputs["threshold_intensity_mm_h"] == pytest.approx(4 * depth_mm, rel=1e-6)


@pytest.mark.parametrize(
    ("likelihood", "volume", "expected"),
    [
        (0.25, 1e4, "low"),
        (0.5, 1e3, "low"),
        (0.26, 1001, "moderate"),
        (0.1, 1e6, "moderate"),
        (0.75, 1e5, "moderate"),
        (0.76, 1e5, "high"),
        (0.75, 100_001, "high"),
    ],
)
def test_the_hazard_class_takes_the_lower_score_on_a_break(likelihood, volume, expected):
    (code,) = staley.hazard_class(np.array([likelihood]), np.array([volume]))
    assert ("low", "moderate", "high")[int(code)] == expected


@pytest.mark.parametrize(
    ("model", "source", "expected"), [("western-us", "western-us", "moderate"), ("staley", "gartner", "high")]
)
def test_the_hazard_class_uses_m1_and_the_volume_tasks_answer(model, source, expected, ask, client):
    storm = TASK.example | {"region": "southwest", RAIN: 35}
    basin = {name: storm[name] for name in ("region", RAIN, *BASIN)}
    volume = client.post(f"/v1/predict/debris-flow-volume-postfire?model={source}", json=basin).json()[
        "outputs"
    ]
    outputs = ask(storm, model)["outputs"]
    assert all(outputs[name] == volume[name] for name in ("volume_m3", "volume_m3_low", "volume_m3_high"))
    # M1 scores 4 here and the volume 2, or by Gartner 3. The learned probability would score only 1.
    assert ask(storm)["outputs"]["debris_flow_probability"] < 0.25
    assert outputs["hazard_class"] == expected


def test_the_example_at_12_mm_an_hour_calls_for_a_warning_and_is_not_low(ask):
    outputs = ask(TASK.example | {RAIN: 12})["outputs"]
    assert outputs["threshold_intensity_mm_h"] < 12
    assert (outputs["warn"], outputs["hazard_class"]) == ("yes", "moderate")


def test_staley_gives_the_usgs_class_with_gartners_volume(ask):
    # M1 gives 0.78 and scores 4; Gartner's 12,925 m3 scores 3.
    outputs = ask(TASK.example, "staley")["outputs"]
    assert outputs["volume_m3"] == pytest.approx(12925.168)
    assert (outputs["warn"], outputs["hazard_class"]) == ("yes", "high")
    # M1 gives 0.16 and scores 1; Gartner's 6,100 m3 scores 2.
    outputs = ask(TASK.example | {RAIN: 12}, "staley")["outputs"]
    assert (outputs["warn"], outputs["hazard_class"]) == ("no", "low")


@pytest.mark.parametrize("model", MODELS)
def test_the_warning_starts_at_the_threshold_and_needs_no_basin(model, ask):
    threshold = ask(NO_BASIN, model)["outputs"]["threshold_intensity_mm_h"]
    storms = [NO_BASIN | {RAIN: share * threshold} for share in (0, 0.999, 1, 2)]
    assert [ask(storm, model)["outputs"]["warn"] for storm in storms] == ["no", "no", "yes", "yes"]


def test_a_warned_storm_is_never_low_when_the_volumes_error_is_sampled(client):
    storm = TASK.example | {RAIN: 12, "basin_relief_km": {"distribution": "uniform", "min": 0.5, "max": 0.6}}
    reply = client.post(f"/v1/uncertainty/{TASK.name}", json=storm)
    assert reply.status_code == 200, reply.text
    classes = reply.json()["classes"]
    assert (classes["warn"]["yes"], classes["hazard_class"]["low"]) == (1, 0)


def test_the_volume_follows_the_installations_default_model(make_client):
    client = make_client(default_models={"debris-flow-volume-postfire": "gartner"})
    outputs = client.post(f"/v1/predict/{TASK.name}", json=TASK.example).json()["outputs"]
    assert outputs["volume_m3"] == pytest.approx(12925.168)


def test_without_the_whole_basin_there_is_a_probability_but_no_class(ask):
    bare, partial = ask(NO_BASIN), ask(TASK.example | {"mean_slope_deg": None})
    assert bare["outputs"] == partial["outputs"]
    assert bare["outputs"]["hazard_class"] is None
    assert (
        bare["outputs"]["debris_flow_probability"] == ask(TASK.example)["outputs"]["debris_flow_probability"]
    )
    assert not bare["warnings"]
    assert [warning["field"] for warning in partial["warnings"]] == ["mean_slope_deg"]


def test_the_volume_tasks_doubts_reach_only_the_rows_that_they_concern(catalog):
    changes = [{}, {"burned_area_km2": 3}, {"basin_area_km2": None}, {"basin_area_km2": 90}]
    scored = score(TASK, catalog.model(TASK), TASK.columns_of(*(TASK.example | row for row in changes)))
    assert scored.findings.refused.tolist() == [False, True, False, False]
    assert scored.findings.in_range.tolist() == [True, False, True, False]
    (notice,) = scored.findings.errors[0].notices()
    assert (notice.field, "3 km2" in notice.message) == ("burned_area_km2", True)


def test_a_dry_day_has_no_flow_but_still_a_threshold(ask):
    dry, wet = ask(TASK.example | {RAIN: 0})["outputs"], ask(TASK.example)["outputs"]
    assert dry["debris_flow_probability"] < 1e-9
    assert dry["hazard_class"] == "low"
    assert dry["threshold_intensity_mm_h"] == pytest.approx(wet["threshold_intensity_mm_h"])


@pytest.mark.parametrize("burn", [NO_BASIN, TASK.example | {"steep_burned_fraction": 0.02}])
def test_a_dnbr_that_was_divided_by_1000_is_refused(ask, burn):
    assert "multiply it by 1000" in ask(burn | {"mean_dnbr": 0.42})["detail"]


def test_a_basin_that_no_rain_sets_off_has_no_threshold(ask):
    answer = ask(NO_BASIN | {"steep_burned_fraction": 0, "mean_dnbr": -100, "soil_kf": 0}, "staley")
    assert answer["outputs"]["threshold_intensity_mm_h"] is None
    assert "no_threshold" in [warning["code"] for warning in answer["warnings"]]


def test_staley_is_out_of_range_outside_southern_california(ask):
    assert [ask(NO_BASIN | {"region": r}, "staley")["in_range"] for r in REGION.labels] == [
        True,
        False,
        False,
    ]


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    """A user's model by a method that knows nothing of trends, from two of the three regions."""
    storms = simulated_storms(600, regions=2)
    flowed = np.random.default_rng(1).random(600) < staley_likelihood(storms)
    data = Dataset.of(TASK, storms, {OCCURRENCE.name: flowed.astype(float)}, np.arange(600) // 50, "fire")
    method = {"forest": RandomForestClassifier(10, min_samples_leaf=5, random_state=0)}
    head = fit_head(OCCURRENCE, data, method, {}, ValidationProtocol(folds=3, inner_folds=2))
    trained = Trained(
        task=TASK, name="forest", evidence=Evidence.SIMULATED, summary="", heads=[head], notes=[], credits=[]
    )
    return trained.write(tmp_path_factory.mktemp("models") / "forest")


@pytest.fixture(params=["western-us", "forest"])
def learned(request, catalog):
    return request.getfixturevalue("forest") if request.param == "forest" else catalog.model(TASK)


def test_more_rain_never_lowers_the_probability_whatever_the_method(learned):
    storms = simulated_storms(200)
    curves = [
        score(TASK, learned, storms | {RAIN: np.full(200, rain)}).outputs["debris_flow_probability"]
        for rain in [0, *np.geomspace(0.1, 1000, 60)]
    ]
    assert (np.diff(curves, axis=0) >= -1e-12).all()
    assert (curves[-1] > curves[0]).all()


def test_at_the_threshold_the_probability_is_the_regions_cut(learned):
    storms = simulated_storms(200, regions=2)
    threshold = score(TASK, learned, storms, rounded=False).outputs["threshold_intensity_mm_h"]
    reached = score(TASK, learned, storms | {RAIN: threshold}).outputs["debris_flow_probability"]
    cuts = [learned.manifest.heads[0].cuts[REGION.labels[int(code)]] for code in storms["region"]]
    np.testing.assert_allclose(reached, cuts, atol=1e-6)


def test_no_trained_model_calls_a_warned_storm_low(learned, catalog):
    basin = {name: np.full(600, TASK.example[name], dtype=float) for name in BASIN}
    served = copy.copy(learned)
    served.catalog = catalog
    outputs = score(TASK, served, simulated_storms(600) | basin).outputs
    warned = outputs["warn"] == 1
    assert outputs["hazard_class"][warned].min() == 1
    assert outputs["hazard_class"][~warned].min() == 0


def test_a_model_with_no_threshold_for_a_region_warns_as_staley_does(forest):
    storms = [NO_BASIN | {"region": "other_western_us", RAIN: rain} for rain in (21, 22)]
    assert [row["warn"] for row in score(TASK, forest, TASK.columns_of(*storms)).rows()] == ["no", "yes"]


def test_a_model_trained_with_the_first_release_gives_a_warning(make_client):
    client = make_client(models_dir=Path(__file__).parents[2] / "learn" / "stored_models")
    url = f"/v1/predict/{TASK.name}?model=format-1"
    light, heavy = (client.post(url, json=TASK.example | {RAIN: rain}).json()["outputs"] for rain in (3, 4))
    assert (light["warn"], light["hazard_class"]) == ("no", "low")
    assert (heavy["warn"], heavy["hazard_class"]) == ("yes", "moderate")


def test_training_scores_a_rival_on_the_warnings_that_it_serves(catalog):
    storms, rival = simulated_storms(120), catalog.model(TASK)
    flowed = np.random.default_rng(1).random(120) < staley_likelihood(storms)
    data = Dataset.of(TASK, storms, {OCCURRENCE.name: flowed.astype(float)}, np.arange(120) // 20, "fire")
    [fitted] = train(
        data, TrainingPlan(name="ours", source="", methods=["linear"], rivals=[rival])
    ).trained.heads
    tables = {c.title: c.scores for c in fitted.head.validation.comparisons}
    caught = score(TASK, rival, storms).outputs["warn"][flowed].mean()
    reported = tables["Warnings in all rows"]["western-us (measured), as it warns"]["catch"]
    assert reported == pytest.approx(caught, abs=1e-4)


def test_a_region_that_a_model_never_saw_has_no_threshold_and_is_out_of_range(forest):
    scored = score(TASK, forest, TASK.columns_of(NO_BASIN | {"region": "other_western_us"}))
    assert np.isnan(scored.outputs["threshold_intensity_mm_h"]).all()
    assert not scored.findings.in_range.any()


def test_the_bundled_model_meets_its_targets_on_held_out_fires(catalog):
    scores = {c.title: c.scores for c in catalog.model(TASK).manifest.heads[0].validation.comparisons}
    assert scores["All rows"]["this model"]["brier"] <= 0.07
    assert scores["All rows"]["this model"]["auc"] >= 0.9
    for region in REGION.labels:
        assert scores[f"Warnings in `{region}`"]["this model"]["catch"] >= 0.9
        calibration = scores[f"Calibration in `{region}`"]["this model"]
        assert calibration["mean_probability"] == pytest.approx(calibration["event_share"], abs=0.03)
    ours, *others = scores["Warnings in all rows"].values()
    as_watchful = [rival["false_alarms"] for rival in others if rival["catch"] >= ours["catch"]]
    assert ours["false_alarms"] < min(as_watchful)


def test_the_cards_scores_come_from_the_storm_records_with_each_fire_whole(shared, catalog):
    storms = read_storms(shared / "data")
    assert len(storms) < len(read_storms(shared / "data", keep_repeats=True))
    assert [fire for fire in np.unique(storms.groups) if "horseshoe" in fire] == ["horseshoe2"]
    pooled = fit_occurrence(storms, inner_folds=2).head.validation.comparisons[0].scores
    for name, scores in catalog.model(TASK).manifest.heads[0].validation.comparisons[0].scores.items():
        assert pooled[name] == pytest.approx(scores, rel=1e-3)


def test_more_steep_burned_ground_than_burned_ground_is_flagged(ask):
    answer = ask(TASK.example | {"steep_burned_fraction": 0.9, "burned_area_km2": 0.16})
    assert not answer["in_range"]
    assert [warning["field"] for warning in answer["warnings"]] == ["burned_area_km2"]
    assert ask(NO_BASIN | {"steep_burned_fraction": 0.9})["in_range"]
