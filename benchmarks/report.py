"""Times uploads, and prints tables."""

import http.client
import time
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit


class Exchange(NamedTuple):
    """How long a request took, and how many bytes its answer's body had on the wire."""

    seconds: float
    size: int


def ask(
    url: str, body: bytes | None = None, content_type: str = "application/json", *, gzip: bool = False
) -> Exchange:
    """Time a request until its answer's last byte. The client is minimal, so the time is the server's.

    With `gzip` it accepts a compressed answer, and the time includes unpacking that, as a real client must.
    """
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=600)
    started = time.perf_counter()
    connection.request(
        "GET" if body is None else "POST",
        f"{address.path}?{address.query}",
        body,
        {"Content-Type": content_type, "Accept-Encoding": "gzip" if gzip else "identity"},
    )
    reply = connection.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"{url} gave {reply.status}: {reply.read(500)!r}")
    unpacker, size = zlib.decompressobj(16 + zlib.MAX_WBITS), 0
    while piece := reply.read(2**16 if gzip else 2**20):
        size += len(piece)
        if reply.headers["Content-Encoding"]:
            unpacker.decompress(piece)
    seconds = time.perf_counter() - started
    connection.close()
    return Exchange(seconds, size)


def seconds_to_ask(url: str, body: bytes | None = None, content_type: str = "application/json") -> float:
    """Return the seconds that a request takes, with no compression."""
    return ask(url, body, content_type).seconds


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
    return "-" if value is None else str(value)
