import asyncio
import random
from pathlib import Path
from urllib.parse import quote

import jsonschema_rs
import pytest

from runout.service.app import open_store
from runout.settings import Settings
from runout.store.keys import Access, create_key
from tests.support.gully import BATCH, CSV, GULLY, PREDICT
from tests.support.sites import ITEMS, TASK, ask, layer, links, listed, shown, upload


@pytest.fixture
def api(make_client, database_url):
    return make_client(database_url=database_url)


def test_a_site_shows_its_latest_result_at_its_latest_position(api):
    ask(api, site_id="unplaced")
    ask(api, site_id="A", longitude=104, latitude=31)
    moved = upload(api, [("A", 104.5, 31.5, 3), ("B", 10, 46, 1), ("B", None, None, 2.5)])
    assert shown(api) == {"A": (104.5, 31.5, moved), "B": (10, 46, moved)}

    answer = api.post(PREDICT, json=GULLY | {"site_id": "A"}).json()
    assert shown(api)["A"] == (104.5, 31.5, answer["id"])
    for feature in layer(api).values():
        properties = {name: feature["properties"][name] for name in (*answer["outputs"], "evidence", "level")}
        assert properties == pytest.approx(answer["outputs"] | {"evidence": answer["evidence"], "level": 0.9})


def test_an_uncertainty_run_a_what_if_or_another_sites_refusal_leaves_the_layer_alone(api):
    ask(api, site_id="A", longitude=104, latitude=31)
    before = layer(api)
    for fault in (-1, "unread"):
        ask(api, "?scenario=dry", site_id="A", longitude=1, latitude=1, basin_area_km2=fault)
    api.post(f"/v1/uncertainty/{TASK}", json=GULLY | {"site_id": "A", "basin_area_km2": -1})
    upload(api, [("D", 2, 2, -1), ("B", 2, 95, 1), ("C" * 4000, 2, 2, 1), (None, None, None, 1)])
    ranged = GULLY | {"site_id": "A", "longitude": 5, "latitude": 5, "basin_area_km2": {"min": 2, "max": 3}}
    run = api.post(f"/v1/uncertainty/{TASK}", json=ranged).raise_for_status().json()["id"]
    assert listed(api, site_id="A")[0]["id"] == run
    assert len(listed(api, site_id="A", what_if=False)) == 1
    wet = ask(api, "?scenario=wet", site_id="A", longitude=3, latitude=3)
    wet_table = upload(api, [("B", 4, 4, 1)], "&scenario=wet")

    assert layer(api) == before
    assert api.get(f"/ogc/collections/{TASK}").json()["extent"]["spatial"]["bbox"] == [[104, 31, 104, 31]]
    assert shown(api, scenario="wet", limit=1) == {"A": (3, 3, wet), "B": (4, 4, wet_table)}
    assert shown(api, scenario="dry") == {}
    collections = api.get(links(api.get("/ogc?scenario=wet").json())["data"]).json()["collections"]
    [own] = [collection for collection in collections if collection["id"] == TASK]
    assert own["extent"]["spatial"]["bbox"] == [[3, 3, 4, 4]]
    assert api.get(links(own)["items"]).json()["numberMatched"] == 2


def test_a_site_without_an_id_is_known_by_its_position(api):
    first = ask(api, longitude=-70.5, latitude=-33)
    second = upload(api, [(None, -70.5, -33.0, 2), (None, 0, 0, 2)])
    assert shown(api) == {"33S_70.5W": (-70.5, -33, second), "0N_0E": (0, 0, second)}
    assert [row["id"] for row in listed(api, site_id="33S_70.5W")] == [second, first]


def test_any_id_can_be_paged_past_fetched_and_followed(api):
    names = ["007", "7", "a/b", "/a/", "北川 #1?", "100%", "%2F", "<b>B</b>", "a+b&c=d", "two\nlines"]
    for name in names:
        ask(api, site_id=name, longitude=8, latitude=47)
    assert set(layer(api, limit=1)) == set(names)
    for name in names:
        assert [row["site_id"] for row in listed(api, site_id=name)] == [name]
    # The test client decodes a path twice. tests/clients fetches such an id from a real server.
    for name in set(names) - {"%2F"}:
        feature = api.get(f"{ITEMS}/{quote(name, safe='')}").json()
        assert feature["id"] == name
        assert api.get(links(feature)["self"]).json() == feature
    assert api.get(f"{ITEMS}/nowhere").status_code == api.get(f"{ITEMS}/%00").status_code == 404


