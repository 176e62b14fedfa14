import io
import re
import zipfile
from datetime import datetime

import pytest
import xlsxwriter

from runout.core.errors import InvalidInputError, TooLargeError
from runout.core.fields import Number
from runout.tables.options import SITE, ReadOptions
from runout.tables.reader import read_table
from runout.tables.xlsx import cells, reader
from tests.support.tables import workbook

DEPTH = Number("depth_m", "m", "", example=1, maximum=1e9)
SHARE = Number("share", "1", "", example=1, maximum=1, required=False)
TABLE = [["site_id", "depth_m"], ["A", 1.234]]
SHEET = "xl/worksheets/sheet1.xml"


def written(write, **options):
    """By xlsxwriter, which lays a file out as Excel does."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, TABLE[0])
        write(book, sheet)
    return file.getvalue()


def rewritten(body, pattern, replacement, part=SHEET):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(body)) as old, zipfile.ZipFile(file, "w") as new:
        text, count = re.subn(pattern, replacement, old.read(part).decode())
        assert count
        for name in old.namelist():
            new.writestr(name, text if name == part else old.read(name))
    return file.getvalue()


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
    monkeypatch.setattr(cells, "MAX_SHEET_CELLS", 10_000)
    with pytest.raises(TooLargeError, match="10,000 cells"):
        read(workbook(lambda sheet: sheet.cell(3, 16_384, "x"), Data=TABLE))


@pytest.mark.parametrize(
    ("part", "before", "size", "limit"),
    [("xl/styles.xml", "<fonts", 2**24, "16,777,216"), (SHEET, '<c r="B2"', 2**22, "2,097,152")],
)
def test_a_part_or_a_row_that_unpacks_too_far_is_refused(part, before, size, limit):
    with pytest.raises(TooLargeError, match=limit):
        read(rewritten(workbook(Data=TABLE), before, " " * size + before, part))


def test_a_long_text_counts_for_each_cell_that_shows_it(monkeypatch):
    monkeypatch.setattr(cells, "MAX_TEXT_BYTES", 10_000)
    rows = [["site_id", "depth_m"], ["x" * 100, 1], *[[None, 1]] * 200]
    assert len(read(workbook(Data=rows))) == 201
    with pytest.raises(TooLargeError, match="10,000 bytes of text"):
        read(workbook(lambda sheet: sheet.merge_cells("A2:A202"), Data=rows))


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r' r="\w+"', ""),
        (r' r="B\d"', ""),
        (r"(<c |<v>|</c>|<row)", r"\n  <!-- <c><v>9</v></c> -->\1"),
        (r"<v>1.234</v>", "<v><![CDATA[ 1.2339999999999999999E0 ]]></v>"),
        (r'<c r="B2" t="n">', "<c t='n' r='B2'>"),
        (r"<(/?)(?=\w)(worksheet xmlns)?", lambda tag: f"<{tag[1]}x:{tag[2] + ':x' if tag[2] else ''}"),
        ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        (r'<c r="A2".*?</c>', '<c t="inlineStr"><is><r><t>&#65;</t></r><rPh><t>ei</t></rPh></is></c>'),
        ("</sheetData>", '<row r="3"/><row r="9"><c r="A9" s="0"/></row></sheetData>'),
    ],
)
def test_a_sheet_reads_alike_however_its_xml_is_spelt(pattern, replacement):
    chunk = read(rewritten(workbook(Data=TABLE), pattern, replacement))
    assert (chunk.texts["site_id"].to_list(), chunk.columns["depth_m"].tolist()) == (["A"], [1.234])


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ('r="B2"', 'r="A2"'),
        ('<row r="2"', '<row r="1"'),
        ("1.234", "1,234"),
        pytest.param("</row></sheetData>", "<c/>" * 16_383 + "</row></sheetData>", id="too wide"),
        ("</sheetData>.*", ""),
        ('<c r="A2".*?</c>', '<c t="s"><v>99</v></c>'),
        ("<worksheet", '<!DOCTYPE worksheet [<!ENTITY a "b">]><worksheet'),
    ],
)
def test_a_damaged_sheet_is_refused_whole(pattern, replacement):
    with pytest.raises(InvalidInputError, match="is damaged"):
        read(rewritten(workbook(Data=TABLE), pattern, replacement))


def test_a_hidden_sheet_is_read_only_by_its_name():
    body = workbook(lambda sheet: setattr(sheet, "sheet_state", "hidden"), Data=TABLE, Old=[["depth_m"], [7]])
    assert [read(body, sheet=name).columns["depth_m"][0] for name in (None, "Old")] == [1.234, 7]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"constant_memory": True}])
def test_dates_and_escaped_text_read_as_they_were_written(options):
    def write(book, sheet):
        # 58 is the month and day of Chinese Excel, which is what typing 5-2 gives there.
        for row, style in enumerate(("d mmm", 58), 1):
            sheet.write(row, 0, "a\rb_x000D_")
            sheet.write(row, 1, datetime(2024, 5, 2), book.add_format({"num_format": style}))

    assert read(written(write, **options)).cells.drop("row", "number:1").rows() == 2 * [
        ("a\rb_x000D_", "2024-05-02")
    ]


def test_the_zero_that_stands_in_for_a_formulas_value_is_not_a_number():
    chunk = read(written(lambda _, sheet: sheet.write_row(1, 0, ["A", "=2*3"])))
    assert chunk.errors()[0] == 'Row 2, column "depth_m": "=2*3" is not a number.'


def test_a_merge_hides_what_lies_under_it_and_holds_from_block_to_block(monkeypatch):
    def write(_, sheet):
        sheet.merge_range("A2:A900", "A", None)
        sheet.merge_range("A901:A902", "", None)
        sheet.write_column("A3", ["hidden"] * 898)
        sheet.write("A902", "hidden")
        sheet.write_column("B2", range(1, 903))

    monkeypatch.setattr(cells, "_PIECES_PER_FRAME", 1)
    monkeypatch.setattr(reader, "CELLS_PER_BLOCK", 1200)
    chunk = read(written(write))
    assert chunk.texts["site_id"].to_list() == ["A"] * 899 + [None] * 3
    assert chunk.columns["depth_m"].tolist() == list(range(1, 903))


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
        for span in ("A1:A2", "B1:B2", "C1:C2", "A3:A4", "C4:C6"):
            sheet.merge_cells(span)

    rows = [["site_id", "depth_m", "share"], [], ["A", 1, 0.1], [None, 2, 0.5], ["B", 3], [], ["C", 4]]
    chunk = read(workbook(merge, Data=rows))

    assert chunk.texts["site_id"].to_list() == ["A", "A", "B", "C"]
    assert chunk.columns["share"] == pytest.approx([0.1, 0.5, 0.5, float("nan")], nan_ok=True)
