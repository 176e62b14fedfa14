"""Withdrawing a request, and retiring a site."""

from datetime import UTC, datetime
from random import Random

from runout.service.history import prune
from runout.sites import results, withdrawal
from runout.store.keys import Access, create_key
from tests.support.records import with_store
from tests.support.sites import TASK, ask, forecast, layer, listed, shown, upload


def withdraw(api, request):
    return api.delete(f"/v1/requests/{request}").raise_for_status().json()


def test_a_withdrawn_upload_leaves_the_map_and_histories_as_they_were(api, monkeypatch):
    monkeypatch.setattr(withdrawal, "_ROWS_PER_STEP", 2)
    upload(api, [("A", 8, 47, 3), ("A", 8.5, 47, 1), ("B", 9, 46, 1), ("C", 7, 45, 1), ("D", 7, 44, 1)])
    for _ in range(10):
        ask(api, site_id="A")
    ask(api, site_id="B", basin_area_km2=-1)
    forecast(api, [("C", -2, 9), ("C", -1, 1)])

    def state():
        extent = api.get(f"/ogc/collections/{TASK}").json()["extent"]
        return (
            layer(api),
            layer(api, stale="true"),
            listed(api, site_id="A"),
            listed(api, site_id="E"),
            extent,
        )

    before = state()
    wrong = upload(api, [*((site, 47, 8, 50) for site in "ABCE"), ("D", 47, 8, -1)])
    assert state() != before
    reply = withdraw(api, wrong)
    assert state() == before
    assert withdraw(api, wrong) == reply
    assert reply["withdrawn_at"] > reply["received_at"][:19]
    assert [row["withdrawn_at"] for row in listed(api, limit=2)] == [reply["withdrawn_at"], None]
    assert api.get(f"/v1/requests/{wrong}").json()["withdrawn_at"] == reply["withdrawn_at"]
    assert api.get(f"/v1/requests/{wrong}/result").text.count("\n") == 6
    assert api.delete("/v1/requests/nothing").status_code == 404


def test_withdrawing_in_any_order_gives_the_map_of_the_requests_that_are_left(api):
    random, requests = Random(0), []

    def row():
        position = random.choice([(None, None), (random.randint(1, 99), 5)])
        return (
            random.choice("ABCD"),
            *position,
            random.choice([-1, random.randint(1, 99), random.randint(1, 99)]),
        )

    def send(rows, scenario):
        if len(rows) > 1:
            return upload(api, [*rows, ("Z", 1, 1, 1)], f"&scenario={scenario}")
        inputs = zip(("site_id", "longitude", "latitude", "basin_area_km2"), rows[0], strict=True)
        return ask(api, f"?scenario={scenario}", **dict(inputs))

    def seen(scenario):
        features = layer(api, scenario=scenario).items()
        return {
            site: (f["geometry"], f["properties"]["volume_m3"], f["properties"]["status"])
            for site, f in features
        }

    for _ in range(16):
        rows = [row() for _ in range(random.choice([1, 4]))]
        requests.append((send(rows, "all"), rows))
    for turn in range(3):
        layer(api)
        for request, _ in (gone := [requests[-1], *random.sample(requests[:-1], 3)]):
            withdraw(api, request)
        requests = [each for each in requests if each not in gone]
        for _, rows in requests:
            send(rows, turn)
        assert seen("all") == seen(turn) != {}


def test_forecasts_fall_back_and_go_with_the_only_survey_of_their_site(api):
    first = upload(api, [("A", 8, 47, 1)])
    wrong = upload(api, [("A", 47, 8, 1), ("B", 46, 9, 1)])
    earlier, later = (forecast(api, [("A", 3, area), ("B", 3, area)]) for area in (2, 3))
    withdraw(api, later)
    assert shown(api) == {"A": (47, 8, earlier), "B": (46, 9, earlier)}
    withdraw(api, wrong)
    assert shown(api) == {"A": (8, 47, earlier)}
    assert api.post(f"/v1/forecast/{TASK}?format=json&scenario=check").json()[0]["longitude"] == 8
    withdraw(api, earlier)
    assert shown(api) == {"A": (8, 47, first)}


