"""The laws of runout against real events."""

import numpy as np
import polars as pl
import pytest

from runout.core.scoring import score
from runout.hazards.velocity.fields import MATERIAL
from runout.hazards.velocity.training import mobility
from runout.hazards.velocity.training.events import as_inputs, read_events
from runout.hazards.velocity.training.mobility import BASELINE, BIAS, CLOSE, COVERED, INSIDE, RATIO, RMSE


@pytest.fixture(scope="module")
def events(shared):
    return read_events(shared / "data")


@pytest.fixture(scope="module")
def bundled(catalog):
    return catalog.model(catalog.task("front-velocity"))


def held_out(model, material):
    [head] = [head for head in model.manifest.heads if head.target.when == {"material": material}]
    scores = head.validation.comparisons[0].scores
    return scores["this model"], scores[BASELINE]


def served(model, events):
    """The answers, and the runouts that were measured. A slope that is not known is taken to be steep."""
    events = events.with_columns(pl.col("drop").fill_null(100), pl.col("slope").fill_null(60))
    return score(model.task, model, as_inputs(events)), (events["mobility"] * events["drop"]).to_numpy()


def test_the_card_reports_what_the_recipe_measures(bundled, shared):
    def comparisons(manifest):
        return [*manifest.overall, *(c for head in manifest.heads for c in head.validation.comparisons)]

    retrained = mobility.train_mobility(shared / "data").model()
    for shipped, fresh in zip(comparisons(bundled.manifest), comparisons(retrained.manifest), strict=True):
        for name, scores in shipped.scores.items():
            assert scores == pytest.approx(fresh.scores[name], abs=2e-4)


@pytest.mark.parametrize(
    ("material", "most"), [("dry_debris", 0.10), ("wet_debris", 0.11), ("debris_flow", 0.16), ("soil", 0.10)]
)
def test_held_out_runouts_of_debris_and_soil_have_under_half_of_scheideggers_error(bundled, material, most):
    ours, his = held_out(bundled, material)
    assert ours[RMSE] <= most < his[RMSE] / 2
    assert abs(ours[BIAS]) < 0.02
    assert 85 <= ours[COVERED] <= 95


def test_held_out_runouts_of_rock_are_near_scheideggers_and_err_on_the_long_side(bundled):
    ours, his = held_out(bundled, "rock")
    assert ours[RMSE] < his[RMSE] + 0.02
    assert 0 < ours[BIAS] < 0.04
    assert 85 <= ours[COVERED] <= 95


@pytest.mark.parametrize("material", MATERIAL.labels)
def test_served_runouts_are_as_good_as_those_that_were_validated(bundled, events, material):
    scored, runout = served(bundled, events.drop_nulls("mobility").filter(material=material))
    outputs = scored.outputs
    assert (
        np.sqrt(np.mean(np.log10(outputs["runout_m"] / runout) ** 2))
        < held_out(bundled, material)[0][RMSE] + 0.002
    )
    assert 0.85 <= np.mean((outputs["runout_m_low"] <= runout) & (runout <= outputs["runout_m_high"])) <= 0.95


@pytest.mark.parametrize("material", MATERIAL.labels)
def test_with_the_material_left_out_few_slides_of_any_material_pass_the_bounds(bundled, events, material):
    scored, runout = served(bundled, events.drop_nulls("mobility").filter(material=material).drop("material"))
    outputs = scored.outputs
    assert np.mean((outputs["runout_m_low"] <= runout) & (runout <= outputs["runout_m_high"])) >= 0.9


@pytest.mark.parametrize("material", ["soil", None])
def test_nearly_all_real_soil_slides_are_in_range_with_no_warning(bundled, events, material):
    scored, _ = served(bundled, events.filter(material="soil").with_columns(material=pl.lit(material)))
    assert scored.findings.in_range.mean() > 0.97
    assert sum(len(warning.rows) for warning in scored.findings.warnings) < 0.1 * len(
        scored.findings.in_range
    )


def test_oso_is_in_no_fit(events):
    assert not events["name"].str.starts_with("Oso").any()


@pytest.mark.parametrize(
    "names",
    [
        ("Mount Meager main", "Mount Meager", "Mount Meager 2010"),
        ("Xinmo Village, China", "Ximo", "Xinmo 2017"),
        ("Mount Joffre 1", "Joffre Peak, 13 May 2019"),
        ("Mount Haast", "Mount Haast, New Zealand"),
        ("Siders", "Sliders (Sierre)"),
        ("Abimes de Myans", "Mont Granier"),
        ("Little Tahoma Peak", "Nisqually 5", "Russell Cliff, Mount Rainier"),
        ("South Twin 1", "Red Glacier, Iliamna", "Iliamna 2016"),
        ("Kennecott Mine", "Bingham Canyon Mine 2", "Bingham Canyon 2013 first"),
    ],
)
def test_one_site_is_one_group_under_every_name_and_in_every_file(events, names):
    site = events.filter(pl.col("name").is_in(names))
    assert set(site["name"]) == set(names)
    assert site["group"].n_unique() == 1


def test_no_study_or_region_is_split_between_groups(events):
    assert events.drop_nulls("study").group_by("study").agg(pl.col("group").n_unique())["group"].max() == 1


def test_most_reported_speeds_are_near_the_peak_and_inside_its_bounds(bundled):
    ours = bundled.manifest.overall[-1].scores["this model"]
    assert ours[CLOSE] >= 8
    assert ours[INSIDE] >= 10
    assert ours[RATIO] == pytest.approx(1, abs=0.1)


def test_the_speed_check_is_blind_to_the_runouts_of_its_own_sites(events):
    few = events.filter(pl.col("study").is_null() | (pl.col("study") == "Zhan 2017"))
    checked = pl.col("name").str.contains("Meager|Iliamna|Twin|Steele|Salt|Bingham|Xinmo|Helens")
    spoiled = few.with_columns(mobility=pl.col("mobility") * pl.when(checked).then(50).otherwise(1))
    assert mobility.check_speeds(spoiled) == mobility.check_speeds(few)


def test_the_energy_line_is_an_upper_bound_over_twice_the_reported_speeds(events, sweep):
    reported = events.drop_nulls("speed")
    case = {"slide_volume_m3": reported["volume"], "drop_height_m": reported["drop"]}
    slope = sweep(**case, slope_angle_deg=30, turbulence_m_s2=1e12)
    ratio = reported["drop"].to_numpy() / slope["runout_m"]
    energy_line = np.sqrt(2 * 9.81 * reported["drop"].to_numpy() * (1 - ratio / np.tan(np.radians(30))))
    np.testing.assert_allclose(slope["front_velocity_m_s"], energy_line, rtol=1e-6)
    assert np.median(energy_line / reported["speed"].to_numpy()) > 2
    assert (sweep(**case, slope_angle_deg=30)["front_velocity_m_s"] < energy_line).all()
