"""Surveys that LibreOffice saved go through the console, and LibreOffice opens what comes back."""

import csv
import io
import re
import shutil
import subprocess
from datetime import datetime

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.support.requirements import missing
from tests.support.tables import workbook
from tests.web.test_tables import VOLUME

pytestmark = pytest.mark.long

SURVEYED, LOGGED = datetime(2026, 3, 1), datetime(2026, 3, 1, 14, 30, 15)
REMARKS = ["=1+1", '=HYPERLINK("#A1")', "+A1", "北川 & <b>B</b>"]
IDS = ["007", "510724004", "12", "1E5"]
AREAS_KM2 = [2.5, 1.234567, None, 0.75]
# The filter's options: comma, double quotes and UTF-8. Cells are saved as they are shown.
AS_SHOWN = "csv:Text - txt - csv (StarCalc):44,34,76"


@pytest.fixture(scope="module")
def calc(tmp_path_factory):
    """Opens a file in LibreOffice Calc, and returns it as saved in another format."""
    program = shutil.which("soffice") or missing("LibreOffice Calc")
    profile = f"-env:UserInstallation={tmp_path_factory.mktemp('profile').as_uri()}"

    def convert(content, suffix, to):
        folder = tmp_path_factory.mktemp("calc")
        (source := folder / f"file.{suffix}").write_bytes(content)
        command = [program, profile, "--headless", "--convert-to", to, "--outdir", folder / "saved", source]
        subprocess.run(command, check=True, capture_output=True, timeout=300)
        [saved] = (folder / "saved").iterdir()
        return saved.read_bytes()

    return convert


@pytest.fixture(scope="module")
def survey(calc):
    """A spreadsheet in LibreOffice's own format, with a title, formulas, a merged cell and an empty row."""
    rows = [
        ["Gullies of 2026"],
        [],
        [
            "Site",
            "Basin area (ha)",
            "Basin relief (km)",
            "Channel length (km)",
            "Surveyed",
            "Logged",
            "Remark",
        ],
        [7, "=100*2.5", 1.6, 2.06, SURVEYED, LOGGED, REMARKS[0]],
        [510724004, 123.4567, None, 2.06, SURVEYED, LOGGED, REMARKS[1]],
        [],
        [12, "=1/0", 1.6, 2.06, SURVEYED, LOGGED, REMARKS[2]],
        ["1E5", "=B4-175", 1.6, 2.06, SURVEYED, LOGGED, REMARKS[3]],
    ]

    def dress(sheet):
        sheet.merge_cells("C4:C5")
        sheet["A4"].number_format, sheet["B5"].number_format = "000", "0.0"
        for row in (4, 5, 7, 8):
            sheet[f"E{row}"].number_format = "dd/mm/yyyy"
            sheet[f"G{row}"].data_type = "s"

    return calc(workbook(dress, Gullies=rows), "xlsx", "ods")


def score(visit, name, content):
    page = visit.open(f"{VOLUME}/survey")
    visit.upload("Survey file", name, content)
    page.get_by_label("Setting for every row").select_option("post_earthquake")
    page.get_by_label("Scenario").fill("spreadsheets")
    visit.press("Score the survey")
    expect(page.locator("tbody tr")).to_have_count(len(IDS))
    return page


def formulas_in(sheet):
    """LibreOffice saves a true value as the formula =TRUE(), which is left out."""
    cells = (cell for row in sheet.rows for cell in row)
    return [cell.value for cell in cells if cell.data_type == "f" and cell.value != "=TRUE()"]


def volume_of(server, area_km2):
    inputs = {"basin_relief_km": 1.6, "channel_length_km": 2.06, "setting": "post_earthquake"}
    route = "/v1/predict/debris-flow-volume?scenario=spreadsheets"
    return server.http.post(route, json=inputs | {"basin_area_km2": area_km2}).json()["outputs"]["volume_m3"]


def test_a_workbook_keeps_its_values_ids_and_dates_there_and_back(visit, server, calc, survey):
    page = score(visit, "gullies.xlsx", calc(survey, "ods", "xlsx"))
    assert visit.column("Site") == IDS
    expect(page.locator("tr.refused")).to_contain_text("#DIV/0!")

    answer = visit.download("Excel")
    sheet = openpyxl.load_workbook(io.BytesIO(calc(answer, "xlsx", "xlsx"))).active
    assert formulas_in(sheet) == []
    columns = {column[2].value: [column[row - 1].value for row in (4, 5, 7, 8)] for column in sheet.columns}
    assert list(map(str, columns["Site"])) == IDS
    assert columns["Remark"] == REMARKS
    assert (columns["Surveyed"], columns["Logged"]) == ([SURVEYED] * 4, [LOGGED] * 4)
    volumes = [area and pytest.approx(volume_of(server, area), rel=1e-6) for area in AREAS_KM2]
    assert columns["volume_m3"] == volumes
    assert columns["error"][2].startswith("Row 7,")

    first = calc(answer, "xlsx", AS_SHOWN).decode().splitlines()[3]
    assert first.startswith("007,250,1.6,2.06,2026-03-01,2026-03-01 14:30:15,=1+1,")


def test_a_csv_file_keeps_its_ids_and_no_text_in_its_answer_runs(visit, server, calc, survey):
    score(visit, "gullies.csv", calc(survey, "ods", AS_SHOWN))
    assert visit.column("Site") == IDS
    answer = visit.download("CSV")
    first = next(csv.DictReader(io.StringIO(answer.decode("utf-8-sig"))))
    assert float(first["volume_m3"]) == pytest.approx(volume_of(server, AREAS_KM2[0]), rel=1e-6)

    def formulas(text):
        return formulas_in(openpyxl.load_workbook(io.BytesIO(calc(text, "csv", "xlsx"))).active)

    assert formulas(answer) == []
    assert "=1+1" in formulas(answer.replace(b"'=", b"="))


@pytest.mark.parametrize("format", ["ods", "xls"])
def test_a_spreadsheet_in_another_format_is_refused_with_the_way_to_save_it(visit, calc, survey, format):
    visit.refusals += [415, 422]
    page = visit.open(f"{VOLUME}/survey")
    visit.upload("Survey file", f"gullies.{format}", calc(survey, "ods", format))
    visit.press("Score the survey")
    expect(page.locator(".output")).to_contain_text(re.compile(rf"\.{format}\b.+ as CSV, xlsx"))
