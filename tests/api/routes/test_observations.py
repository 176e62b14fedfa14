import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from starlette.testclient import TestClient

from runout.api.app import create_app
from runout.settings import Settings
from tests.support.gully import CSV, GULLY
from tests.support.outcomes import forecast, observe, skill, stored
from tests.support.sites import ITEMS, TASK, ask, upload

URL = f"/v1/observations/{TASK}"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def api(request, tmp_path_factory):
    """One application for each kind of database. Each test has sites of its own."""
    url = f"sqlite:///{tmp_path_factory.mktemp('outcomes')}/runout.db"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    app = create_app(Settings(database_url=url, access_log=False))
    with TestClient(app, base_url="http://localhost") as client:
        yield client


def seen(api, site_id, observed_at=None, volume_m3=1000, query=None, **more):
    row = {"site_id": site_id, "observed_at": observed_at or datetime.now(UTC).isoformat()}
    [answer] = observe(api, [row | {"volume_m3": volume_m3} | more], **query or {})
    return answer


def due(api, site_id, *areas_by_time, **query):
    rows = [{"site_id": site_id, "valid_at": time, "basin_area_km2": area} for time, area in areas_by_time]
    return forecast(api, rows, **query)


def hence(**period):
    return (datetime.now(UTC) + timedelta(**period)).isoformat()


def test_an_observation_is_paired_with_the_last_real_answer_before_it(api, catalog):
    ask(api, site_id="last")
    last = ask(api, site_id="last", basin_area_km2=4)
    ask(api, "?scenario=wet", site_id="last")
    ask(api, site_id="last", basin_area_km2=-1)
    other = catalog.task("front-velocity")
    api.post(f"/v1/predict/{other.name}", json=other.example | {"site_id": "last"}).raise_for_status()
    time = hence(seconds=0)
    api.get("/v1/requests")
    ask(api, site_id="last")
    row, said = seen(api, "last", time), api.get(f"/v1/requests/{last}/result").json()
    assert (row["status"], row["answer_id"], row["hindcast"]) == ("recorded", last, False)
    assert row["predicted_volume_m3_high"] == said["outputs"]["volume_m3_high"]
    assert row["model_version"] == said["model_version"]


def test_one_that_pairs_with_nothing_says_so_and_is_not_scored(api):
    ask(api, site_id="late")
    for site_id in ("late", "unknown", None):
        row = seen(api, site_id, "2020-01-01")
        assert (row["status"], row["paired"]) == ("recorded", False)
        assert "paired with nothing" in row["warnings"]
    scores = api.get(f"/v1/tasks/{TASK}/skill?site_id=late")
    assert (scores.json(), scores.headers["X-Unpaired"]) == ([], "1")
    assert len(stored(api, site_id="late", paired=False)) == 1
    assert stored(api, site_id="late", paired=True) == []


def test_it_is_paired_with_the_latest_forecast_for_its_time(api):
    survey = upload(api, [("due", 7, 46, 2)])
    due(api, "due", (hence(hours=2), 3), (hence(hours=1), 3))
    soon, later = hence(hours=3), hence(hours=4)
    due(api, "due", (soon, 3))
    latest = due(api, "due", (soon, 4), (later, 9))
    due(api, "due", (soon, 5), scenario="wet")
    row = seen(api, "due", hence(hours=3, minutes=20))
    assert (row["answer_id"], row["answer_row"], row["hindcast"]) == (latest, 1, False)
    assert seen(api, "due", hence(hours=29))["answer_id"] == survey


def test_a_forecast_made_after_the_event_counts_only_for_want_of_one_made_before(api):
    upload(api, [("hind", 7, 46, 2)])
    assert not seen(api, "hind", "2015-07-01T12:00Z")["paired"]
    hindcast = due(api, "hind", ("2015-07-01T12:00Z", 3))
    [row] = stored(api, site_id="hind")
    assert (row["answer_id"], row["hindcast"]) == (hindcast, True)
    due(api, "hind", ("2015-07-01T12:00Z", 4))
    assert stored(api, site_id="hind") == [row]

    before = due(api, "hind", (hence(hours=1), 3))
    time = hence(seconds=0)
    api.get("/v1/requests")
    due(api, "hind", (time, 4))
    assert seen(api, "hind", time)["answer_id"] == before


