import numpy as np
import pytest

from runout.core.errors import InvalidInputError
from runout.core.signals import Place
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File
from runout.seismic.side_tables import read_stations
from tests.support.seismic import miniseed, noise, sac, seg2

CHANNELS = {"G1": noise(), "G2": noise()}


def read(stations, record=None, sensitivity=None):
    return read_seismogram(
        [record or miniseed(CHANNELS)], read_stations(File("s", stations.encode())), sensitivity
    )


def sensitivities(seismogram):
    return [noise().std() / trace.velocity.std() for trace in seismogram.takes[0]]


def station(code, value, unit="M/S", dates='startDate="2026-01-01T00:00:00Z"', output="COUNTS", location=""):
    return (
        f'<Station code="{code}"><Channel code="DPZ" locationCode="{location}" {dates}>'
        "<Latitude>44.4</Latitude><Longitude>6.6</Longitude><Elevation>1200</Elevation><Dip>-90</Dip>"
        f"<Response><InstrumentSensitivity><Value>{value}</Value><InputUnits><Name>{unit}</Name></InputUnits>"
        f"<OutputUnits><Name>{output}</Name></OutputUnits></InstrumentSensitivity></Response>"
        "</Channel></Station>"
    )


def xml(*stations, before=""):
    network = f'<Network code="XX">{"".join(stations)}</Network>'
    root = '<FDSNStationXML xmlns="http://www.fdsn.org/xml/station/1">'
    return f'<?xml version="1.0"?>{before}{root}{network}</FDSNStationXML>'


@pytest.mark.parametrize(
    "table",
    [
        "station,sensitivity\nG1,1e6\ng2,4e6\nG3,9e6",
        "station,Sensitivity (counts/(mm/s))\nG1,1000\nG2,4000",
        "seed_id,sensitivity,sensitivity_hz\nXX.G1..DPZ,1e6,1\nXX.G1..DPN,7,1\nXX.G2..DPZ,4e6,1",
        "Network;Station;Channel;Sensitivity (counts per m/s)\nXX;G1;DPZ;1000000,0\nXX;G2;DPZ;4000000,0",
        "station,sensitivity,sensitivity_unit\nXX.G1,1000,mm/s\nG2.DPZ,0.004,counts/(nm/s)",
        "station,location,sensitivity\nG1,00,7\nG1,--,1e6\nG2,,4e6",
        "network,station,sensitivity\nG1,XX,7\nYY,G1,7\nXX,G1,1e6\nXX,G2,4e6",
        xml(station("G1", 7, location="00"), station("G1", 1e6), station("G2", 4e6, "m s-1")),
        xml(
            station("G1", 1e6, dates='endDate="2599-12-31T24:00:00"'),
            station("G2", 4e6, dates='startDate="0000"'),
        ),
        xml(
            station("G1", 5, dates='endDate="2026-01-01T00:00:00"'),
            station("G1", 1e6),
            station("G2", 0.004, "nm/s"),
        ),
    ],
)
def test_each_channel_gets_its_own_sensitivity(table):
    assert sensitivities(read(table, sensitivity=3)) == pytest.approx([1e6, 4e6], rel=1e-4)


@pytest.mark.parametrize(
    "table", ["channel,sensitivity\n01,1e6\n02,4e6", "station,channel,sensitivity\nA,1,1e6\nB,2,4e6"]
)
def test_seg2_channels_go_by_their_number(table):
    assert sensitivities(read(table, seg2(CHANNELS))) == pytest.approx([1e6, 4e6], rel=1e-4)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("station,sensitivity\nG1,1e6", "units are not known"),
        (xml(station("G1", 1e6), station("G2", 4, "M/S**2")), "M/S**2"),
    ],
)
def test_a_channel_with_no_sensitivity_to_velocity_is_left_out(table, cause):
    seismogram = read(table)
    assert len(seismogram.takes[0]) == 1
    assert cause in seismogram.warnings[0].message


@pytest.mark.parametrize(
    "table",
    [
        "station,sensitivity\nXX,7\nDPZ,7",
        "location,sensitivity\nG1,7",
        "station,channel,sensitivity\nDPZ,G1,7",
        "seed_id,sensitivity\nXX.G1.00.DPZ,7\nG1.XX..DPZ,7",
        xml(station("G1", 7, location="00"), station("XX", 7)),
    ],
)
def test_a_code_in_another_position_is_another_channel(table):
    assert sensitivities(read(table, sensitivity=1e6)) == pytest.approx([1e6, 1e6], rel=1e-4)


def test_zeros_that_a_spreadsheet_dropped_do_not_matter_unless_both_spellings_are_listed():
    record = miniseed({"01": noise(), "1": noise(), "002": noise()})
    seismogram = read("station,sensitivity\n1,2e6\n01,1e6\n2,4e6", record)
    assert sensitivities(seismogram) == pytest.approx([1e6, 2e6, 4e6], rel=1e-4)


def column(header, scale):
    rows = (f"{number / 1000},{sample * scale}" for number, sample in enumerate(noise()))
    return File("record.csv", "\n".join([f"time_s,{header}", *rows, ""]).encode())


# Each record is of a geophone of 25.4 V per m/s, and one count of `noise` is a micrometre a second.
IN_VOLTS = {
    "V": lambda: column("G1 (V)", 25.4e-6),
    "mV": lambda: column("G1 [mV]", 25.4e-3),
    "mV after the name": lambda: column("G1_mV", 25.4e-3),
    "microvolts in a row of units": lambda: column("G1\ns,\u00b5V", 25.4),
    "SAC": lambda: sac({"G1": noise() * 25.4e-6}, {"idep": "ivolts"})[0],
    "SEG-2": lambda: seg2({"1": noise()}, gains=[4 * 25.4e-3], keywords=["STACK 4"]),
}


