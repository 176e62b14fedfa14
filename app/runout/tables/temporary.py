"""Temporary files that are deleted when their request ends, however it ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from tempfile import SpooledTemporaryFile
from typing import IO

# Each of a worker's 34 heavy requests may hold two while its caller reads.
_BYTES_IN_MEMORY = 8 * 2**20
_opened: ContextVar[list[IO[bytes]]] = ContextVar("opened")


def spool() -> IO[bytes]:
    """Open a temporary file that stays in memory while it is small."""
    file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
    _opened.get([]).append(file)
    return file


@contextmanager
def closing_spools() -> Iterator[None]:
    """Close, on the way out, every file that `spool` made in this context.

    After a hang-up or an error such a file is held by a reference cycle, which may last for hours.
    """
    files: list[IO[bytes]] = []
    token = _opened.set(files)
    try:
        yield
    finally:
        _opened.reset(token)
        for file in files:
            # On a full disk the last flush fails, but the file is still closed.
            with suppress(OSError):
                file.close()