def test_an_answer_given_after_a_forecasts_time_replaces_it(api):
    upload(api, [("gauge", 7, 46, 2)])
    due(api, "gauge", (hence(hours=-2), 3))
    reading = ask(api, site_id="gauge")
    assert seen(api, "gauge")["answer_id"] == reading


def test_a_day_is_paired_with_its_worst_forecast_in_the_users_zone(api):
    upload(api, [("day", 7, 46, 2)])
    due(api, "day", ("2015-07-01T02:00Z", 3), ("2015-07-01T09:00Z", 5), ("2015-07-01T20:00Z", 9))
    assert seen(api, "day", "1 July 2015")["valid_at"] == "2015-07-01T20:00:00Z"
    assert seen(api, "day", "1 July 2015", query={"timezone": "+08:00"})["valid_at"] == "2015-07-01T09:00:00Z"
    assert not seen(api, "day", "2015-06-30")["paired"]


def test_a_date_among_times_is_a_whole_day(api):
    upload(api, [("mixed", 7, 46, 2)])
    due(api, "mixed", ("2015-07-01T20:00Z", 9))
    rows = [{"observed_at": time, "volume_m3": 5} for time in ("2015-07-01", "2015-07-01 01:00")]
    assert [row["paired"] for row in observe(api, rows, site_id="mixed", timezone="UTC")] == [True, False]


def test_an_uploads_answer_can_be_fetched_again_in_any_format(api):
    sent = api.post(URL, json=[{"site_id": "again", "volume_m3": 5}])
    result = f"/v1/requests/{sent.headers['X-Request-Id']}/result"
    assert api.get(result).json() == sent.json()
    for format in ("csv", "geojson", "parquet", "xlsx"):
        assert api.get(result, params={"format": format}).status_code == 200
    assert (
        len(stored(api, site_id="again", since="0001-01-01T00:00+08:00", until="9999-12-31T23:00-08:00")) == 1
    )


def test_of_a_sites_rows_it_takes_the_one_with_its_inputs_or_else_the_worst(api):
    upload(api, [("rows", 7, 46, area) for area in (2, 9, 4)])
    assert seen(api, "rows")["answer_row"] == 3
    assert seen(api, "rows", basin_area_km2=4, setting="Post earthquake")["answer_row"] == 4
    assert "another basin_area_km2" in seen(api, "rows", basin_area_km2=5)["warnings"]


def test_a_site_with_no_id_is_known_by_its_position(api):
    answer = ask(api, latitude=31.5, longitude=104.25)
    assert seen(api, None, latitude=31.5, longitude=104.25)["answer_id"] == answer


def test_sending_it_twice_counts_it_once_however_it_is_written(api):
    ask(api, site_id="twice")
    today = datetime.now(UTC) + timedelta(hours=1)
    first = seen(api, "twice", f"{today:%Y-%m-%dT%H:%MZ}", 12300)
    table = "Site;Date;Time;Volume (10^4 m3)\n" + f"twice ;{today:%d.%m.%Y;%H:%M};1,23\n" * 2
    again = api.post(f"{URL}?timezone=UTC", content=table, headers=CSV).json()
    assert [(row["status"], row["id"]) for row in again] == [("repeated", first["id"])] * 2
    assert [row["observations"] for row in skill(api, site_id="twice")] == [1]


def test_two_values_for_one_site_and_time_are_pointed_out(api):
    first, second = (seen(api, "both", "2020-01-01", volume) for volume in (100, 1000))
    assert first["id"] in second["warnings"]


def test_a_mistake_can_be_withdrawn_and_sent_again(api):
    ask(api, site_id="slip")
    time = hence(seconds=0)
    row, _ = seen(api, "slip", time), seen(api, "slip", time)
    withdrawn = api.delete(f"{URL}/{row['id']}").json()
    assert api.delete(f"{URL}/{row['id']}").json() == withdrawn
    assert stored(api, site_id="slip") == skill(api, site_id="slip") == []
    assert seen(api, "slip", time)["status"] == "recorded"
    for missing in (f"{URL}/nothing", f"{URL}/%00", f"/v1/observations/rockfall/{row['id']}"):
        assert api.delete(missing).status_code == 404


