"""Small uploads whose text every row or cell could repeat, against a server with a cap on its memory."""

import io
import json
import resource
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.support.server import Server
from tests.support.tables import HEADER, ROUTE

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="caps another process's memory")

ROWS = "\nA,2,1,2" * 30_000
VOLUME = f"{ROUTE}?setting=rainfall"
# Memory that is reserved counts towards the cap, and only what is touched towards the peak.
CAP_BYTES, PEAK_BYTES = 2 * 2**30, 1e9


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("amplification")
    with Server((), {"database_url": f"sqlite:///{folder}/runout.db"}, folder / "server.log") as server:
        server.wait_until_ready().http.post(VOLUME, content=HEADER + ROWS).raise_for_status()
        cap = memory(server, "VmData") + CAP_BYTES
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        server.folder = folder
        yield server


def memory(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) * 1024


def stored(server):
    return sum(path.stat().st_size for path in server.folder.glob("runout.db*"))


def shared_text(rows, columns, text="x" * 32_000, sheets=1, merged=False):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        for _ in range(sheets):
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER.split(","))
            for row in range(1, rows + 1):
                sheet.write_row(row, 0, ["A", 2, 1, 2, *[text] * (0 if merged else columns)])
            if merged:
                sheet.merge_range(1, 4, rows, 4, text)
    return file.getvalue()


def parquet(rows, groups=1, extra=(), **options):
    """A file of equal rows, which it stores in almost no space."""
    columns = {name: np.full(rows, 2, np.int8) for name in HEADER.split(",")[1:]}
    table, file = pa.table(columns | dict(extra)), io.BytesIO()
    with pq.ParquetWriter(file, table.schema, compression="zstd", store_schema=False, **options) as writer:
        for _ in range(groups):
            writer.write_table(table)
    return file.getvalue()


def repeated(rows, text):
    return {"remark": pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text])}


def long_texts(**options):
    return parquet(100, 10, {"remark": ["x" * 900_000] * 100}, use_dictionary=False, **options)


def understated(content):
    """The file with a footer that gives its last column no size."""
    chunk = pq.read_metadata(io.BytesIO(content)).row_group(0).column(len(HEADER.split(",")) - 1)
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    size = 2 * chunk.total_uncompressed_size
    stated = bytes(
        size >> shift & 0x7F | 0x80 * bool(size >> shift + 7) for shift in range(0, size.bit_length(), 7)
    )
    assert stated in content[start:]
    return content[:start] + content[start:].replace(stated, b"\x80" * (len(stated) - 1) + b"\0")


def every_feature_wrong():
    names = json.loads((Path(__file__).parents[2] / "examples" / "rockfall.json").read_text())
    return ",".join(name.ljust(200, "_") for name in names) + "\nx" * 30_000


LONG_NUMBER = "3." + "0" * 30_000
UPLOADS = {
    "shared string": (VOLUME, lambda: shared_text(100, 990), 413),
    "shared string in one row": (VOLUME, lambda: shared_text(1, 200), 413),
    "shared string on many sheets": (VOLUME, lambda: shared_text(8, 30, sheets=150), 413),
    "merged string": (VOLUME, lambda: shared_text(30_000, 1, merged=True), 413),
    "Parquet of many rows": (VOLUME, lambda: parquet(1_000_000, 20), 413),
    "Parquet of one repeated text": (
        VOLUME,
        lambda: parquet(30_000, 1, repeated(30_000, "x" * 900_000)),
        413,
    ),
    "Parquet of packed text": (VOLUME, long_texts, 413),
    "Parquet of copied text": (
        VOLUME,
        lambda: long_texts(column_encoding={"remark": "DELTA_BYTE_ARRAY"}),
        413,
    ),
    "Parquet whose footer understates a page": (
        VOLUME,
        lambda: understated(parquet(100, 1, {"remark": ["x" * 900_000] * 100}, use_dictionary=False)),
        413,
    ),
    "header like latitude": (VOLUME, lambda: f"{HEADER},latitude{'_' * 32_000}{ROWS}", 200),
    "header as a JSON key": (f"{VOLUME}&format=json", lambda: f"{HEADER},{'h' * 32_000}{ROWS}", 413),
    "unit below a header": (VOLUME, lambda: f"{HEADER}\n,km2{' ' * 32_000}/m*m,km,km{ROWS}", 422),
    "number in the query": (f"{VOLUME}&basin_area_km2={LONG_NUMBER}", lambda: HEADER + ROWS, 422),
    "label in the query": (VOLUME + "_" * 30_000, lambda: HEADER + ROWS, 422),
    "headers in errors": ("/v1/batch/rockfall?model=simulated-soil", every_feature_wrong, 422),
}


@pytest.mark.parametrize("upload", UPLOADS)
def test_no_text_is_multiplied_in_memory_in_the_answer_or_in_the_record(server, upload):
    url, body, status = UPLOADS[upload]
    before, content = stored(server), body()
    reply = server.http.post(url, content=content)
    assert len(content) < 1e6
    assert reply.status_code == status, reply.text[:300]
    assert len(reply.content) < 20e6 and stored(server) - before < 50e6
    assert memory(server, "VmHWM") < PEAK_BYTES


@pytest.mark.parametrize("format", ["csv", "json", "xlsx"])
def test_the_most_text_that_a_small_workbook_may_show_is_answered_in_bounded_memory(server, format):
    body = shared_text(8, 30, '"&' * 16_000)
    with server.http.stream("POST", f"{VOLUME}&format={format}", content=body) as reply:
        assert reply.status_code == 200
    assert memory(server, "VmHWM") < PEAK_BYTES
