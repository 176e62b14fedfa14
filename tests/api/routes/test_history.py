import csv
from datetime import UTC, datetime, timedelta, timezone
from itertools import chain

import pytest

from runout.store import history
from tests.support.gully import BATCH, CSV, GULLY, PREDICT
from tests.support.sites import TASK, ask, listed, upload


@pytest.fixture
def api(make_client, database_url):
    return make_client(database_url=database_url)


def ids(api, **query):
    return [row["id"] for row in listed(api, **query)]


def test_each_filter_selects_its_requests_newest_first(api, catalog):
    plain = ask(api, site_id="007")
    equation = ask(api, "?model=beichuan-power", landslide_deposit_m3=2e6)
    refused = ask(api, site_id="007", basin_area_km2=-1)
    what_if = ask(api, "?scenario=wet", site_id="007")
    other = api.post("/v1/predict/risk-grade", json=catalog.task("risk-grade").example | {"site_id": "007"})
    other = other.json()["id"]

    assert ids(api) == [other, what_if, refused, equation, plain]
    assert ids(api, order="oldest", limit=2) == [plain, equation]
    assert ids(api, task="risk-grade") == [other]
    assert ids(api, model="beichuan-power") == [equation]
    assert ids(api, status=422) == ids(api, status="refused") == [refused]
    assert ids(api, status=200, task=TASK) == [what_if, equation, plain]
    assert ids(api, scenario="wet") == ids(api, what_if=True) == [what_if]
    assert ids(api, site_id="007") == [other, what_if, refused, plain]
    assert ids(api, site_id="007", task=TASK, status=200, what_if=False) == [plain]
    assert ids(api, site_id="7") == ids(api, kind="batch") == []


def test_rows_are_flat_and_alike_with_inputs_and_outputs_as_columns(api):
    answer = api.post(PREDICT, json=GULLY | {"site_id": "A", "basin_area_km2": 900}).json()
    ask(api, site_id="A", basin_area_km2=-1)
    for query in ({"task": TASK}, {"site_id": "A"}):
        refused, answered = listed(api, **query)
        assert list(refused) == list(answered)
        assert not any(isinstance(value, dict | list) for value in answered.values())
        assert answered.items() >= (answer["outputs"] | {"basin_area_km2": 900, "in_range": False}).items()
        assert answer["warnings"][0]["message"] in answered["warnings"]
        assert "basin_area_km2" in refused["error"]
        assert refused["volume_m3"] is None
    assert "volume_m3" not in listed(api)[0]


@pytest.mark.parametrize("query", ["", "&site_id=a/b", "&order=oldest"])
def test_paging_gives_each_request_once_while_more_arrive(api, query):
    before = [ask(api, site_id="a/b") for _ in range(7)]
    seen, url = [], f"/v1/requests?limit=3{query}"
    while url:
        response = api.get(url)
        seen += [row["id"] for row in response.json()]
        url = response.links.get("next", {}).get("url")
        ask(api, site_id="a/b")
    assert len(seen) == len(set(seen))
    assert seen[:7] == (before if "oldest" in query else before[::-1])


