"""The form, its answer, the cards and the OpenAPI page, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.visit import PHONE

VOLUME = "tasks/debris-flow-volume"


def printed(number):
    return f"{float(f'{number:.3g}'):,.12g}"


def test_the_form_shows_the_answer_that_the_api_gives(visit, server, catalog):
    page = visit.open()
    page.get_by_role("link", name="Debris-flow volume", exact=True).click()
    page.get_by_label("Basin area (km²)").fill("4.2")
    page.get_by_text("Site, interval and scenario").click()
    page.get_by_label("Site", exact=True).fill("<b>B</b>")
    page.get_by_label("Interval").select_option("80%")
    visit.press("Predict")

    inputs = catalog.task("debris-flow-volume").example | {"basin_area_km2": 4.2}
    said = server.http.post("/v1/predict/debris-flow-volume?level=0.8", json=inputs).json()["outputs"]
    volume = page.locator("[data-output=volume_m3]")
    expect(volume.locator(".value")).to_have_text(f"{printed(said['volume_m3'])} m³")
    bounds = f"80% interval: {printed(said['volume_m3_low'])} to {printed(said['volume_m3_high'])} m³"
    expect(volume.locator(".bounds")).to_have_text(bounds)
    expect(page.locator(".classes [aria-current]")).to_have_text(said["size_class"].title())
    expect(page.locator("[data-range=basin_area_km2]")).to_contain_text("Inside")
    expect(page.get_by_role("heading", name="Answer for <b>B</b>")).to_be_visible()
    expect(page.locator(".evidence")).to_contain_text("Trained and validated on real measurements.")


def test_an_answer_that_is_stale_or_out_of_range_says_so(visit):
    page = visit.open(VOLUME)
    visit.press("Predict")
    expect(page.locator(".answer")).to_contain_text("In range")
    page.get_by_label("Basin area").fill("300")
    expect(page.get_by_text("The inputs have changed")).to_be_visible()
    visit.press("Predict")
    expect(page.locator(".notice.outside")).to_contain_text("Basin area is 300")
    expect(page.locator("[data-range=basin_area_km2]")).to_contain_text("Above")
    expect(page.locator(".value:not(:has-text('Out of range'))")).to_have_count(0)
    expect(page.get_by_text("The inputs have changed")).to_have_count(0)


def test_an_error_stands_beside_its_field_which_takes_the_focus(visit):
    page = visit.open(VOLUME)
    area = page.get_by_label("Basin area")
    for text, reason in [("2,5", "is not a number"), ("-1", "must be above 0"), ("", "is required")]:
        area.fill(text)
        visit.press("Predict")
        expect(area).to_have_accessible_description(re.compile(reason))
        expect(area).to_be_focused()

    visit.refusals.append(422)
    visit.press("Fill in the example")
    page.get_by_text("Site, interval and scenario").click()
    page.get_by_label("Latitude").fill("31")
    visit.press("Predict")
    expect(page.get_by_label("Longitude")).to_have_accessible_description(re.compile("needs both"))


def test_the_keyboard_alone_gets_an_answer(visit):
    page = visit.open()
    page.get_by_role("heading", level=1).wait_for()
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    page.locator("form").wait_for()
    for _ in range(20):
        page.keyboard.press("Tab")
        assert page.locator(":focus").evaluate("node => getComputedStyle(node).outlineStyle") == "solid"
        if page.locator("input:focus").count():
            break
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"\d"))


def test_every_task_answers_its_example_on_a_phone_or_says_why_not(visit_to, server):
    visit = visit_to(server.url, viewport=PHONE)
    for task in server.http.get("/v1/tasks").json():
        page = visit.open(f"tasks/{task['name']}")
        expect(page.get_by_role("heading", level=1)).to_have_text(task["title"])
        if not task["models"]:
            expect(page.locator("main")).to_contain_text(f"runout train {task['name']}")
            continue
        model, choice = task["models"][0], page.get_by_label("Model", exact=True)
        if task["default_model"] is None:
            visit.press("Predict")
            expect(choice).to_have_accessible_description(re.compile("no default"))
            choice.select_option(model["name"])
        visit.press("Predict")
        expect(page.locator(".answer")).not_to_contain_text(re.compile("NaN|undefined"))
        expect(page.locator(".notice.simulated")).to_have_count(int(model["evidence"] == "simulated"))
        assert page.evaluate("[...document.querySelectorAll('input, select')].every(c => c.labels.length)")
        assert visit.fits_its_width(), task["name"]


@pytest.mark.parametrize("viewport", [{"width": 1366, "height": 768}, PHONE], ids=["laptop", "phone"])
@pytest.mark.parametrize("task", ["wave-height", "slide-to-wave"])
def test_a_waves_runup_and_overtopping_are_in_sight_without_scrolling(visit_to, server, task, viewport):
    visit = visit_to(server.url, viewport=viewport)
    page = visit.open(f"tasks/{task}")
    page.get_by_label("Water depth").press("Enter")
    for name in ("runup_m", "overtopping_probability"):
        shown = page.locator(f"[data-glance={name}]")
        expect(shown).to_be_in_viewport(ratio=1)
        expect(shown.locator(".number")).to_have_text(
            page.locator(f"[data-output={name}] .value").inner_text()
        )


def test_a_profile_is_drawn_along_its_ground(visit):
    page = visit.open("tasks/front-velocity/profile")
    visit.press("Predict")
    expect(page.get_by_role("img", name=re.compile("along the profile"))).to_have_count(3)


def test_a_what_if_shows_the_odds_that_the_api_gives_for_its_ranges(visit, server, catalog):
    page = visit.open(f"{VOLUME}/what-if")
    inputs = catalog.task("debris-flow-volume").example | {"basin_area_km2": {"min": 1, "max": 8}}
    for name, text in (inputs | {"basin_area_km2": "1 to 8"}).items():
        if name != "setting":
            page.locator(f"[name={name}]").fill(str(text))
    page.get_by_label("Threshold").fill("1e6")
    visit.press("Explore")
    said = server.http.post("/v1/uncertainty/debris-flow-volume?threshold=1e6", json=inputs).json()
    odds = page.locator(".result", has_text="passes 1,000,000")
    expect(odds.locator(".value")).to_have_text(f"{said['exceedance_probability']:.0%}")
    expect(page.get_by_role("rowheader")).to_have_text(["Model error", "Basin area"])


def test_a_what_if_says_no_to_overtopping_only_if_its_whole_interval_does(visit):
    page = visit.open("tasks/slide-to-wave/what-if")
    for freeboard, verdict in [("22", "Possibly to Yes"), ("60", "No"), ("2", "Yes")]:
        page.locator("[name=freeboard_m]").fill(freeboard)
        visit.press("Explore")
        expect(page.locator("[data-output=overtops] .value")).to_have_text(verdict)


def test_a_users_card_shows_its_markup_as_text_and_its_own_plot(visit):
    card = visit.open("tasks/front-velocity/models/own").locator(".card")
    expect(card.get_by_role("heading")).to_have_text("Notes <b>B</b>")
    expect(card).to_contain_text('<script>document.title = "ran"</script>')
    expect(card.get_by_role("cell")).to_have_text(["1", "<i>2</i>"])
    expect(card.get_by_role("link")).to_have_text(["paper"])
    expect(card.locator("img")).to_have_count(1)
    expect(card.locator("img")).not_to_have_js_property("naturalWidth", 0)


def test_the_openapi_page_executes_a_prefilled_example(visit):
    page = visit.open()
    page.get_by_role("link", name="API").click()
    route = page.locator("#operations-Predict-predict_debris_flow_volume")
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Execute").click()
    reply = route.locator(".live-responses-table tbody")
    expect(reply.locator(".response-col_status")).to_have_text("200")
    expect(reply).to_contain_text("volume_m3_high")
