import csv
import io
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import openpyxl
import polars as pl
import pytest

from runout.hazards import all_tasks
from runout.service import forecast as forecasting
from runout.sites import inputs
from runout.tables import reader

TASK = "risk-grade-postfire"
FORECAST, BATCH, ITEMS = f"/v1/forecast/{TASK}", f"/v1/batch/{TASK}", f"/ogc/collections/{TASK}/items"
RAIN = "rain_intensity_15min_mm_h"
EXAMPLE = next(task for task in all_tasks() if task.name == TASK).example
CSV = {"Content-Type": "text/csv"}
LATER = "2999-01-01T06:00:00Z"


def rows(response):
    assert response.status_code == 200, response.text
    return response.json()


def ask(client, table, path=FORECAST, **options):
    body = {"content": table, "headers": CSV} if isinstance(table, str) else {"json": table}
    return client.post(path, params={"format": "json", **options}, **body)


@pytest.fixture
def basins(client):
    """Two new sites, stored with light rain."""
    stored = [
        EXAMPLE | {"site_id": uuid4().hex, "latitude": 34.2, "longitude": -118.1, RAIN: 2, "soil_kf": soil}
        for soil in (0.2, 0.3)
    ]
    rows(ask(client, stored, BATCH))
    return [basin["site_id"] for basin in stored]


@pytest.mark.parametrize("task", [task for task in all_tasks() if task.default_model], ids=lambda t: t.name)
def test_a_forecast_equals_a_batch_of_the_same_full_rows(client, task):
    changing = next(name for name, value in task.example.items() if not isinstance(value, str))
    single, surveyed = (
        task.example | {"site_id": uuid4().hex, "latitude": 46.5, "longitude": 8.25} for _ in range(2)
    )
    client.post(f"/v1/predict/{task.name}", json=single).raise_for_status()
    rows(ask(client, [surveyed], f"/v1/batch/{task.name}"))
    changes = [
        {"site_id": site["site_id"], changing: site[changing] * factor}
        for site, factor in ((single, 1.1), (surveyed, 0.9))
    ]
    full = [site | change for site, change in zip((single, surveyed), changes, strict=True)]
    response = ask(client, changes, f"/v1/forecast/{task.name}", level=0.8)
    batch = rows(ask(client, full, f"/v1/batch/{task.name}", level=0.8, scenario="same rows"))
    assert [row["error"] for row in batch] == [None, None]
    assert [{name: row[name] for name in batch[0]} for row in rows(response)] == batch
    assert client.get(f"/v1/requests/{response.headers['X-Request-Id']}/result").json() == response.json()


def test_no_body_scores_every_site_whatever_the_chunks(make_client, database_url, monkeypatch):
    for module in (forecasting, reader):
        monkeypatch.setattr(module, "ROWS_PER_CHUNK", 2)
    monkeypatch.setattr(inputs, "_IDS_PER_QUERY", 1)
    client = make_client(database_url=database_url)
    assert "No site has stored inputs" in client.post(FORECAST).json()["detail"]
    stored = [EXAMPLE | {"site_id": name, "soil_kf": 0.1 + n / 20} for n, name in enumerate("ecadb")]
    rows(ask(client, stored, BATCH))
    full = sorted((row | {RAIN: 30} for row in stored), key=lambda row: row["site_id"])
    batch = rows(ask(client, full, BATCH, scenario="same rows"))
    everywhere = rows(client.post(f"{FORECAST}?format=json&{RAIN}=30&valid_at=2999-01-01T07:00+01:00"))
    assert [{name: row[name] for name in batch[0]} for row in everywhere] == batch
    assert {row["valid_at"] for row in everywhere} == {LATER}
    for count in (2, 4):
        listed = ask(client, "site_id\n" + "\n".join("abcd"[:count]), valid_at=LATER, **{RAIN: 30})
        assert rows(listed) == everywhere[:count]
    [one] = rows(client.post(FORECAST, params={"format": "json", "site_id": "d"}, files={"file": (None, "")}))
    assert (one["site_id"], one["soil_kf"], one[RAIN]) == ("d", 0.25, EXAMPLE[RAIN])


def test_neither_a_what_if_nor_a_forecast_changes_a_site_s_inputs(client, basins):
    site = basins[0]
    rows(ask(client, [EXAMPLE | {"site_id": site, "soil_kf": 0.5}], BATCH, scenario="worse soil"))
    rows(ask(client, [{"site_id": site, "soil_kf": 0.4, RAIN: 50}]))
    [row] = rows(ask(client, [{"site_id": site}]))
    assert (row["soil_kf"], row[RAIN]) == (0.2, 2)


