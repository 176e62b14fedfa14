"""A database that users made with an earlier release still opens whole.

`stored_database` is the dump of one that release 0.1.0 wrote from made-up gullies, with what it then replied.
Never make it again to mend a failure here: users cannot. A new schema adds a dump beside this one.
"""

import csv
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored_database")
ANSWERS = json.loads((STORED / "answers.json").read_text())
TASK = "debris-flow-volume"


@pytest.fixture
def stored(make_client, tmp_path):
    with closing(sqlite3.connect(tmp_path / "runout.db")) as connection:
        connection.executescript((STORED / "0001.sql").read_text())
    return make_client()


def holds(now, then):
    """A later release may add to a row."""
    return len(now) == len(then) and all(
        old.items() <= new.items() for new, old in zip(now, then, strict=True)
    )


def test_every_answer_and_history_comes_back_as_it_was(stored):
    for path, then in ANSWERS["replies"].items():
        now = stored.get(path)
        assert now.status_code == then["status"]
        if path.endswith("/result"):
            assert now.text == then["text"]
        else:
            assert holds(*(list(csv.DictReader(io.StringIO(text))) for text in (now.text, then["text"])))


def test_its_map_is_as_it_was_and_takes_new_sites(stored, catalog):
    def sites():
        return [
            site["properties"] for site in stored.get(f"/ogc/collections/{TASK}/items").json()["features"]
        ]

    assert holds(sites(), [site["properties"] for site in ANSWERS["features"]])
    new = {"site_id": "010", "latitude": 31.6, "longitude": 104.2}
    stored.post(f"/v1/predict/{TASK}", json=catalog.task(TASK).example | new).raise_for_status()
    assert {site["site_id"] for site in sites()} == {"007", "009", "010"}
