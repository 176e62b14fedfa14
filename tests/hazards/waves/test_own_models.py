"""A user's own tests, here simulated from known laws, make a working model of each wave task."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from runout.core.catalog import Catalog
from runout.core.errors import InvalidInputError
from runout.core.findings import Findings, notices_by_row
from runout.core.learned.model import LearnedModel
from runout.core.model import Evidence
from runout.core.ranges import Range
from runout.core.scoring import prepare, score
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.slide import SLIDE_TO_WAVE
from runout.hazards.waves.viscoplastic import AT_REST, MIXTURE, VISCOPLASTIC
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset, learnable_targets
from runout.learn.fitting import fit_head
from tests.hazards.waves.cases import ordinary_slides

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
        fit_head(target, data, {"line": LinearRegression()}, {})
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


@pytest.mark.parametrize("task", [WAVE_HEIGHT, SLIDE_TO_WAVE], ids=lambda task: task.name)
@pytest.mark.parametrize(("trained", "other"), [("channel", "basin"), ("basin", "channel")])
def test_a_model_of_one_shape_answers_a_lake_with_the_manual_for_the_other(tmp_path, task, trained, other):
    train(WAVE_HEIGHT, tmp_path, {"wave_height_m": 0.3}, water_body=trained)
    catalog = Catalog([WAVE_HEIGHT, SLIDE_TO_WAVE], [tmp_path], {"wave-height": "own"})
    lake, scored = answer(task, catalog.model(task), water_body="lake")
    own, _ = answer(task, catalog.model(task), water_body=trained)
    published, _ = answer(task, catalog.model(task, "vaw"), water_body=other)
    assert lake["runup_m_low"] == pytest.approx(min(own["runup_m_low"], published["runup_m_low"]))
    assert lake["runup_m_high"] == pytest.approx(max(own["runup_m_high"], published["runup_m_high"]))
    assert "manual_stands_in" in {warning.code for warning in scored.findings.warnings}
    assert answer(task, catalog.model(task), water_body="lake", slide_type="block")[1].findings.refused.all()


def test_a_users_model_clears_no_dam_that_the_manual_overtops(tmp_path):
    model = train(WAVE_HEIGHT, tmp_path, {"wave_height_m": 0.05})
    outputs, scored = answer(WAVE_HEIGHT, model)
    assert scored.findings.in_range.all()
    assert 3 * outputs["runup_m"] < WAVE_HEIGHT.example["freeboard_m"] < outputs["manual_runup_m"]
    assert outputs["overtops"] == "possibly"
    assert answer(WAVE_HEIGHT, model, freeboard_m=30)[0]["overtops"] == "no"


def with_heads(model, **changes):
    """The same model, with some fields of every head replaced."""
    heads = [head.model_copy(update=changes) for head in model.manifest.heads]
    graph = (model.folder / "model.onnx").read_bytes()
    return LearnedModel(WAVE_HEIGHT, model.manifest.model_copy(update={"heads": heads}), graph, "")


@pytest.mark.parametrize("body", ["channel", "lake"])
def test_a_model_without_bounds_never_clears_a_dam(tmp_path, body):
    model = with_heads(train(WAVE_HEIGHT, tmp_path, {"wave_height_m": 0.3}), errors=None)
    outputs, _ = answer(WAVE_HEIGHT, model, water_body=body, freeboard_m=500)
    assert np.isnan([outputs["runup_m_high"], outputs["overtopping_probability"]]).all()
    assert outputs["overtops"] == "possibly"


def test_a_stored_range_of_density_does_not_flag_dense_rock(tmp_path):
    ranges = (Range("relative_density", 0.59, 1.72),)
    model = with_heads(train(WAVE_HEIGHT, tmp_path, {"wave_height_m": 0.3}), ranges=ranges)
    assert answer(WAVE_HEIGHT, model, slide_density_kg_m3=2700)[1].findings.in_range.all()


def test_training_says_that_it_cannot_learn_from_a_lake():
    def assessed(bodies):
        columns = ordinary_slides(ROWS, "lake") | {"water_body": np.resize(bodies, ROWS)}
        measured = {"wave_height_m": np.linspace(5, 20, ROWS)}
        return learnable_targets(Dataset.of(WAVE_HEIGHT, columns, measured, np.arange(ROWS), "row"))

    assert assessed([0.0, 1.0]).skipped == []
    [note] = assessed([0.0, 2.0]).skipped
    assert "20 rows where water_body is lake" in note
    with pytest.raises(InvalidInputError, match="only where it is channel or basin"):
        assessed([2.0])


def test_a_model_of_the_amplitude_alone_says_what_it_lacks(tmp_path):
    _, scored = answer(WAVE_HEIGHT, train(WAVE_HEIGHT, tmp_path, {"wave_amplitude_m": 0.3}))
    [error] = notices_by_row(scored.findings.errors)[0]
    assert "no wave_height_m" in error.message


def test_slide_to_wave_answers_through_a_users_model_and_follows_its_default(tmp_path):
    own = train(WAVE_HEIGHT, tmp_path, {"wave_height_m": 0.3})
    model = Catalog([WAVE_HEIGHT, SLIDE_TO_WAVE], [tmp_path], {"wave-height": "own"}).model(SLIDE_TO_WAVE)
    assert (model.name, model.evidence) == ("own", Evidence.SIMULATED)
    assert model.version.startswith(own.version)
    chained, _ = answer(SLIDE_TO_WAVE, model, water_body="channel")
    direct, _ = answer(
        WAVE_HEIGHT, own, impact_velocity_m_s=chained["impact_velocity_m_s"], impact_angle_deg=40
    )
    assert chained["runup_m"] == pytest.approx(direct["runup_m"])
