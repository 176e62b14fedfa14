"""Compresses answers for callers that accept gzip.

Most clients accept it unasked, so it must not hold up a fast link. Starlette's middleware uses zlib, which at
its lowest level takes as long as scoring the table did. ISA-L packs it smaller in a third of that time.
"""

import asyncio
import re
from dataclasses import dataclass, field

from isal import isal_zlib
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)
# Parquet, workbooks and pictures are packed already.
_COMPRESSIBLE = re.compile(r"text/|[^;]*(json|xml|javascript|sqlite3)")
# A smaller body fits in one packet as it is.
_MIN_BYTES = 1400
_BYTES_WORTH_A_THREAD = 64 * 1024
_LEVEL, _GZIP_FORMAT = 2, 16 + isal_zlib.MAX_WBITS


class Compression:
    """Gzips each reply that is worth it, piece by piece as it is sent."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            accepted = _ACCEPTS_GZIP.search(Headers(scope=scope).get("accept-encoding", ""))
            send = _Reply(send, accepts_gzip=bool(accepted) and scope["method"] != "HEAD").send
        await self._app(scope, receive, send)


@dataclass
class _Reply:
    """One reply on its way out. Its headers decide whether its body is compressed."""

    onward: Send
    accepts_gzip: bool
    packer: "isal_zlib.Compress | None" = field(default=None, init=False)

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start(message["status"], MutableHeaders(scope=message))
        elif packer := self.packer:
            body = message.get("body", b"")
            ending = isal_zlib.Z_SYNC_FLUSH if message.get("more_body") else isal_zlib.Z_FINISH

            def pack() -> bytes:
                return packer.compress(body) + packer.flush(ending)

            message["body"] = pack() if len(body) < _BYTES_WORTH_A_THREAD else await asyncio.to_thread(pack)
        await self.onward(message)

    def _start(self, status: int, headers: MutableHeaders) -> None:
        is_large = int(headers.get("content-length", _MIN_BYTES)) >= _MIN_BYTES
        # The range of a partial reply counts the file's own bytes.
        if status == 206 or not (is_large and _COMPRESSIBLE.match(headers.get("content-type", ""))):
            return
        headers.add_vary_header("Accept-Encoding")
        if self.accepts_gzip and "content-encoding" not in headers:
            headers["Content-Encoding"] = "gzip"
            del headers["Content-Length"]
            self.packer = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, _GZIP_FORMAT)
