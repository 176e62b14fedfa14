"""Simulated seismograms of the kinds that get misread, posted as a user would."""

import io
import json
import tracemalloc
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from tests.support.seismic import miniseed, noise

CASES = Path(__file__).parent / "cases"
QUERY = "sensitivity=1e9&distance_km=10"
URL = "/v1/waveforms/rockfall-volume?format=json&"


def post(client, names, query=QUERY, stations=None):
    fields = [("file", name) for name in names.split()] + [("stations", stations)] * bool(stations)
    return client.post(
        URL + query, files=[(field, (name, (CASES / name).read_bytes())) for field, name in fields]
    )


def row(client, *request):
    reply = post(client, *request)
    assert reply.status_code == 200, reply.text
    [only] = reply.json()
    return only


@pytest.mark.parametrize(
    "request_",
    [
        ["horizontals-2-and-3.mseed"],
        ["accelerometer-hn1.mseed"],
        ["leading-blank-record.mseed"],
        ["no-blockette-1000.mseed"],
        ["record-in-millivolts.csv", "", "stations-volts-per-m-s.csv"],
    ],
    ids=lambda request: request[0],
)
def test_the_seismogram_gives_the_volume_of_its_vertical_seismometer(client, request_):
    reference = row(client, "vertical-reference.mseed")
    assert row(client, *request_)["volume_m3"] == pytest.approx(reference["volume_m3"], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "start_time"),
    [
        ("three-components", "2026-05-04T10:00:29.000Z"),
        ("seg2-time-fraction", "2026-05-04T10:00:29.250Z"),
        ("seg2-time-zone", "2026-05-04T08:00:29.000Z"),
        ("seg2-time-us", "2026-05-24T10:00:29.000Z"),
        ("seg2-time-yy", None),
        ("seg2-tab-separated", None),
    ],
)
def test_seg2_gives_the_same_volume_and_the_right_time_or_none(client, name, start_time):
    answer = row(client, f"{name}.seg2")
    assert answer["volume_m3"] == pytest.approx(row(client, "seg2-reference.seg2")["volume_m3"])
    assert answer["start_time"] == start_time


def test_a_location_is_never_taken_for_a_station(client):
    unlisted = ("unlisted-node-7.mseed", "sensitivity=1e8&distance_km=40")
    assert row(client, *unlisted, "numbered-nodes.csv") == row(client, *unlisted)
    nodes = row(client, "numbered-nodes.mseed", "", "numbered-nodes.csv")
    assert (nodes["channels"], nodes["distance_km"]) == (3, pytest.approx((10 * 12 * 14) ** (1 / 3)))


@pytest.mark.parametrize(
    "names", ["rate-49.9986.mseed rate-50.mseed", "rate-20.0003-first.mseed rate-20.0003-second.mseed"]
)
def test_rates_that_drift_give_one_joined_channel(client, names):
    answer = post(client, names, f"{QUERY}&preview=10").json()
    assert (len(answer["traces"]), len(answer["rows"]), answer["warnings"]) == (1, 1, [])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (["horizontals-1-and-2.mseed"], "does not say that it is vertical"),
        (["horizontal-cmpinc-90.sac"], "it is horizontal"),
        (["six-samples-a-line.slist.txt", f"{QUERY}&sampling_rate_hz=20"], "SLIST"),
        (["quiet-counts.mseed", "distance_km=10", "sensor-only-volts.xml"], "ends in volts, not counts"),
        (["volume-header-first.seed"], "full SEED"),
        (["logonly.mseed"], "only a log"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_seismogram_is_refused_with_the_cause(client, request_, cause):
    reply = post(client, *request_)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text


def test_a_lower_limit_stays_one_when_its_features_are_sent_as_a_table(client):
    cut = (CASES / "vertical-reference.mseed").read_bytes()[:1536]
    [answer] = client.post(URL + QUERY, content=cut).json()
    features = client.post(f"/v1/waveforms/rockfall-volume?{QUERY}&features_only=true", content=cut)
    [again] = client.post("/v1/batch/rockfall-volume?format=json", content=features.content).json()
    for scored in (answer, again):
        assert (scored["signal_cut_short"], scored["in_range"], scored["volume_m3_high"]) == (
            "yes",
            False,
            None,
        )


LONG = "x" * 30_000
SAMPLES = pl.read_csv(CASES / "record-in-millivolts.csv").to_series(1)


def many_unknown_units():
    columns = {f"{LONG[:50]}{number} ({number}{LONG[:40]})": SAMPLES for number in range(200)}
    return pl.DataFrame({"G1 (mm/s)": SAMPLES} | columns).write_csv().encode()


def workbook_of_one_text():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([["network", "station", "location", "channel"], *[[LONG] * 4] * 1000]):
            sheet.write_row(number, 0, cells)
    return buffer.getvalue()


def one_long_code():
    channels = "".join(f'<Channel code="{number}"/>' for number in range(3000))
    return f'<a><Network code="{LONG}"><Station code="{LONG}">{channels}</Station></Network></a>'.encode()


LONG_TEXTS = {
    "units of a record": lambda: {"file": ("a", many_unknown_units())},
    "name of a trace": lambda: {"file": ("a", json.dumps({"traces": [{LONG: 1}]}).encode())},
    "name of a file": lambda: {"file": (LONG[:3000], miniseed({("", ""): noise() * 0}).content)},
    "header of stations": lambda: {
        "stations": ("s", f"station,sensitivity ({LONG})\n".encode() + b"A,1\n" * 3000)
    },
    "header of windows": lambda: {
        "windows": ("w", f"start_s,end_s{' ' * 30_000}\n".encode() + b"1,x\n" * 3000)
    },
    "cells of a workbook": lambda: {"stations": ("s", workbook_of_one_text())},
    "codes of StationXML": lambda: {"stations": ("s", one_long_code())},
}


@pytest.mark.parametrize("upload", LONG_TEXTS.values(), ids=LONG_TEXTS)
def test_no_text_is_multiplied_into_the_answer_the_record_or_memory(client, upload):
    windows = 100
    files = {
        "file": ("a", (CASES / "vertical-reference.mseed").read_bytes()),
        "windows": ("w", b"start_s,end_s\n" + b"40,45\n" * windows),
    }
    url, parts = f"{URL}{QUERY}&sampling_rate_hz=20", files | upload()
    client.post(url, files=files)
    tracemalloc.start()
    try:
        reply = client.post(url, files=parts)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    kept = client.get(f"/v1/requests/{reply.headers['x-request-id']}")
    assert reply.status_code in (200, 413, 422)
    assert len(reply.content) < (2500 * windows if reply.is_success else 5000)
    assert len(kept.content) < 20_000
    assert peak < 50e6
