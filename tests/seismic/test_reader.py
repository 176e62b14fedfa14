import json
import pickle
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import obspy
import pytest

from runout.core.errors import InvalidInputError, TooLargeError
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import File, Limits
from tests.support.seismic import START, miniseed, miniseed3, noise, real, sac, seg2, stream, written

CHANNELS = {f"G{number}": noise(seed=number) + 50_000 for number in (1, 2, 3)}


def csv(header="time_s,G1,G2,G3", time=lambda n: f"{n / 1000:.3f}", separator=",", before="", end="\n"):
    rows = (
        [time(n), *map(str, row)] if time else map(str, row)
        for n, row in enumerate(zip(*CHANNELS.values(), strict=True))
    )
    return File("record.csv", (before + end.join([header, *map(separator.join, rows), ""])).encode())


def traces_json():
    traces = [{"name": name, "samples": samples.tolist()} for name, samples in CHANNELS.items()]
    return File("record.json", json.dumps({"sampling_rate_hz": 1000, "traces": traces}).encode())


def read(*files, sensitivity=1e6, **options):
    return read_seismogram(files, None, sensitivity, **options)


def changed(file, offset, data):
    return File(file.name, file.content[:offset] + data + file.content[offset + len(data) :])


def halves(second_start):
    return [
        miniseed({name: samples[:1500] for name, samples in CHANNELS.items()}),
        miniseed({name: samples[1500:] for name, samples in CHANNELS.items()}, start=START + second_start),
    ]


SAME_RECORD = {
    "miniSEED": lambda: [miniseed(CHANNELS)],
    "little-endian miniSEED": lambda: [
        written(stream(CHANNELS), "MSEED", "a", byteorder="<", encoding="INT32")
    ],
    "miniSEED in two files": lambda: halves(1.5)[::-1],
    "one file twice": lambda: [miniseed(CHANNELS)] * 2,
    "three components": lambda: [miniseed(CHANNELS | {("G1", c): noise() for c in ("DPN", "DPE", "DP1")})],
    "miniSEED 3": lambda: [miniseed3(CHANNELS | {("G1", "DPN"): noise()})],
    "miniSEED 2 and 3 together": lambda: [miniseed(CHANNELS), miniseed3(CHANNELS)],
    "SAC": lambda: sac(CHANNELS),
    "SEG-2": lambda: [seg2(CHANNELS)],
    "CSV": lambda: [csv()],
    "CSV in ms": lambda: [csv("Time (ms),G1,G2,G3", str)],
    "CSV with a row of units": lambda: [csv("Time,G1,G2,G3\nms,\u00b5m/s,[um/s],counts", str)],
    "CSV with bare units": lambda: [csv("time_s,G1 um/s,G2 \u00b5m/s,G3")],
    "CSV with numbered rows": lambda: [csv(",time_s,G1,G2,G3", lambda n: f"{n},{n / 1000:.3f}")],
    "CSV with dates": lambda: [csv("time,G1,G2,G3", lambda n: f"2026-06-01T10:00:{n / 1000:06.3f}Z")],
    "CSV with numbered channels": lambda: [csv("t,1,2,3", before="# Logger 7\n")],
    "CSV under its date": lambda: [csv(before="01/06/2026 10:00:00\n")],
    "German CSV": lambda: [
        csv("time;G1;G2;G3", lambda n: f"{n / 1000:.3f}".replace(".", ","), ";", "\ufeff", "\r\n")
    ],
    "JSON": lambda: [traces_json()],
}


@pytest.mark.parametrize("files", SAME_RECORD.values(), ids=SAME_RECORD)
def test_every_format_gives_the_same_ground_velocity(files):
    seismogram = read(*files())
    [take] = seismogram.takes
    assert ({trace.rate_hz for trace in take}, seismogram.warnings) == ({1000}, [])
    expected = [(samples - samples.mean()) / 1e6 for samples in CHANNELS.values()]
    np.testing.assert_allclose([trace.velocity for trace in take], expected, atol=1e-9)


