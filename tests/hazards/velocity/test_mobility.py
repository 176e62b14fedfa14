"""The law of runout against real events."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from runout.core.calibration import Calibration
from runout.hazards.velocity.recipe import mobility
from runout.hazards.velocity.recipe.events import AVALANCHES, read_events
from runout.hazards.velocity.recipe.mobility import BASELINE, BIAS, CLOSE, COVERED, INSIDE, RATIO, RMSE
from runout.hazards.velocity.spread import MEAN_MOBILITY_ERROR


@pytest.fixture(scope="module")
def events(shared):
    return read_events(shared / "data")


@pytest.fixture(scope="module")
def retrained(shared):
    return mobility.train_mobility(shared / "data").heads[0].head


@pytest.fixture(scope="module")
def bundled(catalog):
    return catalog.model(catalog.task("front-velocity")).manifest.heads[0]


def on_rows(head, rows):
    [comparison] = [comparison for comparison in head.validation.comparisons if comparison.rows == rows]
    return comparison.scores["this model"], comparison.scores[BASELINE]


def test_the_card_reports_what_the_recipe_measures(bundled, retrained):
    for shipped, fresh in zip(bundled.validation.comparisons, retrained.validation.comparisons, strict=True):
        for name, scores in shipped.scores.items():
            assert scores == pytest.approx(fresh.scores[name], abs=1e-4)


@pytest.mark.parametrize("rows", [71, 243])
def test_held_out_runouts_beat_scheidegger_without_his_bias(bundled, rows):
    ours, his = on_rows(bundled, rows)
    assert ours[RMSE] <= 0.20 < his[RMSE]
    assert abs(ours[BIAS]) < 0.03 < -his[BIAS]
    assert 85 <= ours[COVERED] <= 95


def test_gentle_slopes_assume_the_scatter_that_the_law_shows(bundled):
    assert np.mean(bundled.errors) <= MEAN_MOBILITY_ERROR <= np.mean(bundled.errors) + 0.05


def test_scheidegger_runs_23_percent_short_on_the_catalogue(bundled):
    _, his = on_rows(bundled, 71)
    assert his[RMSE] == pytest.approx(0.226, abs=5e-4)
    assert 1 - 10 ** his[BIAS] == pytest.approx(0.23, abs=5e-3)
    assert 85 <= his[COVERED] <= 95


def test_the_catalogue_alone_gives_a_worse_line(events):
    slides = events.filter(kind=AVALANCHES)
    volume, ratio = np.log10(slides.select("volume").to_numpy()), np.log10(slides["runout"] / slides["drop"])
    held_out = cross_val_predict(
        LinearRegression(), volume, ratio, groups=slides["site"], cv=LeaveOneGroupOut()
    )
    assert np.sqrt(np.mean((held_out - ratio.to_numpy()) ** 2)) == pytest.approx(0.206, abs=1e-3)


def test_served_runouts_and_bounds_are_those_that_were_validated(bundled, events, sweep):
    measured = events.drop_nulls("runout")
    outputs = sweep(slide_volume_m3=measured["volume"], drop_height_m=measured["drop"], slope_angle_deg=90)
    error = np.log10(outputs["runout_m"] / measured["runout"].to_numpy())
    assert np.sqrt(np.mean(error**2)) == pytest.approx(on_rows(bundled, 243)[0][RMSE], abs=0.005)
    width = np.log(outputs["runout_m_high"] / outputs["runout_m"])
    np.testing.assert_allclose(width, Calibration(bundled.errors).half_width(0.9))


@pytest.mark.parametrize(
    "names",
    [
        ("Mount Meager main", "Mount Meager", "Mount Meager 2010"),
        ("Voralpsee", "Volrapsee"),
        ("Corno di Doste", "Cima di Dosde"),
        ("Abimes de Myans", "Mont Granier"),
        ("Lavini di Marco", "Marco"),
        ("Dobatsch", "Dobratsch (1)", "Dobratsch (2)"),
        ("Little Tahoma Peak", "Nisqually 5", "Russell Cliff, Mount Rainier"),
        ("South Twin 1", "Red Glacier, Iliamna", "Iliamna 2016"),
        ("Kennecott Mine", "Bingham Canyon Mine 2", "Bingham Canyon 2013 first"),
    ],
)
def test_one_site_is_one_group_under_every_name_and_in_every_file(events, names):
    site = events.filter(pl.col("name").is_in(names))
    assert set(site["name"]) == set(names)
    assert site["site"].n_unique() == 1


def test_most_reported_speeds_are_near_the_peak_and_inside_its_bounds(bundled):
    ours, _ = on_rows(bundled, 12)
    assert ours[CLOSE] >= 9
    assert ours[INSIDE] >= 10
    assert ours[RATIO] == pytest.approx(1.08, abs=0.05)


def test_the_speed_check_is_blind_to_the_runouts_of_its_own_sites(events):
    few = events.filter(pl.col("kind").ne_missing("compiled"))
    checked = pl.col("name").str.contains("Meager|Iliamna|Twin|Steele|Salt|Bingham|Xinmo|Hsiaolin|Helens")
    spoiled = few.with_columns(runout=pl.col("runout") * pl.when(checked).then(50).otherwise(1))
    assert mobility.check_speeds(spoiled) == mobility.check_speeds(few)


def test_the_energy_line_is_an_upper_bound_over_twice_the_reported_speeds(events, sweep):
    reported = events.drop_nulls("speed")
    case = {"slide_volume_m3": reported["volume"], "drop_height_m": reported["drop"]}
    slope = sweep(**case, slope_angle_deg=30, turbulence_m_s2=1e12)
    ratio = reported["drop"].to_numpy() / slope["runout_m"]
    energy_line = np.sqrt(2 * 9.81 * reported["drop"].to_numpy() * (1 - ratio / np.tan(np.radians(30))))
    np.testing.assert_allclose(slope["front_velocity_m_s"], energy_line, rtol=1e-6)
    assert np.median(energy_line / reported["speed"].to_numpy()) == pytest.approx(2.3, abs=0.05)
    assert (sweep(**case, slope_angle_deg=30)["front_velocity_m_s"] < energy_line).all()
