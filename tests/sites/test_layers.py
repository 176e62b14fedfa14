"""Forecasts, filters and shapes on the layers. A basin of 0.01 km2 is `small`, and one of 50 km2 is not."""

import pytest
import shapely

from runout.sites import writer
from runout.sites.classes import site_counts
from runout.sites.indexer import Indexer
from runout.store.record import time_of
from tests.support.records import with_shapes, with_store
from tests.support.sites import (
    ITEMS,
    TASK,
    ask,
    forecast,
    hours_from_now,
    layer,
    links,
    listed,
    properties,
    upload,
)

SMALL, LARGE = 0.01, 50
OUTLINES, LINES = (f"/ogc/collections/{TASK}.{shapes}/items" for shapes in ("outlines", "lines"))


def counts(api, catalog):
    return with_store(api.database_url, lambda store: site_counts(Indexer(store), [catalog.task(TASK)]))[TASK]


@pytest.mark.parametrize("rows_per_commit", [1, 100])
def test_a_forecast_shows_its_worst_row_and_lasts_until_its_last(api, monkeypatch, rows_per_commit):
    monkeypatch.setattr(writer, "_MOST_ROWS_PER_COMMIT", rows_per_commit)
    upload(api, [("A", 8, 47, 1), ("B", 9, 47, 1)])
    request = forecast(
        api, [("A", 3, 1), ("A", 4, LARGE), ("A", 5, 2), ("B", 3, 1), ("B", -2, 2), ("B", -3, 1)]
    )
    sites = properties(api)
    assert [(site["valid_at"], site["stale"], site["request_id"]) for site in sites.values()] == [
        (hours_from_now(4), False, request),
        (hours_from_now(-2), False, request),
    ]
    rows = [row for row in listed(api, site_id="A") if row["kind"] == "forecast"]
    assert {row["valid_at"] for row in rows} == {hours_from_now(hours) for hours in (3, 4, 5)}
    assert sites["A"]["volume_m3"] == max(row["volume_m3"] for row in rows)


def test_a_forecast_that_has_run_out_is_stale_and_never_calm(api, catalog):
    upload(api, [(site, 8, 47, SMALL) for site in ("calm", "was calm", "was warned", "faulty", "surveyed")])
    rows = [("calm", 3, SMALL), ("was calm", -1, SMALL), ("was warned", -1, LARGE), ("surveyed", -1, SMALL)]
    forecast(api, [*rows, ("faulty", 3, -1)])
    last = ask(api, site_id="surveyed", basin_area_km2=SMALL)
    sites = properties(api)
    warned = sites["was warned"]["size_class"]
    assert {name for name, site in sites.items() if site["stale"]} == {"was calm", "was warned"}
    assert (sites["was calm"]["status"], sites["was calm"]["size_class"]) == ("stale", None)
    assert (sites["faulty"]["status"], sites["surveyed"]["valid_at"]) == ("refused", None)
    assert set(layer(api, size_class="small")) == {"calm", "surveyed"}
    assert set(layer(api, size_class=warned)) == {"was warned"}
    assert set(layer(api, status="stale,refused")) == {"was calm", "was warned", "faulty"}
    assert set(layer(api, stale="true")) == {"was calm", "was warned"}
    by_class, by_status, newest = counts(api, catalog)
    assert +by_class["size_class"] == {"small": 2, warned: 1, "stale": 1, "refused": 1}
    assert (by_status["stale"], by_status.total(), newest) == (2, 5, time_of(last))


def test_a_forecast_for_an_unknown_site_is_marked_without_a_position(api, catalog):
    upload(api, [("A", 8, 47, 1), ("B", 9, 47, 1)])
    forecast(api, [("A", 3, -1), ("B", 3, 1), ("typo", 3, 1), ("typo 2", 3, 1)])
    assert set(layer(api)) == set(layer(api, bbox="0,0,-170,90")) == {"A", "B"}
    refused = layer(api, status="refused", limit=1)
    assert [*refused] == ["A", "typo", "typo 2"]
    assert refused["typo"]["geometry"] is None
    assert refused["typo"]["properties"]["error"]
    assert api.get(f"{ITEMS}/typo").json()["properties"] == refused["typo"]["properties"]
    assert counts(api, catalog).by_status["refused"] == 3
    ask(api, site_id="typo")
    assert api.get(f"{ITEMS}/typo").status_code == 404


