"""Files of the kinds that break model servers and CSV readers, through HTTP."""

import json

import pytest

from tests.support.tables import CASES, ROUTE, csv_rows, post, refusal


def case(name):
    return (CASES / f"{name}.csv").read_bytes()


def volumes(response):
    return [row["volume_m3"] for row in response.json()]


def test_a_clean_file_gives_what_single_requests_give(client):
    rows = post(client, case("clean")).json()
    assert len(rows) == 2
    for row in rows:
        inputs = {"setting": "post_earthquake"} | dict(list(row.items())[:4])
        outputs = client.post("/v1/predict/debris-flow-volume", json=inputs).json()["outputs"]
        assert {name: row[name] for name in outputs} == pytest.approx(outputs)


@pytest.mark.parametrize(
    "name",
    ["columns-reordered", "excel-german", "title-and-printed-headers", "other-units", "trailing-comma"],
)
def test_a_file_as_people_save_it_gives_the_clean_volumes(client, name):
    assert volumes(post(client, case(name))) == volumes(post(client, case("clean")))


def test_ids_stay_text_in_the_answer_and_the_record(client):
    ids = ["007", "7", "NA", "Gully 3, north\nbank", "北川"]
    answer = post(client, case("ids-stay-text"), format="csv")
    assert [row[0] for row in csv_rows(answer)[1:]] == ids
    again = client.get(f"/v1/requests/{answer.headers['x-request-id']}/result?format=json")
    assert [row["site_id"] for row in again.json()] == ids


def test_a_decimal_after_many_whole_numbers_is_kept(client):
    rows = post(client, case("late-decimal")).json()
    assert (len(rows), rows[-1]["basin_area_km2"]) == (151, 3.5)
    assert rows[-1]["volume_m3"] > rows[0]["volume_m3"]


def test_a_repeated_header_is_refused(client):
    assert refusal(post(client, case("repeated-header"))).startswith(
        "basin_area_km2: It is given more than once"
    )


def test_bad_rows_name_their_row_column_and_cell_and_spare_the_rest(client):
    answer = post(client, case("bad-rows"))
    first, *bad, last = answer.json()
    assert [first["volume_m3"], last["volume_m3"]] == volumes(post(client, case("clean")))
    assert (answer.headers["x-rows"], answer.headers["x-failed-rows"]) == ("6", "4")
    faults = [
        "The cell is empty",
        '"-3" is not possible',
        '"#DIV/0!" is not a number',
        '"-9999" is not possible',
    ]
    for number, (row, fault) in enumerate(zip(bad, faults, strict=True), 3):
        assert row["error"].startswith(f'Row {number}, column "basin_area_km2": {fault}')
        assert row["volume_m3"] is row["in_range"] is None


@pytest.mark.parametrize(("encoding", "site"), [("windows-1252", "Zürich"), ("gbk", "北川")])
def test_another_encoding_is_read_when_named_and_never_guessed(client, encoding, site):
    body, content_type = case(encoding), f"text/csv; charset={encoding}"
    form = client.post(f"{ROUTE}?setting=rainfall&format=json", files={"file": ("a.csv", body, content_type)})
    for answer in (
        post(client, body, encoding=encoding),
        post(client, body, {"Content-Type": content_type}),
        form,
    ):
        assert answer.json()[0]["site_id"] == site
    detail = refusal(post(client, body))
    assert "not UTF-8" in detail and "?encoding=" in detail


def test_formulas_and_markup_stay_text(client):
    body = case("formula-and-markup")
    assert [row["site_id"] for row in post(client, body).json()] == ["=1+1", "<b>B</b>"]
    assert [row[0] for row in csv_rows(post(client, body, format="csv"))[1:]] == ["'=1+1", "<b>B</b>"]


BAD_MEMBERS = [
    *((f'"basin_area_km2": {value}', "basin_area_km2") for value in ("NaN", "1e999", "true", '"3_5"', "[1]")),
    ('"basin_aera_km2": 2', "basin_area_km2"),
    ('"basin_area_km2": 2, "basin_area_km2": 3', "basin_area_km2"),
    (r'"basin_area_km2": 2, "site_id": "A\u0000B"', "site_id"),
    (r'"basin_area_km2": 2, "site_id": "\ud800"', "site_id"),
    (r'"basin_area_km2": "A\u0000B"', "basin_area_km2"),
]


def test_a_bad_json_row_is_refused_by_its_field_and_recorded(make_client, database_url):
    client = make_client(database_url=database_url)
    for member, field in BAD_MEMBERS:
        answer = post(client, f'[{{"basin_relief_km": 1, "channel_length_km": 2, {member}}}]')
        assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, field), member
        assert client.get(f"/v1/requests/{answer.headers['x-request-id']}").json()["status"] == 422


def test_a_nul_in_one_rows_id_spares_the_others_in_the_answer_and_the_record(make_client, database_url):
    client = make_client(database_url=database_url)
    gully = {"basin_area_km2": 2, "basin_relief_km": 1, "channel_length_km": 2, "remark\0": "\0"}
    answer = post(client, json.dumps([{"site_id": site, **gully} for site in ("A\0B", "C")]))

    assert [row["error"] is None for row in answer.json()] == [False, True]
    assert client.get(f"/v1/requests/{answer.headers['x-request-id']}/result").json() == answer.json()