@pytest.mark.parametrize("record", IN_VOLTS.values(), ids=IN_VOLTS)
@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("sensitivity (V per m/s)", 25.4),
        ("Sensitivity V/m/s", 25.4),
        ("sensitivity_mv_per_mm_s", 25.4),
        ("Sensitivity [Vs/m]", 25.4),
        ("sensitivity (mV/(m/s))", 25_400),
        ("sensitivity (V/(in/s))", 0.64516),
    ],
)
def test_volts_and_millivolts_are_honoured(record, header, value):
    seismogram = read(f"station,{header}\nG1,{value}\n1,{value}", record())
    assert sensitivities(seismogram) == pytest.approx([1e6], rel=1e-4)


@pytest.mark.parametrize(
    "record", [IN_VOLTS["mV"](), miniseed({"G1": noise() * 25.4e-6})], ids=["CSV", "floats"]
)
def test_a_response_that_ends_in_volts_suits_a_seismogram_in_volts(record):
    seismogram = read(xml(station("G1", 25_400, output="mV")), record)
    assert sensitivities(seismogram) == pytest.approx([1e6], rel=1e-4)


@pytest.mark.parametrize(
    ("table", "record", "cause"),
    [
        ("station,sensitivity\nG1,25.4", IN_VOLTS["mV"](), "could be per volt"),
        (xml(station("G1", 1e6)), IN_VOLTS["V"](), "it is in volts, but its sensitivity is in counts"),
        (
            "station,sensitivity (V per m/s)\nG1,25.4",
            column("G1", 0.0254),
            "does not say that it is in volts",
        ),
        (xml(station("G1", 1e6, output="PA")), miniseed(CHANNELS), 'ends in "PA"'),
        (xml(station("G1", 1e6)), miniseed({"G1": noise() / 1e6}), "not counts"),
        (xml(station("G1", 1e6)), sac({"G1": noise() * 999.9}, {"idep": "ivel"})[0], "not counts"),
    ],
    ids=range(6),
)
def test_a_seismogram_and_a_sensitivity_in_units_that_do_not_meet_are_refused(table, record, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(table, record)


def test_a_seismogram_in_metres_per_second_takes_only_its_position_from_stationxml():
    seismogram = read(xml(station("G1", 5e8)), miniseed({"G1": noise() / 1e6}), sensitivity=1)
    assert sensitivities(seismogram) == pytest.approx([1e6], rel=1e-4)
    assert seismogram.takes[0][0].place.latitude == 44.4


def test_seg2_that_states_its_scale_in_velocity_needs_no_sensitivity():
    record = seg2({"1": noise()}, gains=[1e-3], keywords=["SCALE_UNIT mm/s"])
    assert sensitivities(read_seismogram([record])) == pytest.approx([1e6], rel=1e-4)


def test_a_seismogram_with_no_date_suits_any_epoch_unless_they_disagree():
    assert sensitivities(read(xml(station("G1", 1e6)), column("G1", 1))) == pytest.approx([1e6], rel=1e-4)
    with pytest.raises(InvalidInputError, match="no sure date"):
        read(xml(station("G1", 1e6), station("G1", 5, dates='endDate="2026-01-01"')), column("G1", 1))


def test_distances_come_from_a_grid_from_the_globe_or_as_stated():
    first, second = read("station,x_m,y_m,z_m,distance_m\nG1,3,4,12,\nG2,,,,250", sensitivity=1e6).takes[0]
    assert [trace.distance_to(Place(0, 0, 0)) for trace in (first, second)] == pytest.approx([13, 250])
    [trace] = read(xml(station("G1", 1e6))).takes[0]
    assert trace.distance_to(Place(latitude=45.4, longitude=6.6)) == pytest.approx(111_195, rel=1e-4)
    assert np.isnan(trace.distance_to(Place(0, 0, 0)))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("station,sensitivity\nG1,1e6\nG1,2e6", "they disagree"),
        ("station,sensitivity\nG1,high", 'G1: "high" is not a number'),
        ("station,sensitivity\nG1,0", '"0" is not a number of counts'),
        ("station,Sensitivity (V/(in/s))\nG1,0.7", "ends in volts, not counts"),
        ("station,Sensitivity (m/s per count)\nG1,1e-9", "must be in counts per m/s"),
        ("station,sensitivity (counts per mm/s),sensitivity_unit\nG1,1,m/s", "contradicts"),
        ("station,Sensitivity (counts/(m/s2))\nG1,4e5", "must be in counts per m/s"),
        ("sensitivity\n1e6", "must name its station"),
        ("station,x_m\nG1,5", "needs x_m and y_m"),
        (xml(station("G1", 1e6))[:-9], "not valid StationXML"),
        (xml(), "lists no channel"),
    ],
)
def test_faulty_stations_are_refused_with_the_cause(table, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(table)


def test_stationxml_resolves_no_entity(tmp_path):
    (tmp_path / "value").write_text("1e6")
    for entity in ('"1e6"', f'SYSTEM "{(tmp_path / "value").as_uri()}"'):
        with pytest.raises(InvalidInputError, match="DOCTYPE"):
            read(xml(station("G1", "&value;"), before=f"<!DOCTYPE x [<!ENTITY value {entity}>]>"))
