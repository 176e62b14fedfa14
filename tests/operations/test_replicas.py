"""Several processes on one database."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.audit import assert_all_recorded
from tests.support.gully import BATCH, CSV, GULLY, PREDICT, survey
from tests.support.load import Load
from tests.support.nginx import nginx_before
from tests.support.server import eventually


def key_files(*servers):
    lines = (json.loads(line)["message"] for server in servers for line in server.log.splitlines())
    return [Path(line.partition("written to ")[2]) for line in lines if "written to " in line]


def test_three_processes_started_together_come_up_with_one_private_key(serve, database_url):
    servers = [serve(database_url=database_url, require_key=True, wait=False) for _ in range(3)]
    [file] = key_files(*(server.wait_until_ready() for server in servers))
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    secret = file.read_text().strip()
    for server in servers:
        assert server.http.post(PREDICT, json=GULLY).status_code == 401
        answer = server.http.post(PREDICT, json=GULLY, params={"api_key": secret}).json()
        eventually(lambda: answer["id"] in server.log)  # noqa: B023
        assert secret not in server.log


def test_replicas_behind_nginx_serve_each_others_records_and_survive_a_kill(serve, postgres, tmp_path):
    url = postgres.new_database()
    replicas = [serve(database_url=url, require_key=True) for _ in range(2)]
    key = {"Authorization": f"Bearer {key_files(*replicas)[0].read_text().strip()}"}
    for writer, reader in (replicas, replicas[::-1]):
        answer = writer.http.post(PREDICT, json=GULLY, headers=key).json()
        assert reader.http.get(f"/v1/requests/{answer['id']}/result", headers=key).json() == answer

    with nginx_before([replica.port for replica in replicas], tmp_path) as front, Load(front, key) as load:
        load.wait_for_a_batch()
        eventually(
            lambda: all(any(id_ in replica.log for id_ in list(load.answered)) for replica in replicas)
        )
        replicas[0].kill()
        load.wait_for(200, 50)
        load.wait_for_a_batch()
        links = httpx.get(f"{front}/ogc", headers=key).json()["links"]
    # Only what was in flight at the kill may fail, once for each caller.
    assert len(load.statuses) - load.statuses.count(200) <= 6
    assert all(link["href"].startswith(front) for link in links)
    assert_all_recorded(url, load.answered)


def test_twenty_uploads_at_once_succeed_on_two_workers_and_the_metrics_count_them_all(serve, database_url):
    server = serve("--workers", "2", database_url=database_url)
    eventually(lambda: server.log.count("startup complete") == 2)
    table = survey(20_000)
    with ThreadPoolExecutor(20) as threads:
        replies = list(
            threads.map(
                lambda _: httpx.post(server.url + BATCH, content=table, headers=CSV, timeout=120), range(20)
            )
        )
    assert [reply.status_code for reply in replies] == [200] * 20
    assert_all_recorded(database_url, {reply.headers["x-request-id"]: 20_000 for reply in replies})

    def counted():
        families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics").text)
        return sum(s.value for family in families for s in family.samples if s.name == "runout_rows_total")

    eventually(lambda: counted() == 400_000)
    assert {counted() for _ in range(10)} == {400_000}


def test_copies_of_one_request_on_two_replicas_get_one_answer(serve, database_url):
    replicas = [serve(database_url=database_url) for _ in range(2)]

    def send(number):
        return httpx.post(replicas[number % 2].url + PREDICT, json=GULLY, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(send, range(16)))
    assert len({reply.json()["id"] for reply in replies}) == 1
    assert len(replicas[0].http.get("/v1/requests").json()) == 1
