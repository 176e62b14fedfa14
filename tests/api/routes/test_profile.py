from itertools import zip_longest

import pytest

from runout.service.profile import MAX_POINTS

ROUTE = "/v1/profile/front-velocity"
SLIDE = {"slide_volume_m3": 5e6, "material": "rock"}


def points(*pairs):
    return [{"distance_m": x, "elevation_m": z} for x, z in pairs]


VALLEY = points((0, 900), (1100, 100), (6000, 60))


def test_every_profile_route_answers_its_own_example_as_its_schema_says(client, catalog):
    document = client.get("/openapi.json").json()
    routes = {
        path: item["post"] for path, item in document["paths"].items() if path.startswith("/v1/profile/")
    }
    assert set(routes) == {f"/v1/profile/{task.name}" for task in catalog.tasks.values() if task.profile}

    def properties(reference):
        return document["components"]["schemas"][reference["$ref"].rpartition("/")[2]]["properties"]

    for path, route in routes.items():
        example = route["requestBody"]["content"]["application/json"]["example"]
        answer = client.post(path, json=example, params={"curve": True}).json()
        promised = properties(route["responses"]["200"]["content"]["application/json"]["schema"])
        assert set(answer) == set(promised)
        assert set(answer["outputs"]) == set(properties(promised["outputs"]))
        assert set(answer["points"][0]) == set(properties(promised["points"]["items"]))
        assert len(answer["points"]) == len(example["points"])
        assert answer["in_range"]
        assert not answer["warnings"]
        table = route["requestBody"]["content"]["text/csv"]["example"]
        assert client.post(path, content=table).json()["points"] == answer["points"]


def test_a_profile_is_recorded_with_its_points_and_can_be_had_again(client):
    body = SLIDE | {"points": VALLEY, "site_id": "007"}
    reply = client.post(ROUTE, params={"model": "scheidegger", "scenario": "wet"}, json=body)
    record = client.get(f"/v1/requests/{reply.headers['x-request-id']}").json()
    assert (record["kind"], record["task"], record["model"]) == ("profile", "front-velocity", "scheidegger")
    assert (record["site_id"], record["scenario"], record["inputs"]) == ("007", "wet", body)
    assert client.get(f"/v1/requests/{record['id']}/result").content == reply.content


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"points": []}, "at least two points"),
        ({"points": VALLEY[:1]}, "at least two points"),
        ({"points": points((0, 900), (500, 500), (500, 400))}, "Point 3, distance_m: 500 is not beyond"),
        ({"points": points((0, 900), (500, 90_000))}, "Point 2, elevation_m: 90000 is not possible"),
        ({"points": points((0, 900), (500, "low"))}, 'points.1.elevation_m: "low" is not a number'),
        ({"points": [{"distance_m": 0}, {"distance_m": 5}]}, "points.0.elevation_m: A value is required"),
        ({"slide_volume_m3": -1}, "slide_volume_m3: -1 is not possible"),
        ({"slide_volume": 5}, "Did you mean slide_volume_m3?"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause_and_recorded(client, change, words):
    reply = client.post(ROUTE, json=SLIDE | {"points": VALLEY} | change)
    assert reply.status_code == 422
    assert words in reply.json()["detail"]
    assert client.get(f"/v1/requests/{reply.headers['x-request-id']}").json()["status"] == 422


@pytest.mark.parametrize(
    ("count", "status"), [(MAX_POINTS, 200), (MAX_POINTS + 1, 413), (10 * MAX_POINTS, 413)]
)
def test_the_limit_on_points_is_the_stated_one(client, count, status):
    survey = points(*((x, max(2000 - x * 0.7, 0)) for x in range(count)))
    reply = client.post(ROUTE, json=SLIDE | {"points": survey})
    assert reply.status_code == status
    assert status == 200 or f"at most {MAX_POINTS:,} points" in reply.json()["detail"]


CLEAN = "distance_m,elevation_m\n0,900\n1100,100\n6000,60\n"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "x_m,z_m,note\n0,900,crown\n1100,100,\n6000,60,river\n",
        "\ufeffElevation (m);Chainage (km)\r\n900;0\r\n100;1,1\r\n60;6\r\n\r\n",
    ],
)
def test_a_table_as_it_was_saved_gives_what_json_gives(client, table):
    expected = client.post(ROUTE, json=SLIDE | {"points": VALLEY}).json()
    for sent in ({"content": table}, {"files": {"file": ("survey.csv", table)}}):
        answer = client.post(ROUTE, params=SLIDE | {"site_id": "007"}, **sent).json()
        assert (answer["outputs"], answer["points"]) == (expected["outputs"], expected["points"])
        assert [warning["code"] for warning in answer["warnings"]] == ["converted"] * ("km" in table)
        record = client.get(f"/v1/requests/{answer['id']}").json()
        assert (record["site_id"], record["answer"]) == ("007", answer)
        assert record["inputs"]["bytes"] == len(table.encode())


