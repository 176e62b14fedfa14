"""The console as an office runs it: replicas on Postgres with keys behind nginx, and a tile server."""

import csv
import io
import math
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from PIL import Image, ImageChops
from playwright.sync_api import expect

from tests.support.nginx import nginx_before
from tests.support.server import RUNOUT, eventually
from tests.web.test_tables import HEADER, RECORDS, VOLUME, drop_survey

pytestmark = pytest.mark.long

TILE_PIXELS = 256
LAND, LANDMARK = (200, 230, 200), (255, 0, 255)
# Three gullies in a line. The tiles have a landmark at the middle one.
LATITUDE, LONGITUDE = 31.5, 104.5
GULLIES = f"{HEADER}west,31.4,104.3,1,1,2\nmiddle,31.5,104.5,2,1,2\neast,31.55,104.9,3,1,2\n".encode()


class Office:
    """Two replicas that share a database, and the address of the nginx before them."""

    def __init__(self, database_url, replicas, url):
        self.database_url, self.replicas, self.url = database_url, replicas, url

    def keys(self, *arguments):
        environment = os.environ | {"RUNOUT_DATABASE_URL": self.database_url}
        return subprocess.check_output([RUNOUT, "keys", *arguments], env=environment, text=True).strip()


@pytest.fixture
def office(postgres, serve, tmp_path):
    url = postgres.new_database()
    replicas = [serve(database_url=url, require_key=True, wait=False) for _ in range(2)]
    with nginx_before([replica.wait_until_ready().port for replica in replicas], tmp_path) as front:
        yield Office(url, replicas, front)


def large_survey():
    """5,000 rows in 7 MB. That is over nginx's own limit, and a refusal comes before all of it is sent."""
    rows = "".join(f"s{n},,,{1 + n / 1e4},1.5,3,{'remark ' * 200}\n" for n in range(5000))
    return (HEADER.replace("\n", ",Remark\n") + rows).encode()


def sign_in(visit, key):
    visit.page.get_by_label("API key").fill(key)
    visit.press("Use this key")
    expect(visit.page.get_by_label("API key")).to_have_count(0)


def test_a_days_work_goes_through_nginx_to_postgres_and_outlives_a_replica(visit_to, office, tmp_path):
    key = office.keys("create", "dam office")
    visit = visit_to(office.url)
    visit.refusals.append(401)
    page = visit.open(f"{VOLUME}/survey")
    sign_in(visit, key)

    drop_survey(visit, large_survey(), scenario="large")
    expect(page.get_by_text("1 to 50 of 5,000")).to_be_visible()
    # nginx gives the second press to either replica, and both know the first.
    with page.expect_response("**/v1/batch/**"):
        visit.press("Score the survey")
    expect(page.locator(".waiting")).to_have_count(0)
    asked = httpx.get(f"{office.url}/v1/requests?scenario=large", headers={"X-API-Key": key}).json()
    assert [record["rows"] for record in asked] == [5000]

    visit.open("tasks/rockfall/record?model=simulated-soil")
    visit.upload("Stations", "stations.csv", (RECORDS / "stations.csv").read_bytes())
    page.get_by_label("Seismic record", exact=True).set_input_files(RECORDS / "simulated-block-1.mseed")
    visit.press("Find the events")
    expect(page.get_by_role("img", name="Ground velocity").first).to_be_visible()

    drop_survey(visit)
    expect(page.locator("tbody tr")).to_have_count(5)
    volumes = dict(zip(visit.column("Site")[:3], visit.column("Volume (m³)"), strict=False))
    assert all(re.search(r"/v1/(batch|requests)", replica.log) for replica in office.replicas)
    office.replicas[0].kill()

    page.get_by_role("link", name="Open its calculation sheet").click()
    page.reload()
    expect(page.locator(".sheet")).to_contain_text("dam office")
    saved = list(csv.DictReader(io.StringIO(visit.download("CSV").decode())))
    assert [row["Site"] for row in saved] == ["<b>B</b>", "007", "wide", "typo", "unplaced"]
    visit.open(f"{VOLUME}/map")
    expect(page.get_by_role("heading", name="Latest results: 3 sites")).to_be_visible()
    assert dict(zip(visit.column("Site"), visit.column("Volume (m³)"), strict=True)) == volumes
    expect(page.locator("code")).to_have_text(f"{office.url}/ogc")
    logs = [(tmp_path / name).read_text() for name in ("access.log", "error.log")]
    assert not any(key in log for log in [*logs, *(replica.log for replica in office.replicas)])


