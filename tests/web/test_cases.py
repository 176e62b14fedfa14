"""The form, its answer, the cards and the OpenAPI page, in a browser."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.web.visit import PHONE

VOLUME = "tasks/debris-flow-volume"


def printed(number):
    return f"{float(f'{number:.3g}'):,.12g}"


def case(catalog, task, tab="case", **changes):
    """The address of a form that holds a task's example, as if the user had typed it."""
    return f"tasks/{task}/{tab}?{urlencode(catalog.task(task).example | changes)}"


def test_the_form_shows_the_answer_that_the_api_gives(visit, server, catalog):
    page = visit.open()
    page.get_by_role("link", name="Debris-flow volume", exact=True).click()
    visit.press("Fill in the example")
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
    page = visit.open_example(VOLUME)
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
    page = visit.open_example(VOLUME)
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
        if page.locator("button:focus", has_text="Fill in the example").count():
            page.keyboard.press("Enter")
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
            expect(page.locator("main")).to_contain_text("no model yet")
            continue
        visit.press("Fill in the example")
        model, choice = task["models"][0], page.get_by_label("Model", exact=True)
        if task["default_model"] is None:
            visit.press("Predict")
            expect(choice).to_have_accessible_description(re.compile("no default"))
            choice.select_option(model["name"])
        visit.press("Predict")
        expect(page.locator(".sentence")).to_be_visible()
        expect(page.locator("main")).not_to_contain_text(re.compile(r"NaN|undefined|null|[a-z]_[a-z]|[{}]"))
        expect(page.locator(".notice.simulated")).to_have_count(int(model["evidence"] == "simulated"))
        assert page.evaluate("[...document.querySelectorAll('input, select')].every(c => c.labels.length)")
        assert visit.fits_its_width(), task["name"]


