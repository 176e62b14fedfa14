"""One folder is enough: Runout runs unchanged, but for finding toy_hazards/boulder among its hazards."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.server import Server
from tests.support.training import write_csv

TOYS = str(Path(__file__).with_name("toy_hazards"))
RUNOUT = (
    sys.executable,
    "-c",
    f"from runout import cli, hazards; hazards.__path__.append({TOYS!r}); cli.app()",
)
FREE_FALL_FROM_20_M = 19.809


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A server, started after training `bouncing` on simulated falls at 3 sqrt(h)."""
    folder = tmp_path_factory.mktemp("toy")
    drop = np.geomspace(2, 200, 24)
    speed = 3 * np.sqrt(drop) * np.random.default_rng(0).lognormal(0, 0.03, len(drop))
    falls = write_csv(folder / "falls.csv", {"drop_height_m": drop, "speed_m_s": speed})
    arguments = ["train", "boulder-speed", falls, "--name=bouncing", "--method=power-law", "--simulated"]
    settings = {"models_dir": folder / "models", "database_url": f"sqlite:///{folder}/runout.db"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNOUT_MODELS_DIR", str(settings["models_dir"]))
        subprocess.run([*RUNOUT, *arguments], check=True)
    with Server((), settings, folder / "server.log", RUNOUT) as server:
        yield server.wait_until_ready().http


def test_it_is_listed_and_has_the_routes_of_a_bundled_task(api):
    paths = api.get("/openapi.json").json()["paths"]
    toy, bundled = (
        {path.removesuffix(task) for path in paths if path.endswith(task)}
        for task in ("/boulder-speed", "/debris-flow-volume")
    )
    # Only a task that declares what terrain can give has that route.
    assert toy == bundled - {"/v1/terrain"} != set()
    assert "boulder-speed" in api.get("/v1/tasks").text
    assert "bouncing" in api.get("/v1/tasks/boulder-speed").text


def test_its_answer_is_recorded_and_mapped(api):
    case = {"drop_height_m": 20, "site_id": "cliff", "latitude": 46.5, "longitude": 8}
    answer = api.post("/v1/predict/boulder-speed", json=case).json()
    assert api.get(f"/v1/requests/{answer['id']}/result").json() == answer
    [row] = api.get("/v1/requests", params={"task": "boulder-speed", "site_id": "cliff"}).json()
    [site] = api.get("/ogc/collections/boulder-speed/items").json()["features"]
    for outputs in (answer["outputs"], row, site["properties"]):
        assert outputs["speed_m_s"] == pytest.approx(FREE_FALL_FROM_20_M, rel=1e-4)


def test_its_limits_are_enforced(api):
    reply = api.post("/v1/predict/boulder-speed", json={"drop_height_m": -1})
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "drop_height_m")


def test_its_template_is_scored_as_a_table(api):
    template = api.get("/v1/tasks/boulder-speed/template.csv").content
    [row] = api.post("/v1/batch/boulder-speed?format=json", files={"file": template}).json()
    assert row["speed_m_s"] == pytest.approx(FREE_FALL_FROM_20_M, rel=1e-4)


def test_it_takes_ranges(api):
    ranges = {"drop_height_m": {"min": 10, "max": 30}}
    answer = api.post("/v1/uncertainty/boulder-speed", json=ranges).json()
    assert answer["outputs"]["speed_m_s"]["median"] == pytest.approx(FREE_FALL_FROM_20_M, rel=0.01)


def test_a_model_trained_for_it_is_served_with_an_interval_and_a_plot(api):
    answer = api.post("/v1/predict/boulder-speed?model=bouncing", json={"drop_height_m": 25}).json()
    outputs = answer["outputs"]
    assert (answer["evidence"], answer["in_range"]) == ("simulated", True)
    assert 13 < outputs["speed_m_s_low"] < 15 < outputs["speed_m_s_high"] < 17
    assert "<svg" in api.get("/v1/tasks/boulder-speed/models/bouncing/plot.svg").text
