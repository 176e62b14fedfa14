"""Surveys, seismic records, the map and the history, in a browser."""

import csv
import io
import json
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.web.visit import PHONE

RECORDS = Path(__file__).parents[2] / "examples" / "rockfall-simulated"
VOLUME = "tasks/debris-flow-volume"
HEADER = "Site,Lat,Lon,Basin area (km2),Basin relief (km),Channel length (km)\n"
SURVEY = f"""{HEADER}\
<b>B</b>,31.5,104.5,2.5,1.6,2.06
007,31.4,104.3,0.1,0.3,0.7
wide,31.6,104.7,300,2,9
typo,31.45,104.6,n/a,1,2
unplaced,,,9,2,5
""".encode()


def choose_survey(visit, content=SURVEY, scenario=""):
    page = visit.open(f"{VOLUME}/survey")
    visit.upload("Survey file", "survey.csv", content)
    page.get_by_label("Setting for every row").select_option("post_earthquake")
    page.get_by_label("Scenario").fill(scenario)
    return page


def drop_survey(visit, content=SURVEY, scenario=""):
    page = choose_survey(visit, content, scenario)
    visit.press("Score the survey")
    return page


def test_a_survey_is_sent_only_on_the_button_and_recorded_once_as_the_what_if_that_it_is(visit, server):
    page = choose_survey(visit, scenario="once")
    assert visit.posts("batch") == []
    with page.expect_request("**/v1/batch/**") as first:
        visit.press("Score the survey")
    expect(page.get_by_text("A what-if, in the scenario “once”")).to_be_visible()
    with page.expect_request("**/v1/batch/**") as second:
        visit.press("Score the survey")
    expect(page.locator(".waiting")).to_have_count(0)
    assert first.value.headers["idempotency-key"] == second.value.headers["idempotency-key"]
    assert len(server.http.get("/v1/requests?scenario=once").json()) == 1
    page.get_by_label("Scenario").fill("")
    visit.press("Score the survey")
    expect(page.get_by_text("Not a what-if", exact=True)).to_be_visible()


def test_a_slow_upload_shows_its_progress_and_can_be_cancelled(visit, server):
    page = choose_survey(visit, SURVEY + b"more,,,9,2,5\n" * 50_000, scenario="cancelled")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    visit.context.new_cdp_session(page).send("Network.emulateNetworkConditions", slow)
    visit.press("Score the survey")
    expect(page.locator(".progress")).to_contain_text(re.compile(r"Sent \d+%"))
    visit.press("Cancel")
    expect(page.locator(".output")).to_contain_text("nothing was scored")
    assert server.http.get("/v1/requests?scenario=cancelled&status=200").json() == []


def test_columns_are_picked_by_their_values_and_no_shared_value_overrides_one(visit):
    table = b"Site,A,Basin relief (km),Channel length (km)\ng1,250,1.6,2.06\n"
    page = choose_survey(visit, table, scenario="picked")
    area = page.locator("[data-input=basin_area_km2]")
    expect(page.get_by_label("Basin relief for every row")).to_be_hidden()
    page.get_by_label("Basin area for every row").fill("9")
    page.get_by_label("Column of Basin area").select_option("A: 250")
    expect(area).to_contain_text("Give its unit.")
    page.get_by_label("Unit of Basin area").fill("ha")
    expect(area.locator(".samples")).to_have_text("250")
    visit.press("Score the survey")
    expect(page.locator(".readings")).to_contain_text("Basin area from the column “A”, in ha, times 0.01")


def test_a_printed_survey_has_every_listed_row_and_says_what_it_leaves_out(visit):
    rows = "".join(f"{'east' if n < 120 else 'west'} {n},,,9,2,5\n" for n in range(2100))
    page = drop_survey(visit, (HEADER + rows).encode(), scenario="printed")
    page.get_by_role("link", name="Open its calculation sheet").click()
    lines, pager = page.locator(".sheet tbody tr"), page.locator(".sheet .pager")
    for search, count, said in (("", 2000, "are not printed"), ("east", 120, "filtered from 2,100")):
        page.locator(".sheet").get_by_label("Find").fill(search)
        expect(pager).to_contain_text(f"1 to 50 of {count if search else '2,100'}")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert lines.count() == count and said in pager.inner_text()
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        assert lines.count() == 50


