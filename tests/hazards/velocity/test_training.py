import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from runout.core.model import Evidence
from runout.core.scoring import score
from runout.hazards.velocity.laws import RUNOUT
from runout.hazards.velocity.tasks import FRONT_VELOCITY as TASK
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head
from runout.service.profiles import Survey, answer_profile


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
