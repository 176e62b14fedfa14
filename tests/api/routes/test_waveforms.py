import hashlib
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from runout.cli import app
from runout.hazards.rockfall.features import FEATURE_NAMES
from runout.seismic.segments import File
from tests.support.seismic import SENSITIVITY, counts_of, launch, miniseed, noise, real, sac

EXAMPLE = Path(__file__).parents[3] / "examples" / "rockfall-simulated"
RECORD, STATIONS = File.of(EXAMPLE / "simulated-block-1.mseed"), File.of(EXAMPLE / "stations.csv")
SOIL = {"model": "simulated-soil", "format": "json"}


def post(client, files, task="rockfall", stations=None, windows=None, **query):
    parts = [("file", tuple(file)) for file in files]
    parts += [(name, tuple(file)) for name, file in (("stations", stations), ("windows", windows)) if file]
    return client.post(f"/v1/waveforms/{task}", params=query, files=parts)


def masses(reply):
    assert reply.status_code == 200, reply.text
    return [row["mass_kg"] for row in reply.json()]


@pytest.fixture(scope="module")
def example(client):
    return post(client, [RECORD], stations=STATIONS, **SOIL)


def test_the_example_seismogram_gives_each_impact_of_its_block(example):
    rows = example.json()
    truth = pl.read_csv(EXAMPLE / "launches.csv").filter(block=1)
    assert len(rows) == truth.height
    assert np.median(masses(example)) == pytest.approx(truth["mass_kg"][0], rel=0.25)
    assert rows[0]["start_time"] == f"2026-06-01T10:00:{rows[0]['start_s']:06.3f}Z"
    assert all(row["start_s"] < row["end_s"] and row["channels"] == 14 for row in rows)


def test_the_record_keeps_the_hash_the_windows_and_the_features(client, example):
    url = f"/v1/requests/{example.headers['x-request-id']}"
    inputs = client.get(url).json()["inputs"]
    assert inputs["files"][0]["sha256"] == hashlib.sha256(RECORD.content).hexdigest()
    assert inputs["windows"] == [[row["start_s"], row["end_s"]] for row in example.json()]
    again = client.get(f"{url}/result").json()
    assert again == example.json()
    assert set(FEATURE_NAMES) <= set(again[0])


def test_the_feature_table_needs_no_model_and_gives_the_same_masses_as_a_batch(client, example):
    table = post(client, [RECORD], stations=STATIONS, features_only=True)
    assert "mass_kg" not in table.text
    scored = client.post("/v1/batch/rockfall", params=SOIL, content=table.content)
    assert masses(scored) == pytest.approx(masses(example))


def test_sac_files_json_traces_and_a_raw_body_give_the_same_masses(client):
    counts, query = (
        {n: c[:6000] for n, c in counts_of(launch()[1]).items()},
        SOIL | {"sensitivity": SENSITIVITY},
    )
    expected = masses(client.post("/v1/waveforms/rockfall", params=query, content=miniseed(counts).content))
    assert len(expected) > 2
    assert masses(post(client, sac(counts), **query)) == pytest.approx(expected, rel=1e-3)
    body = {
        "sampling_rate_hz": 1000,
        "traces": [{"samples": samples.tolist()} for samples in counts.values()],
    }
    assert masses(client.post("/v1/waveforms/rockfall", params=query, json=body)) == pytest.approx(expected)


def test_windows_with_positions_give_the_classical_fits_and_a_bad_one_fails_alone(client, example):
    picked = example.json()[5]
    table = f"start_s,end_s,x_m,y_m,z_m\n{picked['start_s']},{picked['end_s']},39,-0.2,76.5\n500,501,,,"
    good, bad = post(client, [RECORD], stations=STATIONS, windows=File("w", table.encode()), **SOIL).json()
    assert good["mass_kg"] == pytest.approx(picked["mass_kg"])
    assert min(good["body_r2"], good["surface_r2"]) > 0.6
    assert 0 < good["seismic_energy_j"] < 61 * 19.4**2 / 2
    assert (bad["mass_kg"], "record's end" in bad["error"]) == (None, True)


def test_a_dead_and_a_noisy_geophone_cost_only_themselves(client):
    impacts, traces = launch()
    size = len(traces[0].velocity)
    counts = counts_of(traces) | {"G03": np.zeros(size, np.int32), "G09": noise(size) * 3000}
    rows = post(client, [miniseed(counts)], sensitivity=SENSITIVITY, **SOIL).json()
    assert all(
        "G03" in row["warnings"] and "G09" in row["warnings"] and row["channels"] == 12 for row in rows
    )
    assert np.median([row["mass_kg"] or 0 for row in rows]) == pytest.approx(impacts[0].mass_kg, rel=0.35)


