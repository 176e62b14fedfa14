"""Logs as JSON, one object a line, on standard error."""

import asyncio
import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

from runout.api.problems import printable

_LINE = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_FLUSH_SECONDS = 0.05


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
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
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
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._lines.append(orjson.dumps(entry, option=_LINE))

    def flush(self) -> None:
        """Write what is waiting. A log that cannot be written must not stop answers."""
        lines, self._lines = self._lines, []
        with suppress(OSError):
            sys.stderr.write(b"".join(lines).decode())
            sys.stderr.flush()
