import csv
import io
from pathlib import Path

import openpyxl

CASES = Path(__file__).parents[1] / "tables" / "cases"
SURVEY = Path(__file__).parents[2] / "examples" / "beichuan-survey.csv"
ROUTE = "/v1/batch/debris-flow-volume"
HEADER = "site_id,basin_area_km2,basin_relief_km,channel_length_km"


def post(client, body, headers=None, **options):
    """To the volume task, after an earthquake, for JSON. An option of None is left out."""
    options = {"setting": "post_earthquake", "format": "json", **options}
    query = {name: value for name, value in options.items() if value is not None}
    return client.post(ROUTE, params=query, content=body, headers=headers)


def refusal(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"]


def csv_rows(response, separator=","):
    return list(
        csv.reader(io.StringIO(response.content.decode("utf-8-sig"), newline=""), delimiter=separator)
    )


def workbook(edit=None, **sheets):
    """An xlsx file with these sheets of rows. `edit` may change the last before it is saved."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    book.save(file)
    return file.getvalue()