@pytest.mark.parametrize("format", ["csv", "json", "geojson", "xlsx"])
def test_a_quiet_seismogram_is_an_empty_table_that_still_warns(client, format):
    record = miniseed({"G1": noise(), "G2": noise(seed=1), "G3": np.zeros(3000, np.int32)})
    reply = post(client, [record], sensitivity=1e9, model="simulated-soil", format=format)
    assert (reply.status_code, reply.headers["x-rows"]) == (200, "0")
    assert "dead" in reply.headers["x-warnings"]


def test_a_preview_is_small_and_keeps_each_peak(client):
    traces = launch()[1]
    answer = post(client, [miniseed(counts_of(traces))], sensitivity=SENSITIVITY, preview=200, **SOIL).json()
    assert answer["rows"][0]["mass_kg"] > 0
    for drawn, trace in zip(answer["traces"], traces, strict=True):
        assert (len(drawn["min_m_s"]), drawn["end_s"]) == (200, trace.end_s)
        assert max(drawn["max_m_s"]) == pytest.approx(trace.velocity.max(), rel=0.01)


@pytest.mark.parametrize(
    ("file", "query", "cause"),
    [
        (RECORD, {"sensitivity": 2e7}, "simulated-soil. To train your own: runout train rockfall"),
        (RECORD, SOIL, "give sensitivity"),
        (RECORD, SOIL | {"sensitivity": 0}, "sensitivity: 0 is not possible"),
        (RECORD, SOIL | {"sensitivity": 2e7, "start_s": 3}, "needs start_s and end_s"),
        (RECORD, SOIL | {"sensitivity": 2e7, "start_s": 3, "end_s": 3.001}, "must last from"),
        (File("cut.mseed", RECORD.content[:5000]), SOIL, '"cut.mseed" is truncated'),
        (File("none.mseed", b""), SOIL, '"none.mseed" is empty'),
        (miniseed({"G1": noise()}, rate_hz=100), SOIL | {"sensitivity": 1e9}, "100 Hz is too slow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_seismogram_that_cannot_be_answered_is_a_recorded_422_with_the_cause(client, file, query, cause):
    reply = post(client, [file], **query)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
    kept = client.get(f"/v1/requests/{reply.headers['x-request-id']}").json()
    assert kept["inputs"]["files"][0]["bytes"] == len(file.content)


def test_windows_that_go_over_the_seismogram_again_and_again_are_refused(client):
    windows = File("w", b"start_s,end_s\n" + b"0,15\n" * 100)
    assert post(client, [RECORD], stations=STATIONS, windows=windows, **SOIL).status_code == 413


def test_real_regional_seismograms_give_one_volume_at_the_events_place(client, shared):
    index = pl.read_csv(shared / "data/seismic/esec/index.csv", infer_schema_length=None).filter(eventid=236)
    stations = File("s", index.drop("distance_km").write_csv().encode())
    files, place = (
        real(shared, "esec/236/*"),
        {"latitude": index["event_lat"][0], "longitude": index["event_lon"][0]},
    )
    assert "distance is not known" in post(client, files, "rockfall-volume", stations).json()["detail"]
    reply = post(
        client, files, "rockfall-volume", stations, format="geojson", rock_density_kg_m3=2000, **place
    )
    [feature] = reply.json()["features"]
    row = feature["properties"]
    assert feature["geometry"]["coordinates"] == [place["longitude"], place["latitude"]]
    assert row["volume_m3_low"] < index["volume_m3"][0] < row["volume_m3_high"]
    assert (row["channels"], row["mass_kg"]) == (5, pytest.approx(2000 * row["volume_m3"]))
    assert "no event stands out" in row["warnings"]


def test_the_command_line_answers_as_the_route_does_for_a_seismogram_and_for_its_features(example, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(app, ["predict", "rockfall", *map(str, arguments)])
        assert result.exit_code == 0, result.output
        return result.stdout

    record = [EXAMPLE / RECORD.name, "--stations", EXAMPLE / STATIONS.name]
    run(*record, "--features-only", "-o", tmp_path / "features.csv")
    for source in (record, [tmp_path / "features.csv"]):
        rows = pl.read_csv(io.StringIO(run(*source, "--model", "simulated-soil")))
        assert rows["mass_kg"].to_list() == pytest.approx(masses(example))


def test_starting_the_server_loads_neither_scipy_nor_obspy():
    script = "import sys, runout.api.app as a; a.create_app(); print({'scipy', 'obspy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
