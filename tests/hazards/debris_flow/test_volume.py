import re

import numpy as np
import pytest

from runout.core.scoring import score
from runout.hazards.debris_flow.fields import inundated_area, peak_discharge, size_class
from runout.hazards.debris_flow.tasks import VOLUME_TASK
from runout.hazards.debris_flow.training.volume import read_both_inventories, train_surveys
from tests.support.gully import GULLY, PREDICT


@pytest.fixture
def ask(client):
    return lambda model="surveys", **inputs: client.post(
        PREDICT, params={"model": model}, json=GULLY | inputs
    ).json()


def spread(answer):
    return answer["outputs"]["volume_m3_high"] / answer["outputs"]["volume_m3_low"]


@pytest.mark.parametrize(("model", "volume"), [("beichuan-linear", 59_543), ("beichuan-power", 51_314)])
def test_the_papers_equations_give_its_values_and_no_bounds(ask, model, volume):
    outputs = ask(model)["outputs"]
    assert outputs["volume_m3"] == pytest.approx(volume, abs=0.5)
    assert (outputs["size_class"], outputs["volume_m3_low"], outputs["volume_m3_high"]) == (
        "medium",
        None,
        None,
    )


def test_discharge_and_area_follow_their_published_laws(ask):
    assert peak_discharge(1e4) == pytest.approx(215.4, abs=0.05)
    assert inundated_area(1e4) == pytest.approx(9283.2, abs=0.05)
    # The channel length at which the linear equation gives 10^4 m3.
    outputs = ask("beichuan-linear", channel_length_km=4.37757)["outputs"]
    assert outputs["peak_discharge_m3_s"] == pytest.approx(215.4, abs=0.05)
    assert outputs["inundated_area_m2"] == pytest.approx(9283.2, abs=0.1)


def test_wenjias_discharge_gets_no_bounds_that_would_miss_it(ask):
    # 1,530 m3/s was reported. Bounds from the volume alone once started at 3,500.
    outputs = ask(basin_area_km2=7.8, basin_relief_km=1.5, channel_length_km=4.9)["outputs"]
    for name in ("peak_discharge_m3_s", "inundated_area_m2"):
        assert outputs[name] > 0
        assert (outputs[f"{name}_low"], outputs[f"{name}_high"]) == (None, None)


def test_a_sampled_discharge_still_carries_the_volumes_error_and_says_that_it_is_too_narrow(client, ask):
    options = {
        "output": "peak_discharge_m3_s",
        "threshold": peak_discharge(ask()["outputs"]["volume_m3_high"]),
    }
    answer = client.post("/v1/uncertainty/debris-flow-volume", params=options, json=GULLY).json()
    assert answer["exceedance_probability"] == pytest.approx(0.05, abs=0.005)
    assert "no_model_error" in [warning["code"] for warning in answer["warnings"]]


def test_a_volume_on_a_break_takes_the_higher_class():
    assert size_class(np.array([9_999, 1e4, 99_999, 1e5, 1e6])).tolist() == [0, 1, 1, 2, 3]


def test_a_negative_volume_is_an_error(ask):
    refusal = ask("beichuan-linear", basin_area_km2=0.7, basin_relief_km=0.55, channel_length_km=2.09)
    assert refusal["status"] == 422
    assert "negative volume_m3" in refusal["detail"]


def test_a_known_deposit_sharpens_the_answer(ask):
    assert spread(ask(landslide_deposit_m3=2e6)) < spread(ask()) / 3


@pytest.mark.parametrize(("model", "deposit"), [("surveys", 2e6), ("igwo-svr", None)])
def test_an_answer_from_one_inventory_has_a_lower_bound_that_reaches_the_other(ask, catalog, model, deposit):
    outputs = ask(model, landslide_deposit_m3=deposit)["outputs"]
    assert outputs["volume_m3_low"] < outputs["volume_m3"] / 16
    assert "rests on one inventory" in catalog.model(VOLUME_TASK, model).card


def test_the_allowance_for_the_other_inventory_closes_with_the_level(catalog):
    gully = VOLUME_TASK.columns_of(GULLY | {"landslide_deposit_m3": 2e6})
    outputs = score(VOLUME_TASK, catalog.model(VOLUME_TASK), gully, 1e-4).outputs
    assert outputs["volume_m3_low"] == pytest.approx(outputs["volume_m3"], rel=0.01)


