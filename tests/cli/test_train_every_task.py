"""For every task: train from a file, serve, predict."""

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from runout.api.app import create_app
from runout.cli import app
from runout.cli.train_output import bundled_models
from runout.hazards import all_tasks
from runout.settings import Settings
from tests.support.training import around_the_example, write_csv

TRAINABLE = [task for task in all_tasks() if task.targets]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each task's training and the truth at its example, and a service that was started afterwards."""
    folder, outcomes = tmp_path_factory.mktemp("training"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNOUT_MODELS_DIR", str(folder / "models"))
        # Drawing takes most of a small training's time, and is tested by itself.
        patch.setattr("runout.cli.train_output.begin_sections", lambda _: [])
        patch.setattr("runout.learn.bundle.main_plot", lambda *_: "")
        for task in TRAINABLE:
            table, truths = around_the_example(task, next(iter(bundled_models(task)), None))
            file = write_csv(folder / f"{task.name}.csv", table)
            method = "linear" if not task.targets[0].log or task.targets[0].classes else "power-law"
            arguments = ["train", task.name, str(file), "--name", "mine", "--method", method, "--simulated"]
            outcomes[task.name] = CliRunner().invoke(app, arguments), truths
    settings = Settings(
        models_dir=folder / "models", database_url=f"sqlite:///{folder}/runout.db", access_log=False
    )
    with TestClient(create_app(settings), base_url="http://localhost") as client:
        yield outcomes, client


@pytest.mark.parametrize("task", TRAINABLE, ids=lambda task: task.name)
def test_a_model_trained_from_a_file_is_served(task, trained):
    outcomes, client = trained
    result, truths = outcomes[task.name]
    assert result.exit_code == 0, (result.output, result.exception)

    reply = client.post(f"/v1/predict/{task.name}?model=mine", json=task.example)

    assert reply.status_code == 200, reply.text
    answer = reply.json()
    assert (answer["model"], answer["evidence"]) == ("mine", "simulated")
    assert f"version {answer['model_version'].partition('.')[0]}," in result.stdout
    assert truths or task.targets[0].classes
    for name, truth in truths.items():
        assert answer["outputs"][name] == pytest.approx(truth, rel=0.25)
        assert answer["outputs"][f"{name}_low"] < answer["outputs"][name] < answer["outputs"][f"{name}_high"]
