"""What the API gives the console: verdicts in words, column previews, curves, scenarios and workbooks."""

import io
import re
from datetime import datetime

import numpy as np
import openpyxl
import pytest

VOLUME = "debris-flow-volume"
TABLE = b"Title\n\nGully,A,Basin relief (m),Channel length\ng1,2.5,1600,2\ng2,,900,3\n"


def test_every_verdict_has_a_sentence_for_each_label_that_names_only_its_tasks_fields(client):
    for task in client.get("/v1/tasks").json():
        for asked in filter(None, (task, task["profile"])):
            fields = {field["name"]: field for field in (*asked["inputs"], *asked["outputs"])}
            if verdict := fields.get(asked["verdict"]):
                assert len(verdict["sentences"]) == len(verdict["labels"])
                assert set(re.findall(r"{(\w+)}", " ".join(verdict["sentences"]))) <= fields.keys()


def test_a_preview_gives_headers_samples_and_units_and_records_nothing(client):
    before = client.get("/v1/requests?limit=1").json()
    found = client.post(f"/v1/console/columns/{VOLUME}?columns=basin_area_km2(ha)=A", content=TABLE).json()
    assert found["samples"] == [["g1", "g2"], ["2.5"], ["1600", "900"], ["2", "3"]]
    assert found["columns"] == {
        "site_id": 0,
        "basin_area_km2": 1,
        "basin_relief_km": 2,
        "channel_length_km": 3,
    }
    assert found["units"] == {"basin_area_km2": "ha", "basin_relief_km": "m"}
    assert found["faults"][0]["field"] == "channel_length_km"
    assert client.get("/v1/requests?limit=1").json() == before


def test_a_profiles_curve_agrees_with_asking_at_each_place(client):
    def ask(points, query=""):
        points = [{"distance_m": x, "elevation_m": z} for x, z in points]
        body = {"slide_volume_m3": 2e6, "points": points}
        return client.post(f"/v1/profile/front-velocity{query}", json=body).json()

    drawn = ask([(0, 1500), (800, 900), (5000, 880)], "?curve=true")
    places, speeds = (
        [point[name] for point in drawn["curve"]] for name in ("distance_m", "velocity_at_distance_m_s")
    )
    asked = ask([(0, 1500), (400, 1200), (800, 900), (5000, 880)])["points"][1]
    assert np.interp(400, places, speeds) == pytest.approx(asked["velocity_at_distance_m_s"], rel=0.01)
    stop = drawn["outputs"]["stop_distance_m"]
    assert np.interp(0.99 * stop, places, speeds) > 0 == np.interp(1.01 * stop, places, speeds)


@pytest.mark.parametrize("task", ["wave-height", "slide-to-wave"])
def test_a_waves_distance_in_kilometres_is_flagged(client, catalog, task):
    answer = client.post(f"/v1/predict/{task}", json=catalog.task(task).example | {"distance_m": 1.2}).json()
    assert not answer["in_range"]
    assert any("not kilometres" in warning["message"] for warning in answer["warnings"])


def test_a_flagged_derived_number_names_the_inputs_that_it_comes_from(client, catalog):
    inputs = catalog.task("wave-height").example | {"slide_thickness_m": 0.2}
    ranges = client.post("/v1/predict/wave-height?explain=true", json=inputs).json()["explanation"]["ranges"]
    flagged = {reading["name"]: reading["inputs"] for reading in ranges if not reading["inside"]}
    assert flagged["relative_thickness"] == ["slide_thickness_m", "water_depth_m"]


def test_a_workbook_keeps_its_row_numbers_and_dates_and_the_history_names_it(client):
    book, file = openpyxl.Workbook(), io.BytesIO()
    header = ["Seen", "basin_area_km2", "basin_relief_km", "channel_length_km"]
    day, moment = datetime(2026, 3, 1), datetime(2026, 3, 1, 14, 30, 5)
    for row in (["Gullies"], [], header, [day, 2, 1, 2], [], [moment, "n/a", 1, 2]):
        book.active.append(row)
    book.save(file)
    route = f"/v1/batch/{VOLUME}?setting=rainfall&format=xlsx&scenario=dated"
    answer = client.post(route, files={"file": ("gullies é.xlsx", file.getvalue())})
    sheet = openpyxl.load_workbook(io.BytesIO(answer.content)).active
    assert [sheet[f"A{row}"].value for row in (3, 4, 6)] == ["Seen", day, moment]
    assert sheet[6][-1].value.startswith("Row 6,")
    assert client.get("/v1/requests?scenario=dated").json()[0]["file_name"] == "gullies é.xlsx"
    assert "dated" in client.get(f"/v1/console/scenarios?task={VOLUME}").json()
    assert "dated" not in client.get("/v1/console/scenarios?task=wave-height").json()


def test_a_workbook_of_json_rows_gives_the_numbers_that_its_errors_quote(client):
    rows = [{"basin_area_km2": area, "basin_relief_km": 1, "channel_length_km": 2} for area in (2, -1)]
    answer = client.post(f"/v1/batch/{VOLUME}?setting=rainfall&format=xlsx", json=rows)
    *_, error, number = list(openpyxl.load_workbook(io.BytesIO(answer.content)).active.values)[-1]
    assert error.startswith(f"Row {number},")
