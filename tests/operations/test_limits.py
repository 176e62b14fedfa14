"""Each limit, at its default, against a real server whose memory is watched."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import httpx
import pytest

from tests.support.gully import BATCH, CSV, GULLY, PREDICT, survey
from tests.support.server import Server

MEBIBYTE = 2**20
HEADER, ROW = survey(1).splitlines(keepends=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with Server((), {"database_url": f"sqlite:///{folder}/runout.db"}, folder / "server.log") as server:
        yield server.wait_until_ready()


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def workbook_of_spaces():
    """A small file that unpacks to 300 MiB."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.writelines(repeat(b" " * MEBIBYTE, 300))
    return file.getvalue()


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
}


@pytest.mark.parametrize("limit", OVERSIZE)
def test_input_past_a_limit_is_refused_by_name_in_under_1_gb(server, limit):
    url, body, words = OVERSIZE[limit]
    reply = server.http.post(url, content=body())
    assert reply.status_code in (413, 422), reply.text[:300]
    assert words in reply.json()["detail"]
    assert peak_bytes(server) < 1e9
    assert server.http.post(PREDICT, json=GULLY).status_code == 200


def test_the_largest_batch_fits_in_1_gb_and_other_requests_are_answered_meanwhile(server, long_form):
    rows = 2_000_000 if long_form else 1_000_000
    table = HEADER + survey(1000).removeprefix(HEADER) * (rows // 1000)

    def upload():
        with httpx.stream("POST", server.url + BATCH, content=table, headers=CSV, timeout=300) as reply:
            return sum(piece.count(b"\n") for piece in reply.iter_bytes())

    with ThreadPoolExecutor(1) as thread:
        lines, meanwhile = thread.submit(upload), 0
        while not lines.done():
            meanwhile += (
                server.http.get("/health/live").is_success
                and server.http.post(PREDICT, json=GULLY).is_success
            )
    assert lines.result() == rows + 1
    # A blocked event loop would answer only before and after the job.
    assert meanwhile > 20
    assert peak_bytes(server) < 1e9
