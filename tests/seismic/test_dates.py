"""An odd date never costs a seismogram, and never gives a wrong time."""

import struct

import pytest

from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File
from tests.support.seismic import START, miniseed, noise, sac, seg2

CHANNEL = {"G1": noise()}


def seconds_after_start(*files):
    """Return the start time, or None if the seismogram is read as undated."""
    seismogram = read_seismogram(files, sensitivity=1e9)
    assert seismogram.takes
    return seismogram.start and round(seismogram.start - START.timestamp, 3)


def shot(date, time="10:00:00", *keywords):
    return seg2(CHANNEL, date=(f"ACQUISITION_DATE {date}", f"ACQUISITION_TIME {time}", *keywords))


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (["1-June-2026"], 0),
        (["Jun 1, 2026"], 0),
        (["2026-06-01"], 0),
        (["20260601", "100000"], 0),
        (["06/13/2026"], 12 * 86_400),
        (["13.06.2026"], 12 * 86_400),
        (["06/06/2026"], 5 * 86_400),
        (["01/JUN/2026", "10:00:00,25"], 0.25),
        (["01/JUN/2026", "10:00"], 0),
        (["01/JUN/2026", "10:00:00 PM"], 12 * 3600),
        (["01/JUN/2026", "12:00:00 am"], -10 * 3600),
        (["01/JUN/2026", "12:00:00+02:00"], 0),
        (["01/JUN/2026", "10:00:00", "ACQUISITION_TIME_MICROSECONDS 2000"], 0.002),
        (["01/JUN/2026", "10:00:00", "TIME_ZONE UTC"], 0),
        (["01/JUN/2026", "04:30:00", "TIME_ZONE UTC-5:30"], 0),
        (["01/JUN/2026", "12:00:00", "ACQUISITION_TIME_UTC 10:00:00"], 0),
        (["02/JUN/2026", "00:00:00", "ACQUISITION_TIME_UTC 10:00:00", "ACQUISITION_DATE_UTC 01/JUN/2026"], 0),
        (["02/JUN/2026", "01:00:00", "ACQUISITION_TIME_UTC 23:00:00"], None),
        (["01/JUN/2026", "10:00:00", "TIME_ZONE CST"], None),
        (["01/06/2026"], None),
        (["01/JUN/26"], None),
        (["31/JUN/2026"], None),
        (["01/MAI/2026"], None),
        (["01/JAN/1970"], None),
        (["01/JUN/9999"], None),
        ([""], None),
        (["01/JUN/2026", ""], None),
        (["01/JUN/2026", "25:61:00"], None),
    ],
    ids=str,
)
def test_a_seg2_date_is_read_if_it_has_one_meaning(header, expected):
    assert seconds_after_start(shot(*header)) == expected


def test_shots_with_dates_in_doubt_stay_apart_and_say_why_they_have_no_time():
    shots = [shot("06/12/2026"), shot("06/12/2026", "10:05:00"), shot("06/13/2026")]
    seismogram = read_seismogram(shots, sensitivity=1e9)
    assert (len(seismogram.takes), seismogram.start) == (3, None)
    assert "date_in_doubt" in [warning.code for warning in seismogram.warnings]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"b": 2.5}, 2.5),
        ({"nzmsec": None}, 0),
        ({"nzsec": 60}, 60),
        ({"nzyear": 26}, None),
        ({"nzjday": 366}, None),
        ({"nzjday": 0}, None),
        ({"nzhour": None}, None),
        ({"nzyear": None}, None),
    ],
    ids=str,
)
def test_a_sac_date_is_read_if_it_is_whole_and_possible(fields, expected):
    assert seconds_after_start(*sac(CHANNEL, fields)) == expected


def test_one_file_with_an_unreadable_date_costs_only_its_channel():
    seismogram = read_seismogram([*sac(CHANNEL), *sac({"G2": noise()}, {"nzyear": 26})], sensitivity=1e9)
    assert (len(seismogram.takes[0]), seismogram.start) == (1, START.timestamp)
    assert "G2" in seismogram.warnings[0].message


@pytest.mark.parametrize(
    ("offset", "value", "expected"),
    [(28, 10_000, 1), (20, 1970, None), (20, 0, None), (20, 26, None), (22, 400, None)],
)
def test_a_miniseed_date_is_read_if_it_is_possible(offset, value, expected):
    content = bytearray(miniseed({"G1": noise(100)}, start=START - 151 * 86_400 * (value == 1970)).content)
    struct.pack_into(">H", content, offset, value)
    assert seconds_after_start(File("a", bytes(content))) == expected


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (lambda s: f"2026-06-01T12:00:{s:06.3f}+02:00", 0),
        (lambda s: f"2026-06-01 10:00:{s:06.3f}", 0),
        (lambda s: f"{START.timestamp + s:.3f}", 0),
        (lambda s: f"{START.timestamp + 2_082_844_800 + s:.3f}", None),
        (lambda s: f"01/06/2026 10:00:{s:06.3f}", None),
        (lambda s: f"2026-06-01 10:00:{s:06.3f} CEST", None),
        (lambda s: f"23:59:{59 + s:06.3f}" if s < 1 else f"00:00:{s - 1:06.3f}", None),
        (lambda s: f"6/1/26 12:59:{59 + s:06.3f} PM" if s < 1 else f"6/1/26 1:00:{s - 1:06.3f} PM", None),
    ],
)
def test_a_csvs_times_give_its_rate_in_any_spelling_and_its_date_only_if_sure(time, expected):
    rows = (f"{time(number / 1000)},{sample}\n" for number, sample in enumerate(noise()))
    file = File("a", "".join(["time,G1\n", *rows]).encode())
    assert seconds_after_start(file) == expected
    assert read_seismogram([file], sensitivity=1e9).takes[0][0].rate_hz == 1000
