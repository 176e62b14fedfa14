import gc
import os
import socket
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from runout.core.errors import UnavailableError
from runout.store.store import Store
from runout.tables import temporary
from tests.support.gully import BATCH, survey
from tests.support.server import eventually

FULL_DISK = Path("/dev/full")


@pytest.mark.skipif(not FULL_DISK.exists(), reason="needs /dev/full")
@pytest.mark.parametrize("format", ["csv", "json", "geojson", "parquet", "xlsx"])
def test_with_no_room_for_an_answer_a_batch_and_a_download_get_503(client, monkeypatch, format):
    table = b"latitude,longitude," + survey(1).replace(b"\n", b"\n31.8,104.4,", 1)
    answered = client.post(BATCH, content=table).headers["x-request-id"]
    monkeypatch.setattr(temporary, "_SHARED_BYTES", 0)
    monkeypatch.setattr(temporary, "spool", lambda: FULL_DISK.open("r+b", buffering=0))
    assert client.post(f"{BATCH}&format={format}", content=table).status_code == 503
    assert client.get(f"/v1/requests/{answered}/result?format={format}").status_code == 503


def test_an_answer_is_whole_however_little_memory_is_left_for_it_and_gives_that_back(monkeypatch):
    monkeypatch.setattr(temporary, "_SHARED_BYTES", 3 * 2**20)
    monkeypatch.setattr(temporary, "spool", TemporaryFile)
    pieces = [b"head", b"er", os.urandom(2**21), os.urandom(2**21), b"end"]
    for _ in range(2):
        outbox = temporary.Outbox()
        outbox.writelines(pieces)
        assert 2**21 < temporary.Outbox._held_by_all < 3 * 2**20
        assert b"".join(outbox.pieces()) == b"".join(pieces)


def deleted_files(process):
    """The temporary files that a process holds open. They have no name from the start."""
    links = set()
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.add(str(descriptor.readlink()))
    return {link for link in links if link.endswith("(deleted)")}


def test_callers_who_hang_up_leave_no_file_open(serve):
    server, table = serve(), survey(100_000)
    answered = server.http.post(f"{BATCH}&format=json", content=table).headers["x-request-id"]
    upload = f"POST {BATCH}&format=json HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(table)}\r\n\r\n"
    download = f"GET /v1/requests/{answered}/result HTTP/1.1\r\nHost: localhost\r\n\r\n"
    for request in (upload.encode() + table, download.encode()):
        with socket.create_connection(("127.0.0.1", server.port), timeout=120) as caller:
            caller.sendall(request)
            assert b"HTTP/1.1 200" in caller.recv(4096)
            assert deleted_files(server.process.pid)
    eventually(lambda: not deleted_files(server.process.pid), seconds=20)


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_an_answer_that_is_never_sent_leaves_no_file_open(client, monkeypatch, request, format):
    async def fail(*_):
        failure = UnavailableError("The database is down.")
        raise failure

    monkeypatch.setattr(temporary, "_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(temporary, "_SHARED_BYTES", 0)
    monkeypatch.setattr(Store, "add", fail)
    gc.disable()
    request.addfinalizer(gc.enable)
    before = deleted_files(os.getpid())
    assert client.post(f"{BATCH}&format={format}", content=survey(10)).status_code == 503
    assert deleted_files(os.getpid()) <= before