def test_an_id_stays_as_typed_and_is_found(visit):
    row = {"basin_area_km2": 2, "basin_relief_km": 1, "channel_length_km": 2}
    rows = json.dumps([row | {"site_id": site} for site in (510724004, 12)]).encode()
    page = drop_survey(visit, rows, scenario="ids")
    page.get_by_label("Find").fill("510724004")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert visit.column("Site") == ["510724004"]


def test_a_scenarios_map_is_filtered_by_class_and_leads_to_a_sites_history_and_file(visit, server):
    route = "/v1/batch/debris-flow-volume?setting=post_earthquake&scenario=classes"
    sizes = [
        row["size_class"]
        for row in server.http.post(f"{route}&format=json", files={"file": ("may.csv", SURVEY)}).json()
    ]
    page = visit.open(f"{VOLUME}/map")
    page.get_by_label("Scenario").select_option("classes")
    expect(page.get_by_role("heading", name="What-if “classes”")).to_be_visible()
    page.get_by_label("Size class", exact=True).select_option("Large or above")
    page.reload()
    large = sum(size in ("large", "giant") for size in sizes[:3])
    assert 0 < large < 3
    expect(page.locator("tbody tr")).to_have_count(large)
    assert sum(map(int, page.locator(".legend li:has(path[fill]) .muted").all_inner_texts())) == large
    page.locator("tbody").get_by_role("link", name="wide").click()
    expect(page.get_by_label("Site", exact=True)).to_have_value("wide")
    expect(page.locator("tbody")).to_contain_text("may.csv")


def test_a_survey_gives_a_sortable_table_with_row_errors_and_downloads(visit):
    page = drop_survey(visit)
    expect(page.locator("tbody tr")).to_have_count(5)
    assert visit.column("Site") == ["<b>B</b>", "007", "wide", "typo", "unplaced"]
    expect(page.locator("tr.refused")).to_contain_text('"n/a" is not a number')
    expect(page.locator("tr.outside")).to_contain_text("Out of range")

    for first in ("007", "wide"):
        visit.press("Volume (m³)")
        expect(page.locator("tbody tr").first).to_contain_text(first)
        assert visit.column("Site")[-1] == "typo"
    page.get_by_label("Show", exact=True).select_option("Refused")
    expect(page.locator("tbody tr")).to_have_text([re.compile("typo")])

    saved = list(csv.DictReader(io.StringIO(visit.download("CSV").decode())))
    assert [bool(row["volume_m3"]) for row in saved] == [True, True, True, False, True]
    assert visit.download("Excel").startswith(b"PK")


def test_the_number_beside_a_row_is_the_one_that_its_error_quotes(visit):
    page = drop_survey(visit, b"Gullies of 2026\n\n" + SURVEY.replace(b"wide", b"\nwide"))
    expect(page.locator("tr.refused")).to_contain_text("Row 8, column")
    expect(page.locator("tr.refused td.numeric.muted")).to_have_text("8")


def test_the_map_marks_each_site_and_opens_it_by_pointer_or_from_the_table(visit):
    page = drop_survey(visit)
    legend = page.locator(".legend")
    expect(legend.get_by_role("listitem").filter(has_text="Out of range")).to_have_text("Out of range1")
    expect(legend).to_contain_text("Without a position: 1 row")
    expect(page.locator(".leaflet-control-scale")).to_contain_text("km")
    shapes = legend.locator("path").evaluate_all("paths => paths.map(path => path.getAttribute('d'))")
    assert len(set(shapes)) == len(shapes) == 6

    # The first site lies midway between the others.
    page.locator(".map").click()
    expect(page.locator(".popup h3")).to_have_text("<b>B</b>")
    page.locator("tr.outside").get_by_role("button", name="Show").click()
    expect(page.locator(".popup").last).to_contain_text("Out of range")
    page.get_by_label("Mark by").select_option("Volume")
    expect(legend.get_by_role("heading")).to_have_text("Volume (m³)")


