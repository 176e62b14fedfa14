import numpy as np
import pytest

from runout.hazards.debris_flow.fields import REGION
from runout.hazards.debris_flow.tasks import POSTFIRE_VOLUME_TASK as TASK
from runout.hazards.debris_flow.training.postfire import train_postfire_volume


@pytest.fixture
def ask(client):
    def post(changes, **options):
        return client.post(f"/v1/predict/{TASK.name}", params=options, json=TASK.example | changes).json()

    return post


def basin(intensity, burned, relief_m):
    return {
        "rain_intensity_15min_mm_h": intensity,
        "burned_area_km2": burned,
        "basin_relief_km": relief_m / 1000,
        "basin_area_km2": 20,
    }


@pytest.mark.parametrize(
    ("inputs", "volume"),
    [((3, 0.01, 93), 89.23855), ((29, 1.11, 572), 12925.168), ((72, 15.01, 2098), 1902936.2)],
)
def test_gartner_gives_its_reference_values(inputs, volume, ask):
    assert ask(basin(*inputs), model="gartner")["outputs"]["volume_m3"] == pytest.approx(volume, rel=1e-6)


def test_gartner_gives_its_published_bounds(ask):
    outputs = ask(basin(29, 1.11, 572), model="gartner", level=0.95)["outputs"]
    assert (outputs["volume_m3_low"], outputs["volume_m3_high"]) == pytest.approx(
        (1683.397, 99239.78), rel=1e-6
    )


def test_gartner_is_out_of_range_outside_southern_california(ask):
    assert [ask({"region": r}, model="gartner")["in_range"] for r in REGION.labels] == [True, False, False]


def test_gartner_has_no_bounds_where_its_published_error_does_not_hold(ask):
    outputs = ask({"region": "southwest"}, model="gartner")["outputs"]
    assert (outputs["volume_m3_low"], outputs["volume_m3_high"]) == (None, None)


def test_an_unburned_basin_still_gives_a_flow(ask):
    unburned, burned = ask({"burned_area_km2": 0}), ask({})
    assert unburned["in_range"]
    assert 0.3 < unburned["outputs"]["volume_m3"] / burned["outputs"]["volume_m3"] < 1
    by_gartner = ask({"burned_area_km2": 0}, model="gartner")
    assert by_gartner["outputs"]["volume_m3"] > 0
    assert not by_gartner["in_range"]


def test_more_burned_area_than_basin_is_refused_beyond_rounding(ask):
    assert ask({"basin_area_km2": 1.57, "burned_area_km2": 1.58})["in_range"]
    assert "more than the whole basin" in ask({"basin_area_km2": 1.57, "burned_area_km2": 1.7})["detail"]


def test_the_bundled_model_beats_gartner_and_covers_each_region_on_held_out_fires(catalog):
    scores = {c.title: c.scores for c in catalog.model(TASK).manifest.heads[0].validation.comparisons}
    ours, gartner = (scores["All rows"][name]["rmse_ln"] for name in ("this model", "gartner"))
    assert gartner == pytest.approx(2.22, abs=0.005)
    assert ours <= 1.2
    assert scores["Rows in `southern_california`"]["gartner"]["rmse_ln"] == pytest.approx(0.95, abs=0.01)
    for region in REGION.labels:
        assert scores[f"Rows in `{region}`"]["this model"]["coverage_percent"] >= 85


def test_the_southwest_has_no_lower_level_of_its_own(ask):
    california, southwest, elsewhere = (ask({"region": r})["outputs"]["volume_m3"] for r in REGION.labels)
    assert california > southwest == elsewhere


@pytest.fixture(scope="module")
def refitted(shared):
    return train_postfire_volume(shared / "data").heads[0]


def test_the_cards_scores_come_from_the_whole_inventory(refitted, catalog):
    assert len(refitted.data) == 227
    assert not {"Old", "Grand Prix"} & set(refitted.data.groups)
    np.testing.assert_allclose(refitted.head.errors, catalog.model(TASK).manifest.heads[0].errors, atol=1e-3)


def test_the_pipeline_fires_flows_mostly_stay_under_the_upper_bound_when_it_is_held_out(refitted):
    fire = refitted.data.groups == "Pipeline"
    upper = refitted.predictions["this model"] * np.exp(refitted.held_out.half_width)
    assert fire.sum() == 14
    assert (refitted.observed > upper)[fire].sum() <= 3


def test_gartners_bounds_stay_usable_just_beyond_its_largest_burn(ask):
    answer = ask({"basin_area_km2": 60, "burned_area_km2": 60}, model="gartner")
    assert not answer["in_range"]
    # Inside its range the factor is 5.5.
    assert 5.6 < answer["outputs"]["volume_m3_high"] / answer["outputs"]["volume_m3"] < 12


def test_lighter_rain_than_any_on_record_has_a_lower_upper_bound(ask):
    highs = [
        ask({"rain_intensity_15min_mm_h": rain})["outputs"]["volume_m3_high"] for rain in (0.1, 2, 6, 12)
    ]
    assert highs == sorted(highs)
