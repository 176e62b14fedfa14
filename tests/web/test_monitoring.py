"""Terrain, forecasts, outcomes and withdrawals, in a browser."""

import io
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from playwright.sync_api import expect

from tests.web.test_tables import HEADER, VOLUME, drop_survey
from tests.web.visit import PHONE

EXAMPLES = Path(__file__).parents[2] / "examples"
POSTFIRE = "risk-grade-postfire"
API_WORDS = re.compile(r"[a-z]_[a-z]|\?\w+=|/v1/|--\w")
# Of the map's opaque pixels, the fewer of the grey ones (a hillshade's) and the coloured ones (the shapes').
PIXELS = """async canvas => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = [0, 0];
    for (let at = 0; at < data.length; at += 4)
        if (data[at + 3] > 150) counts[Number(Math.abs(data[at + 1] - data[at + 2]) > 20)]++;
    return Math.min(...counts);
}"""


def drop_terrain(visit, task, scenario, files):
    page = visit.open(f"tasks/{task}/terrain")
    for label, name in {"Terrain model": "dem.tif", **files}.items():
        visit.upload(label, name, (EXAMPLES / "terrain-simulated" / name).read_bytes())
    page.get_by_label("Scenario").fill(scenario)
    return page


def shows_shapes_on_a_hillshade(page, least):
    assert page.locator(".map canvas").evaluate(PIXELS) > least


def store_basins(server):
    survey = (EXAMPLES / "burned-basins-simulated.csv").read_bytes()
    server.http.post(f"/v1/batch/{POSTFIRE}", files={"file": survey}).raise_for_status()


