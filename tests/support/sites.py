"""Asking about sites, and reading them back."""

from datetime import UTC, datetime, timedelta

from tests.support.gully import BATCH, CSV, GULLY, PREDICT

TASK = "debris-flow-volume"
ITEMS = f"/ogc/collections/{TASK}/items"
_THIS_HOUR = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


def ask(api, query="", **inputs):
    """The id of a single request, answered or refused."""
    return api.post(PREDICT + query, json=GULLY | inputs).headers["X-Request-Id"]


def upload(api, rows, query=""):
    """The id of a batch whose rows are (site_id, longitude, latitude, basin_area_km2)."""
    lines = "".join(
        ",".join("" if cell is None else str(cell) for cell in row) + ",1.6,2.06\n" for row in rows
    )
    table = f"site_id,longitude,latitude,basin_area_km2,basin_relief_km,channel_length_km\n{lines}"
    response = api.post(BATCH + query, content=table.encode(), headers=CSV)
    assert response.status_code == 200, response.text
    return response.headers["X-Request-Id"]


def listed(api, **query):
    response = api.get("/v1/requests", params=query)
    assert response.status_code == 200, response.text
    return response.json()


def layer(api, path=ITEMS, **query):
    """Every feature by its id, from every page."""
    features, url = [], str(api.build_request("GET", path, params=query).url)
    while url:
        response = api.get(url)
        assert response.status_code == 200, response.text
        features += response.json()["features"]
        url = links(response.json()).get("next")
    by_id = {feature["id"]: feature for feature in features}
    assert len(by_id) == len(features)
    return by_id


def links(document):
    return {link["rel"]: link["href"] for link in document["links"]}


def shown(api, **query):
    """Each site's position and the request whose result it shows."""
    return {
        site: (*feature["geometry"]["coordinates"], feature["properties"]["request_id"])
        for site, feature in layer(api, **query).items()
    }


def forecast(api, rows, query=""):
    """The id of a forecast whose rows are (site_id, hours from now, basin_area_km2)."""
    table = [
        {"site_id": site, "valid_at": hours_from_now(hours), "basin_area_km2": area}
        for site, hours, area in rows
    ]
    return api.post(f"/v1/forecast/{TASK}{query}", json=table).headers["X-Request-Id"]


def hours_from_now(hours):
    """A time that many hours after the start of the hour in which the tests began."""
    return (_THIS_HOUR + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


def properties(api, **query):
    return {site: feature["properties"] for site, feature in layer(api, **query).items()}
