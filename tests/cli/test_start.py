import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from runout.cli import app
from runout.store.record import RELEASE
from tests.support.server import RUNOUT

SURVEY = Path(__file__).parents[2] / "examples" / "risk-survey-simulated.csv"


def test_the_command_names_its_release():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"runout {RELEASE}\n"


def test_scoring_a_table_loads_nothing_of_the_server_or_of_training(tmp_path):
    command = [sys.executable, "-X", "importtime", RUNOUT, "predict", "risk-grade", SURVEY]

    ran = subprocess.run(
        command, env={"RUNOUT_MODELS_DIR": str(tmp_path)}, capture_output=True, text=True, check=True
    )

    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "polars" in loaded
    assert not loaded & {"sqlalchemy", "fastapi", "sklearn", "matplotlib"}