def agree(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_basins_are_drawn_on_their_hillshade_and_an_incomplete_grade_reads_as_one(visit, server):
    page = drop_terrain(visit, "risk-grade", "basins", {"Outlets": "outlets.geojson"})
    assert visit.posts("terrain") == []
    for _ in range(2):
        with page.expect_request("**/v1/terrain/risk-grade*"):
            visit.press("Score the terrain")
        expect(page.locator(".waiting")).to_have_count(0)
        expect(page.locator(".sentence")).to_contain_text("Risk grade, at most:")
        shows_shapes_on_a_hillshade(page, 10_000)
    assert len(server.http.get("/v1/requests?scenario=basins").json()) == 1
    answer = page.locator(".output")
    expect(answer).to_contain_text("A what-if, in the scenario “basins”")
    expect(answer).to_contain_text(re.compile("Incomplete for 6 basins.*Survey next: max outflow"))
    assert not API_WORDS.search(page.locator("main").inner_text())
    assert visit.download("GeoPackage").startswith(b"SQLite")
    assert pl.read_parquet(io.BytesIO(visit.download("Parquet"))).height == 6

    visit.open("tasks/risk-grade/map?scenario=basins")
    expect(page.locator(".layer")).to_be_visible()
    shows_shapes_on_a_hillshade(page, 10_000)


def test_channels_are_scored_for_several_storms_and_a_missing_input_is_named_at_its_field(visit):
    visit.refusals.append(422)
    page = drop_terrain(visit, POSTFIRE, "storms", {"Burn: dNBR": "dnbr.tif"})
    page.get_by_label("Region").select_option("southern_california")
    page.locator("input[name=rain_intensity_15min_mm_h]").fill("8; 40")
    visit.press("Score the terrain")
    soil = page.locator("input[type=text][name=soil_kf]")
    expect(soil).to_be_focused()
    assert not API_WORDS.search(page.locator("main").inner_text())
    soil.fill("0.25")
    visit.press("Score the terrain")
    storm, warned = page.locator(".output").get_by_label("Rain intensity"), page.locator(".legend li").first
    expect(page.locator(".sentence")).to_contain_text(["Warn at 8 mm/h:", "Warn at 40 mm/h:"])
    storm.select_option("40")
    expect(warned).to_have_text(re.compile(r"Yes[1-9]\d+"))
    storm.select_option("8")
    expect(warned).to_have_text("Yes0")
    page.reload()
    expect(page.locator("input[name=rain_intensity_15min_mm_h]")).to_have_value("8; 40")


def test_slide_paths_are_drawn_with_their_stops_and_speeds_on_a_phone(visit_to, server):
    visit = visit_to(server.url, viewport=PHONE)
    page = drop_terrain(visit, "front-velocity", "slides", {"Slide releases": "releases.geojson"})
    visit.press("Trace the slides")
    expect(page.locator(".detail")).to_contain_text(re.compile("greatest stop distance.*simulated-slide-2"))
    expect(page.locator(".legend")).to_contain_text("dashed to its farthest")
    expect(page.locator(".rule.stop")).to_have_text("Likely stop")
    shows_shapes_on_a_hillshade(page, 300)
    assert visit.fits_its_width()


def test_one_incomplete_grade_gives_its_span_and_what_to_survey_next(visit):
    page = visit.open("tasks/risk-grade/case?basin_area_km2=3")
    visit.press("Predict")
    lead = page.locator(".lead-verdict")
    expect(lead).to_contain_text(
        re.compile(r"Incomplete: the risk grade could be anything from slight to \w+")
    )
    expect(lead).to_contain_text("Survey next: max outflow.")


def test_a_forecast_names_the_sites_to_warn_and_never_shows_a_stale_one_as_calm(visit, server):
    visit.refusals.append(422)
    store_basins(server)
    page = visit.open(f"tasks/{POSTFIRE}/forecast")
    visit.press("Run the forecast")
    expect(page.get_by_text("Give a value above, or a file.")).to_be_visible()
    storm = """site,valid at,i15 (mm/h)
Upper canyon,2090-01-09 03:00,2
Upper canyon,2090-01-09 04:00,38
Middle canyon,2090-01-09 04:00,2
Lower canyon,2020-01-09 04:00,2
<b>Typo</b>,2090-01-09 04:00,2
"""
    visit.upload("Forecast file", "storm.csv", storm.encode())
    assert visit.posts("forecast") == []
    visit.press("Run the forecast")
    expect(page.locator(".output")).to_contain_text("names no time zone. Choose the time zone")
    page.get_by_label("Time zone").select_option("UTC")
    visit.press("Run the forecast")
    verdict = "Warn: yes at 1 site, no at 1 site. 1 site is stale."
    expect(page.locator(".output .sentence")).to_have_text(f"{verdict} 1 site is refused.")
    expect(page.locator(".output .named dd")).to_have_text(["Upper canyon", "Lower canyon", "<b>Typo</b>"])
    expect(page.locator(".output")).to_contain_text("Not a what-if")
    assert not API_WORDS.search(page.locator(".output").text_content())

    page.get_by_text("Every row").click()
    expect(page.locator(".output .legend li")).to_have_text(["Yes1", "No2", "Stale1"])

    layer = page.locator(".layer")
    expect(layer.locator(".sentence")).to_have_text(verdict)
    expect(layer.locator(".legend li")).to_have_text(["Yes1", "No1", "Stale1"])
    expect(layer.locator(".tallies div")).to_contain_text(["In range2", "Stale1"])
    expect(layer.locator("tbody tr")).to_contain_text(["Upper canyon", "Lower canyon", "Middle canyon"])
    layer.get_by_label("Mark by").select_option("Debris flow probability")
    expect(layer.locator(".legend h3")).to_have_text("Debris flow probability")
    assert sum(map(int, layer.locator(".legend li .muted").all_inner_texts()[:-1])) == 2

    visit.open(f"tasks/{POSTFIRE}/map")
    with page.expect_request(f"**/{POSTFIRE}/items?warn=no*"):
        page.get_by_label("Warn", exact=True).select_option("No")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Middle canyon")])


def test_a_typed_forecast_is_for_the_readers_own_time_and_may_be_a_what_if(visit_to, server):
    store_basins(server)
    visit = visit_to(server.url, timezone_id="Asia/Tokyo", viewport=PHONE)
    page = visit.open(f"tasks/{POSTFIRE}/forecast?rain_intensity_15min_mm_h=1&scenario=drizzle")
    page.get_by_label("Forecast for", exact=True).fill("2020-01-09T09:00")
    visit.press("Run the forecast")
    expect(page.locator(".output .sentence")).to_have_text("3 sites are stale.")
    expect(page.locator(".output")).to_contain_text("A what-if, in the scenario “drizzle”")
    [site, *_] = server.http.get(f"/ogc/collections/{POSTFIRE}/items?scenario=drizzle").json()["features"]
    assert site["properties"]["valid_at"] == "2020-01-09T00:00:00Z"
    assert visit.fits_its_width()


def test_a_typed_outcome_is_set_against_its_warning_and_can_be_withdrawn(visit, server):
    store_basins(server)
    page = visit.open(f"tasks/{POSTFIRE}/outcomes")
    page.get_by_label("Site", exact=True).fill("Lower canyon")
    page.get_by_label("Day").fill(f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%d}")
    page.get_by_label("Debris flow, as observed").select_option("yes")
    visit.press("Record")
    expect(page.locator(".output .sentence")).to_have_text("1 outcome recorded.")
    skill = page.locator("[data-skill]")
    expect(skill.locator(".sentence")).to_have_text("It warned of 0 of 1 event, with 0 false alarms.")
    expect(skill.locator(".missed")).to_have_text("1Missed")
    expect(skill).to_contain_text("On so few outcomes, that proves little.")
    page.get_by_role("button", name="Withdraw the outcome at “Lower canyon”").click()
    agree(page, "Withdraw")
    expect(page.get_by_text("No outcomes yet")).to_be_visible()


def test_a_file_of_outcomes_is_plotted_and_flags_a_model_beside_its_cards_figures(visit, server):
    survey = HEADER + "".join(f"flow{n},,,{n},1.6,2\n" for n in range(1, 9))
    server.http.post("/v1/batch/debris-flow-volume?setting=post_earthquake", files={"file": survey.encode()})
    flows = "Gully,Deposit (m3)\n" + "".join(f"flow{n},{n}\n" for n in range(1, 9)) + "flow1,lots\nnew,5\n"
    page = visit.open(f"{VOLUME}/outcomes?way=file&column-site_id=Gully&column-volume_m3=Deposit+(m3)")
    visit.upload("Outcomes file", "flows.csv", flows.encode())
    visit.press("Record")
    expect(page.locator(".output .sentence")).to_have_text("9 outcomes recorded, 1 refused.")
    expect(page.locator(".output")).to_contain_text("No prediction to compare with for 1 outcome")
    skill = page.locator("[data-skill]")
    expect(skill.locator(".sentence")).to_contain_text(
        "Flagged. 0 of 8 outcomes lay within its 90% intervals."
    )
    expect(skill.locator(".dot")).to_have_count(8)
    [scores] = server.http.get("/v1/tasks/debris-flow-volume/skill").json()
    coverage = ["0%", f"{100 * scores['card_coverage']:.3g}%"]
    expect(skill.locator("tbody tr").first.locator("td")).to_have_text(coverage)
    assert not API_WORDS.search(page.locator("main").inner_text())
    page.set_viewport_size(PHONE)
    assert visit.fits_its_width()


def test_a_wrong_upload_is_withdrawn_only_once_confirmed_and_can_be_sent_again(visit, server):
    def sites():
        return server.http.get("/ogc/collections/debris-flow-volume/items?scenario=wrong").json()["features"]

    page = drop_survey(visit, scenario="wrong")
    visit.press("Withdraw")
    expect(page.get_by_role("dialog")).to_contain_text("“survey.csv”, of 5 rows")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert sites()
    visit.press("Withdraw")
    agree(page, "Withdraw")
    expect(page.locator(".output")).to_contain_text("This was withdrawn.")
    assert not sites()

    visit.press("Score the survey")
    page.get_by_role("link", name="Open its calculation sheet").click()
    expect(page.get_by_role("button", name="Print")).to_be_visible()
    assert sites()
    visit.press("Withdraw")
    agree(page, "Withdraw")
    expect(page.get_by_text("Withdrawn on")).to_be_visible()
    assert not sites()


def test_a_site_is_retired_from_the_map_and_put_back_from_its_history(visit, server):
    name = "old/<i>1</i>?"
    case = {"site_id": name, "latitude": -40, "longitude": 170, "drop_height_m": 500, "slide_volume_m3": 1e6}
    case |= {"slope_angle_deg": 35}
    server.http.post("/v1/predict/front-velocity", json=case).raise_for_status()
    page = visit.open("tasks/front-velocity/map")
    visit.press(f"Retire {name}")
    agree(page, "Retire")
    expect(page.get_by_role("link", name=name)).to_have_count(0)
    visit.open("tasks/front-velocity/history")
    page.get_by_role("row").filter(has_text="Retired").get_by_role("link").first.click()
    visit.press("Put the site back")
    agree(page, "Put the site back")
    visit.open("tasks/front-velocity/map")
    expect(page.get_by_role("button", name=f"Retire {name}")).to_be_visible()


def test_a_stale_warning_stands_and_a_forecast_opens_again_as_a_sheet(visit, server):
    store_basins(server)
    asked = {"rain_intensity_15min_mm_h": 13, "valid_at": "2020-01-09T00:00Z", "scenario": "past"}
    id = server.http.post(f"/v1/forecast/{POSTFIRE}", params=asked).headers["x-request-id"]
    verdict = "Warn: yes at 2 sites. 3 sites are stale."
    page = visit.open(f"history/{id}")
    expect(page.locator(".sentence")).to_have_text(verdict)
    assert not API_WORDS.search(page.locator("article").inner_text())
    visit.open(f"tasks/{POSTFIRE}/map?scenario=past")
    expect(page.locator(".layer .sentence")).to_have_text(verdict)
    expect(page.locator(".legend li")).to_have_text(["Yes2", "No0", "Stale3"])
