"""Each limit, at its default, against a real server whose memory is watched."""

import io
import json
import select
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import repeat
from pathlib import Path
from threading import Event

import httpx
import numpy as np
import pytest

from runout.service.batch import Batch
from tests.support.gully import BATCH, CSV, GULLY, PREDICT, survey
from tests.support.seismic import miniseed, noise
from tests.support.server import Server, eventually

MEBIBYTE = 2**20
HEADER, ROW = survey(1).splitlines(keepends=True)
WAVEFORMS = "/v1/waveforms/rockfall?model=simulated-soil&sensitivity=1e9&sampling_rate_hz=1000"
PROFILE = "/v1/profile/front-velocity?slide_volume_m3=5e6"
UNCERTAINTY = "/v1/uncertainty/rockfall?model=simulated-soil&samples="


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with Server((), {"database_url": f"sqlite:///{folder}/runout.db"}, folder / "server.log") as server:
        yield server.wait_until_ready()


def status_bytes(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) * 1024


def peak_bytes(server):
    return status_bytes(server, "VmHWM")


def unread_bytes(server):
    """What callers have sent and the server has yet to read, as the kernel counts it."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    port = f":{server.port:04X}"
    return sum(int(queues[9:], 16) for _, local, _, _, queues, *_ in sockets if local.endswith(port))


def workbook_of_spaces():
    """A small file that unpacks to 300 MiB."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.writelines(repeat(b" " * MEBIBYTE, 300))
    return file.getvalue()


def still_ground(channels, samples):
    """miniSEED that is small for its samples."""
    channel = miniseed({"G0000": np.zeros(samples, np.int32)}).content
    return b"".join(channel.replace(b"G0000", b"G%04d" % number) for number in range(channels))


def ranges_of_every_feature():
    example = json.loads((Path(__file__).parents[2] / "examples" / "rockfall.json").read_text())
    numbers = {name: x for name, x in example.items() if isinstance(x, float) and x > 0}
    return json.dumps(example | {name: {"min": 0.999 * x, "max": x} for name, x in numbers.items()})


OVERSIZE = {
    "chunked upload": (BATCH, lambda: repeat(b"0" * MEBIBYTE, 257), "268,435,456 bytes"),
    "rows": (BATCH, lambda: HEADER + ROW * 2_000_001, "2,000,000"),
    "columns": (BATCH, lambda: HEADER.strip() + b",extra" * 1000 + b"\n" + ROW, "1,000"),
    "one endless line": (BATCH, lambda: HEADER + b"1" * 100 * MEBIBYTE, "1,000,000"),
    "unpacked workbook": (BATCH, workbook_of_spaces, "unpack"),
    "depth of a JSON array": (BATCH, lambda: b"[" * 5 * MEBIBYTE, "nest"),
    "cells of a JSON array": (BATCH, lambda: b"[" + b"{}," * 40_000_000 + b"{}]", "at most"),
    "size of a single request": (PREDICT, lambda: b" " * 100_000, "65,536"),
    "depth of a single request": (PREDICT, lambda: b"[" * 60_000, "nested"),
    "seismic samples": (WAVEFORMS, lambda: still_ground(65, 1_000_000), "64,000,000 samples"),
    "samples of a channel": (WAVEFORMS, lambda: still_ground(1, 10_000_001), "10,000,000 samples"),
    "samples of a CSV channel": (WAVEFORMS, lambda: b"G1\n" + b"1\n0\n" * 5_000_001, "10,000,000 samples"),
    "seismic channels": (WAVEFORMS, lambda: still_ground(257, 100), "256 channels"),
    "size of JSON traces": (WAVEFORMS, lambda: b'{"traces": [' + b" " * 16 * MEBIBYTE, "16,777,216"),
    "size of a profile": (PROFILE, lambda: repeat(b" " * MEBIBYTE, 5), "4,000,000 bytes"),
    "points of a profile": (
        PROFILE,
        lambda: b"distance_m,elevation_m\n" + b"1,2\n" * 900_000,
        "20,000 points",
    ),
    "samples of a study": (f"{UNCERTAINTY}100001", ranges_of_every_feature, "100000"),
    "evaluations of a study": (f"{UNCERTAINTY}100000", ranges_of_every_feature, "1,000,000"),
}


@pytest.mark.parametrize("limit", OVERSIZE)
def test_input_past_a_limit_is_refused_by_name_in_under_1_gb(server, limit):
    url, body, words = OVERSIZE[limit]
    reply = server.http.post(url, content=body())
    assert reply.status_code in (413, 422), reply.text[:300]
    assert words in reply.json()["detail"]
    assert peak_bytes(server) < 1e9
    assert server.http.post(PREDICT, json=GULLY).status_code == 200


