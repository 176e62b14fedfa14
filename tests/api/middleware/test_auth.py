import re

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from runout.api.app import create_app
from runout.cli import app as cli
from runout.settings import Settings
from tests.support.gully import GULLY, PREDICT

DASHBOARD = "https://maps.example.org"


@pytest.fixture
def keys(monkeypatch, tmp_path):
    """Runs `runout keys`, on the database that `make_client` uses unless another is named."""
    monkeypatch.setattr("runout.service.keyring.FRESH_SECONDS", 0.01)

    def run(*arguments, url=f"sqlite:///{tmp_path}/runout.db", exit_code=0):
        result = CliRunner().invoke(cli, ["keys", *arguments], env={"RUNOUT_DATABASE_URL": url})
        assert result.exit_code == exit_code, result.output
        return (result.stderr if exit_code else result.stdout).strip()

    return run


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize(
    "headers",
    [{}, {"Host": "127.0.0.1:8000"}, {"Host": "[::1]:8000"}, {"Origin": "http://localhost"}],
    ids=str,
)
def test_its_own_machine_needs_no_key(client, headers):
    assert client.post(PREDICT, json=GULLY, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example.org"},
        {"Host": "localhost.example.org"},
        {"Host": "127.0.0.1.example.org:8000"},
        {"Origin": DASHBOARD},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
    ],
    ids=str,
)
def test_without_keys_foreign_pages_and_proxies_are_refused(client, headers):
    for reply in (client.post(PREDICT, json=GULLY, headers=headers), client.get("/docs", headers=headers)):
        assert reply.status_code == 403
        assert "runout keys create" in reply.json()["detail"]


def test_an_address_beyond_loopback_needs_a_key_however_the_server_was_started(tmp_path):
    app = create_app(Settings(database_url=f"sqlite:///{tmp_path}/runout.db"))
    with TestClient(app, base_url="http://runout.example.org") as client:
        assert client.get("/v1/tasks", headers={"Host": "localhost"}).status_code == 401


def test_a_key_closes_a_running_server_and_revoking_it_does_not_open_it(make_client, database_url, keys):
    client = make_client(database_url=database_url)
    assert client.post(PREDICT, json=GULLY).status_code == 200
    secret = keys("create", "dam office", url=database_url)
    assert client.post(PREDICT, json=GULLY).status_code == 401

    answer = client.post(PREDICT, json=GULLY, headers=bearer(secret)).json()
    assert (
        client.get(f"/v1/requests/{answer['id']}", headers=bearer(secret)).json()["key_name"] == "dam office"
    )

    keys("revoke", "dam office", url=database_url)
    assert client.post(PREDICT, json=GULLY, headers=bearer(secret)).status_code == 401
    assert client.post(PREDICT, json=GULLY).status_code == 401
    assert "taken" in keys("create", "dam office", url=database_url, exit_code=1)
    listing = keys("list", url=database_url)
    assert "dam office" in listing
    assert secret not in listing


def test_every_route_but_the_probes_and_pages_needs_the_key(make_client):
    client = make_client(require_key=True)
    assert client.get("/docs").status_code == 200
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            reply = client.request(method, re.sub(r"\{.*?\}", "x", path))
            assert reply.status_code == (200 if path.startswith("/health/") else 401), path


def test_a_key_can_be_sent_in_each_way_that_tools_offer_and_is_never_stored(
    make_client, keys, tmp_path, capfd
):
    secret = keys("create", "gis")
    client = make_client()
    ways = [
        {"headers": bearer(secret)},
        {"headers": {"X-API-Key": secret}},
        {"auth": ("anyone", secret)},
        {"params": {"level": 0.8, "api_key": secret}},
    ]
    for way in ways:
        assert client.post(PREDICT, json=GULLY, **way).status_code == 200
    assert secret not in client.post(PREDICT, json=GULLY, headers=bearer(f"{secret}x")).text
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.glob("runout.db*"))


def test_a_read_only_key_reads_but_does_not_predict(make_client, keys):
    headers = bearer(keys("create", "grafana", "--read-only"))
    client = make_client()
    assert client.get("/v1/tasks", headers=headers).status_code == 200
    assert client.post(PREDICT, json=GULLY, headers=headers).status_code == 403


def test_a_key_past_its_rate_is_told_when_to_retry_and_others_go_on(make_client, keys):
    busy, calm = bearer(keys("create", "busy")), bearer(keys("create", "calm"))
    client = make_client(max_requests_per_second=0.01)
    assert client.post(PREDICT, json=GULLY, headers=busy).status_code == 200
    refused = client.post(PREDICT, json=GULLY, headers=busy)
    assert refused.status_code == 429
    assert 0 < int(refused.headers["retry-after"]) <= 100
    assert client.post(PREDICT, json=GULLY, headers=calm).status_code == 200


@pytest.mark.parametrize("body", [b" " * 101, iter([b" " * 60] * 2)], ids=["stated", "chunked"])
def test_a_body_past_the_limit_is_refused_with_the_limit(make_client, body):
    reply = make_client(max_upload_bytes=100).post(PREDICT, content=body)
    assert reply.status_code == 413
    assert "100 bytes" in reply.json()["detail"]


def test_cors_is_closed_until_an_origin_is_listed_and_then_covers_errors(make_client, monkeypatch):
    origin = {"Origin": DASHBOARD}
    assert "access-control-allow-origin" not in make_client().get("/v1/tasks", headers=origin).headers

    keyed, keyless = (
        make_client(cors_origins=DASHBOARD, require_key=True),
        make_client(cors_origins=DASHBOARD),
    )
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    replies = [
        keyed.options(PREDICT, headers=origin | asking),
        keyed.post(PREDICT, json=GULLY, headers=origin),
        keyless.post(PREDICT, json=GULLY, headers=origin),
        keyless.post(PREDICT, json={}, headers=origin),
    ]
    monkeypatch.setattr("runout.service.predict.score", lambda *_: 1 / 0)
    replies.append(keyless.post(PREDICT, json=GULLY, headers=origin))
    assert [reply.status_code for reply in replies] == [200, 401, 200, 422, 500]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {DASHBOARD}
    assert "division" not in replies[-1].text
    assert keyless.get("/v1/tasks", headers={"Origin": "https://other.example.org"}).status_code == 403


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"public_url": "https://example.org/runout/"}, {}),
        ({"require_key": True}, {"X-Forwarded-Prefix": "/runout"}),
    ],
)
def test_the_docs_page_works_under_a_proxy_prefix(make_client, settings, headers):
    client = make_client(**settings)
    assert "'/runout/openapi.json'" in client.get("/docs", headers=headers).text
    assert client.get("/static-offline-docs/swagger-ui.css", headers=headers).status_code == 200
    assert client.get("/openapi.json", headers=headers).json()["servers"] == [{"url": "/runout"}]
