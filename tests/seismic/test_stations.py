import numpy as np
import pytest

from runout.core.errors import InvalidInputError
from runout.core.signals import Place
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File
from runout.seismic.side_tables import read_stations
from tests.support.seismic import miniseed, noise, seg2

CHANNELS = {"G1": noise(), "G2": noise()}


def read(stations, record=None, sensitivity=None):
    return read_seismogram(
        [record or miniseed(CHANNELS)], read_stations(File("s", stations.encode())), sensitivity
    )


def sensitivities(seismogram):
    return [noise().std() / trace.velocity.std() for trace in seismogram.takes[0]]


def station(code, value, unit="M/S", dates='startDate="2026-01-01T00:00:00Z"'):
    return (
        f'<Station code="{code}"><Channel code="DPZ" locationCode="" {dates}><Latitude>44.4</Latitude>'
        "<Longitude>6.6</Longitude><Elevation>1200</Elevation><Dip>-90</Dip><Response><InstrumentSensitivity>"
        f"<Value>{value}</Value><InputUnits><Name>{unit}</Name></InputUnits></InstrumentSensitivity></Response>"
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
        ("station,Sensitivity (V/(in/s))\nG1,0.7", "must be in counts per m/s"),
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
