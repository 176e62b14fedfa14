import asyncio
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import polars as pl
import pytest

from runout.api import results
from runout.store.schema import result_parts
from runout.store.store import Store
from runout.tables import delimited, reader
from runout.tables.options import Layout
from runout.tables.results import Parts
from runout.tables.writers import write
from tests.support.records import column, with_store
from tests.support.tables import CASES, HEADER, ROUTE, SURVEY, csv_rows, post, refusal


@pytest.mark.parametrize("unit", ["(10^3 m3)", "(103 m3)", "(10³ m³)"])
def test_the_beichuan_survey_scores_as_it_is_however_it_is_sent(client, unit):
    body = SURVEY.read_text(encoding="utf-8").replace("(10^3 m3)", unit).encode()
    form = client.post(f"{ROUTE}?setting=post_earthquake", files={"file": body})
    header, *rows = csv_rows(form)
    assert [row[:7] for row in (header, *rows)] == [line.split(",") for line in body.decode().splitlines()]
    assert len(rows) == 72 and not any(row[-1] or "deposit" in row[-4] for row in rows)
    for content_type in ("text/csv", "application/x-www-form-urlencoded"):
        assert post(client, body, {"Content-Type": content_type}, format=None).text == form.text


def test_every_template_scores_and_its_answer_scores_alike(client, catalog):
    for task in catalog.tasks.values():
        for model in list(catalog.models(task))[:1]:
            route = f"/v1/batch/{task.name}?model={model}"
            first = client.post(route, content=client.get(f"/v1/tasks/{task.name}/template.csv").content)
            assert first.status_code == 200, first.text
            assert client.post(route, content=first.content).text == first.text


def test_a_rows_warnings_are_those_of_a_single_request(client):
    inputs = {
        "setting": "rainfall",
        "basin_area_km2": 9876.54,
        "basin_relief_km": 1.23456e-3,
        "channel_length_km": 150,
    }
    single = client.post("/v1/predict/debris-flow-volume", json=inputs).json()
    [row] = client.post(f"{ROUTE}?format=json", json=[inputs]).json()
    assert row["in_range"] is False
    assert row["warnings"] == " ".join(warning["message"] for warning in single["warnings"])


def test_the_answer_comes_again_in_any_format_from_either_database(make_client, database_url, monkeypatch):
    monkeypatch.setattr(reader, "ROWS_PER_CHUNK", 2)
    client, body = make_client(database_url=database_url), (CASES / "bad-rows.csv").read_bytes()
    first = post(client, body, format="geojson")
    path = f"/v1/requests/{first.headers['x-request-id']}"
    assert client.get(f"{path}/result").content == first.content
    for format in ("csv", "json"):
        assert (
            client.get(f"{path}/result?format={format}").content == post(client, body, format=format).content
        )
    record = client.get(path).json()
    assert (record["kind"], record["rows"], record["failed_rows"]) == ("batch", 6, 4)
    assert [row["site_id"] for row in post(client, body).json()] == list("ABCDEF")


def test_the_record_has_ids_positions_cells_and_conversions_under_fixed_names(make_client, tmp_path):
    client = make_client()
    header = "Samples;Basin area (ha);relief (m);channel_length_km;Easting;Northing"
    body = f"{header}\n007;250;1600;2,5;2600000;1200000"
    request_id = post(client, body, crs="EPSG:2056").headers["x-request-id"]

    async def parts():
        store = Store(f"sqlite:///{tmp_path}/runout.db")
        found = [part async for part in store.parts(request_id)]
        await store.close()
        return found

    [row] = pl.read_parquet(asyncio.run(parts())[0]).to_dicts()
    assert (row["row"], row["site_id"], row["cell:3"], row["number:3"]) == (2, "007", "2,5", 2.5)
    assert (round(row["latitude"], 2), round(row["longitude"], 2)) == (46.95, 7.44)
    reading = client.get(f"/v1/requests/{request_id}").json()["answer"]["readings"]["basin_area_km2"]
    assert reading == {"position": 1, "header": "Basin area (ha)", "unit": "ha", "factor": 0.01}


def test_a_large_answer_is_kept_whole_and_a_late_refusal_keeps_none_of_it(
    make_client, database_url, monkeypatch
):
    monkeypatch.setattr(results, "_BYTES_WORTH_A_COMMIT", 1)
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", 1000)
    client = make_client(database_url=database_url)
    body = f"{HEADER}\n" + "".join(f"S{row},2.5,1.6,{1 + row / 1000}\n" for row in range(500))
    answer = post(client, body)
    request_id = answer.headers["x-request-id"]
    assert len(answer.json()) == 500
    assert client.get(f"/v1/requests/{request_id}/result").content == answer.content

    assert "Row 502" in refusal(post(client, body + 'Z,"2.5,1.6,2\n'))
    owners = with_store(database_url, lambda store: column(store, result_parts.c.request_id))
    assert len(owners) > 5 and set(owners) == {request_id}