@pytest.mark.parametrize(
    ("table", "params", "words"),
    [
        (CLEAN.replace("1100", "far"), SLIDE, 'Row 3, column "distance_m": "far" is not a number'),
        (CLEAN.replace("1100", "7000"), SLIDE, 'Row 4, column "distance_m": 6000 is not beyond'),
        (CLEAN.replace(",100\n", ",\n"), SLIDE, 'Row 3, column "elevation_m": The cell is empty'),
        ("distance_m,slope\n0,1\n5,2\n", SLIDE, "elevation_m"),
        ("x_m,z_m,flow_depth_m\n0,900,2\n1100,100,3\n", SLIDE, "its column has several values"),
        (CLEAN, {}, "slide_volume_m3: A value is required"),
        (CLEAN, {"slide_volume_m3": "3_5"}, '"3_5" is not possible'),
        ('{"points": []}', {"slide_volume_m3": 5e6}, "slide_volume_m3: This parameter is for a table"),
    ],
)
def test_a_bad_table_is_refused_with_its_row_and_column(client, table, params, words):
    reply = client.post(ROUTE, params=params, content=table)
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_a_table_has_the_same_limit_on_points(client):
    table = "x_m,z_m\n" + "".join(f"{x},{-x / 10}\n" for x in range(MAX_POINTS + 1))
    assert client.post(ROUTE, params=SLIDE, content=table).status_code == 413


def mapped(api):
    features = api.get("/ogc/collections/front-velocity/items").json()["features"]
    return {each["id"]: (each["geometry"]["coordinates"], each["properties"]) for each in features}


def survey(header="", *cells):
    rows = zip_longest(("0,900", "1100,100", "6000,60"), cells, fillvalue="," * header.count(",", 1))
    return f"distance_m,elevation_m{header}\n" + "".join(
        f"{point}{header and ','}{more}\n" for point, more in rows
    )


@pytest.mark.parametrize(
    ("table", "query"),
    [
        (survey(",site_id,latitude,longitude", *["P-1,46,8"] * 3), {}),
        (survey(",site,lat,lon", "P-1 ,46,8"), {}),
        (survey(",site_id,lat,lon", "P-1,46,8", "P-1,46.01,8", "P-1,46.05,8"), {}),
        (survey(), {"site_id": "P-1", "latitude": 46, "longitude": 8}),
    ],
)
def test_a_table_keeps_its_site_and_position(make_client, table, query):
    api = make_client()
    answer = api.post(ROUTE, params=SLIDE | query, content=table).raise_for_status().json()
    position, properties = mapped(api)["P-1"]
    assert (answer["site_id"], position, properties["request_id"]) == ("P-1", [8, 46], answer["id"])

    refused = api.post(ROUTE, params=SLIDE | query, content=table.replace("1100,100", "1100,unread"))
    assert mapped(api)["P-1"][1]["refused_request_id"] == refused.headers["X-Request-Id"]


def test_a_column_that_names_the_points_does_not_name_the_site(client):
    answer = client.post(ROUTE, params=SLIDE, content=survey(",id", "a", "b", "c")).json()
    assert answer["site_id"] is None
    assert [warning["code"] for warning in answer["warnings"]] == ["column_not_used"]


def test_a_conversion_of_units_is_not_a_warning_on_the_site(make_client):
    api, table = make_client(), "Distance (km),elevation_m,lat,lon\n0,900,46,8\n1.1,100,,\n6,60,,\n"
    assert "converted" in api.post(ROUTE, params=SLIDE, content=table).text
    assert mapped(api)["46N_8E"][1]["warnings"] is None