def test_a_key_that_may_not_upload_and_a_server_that_is_down_are_named_and_the_file_is_kept(visit_to, office):
    reader, writer = office.keys("create", "viewer", "--read-only"), office.keys("create", "engineer")
    visit = visit_to(office.url)
    visit.refusals += [401, 403, 502]
    page = visit.open()
    sign_in(visit, writer)
    drop_survey(visit, large_survey())
    expect(page.get_by_text("1 to 50 of 5,000")).to_be_visible()

    office.keys("revoke", "engineer")
    visit.press("Score the survey")
    page.get_by_role("link", name="Enter a key").click()
    sign_in(visit, reader)
    visit.press("Score the survey")
    expect(page.locator(".output")).to_contain_text("read-only")

    page.get_by_role("link", name="Key", exact=True).click()
    sign_in(visit, office.keys("create", "successor"))
    visit.press("Score the survey")
    expect(page.get_by_text("1 to 50 of 5,000")).to_be_visible()

    for replica in office.replicas:
        replica.kill()
    visit.press("Score the survey")
    expect(page.locator(".output")).to_contain_text("not running or cannot be reached")
    expect(page.locator("tbody tr")).to_have_count(0)


class Tiles(BaseHTTPRequestHandler):
    """Plain Web Mercator tiles with one landmark, up to the server's `deepest` zoom."""

    def do_GET(self):
        self.server.asked.append(self)
        zoom, column, row = map(int, re.match(r"/(\d+)/(\d+)/(\d+)\.png", self.path).groups())
        if zoom > self.server.deepest:
            self.send_error(404)
            return
        world = TILE_PIXELS * 2**zoom
        x = round(world * (LONGITUDE + 180) / 360) - TILE_PIXELS * column
        y = (
            round(world * (1 - math.asinh(math.tan(math.radians(LATITUDE))) / math.pi) / 2)
            - TILE_PIXELS * row
        )
        tile = Image.new("RGB", (TILE_PIXELS, TILE_PIXELS), LAND)
        tile.paste(LANDMARK, (x - 30, y - 30, x + 30, y + 30))
        self.send_response(200)
        self.send_header("Content-Type", "image/png")
        self.end_headers()
        tile.save(self.wfile, "PNG")

    def log_message(self, *_):
        pass


@pytest.fixture
def tiles():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        server.asked, server.deepest, server.url = [], 19, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def landmark_in(map_):
    """The landmark's middle in a picture of the map, or None if it does not show."""
    picture = Image.open(io.BytesIO(map_.screenshot())).convert("RGB")
    difference = ImageChops.difference(picture, Image.new("RGB", picture.size, LANDMARK))
    box = difference.convert("L").point(lambda shade: shade == 0).getbbox()
    return box and {"x": (box[0] + box[2]) / 2, "y": (box[1] + box[3]) / 2}


def test_a_site_lies_on_its_place_in_the_base_map_and_missing_tiles_are_reported(visit_to, serve, tiles):
    server = serve(basemap_url=tiles.url + "/{z}/{x}/{y}.png?token=a1", basemap_credit="© Survey office")
    visit = visit_to(server.url, also_from=[tiles.url])
    page = drop_survey(visit, GULLIES)
    map_, legend = page.locator(".map"), page.locator(".legend")
    expect(legend).to_contain_text("© Survey office")
    expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
    expect(page.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
    map_.click(position=eventually(lambda: landmark_in(map_)))
    expect(page.locator(".popup h3")).to_have_text("middle")
    assert all(request.path.endswith("?token=a1") for request in tiles.asked)
    # The console's address holds the user's case, which is no business of the tile server's.
    assert {request.headers["Referer"] for request in tiles.asked} == {f"{server.url}/"}

    visit.refusals.append(404)
    missing = page.get_by_text("base map could not be loaded")
    expect(missing).to_be_hidden()
    tiles.deepest = max(int(request.path.split("/")[1]) for request in tiles.asked)
    visit.press("Zoom in")
    expect(missing).to_be_visible()
    visit.press("Zoom out")
    expect(missing).to_be_hidden()
