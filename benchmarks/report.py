"""Times uploads, and prints tables."""

import http.client
import time
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit


def seconds_to_ask(url: str, body: bytes | None = None, content_type: str = "application/json") -> float:
    """Return the seconds until the answer's last byte. The client is minimal, so the time is the server's."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=600)
    started = time.perf_counter()
    connection.request(
        "GET" if body is None else "POST",
        f"{address.path}?{address.query}",
        body,
        {"Content-Type": content_type},
    )
    reply = connection.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"{url} gave {reply.status}: {reply.read(500)!r}")
    while reply.read(2**20):
        pass
    seconds = time.perf_counter() - started
    connection.close()
    return seconds


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
    return "-" if value is None else str(value)
