"""Limits on a connection. They hold before a request is whole, and so before its key is known."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from runout.api.packets import HeadWithBody

MAX_HEADER_BYTES = 64 * 1024
_HTTP2_OFFER = b"\r\nUpgrade: h2c\r\n"


class Connection(HttpToolsProtocol):
    """uvicorn's own would keep headers of any size, and wait for ever for a caller that has stalled."""

    def __init__(self, *, max_stall_seconds: float, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._stall_seconds = max_stall_seconds
        self._received = self._headers_began = 0
        self._last_checked: object = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watching.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Every request comes this way, and `super()` would cost more than the check.
        self._received += len(data)
        if not (self.cycle and self.cycle.more_body) and _HTTP2_OFFER in data:
            # Java's client makes this offer by default, and the parser would drop the body that follows it.
            head, gap, body = data.partition(b"\r\n\r\n")
            data = (head + gap).replace(_HTTP2_OFFER, b"\r\n") + body
        HttpToolsProtocol.data_received(self, data)
        if self._received - self._headers_began > MAX_HEADER_BYTES:
            self._check_headers()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        # The reply to a POST always has a body to wait for.
        if self.cycle and self.scope["method"] == "POST":
            self.cycle.transport = HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        # More headers may follow a chunked body.
        self._headers_began = self._received
        HttpToolsProtocol.on_body(self, body)

    def _check_headers(self) -> None:
        """So many bytes with no body may be those of many requests. Twice in one request, they are not."""
        if self.scope is self._last_checked:
            self.send_400_response(f"A request's headers may have at most {MAX_HEADER_BYTES:,} bytes.")
        self._last_checked, self._headers_began = self.scope, self._received

    def _watch(self, before: object) -> None:
        """One timer a connection, so that a request pays for none."""
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        expects_more = not self.flow.read_paused and (not cycle or cycle.more_body or cycle.response_complete)
        progress = self._received, unsent, cycle and cycle.expected_content_length
        waiting_at = progress if unsent or expects_more else None
        if waiting_at and waiting_at == before:
            self.transport.abort()
        else:
            self._watching: asyncio.TimerHandle = self.loop.call_later(
                self._stall_seconds, self._watch, waiting_at
            )
