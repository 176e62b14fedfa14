import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runout.core.errors import InvalidInputError, TooLargeError
from runout.core.fields import LATITUDE, LONGITUDE, Choice, Number
from runout.tables import delimited, json_rows
from runout.tables.options import SITE, ReadOptions, Text
from runout.tables.reader import Table, read_table

AREA = Number("area_km2", "km2", "", example=1, minimum=-1e12, maximum=1e12)
DEPTH = Number("depth_m", "m", "", example=1, minimum=-1e12, maximum=1e12, required=False)
KIND = Choice("kind", ("rock_fall", "flow"), "", example=None, required=False)
FIELDS = (SITE, AREA, DEPTH, KIND)


def read(text, fields=FIELDS, **options):
    return read_table(text.encode() if isinstance(text, str) else text, fields, ReadOptions(**options))


def areas(text, **options):
    chunk = read(text, **options)
    chunk.raise_errors()
    return chunk.columns["area_km2"].tolist()


@given(
    rows=st.lists(
        st.tuples(st.text('aZ7 ,;"\n\r\t北', max_size=8), *[st.integers(-(10**10), 10**10)] * 2), max_size=20
    ),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u202f")]),
    digits=st.integers(0, 4),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    spelling=st.sampled_from([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "]),
    extras=st.sets(st.sampled_from(["title", "units", "empty rows", "trailing"])),
    block_length=st.sampled_from([7, 100, 10_000]),
)
def test_any_dialect_gives_back_the_same_numbers_and_ids(
    rows, separator, marks, digits, line_end, quoting, encoding, spelling, extras, block_length
):
    # The last row shows the file's convention, however late.
    table = [(f"G{site}", area / 10**digits, depth / 10**digits) for site, area, depth in rows]
    marked = str.maketrans(dict(zip(".,", marks, strict=True)))
    lines = [["Survey of spring"], []] * ("title" in extras)
    lines += [[spelling(name) for name in ("site_id", "area_km2", "depth_m")]]
    lines += [["", "km²", "[m]"]] * ("units" in extras)
    for site, *numbers in table:
        lines += [[site, *(f"{number:,.{digits}f}".translate(marked) for number in numbers)]]
        lines += [["", "", ""], []] * ("empty rows" in extras)
    lines += [["last", "0.5".translate(marked), "1"]]
    text = ""
    for line in lines:
        # Written with both line ends' characters, so that a cell that holds either is quoted.
        writer = csv.writer(written := io.StringIO(), delimiter=separator, quoting=quoting)
        writer.writerow(line + [""] * ("trailing" in extras))
        text += written.getvalue().removesuffix("\r\n") + line_end
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_LENGTH", block_length)
        chunks = list(
            Table(text.encode(encoding), FIELDS, ReadOptions(encoding=encoding.removesuffix("-sig")))
        )
    found = [
        row
        for chunk in chunks
        for row in zip(
            chunk.texts["site_id"], chunk.columns["area_km2"], chunk.columns["depth_m"], strict=True
        )
    ]
    assert found == [*((site.strip(), *numbers) for site, *numbers in table), ("last", 0.5, 1.0)]
    assert not any(chunk.findings.errors or chunk.findings.warnings for chunk in chunks)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('area_km2,x\n"1,234",\n2.5,', [1234, 2.5]),
        ("area_km2;x\n1,234;\n2,5;", [1.234, 2.5]),
        ("area_km2;x\n1.234;\n2,5;", [1234, 2.5]),
        ("area_km2;x\n1.234;\n1.234.567;", [1234, 1234567]),
        ("area_km2;depth_m\n1,234;0,125", [1.234]),
        ("area_km2,x\n1.234,", [1.234]),
        ('area_km2,x\n1.234,\n2.5,\n"2,5",', [1.234, 2.5, 2.5]),
        ('area_km2,x\n"12,34,567.5",\n \uff12.\uff15 ,\n\u22121e3,', [1234567.5, 2.5, -1000]),
        ("sep=;\narea_km2;x\n2,5;", [2.5]),
        ("site_id  area_km2\nA   2.5\nB  13", [2.5, 13]),
        ('site_id, area_km2\n"A, b", 2.5', [2.5]),
        ('site_id,area_km2\n5" pipe,1\n6" pipe,2', [1, 2]),
    ],
)
def test_numbers_are_read_by_the_files_own_convention(text, expected):
    assert areas(text) == expected


@pytest.mark.parametrize(
    "text",
    ['area_km2,x\n"1,234",', "area_km2;x\n1.234;", "area_km2\tx\n1,234\t", "area_km2;x\n1,234;\n2,5;\n2.5;"],
)
def test_a_number_in_doubt_is_refused_until_the_mark_is_named(text):
    with pytest.raises(InvalidInputError, match=r'Row 2, column "area_km2": "1.234" could have.*\?decimal='):
        areas(text)
    assert {areas(text, decimal=mark)[0] for mark in ("point", "comma")} == {1.234, 1234}


@pytest.mark.parametrize(
    "cell", ["2,5 ha", "3_5", "1,2,3", "1 2", "10²", "inf", "NaN", "0x10", "<5", "5%", "."]
)
def test_what_is_not_a_number_is_quoted_with_the_spreadsheets_row(cell):
    chunk = read(f'Title\n\nSite;Area (km2)\n"two\nlines";1\n\nB;{cell}')
    assert chunk.errors().to_list() == [None, f'Row 6, column "Area (km2)": "{cell}" is not a number.']


