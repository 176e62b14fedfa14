import pytest

from tests.support.gully import BATCH, GULLY, PREDICT, survey
from tests.support.seismic import miniseed, noise

ONCE = {"Idempotency-Key": "survey 7"}


@pytest.fixture
def client(make_client, database_url):
    return make_client(database_url=database_url)


def recorded(client):
    return [record["status"] for record in client.get("/v1/requests").json()]


@pytest.mark.parametrize(
    "request_",
    [
        {"url": PREDICT, "json": GULLY},
        {"url": PREDICT, "json": {}},
        {"url": BATCH, "files": {"file": ("survey.csv", survey(3))}},
        {"url": f"{BATCH}&format=json", "content": survey(3)},
    ],
    ids=["single", "refused", "upload", "json answer"],
)
def test_a_retry_gets_the_first_reply_and_no_second_record(client, request_):
    first, retry = (client.post(**request_, headers=ONCE) for _ in range(2))
    assert (retry.status_code, retry.content) == (first.status_code, first.content)
    assert retry.headers["content-type"] == first.headers["content-type"]
    assert retry.headers["x-request-id"] == first.headers["x-request-id"]
    assert recorded(client) == [first.status_code]


def test_a_key_is_never_answered_with_another_requests_result(client):
    client.post(BATCH, content=survey(3).replace(b"1.0,", b"9.0,"), headers=ONCE)
    for reply in (
        client.post(BATCH, content=survey(3), headers=ONCE),
        client.post(PREDICT, json=GULLY, headers=ONCE),
    ):
        assert reply.status_code == 422
        assert "already used for a different request" in reply.json()["detail"]


def test_a_corrected_request_may_keep_its_key(client):
    assert client.post(PREDICT, json=GULLY | {"basin_area_km2": -1}, headers=ONCE).status_code == 422
    assert client.post(PREDICT, json=GULLY, headers=ONCE).status_code == 200


def test_a_retry_gets_what_came_with_the_rows_too(make_client):
    client, record = make_client(), miniseed({"G1": noise()}).content
    url = "/v1/waveforms/rockfall?features_only=true&sensitivity=1e9&preview=10"
    first, retry = (client.post(url, content=record, headers=ONCE) for _ in range(2))
    assert retry.json() == first.json()
    assert (len(retry.json()["traces"]), retry.headers["x-request-id"]) == (1, first.headers["x-request-id"])
    assert recorded(client) == [200]