def test_a_box_holds_exactly_its_sites_also_across_the_antimeridian(api):
    draw = random.Random(1)
    places = {f"s{n}": (draw.randint(-36, 36) * 5, draw.randint(-18, 18) * 5) for n in range(400)}
    places |= {"west": (-180, -90), "east": (180, 90), "middle": (0, 0)}
    upload(api, [(name, *place, 1) for name, place in places.items()])
    boxes = [
        (-180, -90, 180, 90),
        (170, -90, -170, 90),
        (5, -30, 0, 30),
        (0, 0, 0, 0),
        (-45, -20, 60, 35),
        (1, 1, 2, 2),
    ]
    for west, south, east, north in boxes:
        expected = {
            name
            for name, (x, y) in places.items()
            if south <= y <= north and (west <= x <= east if west <= east else x >= west or x <= east)
        }
        assert set(layer(api, bbox=f"{west},{south},{east},{north}", limit=37)) == expected
    assert layer(api, bbox="170,-90,190,90") == layer(api, bbox="170,-90,0,-170,90,9000")
    assert set(layer(api, bbox="-400,-100,400,100", limit=10**9)) == set(places)


def test_datetime_selects_by_the_time_of_the_latest_result(api):
    for name in "ABCA":
        ask(api, site_id=name, longitude=8, latitude=47)
    time = layer(api)["C"]["properties"]["received_at"]
    assert set(layer(api, datetime=time)) == {"C"}
    assert set(layer(api, datetime=f"{time}/..")) == {"C", "A"}
    assert set(layer(api, datetime=f"/{time}")) == {"B", "C"}
    assert set(layer(api, datetime="2020-01-01/2020-12-31")) == set()


def test_the_open_ends_that_qgis_sends_are_taken(api):
    ask(api, site_id="A", longitude=8, latitude=47)
    for period in ("0000-01-01T00:00:00Z/9999-12-31T23:59:59Z", "0000-01-01T00:00:00.000+08:00/.."):
        assert set(layer(api, datetime=period)) == {"A"}
    assert layer(api, datetime="0000-01-01T00:00:00Z/2020-01-01T00:00:00Z") == {}


def test_options_says_that_a_layer_is_read_only(client):
    for path in ("/ogc", f"/ogc/collections/{TASK}", ITEMS, f"{ITEMS}/a/b"):
        response = client.options(path)
        assert (response.status_code, response.headers["Allow"]) == (200, "GET, HEAD, OPTIONS")


def test_every_page_counts_all_the_matches(api):
    upload(api, [(name, 8, 47, 1) for name in "ABC"] + [("far", 9, 47, 1)])
    first = api.get(f"{ITEMS}?limit=2&bbox=7,46,8,48").json()
    second = api.get(links(first)["next"]).json()
    assert [(page["numberReturned"], page["numberMatched"]) for page in (first, second)] == [(2, 3), (1, 3)]
    assert api.get(f"{ITEMS}?limit=1").json()["numberMatched"] == 4
    assert api.get(f"{ITEMS}?limit=1&datetime=2020-01-01/..").json()["numberMatched"] == 4


@pytest.mark.parametrize("name", ["offset", "startindex"])
def test_a_layer_can_be_paged_by_offset(api, name):
    upload(api, [(f"s{n}", (175, -175, 0)[n % 3], 47, 1) for n in range(11)])
    box = {"bbox": "170,0,-170,50"}
    every = list(layer(api, **box))
    pages = [api.get(ITEMS, params=box | {"limit": 3, name: start}).json() for start in (0, 3, 6, 9)]
    assert [feature["id"] for page in pages for feature in page["features"]] == every
    assert {page["numberMatched"] for page in pages} == {8}
    assert list(layer(api, **box, **{name: 3}, limit=2)) == every[3:]
    assert name in api.get("/ogc/api").json()["components"]["parameters"]


