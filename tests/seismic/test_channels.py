"""Only vertical velocity is used, by each format's own way of saying what a channel is."""

import json

import pytest

from runout.core.errors import InvalidInputError
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File
from runout.seismic.side_tables import read_stations
from tests.support.seismic import miniseed, miniseed3, noise, sac, seg2

WRITERS = {
    "miniSEED 2": lambda channels: [miniseed(channels)],
    "miniSEED 2, a file each": lambda channels: [
        miniseed({name: samples}) for name, samples in channels.items()
    ],
    "miniSEED 3": lambda channels: [miniseed3(channels)],
    "SAC": sac,
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def sensor(codes):
    return {("G1", code): noise() for code in codes.split()}


def read(files, stations=None):
    return read_seismogram(files, stations and read_stations(File("s", stations.encode())), 1e9)


def used(files, stations=None):
    return [trace.name.removeprefix("XX.G1..") for trace in read(files, stations).takes[0]]


@each_writer
@pytest.mark.parametrize(
    "codes", ["BHZ BHN BHE", "HHZ HH1 HH2", "EHZ EH2 EH3", "DPZ DPR DPT", "ELZ ELX ELY", "BHZ BHU BHV BHW"]
)
def test_the_other_components_beside_a_vertical_are_passed_over_without_a_warning(write, codes):
    assert used(write(sensor(codes))) == codes.split()[:1]
    assert read(write(sensor(codes))).warnings == []


@pytest.mark.parametrize("write", [WRITERS["miniSEED 2"], sac], ids=["miniSEED", "SAC"])
@pytest.mark.parametrize(
    "codes", ["Z N E", "Z X Y", "UD NS EW", "V R T", "U N E", "SZ SN SE", "Z 1 2", "bhz bhn"]
)
def test_codes_that_are_not_seeds_are_understood(write, codes):
    assert used(write(sensor(codes))) == codes.split()[:1]


@each_writer
@pytest.mark.parametrize(
    "code", ["HNZ", "HN1", "EN3", "HGZ", "BDF", "HJZ", "VMZ", "LAZ", "BSZ", "LWS", "BXZ"]
)
def test_another_instrument_is_left_out_with_a_warning(write, code):
    files = write(sensor(f"BHZ {code}"))
    assert used(files) == ["BHZ"]
    assert code in read(files).warnings[0].message


@each_writer
@pytest.mark.parametrize(
    "codes", ["BH1", "BH1 BH2", "DP1 DP2 DP3", "HHU HHV HHW", "HHA HHB HHC", "001 002 003"]
)
def test_a_numbered_component_is_used_only_if_its_dip_is_given(write, codes):
    last = codes.split()[-1]
    with pytest.raises(InvalidInputError, match="does not say that it is vertical"):
        read(write(sensor(codes)))
    assert used(write(sensor(codes)), f"station,channel,dip_deg\nG1,{last},-90") == [last]


def test_the_dip_in_stationxml_decides():
    def xml(**dips):
        channels = "".join(f'<Channel code="{code}"><Dip>{dip}</Dip></Channel>' for code, dip in dips.items())
        network = f'<Network code="XX"><Station code="G1">{channels}</Station></Network>'
        return f"<FDSNStationXML>{network}</FDSNStationXML>"

    assert used([miniseed(sensor("BH1 BH2 BH3"))], xml(BH1=90, BH2=0, BH3=0)) == ["BH1"]
    assert used([miniseed(sensor("BHZ BH1"))], xml(BHZ=0, BH1=-90)) == ["BH1"]
    with pytest.raises(InvalidInputError, match="No channel can be used"):
        read([miniseed(sensor("BHU BHV BHW"))], xml(BHU=-35.3, BHV=-35.3, BHW=-35.3))


@pytest.mark.parametrize(("code", "incidence"), [("BH3", 0), ("BH1", 180), ("BHZ", -90), ("", 0)])
def test_a_vertical_sac_channel_is_known_by_its_incidence(code, incidence):
    assert len(used(sac({("G1", code): noise()}, {"cmpinc": incidence}))) == 1


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("", {"cmpinc": 90}),
        ("BHZ", {"cmpinc": 90}),
        ("BHN", {"cmpinc": 0}),
        ("BHZ", {"idep": "iacc"}),
        ("BHZ", {"idep": "idisp"}),
    ],
)
def test_a_sac_channel_that_any_header_speaks_against_is_not_used(code, fields):
    with pytest.raises(InvalidInputError, match="No channel can be used"):
        read(sac({("G1", code): noise()}, fields))


@pytest.mark.parametrize(
    ("vertical", "other"),
    [
        ("REGISTRATION_DIRECTION Z", "REGISTRATION_DIRECTION X"),
        ("REGISTRATION_DIRECTION v", "registration_direction\tT"),
        ("RECEIVER VERTICAL_GEOPHONE 1", "RECEIVER SH_HORIZONTAL_GEOPHONE 1"),
        ("RECEIVER GEOPHONE", "RECEIVER ACCELEROMETER"),
        ("TRACE_TYPE SEISMIC_DATA", "TRACE_TYPE TEST_DATA"),
        ("SCALE_UNIT mm/s", "SCALE_UNIT m/s2"),
    ],
)
def test_seg2_keywords_say_which_trace_to_use(vertical, other):
    assert used([seg2({"A": noise(), "B": noise()}, keywords=[other, vertical])]) == ["2"]


def as_csv(names):
    rows = (
        ",".join(map(str, [number / 1000, *[sample] * len(names)])) for number, sample in enumerate(noise())
    )
    return File("a.csv", "\n".join([",".join(["time_s", *names]), *rows, ""]).encode())


def as_json(names):
    traces = [{"name": name, "samples": noise().tolist()} for name in names]
    return File("a.json", json.dumps({"sampling_rate_hz": 1000, "traces": traces}).encode())


@pytest.mark.parametrize("write", [as_csv, as_json])
@pytest.mark.parametrize(
    ("vertical", "others"),
    [
        ("Z", "X,Y"),
        ("G1Z", "G1N,G1E"),
        ("AAAZ", "AAA1,AAA2"),
        ("G1_V", "G1_H1,G1_H2"),
        ("Z1", "N1,E1"),
        ("Vert", "Tran,Long,MicL"),
        ("G1 (vertical)", "G1 (north),G1 (east)"),
        ("U-D", "N-S,E-W"),
        ("G1", "G2_N,G2_E,G3 radial,G4_acc"),
        ("XX.A..BHZ", "XX.B..BHN,XX.B..BH1,XX.A..HNZ"),
        ("EHZ", "EHN,B_HHE"),
        ("North,East,South,West", ""),
        ("X1,Y1,STN,STU,CH1,CH2,CH3,N,T7", ""),
    ],
)
def test_a_channel_with_only_a_name_is_judged_by_it(write, vertical, others):
    assert used([write(f"{vertical},{others}".strip(",").split(","))]) == vertical.split(",")


@pytest.mark.parametrize("headers", [["G1", "G2 m/s2"], ["G1", "G2 (g)"], ["G1", "G2\ns,mm/s,m/s^2"]])
def test_a_column_of_acceleration_is_left_out(headers):
    file = as_csv(headers)
    assert used([file]) == ["G1"]