def test_withdrawing_an_upload_leaves_what_another_also_reported(api):
    rows = [{"site_id": "upload", "observed_at": "2020-01-01", "volume_m3": volume} for volume in (1, 2)]
    wrong = api.post(URL, json=rows).headers["X-Request-Id"]
    observe(api, rows[1:])
    api.delete(f"/v1/requests/{wrong}").raise_for_status()
    assert [row["volume_m3"] for row in stored(api, site_id="upload")] == [2]


def test_a_withdrawn_answer_is_not_paired_with(api):
    first, second, third = (ask(api, site_id="wrong") for _ in range(3))
    api.delete(f"/v1/requests/{third}").raise_for_status()
    assert seen(api, "wrong")["answer_id"] == second
    for withdrawn, left in ((second, first), (first, None)):
        api.delete(f"/v1/requests/{withdrawn}").raise_for_status()
        assert [row["answer_id"] for row in stored(api, site_id="wrong")] == [left]


def test_a_faulty_row_names_its_cause_and_the_others_are_recorded(api):
    faults = {
        "2020-01-01T10:00Z,-5": "not possible",
        "soon,5": "is not a time",
        "2020-01-01 10:00,5": "no time zone",
        "03/04/2020 10:00 UTC,5": "date_order",
        ",5": "A time is required",
        "2999-01-01T10:00Z,5": "in the future",
    }
    table = "site_id,observed_at,volume_m3\n" + "".join(f"bad,{row}\n" for row in faults)
    sound = "bad,2020-01-01T10:00Z,\nbad,2020-01-01T10:00Z,5\n"
    *refused, empty, good = api.post(URL, content=table + sound, headers=CSV).json()
    assert (empty["status"], empty["error"]) == ("unmeasured", None)
    for row, cause in zip(refused, faults.values(), strict=True):
        assert row["status"] == "refused"
        assert cause in row["error"]
    assert [row["id"] for row in stored(api, site_id="bad")] == [good["id"]]
    assert "No row can be recorded" in api.post(URL, content=table, headers=CSV).text


def test_no_upload_changes_the_map(api):
    ask(api, site_id="calm", latitude=1, longitude=1)
    before = api.get(f"{ITEMS}/calm").json()["properties"]
    seen(api, "calm", latitude=2, longitude=2)
    refused = api.post(f"{URL}?site_id=calm", json=[{"observed_at": "2020-01-01", "depth": 1}])
    assert "no measured column" in refused.json()["detail"]
    assert api.get(f"{ITEMS}/calm").json()["properties"] == before


def test_a_prediction_is_never_taken_for_a_measurement(api):
    for measured, status in (({}, 422), ({"volume_m3": 77}, 200)):
        scored = api.post(f"/v1/batch/{TASK}", json=[GULLY | {"site_id": "scored"} | measured])
        assert api.post(URL, content=scored.content, headers=CSV).status_code == status
    assert [(row["volume_m3"], row["paired"]) for row in stored(api, site_id="scored")] == [(77, True)]


def test_the_list_is_paged_filtered_and_safe_in_a_spreadsheet(api):
    observe(
        api, [{"observed_at": f"2020-01-0{day}", "volume_m3": day} for day in range(1, 6)], site_id="=1+1"
    )
    volumes, url = [], f"{URL}?site_id=%3D1%2B1&since=2020-01-02&until=2020-01-04&limit=2&format=csv"
    while url:
        page = api.get(url)
        rows = list(csv.DictReader(io.StringIO(page.text)))
        assert {row["site_id"] for row in rows} == {"'=1+1"}
        volumes += (float(row["volume_m3"]) for row in rows)
        url = page.links.get("next", {}).get("url")
    assert volumes == [2, 3, 4]


def test_a_measurement_that_comes_again_beside_a_new_one_is_scored_once(api, catalog):
    task = catalog.task("slide-to-wave")
    api.post(f"/v1/predict/{task.name}", json=task.example | {"site_id": "dam"}).raise_for_status()
    row = {"site_id": "dam", "observed_at": hence(seconds=0), "wave_height_m": 5}
    observe(api, [row, row | {"wave_period_s": 9}], task.name)
    scores = skill(api, task.name)
    assert {row["output"]: row["observations"] for row in scores} == {"wave_height_m": 1, "wave_period_s": 1}
