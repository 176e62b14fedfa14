"""Ordinary deployments: poolers, other database defaults, outages, service managers and unread logs."""

import json
import os
import re
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from runout.api.middleware import telemetry
from runout.core.errors import RunoutError
from runout.store.keys import Access, create_key
from runout.store.schema import requests
from tests.support.gully import BATCH, GULLY, PREDICT, survey
from tests.support.records import column, with_store
from tests.support.server import eventually, is_listening

ROOT = Path(__file__).parents[2]
LAYER = "/ogc/collections/debris-flow-volume/items?limit=1000"


@pytest.mark.parametrize(
    ("pooled", "isolation"),
    [(True, "read committed"), (True, "serializable"), (False, "repeatable read"), (False, "serializable")],
)
def test_replicas_work_behind_pgbouncer_and_at_any_default_isolation(
    make_client, postgres, pooled, isolation
):
    direct = postgres.new_database(default_transaction_isolation=isolation)

    def visit(number):
        client, site = replicas[number % 2], {"site_id": f"北川 {number}", "latitude": 31, "longitude": 104}
        once = {"Idempotency-Key": str(number)}
        replies = [client.post(PREDICT, json=GULLY | site, headers=once) for _ in range(2)]
        replies += [
            client.post(BATCH, content=survey(3)),
            client.get("/health/ready"),
            client.get("/v1/requests"),
        ]
        replies += [
            client.get(f"/v1/requests/{replies[2].headers.get('x-request-id')}/result"),
            client.get(LAYER),
        ]
        assert [reply.status_code for reply in replies] == [200] * 7
        assert site["site_id"] in [feature["id"] for feature in replies[-1].json()["features"]]

    with ExitStack() as stack:
        url = stack.enter_context(postgres.behind_pgbouncer(direct)) if pooled else direct
        replicas = [make_client(database_url=url) for _ in range(2)]
        with ThreadPoolExecutor(8) as callers:
            list(callers.map(visit, range(16)))
        # So many sites are indexed by concurrent commits, which all widen the same layer's extent.
        sites = "".join(f"{number},30,{100 + number / 1000},2.5,1.6,2\n" for number in range(6000))
        assert (
            replicas[0]
            .post(BATCH, content=b"site_id,latitude,longitude," + survey(0) + sites.encode())
            .is_success
        )
        assert replicas[1].get(LAYER.replace("?limit=1000", "/5999")).status_code == 200
    assert len(with_store(direct, lambda store: column(store, requests.c.id))) == 33


def test_a_database_that_cannot_hold_all_text_is_refused_at_start(make_client, postgres):
    with pytest.raises(RunoutError, match=r"encoding LATIN1.*--encoding UTF8"):
        make_client(database_url=postgres.new_database("LATIN1"))


def test_a_database_with_no_encoding_keeps_any_text(make_client, postgres):
    client = make_client(database_url=postgres.new_database("SQL_ASCII"))
    client.post(PREDICT, json=GULLY | {"site_id": "北川", "latitude": 31, "longitude": 104})
    assert client.get(LAYER).json()["features"][0]["id"] == "北川"


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_metrics_are_served_to_a_key_while_the_database_is_down(make_client, postgres, outage):
    async def make_key(store):
        async with store.connect() as connection:
            return await create_key(connection, "prometheus", Access.READ_ONLY)

    url = postgres.new_database()
    key = {"X-API-Key": with_store(url, make_key)}
    client = make_client(database_url=url)
    with ExitStack() as stack:
        if outage == "frozen":
            stack.enter_context(postgres.frozen())
        else:
            postgres.stop("immediate")
            stack.callback(postgres.start)
        assert "runout_requests_total" in client.get("/metrics", headers=key).text
        if outage == "stopped":
            assert client.get("/metrics").status_code == 401
            assert client.get("/v1/tasks", headers=key).status_code == 503


def test_workers_stop_when_their_parent_is_killed(serve):
    server = serve("--workers", "2")
    eventually(lambda: server.log.count("startup complete") == 2)
    server.process.kill()
    eventually(lambda: not is_listening(server.port) and server.log.count("Finished server process") == 2)


def test_a_log_that_nobody_reads_stops_neither_answers_nor_the_exit(serve):
    unread, stderr = os.pipe()
    with os.fdopen(unread, "rb"), os.fdopen(stderr, "wb"):
        server = serve(stderr=stderr)
        # A line each, and twice what a pipe holds.
        assert all(server.http.get("/health/live", timeout=30).is_success for _ in range(600))
        assert server.http.post(PREDICT, json=GULLY).is_success
        server.process.terminate()
        server.process.wait(60)


def test_lines_dropped_from_an_unread_log_are_counted_once_it_is_read(monkeypatch):
    readable, writable = os.pipe()
    with os.fdopen(readable, "rb") as reader, os.fdopen(writable, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        writer, line = telemetry._LogWriter(), json.dumps({"message": "x" * 1000}).encode() + b"\n"
        for _ in range(10_000):
            writer.add(line)
        kept = 0
        while (last := reader.readline()) == line:
            kept += 1
    assert kept * len(line) < 5 * 2**20
    assert json.loads(last)["message"].startswith(f"{10_000 - kept} lines were dropped")


def test_every_imported_package_is_declared():
    def normal(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = set(map(normal, [*project["dependencies"], *project["optional-dependencies"]["terrain"]]))
    source = "\n".join(
        path.read_text() for folder in ("app", "migrations") for path in (ROOT / folder).rglob("*.py")
    )
    found = re.findall(
        r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)", source, re.MULTILINE
    )
    imported = {"".join(names) for names in found} - {"runout", *sys.stdlib_module_names}
    owners = packages_distributions()
    assert "fastapi" in imported
    assert {name for name in imported if not declared & set(map(normal, owners[name]))} == set()
