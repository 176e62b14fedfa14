import polars as pl

from runout.sites.indexer import Indexer
from runout.sites.inputs import latest_inputs
from tests.support.gully import BATCH, CSV
from tests.support.records import with_store
from tests.support.sites import TASK, ask, upload


def read(url, task, site_ids=None):
    ids = None if site_ids is None else pl.Series(site_ids, dtype=pl.String)
    return with_store(url, lambda store: latest_inputs(Indexer(store), task, ids))


def test_a_sites_inputs_are_those_of_its_latest_real_answer(make_client, database_url, catalog):
    api, task = make_client(database_url=database_url), catalog.task(TASK)
    upload(api, [("A", 8, 47, 1), ("B", 9, 46, 2), ("C", 7, 45, 3), ("C", 7, 45, 0.5), ("D", 7, 45, -1)])
    ask(api, site_id="A", basin_area_km2=4)
    ask(api, "?scenario=wet", site_id="B", basin_area_km2=5)
    ask(api, site_id="B", basin_area_km2=-1)
    table = "site_id,basin area (ha),basin_relief_km\nE,57,1.6\n"
    api.post(f"{BATCH}&channel_length_km=2.5", content=table, headers=CSV).raise_for_status()

    found = read(database_url, task)
    assert found.columns == ["site_id", "latitude", "longitude", *(field.name for field in task.inputs)]
    assert found.select("site_id", "longitude", "basin_area_km2").rows() == [
        ("A", 8, 4),
        ("B", 9, 2),
        ("C", 7, 3),
        ("E", None, 0.57),
    ]
    assert found["channel_length_km"][-1] == 2.5
    assert read(database_url, task, ["C", "D", None, "\0", "C"]).equals(found[2])
    assert read(database_url, task, []).equals(found.clear())


def test_a_sites_position_comes_back_exactly_whichever_request_gave_it(api, catalog):
    x = 0.1 + 0.2
    upload(api, [("table", x, 47, 1), ("kept", x, 46, 1), ("moved", 1, 1, 1)])
    ask(api, site_id="single", longitude=x, latitude=45)
    upload(api, [("kept", None, None, 2), ("moved", x, 44, 1), ("moved", None, None, 9)])
    assert read(api.database_url, catalog.task(TASK)).select("site_id", "longitude", "latitude").rows() == [
        ("kept", x, 46),
        ("moved", x, 44),
        ("single", x, 45),
        ("table", x, 47),
    ]


def test_labels_come_back_as_the_task_spells_them(make_client, tmp_path, catalog):
    api, task = make_client(), catalog.task("wave-height")
    label = task.example["water_body"]
    api.post("/v1/batch/wave-height", json=[task.example | {"site_id": "A", "water_body": label.upper()}])
    api.post("/v1/predict/wave-height", json=task.example | {"site_id": "B"})
    found = read(f"sqlite:///{tmp_path}/runout.db", task)
    assert found.select(*task.example).to_dicts() == [task.example] * 2