def test_an_unknown_site_or_a_bad_value_refuses_only_its_row_and_marks_the_map(client, basins):
    good, bad = basins
    table = f"site_id,valid_at,{RAIN}\n{good},,40\nnowhere,,40\n,,40\n"
    table += f"{bad},,-1\n{bad},,NaN\n{bad},,\n{bad},soon,4"
    response = ask(client, table)
    errors = [row["error"] for row in rows(response)]
    assert errors[0] is None and response.headers["X-Failed-Rows"] == "6"
    causes = ['"nowhere" has no stored inputs', "A value is required", '"-1" is not possible']
    causes += ['"NaN" is not a number', "The cell is empty", '"soon" is not a time']
    for line, (error, cause) in enumerate(zip(errors[1:], causes, strict=True), 3):
        assert error.startswith(f"Row {line}, column") and cause in error and error.count("Row ") == 1
    assert client.get(f"{ITEMS}/{good}").json()["properties"]["warn"] == "yes"
    assert client.get(f"{ITEMS}/{bad}").json()["properties"]["status"] == "refused"


def test_a_forecast_whose_every_row_fails_is_refused_and_still_marks_the_map(client, basins):
    assert ask(client, f"site_id,{RAIN}\n{basins[0]},-5\n").status_code == 422
    assert client.get(f"{ITEMS}/{basins[0]}").json()["properties"]["status"] == "refused"


def test_the_record_holds_every_input_that_was_used(client, basins):
    table = f"Site;i15 (mm/min);gauge\n{basins[0]};0,5;7\n"
    answer = client.post(FORECAST, content=table, headers=CSV)
    [first] = csv.DictReader(io.StringIO(answer.text), delimiter=";")
    assert first["soil_kf"] == "0,2"
    assert first["steep_burned_fraction"] == str(EXAMPLE["steep_burned_fraction"]).replace(".", ",")
    latest = client.get("/v1/requests", params={"site_id": basins[0]}).json()[0]
    used = EXAMPLE | {RAIN: 30, "soil_kf": 0.2, "kind": "forecast"}
    assert {name: latest[name] for name in used} == used


@pytest.mark.parametrize("format", ["csv", "xlsx", "geojson", "parquet"])
def test_an_answer_can_be_sent_as_a_batch_for_the_same_answer(client, basins, format):
    changes = [{"site_id": site, RAIN: 30} for site in basins]
    answer = ask(client, changes, format=format).content
    again = rows(client.post(BATCH, params={"format": "json", "scenario": "again"}, content=answer))
    probabilities = (
        pl.DataFrame(of)["debris_flow_probability"] for of in (again, rows(ask(client, changes)))
    )
    assert next(probabilities).equals(next(probabilities))


def test_the_map_shows_the_worst_hour_of_a_workbook_in_utc(client, basins):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Site", "Time", "i15 (mm/h)"])
    for hour, rain in ((6, 3), (7, 60), (8, 5)):
        book.active.append([basins[0], f"1.1.2999 {hour}:00", rain])
    book.save(file)
    assert "?timezone=" in client.post(FORECAST, files={"file": file.getvalue()}).json()["detail"]
    answer = rows(client.post(f"{FORECAST}?format=json&timezone=+01:00", files={"file": file.getvalue()}))
    assert not any("same site_id" in (row["warnings"] or "") for row in answer)
    shown = client.get(f"{ITEMS}/{basins[0]}").json()["properties"]
    assert (shown["warn"], shown["valid_at"][:16]) == ("yes", LATER[:16])


def test_two_rows_for_one_site_and_time_are_pointed_out(client, basins):
    answer = rows(ask(client, [{"site_id": basins[0], "valid_at": LATER, RAIN: rain} for rain in (3, 60)]))
    assert all("same site_id and time" in row["warnings"] for row in answer)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("site_id,precip\n{},60\n", '"precip" would change nothing'),
        ("site_id,soil_kf,rain_intensty_15min (mm/h)\n{},0.2,60\n", f"?columns={RAIN}="),
        ("site_id,soil_kf,precip_mm_h\n{},0.2,80\n", f"?columns={RAIN}=precip_mm_h"),
        ("site_id,soil_kf,burned_aera_km2\n{},0.2,1\n", "?columns=burned_area_km2="),
        (f"{RAIN}\n60\n", "site_id: The table has no such column"),
        ("", "empty"),
    ],
)
def test_a_table_whose_change_would_be_passed_over_is_refused(client, basins, table, cause):
    response = ask(client, table.format(basins[0]))
    assert response.status_code == 422 and cause in response.json()["detail"]


