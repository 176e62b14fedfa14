"""What the Docker image leaves out, serving does not need."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.support.seismic import miniseed, miniseed3, noise, sac, seg2
from tests.support.server import Server
from tests.support.tables import HEADER, workbook

DOCKERFILE = (Path(__file__).parents[2] / "docker" / "Dockerfile").read_text()
LEFT_OUT = set(re.findall(r"[\w-]+", re.search(r'ARG LEFT_OUT="([^"]+)"', DOCKERFILE)[1]))


@pytest.fixture(scope="module")
def runout():
    """Return a runner of the command that cannot import the libraries that the image leaves out."""
    absent = [
        module
        for module, libraries in packages_distributions().items()
        if LEFT_OUT & {library.lower().replace("_", "-") for library in libraries} and module != "__pycache__"
    ]
    assert {"sklearn", "matplotlib"} <= set(absent)
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); from runout.cli import app; app()"
    return [sys.executable, "-c", program]


def test_seismograms_workbooks_and_ranges_are_still_answered(runout, tmp_path):
    channels = {"G1": noise(), "G2": noise(seed=1)}
    settings = {"database_url": f"sqlite:///{tmp_path}/runout.db"}
    with Server((), settings, tmp_path / "server.log", command=runout) as server:
        http = server.wait_until_ready().http
        for record in (miniseed(channels), miniseed3(channels), seg2(channels), sac(channels)[0]):
            route = "/v1/waveforms/rockfall?features_only=true&sensitivity=1e9&start_s=1&end_s=2"
            assert http.post(route, files={"file": record.content}).status_code == 200, record.name
        survey = workbook(Gullies=[HEADER.split(","), ["A", 2.5, 1.6, 2]])
        route = "/v1/batch/debris-flow-volume?setting=rainfall&format=xlsx"
        assert http.post(route, files={"file": survey}).status_code == 200
        ranges = {"envelope_area_m": 2e-5, "distance_km": {"min": 20, "max": 40}}
        assert http.post("/v1/uncertainty/rockfall-volume", json=ranges).status_code == 200


def test_training_says_where_it_can_be_done(runout):
    command = [*runout, "train", "debris-flow-volume", "a.csv", "--name", "a"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert re.match(r"Error: This command needs \S+, .* The Docker image only serves", run.stderr)
