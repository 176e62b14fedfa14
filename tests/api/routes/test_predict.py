import json

import pytest

from tests.support.gully import GULLY, PREDICT


def with_member(member):
    """The gully as JSON text, with one member written exactly as given."""
    rest = {name: value for name, value in GULLY.items() if not member.startswith(f'"{name}"')}
    return f"{json.dumps(rest)[:-1]}, {member}}}"


BAD_MEMBERS = [
    ('"basin_area_km2": NaN', "basin_area_km2", "NaN"),
    ('"basin_area_km2": 1e999', "basin_area_km2", "Infinity"),
    ('"basin_area_km2": 1' + "0" * 400, "basin_area_km2", "1000"),
    ('"basin_area_km2": true', "basin_area_km2", "true"),
    ('"basin_area_km2": "3_5"', "basin_area_km2", "3_5"),
    ('"basin_area_km2": null', "basin_area_km2", "null"),
    ('"basin_area_km2": [[1]]', "basin_area_km2", "array"),
    ('"basin_area_km2": -9999', "basin_area_km2", "-9999"),
    ('"basin_area_km2": 0', "basin_area_km2", "above 0"),
    ('"basin_area_km2": 1, "basin_area_km2": 2', "basin_area_km2", "twice"),
    ('"basin_relief_km": 1600', "basin_relief_km", "1600"),
    ('"setting": "volcanic"', "setting", "volcanic"),
    ('"landslide_deposit": 5', "landslide_deposit", "Did you mean landslide_deposit_m3?"),
    ('"site_id": "A\\u0000B"', "site_id", "NUL"),
    ('"site_id": "\\ud800"', "site_id", "ud800"),
    ('"site_id": 7', "site_id", "7"),
    ('"latitude": 46.5', "longitude", "both"),
    ('"latitude": 91, "longitude": 0', "latitude", "91"),
]


def test_bad_input_is_refused_by_field_and_value_and_the_refusal_is_recorded(make_client, database_url):
    client = make_client(database_url=database_url)
    for member, field, words in BAD_MEMBERS:
        reply = client.post(PREDICT, content=with_member(member))
        assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json"), member
        [error] = reply.json()["errors"]
        assert error["field"] == field
        assert words in error["message"]
        record = client.get(f"/v1/requests/{reply.headers['x-request-id']}").json()
        assert (record["status"], record["answer"]) == (422, reply.json())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b"{'a': 1}", "not valid JSON"),
        (b'{"site_id": "Z\xfcrich"}', "UTF-8"),
        (b"[]", "not a JSON object"),
        (b"[" * 20_000, "nested too deeply"),
        (b'{"\\ud800": 1}', "ud800"),
    ],
    ids=range(6),
)
def test_a_body_that_is_no_json_object_is_refused_with_the_cause(client, body, words):
    reply = client.post(PREDICT, content=body)
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("modle=beichuan-power", "Did you mean model?"),
        ("model=vaw", "beichuan-power"),
        ("level=90", '"90"'),
        ("level=nan", "finite"),
        ("level=0.5&level=0.9", "twice"),
        ("scenario=a%00b", "NUL"),
    ],
)
def test_a_bad_query_is_refused_and_never_ignored(client, query, words):
    reply = client.post(f"{PREDICT}?{query}", json=GULLY)
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_an_answer_is_in_the_record_with_what_was_asked(make_client, database_url):
    client = make_client(database_url=database_url)
    asked = GULLY | {"site_id": "007", "latitude": 31.8, "longitude": 104.4}
    reply = client.post(f"{PREDICT}?level=0.8&scenario=wet", json=asked)
    answer = reply.json()
    assert (answer["id"], answer["site_id"], answer["level"]) == (reply.headers["x-request-id"], "007", 0.8)

    record = client.get(f"/v1/requests/{answer['id']}").json()
    assert (record["inputs"], record["answer"]) == (asked, answer)
    assert (record["site_id"], record["scenario"], record["status"]) == ("007", "wet", 200)
    assert (record["model"], record["model_version"]) == (answer["model"], answer["model_version"])
    assert client.get(f"/v1/requests/{answer['id']}/result").content == reply.content


@pytest.mark.parametrize(
    "path", ["/v1/requests/nothing", "/v1/requests/%00/result", "/v1/tasks/nothing", "/v2"]
)
def test_what_does_not_exist_is_a_problem_document(make_client, database_url, path):
    reply = make_client(database_url=database_url).get(path)
    assert (reply.status_code, reply.json()["status"]) == (404, 404)