@pytest.mark.parametrize("rains", [(5, 60, 2), (60, 5, 2), (2, 5, 60)])
def test_a_basin_with_several_storms_in_one_table_shows_the_worst(api, catalog, rains):
    task = catalog.task("risk-grade-postfire")
    [rain] = [name for name in task.example if name.endswith("_mm_h")]
    site = {"site_id": "G-06", "latitude": 34, "longitude": -118}
    rows = [task.example | site | {rain: each} for each in rains]
    answers = api.post(f"/v1/batch/{task.name}?format=json", json=rows).json()
    properties = api.get(f"/ogc/collections/{task.name}/items/G-06").json()["properties"]
    assert properties["debris_flow_probability"] == answers[rains.index(60)]["debris_flow_probability"]


def test_the_worst_row_is_shown_at_its_own_position_until_a_later_request(api):
    table = upload(api, [("A", 1, 1, 1), ("A ", 2, 2, 9), ("A", 3, 3, 2)])
    assert shown(api) == {"A": (2, 2, table)}
    milder = ask(api, site_id=" A", basin_area_km2=1)
    assert shown(api) == {"A": (2, 2, milder)}
    assert len(listed(api, site_id="A ")) == 4


def refuse_whole_table(api):
    table = "site_id,basin_area_km2,basin_relief_km,channel_length_km\nA,-9999,1.6,2.06\n"
    response = api.post(BATCH, content=table, headers=CSV)
    assert response.status_code == 422
    return response.headers["X-Request-Id"]


REFUSALS = {
    "impossible": lambda api: ask(api, site_id="A", longitude=1, latitude=1, basin_area_km2=-9999),
    "null": lambda api: ask(api, site_id="A", basin_area_km2=None),
    "nan": lambda api: api.post(PREDICT, content='{"site_id":"A","basin_area_km2":NaN}').headers[
        "X-Request-Id"
    ],
    "row": lambda api: upload(api, [("A", 1, 1, -9999), ("other", None, None, 1)]),
    "every row": refuse_whole_table,
    "unread table": lambda api: api.post(f"{BATCH}&site_id=A", content="a\n1\n").headers["X-Request-Id"],
}


@pytest.mark.parametrize("refuse", REFUSALS.values(), ids=REFUSALS)
def test_a_site_whose_newest_row_was_refused_is_marked_until_it_is_answered(api, refuse):
    calm = ask(api, site_id="A", longitude=8, latitude=47)
    before = layer(api)["A"]["properties"]
    assert (before["status"], before["error"]) == ("in_range", None)

    refused = refuse(api)
    marked = layer(api)["A"]["properties"]
    assert shown(api) == {"A": (8, 47, calm)}
    assert (marked["status"], marked["refused_request_id"]) == ("refused", refused)
    assert marked["volume_m3"] == before["volume_m3"]
    assert "basin_area_km2" in marked["error"]
    assert set(layer(api, datetime=f"{marked['refused_at']}/..")) == {"A"}
    for query in ({}, {"site_id": "A"}, {"task": TASK}):
        [row] = listed(api, status="refused", **query)
        assert (row["id"], row["site_id"], row["error"]) == (refused, "A", marked["error"])

    ask(api, site_id="A", basin_area_km2=900)
    cleared = layer(api)["A"]["properties"]
    assert (cleared["status"], cleared["error"], cleared["refused_at"]) == ("out_of_range", None, None)


def test_a_refused_row_is_not_hidden_by_the_sites_other_rows(api):
    table = upload(api, [("A", 8, 47, -9999), ("A", 8, 47, 1)])
    properties = layer(api)["A"]["properties"]
    assert (properties["status"], properties["request_id"]) == ("refused", table)
    assert properties["error"].startswith("Row 2")
    assert properties["volume_m3"] > 0


def test_a_refusal_marks_a_site_that_is_known_by_its_position(api):
    upload(api, [(None, 8, 47, 1), (None, 9, 47, 1), (None, 10, 47, 1)])
    upload(api, [(None, 8, 47, -9999), (None, 10, 47, 1)])
    ask(api, longitude=9, latitude=47, basin_area_km2=-9999)
    assert [site["properties"]["status"] for site in layer(api).values()] == [
        "refused",
        "refused",
        "in_range",
    ]


def test_every_task_is_a_layer_whose_features_follow_its_schema(make_client, catalog):
    api, mapped = make_client(), 0
    for name, task in catalog.tasks.items():
        collection = api.get(f"/ogc/collections/{name}").json()
        model = next(iter(catalog.models(task)), "")
        answer = api.post(
            f"/v1/predict/{name}?model={model}", json=task.example | {"latitude": 1, "longitude": 2}
        )
        if answer.is_success:
            [feature] = api.get(links(collection)["items"]).json()["features"]
            schema = api.get(f"/ogc/collections/{name}/schema").json()
            assert ["geometry", *feature["properties"]] == list(schema["properties"])
            jsonschema_rs.validate(schema, {k: v for k, v in feature["properties"].items() if v is not None})
            assert feature["properties"].items() >= answer.json()["outputs"].items()
            mapped += 1
    assert mapped > 1


