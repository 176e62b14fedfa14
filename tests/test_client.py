import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest

from runout import Client, ServerError
from tests.support.tables import CASES, SURVEY

EXAMPLES = Path(__file__).parents[1] / "examples"
RAIN = "rain_intensity_15min_mm_h"
TASK = "debris-flow-volume"
GULLY = {
    "setting": "rainfall",
    "basin_area_km2": np.float32(2.5),
    "basin_relief_km": 1,
    "channel_length_km": 2,
}


@pytest.fixture
def runout(client):
    return Client("http://localhost/", http=client)


def test_one_prediction_is_answered_and_can_be_looked_up(runout):
    answer = runout.predict(TASK, GULLY, level=0.5)
    assert answer["level"] == 0.5 and runout.result(answer["id"]) == answer
    assert runout.request(runout.last_request_id)["inputs"]["basin_area_km2"] == 2.5


def test_a_refusal_carries_the_servers_explanation(runout):
    with pytest.raises(ServerError, match="basin_area_km2: -3 is not possible") as caught:
        runout.predict(TASK, GULLY | {"basin_area_km2": -3})
    assert (caught.value.status, caught.value.errors[0].field) == (422, "basin_area_km2")
    assert runout.request(caught.value.request_id)["status"] == 422


def test_a_file_or_rows_are_scored(runout, tmp_path):
    assert len(runout.batch(TASK, SURVEY, setting="post_earthquake", columns={"site_id": "Samples"})) == 72
    assert runout.batch(TASK, [GULLY])[0]["volume_m3"] == runout.predict(TASK, GULLY)["outputs"]["volume_m3"]
    assert runout.batch_to_file(TASK, CASES / "bad-rows.csv", tmp_path / "out.xlsx", setting="rainfall") == 4
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_frame_keeps_its_rows_and_types(runout, library):
    columns = {
        "basin_area_km2": [None, 1.234],
        "basin_relief_km": [None, 1.0],
        "channel_length_km": [None, 2.0],
    }
    frame = pytest.importorskip(library).DataFrame(columns | {"volume_m3": [None, 5.0]})
    scored = runout.batch_frame(TASK, frame, setting="rainfall")
    assert type(scored) is type(frame) and list(scored.columns)[:5] == [
        *columns,
        "volume_m3 (given)",
        "volume_m3",
    ]
    expected = runout.predict(TASK, GULLY | {"basin_area_km2": 1.234})["outputs"]["volume_m3"]
    assert scored["volume_m3"][1] == pytest.approx(expected) and "empty" in scored["error"][0]
    assert scored["basin_area_km2"].dtype == frame["basin_area_km2"].dtype


@pytest.mark.parametrize("model", ["surveys", "beichuan-power"])
def test_a_frame_gets_the_values_and_types_that_its_rows_get_whatever_its_own_columns_hold(runout, model):
    own = {'=note; a,\n"b"': "-x;\n;y", "setting": "post_earthquake"}
    rows = [GULLY | own | {"basin_area_km2": area} for area in (2.5, 900.0, -1.0)]
    scored = runout.batch_frame(TASK, pl.DataFrame(rows), model=model).drop("error")
    expected = pl.DataFrame(runout.batch(TASK, rows, model=model)).drop("error")
    assert scored.to_dicts() == expected.to_dicts()
    assert scored.schema["volume_m3_low"] == pl.Float64


def test_a_pandas_frame_may_have_its_own_index_and_mixed_columns(runout):
    frame = pytest.importorskip("pandas").DataFrame([GULLY] * 3, index=[9, 4, 4])
    frame["basin_area_km2"], frame[2024] = [2.5, "2.5", None], [{"a": 1}, 3, "x"]
    scored = runout.batch_frame(TASK, frame)
    assert scored.index.tolist() == [9, 4, 4]
    assert scored["volume_m3"].iloc[0] == scored["volume_m3"].iloc[1] > 0
    assert "empty" in scored["error"].iloc[2]


def test_history_follows_its_pages(runout):
    ids = [runout.predict(TASK, GULLY, scenario="paged")["id"] for _ in range(3)]
    assert [row["id"] for row in runout.history(scenario="paged", limit=2)] == ids[::-1]


