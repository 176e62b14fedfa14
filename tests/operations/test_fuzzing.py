"""Whatever is done to a file, it is read or refused with a reason. `--long` gives each reader ten minutes."""

import io
import json

import numpy as np
import pytest

from runout.seismic.segments import File
from runout.service.batch import Batch
from runout.service.waveforms import Submission, WaveformAnalysis
from runout.tables.options import MEDIA_TYPES, ReadOptions
from runout.tables.results import Parts
from runout.tables.writers import write
from tests.support.mutation import damaged, damaged_member, fuzz
from tests.support.seismic import miniseed, miniseed3, noise, sac, seg2, stream, written
from tests.support.tables import CASES, HEADER, SURVEY, workbook

STATION_XML = (
    b'<FDSNStationXML xmlns="http://www.fdsn.org/xml/station/1"><Network code="XX"><Station code="G1">'
    b'<Channel code="DPZ" locationCode="" startDate="2026-01-01T00:00:00Z"><Latitude>44.4</Latitude>'
    b"<Longitude>6.6</Longitude><Elevation>1200</Elevation><Dip>-90</Dip><Response><InstrumentSensitivity>"
    b"<Value>1e9</Value><InputUnits><Name>M/S</Name></InputUnits></InstrumentSensitivity></Response>"
    b"</Channel></Station></Network></FDSNStationXML>"
)


@pytest.fixture
def seconds(long_form):
    return 600 if long_form else 0


def sound_tables():
    header, rows = [*HEADER.split(","), "latitude", "longitude"], [["007", 2.5, "1,6", 2, 31.8, 104.4]] * 2
    return [
        *(path.read_bytes()[:300] for path in sorted(CASES.glob("*.csv"))),
        SURVEY.read_bytes()[:400],
        b"site\tBasin area (ha)\tBasin relief [m]\tchannel_length_km\tlat\tlon\nA\t250\t1600\t2\t31.8\t104\n",
        *[json.dumps([dict(zip(header, row, strict=True)) for row in rows]).encode()] * 4,
        *[workbook(Notes=[["Survey of 2026"]], Gullies=[header, *rows])] * 6,
    ]


def test_a_damaged_table_is_scored_or_refused(catalog, seconds):
    task, tables = catalog.task("debris-flow-volume"), sound_tables()

    def attempt(dice):
        table = dice.choice(tables)
        damage = damaged_member if table.startswith(b"PK") and dice.random() < 0.8 else damaged
        options = ReadOptions(
            fixed={"setting": "post_earthquake"},
            encoding=dice.choice([None] * 8 + ["gbk", "windows-1252"]),
            decimal=dice.choice([None] * 8 + ["comma", "point"]),
            max_rows=2_000_000,
        )
        file, format = io.BytesIO(damage(table, dice)), dice.choice(list(MEDIA_TYPES))
        batch = Batch(task, catalog.model(task, None), 0.9, file, options, format)
        write(format, batch.layout, map(Parts().keep, batch.frames()), answer := io.BytesIO())
        batch.layout.to_json()
        if format == "json":
            assert len(json.loads(answer.getvalue())) == batch.rows

    fuzz(attempt, 200, seconds)


def sound_records():
    channels = {f"G{number}": noise(1200, seed=number) for number in (1, 2)}
    rows = list(enumerate(zip(*channels.values(), strict=True)))
    traces = [{"name": name, "x_m": 5, "y_m": 0, "samples": s.tolist()} for name, s in channels.items()]
    return [
        miniseed(channels).content,
        written(stream(channels), "MSEED", "a", byteorder="<", encoding="INT32", reclen=256).content,
        miniseed3(channels).content,
        sac(channels)[0].content,
        seg2(channels).content,
        ("time_s,G1,G2\n" + "".join(f"{n / 1000},{a},{b}\n" for n, (a, b) in rows)).encode(),
        ("time;G1\n" + "".join(f"2026-06-01T10:00:{n / 1000:06.3f}Z;{a}\n" for n, (a, _) in rows)).encode(),
        json.dumps({"sampling_rate_hz": 1000, "sensitivity": 1e9, "traces": traces}).encode(),
    ]


def test_a_damaged_seismogram_is_measured_or_refused(catalog, seconds):
    task, records = catalog.task("rockfall"), sound_records()
    stations = [STATION_XML, b"station,sensitivity,x_m,y_m\nG1,1e9,0,0\nG2,2e9,10,5\n"]

    def attempt(dice):
        files = {"record": dice.choice(records)}
        if dice.random() < 0.3:
            files |= {"stations": dice.choice(stations), "windows": b"start_s,end_s\n0.2,0.9\n"}
        victim = dice.choice(list(files))
        files = {
            name: File(name, damaged(data, dice) if name == victim else data) for name, data in files.items()
        }
        submission = Submission(files=[files.pop("record")], given={"sensitivity": 1e9}, **files)
        analysis = WaveformAnalysis(task, None, submission)
        assert all(np.isfinite(trace.velocity).all() for take in analysis.seismogram.takes for trace in take)
        analysis.table(0.9, "json", features_only=True)

    fuzz(attempt, 200, seconds)
