import io
import zipfile
from datetime import datetime

import pytest
import xlsxwriter

from runout.core.errors import InvalidInputError, TooLargeError
from runout.core.fields import Number
from runout.tables import workbook as reader
from runout.tables.options import SITE, ReadOptions
from runout.tables.reader import read_table
from tests.support.tables import workbook

DEPTH = Number("depth_m", "m", "", example=1, maximum=1e9)
SHARE = Number("share", "1", "", example=1, maximum=1, required=False)
TABLE = [["site_id", "depth_m"], ["A", 1.234]]


def read(body, **options):
    return read_table(body, [SITE, DEPTH, SHARE], ReadOptions(**options))


def test_the_sheet_with_the_columns_is_found_and_two_are_not_chosen_between():
    assert read(workbook(Notes=[["depth_m is measured"]], Data=TABLE)).columns["depth_m"].tolist() == [1.234]
    both = workbook(Spring=TABLE, Autumn=[["depth_m"], [7]])
    with pytest.raises(InvalidInputError, match=r'"Spring" and "Autumn".*\?sheet='):
        read(both)
    assert read(both, sheet="autumn").columns["depth_m"].tolist() == [7]
    with pytest.raises(InvalidInputError, match='It has "Spring", "Autumn"'):
        read(both, sheet="Winter")


def test_cells_are_read_as_their_user_sees_them():
    def style(sheet):
        sheet["A4"].number_format, sheet["C4"].number_format = "000", "0%"

    rows = [[7, 1e-12, 0.48], ["B", datetime(2024, 5, 2)], ["C", 1, "#DIV/0!"], ["D", True]]
    chunk = read(workbook(style, Data=[["Title"], [], ["site_id", "depth_m", "Share (%)"], *rows]))
    assert (chunk.texts["site_id"][0], chunk.columns["depth_m"][0], chunk.columns["share"][0]) == (
        "007",
        1e-12,
        0.48,
    )
    assert chunk.errors().to_list()[1:] == [
        'Row 5, column "depth_m": "2024-05-02" is not a number.',
        'Row 6, column "Share (%)": "#DIV/0!" is not a number.',
        'Row 7, column "depth_m": "TRUE" is not a number.',
    ]


def test_a_typed_number_is_never_in_doubt_and_settles_nothing_about_text():
    assert read(workbook(Data=[*TABLE, ["B", "2,5"], ["C", "1.234"]])).columns["depth_m"].tolist() == [
        1.234,
        2.5,
        1234,
    ]
    assert "thousands mark" in read(workbook(Data=[*TABLE, ["B", 2.5], ["C", "1,234"]])).errors()[2]


def test_a_far_cell_is_an_error_of_its_row():
    chunk = read(workbook(lambda sheet: sheet.cell(50_000, 16_384, "x"), Data=TABLE))
    assert chunk.errors().to_list() == [None, "Row 50000: It has a cell beyond the header's 2 columns."]


def test_a_sheet_that_spans_too_many_cells_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_SHEET_CELLS", 10_000)
    with pytest.raises(TooLargeError, match="10,000 cells"):
        read(workbook(lambda sheet: sheet.cell(3, 16_384, "x"), Data=TABLE))


@pytest.mark.parametrize(("part", "limit"), [("styles", "16,777,216"), ("worksheets/sheet1", "2,097,152")])
def test_a_workbook_that_unpacks_too_far_is_refused_unopened(part, limit):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(f"xl/{part}.xml", bytes(reader.MAX_PART_BYTES + 1))
    with pytest.raises(TooLargeError, match=limit):
        read(file.getvalue())


def test_a_formula_is_read_by_its_saved_value_and_without_one_is_not_an_empty_cell():
    rows, saved = [["depth_m", "share"], [1, "=1/2"]], io.BytesIO()
    with xlsxwriter.Workbook(saved) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, rows[0])
        sheet.write(1, 0, 1)
        sheet.write_formula(1, 1, "=1/2", value=0.5)

    assert read(saved.getvalue()).columns["share"].tolist() == [0.5]
    assert read(workbook(Data=rows)).errors()[0] == 'Row 2, column "share": "=1/2" is not a number.'


def test_a_merged_cell_holds_for_each_of_its_rows():
    def merge(sheet):
        for cells in ("A1:A2", "B1:B2", "C1:C2", "A3:A4", "C4:C6"):
            sheet.merge_cells(cells)

    rows = [["site_id", "depth_m", "share"], [], ["A", 1, 0.1], [None, 2, 0.5], ["B", 3], [], ["C", 4]]
    chunk = read(workbook(merge, Data=rows))

    assert chunk.texts["site_id"].to_list() == ["A", "A", "B", "C"]
    assert chunk.columns["share"] == pytest.approx([0.1, 0.5, 0.5, float("nan")], nan_ok=True)