def test_a_time_is_read_in_each_form_and_both_ends_are_included(api):
    asked = [ask(api) for _ in range(3)]
    middle = datetime.fromisoformat(listed(api)[1]["received_at"])
    assert abs(datetime.now(UTC) - middle) < timedelta(minutes=1)
    chengdu = middle.astimezone(timezone(timedelta(hours=8))).isoformat()
    for form in (middle.isoformat(), chengdu, chengdu.replace("+", " "), round(middle.timestamp() * 1000)):
        assert ids(api, since=form, until=form) == [asked[1]]
    assert ids(api, since=chengdu) == asked[:0:-1]
    assert ids(api, until=chengdu) == asked[1::-1]
    assert asked[1] in ids(api, since=middle.date(), until=middle.date())
    assert ids(api, since="0001-01-01", until="9999-12-31") == asked[::-1]


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("site=A", "site_id"),
        ("since=yesterday", "since"),
        ("since=2026", "since"),
        ("until=2026-02-30", "until"),
        ("since=2026-03-02&until=2026-03-01", "ends before"),
        ("limit=0", "limit"),
        ("status=ok", "status"),
        ("cursor=abc", "cursor"),
        ("site_id=%00", "NUL"),
        ("task=a&task=b", "twice"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(client, query, named):
    response = client.get(f"/v1/requests?{query}")
    assert response.status_code == 422
    assert named in response.json()["detail"]


def test_a_misspelt_task_is_not_an_empty_history(client):
    assert TASK in client.get("/v1/requests?task=debris").json()["detail"]


def test_a_site_has_its_results_from_single_requests_and_tables_alike(api):
    single = api.post(PREDICT, json=GULLY | {"site_id": "007"}).json()
    table = "Site ID,Basin area (ha),basin_relief_km\n7,1,1\n007,250,1.6\n007,-1,1\n"
    batch = api.post(f"{BATCH}&channel_length_km=2.06", content=table, headers=CSV).headers["X-Request-Id"]

    failed, scored, alone = listed(api, site_id="007")
    assert [(row["id"], row["row"]) for row in (failed, scored, alone)] == [
        (batch, 4),
        (batch, 3),
        (single["id"], None),
    ]
    for name in (*GULLY, *single["outputs"], "in_range", "level", "evidence", "model", "site_id", "error"):
        assert scored[name] == pytest.approx(alone[name]), name
    assert failed["error"].startswith("Row 4")
    assert failed["volume_m3"] is None
    assert ids(api, kind="batch") == [batch]

    first = api.get("/v1/requests?site_id=007&limit=1")
    assert api.get(first.links["next"]["url"]).json() == [scored]


def test_csv_holds_the_same_rows_and_no_formula(api):
    ask(api, "?scenario=@wet", site_id='=HYPERLINK("x"),\n北川', basin_area_km2=3)
    ask(api, longitude=-70.5, latitude=-33.25)
    upload(api, [("A", None, None, 1)])
    text = api.get(f"/v1/requests?task={TASK}&format=csv").text
    rows, expected = list(csv.DictReader(text.splitlines(keepends=True))), listed(api, task=TASK)
    assert [list(row) for row in rows] == [list(row) for row in expected]
    assert float(rows[1]["volume_m3"]) == expected[1]["volume_m3"]
    assert rows[1]["longitude"] == "-70.5"
    assert (rows[2]["site_id"], rows[2]["scenario"]) == ("'" + expected[2]["site_id"], "'@wet")
    assert api.get("/v1/requests?status=500&format=csv").text.startswith("received_at,id,")


def pages(api, query):
    url = f"/v1/requests?{query}"
    while url:
        response = api.get(url).raise_for_status()
        yield [(row["id"], row["row"]) for row in response.json()]
        url = response.links.get("next", {}).get("url")


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_refusals_are_listed_for_each_site_of_a_table_and_paged_once_each(api, limit):
    single = ask(api, basin_area_km2=-1)
    table = upload(api, [("A", 1, 1, -1), ("B", 1, 1, 1), ("C", 1, 1, -1), ("D", 1, 1, -1)])
    upload(api, [("A", 1, 1, 1)])
    of_no_site = upload(api, [(None, None, None, -1), (None, None, None, 1)])
    expected = [(single, None), (table, 2), (table, 4), (table, 5), (of_no_site, None)]
    for order, rows in (("oldest", expected), ("newest", expected[::-1])):
        assert [*chain(*pages(api, f"status=refused&limit={limit}&order={order}"))] == rows
    assert ids(api, status="refused", site_id="B") == []
    assert ids(api, status=422) == [single]


@pytest.mark.parametrize("order", ["newest", "oldest"])
@pytest.mark.parametrize(
    "query", ["what_if=false", "site_id=A&what_if=false", f"task={TASK}&model=beichuan-power"]
)
def test_a_search_that_stops_short_goes_on_from_the_next_link(api, monkeypatch, query, order):
    monkeypatch.setattr(history, "_WINDOWS", (2, 3))
    wanted = []
    for _ in range(2):
        wanted += [
            (ask(api, "?model=beichuan-power", site_id="A", landslide_deposit_m3=2e6), None) for _ in "ab"
        ]
        for _ in range(4):
            ask(api, "?scenario=wet", site_id="A")
    found = list(pages(api, f"{query}&order={order}&since=2020-01-01&until=2200-01-01"))
    assert len(found) > 1
    assert [*chain(*found)] == sorted(wanted, reverse=order == "newest")
