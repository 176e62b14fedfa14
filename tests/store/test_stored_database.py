"""A database that users made with an earlier release still opens whole.

`stored_database` is the dump of one that release 0.1.0 wrote from made-up gullies, with what it then replied.
`0001-misindexed.sql` is another by that release, of made-up basins that it mapped wrongly.
Never make either again to mend a failure here: users cannot. A new schema adds a dump beside them.
"""

import csv
import io
import json

import pytest
from sqlalchemy import text

from runout.store.record import RELEASE
from tests.support.records import with_store
from tests.support.released import STORED, restore
from tests.support.sites import ask, listed

ANSWERS = json.loads((STORED / "answers.json").read_text())
TASK = "debris-flow-volume"


@pytest.fixture
def stored(make_client, database_url):
    restore(database_url)
    return make_client(database_url=database_url)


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


def test_a_site_keeps_its_position_though_the_request_that_gave_it_was_pruned(make_client, database_url):
    async def prune(store):
        async with store.connect() as connection:
            placed_by = await connection.scalar(text("SELECT placed_by FROM sites WHERE site_id = 'frozen'"))
            await connection.execute(text(f"DELETE FROM requests WHERE id = '{placed_by}'"))
            await connection.execute(
                text("UPDATE sites SET site_id = ' frozen\u3000' WHERE site_id = 'frozen'")
            )

    restore(database_url, "0001-misindexed.sql")
    with_store(database_url, prune, migrate=False)
    site = (
        make_client(database_url=database_url).get("/ogc/collections/risk-grade-postfire/items/frozen").json()
    )
    assert site["geometry"]["coordinates"] == [-118.5, 34.0]
    assert site["properties"]["debris_flow_probability"] > 0


def test_a_site_whose_latest_answer_was_pruned_does_not_return_with_older_inputs(
    make_client, database_url, catalog
):
    task = "risk-grade-postfire"

    async def prune(store):
        # The earlier release's pruning deleted a site with its latest answer, and left its earlier rows.
        async with store.connect() as connection:
            await connection.execute(text("DELETE FROM sites WHERE site_id IN ('storms', 'G-06 ')"))

    def forecast():
        rows = api.post(f"/v1/forecast/{task}?rain_intensity_15min_mm_h=20&format=json").json()
        return {row["site_id"]: row["mean_dnbr"] for row in rows}

    restore(database_url, "0001-misindexed.sql")
    with_store(database_url, prune, migrate=False)
    api = make_client(database_url=database_url)
    assert set(forecast()) == {"G-06", "gauge", "mute", "frozen", "mended"}
    assert len(listed(api, site_id="storms")) == 3
    again = catalog.task(task).example | {"site_id": "storms", "mean_dnbr": 800}
    api.post(f"/v1/predict/{task}", json=again).raise_for_status()
    assert forecast()["storms"] == 800


def test_a_site_that_was_only_ever_refused_is_not_taken_for_a_pruned_one(stored):
    [refusal] = [row for row in listed(stored, status="refused") if row["site_id"] == "008"]
    assert refusal["error"]
    assert stored.delete("/v1/sites/008").json()[0]["kind"] == "retirement"


def test_every_record_names_the_release_that_answered(stored):
    new = ask(stored, site_id="007")
    for rows in (listed(stored), listed(stored, site_id="007")):
        assert [row["release"] for row in rows] == [RELEASE] + ["0.1.0"] * (len(rows) - 1)
    assert stored.get(f"/v1/requests/{new}").json()["release"] == RELEASE
    assert stored.get(f"/v1/requests/{rows[-1]['id']}").json()["release"] == "0.1.0"


def test_sites_that_an_earlier_release_mapped_wrongly_are_put_right(make_client, database_url, catalog):
    restore(database_url, "0001-misindexed.sql")
    api = make_client(database_url=database_url)
    features = api.get("/ogc/collections/risk-grade-postfire/items").json()["features"]
    sites = {feature["id"]: feature["properties"] for feature in features}
    assert set(sites) == {"storms", "G-06", "gauge", "mute", "frozen", "mended"}
    # The worst of three storms; a later row for "G-06 "; and a request that came after one from a fast clock.
    assert {name for name, site in sites.items() if site["debris_flow_probability"] > 0.5} == {
        "storms",
        "G-06",
        "frozen",
    }
    assert {name for name, site in sites.items() if site["error"]} == {"gauge", "mute"}
    assert [row["site_id"] for row in listed(api, status="refused")] == ["mute", "gauge", "mended"]
    assert len(listed(api, site_id="G-06")) == 2

    # Outputs that a task has gained since are null.
    dam = api.get("/ogc/collections/wave-height/items/dam").json()["properties"]
    [row] = listed(api, site_id="dam")
    assert dam["wave_height_m"] == row["wave_height_m"] > 0
    assert set(catalog.task("wave-height").output_columns) <= set(dam) & set(row)