def test_a_what_if_forecast_maps_its_sites_and_its_refusals_on_its_own_layer(api):
    survey = upload(api, [("A", 8, 47, 1), ("B", 9, 47, 1)])
    forecast(api, [("A", 3, -1), ("B", 3, 1)], "?scenario=wet")
    wet = layer(api, scenario="wet")
    assert [feature["geometry"]["coordinates"] for feature in wet.values()] == [[8, 47], [9, 47]]
    assert (wet["A"]["properties"]["status"], wet["A"]["properties"]["volume_m3"]) == ("refused", None)
    assert {site["request_id"] for site in properties(api).values()} == {survey}


def test_filters_count_and_page_exactly_the_sites_that_match(api):
    upload(api, [(f"s{n}", n % 7, 47, 0.01 * 1.3**n) for n in range(40)])
    ask(api, site_id="s39", basin_area_km2=SMALL)
    sites = properties(api)
    for query in ({"size_class": "small"}, {"size_class": "medium,giant", "in_range": "false"}):
        expected = [
            name
            for name, site in sites.items()
            if all(str(site[key]).lower() in values.split(",") for key, values in query.items())
        ]
        assert 2 < len(expected) < len(sites)
        assert [*layer(api, limit=2, **query)] == expected
        page = api.get(ITEMS, params=query | {"offset": 1, "limit": 1}).json()
        assert (page["numberMatched"], page["features"][0]["id"]) == (len(expected), expected[1])
        assert api.get(links(page)["next"]).json()["numberMatched"] == len(expected)


def test_filters_are_declared_and_a_wrong_one_names_the_right_ones(client):
    declared = client.get(f"/ogc/collections/{TASK}/queryables").json()["properties"]
    assert [*declared] == ["size_class", "status", "in_range", "stale"]
    taken = client.get("/ogc/api").json()["paths"][f"/collections/{TASK}/items"]["get"]["parameters"]
    assert [each["name"] for each in taken if "name" in each] == [*declared]
    wrong = client.get(ITEMS, params={"size_class": "small,huge"})
    assert (wrong.status_code, "small, medium, large, giant" in wrong.json()["detail"]) == (400, True)
    assert client.get(ITEMS, params={"warn": "yes"}).status_code == 400
    assert client.get(f"/ogc/collections/{TASK}.rings/items").status_code == 404


def test_a_site_keeps_its_latest_shapes_on_layers_of_their_own(api):
    def send(days, **outlines):
        lines = [None if site == "A" else shapely.LineString([(1, 2), (3, 4)]) for site in outlines]
        record = with_shapes(days, [*outlines], outline=[*outlines.values()], line=lines)
        with_store(api.database_url, lambda store: store.add(record))
        return record.id

    def shapes(path=OUTLINES, **query):
        return {
            site: shapely.geometry.shape(each["geometry"]) for site, each in layer(api, path, **query).items()
        }

    def box(x):
        return shapely.MultiPolygon([shapely.box(x, 0, x + 1, 1)])

    send(2, A=shapely.box(0, 0, 1, 1).reverse(), B=box(10), C=None)
    second = send(1, B=box(20))
    last = ask(api, site_id="A", basin_area_km2=SMALL)
    assert shapes(limit=1) == {"A": box(0), "B": box(20)}
    assert shapes(LINES) == dict.fromkeys("BC", shapely.MultiLineString([[(1, 2), (3, 4)]]))
    assert [*shapes(bbox="20.5,0.5,30,30")] == [*shapes(bbox="15,0,-170,1")] == [*shapes(offset=1)] == ["B"]
    assert [*shapes(size_class="small")] == ["A"]
    assert api.get(OUTLINES, params={"limit": 1}).json()["numberMatched"] == 2
    assert api.get(f"{OUTLINES}/A").json()["properties"] == properties(api)["A"]
    assert properties(api)["A"]["request_id"] == last
    assert api.get(f"{OUTLINES}/C").status_code == 404
    names = [each["id"] for each in api.get("/ogc/collections").json()["collections"]]
    assert [name for name in names if "." in name] == [f"{TASK}.outlines", f"{TASK}.lines"]

    api.delete(f"/v1/requests/{second}").raise_for_status()
    api.delete("/v1/sites/A").raise_for_status()
    assert shapes() == {"B": box(10)}
