"""Sends a reply's headers and body in one write."""

import asyncio


class HeadWithBody:
    """Stands in for the transport during one reply.

    uvicorn writes the two apart, and the second system call costs a tenth of a prediction.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.close, self.is_closing = transport.close, transport.is_closing
        self._head: bytes | None = None
        self._is_first = True

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines((self._head, data))
            self._head = None
        elif self._is_first and data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._transport.write(data)
        self._is_first = False
