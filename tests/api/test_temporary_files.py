from pathlib import Path

import pytest

from tests.support.gully import BATCH, survey

FULL_DISK = Path("/dev/full")


@pytest.mark.skipif(not FULL_DISK.exists(), reason="needs /dev/full")
@pytest.mark.parametrize("format", ["csv", "json", "geojson", "xlsx"])
def test_with_no_room_for_an_answer_a_batch_and_a_download_get_503(client, monkeypatch, format):
    table = b"latitude,longitude," + survey(1).replace(b"\n", b"\n31.8,104.4,", 1)
    answered = client.post(BATCH, content=table).headers["x-request-id"]
    monkeypatch.setattr("runout.tables.results.spool", lambda: FULL_DISK.open("r+b", buffering=0))
    assert client.post(f"{BATCH}&format={format}", content=table).status_code == 503
    assert client.get(f"/v1/requests/{answered}/result?format={format}").status_code == 503