def test_a_missing_column_is_asked_for_beside_its_field(visit_to, server):
    visit = visit_to(server.url, viewport=PHONE)
    visit.refusals.append(422)
    page = visit.open(f"{VOLUME}/survey")
    visit.upload("Survey file", "survey.csv", SURVEY)
    visit.press("Score the survey")
    expect(page.get_by_label("Column of Setting")).to_have_accessible_description(
        re.compile("Choose its column")
    )
    expect(page.locator("main")).not_to_contain_text(re.compile(r"\?\w+=|--\w|[a-z]_[a-z]"))
    page.get_by_label("Setting for every row").select_option("rainfall")
    visit.press("Score the survey")
    expect(page.locator("tbody tr")).to_have_count(5)
    assert visit.fits_its_width()


def test_a_large_survey_is_sorted_whole_but_drawn_a_page_at_a_time(visit):
    rows = (f"s{n},{31 + n % 100 / 100},{104 + n / 1e4},{1 + n / 1e3},1.5,3\n" for n in range(10_000))
    page = drop_survey(visit, (HEADER + "".join(rows)).encode(), scenario="large")
    expect(page.get_by_text("1 to 50 of 10,000")).to_be_visible()
    visit.press("Site")
    visit.press("Site")
    expect(page.locator("tbody tr").first).to_contain_text("s9999")
    assert page.locator("main *").count() < 2500


def test_an_answer_too_large_to_hold_is_cut_between_rows(visit, server):
    route = "/v1/batch/debris-flow-volume?setting=rainfall&format=geojson&scenario=cut"
    text = server.http.post(route, files={"file": SURVEY}).text
    read = visit.open().evaluate(
        """async (start) => {
            const { readTable } = await import("./console/table/reading.js");
            return readTable(new Response(start), start.length);
        }""",
        text[: text.index("wide")],
    )
    assert not read["whole"]
    assert [feature["properties"]["Site"] for feature in read["features"]] == ["<b>B</b>", "007"]


def test_a_seismic_record_shows_its_traces_with_an_event_for_each_row(visit_to, server):
    visit = visit_to(server.url, viewport=PHONE)
    page = visit.open("tasks/rockfall/record")
    page.get_by_label("Model", exact=True).select_option("simulated-soil")
    stations = (RECORDS / "stations.csv").read_bytes()
    visit.upload("Stations", "stations.csv", stations)
    visit.upload("Seismic record", "block.mseed", (RECORDS / "simulated-block-1.mseed").read_bytes())
    visit.press("Find the events")
    expect(page.locator(".notice.simulated")).to_be_visible()
    events = list(csv.DictReader(io.StringIO(visit.download("CSV").decode())))
    assert len(events) > 5
    assert list(map(float, visit.column("Start (s)"))) == [float(event["start_s"]) for event in events]
    assert visit.column("Event") == [str(n + 1) for n in range(len(events))]
    traces = page.get_by_role("img", name="Ground velocity")
    expect(traces).to_have_count(len(stations.splitlines()) - 1)
    expect(traces.first.locator(".span")).to_have_text([str(n + 1) for n in range(len(events))])
    assert visit.fits_its_width()
    page.get_by_label("Go to").select_option("Event 3")
    expect(traces.first.locator(".span", has_text="3")).to_be_visible()
    assert traces.first.locator(".span", has_text="3").bounding_box()["width"] > PHONE["width"] / 3


