import datetime
import io
from decimal import Decimal

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from runout.hazards.risk.grade import GRADE_TASK
from tests.support.tables import HEADER, SURVEY, post, refusal

BASINS = pl.DataFrame(
    {
        "site_id": [2**60 + 1, 7, 8],
        "Basin area (ha)": [250.5, 31.5, 1200.25],
        "basin_relief_km": pl.Series([1.6, 0.7, 2.1], dtype=pl.Float32),
        "channel_length_km": [2, 1, 5],
        "latitude": [31.83, None, -12.5],
        "longitude": [104.45, None, -70.25],
        "surveyed": [datetime.date(2024, 5, 1)] * 3,
        "checked": [True, False, None],
        "remark": ["=1+1", None, "北川"],
    }
)


def parquet(frame, **options):
    file = io.BytesIO()
    pq.write_table(frame.to_arrow(), file, **options)
    return file.getvalue()


def frame_of(reply):
    assert reply.status_code == 200, reply.text
    return pl.read_parquet(reply.content)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"row_group_size": 1},
        {"data_page_version": "2.0", "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": {"remark": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_parquet_gets_the_answer_that_its_csv_gets(client, options):
    expected = post(client, BASINS.write_csv(), format="csv").text
    assert post(client, parquet(BASINS, **options), format="csv").text == expected


def test_an_answer_in_parquet_keeps_the_types_and_holds_the_numbers_of_json(client):
    reply = post(client, parquet(BASINS), format="parquet")
    answer, rows = frame_of(reply), post(client, parquet(BASINS)).json()
    assert answer[BASINS.columns].equals(BASINS)
    assert answer[BASINS.columns].schema == BASINS.schema
    assert answer[:, BASINS.width :].to_dicts() == [dict(list(row.items())[BASINS.width :]) for row in rows]
    stored = f"/v1/requests/{reply.headers['X-Request-Id']}/result"
    assert frame_of(client.get(stored)).equals(answer)
    assert client.get(stored, params={"format": "json"}).json() == rows
    for format in ("csv", "xlsx", "geojson"):
        assert client.get(stored, params={"format": format}).status_code == 200
    assert frame_of(post(client, reply.content, format="parquet")).equals(answer)


def test_text_that_was_read_as_numbers_is_written_as_numbers(client):
    answer = frame_of(post(client, f'{HEADER},remark\n007,"2,5",1,2,12\nB,many,1,2,', format="parquet"))
    assert answer[:, [0, 1, 4]].rows() == [("007", 2.5, "12"), ("B", None, None)]
    assert '"many" is not a number' in answer["error"][1]


def test_a_faulty_number_is_quoted_and_fails_only_its_row(client):
    areas = pl.Series("Basin area (ha)", [float("nan"), float("inf"), -3, 250])
    rows = post(client, parquet(BASINS[[0, 1, 2, 0]].with_columns(areas))).json()
    assert 'Row 1, column "Basin area (ha)": The cell is empty.' in rows[0]["error"]
    assert '"inf" is not a number' in rows[1]["error"]
    assert '"-3" is not possible' in rows[2]["error"]
    assert rows[3]["error"] is None


def test_decimals_categories_and_numbers_kept_as_text_are_read(client):
    other = BASINS.with_columns(
        pl.Series("basin_relief_km", [Decimal("1.6"), Decimal("0.7"), Decimal("2.1")]),
        pl.col("Basin area (ha)").cast(pl.String),
        setting=pl.lit("post_earthquake", pl.Categorical),
        empty=None,
    )
    expected = frame_of(post(client, parquet(BASINS), format="parquet"))["volume_m3"]
    assert frame_of(post(client, parquet(other), format="parquet", setting=None))["volume_m3"].equals(
        expected
    )


def test_a_single_precision_value_on_a_class_limit_is_on_it(client):
    gully = GRADE_TASK.example | {"basin_relief_km": 0.7}
    body = parquet(pl.DataFrame([gully]).cast(pl.Float32))
    [row] = client.post("/v1/batch/risk-grade?format=json", content=body).json()
    assert (
        row["risk_score"] == client.post("/v1/predict/risk-grade", json=gully).json()["outputs"]["risk_score"]
    )


def test_a_column_of_lists_is_left_out_with_a_note(client):
    reply = post(client, parquet(BASINS.with_columns(photos=pl.lit([1, 2]))))
    assert "photos" in reply.headers["X-Notes"]
    assert reply.json()[0]["error"] is None


def test_the_record_keeps_every_type_of_column(client):
    numbers = pl.Series([1, None, 2])
    kinds = (pl.UInt8, pl.Float16, pl.Float32, pl.Decimal(9, 2), pl.Time, pl.Datetime("us", "Europe/Zurich"))
    own = [numbers.cast(kind).alias(f"own {at}") for at, kind in enumerate(kinds)]
    sent = BASINS.with_columns(*own, blank=pl.lit(None, pl.String), untyped=None)
    reply = post(client, parquet(sent), format="parquet")
    stored = client.get(f"/v1/requests/{reply.headers['x-request-id']}/result")
    assert_frame_equal(frame_of(stored), frame_of(reply))
    assert_frame_equal(frame_of(stored)[[column.name for column in own]], pl.DataFrame(own))


def test_a_page_with_a_damaged_header_is_refused(client):
    content = parquet(BASINS)
    assert "damaged" in refusal(post(client, content[:6] + b"\xff" * 10 + content[16:]))


def test_a_file_that_is_cut_short_or_empty_is_refused(client):
    assert "damaged" in refusal(post(client, parquet(BASINS)[:-20]))
    assert "no rows" in refusal(post(client, parquet(BASINS.clear())))


def test_the_command_reads_and_writes_parquet(tmp_path):
    from typer.testing import CliRunner

    from runout.cli import app

    first, second = tmp_path / "first.parquet", tmp_path / "second.parquet"
    for source, output in ((SURVEY, first), (first, second)):
        arguments = [
            "predict",
            "debris-flow-volume",
            str(source),
            "--set",
            "setting=rainfall",
            "-o",
            str(output),
        ]
        assert CliRunner().invoke(app, arguments).exit_code == 0
    assert pl.read_parquet(second).equals(pl.read_parquet(first))
    assert pl.read_parquet(first)["volume_m3"].min() > 0