def test_a_csv_with_no_times_needs_its_rate_and_one_with_units_needs_no_sensitivity():
    file = csv("G1 (mm/s),G2 m/s,G3 (m/s2)", None)
    with pytest.raises(InvalidInputError, match="sampling rate is not known"):
        read(file)
    seismogram = read(file, sensitivity=None, rate_hz=500)
    spreads = [trace.velocity.std() for trace in seismogram.takes[0]]
    assert spreads == pytest.approx([0.3, 300], rel=0.05)
    assert "not a unit of velocity" in seismogram.warnings[0].message


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (File("a", b""), "is empty"),
        (File("a", miniseed(CHANNELS).content[:-100]), "is truncated"),
        (File("a", miniseed3(CHANNELS).content[:-100]), "is truncated"),
        (File("a", b"MS\x03"), "is truncated"),
        (File("a", sac(CHANNELS)[0].content[:-4]), "is truncated"),
        (File("a", seg2(CHANNELS).content[:-4]), "is truncated"),
        (File("a", seg2(CHANNELS).content[:40]), "is truncated"),
        (File("a", csv().content[:-9]), "is truncated"),
        (File("a", traces_json().content[:-9]), "is not JSON traces"),
        (File("a", b"%PDF-1.7"), "is a PDF"),
        (File("a", b"Dear Sir,\nsee the record attached.\n"), "is not a seismic record"),
        (File("a", pickle.dumps(stream(CHANNELS))), "is not miniSEED"),
        (csv(time=lambda n: f"{(n + 40 * (n > 999)) / 1000:.3f}"), "not evenly sampled.* row 1002"),
        (seg2(CHANNELS, gains=[1, 1, 4]), "different gains"),
        (miniseed(CHANNELS, code="DPN"), "horizontal"),
        (miniseed(CHANNELS, code="HNZ"), "not that of a seismometer"),
        (changed(miniseed(CHANNELS), 512, b"garbage!"), "no miniSEED record starts at byte 512"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(file, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(file)


def test_counts_are_never_taken_for_metres_per_second():
    with pytest.raises(InvalidInputError, match="units are not known; give sensitivity"):
        read(miniseed(CHANNELS), sensitivity=None)


def spoiled(where, value):
    samples = noise().astype(np.float32)
    samples[where] = value
    return [miniseed(CHANNELS), miniseed({"BAD": samples})]


BAD_CHANNELS = {
    "dead": lambda: spoiled(slice(None), 7),
    "gaps": lambda: spoiled(100, np.nan),
    "spike": lambda: spoiled(100, 1e7),
    "filled": lambda: spoiled(slice(900, 2100), 0),
    "clipped": lambda: spoiled(slice(0, 200), np.clip(9000 * np.sin(np.arange(200) / 6), -5000, 5000)),
    "has a gap": lambda: [
        miniseed(CHANNELS | {"BAD": noise(900)}),
        miniseed({"BAD": noise(900)}, start=START + 2),
    ],
    "given twice": lambda: [miniseed(CHANNELS | {"BAD": noise()}), miniseed({"BAD": noise(seed=9)})],
    # A flipped bit among the compressed samples, and a count of samples that no record has room for.
    "are damaged": lambda: [changed(miniseed({"BAD": noise()} | CHANNELS), 202, b"\x55")],
    "damaged": lambda: [changed(miniseed({"BAD": noise()} | CHANNELS), 30, b"\xff\xff")],
    # The same two faults in miniSEED 3.
    "samples in": lambda: [changed(miniseed3({"BAD": noise()} | CHANNELS), 202, b"\x55")],
    "mseed3": lambda: [changed(miniseed3({"BAD": noise()} | CHANNELS), 24, b"\xff\xff")],
}


@pytest.mark.parametrize(("cause", "files"), BAD_CHANNELS.items(), ids=BAD_CHANNELS)
def test_one_bad_channel_costs_only_that_channel(cause, files):
    seismogram = read(*files())
    assert [trace.name for trace in seismogram.takes[0]] == [f"XX.{name}..DPZ" for name in CHANNELS]
    [warning] = seismogram.warnings
    assert "XX.BAD..DPZ" in warning.message
    assert cause in warning.message


def test_a_gap_in_every_channel_parts_the_seismogram_and_is_never_filled():
    seismogram = read(*halves(60))
    assert (seismogram.starts_s, seismogram.start) == ([0, 60], START.timestamp)
    assert [len(trace.velocity) for take in seismogram.takes for trace in take] == [1500] * 6


@pytest.mark.parametrize(
    "limit", [{"samples": 8999}, {"channels": 2}, {"samples_per_channel": 2999}, {"segments": 2}]
)
@pytest.mark.parametrize("format", ["miniSEED", "miniSEED 3", "SAC", "SEG-2", "CSV", "JSON"])
def test_a_seismogram_past_a_limit_is_refused(format, limit):
    with pytest.raises(TooLargeError):
        read(*SAME_RECORD[format](), limits=Limits(**limit))


@pytest.mark.parametrize("format", ["miniSEED", "miniSEED 3", "SEG-2"])
def test_too_many_samples_are_refused_before_any_is_decoded(format, monkeypatch):
    files = SAME_RECORD[format]()
    for decoder in ("runout.seismic.formats.seg2._decoded", "runout.seismic.formats.miniseed._samples"):
        monkeypatch.setattr(decoder, lambda *_, **__: pytest.fail("It was decoded."))
    with pytest.raises(TooLargeError):
        read(*files, limits=Limits(samples=8999))


def test_endless_gaps_are_refused_even_in_a_channel_that_is_not_used():
    record = miniseed({"G1": noise(100)}, code="DPN").content
    with pytest.raises(TooLargeError, match="too many gaps"):
        read(File("a", record * 20), limits=Limits(segments=2))


def test_an_absurd_longitude_in_a_sac_header_is_ignored():
    """ObsPy would subtract 360 from it for ever."""
    file = changed(sac(CHANNELS)[0], 124, struct.pack("<6f", 45, 1e30, 0, 0, 45, 7))
    [[trace]] = read(changed(file, 432, struct.pack("<i", 1))).takes
    assert not trace.place.known


def test_a_channel_whose_name_is_not_text_is_read_and_its_damage_is_still_found():
    file = changed(miniseed({"BAD": noise(100)} | CHANNELS), 9, b"\xeb")
    assert len(read(file).takes[0]) == 4
    [warning] = read(changed(file, 202, b"\x55")).warnings
    assert "damaged" in warning.message


OBSPY = Path(obspy.__file__).parent / "io"


@pytest.mark.parametrize(
    "name",
    [
        "bizarre/endiantest.le-header.be-data.mseed",
        "bizarre/mseed_no_blkt_1000.mseed",
        "CH.BALST..LH_two_channels",
        "DWWSSN_encoding.mseed",
        "GEOSCOPE16_4_encoding.mseed",
        "SRO_encoding.mseed",
        "record_with_invalid_word_order.mseed",
        "wrong_blockette_numbers_specified.mseed",
    ],
)
def test_obspys_odd_miniseed_files_are_read_as_it_reads_them(name):
    path = OBSPY / "mseed/tests/data" / name
    with warnings.catch_warnings(action="ignore"):
        [expected] = obspy.read(path).select(component="Z")
    seismogram = read(File.of(path), sensitivity=1e9)
    [[trace]] = seismogram.takes
    assert seismogram.start == pytest.approx(expected.stats.starttime.timestamp, abs=1e-4)
    np.testing.assert_allclose(
        trace.velocity * 1e9, expected.data - expected.data.mean(), rtol=1e-5, atol=0.01
    )


@pytest.mark.parametrize(
    ("path", "format"),
    [
        ("ascii/tests/data/slist_2_traces.ascii", "SLIST"),
        ("ascii/tests/data/tspair.ascii", "TSPAIR"),
        ("gse2/tests/data/acc.gse", "GSE"),
        ("nied/tests/data/test.knet", "K-NET"),
        ("sac/tests/data/testxy.sac", "alphanumeric SAC"),
        ("sh/tests/data/TEST_090101_0101.ASC", "Seismic Handler"),
        ("mseed/tests/data/fullseed.mseed", "full SEED"),
    ],
)
def test_another_seismic_format_is_named_and_never_taken_for_csv(path, format):
    with pytest.raises(InvalidInputError, match=format):
        read(File.of(OBSPY / path), rate_hz=20)


def test_a_log_and_blank_records_among_the_files_cost_nothing():
    content, blank = miniseed(CHANNELS).content, b"000007".ljust(512)
    padded = File("padded", blank + content[:512] + blank + content[512:] + bytes(512))
    seismogram = read(padded, File.of(OBSPY / "mseed/tests/data/rt130_sr0_cropped.mseed"))
    assert ([len(trace.velocity) for trace in seismogram.takes[0]], seismogram.warnings) == ([3000] * 3, [])


@pytest.mark.parametrize("write", [miniseed, miniseed3])
@pytest.mark.parametrize("rates_hz", [(100.002, 99.997, 100), (99.99, 99.99, 100.01)])
def test_files_whose_rates_differ_by_a_clocks_drift_are_joined(write, rates_hz):
    files, start, samples = [], START, noise(180_000)
    for rate_hz, part in zip(rates_hz, np.split(samples, 3), strict=True):
        files.append(write({"G1": part}, rate_hz=rate_hz, start=start))
        start += len(part) / rate_hz
    [[trace]] = read(*files).takes
    assert trace.end_s == pytest.approx(start - START, abs=0.04)
    np.testing.assert_allclose(trace.velocity * 1e6, samples - samples.mean(), atol=0.01)


def test_files_of_truly_different_rates_are_not_joined():
    with pytest.raises(InvalidInputError, match="sampling rate changes"):
        read(miniseed({"G1": noise()}), miniseed({"G1": noise()}, rate_hz=1010, start=START + 3))


def test_a_sac_interval_is_not_rounded_to_microseconds():
    assert read(*sac(CHANNELS, rate_hz=3000)).takes[0][0].rate_hz == 3000


@pytest.mark.parametrize("write", [miniseed, miniseed3])
def test_several_threads_may_read_at_once(write):
    with ThreadPoolExecutor(4) as threads:
        assert {len(s.takes[0]) for s in threads.map(read, [write(CHANNELS)] * 16)} == {3}


def test_no_sound_real_channel_is_left_out(shared):
    assert len(read(*real(shared, "dolomieu_mseed/*"), sensitivity=1).takes[0]) == 4
    assert not any(read(file, sensitivity=1e9).warnings for file in real(shared, "esec/*/*"))