@pytest.mark.parametrize("gap", [{RAIN: None}, {RAIN: "n/a"}, {}])
def test_a_gap_in_the_rain_beside_another_change_gives_no_all_clear(client, basins, gap):
    table = [{"site_id": basins[0], "soil_kf": 0.2, RAIN: 60}, {"site_id": basins[1], "soil_kf": 0.2} | gap]
    assert [row["warn"] for row in rows(ask(client, table))] == ["yes", None]
    assert shown(client, basins[1])["status"] == "refused"


def test_an_optional_input_may_be_empty_only_where_the_site_has_none(client, basins):
    bare = {name: value for name, value in EXAMPLE.items() if name != "mean_slope_deg"}
    rows(ask(client, [bare | {"site_id": basins[1]}], BATCH))
    table = [{"site_id": site, RAIN: 60} for site in basins]
    in_cells = ask(client, [row | {"mean_slope_deg": None} for row in table])
    for response in (in_cells, ask(client, table, mean_slope_deg="")):
        assert [row["warn"] for row in rows(response)] == [None, "yes"]


@pytest.mark.parametrize("other_time", [None, LATER, LATER[:10]])
def test_a_forecast_for_now_goes_stale_if_none_follows(client, basins, monkeypatch, other_time):
    table = [{"site_id": basins[0], RAIN: 3}, {"site_id": basins[1], RAIN: 3, "valid_at": other_time}]
    rows(ask(client, table))
    assert [shown(client, basins[0])[name] for name in ("stale", "warn", "valid_at")] == [False, "no", None]

    monkeypatch.setattr(forecasting, "NOW_LASTS", timedelta(minutes=-1))
    rows(ask(client, table))
    assert [shown(client, basins[0])[name] for name in ("status", "warn")] == ["stale", None]
    assert shown(client, basins[1])["stale"] == (other_time is None)


def test_a_forecast_never_moves_a_site(client, basins):
    [row] = rows(ask(client, [{"site_id": basins[0], "latitude": 0, "longitude": 0, RAIN: 9}]))
    assert (row["latitude"], row["latitude (given)"]) == (34.2, 0)


def shown(client, site):
    return rows(client.get(f"{ITEMS}/{site}"))["properties"]


@pytest.mark.parametrize(
    ("warned", "calm", "stands"),
    [
        (LATER, [None], True),
        (LATER, ["2999-01-01T07:00Z"], True),
        ("2999-01-01", ["2999-01-02"], True),
        ("2999-01-02", ["2999-01-01"], True),
        (None, [LATER], True),
        (LATER, [LATER], False),
        (LATER, ["2999-01-01T05:00Z", "2999-01-01T07:00Z"], False),
        (LATER, ["2999-01-01"], False),
        (None, [None], False),
        ("2020-01-01T06:00Z", [None], False),
    ],
)
def test_a_warning_to_come_is_lifted_only_by_a_forecast_for_its_time(client, basins, warned, calm, stands):
    site = basins[0]
    warning = ask(client, [{"site_id": site, "valid_at": warned, RAIN: 60}])
    assert (
        rows(ask(client, [{"site_id": site, "valid_at": time, RAIN: 3} for time in calm]))[0]["warn"] == "no"
    )
    assert shown(client, site)["warn"] == ("yes" if stands else "no")
    assert client.get("/v1/requests", params={"site_id": site}).json()[0]["warn"] == "no"
    client.delete(f"/v1/requests/{warning.headers['X-Request-Id']}").raise_for_status()
    assert shown(client, site)["warn"] == "no"


def test_hours_that_are_sent_one_by_one_leave_the_worst_on_the_map(make_client, database_url):
    client = make_client(database_url=database_url)
    rows(ask(client, [EXAMPLE | {"site_id": site} for site in "ab"], BATCH))
    for hour, rains in ((5, (50, 3)), (6, (60, 3)), (7, (3, 2))):
        table = [{"site_id": site, RAIN: rain} for site, rain in zip("ab", rains, strict=True)]
        rows(ask(client, table, valid_at=f"2999-01-01T0{hour}:00Z"))
    due = [(shown(client, site)["warn"], shown(client, site)["valid_at"][11:16]) for site in "ab"]
    assert due == [("yes", "06:00"), ("no", "07:00")]


