"""A lake's answer spans a channel's and a basin's, and holds what real lakes did."""

import numpy as np
import polars as pl
import pytest

from runout.core.findings import notices_by_row
from runout.core.scoring import score
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.slide import SLIDE_TO_WAVE
from tests.hazards.waves.cases import outputs_of, predict, random_slides, warned

MODELS = pytest.mark.parametrize("model", ["flume", "vaw"])
KINDS = pytest.mark.parametrize("kind", ["granular", "block"])


@pytest.fixture
def field_cases(shared):
    return pl.read_csv(shared / "data" / "waves" / "field_cases_estimated.csv").to_dicts()


@MODELS
@pytest.mark.parametrize("task", [WAVE_HEIGHT, SLIDE_TO_WAVE], ids=lambda task: task.name)
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_its_bounds_run_from_the_basins_lower_to_the_channels_upper(client, task, model, level):
    channel, basin, lake = (
        predict(client, task.example | {"water_body": body}, task.name, model=model, level=level)["outputs"]
        for body in ("channel", "basin", "lake")
    )
    for name in ("runup_m", "wave_height_at_distance_m"):
        assert basin[name] < lake[name] < channel[name]
        assert (lake[f"{name}_low"], lake[f"{name}_high"]) == (basin[f"{name}_low"], channel[f"{name}_high"])
    assert lake["manual_runup_m"] == channel["manual_runup_m"] > basin["manual_runup_m"]
    assert lake["wave_arrival_s"] == min(channel["wave_arrival_s"], basin["wave_arrival_s"])


def test_the_direction_lowers_only_its_lower_bound(client):
    ahead, aside = (
        predict(client, WAVE_HEIGHT.example | {"water_body": "lake", "direction_deg": angle})
        for angle in (0, 60)
    )
    assert warned(aside) == set()
    assert aside["outputs"]["runup_m_low"] < ahead["outputs"]["runup_m_low"]
    assert aside["outputs"]["runup_m_high"] == ahead["outputs"]["runup_m_high"]


@pytest.mark.parametrize("body", ["channel", "basin", "lake"])
def test_the_first_crest_arrives_a_little_sooner_than_a_ripple(client, body):
    inputs = WAVE_HEIGHT.example | {"water_body": body}
    ripple_s = inputs["distance_m"] / (9.81 * inputs["water_depth_m"]) ** 0.5
    assert 0.8 * ripple_s < predict(client, inputs)["outputs"]["wave_arrival_s"] < ripple_s
    assert predict(client, inputs | {"distance_m": None})["outputs"]["wave_arrival_s"] is None


@pytest.mark.parametrize("task", [WAVE_HEIGHT, SLIDE_TO_WAVE], ids=lambda task: task.name)
def test_in_a_mixed_table_each_row_keeps_its_own_answer_and_notices(catalog, task):
    columns = random_slides(60, 12) | {
        "water_body": np.resize([0.0, 1.0, 2.0, 2.0], 60),
        "drop_height_m": np.resize([150.0, 900.0, -1.0, 40.0, 300.0], 60),
        "slope_angle_deg": np.full(60, 40.0),
    }
    model = catalog.model(task)
    batch = score(task, model, columns)
    assert 0 < batch.findings.refused.sum() < 30
    for row in range(60):
        alone = score(task, model, {name: values[row : row + 1] for name, values in columns.items()})
        np.testing.assert_allclose(alone.matrix[:, 0], batch.matrix[:, row], rtol=1e-5)
        assert alone.findings.in_range[0] == batch.findings.in_range[row]
        for kind in ("errors", "warnings"):
            own, shared = (
                {(notice.code, notice.field) for notice in notices_by_row(getattr(found, kind)).get(at, [])}
                for found, at in ((alone.findings, 0), (batch.findings, row))
            )
            assert own == shared


@MODELS
@KINDS
def test_it_holds_every_observed_runup_that_it_answers(catalog, field_cases, model, kind):
    columns = WAVE_HEIGHT.columns_of(*(c | {"slide_type": kind, "water_body": "lake"} for c in field_cases))
    outputs = outputs_of(catalog.model(WAVE_HEIGHT, model), columns)
    observed = np.array([case["observed_runup_m"] for case in field_cases])
    answered = ~np.isnan(outputs["runup_m"])
    assert answered.sum() >= 5
    assert ((outputs["runup_m_low"] < observed) & (observed < outputs["runup_m_high"]))[answered].all()


@KINDS
@pytest.mark.parametrize("body", ["channel", "basin", "lake"])
def test_no_field_case_gets_three_times_the_manuals_runup(catalog, field_cases, kind, body):
    columns = WAVE_HEIGHT.columns_of(*(c | {"slide_type": kind, "water_body": body} for c in field_cases))
    outputs = outputs_of(catalog.model(WAVE_HEIGHT), columns)
    assert np.nanmax(outputs["runup_m"] / outputs["manual_runup_m"]) < 3