@pytest.mark.parametrize("viewport", [{"width": 1366, "height": 768}, PHONE], ids=["laptop", "phone"])
def test_a_waves_verdict_and_runup_are_in_sight_without_scrolling(visit_to, server, catalog, viewport):
    page = visit_to(server.url, viewport=viewport).open(case(catalog, "wave-height", freeboard_m=2))
    page.get_by_label("Water depth").press("Enter")
    expect(page.locator(".sentence")).to_have_text("The wave overtops a freeboard of 2 m.")
    for selector in (".sentence", "[data-output=runup_m] .value"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


def test_an_examples_value_never_passes_for_the_users(visit):
    page = visit.open("tasks/slide-to-wave")
    freeboard = page.locator("[name=freeboard_m]")
    expect(freeboard).to_have_value("")
    visit.press("Fill in the example")
    page.locator("[name=drop_height_m]").fill("90")
    page.reload()
    visit.press("Predict")
    expect(page.locator(".notice.example")).to_contain_text("Freeboard 22 m")
    expect(page.locator(".notice.example")).not_to_contain_text("Drop height")
    page.get_by_role("link", name="Open its calculation sheet").click()
    same = page.locator(".sheet .notice", has_text="equal the example")
    expect(same).to_contain_text("Freeboard 22 m")
    expect(same).not_to_contain_text("Drop height")
    page.get_by_role("link", name="Open in the form").click()
    expect(page.locator(".field.example [name=freeboard_m]")).to_have_value("22")
    freeboard.fill("")
    visit.press("Predict")
    expect(page.locator(".sentence")).to_contain_text("No verdict without the freeboard. Runup is about")


def test_a_flagged_derived_number_marks_its_inputs(visit, catalog):
    page = visit.open(case(catalog, "wave-height", slide_thickness_m=0.2, distance_m=1.2))
    visit.press("Predict")
    expect(page.locator(".notice.outside")).to_contain_text("It comes from: slide thickness, water depth.")
    expect(page.locator(".notice.outside")).to_contain_text("not kilometres")
    flagged = page.locator(".field:has(.flag:not(:empty)) label")
    expect(flagged).to_have_text(
        [re.compile(name) for name in ("Slide thickness", "Water depth", "Distance")]
    )


def test_a_calculation_sheet_prints_all_of_a_case_and_opens_it_in_the_form(visit, catalog):
    page = visit.open(case(catalog, "slide-to-wave", freeboard_m=7.25, site_id="Dam & lake"))
    visit.press("Predict")
    page.get_by_role("link", name="Open its calculation sheet").click()
    page.emulate_media(media="print")
    version = catalog.model(catalog.task("slide-to-wave"), None).version
    for words in ("Dam & lake", "freeboard of 7.25 m", "60,000 m³", "90% interval", version, "doi"):
        expect(page.locator(".sheet")).to_contain_text(words, use_inner_text=True)
    expect(page.locator("button:visible:not(#skip), nav:visible")).to_have_count(0)
    page.emulate_media(media="screen")
    page.reload()
    page.get_by_role("link", name="Open in the form").click()
    expect(page.locator("[name=freeboard_m]")).to_have_value("7.25")
    expect(page.get_by_label("Site", exact=True)).to_be_visible()


def test_tasks_are_grouped_by_hazard_with_the_laboratorys_apart(visit):
    page = visit.open()
    waves, laboratory = (page.get_by_role("region", name=name) for name in ("Impulse waves", "Laboratory"))
    expect(waves.get_by_role("link")).to_have_count(2)
    expect(laboratory.get_by_role("link")).to_have_count(4)


def test_a_profile_marks_its_stop_and_gives_the_apis_numbers_at_any_place(visit, server):
    ground = [(0, 1500), (400, 1200), (800, 900), (5000, 880)]
    body = {"slide_volume_m3": 2e6, "points": [{"distance_m": x, "elevation_m": z} for x, z in ground]}
    said = server.http.post("/v1/profile/front-velocity", json=body).json()
    stop = f"Stops at {printed(said['outputs']['stop_distance_m'])} m"
    page = visit.open("tasks/front-velocity/profile?slide_volume_m3=2e6")
    in_km = "Distance (km),Elevation (m)\n0,1500\n0.8,900\n5,880\n"
    for text in ("0,1500\n800 900\n\n5000;880", in_km, None):
        if text:
            page.locator("[name=points]").fill(text)
        else:
            visit.upload("Or a file of points", "ground.csv", in_km.encode())
        visit.press("Predict")
        expect(page.locator(".stale")).to_have_count(0)
        expect(page.get_by_text(stop)).to_be_visible()
    expect(page.locator(".stops")).to_have_count(3)
    speed = page.locator(".readout strong").first
    page.get_by_label("Read off at").fill("400")
    expect(speed).to_have_text(f"{printed(said['points'][1]['velocity_at_distance_m_s'])} m/s")
    page.get_by_label("Read off at").fill("3000")
    expect(speed).to_have_text("0 m/s")


def test_a_what_if_starts_from_the_case_and_takes_a_threshold_in_its_outputs_unit(visit, catalog):
    page = visit.open(case(catalog, "slide-to-wave", freeboard_m=3))
    page.locator("[name=drop_height_m]").fill("140")
    page.get_by_role("link", name="What if").click()
    expect(page.get_by_label("Output to study")).to_be_visible()
    expect(page.locator("[name=drop_height_m]")).to_have_value("140")
    threshold = page.get_by_label("Threshold")
    threshold.fill("50")
    visit.press("Explore")
    expect(threshold).to_have_accessible_description(re.compile("Choose the output"))
    page.get_by_label("Output to study").select_option("Overtopping probability")
    visit.press("Explore")
    expect(page.locator(".sentence")).to_have_text(re.compile(r"probability passes 50% is >?9\d%"))


def test_a_what_if_calls_an_unknown_model_error_unknown_and_its_labels_do_not_touch(visit, catalog):
    ranges = {"immersed_volume_m3": "0.000451 to 0.000552", "impact_velocity_m_s": "1.2 to 1.5"}
    page = visit.open(case(catalog, "wave-height-viscoplastic", "what-if", **ranges))
    visit.press("Explore")
    expect(page.get_by_text("own error is unknown")).to_be_visible()
    expect(page.get_by_role("rowheader", name="Model error")).to_have_count(0)
    page.wait_for_function(
        """() => [...document.querySelectorAll(".plot")].every((plot) => {
            const shown = [...plot.querySelectorAll(".x-tick:not(.crowded)")];
            const boxes = shown.map((tick) => tick.getBoundingClientRect());
            return boxes.length > 1 && boxes.slice(1).every((box, at) => box.left > boxes[at].right);
        })"""
    )


def test_an_unknown_models_address_shows_no_card(visit):
    page = visit.open("tasks/front-velocity/models/gone")
    expect(page.get_by_text("no model named “gone”")).to_be_visible()
    expect(page.locator(".card")).to_have_count(0)


def test_a_what_if_shows_the_odds_that_the_api_gives_for_its_ranges(visit, server, catalog):
    page = visit.open(f"{VOLUME}/what-if")
    inputs = catalog.task("debris-flow-volume").example | {"basin_area_km2": {"min": 1, "max": 8}}
    for name, text in (inputs | {"basin_area_km2": "1 to 8"}).items():
        if name != "setting":
            page.locator(f"[name={name}]").fill(str(text))
    page.get_by_label("Setting").select_option(inputs["setting"])
    hint = re.compile("use “Debris-flow volume after wildfire”")
    expect(page.get_by_label("Setting")).to_have_accessible_description(hint)
    page.get_by_label("Output to study").select_option("Volume")
    page.get_by_label("Threshold").fill("1e6")
    visit.press("Explore")
    said = server.http.post("/v1/uncertainty/debris-flow-volume?threshold=1e6", json=inputs).json()
    odds = f"The chance that volume passes 1,000,000 m³ is {said['exceedance_probability']:.0%}."
    expect(page.locator(".sentence")).to_have_text(odds)
    expect(page.locator(".detail")).to_contain_text("Model error matters most")
    expect(page.locator(".detail")).to_contain_text("on a log scale")
    expect(page.get_by_role("rowheader")).to_have_text(["Model error", "Basin area"])
    page.get_by_text("More options").click()
    page.get_by_label("Sensitivity").select_option("linear")
    visit.press("Explore")
    expect(page.locator(".answer")).to_contain_text("indices are noisy")
    expect(page.locator(".answer")).not_to_contain_text("matters most")


def test_a_what_if_says_no_to_overtopping_only_if_its_whole_interval_does(visit):
    page = visit.open_example("tasks/slide-to-wave/what-if")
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