def test_a_channel_that_was_left_out_is_not_shaded_and_the_events_warnings_are_in_sight(visit):
    page = visit.open("tasks/rockfall/record?model=simulated-soil")
    stations = (RECORDS / "stations.csv").read_bytes().replace(b"G02,20000000", b"G02,2000")
    visit.upload("Stations", "stations.csv", stations)
    visit.upload("Seismic record", "block.mseed", (RECORDS / "simulated-block-1.mseed").read_bytes())
    visit.press("Find the events")
    expect(page.locator(".left-out")).to_contain_text(re.compile("G02.* left out"))
    expect(page.locator(".left-out .span")).to_have_count(0)
    expect(page.locator(".notice", has_text="Warnings on events")).to_contain_text("was trained on")


def test_several_seismic_files_each_get_their_own_axis(visit):
    page = visit.open("tasks/rockfall/record?model=simulated-soil")
    visit.upload("Stations", "stations.csv", (RECORDS / "stations.csv").read_bytes())
    page.get_by_label("Seismic record", exact=True).set_input_files(sorted(RECORDS.glob("*.mseed"))[:2])
    visit.press("Find the events")
    expect(page.get_by_text("Time from the record")).to_have_count(2)


def test_a_seismic_form_shows_the_fields_that_its_task_requires(visit):
    distance = visit.open("tasks/rockfall-volume/record").locator("[name=distance_km]")
    expect(distance).to_be_visible()
    expect(distance).to_have_accessible_description(re.compile("Required"))


def test_a_long_form_takes_pasted_inputs_and_opens_at_the_one_at_fault(visit, catalog):
    example = catalog.task("rockfall").example
    last = list(example)[-1]
    page = visit.open("tasks/rockfall")
    page.get_by_label("Model", exact=True).select_option("simulated-soil")
    expect(page.locator("input:visible")).to_have_count(1)
    page.get_by_label("Paste the inputs").fill(json.dumps(example | {last: "many"}))
    visit.press("Predict")
    expect(page.locator(f"[name={last}]")).to_be_focused()


def test_a_sites_history_leads_to_each_answer_again(visit, server, catalog):
    site = "<i>upper</i>/gully #2"
    for area in (2, 300):
        inputs = catalog.task("debris-flow-volume").example | {"site_id": site, "basin_area_km2": area}
        server.http.post("/v1/predict/debris-flow-volume", json=inputs).raise_for_status()
    page = visit.open("history")
    page.get_by_role("link", name=site).first.click()
    expect(page.get_by_role("img", name=f"Volume (m³) at {site}, over time")).to_be_visible()
    assert visit.column("Status") == ["! Out of range", "✓ In range"]
    page.locator("tbody a").first.click()
    expect(page.locator(".facts").last).to_contain_text("300 km²")
    expect(page.locator(".notice.outside")).to_be_visible()


def test_a_survey_opens_again_from_its_record_and_its_sites_are_on_the_tasks_map(visit):
    page = drop_survey(visit)
    page.get_by_role("link", name="Open its calculation sheet").click()
    expect(page.get_by_role("heading", name="Calculation sheet")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(5)
    visit.open(f"{VOLUME}/map")
    expect(page.get_by_role("heading", name="Latest results")).to_be_visible()
    assert sorted(visit.column("Site")) == ["007", "<b>B</b>", "wide"]


def test_a_site_whose_newest_row_was_refused_is_marked_on_the_map_beside_its_last_result(
    visit, server, catalog
):
    for site, longitude, area in (("calm", 8, 1), ("mute", 8.1, 9), ("mute", 8.1, -9999)):
        place = {"site_id": site, "latitude": 47, "longitude": longitude, "basin_area_km2": area}
        inputs = catalog.task("debris-flow-volume").example | place
        server.http.post("/v1/predict/debris-flow-volume?scenario=gauges", json=inputs)
    page = visit.open(f"{VOLUME}/map")
    page.get_by_label("Scenario").select_option("gauges")
    expect(page.locator(".legend").get_by_role("listitem").filter(has_text="Refused")).to_have_text(
        "Refused1"
    )
    page.locator("tr.refused").get_by_role("button", name="Show").click()
    for words in ("Volume", "may be stale", "-9999"):
        expect(page.locator(".popup")).to_contain_text(words)
