import io
import json

import openpyxl
import polars as pl
import pyogrio
import pytest

from runout.tables.options import Layout
from runout.tables.writers import write
from runout.tables.xlsx import writer
from tests.support.tables import CASES, HEADER, csv_rows, post, refusal

TEXTS = [
    "=1+1",
    "+A1",
    "-A1",
    "@SUM(A1)",
    " =1",
    "\t=1",
    "<r>&</r>",
    "a\x01_x0041_",
    "http://a.example",
    "007",
]
RISKY = json.dumps(
    [
        {"site_id": text, "=h": -3, "basin_area_km2": 2, "basin_relief_km": 1, "channel_length_km": 2}
        for text in TEXTS
    ]
)


def sheet_of(response):
    return openpyxl.load_workbook(io.BytesIO(response.content)).active


def test_csv_comes_back_in_the_uploads_own_dialect(client):
    body = (CASES / "excel-german.csv").read_bytes()
    answer = post(client, body, format="csv")
    header, first, _ = csv_rows(answer, ";")
    assert answer.content.startswith(b"\xef\xbb\xbf")
    assert header[:5] == [*HEADER.split(","), "volume_m3"]
    assert header[-5:] == ["in_range", "warnings", "model", "model_version", "error"]
    assert first[:5] == [
        "A",
        "2,5",
        "1,6",
        "2,06",
        str(post(client, body).json()[0]["volume_m3"]).replace(".", ","),
    ]


def test_no_text_is_a_formula_in_csv_and_a_negative_number_stays_one(client):
    header, *rows = csv_rows(post(client, RISKY, format="csv"))
    assert [row[0] for row in rows] == [f"'{text}" for text in TEXTS[:6]] + TEXTS[6:]
    assert (header[1], rows[0][1]) == ("'=h", "-3")


def test_xlsx_has_numbers_as_numbers_and_text_as_text(client):
    sheet, expected = sheet_of(post(client, RISKY, format="xlsx")), post(client, RISKY).json()
    assert {cell.data_type for cell in (*sheet["A"], *sheet[1])} == {"s"}
    assert [cell.value for cell in sheet[2]] == list(expected[0].values())
    assert sheet["A1"].font.bold and sheet.max_row == len(TEXTS) + 1


def test_gdal_reads_an_xlsx_answer_alike(client, tmp_path):
    body = (CASES / "ids-stay-text.csv").read_bytes()
    (path := tmp_path / "answer.xlsx").write_bytes(post(client, body, format="xlsx").content)

    meta, _, _, columns = pyogrio.raw.read(path)

    found = dict(zip(meta["fields"], columns, strict=True))
    for name in ("site_id", "volume_m3", "size_class", "in_range"):
        assert found[name].tolist() == [row[name] for row in post(client, body).json()]


@pytest.mark.parametrize("format", ["csv", "json", "xlsx"])
def test_an_answer_can_be_posted_again(client, format):
    assert (
        post(client, post(client, RISKY, format=format).content, format="csv").text
        == post(client, RISKY, format="csv").text
    )


def test_a_users_own_columns_survive_a_clash_of_names(client):
    [row] = post(client, f"{HEADER},volume_m3,note,,note\nA,2,1,2,0050,x,y,z").json()
    assert list(row.items())[4:8] == [
        ("volume_m3 (given)", "0050"),
        ("note", "x"),
        ("column 7", "y"),
        ("note (column 8)", "z"),
    ]


def test_json_numbers_come_back_digit_for_digit(client):
    body = '[{"n": 12345678901234567891, "basin_area_km2": 2, "basin_relief_km": 1, "channel_length_km": 2}]'
    assert post(client, body).json()[0]["n"] == 12345678901234567891
    assert sheet_of(post(client, body, format="xlsx"))["A2"].value == "12345678901234567891"


def test_gdal_opens_the_geojson_with_its_positions(client):
    answer = post(
        client, f"{HEADER},Lat,Lon\nA,2,1,2,31.8,104.4\nB,2,1,2,,\nC,2,1,2,104.4,31.8", format="geojson"
    )
    geometries = [feature["geometry"] for feature in answer.json()["features"]]
    assert geometries == [{"type": "Point", "coordinates": [104.4, 31.8]}, None, None]
    assert pyogrio.read_info(answer.content)["features"] == 3


@pytest.mark.parametrize("format", ["csv", "json", "geojson", "xlsx"])
def test_a_conversion_is_a_note_on_the_request_and_no_rows_warning(client, format):
    answer = post(client, (CASES / "other-units.csv").read_bytes(), format=format)
    note, path = (
        "basin_area_km2 was converted from ha to km2.",
        f"/v1/requests/{answer.headers['x-request-id']}",
    )
    assert note in json.loads(answer.headers["x-notes"])
    assert client.get(path).json()["answer"]["notes"][0]["message"] == note
    assert [row["warnings"] for row in client.get(f"{path}/result?format=json").json()] == [None, None]


def test_no_cell_of_the_history_is_a_formula(make_client):
    client = make_client()
    client.post("/v1/predict/debris-flow-volume?scenario=@A1", json={"=1+1": 1})
    client.post("/v1/batch/debris-flow-volume?-2%2B3=1", content=HEADER)
    post(client, f"{HEADER}\n=A1,2,1,2", scenario="+A1")
    texts = [text for row in csv_rows(client.get("/v1/requests?format=csv")) for text in row]
    assert any(text.startswith("'-2+3") for text in texts) and "'+A1" in texts
    assert not [text for text in texts if text.startswith(tuple("=+-@"))]


@pytest.mark.parametrize("column", ["error", "warnings", "model", "=label"])
def test_every_column_of_text_is_guarded(column):
    file = io.BytesIO()
    write("csv", Layout(results=(column,)), [pl.DataFrame({column: ["=1+1"]})], file)
    assert file.getvalue().decode().split() == [column.replace("=", "'="), "'=1+1"]


def test_a_signed_position_with_minutes_is_no_formula_and_reads_back(client):
    answer = post(client, f"{HEADER},lat,lon\nA,2,1,2,-33°24',-70.5", format="csv")
    assert csv_rows(answer)[1][4:6] == ["'-33°24'", "-70.5"]
    assert post(client, answer.content).json()[0]["lat"] == -33.4


def test_more_rows_than_excel_holds_are_refused(client, monkeypatch):
    monkeypatch.setattr(writer, "MAX_SHEET_ROWS", len(TEXTS))
    assert "holds 9 rows" in refusal(post(client, RISKY, format="xlsx"), 413)


def test_long_headers_cannot_swell_a_json_answer_without_limit(client):
    body = HEADER + f",{'h' * 30_000}" * 30 + "\nA,2,1,2" * 1500
    assert "Ask for CSV" in refusal(post(client, body), 413)
