import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

from runout.cli import app
from runout.core.learned.model import LearnedModel
from runout.core.model import Evidence
from runout.core.scoring import score
from runout.hazards.velocity.laws import RUNOUT
from runout.hazards.velocity.tasks import FRONT_VELOCITY as TASK
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head
from runout.service.profile import Survey, answer_profile
from tests.support.training import write_csv


@pytest.mark.parametrize(("events", "has_bounds"), [(20, True), (6, False)])
def test_a_users_own_law_of_runout_answers_alone_and_along_a_profile(tmp_path, events, has_bounds):
    volume, drop = np.geomspace(1e4, 1e8, events), np.linspace(100, 1500, events)
    runout = drop * volume**0.1 * np.resize([0.99, 1.01], events)
    inputs = {"slide_volume_m3": volume, "drop_height_m": drop, "slope_angle_deg": np.full(events, 40.0)}
    data = Dataset.of(TASK, inputs, {"runout_m": runout}, np.arange(events), "event")
    heads = [fit_head(RUNOUT, data, {"line": LinearRegression()}, {})]
    model = Trained(
        task=TASK, name="own", evidence=Evidence.SIMULATED, summary="", heads=heads, notes=[], credits=[]
    ).write(tmp_path / "own")

    [alone] = score(TASK, model, TASK.columns_of(TASK.example)).rows()
    points = [{"distance_m": x, "elevation_m": z} for x, z in [(0, 800), (1000, 0), (20_000, 0)]]
    along = answer_profile(
        TASK.profile, model, Survey.of(TASK.profile, {"slide_volume_m3": 5e6}, points), 0.9
    )
    for outputs in (alone, along.outputs):
        assert outputs["runout_m"] == pytest.approx(800 * 5e6**0.1, rel=0.01)
        assert outputs["front_velocity_m_s"] > 0
        for bound in ("runout_m_low", "runout_m_high", "front_velocity_m_s_low"):
            assert np.isfinite(outputs[bound]) == has_bounds
    assert not along.warnings


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains on simulated slides whose wet ones run twice as far, and gives a way to ask the model."""
    monkeypatch.setenv("RUNOUT_MODELS_DIR", str(tmp_path))
    monkeypatch.setattr("runout.cli.train_output.begin_sections", lambda _: [])
    monkeypatch.setattr("runout.learn.bundle.main_plot", lambda *_: "")

    def trained(with_material):
        material = np.resize(["rock", "wet_debris"], 40)
        ratio = np.where(material == "rock", 2, 4) * np.resize([0.97, 1, 1.03], 40)
        drop = np.resize([50, 100, 150, 200, 120], 40)
        table = {
            "slide_volume_m3": np.geomspace(1e3, 1e5, 40),
            "drop_height_m": drop,
            "slope_angle_deg": np.full(40, 45),
            "runout_m": drop * ratio,
        }
        file = write_csv(tmp_path / "slides.csv", table | ({"material": material} if with_material else {}))
        options = ["--name", "own", "--method", "power-law", "--simulated"]
        result = CliRunner().invoke(app, ["train", TASK.name, str(file), *options])
        assert result.exit_code == 0, result.output
        model = LearnedModel.load(TASK, tmp_path / TASK.name / "own")
        case = {"slide_volume_m3": 1e4, "drop_height_m": 100, "slope_angle_deg": 45}
        return lambda material: score(TASK, model, TASK.columns_of(case | {"material": material}))

    return trained


def test_a_table_with_materials_teaches_a_law_for_each(train):
    ask = train(with_material=True)
    rock, wet, unknown = (ask(material).rows()[0] for material in ("rock", "wet_debris", None))
    assert (rock["runout_m"], wet["runout_m"]) == pytest.approx((200, 400), rel=0.03)
    assert unknown["runout_m_low"] <= rock["runout_m_low"] < wet["runout_m_high"] <= unknown["runout_m_high"]
    assert ask("rock").findings.in_range[0]
    assert not ask("debris_flow").findings.in_range[0]


def test_a_table_without_materials_teaches_one_law_and_says_so_when_given_one(train):
    ask = train(with_material=False)
    unknown, wet = ask(None), ask("wet_debris")
    assert unknown.outputs["runout_m"] == wet.outputs["runout_m"] == pytest.approx(283, rel=0.05)
    assert not unknown.findings.warnings
    assert [warning.code for warning in wet.findings.warnings] == ["material_not_learned"]
