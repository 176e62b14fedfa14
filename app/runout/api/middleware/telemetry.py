"""Logs and metrics, and the middleware that feeds them from every request.

Logs are JSON on standard error, one object a line, and a log that nobody reads never stops the server.
Metrics are in Prometheus's format, summed over the workers of one server.
"""

import asyncio
import logging
import os
import select
import sys
import threading
from collections.abc import Awaitable, Iterator
from datetime import UTC, datetime
from functools import cache
from time import perf_counter
from typing import Any

import orjson
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runout.api import KEY_NAME, RECORD
from runout.api.errors import printable, problem_responses
from runout.api.gauges import SiteGauges
from runout.service.app import Service
from runout.store.record import Record

_LINE = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_FLUSH_SECONDS = 0.05
_MAX_WAITING_BYTES = 4 * 2**20
_MESSAGE_SECONDS, _EXIT_SECONDS = 0.1, 2.0

# prometheus_client reads this as it is imported, and then counts in files that the workers share.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_DURATION_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

_REGISTRY = CollectorRegistry()
_REQUESTS = Counter("runout_requests", "Requests answered.", ("route", "status"), registry=_REGISTRY)
_DURATION = Histogram(
    "runout_request_duration_seconds",
    "Time to answer, commit included.",
    ("route",),
    buckets=_DURATION_BUCKETS,
    registry=_REGISTRY,
)
_ROWS = Counter("runout_rows", "Rows in answered requests.", ("task", "model", "outcome"), registry=_REGISTRY)

# Looking a series up costs more than counting in it. No label holds a caller's own text, so they are few.
_requests, _duration, _rows = cache(_REQUESTS.labels), cache(_DURATION.labels), cache(_ROWS.labels)


class _LogWriter:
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
        """Wait until every line is written, for at most `seconds`."""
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
    """Return how many bytes were written or lost. `sys.stderr.write` would hold a lock that exit needs."""
    try:
        return os.write(sys.stderr.fileno(), lines)
    except BlockingIOError:
        select.select([], [sys.stderr], [])
        return 0
    except (OSError, ValueError, AttributeError):
        # Standard error is closed, or its disk is full.
        return len(lines)


_writer = _LogWriter()


class StderrHandler(logging.Handler):
    """Queues each message and waits briefly for it, as it may be the last, unless the reader is behind."""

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
    """Formats a message as one JSON object, with the `request_id` of its `extra` if it has one."""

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
    """Logs a line for each request, in batches, since `logging` would cost a fifth of a prediction."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(self, entry: dict[str, object]) -> None:
        """Queue one request's entry for the next batch."""
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)
        self._lines.append(orjson.dumps(entry, option=_LINE))

    def close(self) -> None:
        """Write the queued lines, giving up after a moment if nobody reads them."""
        self._flush()
        _writer.drain(_EXIT_SECONDS)

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        _writer.add(b"".join(lines))


def _count_request(route: str, status: int, seconds: float, record: Record | None) -> None:
    _requests(route, status).inc()
    _duration(route).observe(seconds)
    if record and status == 200:
        _rows(record.task, record.model, "scored").inc(record.rows - record.failed_rows)
        if record.failed_rows:
            _rows(record.task, record.model, "failed").inc(record.failed_rows)


class _ModelGauges(Collector):
    """Reports the models being served and the broken folders, which are the same in every worker."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        catalog, faults = self._service.catalog, self._service.models.broken
        served = GaugeMetricFamily(
            "runout_model_info", "The models being served.", labels=("task", "model", "version")
        )
        for task in catalog.tasks.values():
            for model in catalog.models(task).values():
                served.add_metric((task.name, model.name, model.version), 1)
        yield served
        yield GaugeMetricFamily(
            "runout_broken_models", "Model folders that cannot be served. The log says why.", len(faults)
        )


def metrics_router(service: Service) -> APIRouter:
    """Return the `/metrics` route."""
    routes = APIRouter(tags=["Operations"], responses=problem_responses(401, 403, 429))
    registry, sites = _REGISTRY, SiteGauges(service)
    if SHARED_FOLDER_VARIABLE in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def get_metrics() -> Response:
        """Requests, their durations, the rows scored, the models and the sites, in Prometheus's format."""
        await sites.refresh()
        collectors = registry, _ModelGauges(service), sites
        # Starlette's threads are used, since slow reads of the record may hold all of asyncio's.
        text = await run_in_threadpool(lambda: b"".join(map(generate_latest, collectors)))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes


class Telemetry:
    """Times, counts and logs every request. It notes the route and never the URL, which could hold a key."""

    def __init__(self, app: ASGIApp, log: AccessLog | None) -> None:
        self._app, self._log = app, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), 500

        def send_noting_status(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-content-type-options", b"nosniff")]
            return send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            seconds, record = perf_counter() - started, scope.get(RECORD)
            route = scope["route"].path if "route" in scope else "none"
            _count_request(route, status, seconds, record)
            if self._log:
                self._log.add(
                    {
                        "time": datetime.now(UTC),
                        "level": "info" if status < 500 else "error",
                        "message": "request",
                        "request_id": record and record.id,
                        "method": scope["method"],
                        "route": route,
                        "status": status,
                        "duration_ms": round(seconds * 1e6) / 1e3,
                        "key": scope.get(KEY_NAME),
                        "client": (scope.get("client") or (None,))[0],
                    }
                )
