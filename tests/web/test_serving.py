"""How the console is served: its policy, a key, a proxy's prefix and a base map."""

import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
from playwright.sync_api import expect

from runout.core.errors import RunoutError
from runout.settings import load_settings
from tests.support.server import RUNOUT
from tests.web.test_tables import drop_survey

SOURCES = [path for path in Path(str(files("runout") / "web")).rglob("*") if path.is_file()]


def test_the_page_and_its_worker_may_load_nothing_inline_or_from_another_host(client):
    for path in ("/", "/console/table/worker.js"):
        policy = client.get(path).headers["content-security-policy"]
        sources = {source for rule in policy.split("; ") for source in rule.split()[1:]}
        assert policy.startswith("default-src 'none'")
        assert sources == {"'none'", "'self'", "blob:"}


def test_the_console_names_no_task_and_parses_no_markup(catalog):
    forbidden = re.compile("|".join([*catalog.tasks, "innerHTML", "outerHTML", "insertAdjacentHTML"]))
    assert SOURCES
    assert [path.name for path in SOURCES if forbidden.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    "path",
    [
        "/console/missing.js",
        "/console/%2e%2e/settings.py",
        "/console/%00",
        "/console/leaflet/%2e%2e/__init__.py",
    ],
)
def test_no_other_file_is_served(client, path):
    assert client.get(path).status_code == 404


def test_a_base_map_must_be_an_address_of_tiles(monkeypatch):
    monkeypatch.setenv("RUNOUT_BASEMAP_URL", "https://example.org; script-src */{z}")
    with pytest.raises(RunoutError, match="RUNOUT_BASEMAP_URL"):
        load_settings()


def test_with_a_key_and_a_base_map_set_all_of_it_still_works(visit_to, serve, server, tmp_path):
    database = f"sqlite:///{tmp_path}/keyed.db"
    made = subprocess.run(
        [RUNOUT, "keys", "create", "office"],
        env=os.environ | {"RUNOUT_DATABASE_URL": database},
        capture_output=True,
        text=True,
        check=True,
    )
    # The other test server stands in for a tile server.
    tiles = f"{server.url}/console/leaflet/images/layers.png"
    keyed = serve(database_url=database, basemap_url=tiles + "?{z}/{x}/{y}", basemap_credit="<b>Maps</b>")
    visit = visit_to(keyed.url, also_from=[tiles])
    visit.refusals.append(401)
    page = visit.open("tasks/front-velocity/models")
    field = page.get_by_label("API key")
    field.fill("wrong")
    field.press("Enter")
    expect(field).to_have_accessible_description(re.compile("does not know this key"))
    key = made.stdout.strip()
    field.fill(key)
    field.press("Enter")
    expect(page.locator(".card img")).not_to_have_js_property("naturalWidth", 0)

    page.evaluate("sessionStorage.clear()")
    visit.open_example("tasks/front-velocity").locator("[name=drop_height_m]").fill("777")
    visit.press("Predict")
    page.get_by_role("link", name="Enter a key").click()
    field.fill(key)
    field.press("Enter")
    expect(page.locator("[name=drop_height_m]")).to_have_value("777")

    drop_survey(visit)
    expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
    expect(page.locator(".legend")).to_contain_text("<b>Maps</b>")
    assert b"volume_m3" in visit.download("CSV")
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[key], 0]
    assert not any(key in url for url in visit.requests)


def test_it_works_under_a_proxys_path_prefix(visit_to, server):
    visit = visit_to(f"{server.url}/hazards")
    visit.context.route(
        "**/hazards/**", lambda route: route.continue_(url=route.request.url.replace("/hazards/", "/", 1))
    )
    expect(drop_survey(visit).locator(".legend")).to_be_visible()
