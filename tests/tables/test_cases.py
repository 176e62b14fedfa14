"""Files of the kinds that break model servers and CSV readers, through HTTP."""

import io
import json
import zipfile

import pytest

from runout.tables import reader
from tests.support.tables import CASES, HEADER, ROUTE, csv_rows, post, refusal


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


POSTFIRE = "/v1/batch/{}?region=southern_california&format=json"


@pytest.mark.parametrize(
    ("name", "mapping"),
    [
        ("rain-depth-suggested", "rain_intensity_15min_mm_h=rain_15min_mm"),
        ("slope-in-percent-suggested", "mean_slope_deg=MeanSlope_percent"),
    ],
)
def test_a_column_of_another_kind_is_neither_suggested_nor_read(client, name, mapping):
    route = POSTFIRE.format("debris-flow-volume-postfire")
    assert "columns=" not in refusal(client.post(route, content=case(name)))
    assert "measures something else" in refusal(client.post(f"{route}&columns={mapping}", content=case(name)))


def test_dnbr_in_thousands_is_read_with_its_scale(client):
    route, body = POSTFIRE.format("risk-grade-postfire"), case("year-suggested-for-dnbr")
    clean = body.replace(b"dNBR/1000", b"mean_dnbr").replace(b"0.42", b"420")
    first, second = (client.post(route, content=sent).json()[0] for sent in (body, clean))
    assert first["debris_flow_probability"] == second["debris_flow_probability"]


def test_a_chinese_survey_is_read_in_its_own_units(client):
    clean = post(client, f"{HEADER},landslide_deposit_m3\nA,2.5,1.6,2.06,1200000")
    body = case("chinese-wanfang")
    pairs = zip(
        [*HEADER.split(","), "landslide_deposit_m3"], body.decode().split()[0].split(","), strict=True
    )
    for columns in (None, ",".join(map("=".join, pairs))):
        assert volumes(post(client, body, columns=columns)) == volumes(clean)


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("south-west-suggested.csv", [[-70.5, -33.4]]),
        ("dms-positions.csv", [[104.46, 31.83]] * 2),
        ("basins-polygons-utm.geojson", [[-118.4313, 34.5433]]),
    ],
)
def test_sites_are_placed_where_the_file_means(client, name, places):
    features = post(client, (CASES / name).read_bytes(), format="geojson").json()["features"]
    assert [[round(x, 4) for x in feature["geometry"]["coordinates"]] for feature in features] == places


@pytest.mark.parametrize(
    ("name", "site"),
    [
        ("part-name-capital-s", "A"),
        ("part-names-backslash", "A"),
        ("escaped-characters", "Gully A"),
        ("inline-text-with-value", "007"),
    ],
)
def test_a_workbook_is_read_as_the_standard_allows_it_to_be_written(client, name, site):
    answer = post(client, (CASES / f"{name}.xlsx").read_bytes())
    assert (answer.json()[0]["site_id"], volumes(answer)) == (site, volumes(post(client, case("clean"))))


@pytest.mark.parametrize(
    ("path", "query", "scored", "expected"),
    [
        (
            "debris_flow/longmenshan.csv",
            "debris-flow-volume?setting=post_earthquake",
            60,
            {"basin_relief_km": ["H_m", 1e-3], "landslide_deposit_m3": ["V_landslide_1e4m3", 1e4]},
        ),
        (
            "debris_flow/korea.csv",
            "debris-flow-volume?setting=rainfall",
            63,
            {"basin_area_km2": ["Aw_m2", 1e-6]},
        ),
        (
            "debris_flow/postfire_usgs.csv",
            "debris-flow-volume-postfire?region=southwest",
            180,
            {"burned_area_km2": ["AreaModHigh_km2", 1], "latitude": ["DepositLatitude", 1]},
        ),
        (
            "risk/postfire_occurrence_usgs.xlsx",
            "risk-grade-postfire?region=southwest",
            1200,
            {"mean_dnbr": ["dNBR/1000", 1e3], "site_id": ["Fire_SegID", 1]},
        ),
        (
            "risk/postfire_occurrence_southwest.csv",
            "risk-grade-postfire?region=southwest",
            2400,
            {"mean_dnbr": ["mdNBR/1000", 1e3], "steep_burned_fraction": ["s23MH", 1]},
        ),
        ("velocity/esec_geometry.csv", "front-velocity?slope_angle_deg=45", 90, {"drop_height_m": ["h", 1]}),
    ],
)
def test_a_published_table_is_scored_as_it_is(client, shared, path, query, scored, expected):
    answer = client.post(f"/v1/batch/{query}", content=(shared / "data" / path).read_bytes())
    record = client.get(f"/v1/requests/{answer.headers['x-request-id']}").json()
    assert record["status"] == 200 and record["rows"] - record["failed_rows"] >= scored
    readings = record["answer"]["readings"]
    assert {name: [readings[name]["header"], readings[name]["factor"]] for name in expected} == expected


@pytest.mark.parametrize("format", ["csv", "json", "geojson"])
def test_a_long_cell_in_an_unused_column_costs_nothing(client, format):
    outline = f"POLYGON (({'104.123456 31.123456, ' * 20_000}))"
    # The ragged last row takes the file through the second splitter.
    for tail in ("", '\nB,2,1,2,a"b'):
        answer = post(client, f'{HEADER},WKT\nA,2,1,2,"{outline}"{tail}', format=format)
        assert answer.headers["x-failed-rows"] == "0" and outline in answer.text


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "")
    return file.getvalue()


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"II*\x00\x08\x00\x00\x00", "GeoTIFF"),
        (b"SQLite format 3\x00".ljust(68, b"\x00") + b"GPKG", "damaged"),
        (zipped("survey.csv"), "zip archive"),
        (zipped("gis/Basins.SHP"), "lacks the shapefile"),
        (zipped("content.xml"), ".ods"),
        (b'<?xml version="1.0"?>\n<kml>', "damaged"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"%PDF-1.7", "PDF"),
        (b"\x1f\x8b\x08", "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named(client, body, kind):
    assert kind in refusal(post(client, body))


def test_spaces_around_an_id_make_no_second_site(make_client):
    client = make_client()
    post(client, f"{HEADER}\nG-06 ,2,1,2")
    post(client, f"{HEADER}\nX,2,1,2", site_id="\u00a0G-06")
    inputs = {"setting": "rainfall", "basin_area_km2": 2, "basin_relief_km": 1, "channel_length_km": 2}
    single = client.post("/v1/predict/debris-flow-volume", json=inputs | {"site_id": "G-06 "})
    assert single.json()["site_id"] == "G-06"
    assert len(client.get("/v1/requests?site_id=G-06").json()) == 3


def test_a_repeated_id_is_warned_of_however_far_apart_its_rows_are(client, monkeypatch):
    monkeypatch.setattr(reader, "ROWS_PER_CHUNK", 3)
    ids = ["A", "A ", "B", "", "", *"CDEFGHIJ", "B", "H"]
    rows = post(client, "\n".join([HEADER, *(f"{site},2.5,1.6,2.06" for site in ids)])).json()
    assert [at for at, row in enumerate(rows) if "same site_id" in (row["warnings"] or "")] == [0, 1, 13, 14]