def test_links_are_right_behind_a_proxy_with_a_prefix(behind_proxy):
    api, public = behind_proxy, "https://maps.example.org/hazards"
    upload(api, [("A", 8, 47, 1), ("B", 8, 47, 1)])
    ask(api)
    waiting, seen = ["/ogc", f"{ITEMS}?limit=1", f"{ITEMS}/A"], set()
    while waiting:
        seen.add(path := waiting.pop())
        response = api.get(path)
        assert response.status_code == 200, path
        document = response.json() if path != "/docs" else {}
        for part in (document, *document.get("collections", ())):
            for link in part.get("links", ()):
                assert link["href"].startswith(f"{public}/")
                waiting += {link["href"].removeprefix(public)} - seen
    assert any("cursor=" in path for path in seen)
    assert api.get("/ogc/api").json()["servers"] == [{"url": f"{public}/ogc"}]
    assert api.get("/v1/requests?limit=1").links["next"]["url"].startswith(f"{public}/v1/requests?limit=1&")


@pytest.fixture
def behind_proxy(make_client, tmp_path):
    async def create():
        async with (
            open_store(Settings(database_url=f"sqlite:///{tmp_path}/runout.db")) as store,
            store.connect() as connection,
        ):
            return await create_key(connection, "gis", Access.READ_WRITE)

    key = asyncio.run(create())
    api = make_client()
    api.headers.update(
        {
            "X-API-Key": key,
            "X-Forwarded-Proto": "https",
            "X-Forwarded-Host": "maps.example.org",
            "X-Forwarded-Prefix": "/hazards",
        }
    )
    return api


@pytest.mark.parametrize(
    "query",
    [
        "bbox=1,2,3",
        "bbox=a,b,c,d",
        "bbox=0,10,1,5",
        "bbox=nan,0,1,1",
        "bbox=31,104,32,105",
        "bbox=2600000,1200000,2700000,1300000",
        "datetime=today",
        "datetime=2026-03-02/2026-03-01",
        "limit=0",
        "offset=-1",
        "startindex=2&offset=1",
        "startindex=99999999999999999999",
        "cursor=x",
        "cursor=%E5%8C%97",
        "f=html",
        "scenari=wet",
    ],
)
def test_a_bad_parameter_is_refused_by_name(client, query):
    response = client.get(f"{ITEMS}?{query}")
    assert response.status_code == 400
    assert response.json()["detail"].startswith(query.partition("=")[0])


def test_a_seismogram_maps_its_hardest_impact(make_client):
    api, folder = make_client(), Path(__file__).parents[3] / "examples" / "rockfall-simulated"
    files = {
        "file": (folder / "simulated-block-1.mseed").read_bytes(),
        "stations": (folder / "stations.csv").read_bytes(),
    }
    query = {
        "model": "simulated-soil",
        "site_id": "gully",
        "latitude": 44.4,
        "longitude": 6.7,
        "format": "json",
    }
    response = api.post("/v1/waveforms/rockfall", params=query, files=files)
    assert response.status_code == 200, response.text
    impacts = response.json()
    assert len(impacts) > 1
    history = listed(api, site_id="gully", order="oldest")
    assert [row["start_s"] for row in history] == [impact["start_s"] for impact in impacts]
    properties = api.get("/ogc/collections/rockfall/items/gully").json()["properties"]
    assert properties["kinetic_energy_kj"] == max(impact["kinetic_energy_kj"] or 0 for impact in impacts)
    assert properties["evidence"] == "simulated"


def test_a_conversion_of_units_is_not_repeated_on_each_site(make_client):
    api = make_client()
    table = "site_id,lat,lon,Basin area (ha),basin_relief_km,channel_length_km\nA,31,104,250,1.6,2.06\n"
    request = api.post(BATCH, content=table, headers=CSV).headers["X-Request-Id"]
    assert "converted from ha" in api.get(f"/v1/requests/{request}").text
    assert layer(api)["A"]["properties"]["warnings"] is None
