"""Each kind of page in Firefox. Selenium drives it, because Playwright cannot drive its ESR releases."""

import csv
import io
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from tests.support.requirements import missing
from tests.support.server import eventually
from tests.web.test_cases import case, printed
from tests.web.test_tables import RECORDS, SURVEY, VOLUME

pytestmark = pytest.mark.long

PATIENCE_S = 90


class Tab:
    """The few things that these tests do in a page. Each waits for what it looks for."""

    def __init__(self, driver, url):
        self.driver, self.url = driver, url

    def open(self, route):
        self.driver.get("about:blank")
        self.driver.get(f"{self.url}/#/{route}")

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return [node.text for node in self.driver.find_elements(By.CSS_SELECTOR, selector)]

    def field(self, label):
        named = f"@id=//label[starts-with(., '{label}')]/@for or @aria-label='{label}'"
        return self.driver.find_element(By.XPATH, f"//*[{named}]")

    def press(self, name):
        self.driver.find_element(By.XPATH, f"//*[self::button or self::a][.='{name}']").click()

    def fits_its_width(self):
        return self.driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(downloads):
    options = webdriver.FirefoxOptions()
    # With both programs named, Selenium downloads nothing.
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
    service = webdriver.FirefoxService(shutil.which("geckodriver") or missing("geckodriver"))
    options.add_argument("--headless")
    options.enable_bidi = True
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1360, 1000)
        driver.implicitly_wait(PATIENCE_S)
        yield driver


@pytest.fixture
def tab(firefox, server, tmp_path):
    """The test fails on any error of the page's scripts, and leaves a picture of the page in its folder."""
    errors = []
    handler = firefox.script.add_javascript_error_handler(errors.append)
    yield Tab(firefox, server.url)
    firefox.save_full_page_screenshot(str(tmp_path / "page.png"))
    firefox.script.remove_javascript_error_handler(handler)
    assert errors == []


def test_a_case_survives_a_reload_and_its_sheet_shows_the_apis_answer(tab, server, catalog):
    tab.open("tasks/slide-to-wave")
    tab.press("Fill in the example")
    tab.find("[name=freeboard_m]").clear()
    tab.find("[name=freeboard_m]").send_keys("2")
    tab.driver.refresh()
    tab.press("Predict")
    assert tab.find(".sentence").text == "The wave overtops a freeboard of 2 m."
    assert tab.fits_its_width()
    tab.press("Open its calculation sheet")
    inputs = catalog.task("slide-to-wave").example | {"freeboard_m": 2}
    runup = server.http.post("/v1/predict/slide-to-wave", json=inputs).json()["outputs"]["runup_m"]
    assert tab.find(".sheet [data-output=runup_m] .value").text == f"{printed(runup)} m"


def test_every_task_with_a_default_model_answers_its_example(tab, server):
    for task in server.http.get("/v1/tasks").json():
        if task["default_model"]:
            tab.open(f"tasks/{task['name']}")
            tab.press("Fill in the example")
            tab.press("Predict")
            assert tab.find(".sentence").text
            assert not re.search("NaN|undefined|null", tab.find("main").text), task["name"]


def test_a_survey_is_uploaded_mapped_filtered_and_downloaded(tab, tmp_path, downloads):
    (file := tmp_path / "survey.csv").write_bytes(SURVEY)
    tab.open(f"{VOLUME}/survey?scenario=firefox")
    tab.field("Survey file").send_keys(str(file))
    setting = tab.field("Setting for every row")
    eventually(setting.is_displayed)
    Select(setting).select_by_value("post_earthquake")
    tab.press("Score the survey")
    assert '"n/a" is not a number' in tab.find("tr.refused").text
    assert tab.texts("tbody a") == ["<b>B</b>", "007", "wide", "typo", "unplaced"]
    # The first site lies midway between the others.
    tab.find(".map").click()
    assert tab.find(".popup h3").text == "<b>B</b>"
    tab.find("[type=search]").send_keys("007")
    eventually(lambda: "1 to 1 of 1" in tab.find(".output").text)
    eventually(lambda: "<b>B</b>" not in tab.find(".map").text)
    assert tab.fits_its_width()

    tab.press("CSV")
    text = eventually(lambda: "".join(saved.read_text() for saved in downloads.glob("*.csv")))
    rows = csv.DictReader(io.StringIO(text))
    assert [bool(row["volume_m3"]) for row in rows] == [True, True, True, False, True]


def test_a_seismic_record_is_drawn_and_zooms_to_an_event(tab):
    tab.open("tasks/rockfall/record?model=simulated-soil&scenario=firefox")
    tab.field("Stations").send_keys(str(RECORDS / "stations.csv"))
    tab.field("Seismic record").send_keys(str(RECORDS / "simulated-block-1.mseed"))
    tab.press("Find the events")
    width = tab.find(".traces").size["width"]
    assert 0 < tab.find(".traces .span").size["width"] < width / 10
    Select(tab.field("Go to")).select_by_visible_text("Event 1")
    assert tab.find(".traces .span").size["width"] > width / 3


def test_a_profile_is_drawn_with_its_stop(tab):
    tab.open("tasks/front-velocity/profile?slide_volume_m3=2e6")
    tab.find("[name=points]").send_keys("0 1500\n800 900\n5000 880")
    tab.press("Predict")
    tab.field("Read off at").send_keys("3000")
    assert tab.find(".readout strong").text == "0 m/s"
    assert len(tab.texts(".stops")) == 3


def test_a_what_if_ranks_what_matters(tab, catalog):
    tab.open(case(catalog, "debris-flow-volume", "what-if", basin_area_km2="1 to 8"))
    tab.press("Explore")
    assert tab.texts("th[scope=row]") == ["Model error", "Basin area"]


def test_a_models_card_shows_its_plots(tab):
    tab.open("tasks/front-velocity/models/mobility")
    eventually(lambda: tab.find(".card img").get_property("naturalWidth"))
    assert tab.fits_its_width()
