"""Logs as JSON, one object a line, on standard error. A log that nobody reads never stops the server."""

import asyncio
import logging
import os
import select
import sys
import threading
from datetime import UTC, datetime
from typing import Any

import orjson

from runout.api.problems import printable

_LINE = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_FLUSH_SECONDS = 0.05
_MAX_WAITING_BYTES = 4 * 2**20
_MESSAGE_SECONDS, _EXIT_SECONDS = 0.1, 2.0


class _Writer:
    """Writes to standard error from a thread, since a write to a full pipe blocks.

    Lines that find the queue full are dropped, and their number is logged once the reader has caught up.
    """

    def __init__(self) -> None:
        self._waiting = bytearray()
        self._dropped = 0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def add(self, lines: bytes) -> None:
        """Queue whole lines."""
        with self._changed:
            if len(self._waiting) >= _MAX_WAITING_BYTES:
                self._dropped += lines.count(b"\n")
                return
            self._waiting += lines
            self._changed.notify_all()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="log-writer", daemon=True)
                self._thread.start()

    def drain(self, seconds: float) -> None:
        """Wait until all is written, for at most that long."""
        with self._changed:
            self._changed.wait_for(lambda: self.is_idle, seconds)

    def _run(self) -> None:
        while True:
            with self._changed:
                lines = bytes(self._changed.wait_for(lambda: self._waiting))
            written = _write(lines)
            with self._changed:
                del self._waiting[:written]
                if self._dropped and self.is_idle:
                    message = f"{self._dropped} lines were dropped, because nobody read standard error."
                    entry = {"time": datetime.now(UTC), "level": "warning", "message": message}
                    self._waiting += orjson.dumps(entry, option=_LINE)
                    self._dropped = 0
                self._changed.notify_all()


def _write(lines: bytes) -> int:
    """Returns how many bytes are done with. `sys.stderr.write` would hold a lock that exiting needs."""
    try:
        return os.write(sys.stderr.fileno(), lines)
    except BlockingIOError:
        select.select([], [sys.stderr], [])
        return 0
    except (OSError, ValueError, AttributeError):
        # Standard error is closed, or its disk is full.
        return len(lines)


_writer = _Writer()


class StderrHandler(logging.Handler):
    """Waits a moment for each message, since it may be the last, unless the reader has fallen behind."""

    def emit(self, record: logging.LogRecord) -> None:
        was_idle = _writer.is_idle
        try:
            _writer.add(f"{self.format(record)}\n".encode())
        except Exception:
            self.handleError(record)
        if was_idle:
            _writer.drain(_MESSAGE_SECONDS)

    def flush(self) -> None:
        _writer.drain(_EXIT_SECONDS)


class JsonFormatter(logging.Formatter):
    """Takes `request_id` from a message's `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": printable(record.getMessage()),
        }
        if request_id := getattr(record, "request_id", None):
            entry["request_id"] = request_id
        if record.exc_info:
            entry["traceback"] = printable(self.formatException(record.exc_info))
        return orjson.dumps(entry, option=orjson.OPT_UTC_Z).decode()


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"()": StderrHandler, "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"runout": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}


class AccessLog:
    """A line a request. Lines are written in bunches, since `logging` would cost a fifth of a prediction."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(self, entry: dict[str, object]) -> None:
        """Log one request soon."""
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)
        self._lines.append(orjson.dumps(entry, option=_LINE))

    def close(self) -> None:
        """Write what is waiting, unless nobody reads it."""
        self._flush()
        _writer.drain(_EXIT_SECONDS)

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        _writer.add(b"".join(lines))
