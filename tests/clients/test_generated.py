"""A client that openapi-python-client makes from the server's own description."""

import csv
import io
import subprocess
import sys
from importlib import import_module

import pytest

from tests.support.gully import GULLY, survey


@pytest.fixture(scope="session")
def generated(client, tmp_path_factory):
    """Imports a module of the generated package."""
    folder = tmp_path_factory.mktemp("generated")
    (folder / "openapi.json").write_bytes(client.get("/openapi.json").content)
    (folder / "config.yml").write_text("post_hooks: []")
    options = "--path openapi.json --config config.yml --meta none --output-path generated_client"
    command = [sys.executable, "-m", "openapi_python_client", "generate", *options.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield lambda module: import_module(f"generated_client.{module}")


def test_a_generated_client_predicts_uploads_and_reads_the_history(server, generated):
    models = generated("models")
    with generated("client").Client(server.url, raise_on_unexpected_status=True) as client:
        inputs = models.PredictDebrisFlowVolumeDebrisFlowVolumeInputs.from_dict(GULLY)
        answer = generated("api.predict.predict_debris_flow_volume").sync(client=client, body=inputs)
        assert 0 < answer.outputs.volume_m3_low < answer.outputs.volume_m3 < answer.outputs.volume_m3_high

        file = generated("types").File(io.BytesIO(survey(30)), "survey.csv", "text/csv")
        table = generated("api.batch.batch_debris_flow_volume").sync(
            client=client,
            body=models.BatchDebrisFlowVolumeFilesBody(file=file),
            setting=models.BatchDebrisFlowVolumeSetting.POST_EARTHQUAKE,
        )
        assert [float(row["volume_m3"]) > 0 for row in csv.DictReader(table.splitlines())] == [True] * 30

        batch, single = generated("api.record.list_requests").sync(client=client, task=answer.task, limit=2)
        assert (batch.rows, single.id, single["volume_m3"]) == (30, answer.id, answer.outputs.volume_m3)
