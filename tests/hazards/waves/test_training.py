"""A user's own tests, here simulated from known laws, make a working model of each wave task."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from runout.core.catalog import Catalog
from runout.core.findings import Findings, notices_by_row
from runout.core.model import Evidence
from runout.core.scoring import prepare, score
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.slide import SLIDE_TO_WAVE
from runout.hazards.waves.viscoplastic import AT_REST, MIXTURE, VISCOPLASTIC
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head

ROWS = 40


def train(task, folder, multiples, **choices):
    """Each measured column is a multiple of the depth times the root of the first feature."""
    random, example = np.random.default_rng(0), task.columns_of(task.example | choices)
    columns = {
        name: value
        * (1 if name in ("slide_type", "water_body") else random.uniform(0.8, 1.25, ROWS))
        * np.ones(ROWS)
        for name, value in example.items()
    }
    derived = prepare(task, columns, Findings(ROWS))
    law = derived["water_depth_m"] * derived[task.targets[0].features[0].name] ** 0.5
    measured = {
        name: multiple * law * random.lognormal(0, 0.02, ROWS) for name, multiple in multiples.items()
    }
    data = Dataset.of(task, columns, measured, np.arange(ROWS), "row")
    heads = [
        fit_head(target, data, {"line": LinearRegression()}, {}, folds=3, inner_folds=3)
        for target in task.targets
        if target.name in measured and len(data.for_target(target))
    ]
    trained = Trained(
        task=task, name="own", evidence=Evidence.SIMULATED, summary="", heads=heads, notes=[], credits=[]
    )
    return trained.write(folder / task.name / "own")


def answer(task, model, **changes):
    scored = score(task, model, task.columns_of(task.example | changes))
    return scored.rows()[0], scored


@pytest.mark.parametrize("task", [VISCOPLASTIC, AT_REST, MIXTURE], ids=lambda task: task.name)
def test_a_gel_model_recovers_its_law_and_keeps_the_crest_below_the_height(task, tmp_path):
    outputs, scored = answer(task, train(task, tmp_path, {"wave_height_m": 0.3, "wave_amplitude_m": 0.4}))
    law = 0.3 * 0.2 * scored.columns[task.targets[0].features[0].name][0] ** 0.5
    assert outputs["wave_height_m"] == pytest.approx(law, rel=0.02)
    assert outputs["wave_amplitude_m"] == outputs["wave_height_m"]


def test_a_gel_model_of_the_height_alone_leaves_the_amplitude_null(tmp_path):
    outputs, _ = answer(AT_REST, train(AT_REST, tmp_path, {"wave_height_m": 0.3}))
    assert outputs["wave_height_m"] > 0
    assert np.isnan(outputs["wave_amplitude_m"])


@pytest.mark.parametrize("body", ["channel", "basin"])
@pytest.mark.parametrize("measured", ["wave_height_m", "wave_height_at_distance_m"])
def test_one_measured_height_is_enough_for_every_output(tmp_path, body, measured):
    model = train(WAVE_HEIGHT, tmp_path, {measured: 0.3}, water_body=body)
    outputs, scored = answer(WAVE_HEIGHT, model, water_body=body)
    assert outputs[measured] == pytest.approx(0.3 * 40 * scored.columns["froude_number"][0] ** 0.5, rel=0.04)
    assert outputs["wave_height_at_distance_m"] < outputs["wave_height_m"]
    assert outputs["runup_m_low"] < outputs["runup_m"] < outputs["runup_m_high"]
    assert 0 <= outputs["overtopping_probability"] <= 1

    [error] = notices_by_row(answer(WAVE_HEIGHT, model, slide_type="block")[1].findings.errors)[0]
    assert "slide_type is granular" in error.message


def test_a_model_of_the_amplitude_alone_says_what_it_lacks(tmp_path):
    _, scored = answer(WAVE_HEIGHT, train(WAVE_HEIGHT, tmp_path, {"wave_amplitude_m": 0.3}))
    [error] = notices_by_row(scored.findings.errors)[0]
    assert "no wave_height_m" in error.message


def test_slide_to_wave_answers_through_a_users_model_and_follows_its_default(tmp_path):
    own = train(WAVE_HEIGHT, tmp_path, {"wave_height_m": 0.3})
    model = Catalog([WAVE_HEIGHT, SLIDE_TO_WAVE], [tmp_path], {"wave-height": "own"}).model(SLIDE_TO_WAVE)
    assert (model.name, model.version, model.evidence) == ("own", own.version, Evidence.SIMULATED)
    chained, _ = answer(SLIDE_TO_WAVE, model)
    direct, _ = answer(
        WAVE_HEIGHT, own, impact_velocity_m_s=chained["impact_velocity_m_s"], impact_angle_deg=40
    )
    assert chained["runup_m"] == pytest.approx(direct["runup_m"])
