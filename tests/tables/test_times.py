import io
from datetime import UTC, datetime

import openpyxl
import pytest

from runout.core.errors import InvalidInputError
from runout.tables.options import SITE, ReadOptions
from runout.tables.reader import Table
from runout.tables.times import read_times, time_field

FIELDS = [SITE, time_field("valid_at", required=False)]
AFTERNOON = datetime(2026, 3, 25, 13, 30, tzinfo=UTC)


def read(*cells, header="valid_at", **options):
    """Return each cell's instant, or its error."""
    rows = "".join(f'A,"{cell}"\n' for cell in cells)
    chunk = Table(f"site_id,{header}\n{rows}".encode(), FIELDS).whole()
    instants = read_times("valid_at", chunk, **options).instants
    return [error or instant for instant, error in zip(instants, chunk.errors(), strict=True)]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-25T13:30:00Z", "2026-03-25 13:30 UTC", "2026-03-25T14:30+01:00", "2026-03-25 08:30-0500"),
        *("2026-03-25 14:30:00+01", "2026/3/25 21:30 UTC+8", "25.03.2026 14:30 MEZ", "20260325T1330Z"),
        *("3/25/2026 6:30 AM PDT", "Wed, 25 Mar 2026 13:30:00 GMT", "13:30 UTC, 25 March 2026", "1774445400"),
        *("1774445400000", "2026-03-25 19:15 Asia/Kathmandu", "2026-03-25 13:30 (UTC)"),
        "Wed Mar 25 2026 14:30:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_a_time_that_names_its_zone_needs_no_option_and_overrides_it(cell):
    assert read(cell) == read(cell, timezone="Asia/Tokyo") == [AFTERNOON]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-25 14:30", " 2026-03-25T14:30:00.000 ", "25/03/2026 14:30", "3/25/26 2:30 PM"),
        *("25.3.26 14.30 Uhr", "25-Mar-26 14:30", "March 25th, 2026 at 2:30 p.m.", "25 mars 2026 à 14h30"),
        *("25. März 2026, 14:30", "2026年3月25日14时30分", "202603251430"),
    ],
)
def test_a_time_with_no_zone_is_read_in_the_one_that_is_given_and_never_guessed(cell):
    for zone in ("Europe/Zurich", "europe/zurich", "+01:00", " 01:00", "UTC 1"):
        assert read(cell, timezone=zone) == [AFTERNOON]
    assert "names no time zone. Use ?timezone=" in read(cell)[0]


@pytest.mark.parametrize(
    "header", ["valid_at (UTC+1)", "Valid at [CET]", "valid_at_cet", "valid_at (Europe/Zurich)"]
)
def test_a_header_may_name_the_zone(header):
    assert read("2026-03-25 14:30", header=header) == [AFTERNOON]


def test_the_order_of_day_and_month_comes_from_the_column_or_the_caller():
    april, march = datetime(2026, 4, 3, tzinfo=UTC), datetime(2026, 3, 4, tzinfo=UTC)
    assert read("03/04/2026", "25/04/2026")[0] == read("03/04/2026", date_order="dmy")[0] == april
    assert read("03/04/2026", "04/25/2026")[0] == read("03/04/2026", date_order="mdy")[0] == march
    assert read("03.04.2026", "04/04/2026") == [april, april.replace(day=4)]
    for doubtful in (["03/04/2026"], ["03/04/2026", "25/04/2026", "04/25/2026"], ["26/04/03"]):
        assert "?date_order=" in read(*doubtful)[0]
    assert "not a date in the order" in read("25/04/2026", date_order="mdy")[0]


def test_an_hour_that_the_clocks_skip_or_repeat_needs_its_offset():
    cells = "2026-03-08 02:30", "2026-11-01 01:30", "2026-11-01 01:30 PST"
    skipped, repeated, named = read(*cells, timezone="America/Los_Angeles")
    assert "clocks change" in skipped
    assert "clocks change" in repeated
    assert named == datetime(2026, 11, 1, 9, 30, tzinfo=UTC)
    assert "several meanings" in read("2026-03-25 14:30 CST")[0]


@pytest.mark.parametrize(
    "cell",
    ["soon", "14:30", "2026-02-30", "2026-03", "2026-03-25 25:00Z", "2026-03-25 14:30 PM UTC", "9" * 500],
)
def test_what_is_not_a_time_refuses_only_its_row(cell):
    error, empty, good = read(cell, "", "2026-03-25T13:30Z")
    assert error.startswith('Row 2, column "valid_at": "')
    assert "is not a time" in error
    assert (empty, good) == (None, AFTERNOON)


def test_a_workbook_s_times_are_read_with_the_midnight_among_them():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["site_id", "valid_at"], ["A", datetime(2026, 3, 25, 14, 30)], ["A", datetime(2026, 3, 26)]):
        book.active.append(row)
    book.active.append(["A", 46106.5])
    book.save(file)
    chunk = Table(file.getvalue(), FIELDS).whole()
    times = read_times("valid_at", chunk, "Europe/Zurich")
    assert times.instants.to_list() == [AFTERNOON, datetime(2026, 3, 25, 23, tzinfo=UTC), None]
    assert not times.are_days
    assert "Format the column as dates" in chunk.errors()[2]


def test_a_bad_zone_or_a_bad_time_for_every_row_refuses_the_table():
    with pytest.raises(InvalidInputError, match="not a time zone"):
        read("2026-03-25", timezone="../Mars")
    chunk = Table(b"site_id\nA\n", FIELDS, ReadOptions(fixed={"valid_at": "soon"})).whole()
    with pytest.raises(InvalidInputError, match='"soon" is not a time'):
        read_times("valid_at", chunk)
