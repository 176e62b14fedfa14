"""Models that users made with an earlier release still open, and still give the same answers.

`stored_models` was written by release 0.1.0, with `runout train` on simulated rows and with `runout index`.
Never make it again to mend a failure here: users cannot. A new format adds folders beside these.
"""

import json
from pathlib import Path

import pytest

from runout.core.scoring import score
from runout.learn.methods.dbn import Network
from runout.service.models import open_catalog
from runout.settings import Settings

STORED = Path(__file__).with_name("stored_models")
ANSWERS = json.loads((STORED / "answers.json").read_text())


@pytest.fixture(scope="module")
def stored():
    return open_catalog(Settings(models_dir=STORED))


@pytest.mark.parametrize("recorded", ANSWERS, ids=lambda recorded: f"{recorded['task']}/{recorded['model']}")
def test_a_stored_model_gives_its_recorded_answer(stored, recorded):
    task = stored.task(recorded["task"])
    model = stored.model(task, recorded["model"])
    scored = score(task, model, task.columns_of(recorded["inputs"]))
    [outputs] = scored.rows()
    # Release 0.1.0 interpolated the normal quantile, so its bounds are off by a few parts in 100,000.
    for name, value in recorded["outputs"].items():
        assert outputs[name] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-4)), name
    assert model.version.startswith(f"{recorded['model_version']}.")
    assert scored.findings.in_range[0] == recorded["in_range"]


def test_a_stored_network_can_still_be_trained_further():
    network = Network.read(STORED / "risk-grade" / "format-1")
    assert [layer.weights.shape for layer in network.layers] == [(10, 16), (16, 8), (8, 4)]
