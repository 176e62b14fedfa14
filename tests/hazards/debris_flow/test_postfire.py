import numpy as np
import pytest

from runout.hazards.debris_flow.burn import REGION
from runout.hazards.debris_flow.postfire import POSTFIRE_VOLUME_TASK as TASK
from runout.hazards.debris_flow.postfire import YIELD
from runout.hazards.debris_flow.postfire_recipe import power_law, read_volumes
from runout.learn.validation import Problem, cross_predict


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


def test_the_bundled_model_halves_gartners_error_on_held_out_fires(catalog):
    scores = {c.title: c.scores for c in catalog.model(TASK).manifest.heads[0].validation.comparisons}
    ours, gartner = (scores["All rows"][name]["rmse_ln"] for name in ("this model", "gartner"))
    assert gartner == pytest.approx(2.36, abs=0.005)
    assert ours <= 1.15
    assert scores["Rows in `southern_california`"]["gartner"]["rmse_ln"] == pytest.approx(0.95, abs=0.01)


def test_the_cards_scores_come_from_the_whole_inventory(shared, catalog):
    volumes = read_volumes(shared / "data")
    assert len(volumes) == 190
    assert not {"Old", "Grand Prix"} & set(np.unique(volumes.groups))
    problem = Problem(volumes.features(YIELD), volumes.learned(YIELD), volumes.groups)
    errors = np.abs(cross_predict(power_law(), problem, len(volumes), 0) - problem.values)
    np.testing.assert_allclose(np.sort(errors), catalog.model(TASK).manifest.heads[0].errors, atol=1e-3)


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