def test_an_optional_cell_may_say_that_it_has_no_value_but_not_hold_an_error():
    chunk = read("area_km2,depth_m,kind\n1,NA,Rock Fall\n1,-,\n1,#REF!,FLOW\n1,2,slide")
    assert chunk.findings.refused.tolist() == [False, False, True, True]
    np.testing.assert_array_equal(chunk.columns["kind"], [0, np.nan, 1, np.nan])
    assert chunk.errors()[3] == 'Row 5, column "kind": "slide" is not one of rock_fall, flow.'


@pytest.mark.parametrize("row", ["B,2,5,7,", "B,2,5,7,x", "B,2,7,,,,x", "Total,3,14,"])
def test_a_row_that_slipped_or_sums_up_is_refused(row):
    chunk = read(f"site_id,area_km2,depth_m,remark\nA,1,7,\n{row}")
    assert chunk.findings.refused.tolist() == [False, True]


def test_a_row_with_too_few_cells_is_warned_of():
    [warning] = read("site_id,area_km2,depth_m,remark\nA,1,7,\nB,7,12").findings.warnings
    assert (warning.code, warning.rows.tolist()) == ("short_row", [1])


def test_an_unclosed_quote_does_not_swallow_rows():
    with pytest.raises(InvalidInputError, match="Row 3: a cell opens with a quote"):
        read('area_km2,site_id\n1,A\n2,"B\n3,C\n')


def test_any_fields_can_be_read_and_fixed():
    fields = [Text("station"), AREA, KIND]
    chunk = read("Station,Kind\n007,flow\n,rock fall", fields, fixed={"area_km2": "2,5", "kind": "Flow"})
    assert chunk.texts["station"].to_list() == ["007", None]
    assert [chunk.columns[name].tolist() for name in ("area_km2", "kind")] == [[2.5, 2.5], [1, 1]]
    assert chunk.errors()[1].startswith('Row 3, column "Station": The cell is empty.')
    assert [(w.code, w.rows.tolist()) for w in chunk.findings.warnings] == [("replaced", [1])]


def test_json_rows_keep_their_places_whatever_keys_they_have(monkeypatch):
    monkeypatch.setattr(json_rows, "_ROWS_PER_BLOCK", 1)
    chunk = read(json.dumps([{}, {"area_km2": 1.234}, {"depth_m": 3, "area_km2": "2,5"}]))
    np.testing.assert_array_equal(chunk.columns["area_km2"], [np.nan, 1.234, 2.5])
    assert chunk.errors()[0].startswith('Row 1, column "area_km2"')


def test_projected_coordinates_become_wgs84_and_swapped_ones_are_refused():
    text = "Easting,Northing (m)\n2600000,1200000\n1200000,2600000\n,1200000"
    chunk = read(text, [LATITUDE, LONGITUDE], crs="EPSG:2056")
    # The old observatory of Bern, which is the system's origin.
    assert [chunk.columns[name][0] for name in ("latitude", "longitude")] == pytest.approx(
        [46.95108, 7.43863], abs=2e-5
    )
    assert "swapped" in chunk.errors()[1] and "both easting and northing" in chunk.errors()[2]


@pytest.mark.parametrize("crs", ["EPSG:0", "+proj=utm +zone=32", "EPSG:4326"])
def test_a_crs_must_be_the_code_of_a_projected_system(crs):
    with pytest.raises(InvalidInputError, match=r"^crs: "):
        read("easting,northing\n1,2", [LATITUDE, LONGITUDE], crs=crs)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("area_km2\n" + "1\n" * 11, "10 rows"),
        ("area_km2\n1\n" + "\n" * 1_100_000, "10 rows"),
        ("area_km2" + ",x" * 1000 + "\n1", "1,000 columns"),
        ("area_km2," + "x" * 40_000 + "\n1,2", "32,767 characters"),
        ('area_km2,x\n1,"' + f"{'y' * 999}\n" * 1100, "1,000,000 characters"),
        ("area_km2\n" + "1" * 2_000_000, "1,000,000 characters"),
        (json.dumps([{f"x{n}": 1} for n in range(1001)]), "1,000 columns"),
    ],
    ids=["rows", "empty rows", "columns", "header", "quoted cell", "line", "keys"],
)
def test_a_table_past_a_limit_is_told_the_limit(text, limit):
    with pytest.raises(TooLargeError, match=limit):
        read(text, max_rows=10)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"[]", "empty"),
        (b"area_km2\n\n", "no rows"),
        (b'{"area_km2": 1}', "not an array"),
        (b"[1, 2]", "not an object"),
        (b'[{"area_km2": 1}', "breaks off"),
        (b'[{"area_km2": 1}][', "goes on"),
        (b'[{"area_km2": 1, "area_km2": 2}]', "area_km2: It is given twice in one row"),
        (b'[{"area_km2": ' + b"[" * 100_000, "nested"),
        ("area_km2\n1".encode("utf-16-le"), "not UTF-8"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b"PK\x03\x04", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_is_told_why(body, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(body)
