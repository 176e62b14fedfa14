"""Runout as a user gets it: installed, far from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gully import GULLY, PREDICT
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_runout_answers_a_prediction(source, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
        run(UV, "build", "--quiet", "--wheel", "--python", sys.executable, cwd=tmp_path / "clone")
        package = shutil.move(next((tmp_path / "clone" / "dist").glob("*.whl")), tmp_path)
        shutil.rmtree(tmp_path / "clone")
    # The locked versions, so that a new release of a library does not fail an unchanged commit.
    (tmp_path / "locked.txt").write_text(
        run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", cwd=ROOT)
    )
    run(UV, "venv", "--quiet", "--python", sys.executable, "venv", cwd=tmp_path)
    run(
        UV,
        "pip",
        "install",
        "--quiet",
        "--python",
        "venv",
        "--constraint",
        "locked.txt",
        package,
        cwd=tmp_path,
    )

    settings = {"database_url": f"sqlite:///{tmp_path}/runout.db"}
    with Server((), settings, tmp_path / "server.log", command=[tmp_path / "venv/bin/runout"]) as server:
        assert server.wait_until_ready().http.post(PREDICT, json=GULLY).json()["outputs"]["volume_m3"] > 0
        assert server.http.get("/").status_code == 200


def test_serving_every_model_loads_no_training_library():
    program = """
import sys
from starlette.testclient import TestClient
from runout.api.app import create_app

with TestClient(create_app(), base_url="http://localhost") as client:
    for task in client.get("/v1/tasks").json():
        for model in task["models"]:
            url = f"/v1/predict/{task['name']}?model={model['name']}"
            client.post(url, json=task["example"]).raise_for_status()
print(*sys.modules)
"""
    loaded = set(run(sys.executable, "-c", program).split())
    assert "onnxruntime" in loaded
    assert not loaded & {"sklearn", "skl2onnx", "onnx", "matplotlib", "obspy", "pint", "runout.learn"}
