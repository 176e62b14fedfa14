import numpy as np
import polars as pl

from tests.support.tables import post

ROWS = 2000
_RANDOM = np.random.default_rng(0)
_SPANS = {
    "latitude": (30, 33, 5),
    "longitude": (102, 105, 5),
    "basin_area_km2": (1, 8, 2),
    "basin_relief_km": (0.8, 1.8, 2),
    "channel_length_km": (1.5, 4, 2),
}
SURVEY = (
    pl.DataFrame(
        {name: _RANDOM.uniform(low, high, ROWS).round(digits) for name, (low, high, digits) in _SPANS.items()}
    )
    .with_row_index("site_id")
    .write_csv()
)
GZIP = {"Accept-Encoding": "gzip"}


def test_a_located_row_is_sent_in_under_90_bytes_only_to_callers_that_accept_gzip(client):
    packed = post(client, SURVEY, GZIP, format="csv")
    plain = post(client, SURVEY, {"Accept-Encoding": "identity"}, format="csv")
    assert packed.content == plain.content
    assert packed.num_bytes_downloaded < 90 * ROWS < plain.num_bytes_downloaded
    assert "Accept-Encoding" in packed.headers["Vary"]


def test_single_predictions_and_packed_formats_are_left_alone(client):
    example = client.get("/v1/tasks/wave-height").json()["example"]
    single = client.post("/v1/predict/wave-height", json=example, headers=GZIP)
    for reply in (single, post(client, SURVEY, GZIP, format="parquet")):
        assert reply.status_code == 200
        assert "Content-Encoding" not in reply.headers


def test_a_caller_that_rules_out_gzip_gets_none(client):
    for accepted, encoding in (("gzip;q=0", None), ("br, gzip; q=0.0, *", None), ("br, GZIP;q=0.5", "gzip")):
        reply = client.get("/v1/tasks/wave-height", headers={"Accept-Encoding": accepted})
        assert (reply.headers.get("Content-Encoding"), reply.json()["name"]) == (encoding, "wave-height")


def test_an_answer_sent_in_many_pieces_unpacks_whole(client, monkeypatch):
    plain = post(client, SURVEY, {"Accept-Encoding": "identity"}, format="csv")
    monkeypatch.setattr("runout.tables.temporary._PIECE_BYTES", 100_000)
    packed = post(client, SURVEY, GZIP, format="csv")
    assert packed.headers["Content-Encoding"] == "gzip"
    assert packed.content == plain.content
