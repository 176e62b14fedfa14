"""Real seismograms, in each format that field instruments write, through the console."""

import csv
import io
import re

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.web.test_cases import printed

pytestmark = pytest.mark.long


@pytest.fixture
def records(shared):
    return shared / "data" / "seismic"


def find_events(visit, files):
    visit.page.get_by_label("Seismic record", exact=True).set_input_files(sorted(files))
    visit.page.get_by_label("Scenario").fill("real records")
    visit.press("Find the events")


def test_regional_seismograms_of_a_rockfall_give_bounds_that_hold_its_surveyed_volume(visit, records):
    """The model was fitted to this catalogue, so this checks the way from files to screen, and no skill."""
    stations = pl.read_csv(records / "esec/index.csv", infer_schema_length=None).filter(eventid=236)
    page = visit.open("tasks/rockfall-volume/record")
    visit.upload("Stations", "stations.csv", stations.write_csv().encode())
    find_events(visit, records.glob("esec/236/*"))
    expect(page.get_by_role("img", name="Ground velocity")).to_have_count(stations.height)
    [event] = csv.DictReader(io.StringIO(visit.download("CSV").decode()))
    volume, low, high = (float(event[f"volume_m3{end}"]) for end in ("", "_low", "_high"))
    assert low < stations["volume_m3"][0] < high
    assert visit.column("Volume (m³)") == [printed(volume)]
    expect(page.locator("tbody")).to_contain_text(f"{printed(low)} to {printed(high)}")
    expect(page.locator("tbody")).to_contain_text("Left out channel CH.VDL..BHZ")


def test_three_component_records_show_their_verticals_and_a_near_source_is_out_of_range(visit, records):
    page = visit.open("tasks/rockfall-volume/record?sensitivity=1&distance_km=0.5")
    find_events(visit, records.glob("dolomieu_mseed/*"))
    expect(page.get_by_role("img", name="Ground velocity")).to_have_count(4)
    expect(page.get_by_role("img", name=re.compile(r"Ground velocity of \S+Z,"))).to_have_count(4)
    assert visit.column("Status") == ["! Out of range"]
    assert visit.column("Start time")[0].startswith("2016-12-13")
    # The mass's upper bound has a power of ten, which would seem to hold for a lower bound without one.
    expect(page.locator("tbody")).to_contain_text(re.compile(r"10\S+ to [\d.]+\s\u00d7\s10"))


def test_hammer_shots_in_counts_ask_for_a_sensitivity_and_then_show_each_blow(visit, records):
    visit.refusals.append(422)
    page = visit.open("tasks/rockfall/record?model=simulated-soil")
    find_events(visit, records.glob("hammer_seg2/*"))
    expect(page.locator(".output")).to_contain_text("its units are not known")
    page.get_by_label("Sensitivity").fill("1e9")
    visit.press("Find the events")
    expect(page.get_by_text(re.compile(r"Part \d of 4: 1\.5\ss, 1 event"))).to_have_count(4)
    expect(page.get_by_role("img", name="Ground velocity")).to_have_count(4 * 24)
    expect(page.locator(".notice.simulated")).to_be_visible()
    # The first file's blow falls at 0.5 s.
    assert float(visit.column("Start (s)")[0]) < 0.55 < float(visit.column("End (s)")[0])


def test_sac_records_that_are_too_slow_for_a_task_are_refused_with_the_reason(visit, records):
    visit.refusals.append(422)
    page = visit.open("tasks/rockfall/record?model=simulated-soil&sensitivity=1e9")
    find_events(visit, records.glob("luhu_sac/*"))
    expect(page.locator(".output")).to_contain_text("100 Hz is too slow")
    expect(page.locator("tbody")).to_have_count(0)