def test_the_whole_watch_loop(make_client, tmp_path):
    runout, task = Client("http://localhost", http=make_client()), "risk-grade-postfire"
    due = datetime(2999, 1, 1, 6, tzinfo=UTC)

    def mapped(**filters):
        return sorted(feature["id"] for feature in runout.layer(task, limit=2, **filters))

    basins = [row["site_id"] for row in runout.batch(task, EXAMPLES / "burned-basins-simulated.csv")]
    assert runout.forecast_to_file(task, None, tmp_path / "all.xlsx", valid_at=due, **{RAIN: 3}) == 0
    [storm] = runout.forecast(task, [{"site_id": basins[0], "valid_at": due, RAIN: 80}])
    assert (storm["warn"], storm["soil_kf"]) == ("yes", 0.28)
    assert mapped(warn="yes") == mapped(warn="yes", in_range=storm["in_range"]) == [basins[0]]
    assert mapped(warn=["yes", "no"], bbox=(-119, 34, -118, 35)) == sorted(basins)
    runout.withdraw(runout.last_request_id)
    assert mapped(warn="yes") == []

    with pytest.raises(ServerError, match="is empty"):
        runout.forecast(task, **{RAIN: None})
    assert mapped(warn="no") == []

    then = datetime(2020, 1, 9, 12, tzinfo=UTC)
    runout.forecast(task, valid_at=then, **{RAIN: 80})
    runout.observe(task, [{"site_id": site, "observed_at": then, "debris_flow": "yes"} for site in basins])
    observed = list(runout.observations(task, limit=2))
    assert [row["paired"] for row in observed] == [True] * 3
    runout.withdraw_observation(task, observed[0]["id"])
    assert {row["observations"] for row in runout.skill(task)} == {2}

    [retirement] = runout.retire(basins[0], task)
    assert [row["site_id"] for row in runout.forecast(task)] == sorted(basins[1:])
    runout.withdraw(retirement["id"])
    assert mapped() == sorted(basins)


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_frame_of_changes_gains_its_sites_inputs_and_the_answers(runout, library):
    runout.predict(TASK, GULLY | {"site_id": "007"})
    due = datetime(2999, 1, 1, 6, tzinfo=UTC)
    changes = {"site_id": ["007", "unknown"], "valid_at": [due, due], "basin_area_km2": [3.0, 3.0]}
    scored = runout.forecast_frame(TASK, pytest.importorskip(library).DataFrame(changes))
    expected = runout.predict(TASK, GULLY | {"basin_area_km2": 3})["outputs"]["volume_m3"]
    assert (scored["volume_m3"][0], scored["channel_length_km"][0]) == (pytest.approx(expected), 2)
    assert "no stored inputs" in scored["error"][1]


def test_terrain_files_are_sent_and_a_list_gives_a_row_for_each_value(runout, tmp_path):
    pytest.importorskip("rasterio")
    task, folder = "risk-grade-postfire", EXAMPLES / "terrain-simulated"
    options = {
        "outlets": folder / "outlets.geojson",
        "dnbr": (folder / "dnbr.tif").read_bytes(),
        "soil_kf": 0.25,
    }
    options |= {"region": "southern_california", RAIN: [12, 24], "scenario": "client"}
    rows = runout.terrain(task, folder / "dem.tif", **options)
    assert {(row[RAIN], row["soil_kf"], row["error"]) for row in rows} == {(12, 0.25, None), (24, 0.25, None)}
    assert runout.terrain_to_file(task, folder / "dem.tif", tmp_path / "basins.geojson", **options) == 0
    assert (tmp_path / "basins.geojson").read_text().count('"Feature"') == len(rows)


def test_the_key_comes_from_the_environment_and_a_proxys_page_is_quoted(monkeypatch):
    monkeypatch.setenv("RUNOUT_API_KEY", "secret")
    proxy = httpx.MockTransport(lambda request: httpx.Response(502, text=request.headers["Authorization"]))
    with pytest.raises(ServerError, match="502 Bad Gateway: Bearer secret"):
        Client(http=httpx.Client(transport=proxy)).tasks()


def test_importing_the_client_loads_neither_onnx_nor_the_server():
    heavy = {"onnxruntime", "fastapi", "sqlalchemy", "numpy", "polars"}
    program = f"import sys; from runout import Client; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