def test_an_answer_stored_by_the_first_release_opens_without_its_task():
    layout = Layout.from_json(
        '{"table_version": 1, "headers": {"0": "Depth"}, "results": ["gone_m", "error"]}'
    )
    parts, file = Parts(), io.BytesIO()
    parts.keep(
        pl.DataFrame(
            {"cell:0": ["2,5"], "number:0": [2.5], "gone_m": [7.0], "error": pl.Series([None], dtype=str)}
        )
    )
    write("json", layout, parts.frames(), file)
    assert json.loads(file.getvalue()) == [{"Depth": 2.5, "gone_m": 7.0, "error": None}]


def test_a_file_with_no_usable_row_is_refused_and_recorded(client):
    answer = post(client, f"{HEADER}\nA,x,1,2")
    assert refusal(answer) == 'No row can be scored. Row 2, column "basin_area_km2": "x" is not a number.'
    record = client.get(f"/v1/requests/{answer.headers['x-request-id']}").json()
    assert (record["status"], record["inputs"]["start"]) == (422, f"{HEADER}\nA,x,1,2")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"setting": None}, "?setting=post_earthquake"),
        ({"setting": "fire"}, 'setting: "fire" is not possible'),
        ({"landslide_deposit_m3": "3_5"}, 'landslide_deposit_m3: "3_5"'),
        ({"seting": "rainfall"}, "Did you mean setting?"),
        ({"format": "pdf"}, "format: "),
        ({"encoding": "zip"}, "not a known text encoding"),
        ({"sheet": "A"}, "not a workbook"),
        ({"columns": "Area=basin_area_km2"}, "INPUT=HEADER"),
        ({"columns": "basin_area_km2=Area"}, "mapped to"),
    ],
)
def test_a_wrong_option_is_named(client, options, cause):
    assert cause in refusal(post(client, f"{HEADER}\nA,2,1,2", **options))


def test_a_form_is_told_what_it_lacks(client):
    assert "file=@PATH" in refusal(client.post(ROUTE, files={"file": (None, "survey.csv")}))
    assert "Options go in the URL" in refusal(
        client.post(ROUTE, files={"file": b"x"}, data={"setting": "rainfall"})
    )
    broken = client.post(ROUTE, content=b"x", headers={"Content-Type": "multipart/form-data; boundary=b"})
    assert broken.status_code in (400, 422)


def test_the_row_limit_is_the_setting(make_client):
    assert "at most 71 rows" in refusal(post(make_client(max_rows=71), SURVEY.read_bytes()), 413)


def test_a_retry_gets_the_first_table(client):
    first, second = (post(client, SURVEY.read_bytes(), {"Idempotency-Key": "survey"}) for _ in range(2))
    assert (second.content, second.headers["x-request-id"]) == (first.content, first.headers["x-request-id"])


def test_the_openapi_page_offers_a_file_and_each_input(client):
    operation = client.get("/openapi.json").json()["paths"][ROUTE]["post"]
    form = operation["requestBody"]["content"]["multipart/form-data"]
    assert form["schema"]["properties"]["file"]["format"] == "binary"
    parameters = {parameter["name"]: parameter for parameter in operation["parameters"]}
    assert parameters["setting"]["schema"]["enum"] == ["post_earthquake", "rainfall"]
    assert "basin_area_km2" in parameters and not any(p["required"] for p in parameters.values())


def test_a_clean_file_loads_no_library_that_it_does_not_need():
    program = f"""
import sys
from runout.api.app import create_app
from starlette.testclient import TestClient
assert "polars" not in sys.modules
with TestClient(create_app(), base_url="http://localhost") as client:
    client.post("{ROUTE}?setting=rainfall", content=sys.stdin.buffer.read()).raise_for_status()
assert not {{"pint", "pyproj", "openpyxl", "xlsxwriter"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], input=SURVEY.read_bytes(), check=True)


def test_uploads_at_once_on_two_workers_all_succeed(serve):
    http = serve("--workers", "2").http
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(lambda _: post(http, SURVEY.read_bytes()), range(20)))
    assert [answer.status_code for answer in answers] == [200] * 20


def test_the_probe_answers_during_a_million_rows(serve):
    http, probes = serve().http, 0
    with ThreadPoolExecutor(1) as thread:
        body = f"{HEADER}\n" + "A,2.5,1.6,2\n" * 1_000_000
        upload = thread.submit(post, http, body, format="csv", model="beichuan-power")
        while not upload.done():
            probes += http.get("/health/live").is_success
            wait([upload], 0.02)
    assert upload.result().headers["x-rows"] == "1000000"
    assert probes > 10