def test_a_forecast_for_a_date_holds_through_that_day(client, basins):
    now = datetime.now(UTC)
    zone, today = f"{12 - now.hour:+03}:00", now.date()
    days = [today, today - timedelta(days=1)]
    table = [{"site_id": site, "valid_at": str(day), RAIN: 3} for site, day in zip(basins, days, strict=True)]
    rows(ask(client, table, timezone=zone))
    assert [shown(client, site)["stale"] for site in basins] == [False, True]

    wrong = ask(client, [{"site_id": basins[0], RAIN: 60}], valid_at=str(days[1]), timezone=zone)
    assert rows(wrong)[0]["valid_at"] == str(days[1])
    assert shown(client, basins[0])["stale"]
    client.delete(f"/v1/requests/{wrong.headers['X-Request-Id']}").raise_for_status()
    assert [shown(client, basins[0])[name] for name in ("stale", "warn")] == [False, "no"]


@pytest.mark.parametrize(
    ("observed_at", "zone", "day"),
    [
        ("2025-11-02 23:30", "America/Los_Angeles", "2025-11-02"),  # This day had 25 hours.
        ("2025-11-01 21:00", "America/Los_Angeles", "2025-11-01"),
        ("2025-11-03 00:00", "America/Los_Angeles", "2025-11-03"),
        ("2025-11-02", "America/Los_Angeles", "2025-11-02"),
        ("2025-11-02", "America/Denver", "2025-11-02"),
        ("2025-11-02", "Pacific/Honolulu", "2025-11-02"),
        ("2025-10-31 23:00", "America/Los_Angeles", ""),
    ],
)
def test_an_event_is_paired_with_the_forecast_for_its_own_day(client, basins, observed_at, zone, day):
    table = [{"site_id": basins[0], "valid_at": f"2025-11-0{n}", RAIN: 10 * n} for n in (1, 2, 3)]
    rows(ask(client, table, timezone="America/Los_Angeles"))
    event = {"site_id": basins[0], "observed_at": observed_at, "debris_flow": "yes"}
    [row] = rows(ask(client, [event], f"/v1/observations/{TASK}", timezone=zone))
    assert (row["valid_at"] or "")[:10] == day


def test_a_warned_site_with_no_position_is_listed_among_the_warned(client):
    site = uuid4().hex
    rows(ask(client, [EXAMPLE | {"site_id": site, RAIN: 2}], BATCH))
    rows(ask(client, [{"site_id": site, RAIN: 60}]))
    warned = rows(client.get(ITEMS, params={"warn": "yes"}))["features"]
    assert [feature["geometry"] for feature in warned if feature["id"] == site] == [None]
    mapped = rows(client.get(ITEMS, params={"warn": "yes", "bbox": "-180,-90,180,90"}))["features"]
    assert site not in [feature["id"] for feature in mapped]


@pytest.mark.parametrize(
    ("value", "cause"), [("", "is empty"), ("-9999", "at least 0"), ("NaN", "at least 0")]
)
def test_a_failed_gauge_in_the_query_marks_the_sites_and_gives_no_all_clear(client, basins, value, cause):
    alone = client.post(FORECAST, params={"site_id": basins[0], RAIN: value})
    for response in (alone, ask(client, [{"site_id": basins[1]}], **{RAIN: value})):
        assert response.status_code == 422
        assert cause in response.json()["detail"]
    assert [shown(client, site)["status"] for site in basins] == ["refused", "refused"]


def test_an_empty_parameter_is_harmless_where_the_table_gives_that_input(client, basins):
    [row] = rows(ask(client, [{"site_id": basins[0], RAIN: 60}], **{RAIN: "", "valid_at": ""}))
    assert row["warn"] == "yes"


def test_a_column_of_times_that_was_not_read_is_pointed_out(client, basins):
    response = ask(client, [{"site_id": basins[0], "forecast_for": LATER, RAIN: 3}])
    assert "valid_at=forecast_for" in response.headers["X-Notes"]


def test_a_field_book_s_marks_and_noon_are_understood(client, basins):
    table = (
        f"site_id,date,time,debris_flow\n{basins[0]},1 Dec 2025,noon,Y\n{basins[1]},Dec 12 2025,12 noon,n\n"
    )
    read = rows(ask(client, table, f"/v1/observations/{TASK}", timezone="UTC"))
    assert [(row["observed_at"], row["debris_flow"]) for row in read] == [
        ("2025-12-01T12:00:00Z", "yes"),
        ("2025-12-12T12:00:00Z", "no"),
    ]