@pytest.mark.parametrize("files", [257, 300])
def test_a_seismogram_in_too_many_files_is_refused_with_the_limit(server, files):
    reply = server.http.post(WAVEFORMS, files=[("file", miniseed({"G1": noise(100)}))] * files)
    assert (reply.status_code, "at most 25" in reply.json()["detail"]) == (413, True)


def opened(server, start=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(start)
    return connection


def head(length, content_type="text/csv", url=BATCH):
    lines = (f"POST {url} HTTP/1.1", "Host: localhost", f"Content-Type: {content_type}")
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(10**6) + b"\r\n"


@pytest.mark.parametrize(
    ("callers", "start"),
    [
        (150, lambda: head(10**8) + bytes(4 * 10**6)),
        (4, lambda: head(25 * 10**7, "multipart/form-data; boundary=b", WAVEFORMS) + PART * 100),
    ],
    ids=["many uploads", "many files"],
)
def test_unfinished_uploads_hold_little_memory(server, callers, start):
    before, start = status_bytes(server, "VmRSS"), start()
    with ExitStack() as stack:
        for _ in range(callers):
            stack.enter_context(opened(server, start))
        eventually(lambda: not unread_bytes(server))
        assert server.http.post(PREDICT, json=GULLY).status_code == 200
        assert status_bytes(server, "VmRSS") - before < 200e6
    eventually(lambda: server.http.post(BATCH, content=survey(1)).is_success)


def test_an_upload_that_finds_no_place_is_refused_before_it_is_sent(server):
    with ExitStack() as stack:
        callers = [stack.enter_context(opened(server, head(10**8))) for _ in range(35)]
        [refused, *_], _, _ = select.select(callers, [], [], 30)
        reply = refused.recv(1000)
        assert reply.startswith(b"HTTP/1.1 503")
        assert b"retry-after" in reply
        assert server.http.post(PREDICT, json=GULLY).status_code == 200
    eventually(lambda: server.http.post(BATCH, content=survey(1)).is_success)


@pytest.mark.parametrize(
    "start",
    [b"GET / HTTP/1.1\r\n", b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n"],
    ids=["before the body", "after it"],
)
def test_headers_without_end_are_cut_off(server, start):
    with opened(server, start) as connection, pytest.raises(ConnectionError):
        for _ in range(100):
            connection.sendall(b"Name: " + b"a" * MEBIBYTE + b"\r\n")


def test_the_headers_of_many_requests_on_one_connection_do_not_add_up(server):
    assert all(
        server.http.get("/health/live", headers={"Cookie": "a" * 30_000}).is_success for _ in range(10)
    )


def test_a_caller_that_stalls_is_cut_off_and_gives_up_its_place(serve):
    server = serve(max_stall_seconds=0.5, max_heavy_jobs=1, max_waiting_jobs=0)
    for start in (b"", b"GET / HT", head(100, url=PREDICT) + b"{", head(100) + HEADER):
        with opened(server, start) as connection, suppress(ConnectionResetError):
            assert connection.recv(1) == b""
    # The job itself may take longer than a caller may stall. This one then reads none of its answer.
    table = HEADER + ROW * 300_000

    def is_answered(stack):
        """The last caller keeps its place for a moment, and on a busy machine this one may itself stall."""
        with suppress(ConnectionError):
            return stack.enter_context(opened(server, head(len(table)) + table)).recv(12) == b"HTTP/1.1 200"

    with ExitStack() as stack:
        eventually(lambda: is_answered(stack))
        eventually(lambda: server.http.post(BATCH, content=survey(1)).is_success)


def test_the_largest_batch_fits_in_1_gb(server, long_form):
    rows = 2_000_000 if long_form else 1_000_000
    table = HEADER + survey(1000).removeprefix(HEADER) * (rows // 1000)
    with httpx.stream("POST", server.url + BATCH, content=table, headers=CSV, timeout=600) as reply:
        assert sum(piece.count(b"\n") for piece in reply.iter_bytes()) == rows + 1
    assert peak_bytes(server) < 1e9


def test_other_requests_are_answered_in_the_middle_of_a_batch(make_client, monkeypatch):
    client, midway, answered, frames = make_client(), Event(), Event(), Batch.frames

    def pausing(batch):
        for frame in frames(batch):
            midway.set()
            assert answered.wait(60)
            yield frame

    monkeypatch.setattr(Batch, "frames", pausing)
    with ThreadPoolExecutor(1) as thread:
        batch = thread.submit(client.post, BATCH, content=survey(10))
        assert midway.wait(60)
        assert client.get("/health/live").is_success
        assert client.post(PREDICT, json=GULLY).is_success
        answered.set()
    assert batch.result().is_success
