"""Temporary files that are deleted when their request ends, however it ends."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from tempfile import SpooledTemporaryFile
from threading import RLock
from typing import IO, Any

# Each of a worker's 34 heavy requests may hold two while its caller reads.
_BYTES_IN_MEMORY = 8 * 2**20
# For all of a worker's outboxes together.
_SHARED_BYTES = 32 * 2**20
_PIECE_BYTES = 2**20
_opened: ContextVar[list[IO[bytes] | io.RawIOBase]] = ContextVar("opened")


def spool() -> IO[bytes]:
    """Open a temporary file that stays in memory while it is small."""
    file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
    _opened.get([]).append(file)
    return file


class Outbox(io.RawIOBase):
    """An answer that is written from start to end, and then sent.

    What is written is kept as it is, uncopied, while the worker has room. The rest goes to a `spool`.
    """

    _lock, _held_by_all = RLock(), 0

    def __init__(self) -> None:
        self._held: list[bytes] = []
        self._size = 0
        _opened.get([]).append(self)
        self._rest = spool()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        piece = bytes(data)
        with self._lock:
            if fits := not self._rest.tell() and Outbox._held_by_all + len(piece) <= _SHARED_BYTES:
                Outbox._held_by_all += len(piece)
                # Each piece takes a turn of a thread to send, so small ones are joined.
                is_small = self._held and len(self._held[-1]) + len(piece) < _PIECE_BYTES // 8
                self._held.append(self._held.pop() + piece if is_small else piece)
        if not fits:
            self._rest.write(piece)
        self._size += len(piece)
        return len(piece)

    def pieces(self) -> Iterator[bytes | memoryview]:
        """Yield the content in pieces of at most a megabyte, and then close."""
        with self:
            for held in self._held:
                for start in range(0, len(held), _PIECE_BYTES):
                    yield memoryview(held)[start : start + _PIECE_BYTES]
            self._rest.seek(0)
            yield from iter(lambda: self._rest.read(_PIECE_BYTES), b"")

    def close(self) -> None:
        with self._lock:
            Outbox._held_by_all -= sum(map(len, self._held))
            self._held = []
        super().close()
        self._rest.close()


@contextmanager
def closing_spools() -> Iterator[None]:
    """Close, on the way out, every `spool` and `Outbox` that was made in this context.

    After a hang-up or an error such a file is held by a reference cycle, which may last for hours.
    """
    files: list[IO[bytes] | io.RawIOBase] = []
    token = _opened.set(files)
    try:
        yield
    finally:
        _opened.reset(token)
        for file in files:
            # On a full disk the last flush fails, but the file is still closed.
            with suppress(OSError):
                file.close()