def test_the_served_bounds_hold_85_percent_of_each_inventory(shared, catalog):
    both = read_both_inventories(shared / "data")
    area, observed = both.columns["basin_area_km2"], both.measured["volume_m3"]
    # The second inventory has only the area, so every basin is given an ordinary shape.
    rows = [
        GULLY | {"basin_area_km2": a, "basin_relief_km": 1, "channel_length_km": 2.4 * a**0.4} for a in area
    ]
    scored = score(VOLUME_TASK, catalog.model(VOLUME_TASK), VOLUME_TASK.columns_of(*rows))
    held = (scored.outputs["volume_m3_low"] <= observed) & (observed <= scored.outputs["volume_m3_high"])
    assert len(held) == 60 + 37
    assert min(held[:60].mean(), held[60:].mean()) >= 0.85
    assert scored.findings.in_range.all()


def test_the_bounds_held_85_percent_of_each_inventory_on_held_out_gullies(catalog):
    scores = {c.title: c.scores for c in catalog.model(VOLUME_TASK).manifest.heads[1].validation.comparisons}
    for inventory in ("Longmenshan inventory", "Wenchuan inventory"):
        assert scores[inventory]["this model"]["coverage_percent"] >= 85


def test_no_two_sections_or_plots_of_the_card_share_a_title(catalog):
    model = catalog.model(VOLUME_TASK)
    sections = [line for line in model.card.splitlines() if line.startswith("## `volume_m3`")]
    plots = re.findall(r">(volume_m3, [^<]*)<", model.plot.decode())
    assert len(set(sections)) == len(set(plots)) == 3


def test_a_deposit_that_is_not_used_says_so(ask):
    small = {"basin_area_km2": 0.05, "basin_relief_km": 0.12, "channel_length_km": 0.4, "setting": "rainfall"}
    answer = ask(**small, landslide_deposit_m3=1e4)
    assert answer["outputs"] == ask(**small)["outputs"]
    assert [warning["code"] for warning in answer["warnings"]] == ["input_not_used"]


def test_beyond_the_data_the_volume_keeps_rising_and_the_interval_widens(ask):
    edge, near, far = (ask(basin_area_km2=area, channel_length_km=14) for area in (54, 200, 2000))
    assert (edge["in_range"], near["in_range"]) == (True, False)
    assert (
        near["warnings"][0]["message"] == "basin_area_km2 is 200, outside the model's range of 0.06 to 54.2."
    )
    assert 1.5 * edge["outputs"]["volume_m3"] < near["outputs"]["volume_m3"] < far["outputs"]["volume_m3"] / 2
    assert spread(edge) < spread(near) < spread(far)


def test_an_area_and_a_length_that_fit_no_basin_are_out_of_range(ask):
    answer = ask(basin_area_km2=50, channel_length_km=0.6)
    assert [warning["field"] for warning in answer["warnings"]] == ["area_over_length_squared"]
    assert not answer["in_range"]


def test_a_setting_is_never_assumed(client):
    reply = client.post(PREDICT, json={name: value for name, value in GULLY.items() if name != "setting"})
    assert [error["field"] for error in reply.json()["errors"]] == ["setting"]


def test_training_again_beats_the_baselines_and_gives_the_bundled_model(shared, catalog, tmp_path):
    rebuilt = train_surveys(shared / "data").write(tmp_path / "surveys").manifest
    bundled = catalog.model(catalog.task("debris-flow-volume")).manifest
    for head, shipped in zip(rebuilt.heads, bundled.heads, strict=True):
        scores = head.validation.comparisons[0].scores
        baseline = scores.get("beichuan-power") or scores["constant guess"]
        assert scores["this model"]["rmse_ln"] <= baseline["rmse_ln"]
        assert head.errors == pytest.approx(shipped.errors, abs=1e-3)


_MISSED = pytest.mark.xfail(strict=True, reason="The rainfall head scores 0.601.")


@pytest.mark.parametrize(("head", "target"), [(0, 0.45), (1, 1.8), pytest.param(2, 0.6, marks=_MISSED)])
def test_the_bundled_model_meets_its_targets(catalog, head, target):
    validation = catalog.model(catalog.task("debris-flow-volume")).manifest.heads[head].validation
    assert validation.comparisons[0].scores["this model"]["rmse_ln"] <= target


@pytest.mark.parametrize(("area", "deposit"), [(50, 1e5), (0.1, 2e7)])
def test_a_deposit_that_does_not_suit_its_basin_is_out_of_range(ask, area, deposit):
    answer = ask(basin_area_km2=area, channel_length_km=2 * area**0.5 - 0.01, landslide_deposit_m3=deposit)
    assert [warning["field"] for warning in answer["warnings"]] == ["mean_deposit_depth_m"]
    assert spread(answer) > 1.5 * spread(ask(landslide_deposit_m3=2e6))