def test_a_withdrawn_position_never_returns_from_a_forecast_that_repeated_it(api):
    ask(api, site_id="A")
    wrong = ask(api, site_id="A", longitude=50, latitude=50)
    forecast(api, [("A", 3, 1)])
    assert shown(api)["A"][:2] == (50, 50)
    withdraw(api, wrong)
    assert layer(api) == {}
    withdraw(api, ask(api, site_id="A"))
    assert layer(api) == {}


def test_a_site_falls_back_to_the_worst_row_of_a_table_that_is_read_in_parts(api, monkeypatch):
    monkeypatch.setattr(results, "_ROWS_PER_READ", 7)
    upload(api, [("A", 8, 47, 1 + row * 7 % 50) for row in range(50)])
    before = layer(api)
    request = ask(api, site_id="A")
    assert layer(api) != before
    withdraw(api, request)
    assert layer(api) == before


def test_a_withdrawn_forecast_leaves_no_mark_of_an_unknown_site(api):
    upload(api, [("A", 8, 47, 1), ("typo", 8, 47, -1)])
    request = forecast(api, [("A", 3, 1), ("typo", 3, 1)])
    assert [*layer(api, status="refused")] == ["typo"]
    withdraw(api, request)
    assert layer(api, status="refused") == {}


def test_a_retired_site_stays_off_the_map_until_it_is_answered_again(api):
    upload(api, [("a/b", 8, 47, 1), ("B", 9, 46, 1)])
    upload(api, [("a/b", 8, 47, 2)], "&scenario=wet")
    assert api.delete("/v1/sites/a%2Fb?task=wave-height").status_code == 404
    records = {each["scenario"]: each["id"] for each in api.delete("/v1/sites/a%2Fb").json()}
    assert (set(layer(api)), set(layer(api, scenario="wet"))) == ({"B"}, set())
    assert [row["kind"] for row in listed(api, site_id="a/b", what_if=False)] == ["retirement", "batch"]
    assert api.delete("/v1/sites/a%2Fb").json() == []
    assert api.post(f"/v1/forecast/{TASK}").headers["X-Rows"] == "1"
    forecast(api, [("a/b", 3, 1)])
    assert layer(api, status="refused") == {}

    answer = ask(api, site_id="a/b")
    assert shown(api)["a/b"] == (8, 47, answer)
    withdraw(api, answer)
    assert set(layer(api)) == {"B"}
    withdraw(api, records[None])
    assert set(layer(api)) == {"a/b", "B"}


def test_pruning_keeps_what_forecasts_need_and_not_what_left_the_map(api):
    survey = upload(api, [("A", 8, 47, 1), ("unplaced", None, None, 1)])
    unplaced = ask(api, site_id="unplaced")
    forecast(api, [("A", 3, 1)])
    latest = forecast(api, [("A", 3, 2), ("unplaced", 3, 2)])
    withdraw(api, upload(api, [("A", 47, 8, 1)]))
    ask(api, site_id="retired", longitude=1, latitude=1)
    api.delete("/v1/sites/retired").raise_for_status()
    before, end = layer(api), datetime.now(UTC).replace(year=3000)
    with_store(api.database_url, lambda store: prune(store, end, keep_maps=True, delete=True))
    assert [row["id"] for row in listed(api)] == [latest, unplaced, survey]
    assert layer(api) == before


def test_only_a_full_key_corrects_the_map_and_the_record_names_it(make_client, tmp_path):
    async def keys(store):
        async with store.connect() as connection:
            return [
                await create_key(connection, *key)
                for key in (("ana", Access.READ_WRITE), ("wall", Access.READ_ONLY))
            ]

    full, viewer = with_store(f"sqlite:///{tmp_path}/runout.db", keys)
    api = make_client(cors_origins=["https://dashboard.example"])
    api.headers["X-API-Key"] = full
    request = ask(api, site_id="A", longitude=8, latitude=47)
    for path in (f"/v1/requests/{request}", "/v1/sites/A"):
        assert api.delete(path, headers={"X-API-Key": viewer}).status_code == 403
        asking = {"Origin": "https://dashboard.example", "Access-Control-Request-Method": "DELETE"}
        assert api.options(path, headers=asking).status_code == 200
    assert set(layer(api)) == {"A"}
    assert api.delete("/v1/sites/A").json()[0]["key_name"] == "ana"
    assert withdraw(api, request)["withdrawn_by"] == listed(api, kind="predict")[0]["withdrawn_by"] == "ana"
