"""The HTTP connection, with limits that hold before a request is complete and its API key is known.

This extends uvicorn's internals, so pyproject.toml allows only the releases that it was tested with.
"""

import asyncio
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64 * 1024
_INVALID = "Invalid HTTP request received."


class Connection(HttpToolsProtocol):
    """Adds to uvicorn's protocol a limit on the size of headers, and a timeout for a stalled caller."""

    def __init__(self, *, max_stall_seconds: float, **uvicorn_options: Any) -> None:
        super().__init__(**uvicorn_options)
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
        self._received += len(data)
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as offer:
                # The parser stops here for CONNECT too, which has no body.
                data = self._decline_upgrade() + data[offer.args[0] :] if self._should_upgrade() else b""
            except HttpParserError:
                self.logger.warning(_INVALID)
                self.send_400_response(_INVALID)
                return
        if self._received - self._headers_began > MAX_HEADER_BYTES:
            self._check_headers()

    def on_body(self, body: bytes) -> None:
        # More headers may follow a chunked body.
        self._headers_began = self._received
        HttpToolsProtocol.on_body(self, body)

    def _should_upgrade(self) -> bool:
        """Return whether the request offers another protocol. uvicorn does not start such a request."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _decline_upgrade(self) -> bytes:
        """Start a new parser, and return the request's HTTP head without its offer of another protocol.

        Java's client and `curl --http2` offer HTTP/2, and the parser skips the body that follows any offer.
        """
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += (b"%s: %s" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return b"\r\n".join([*lines, b"", b""])

    def _check_headers(self) -> None:
        """Refuse headers past the limit. Pipelined requests share the count, so one excess is forgiven."""
        if self.scope is self._last_checked:
            self.send_400_response(f"A request's headers may have at most {MAX_HEADER_BYTES:,} bytes.")
        self._last_checked, self._headers_began = self.scope, self._received

    def _watch(self, before: object) -> None:
        """Drop the connection if the caller has made no progress since the last check, or check again later.

        There is one timer for each connection, so that a request pays for none.
        """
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
