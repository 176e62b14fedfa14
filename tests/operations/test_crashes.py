"""Real processes, killed and starved under load."""

import os
import random
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest

from tests.support.audit import assert_all_recorded
from tests.support.gully import GULLY, PREDICT
from tests.support.load import Load
from tests.support.postgres import ThrowawayPostgres
from tests.support.requirements import missing
from tests.support.server import eventually


def test_kill_9_under_load_loses_no_answer_and_leaves_no_half_batch(serve, database_url, long_form):
    answered, moments = {}, random.Random(0)
    for _ in range(20 if long_form else 2):
        server = serve(database_url=database_url)
        with Load(server.url) as load:
            load.wait_for_a_batch()
            time.sleep(moments.uniform(0, 0.4))
            server.kill()
        assert set(load.statuses) <= {200, None}
        answered |= load.answered
    assert_all_recorded(database_url, answered)


def test_sigterm_lets_a_request_in_flight_finish(serve, database_url):
    server = serve(database_url=database_url)

    def slow_body():
        yield b'{"setting": "rainfall", "basin_area_km2": 0.1,'
        # This round trip shows that the server has taken up the first connection too.
        server.http.get("/health/ready")
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "Shutting down" in server.log)
        yield b'"basin_relief_km": 0.1, "channel_length_km": 0.5}'

    answer = httpx.post(server.url + PREDICT, content=slow_body()).json()
    server.process.wait(30)
    assert_all_recorded(database_url, {answer["id"]: 1})
    assert answer["id"] in server.log


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_while_postgres_is_down_callers_get_503_and_then_it_recovers_unaided(serve, postgres, mode):
    url = postgres.new_database()
    server = serve(database_url=url)
    with Load(server.url) as load:
        load.wait_for_a_batch()
        postgres.stop(mode)
        try:
            load.wait_for(503, 30)
            refusal = server.http.post(PREDICT, json=GULLY)
            assert (refusal.status_code, "retry-after" in refusal.headers) == (503, True)
            assert [server.http.get(f"/health/{probe}").status_code for probe in ("live", "ready")] == [
                200,
                503,
            ]
        finally:
            postgres.start()
        load.wait_for_a_batch()
    assert set(load.statuses) == {200, 503}
    assert server.http.get("/health/ready").status_code == 200
    assert_all_recorded(url, load.answered)


@pytest.mark.long
def test_a_frozen_postgres_gives_503_and_no_hang(serve, postgres):
    url = postgres.new_database()
    server = serve(database_url=url)
    with Load(server.url) as load:
        load.wait_for_a_batch()
        with postgres.frozen():
            load.wait_for(503, 12)
            assert server.http.get("/health/ready", timeout=15).status_code == 503
        load.wait_for_a_batch()
    assert set(load.statuses) == {200, 503}
    assert_all_recorded(url, load.answered)


@contextmanager
def small_disk(folder, megabytes):
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if os.geteuid() != 0 or subprocess.run(mount, check=False).returncode:
        missing("the right to mount a small disk")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_full_disk_gives_503_and_freeing_it_is_enough(serve, kind, request):
    with ExitStack() as stack:
        # Postgres's own user cannot enter pytest's folders.
        disk = stack.enter_context(small_disk(Path(stack.enter_context(TemporaryDirectory())), 300))
        url = f"sqlite:///{disk}/runout.db"
        if kind == "postgres":
            request.getfixturevalue("postgres")
            url = stack.enter_context(ThrowawayPostgres(disk)).new_database()
        server = serve(database_url=url)
        with Load(server.url) as load:
            load.wait_for_a_batch()
            with (
                (disk / "ballast").open("wb", buffering=0) as ballast,
                pytest.raises(OSError, match="No space"),
            ):
                while True:
                    ballast.write(bytes(2**20))
            load.wait_for(503, 3)
            (disk / "ballast").unlink()
            load.wait_for_a_batch()
        assert set(load.statuses) == {200, 503}
        assert_all_recorded(url, load.answered)
        server.kill()
